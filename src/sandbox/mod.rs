//! The operating system's sandbox: bubblewrap or Landlock on Linux, `sandbox-exec` on macOS.

mod apparmor;
mod bubblewrap;
mod find;
#[cfg_attr(
    not(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    path = "landlock/unsupported.rs"
)]
mod landlock;
pub(crate) mod limits;
mod mount;
mod overlay;
mod policy;
mod processes;
pub(crate) mod proxy;
mod running;
mod seatbelt;
mod supervisor;
pub(crate) mod system;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub(crate) use self::find::WallChoice;
pub(crate) use self::mount::Mount;
use self::overlay::Mounter;
pub(crate) use self::overlay::Overlay;
pub(crate) use self::policy::{Access, NetworkReach, SandboxPolicy};
pub(crate) use self::running::{Ending, RunningSandbox, SandboxCommand, SandboxSetup};
use crate::base::process::{Env, Launch};
use crate::types::Failure;
use crate::workspace::real_path;

/// The means by which this machine can wall a program in.
#[derive(Clone, Debug)]
pub(crate) struct Sandbox {
    wall: Wall,
    own_program: PathBuf,
    /// Why bubblewrap was passed over, if it was tried.
    pub without_bubblewrap: Option<Failure>,
}

#[derive(Clone, Debug)]
enum Wall {
    Bubblewrap {
        program: PathBuf,
        /// `None` if no overlay can be had here.
        mounter: Option<Mounter>,
    },
    Landlock {
        abi: u32,
    },
    Seatbelt {
        program: PathBuf,
    },
}

/// What a plan says of its wall.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WallFacts {
    pub name: &'static str,
    /// Commands can write `/tmp`, besides the folder that `TMPDIR` names.
    pub has_tmp: bool,
    /// What it leaves open or cannot give, where bubblewrap would.
    pub shortcomings: &'static [&'static str],
}

/// For a plan that needs no sandbox.
impl Default for WallFacts {
    fn default() -> WallFacts {
        WallFacts {
            name: "the sandbox",
            has_tmp: true,
            shortcomings: &[],
        }
    }
}

const ON_MACOS: bool = cfg!(target_os = "macos");

/// Does the work of one of the sandbox's helpers, if this program was started as one, and gives
/// its exit code.
pub(crate) fn run_as_helper(args: &[OsString], env: &Env) -> Option<std::io::Result<u8>> {
    let (flag, args) = args.split_first()?;
    Some(match flag.to_str()? {
        overlay::MOUNT_FLAG => Err(overlay::mount_and_enter(args)),
        landlock::FLAG => landlock::run(args, env),
        mount::HOLD_FLAG => mount::hold(args),
        mount::JOIN_FLAG => mount::join(args),
        proxy::bridge::FLAG => proxy::bridge::run(args, env.clone()),
        supervisor::FLAG => supervisor::run(args, env.clone()),
        _ => return None,
    })
}

impl Sandbox {
    pub(crate) fn facts(&self) -> WallFacts {
        match self.wall {
            Wall::Bubblewrap { .. } => WallFacts {
                name: "bubblewrap",
                ..WallFacts::default()
            },
            Wall::Landlock { .. } => WallFacts {
                name: "Landlock",
                has_tmp: false,
                shortcomings: &[
                    "Under Landlock, a command can tell whether a path exists, though it cannot read it.",
                    "A command's server shares this machine's ports, and local programs can connect to it.",
                    "Commands have no /tmp, only $TMPDIR, and no UDP without the whole network.",
                ],
            },
            Wall::Seatbelt { .. } => WallFacts {
                name: "sandbox-exec",
                has_tmp: true,
                shortcomings: &[
                    "Under sandbox-exec, a command can tell whether a folder exists, and shares /tmp.",
                    "A command reaches its own server only with --allow-host localhost, which opens yours too.",
                    "The limits on memory and processes are not kept.",
                ],
            },
        }
    }

    /// Whether a folder can be shown copy-on-write.
    pub(crate) fn has_layer(&self) -> bool {
        matches!(
            self.wall,
            Wall::Bubblewrap {
                mounter: Some(_),
                ..
            }
        )
    }

    /// Whether a folder can be shown at another path than its own.
    pub(crate) fn has_mounts(&self) -> bool {
        matches!(self.wall, Wall::Bubblewrap { .. })
    }

    /// Shows the draft, and gives the path that it has in the sandbox. With mounts, that is the
    /// workspace's.
    pub(crate) fn show_draft(
        &self,
        policy: &mut SandboxPolicy,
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
    fn show_own_program(&self, policy: &mut SandboxPolicy) -> PathBuf {
        self.show_read_only(policy, &self.own_program, "/.yori/program")
    }

    /// Shows a file or folder of ours, and gives the path that it has in the sandbox.
    pub(crate) fn show_read_only(
        &self,
        policy: &mut SandboxPolicy,
        file: &Path,
        path_with_mounts: &str,
    ) -> PathBuf {
        if !self.has_mounts() {
            policy.rules.push(Access::Read(file.into()));
            return file.into();
        }
        policy.rules.push(Access::Substitute {
            path: path_with_mounts.into(),
            with: file.into(),
            writable: false,
        });
        path_with_mounts.into()
    }

    /// The same launch, inside the sandbox.
    pub(crate) fn wrap(&self, policy: &SandboxPolicy, launch: Launch) -> std::io::Result<Launch> {
        self.wrap_with(&[], policy, launch)
    }

    /// The supervisor collects orphans itself, so it can be process 1, which no command can kill.
    fn wrap_supervisor(&self, policy: &SandboxPolicy, launch: Launch) -> std::io::Result<Launch> {
        self.wrap_with(&["--as-pid-1"], policy, launch)
    }

    fn wrap_with(
        &self,
        bubblewrap_flags: &[&str],
        policy: &SandboxPolicy,
        launch: Launch,
    ) -> std::io::Result<Launch> {
        let (program, mut args) = match &self.wall {
            Wall::Bubblewrap { program, mounter } => {
                let mut args = Vec::new();
                let overlays = overlay::prepare(policy)?;
                if *mounter == Some(Mounter::OwnProgram) && !overlays.is_empty() {
                    args = overlay::outer_arguments(&self.own_program, &overlays, program);
                }
                args.extend(bubblewrap_flags.iter().map(Into::into));
                let mounts_overlays = *mounter == Some(Mounter::Bubblewrap);
                let folder = &launch.folder;
                args.extend(bubblewrap::arguments(policy, folder, mounts_overlays)?);
                (program, args)
            }
            Wall::Landlock { abi } => (&self.own_program, landlock::arguments(policy, *abi)),
            Wall::Seatbelt { program } => (program, seatbelt::arguments(policy)),
        };
        args.push(launch.program.into());
        args.extend(launch.args);
        Ok(Launch {
            program: program.clone(),
            args,
            ..launch
        })
    }
}
