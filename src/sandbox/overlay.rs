//! Copy-on-write folders for bubblewrap, which mounts them by itself only from version 0.11.
//!
//! An outer sandbox gives this program the right to mount. It mounts each overlay, and then
//! becomes the real sandbox, which binds the result and has no rights left.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use super::{Access, SandboxPolicy};

/// The first argument with which this program is started to do the mounting.
pub(crate) const MOUNT_FLAG: &str = "--mount-overlays";
/// The arguments with which bubblewrap gives a program the right to mount, and hides nothing.
pub(super) const RIGHT_TO_MOUNT: &str =
    "--unshare-user --uid 0 --gid 0 --cap-add ALL --dev-bind / / --";
/// Follows the overlays' paths in the arguments.
const END: &str = ";";

/// A writable folder whose changes all land in `upper`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Overlay {
    /// What it shows at first.
    pub lower: PathBuf,
    pub upper: PathBuf,
    /// A folder for the kernel's own use, on the file system of `upper`.
    pub work: PathBuf,
}

/// Who mounts the overlays.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Mounter {
    /// This program. It is tried first, since it can spare the disk a flush at the end.
    OwnProgram,
    /// bubblewrap itself. Some AppArmor profiles allow only this.
    Bubblewrap,
}

impl Overlay {
    pub(super) fn from_arguments(paths: &[OsString; 3]) -> Overlay {
        let [lower, upper, work] = paths.clone().map(PathBuf::from);
        Overlay { lower, upper, work }
    }

    /// Where [`Mounter::OwnProgram`] mounts it.
    pub(super) fn mount_point(&self) -> PathBuf {
        self.work.join("merged")
    }

    pub(super) fn kernel_folder(&self) -> PathBuf {
        self.work.join("kernel")
    }

    /// Mounts it for this process and its children alone. A `bwrap` that only pretends to make
    /// namespaces would otherwise leave the mount on the user's machine.
    #[cfg(target_os = "linux")]
    pub(super) fn mount_on(&self, target: &Path) -> io::Result<()> {
        use std::os::fd::AsRawFd;

        use rustix::mount::MountPropagationFlags as Propagation;

        // SAFETY: the call touches no memory, and leaves the table of descriptors as it is.
        if unsafe { libc::unshare(libc::CLONE_NEWNS) } != 0 {
            return Err(io::Error::last_os_error());
        }
        rustix::mount::mount_change("/", Propagation::DOWNSTREAM | Propagation::REC)?;
        // A `volatile` mount leaves a mark that would stop the next one.
        let _ = std::fs::remove_dir_all(self.kernel_folder().join("work"));
        // The folders are named by their descriptors, since a `:` or `,` would end a path.
        let open = std::fs::File::open::<&Path>;
        let opened = [
            open(&self.lower)?,
            open(&self.upper)?,
            open(&self.kernel_folder())?,
        ];
        let [lower, upper, work] = opened
            .each_ref()
            .map(|folder| format!("/proc/self/fd/{}", folder.as_raw_fd()));
        let options =
            format!("userxattr,volatile,lowerdir={lower},upperdir={upper},workdir={work}");
        let options = std::ffi::CString::new(options)?;
        let flags = rustix::mount::MountFlags::empty();
        Ok(rustix::mount::mount(
            "overlay", target, "overlay", flags, &*options,
        )?)
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn mount_on(&self, _target: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Makes the folders of the policy's overlays, and lists those.
pub(super) fn prepare(policy: &SandboxPolicy) -> io::Result<Vec<&Overlay>> {
    let mut overlays = Vec::new();
    for rule in &policy.rules {
        if let Access::Overlay { overlay, .. } = rule {
            for folder in [
                &overlay.upper,
                &overlay.mount_point(),
                &overlay.kernel_folder(),
            ] {
                std::fs::create_dir_all(folder)?;
            }
            overlays.push(overlay);
        }
    }
    Ok(overlays)
}

/// What goes before the real sandbox's arguments to have `program` mount the overlays first.
pub(super) fn outer_arguments(
    program: &Path,
    overlays: &[&Overlay],
    bubblewrap: &Path,
) -> Vec<OsString> {
    let mut args: Vec<OsString> = vec!["--die-with-parent".into()];
    args.extend(RIGHT_TO_MOUNT.split(' ').map(Into::into));
    args.extend([program.into(), MOUNT_FLAG.into()]);
    for overlay in overlays {
        args.extend([&overlay.lower, &overlay.upper, &overlay.work].map(Into::into));
    }
    args.extend([END.into(), bubblewrap.into()]);
    args
}

/// Takes the arguments that follow [`MOUNT_FLAG`]. It returns only if it fails.
pub(crate) fn mount_and_enter(args: &[OsString]) -> io::Error {
    let end = args.iter().position(|word| word == END);
    let (paths, [_, program, args @ ..]) = args.split_at(end.unwrap_or(args.len())) else {
        return io::ErrorKind::InvalidInput.into();
    };
    for paths in paths.as_chunks().0 {
        let overlay = Overlay::from_arguments(paths);
        if let Err(error) = overlay.mount_on(&overlay.mount_point()) {
            return io::Error::other(format!("cannot mount the layer: {error}"));
        }
    }
    super::limits::cap_threads();
    std::process::Command::new(program).args(args).exec()
}
