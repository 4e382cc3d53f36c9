//! The operating system's sandbox: bubblewrap on Linux, `sandbox-exec` on macOS.

mod apparmor;
mod bubblewrap;
mod seatbelt;
pub mod system;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::base::private;
use crate::base::process::{Env, Launch};
use crate::types::Failure;
use crate::workspace::real_path;

/// One rule of a sandbox. A later rule overrides an earlier one for the paths below it.
#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    Read(PathBuf),
    Write(PathBuf),
    HideFile(PathBuf),
    HideFolder(PathBuf),
    /// Shows another file or folder at this path.
    Substitute {
        path: PathBuf,
        with: PathBuf,
        writable: bool,
    },
    Link {
        path: PathBuf,
        target: PathBuf,
    },
    /// An empty folder that later rules fill. It turns read-only once they have.
    Rebuild(PathBuf),
}

impl Access {
    fn path(&self) -> &Path {
        match self {
            Access::Read(path)
            | Access::Write(path)
            | Access::HideFile(path)
            | Access::HideFolder(path)
            | Access::Rebuild(path)
            | Access::Substitute { path, .. }
            | Access::Link { path, .. } => path,
        }
    }
}

/// All that a program in the sandbox can reach.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub rules: Vec<Access>,
    pub network: bool,
}

impl Policy {
    /// Hides a folder if an earlier rule shows it as part of a wider one, as /usr shows
    /// /usr/src/app.
    pub fn conceal(&mut self, folder: &Path) {
        if folder.is_dir() && self.shows(folder) {
            self.rules.push(Access::HideFolder(folder.into()));
        }
    }

    pub fn shows(&self, path: &Path) -> bool {
        let covers = |rule: &&Access| {
            path.starts_with(rule.path()) || path.starts_with(real_path(rule.path()))
        };
        matches!(
            self.rules.iter().rfind(covers),
            Some(Access::Read(_) | Access::Write(_))
        )
    }
}

#[derive(Clone, Debug)]
pub struct Sandbox {
    program: PathBuf,
}

const ON_MACOS: bool = cfg!(target_os = "macos");
const PROGRAM: &str = if ON_MACOS { "sandbox-exec" } else { "bwrap" };
const INSTALL_HINT: &str = if ON_MACOS {
    "sandbox-exec comes with macOS, in /usr/bin; put that folder on PATH"
} else {
    "install bubblewrap (`sudo apt install bubblewrap`) and allow user namespaces"
};

impl Sandbox {
    pub const NAME: &str = if ON_MACOS {
        "sandbox-exec"
    } else {
        "bubblewrap"
    };

    /// Finds the sandbox and tries it, since containers and some distributions break it.
    pub fn find(env: &Env) -> Result<Sandbox, Failure> {
        let unavailable = |why: String| {
            Failure::refused(format!("there is no working sandbox ({why})")).hint(INSTALL_HINT)
        };
        let Some(program) = env.which(PROGRAM) else {
            return Err(unavailable(format!("`{PROGRAM}` is not on PATH")));
        };
        let sandbox = Sandbox { program };
        let result = sandbox.try_out(env);
        tracing::debug!(program = ?sandbox.program, ?result, "tried the sandbox");
        if let Err(why) = result {
            let why = format!("`{PROGRAM}` does not work here: {why}");
            let remedy = apparmor::remedy(apparmor::SWITCH.as_ref(), &sandbox.program, &why);
            return Err(unavailable(why).hint(remedy.as_deref().unwrap_or(INSTALL_HINT)));
        }
        Ok(sandbox)
    }

    /// Checks that an allowed write succeeds in the sandbox and that a forbidden one fails.
    fn try_out(&self, env: &Env) -> std::io::Result<()> {
        let temporary = private::temporary_folder()?;
        let open = temporary.path().join("open");
        let closed = temporary.path().join("closed");
        std::fs::create_dir(&open)?;
        std::fs::create_dir(&closed)?;
        let mut rules = system::base();
        rules.extend([Access::Write(open.clone()), Access::Read(closed.clone())]);
        let args = vec!["-c".into(), "echo > file; echo > ../closed/file".into()];
        let launch = Launch {
            program: "/bin/sh".into(),
            args,
            env: env.only(&["PATH"]),
            folder: open.clone(),
        };
        let launch = self.wrap(
            &Policy {
                rules,
                network: false,
            },
            launch,
        )?;
        let mut command = Command::new(launch.program);
        command
            .args(launch.args)
            .env_clear()
            .envs(launch.env.iter())
            .current_dir(&open);
        let output = command.stdin(Stdio::null()).output()?;
        if closed.join("file").exists() {
            Err(std::io::Error::other("it let a forbidden write through"))
        } else if !open.join("file").exists() {
            Err(std::io::Error::other(
                String::from_utf8_lossy(&output.stderr).trim(),
            ))
        } else {
            Ok(())
        }
    }

    /// The same launch, inside the sandbox.
    pub fn wrap(&self, policy: &Policy, launch: Launch) -> std::io::Result<Launch> {
        let mut args: Vec<OsString> = if ON_MACOS {
            seatbelt::arguments(policy)
        } else {
            bubblewrap::arguments(policy, &launch.folder)?
        };
        args.push(launch.program.into());
        args.extend(launch.args);
        Ok(Launch {
            program: self.program.clone(),
            args,
            ..launch
        })
    }
}
