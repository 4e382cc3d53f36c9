//! The sandboxes and users that the shell has to work with.

use std::os::unix::process::CommandExt;

use super::{BINARY, Ran, World, project};

impl World {
    /// As on a machine whose kernel or disk allows no overlay.
    pub fn without_layer(self) -> World {
        let refusal = r#"case " $* " in *" --cap-add "* | *" --overlay "*) exit 1 ;; esac"#;
        self.program("bwrap", &format!("{refusal}\nexec /usr/bin/bwrap \"$@\""));
        self
    }

    /// With the oldest bubblewrap that apt offers. Debian 12 has 0.8, with no `--overlay`.
    pub fn with_old_bubblewrap(self) -> World {
        let old = project("target/old-bubblewrap/usr/bin/bwrap");
        assert!(old.exists(), "run .ci/install first");
        self.copy_program(&old, "bwrap");
        self
    }

    /// Modes do not bind root, so root runs this as another user.
    pub fn run_as_ordinary_user(&self, line: &str) -> Ran {
        self.copy_program(BINARY.as_ref(), "yori-code");
        let mut command = self.other(self.outside("bin/yori-code"));
        if rustix::process::geteuid().is_root() {
            let chown = self
                .other("chown")
                .args(["-R", "4321:4321"])
                .arg(self.outside(""))
                .status();
            assert!(chown.unwrap().success());
            command.uid(4321).gid(4321);
        }
        command
            .args(shlex::split(line).unwrap())
            .output()
            .unwrap()
            .into()
    }

    /// A child copies it, since a file that this process holds open while it forks cannot be run.
    fn copy_program(&self, program: &std::path::Path, name: &str) {
        let copy = self.outside("bin").join(name);
        if !copy.exists() {
            assert!(
                self.other("cp")
                    .arg(program)
                    .arg(copy)
                    .status()
                    .unwrap()
                    .success()
            );
        }
    }
}
