//! The sandboxes and users that the shell has to work with.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::sync::LazyLock;

use super::{BINARY, Ran, World, outer_variable, project};

/// Ends the test here on a machine where no sandbox works. See [`has_sandbox`].
macro_rules! needs_sandbox {
    () => {
        if !$crate::support::has_sandbox() {
            return;
        }
    };
}
pub(crate) use needs_sandbox;

/// Why bubblewrap does not work here, if it does not. It is asked directly, so that a fault in the
/// program's own probe fails the tests and does not skip them.
static SANDBOX_FAULT: LazyLock<Option<String>> = LazyLock::new(|| {
    let arguments = "--unshare-all --ro-bind / / --proc /proc --dev /dev true".split(' ');
    match World::new().other("bwrap").args(arguments).output() {
        Ok(output) if output.status.success() => None,
        Ok(output) => Some(String::from_utf8_lossy(&output.stderr).trim().into()),
        Err(error) => Some(format!("bwrap: {error}")),
    }
});

/// Whether a sandbox works here. If none does, the test is announced as skipped, or fails when
/// `YORI_TESTS_NEED_SANDBOX` is set, as it is in CI.
pub fn has_sandbox() -> bool {
    let Some(fault) = &*SANDBOX_FAULT else {
        return true;
    };
    skip(fault);
    false
}

fn skip(fault: &str) {
    assert!(
        outer_variable("YORI_TESTS_NEED_SANDBOX").is_none(),
        "no sandbox works here, and YORI_TESTS_NEED_SANDBOX is set: {fault}"
    );
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    // The test harness hides what `eprintln!` prints for a test that passes.
    let line = format!("SKIPPED {test}: no sandbox works here ({fault})\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

impl World {
    /// As on a machine whose kernel or disk allows no overlay.
    pub fn without_overlay(self) -> World {
        let refusal = r#"case " $* " in *" --cap-add "* | *" --overlay "*) exit 1 ;; esac"#;
        self.program("bwrap", &format!("{refusal}\nexec /usr/bin/bwrap \"$@\""));
        self
    }

    /// As in a container, where bubblewrap cannot start.
    pub fn without_namespaces(self) -> World {
        let refusing = "/usr/bin/bwrap --dev-bind / / --unshare-user --disable-userns";
        self.program("bwrap", &format!("exec {refusing} /usr/bin/bwrap \"$@\""));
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

/// A world under Landlock for each ABI from the oldest that is accepted to the first that keeps
/// signals in. Later ones change nothing for the wall. There are none if this kernel lacks Landlock.
pub fn under_landlock() -> Vec<World> {
    let mut worlds = Vec::new();
    for abi in 3..=6 {
        let mut world = World::new();
        world.set("YORI_SANDBOX", "landlock");
        world.set("YORI_LANDLOCK_ABI", abi);
        worlds.push(world);
    }
    if landlock_abi() < 3 {
        skip("this kernel has no Landlock of ABI 3");
        worlds.clear();
    }
    worlds
}

#[cfg(target_os = "linux")]
fn landlock_abi() -> i64 {
    // SAFETY: with this flag the call only gives the version.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1usize) }
}

#[cfg(not(target_os = "linux"))]
fn landlock_abi() -> i64 {
    0
}
