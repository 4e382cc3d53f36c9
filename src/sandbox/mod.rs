//! The operating system's sandbox: bubblewrap on Linux, `sandbox-exec` on macOS.

mod apparmor;
mod bubblewrap;
pub(crate) mod limits;
mod mount;
mod overlay;
mod processes;
pub(crate) mod proxy;
mod running;
mod seatbelt;
mod supervisor;
pub(crate) mod system;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub(crate) use self::mount::Mount;
use self::overlay::Mounter;
pub(crate) use self::overlay::Overlay;
pub(crate) use self::running::{Ending, Finished, Job, RunningSandbox, Setup};
use crate::base::private;
use crate::base::process::{Env, Launch};
use crate::types::Failure;
use crate::workspace::real_path;

/// One rule of a sandbox. A later rule overrides an earlier one for the paths below it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Access {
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
    /// Shows a copy-on-write folder at this path. It needs [`Sandbox::has_layer`].
    Overlay {
        path: PathBuf,
        overlay: Overlay,
    },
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
            | Access::Overlay { path, .. }
            | Access::Link { path, .. } => path,
        }
    }
}

/// All that a program in the sandbox can reach.
#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    pub rules: Vec<Access>,
    pub network: Reach,
}

/// What of the machine's network a program in the sandbox can connect to by itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Reach {
    #[default]
    Nothing,
    /// These ports of loopback. Only macOS can grant that; on Linux it is nothing.
    LocalPorts(Vec<u16>),
    Everything,
}

impl Policy {
    /// Hides a folder if an earlier rule shows it as part of a wider one, as /usr shows
    /// /usr/src/app.
    pub(crate) fn conceal(&mut self, folder: &Path) {
        if folder.is_dir() && self.shows(folder) {
            self.rules.push(Access::HideFolder(folder.into()));
        }
    }

    pub(crate) fn shows(&self, path: &Path) -> bool {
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
pub(crate) struct Sandbox {
    program: PathBuf,
    own_program: PathBuf,
    /// `None` if no copy-on-write layer can be had here.
    mounter: Option<Mounter>,
}

const ON_MACOS: bool = cfg!(target_os = "macos");
const PROGRAM: &str = if ON_MACOS { "sandbox-exec" } else { "bwrap" };
const INSTALL_HINT: &str = if ON_MACOS {
    "sandbox-exec comes with macOS, in /usr/bin; put that folder on PATH"
} else {
    "install bubblewrap (`sudo apt install bubblewrap`) and allow user namespaces"
};

/// Where a sandbox with mounts has this program.
const OWN_PROGRAM: &str = "/.yori/program";

/// Does the work of one of the sandbox's helpers, if this program was started as one, and gives
/// its exit code.
pub(crate) fn run_as_helper(args: &[OsString], env: &Env) -> Option<std::io::Result<u8>> {
    let (flag, args) = args.split_first()?;
    Some(match flag.to_str()? {
        overlay::MOUNT_FLAG => Err(overlay::mount_and_enter(args)),
        mount::HOLD_FLAG => mount::hold(args),
        mount::JOIN_FLAG => mount::join(args),
        proxy::bridge::FLAG => proxy::bridge::run(args, env.clone()),
        supervisor::FLAG => supervisor::run(args, env.clone()),
        _ => return None,
    })
}

impl Sandbox {
    pub(crate) const NAME: &str = if ON_MACOS {
        "sandbox-exec"
    } else {
        "bubblewrap"
    };

    /// Finds the sandbox and tries it, since containers and some distributions break it. The layer
    /// is tried over the real workspace, since a mount inside that can rule it out.
    pub(crate) fn find(
        env: &Env,
        own_program: &Path,
        workspace: &Path,
    ) -> Result<Sandbox, Failure> {
        let unavailable = |why: String| {
            Failure::refused(format!("there is no working sandbox ({why})")).hint(INSTALL_HINT)
        };
        let Some(program) = env.which(PROGRAM) else {
            return Err(unavailable(format!("`{PROGRAM}` is not on PATH")));
        };
        let mut sandbox = Sandbox {
            program,
            own_program: own_program.into(),
            mounter: None,
        };
        if !ON_MACOS {
            for mounter in [Mounter::OwnProgram(own_program.into()), Mounter::Bubblewrap] {
                sandbox.mounter = Some(mounter);
                if sandbox.try_out(env, workspace).is_ok() {
                    return Ok(sandbox);
                }
            }
            sandbox.mounter = None;
        }
        let result = sandbox.try_out(env, workspace);
        if let Err(why) = result {
            let why = format!("`{PROGRAM}` does not work here: {why}");
            let remedy = apparmor::remedy(apparmor::SWITCH.as_ref(), &sandbox.program, &why);
            return Err(unavailable(why).hint(remedy.as_deref().unwrap_or(INSTALL_HINT)));
        }
        Ok(sandbox)
    }

    pub(crate) fn has_layer(&self) -> bool {
        self.mounter.is_some()
    }

    /// Whether a folder can be shown at another path than its own.
    pub(crate) fn has_mounts(&self) -> bool {
        !ON_MACOS
    }

    /// Shows the draft, and gives the path that it has in the sandbox. With mounts, that is the
    /// workspace's.
    pub(crate) fn show_draft(
        &self,
        policy: &mut Policy,
        draft: &Path,
        workspace: &Path,
        writable: bool,
    ) -> PathBuf {
        if self.has_mounts() {
            policy.rules.push(Access::Substitute {
                path: workspace.into(),
                with: draft.into(),
                writable,
            });
            return workspace.into();
        }
        let draft = real_path(draft);
        let access = if writable {
            Access::Write
        } else {
            Access::Read
        };
        policy.rules.push(access(draft.clone()));
        draft
    }

    /// Shows this program, and gives the path that it has in the sandbox.
    fn show_own_program(&self, policy: &mut Policy) -> PathBuf {
        if !self.has_mounts() {
            policy.rules.push(Access::Read(self.own_program.clone()));
            return self.own_program.clone();
        }
        policy.rules.push(Access::Substitute {
            path: OWN_PROGRAM.into(),
            with: self.own_program.clone(),
            writable: false,
        });
        OWN_PROGRAM.into()
    }

    fn try_out(&self, env: &Env, workspace: &Path) -> std::io::Result<()> {
        let result = self.try_writes(env, workspace);
        tracing::debug!(sandbox = ?self, ?result, "tried the sandbox");
        result
    }

    /// Checks that an allowed write succeeds in the sandbox and that a forbidden one fails.
    fn try_writes(&self, env: &Env, workspace: &Path) -> std::io::Result<()> {
        let temporary = private::temporary_folder()?;
        let [open, closed, lower, upper, work] =
            ["open", "closed", "lower", "upper", "work"].map(|name| temporary.path().join(name));
        for folder in [&open, &closed] {
            std::fs::create_dir(folder)?;
        }
        let mut rules = system::base();
        rules.push(Access::Read(closed.clone()));
        let mut script =
            "echo > ../closed/file; mkdir .yori-trial && echo > .yori-trial/file".to_owned();
        let mut written = open.join(".yori-trial/file");
        if self.has_layer() {
            // Making a removed folder again takes extended attributes, which not every disk has.
            std::fs::create_dir_all(lower.join(".yori-trial"))?;
            script.insert_str(0, "rmdir .yori-trial; ");
            written = upper.join(".yori-trial/file");
            let overlay = Overlay {
                lower: vec![lower, workspace.into()],
                upper,
                work,
            };
            rules.push(Access::Overlay {
                path: open.clone(),
                overlay,
            });
        } else {
            rules.push(Access::Write(open.clone()));
        }
        let launch = Launch {
            program: "/bin/sh".into(),
            args: vec!["-c".into(), script.into()],
            env: env.only(&["PATH"]),
            folder: open,
        };
        let launch = self.wrap(
            &Policy {
                rules,
                network: Reach::Nothing,
            },
            launch,
        )?;
        let mut command = Command::new(launch.program);
        command
            .args(launch.args)
            .env_clear()
            .envs(launch.env.iter())
            .current_dir(launch.folder);
        let output = command.stdin(Stdio::null()).output()?;
        if closed.join("file").exists() {
            Err(std::io::Error::other("it let a forbidden write through"))
        } else if !written.exists() {
            Err(std::io::Error::other(
                String::from_utf8_lossy(&output.stderr).trim(),
            ))
        } else {
            Ok(())
        }
    }

    /// The same launch, inside the sandbox.
    pub(crate) fn wrap(&self, policy: &Policy, launch: Launch) -> std::io::Result<Launch> {
        self.wrap_with(&[], policy, launch)
    }

    /// The supervisor collects orphans itself, so it can be process 1, which no command can kill.
    fn wrap_supervisor(&self, policy: &Policy, launch: Launch) -> std::io::Result<Launch> {
        self.wrap_with(&["--as-pid-1"], policy, launch)
    }

    fn wrap_with(
        &self,
        bubblewrap_flags: &[&str],
        policy: &Policy,
        launch: Launch,
    ) -> std::io::Result<Launch> {
        let mut overlays = Vec::new();
        for rule in &policy.rules {
            if let Access::Overlay { overlay, .. } = rule {
                overlay.make_folders()?;
                overlays.push(overlay);
            }
        }
        let mut args: Vec<OsString> = Vec::new();
        if let Some(Mounter::OwnProgram(own)) = &self.mounter
            && !overlays.is_empty()
        {
            args = overlay::outer_arguments(own, &overlays, &self.program);
        }
        if ON_MACOS {
            args.extend(seatbelt::arguments(policy));
        } else {
            let mounts_overlays = self.mounter == Some(Mounter::Bubblewrap);
            args.extend(bubblewrap_flags.iter().map(Into::into));
            args.extend(bubblewrap::arguments(
                policy,
                &launch.folder,
                mounts_overlays,
            )?);
        }
        args.push(launch.program.into());
        args.extend(launch.args);
        Ok(Launch {
            program: self.program.clone(),
            args,
            ..launch
        })
    }
}
