//! A policy as bubblewrap's arguments.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Access, NetworkReach, SandboxPolicy};

/// bubblewrap takes at most 9,000 arguments, and a rule needs up to four.
const MAX_RULES: usize = 2000;
/// The arguments of every sandbox. Without `--cap-drop ALL`, root could unmount a mask and read
/// what is below it.
const ALWAYS: &str = "--unshare-all --cap-drop ALL --die-with-parent --new-session \
                      --proc /proc --dev /dev --tmpfs /tmp";

/// Unless bubblewrap `mounts_overlays`, they are mounted already, and it only binds them.
pub(crate) fn arguments(
    policy: &SandboxPolicy,
    folder: &Path,
    mounts_overlays: bool,
) -> std::io::Result<Vec<OsString>> {
    if policy.rules.len() > MAX_RULES {
        let mounts = policy.rules.len();
        return Err(std::io::Error::other(format!(
            "the sandbox would need {mounts} mounts, and its limit is {MAX_RULES}; \
             open a smaller folder with --allow-dir"
        )));
    }
    let mut args: Vec<OsString> = ALWAYS.split(' ').map(Into::into).collect();
    // Mounting an overlay makes us root of an outer namespace, and commands are to run as the user.
    let uid = rustix::process::getuid().as_raw();
    let gid = rustix::process::getgid().as_raw();
    let user = format!("--unshare-user --uid {uid} --gid {gid}");
    if uid != 0 || gid != 0 {
        args.extend(user.split(' ').map(Into::into));
    }
    if policy.network == NetworkReach::Everything {
        args.push("--share-net".into());
    }
    let mut add = |flag: &str, paths: &[&Path]| {
        args.push(flag.into());
        args.extend(paths.iter().map(Into::into));
    };
    // For each mount, bubblewrap reads the whole table of mounts. So the many single files of /etc
    // are copied into one folder. A later change to one, such as resolv.conf, does not reach a
    // sandbox that is running.
    let etc = Path::new("/etc");
    let mut copies = None;
    if let Some(spare) = &policy.spare_folder
        && !policy.rules.iter().any(|rule| etc.starts_with(rule.path()))
    {
        add(
            "--bind",
            &[copies.insert(tempfile::tempdir_in(spare)?.keep()), etc],
        );
    }
    for rule in &policy.rules {
        if let (Access::Read(path), Some(copies)) = (rule, &copies)
            && path.parent() == Some(etc)
            && path.is_file()
            && copy_into(copies, path).is_ok()
        {
            continue;
        }
        match rule {
            Access::Read(path) => match link_into_usr(path) {
                Some(target) => add("--symlink", &[&target, path]),
                None => add("--ro-bind", &[path, path]),
            },
            Access::Write(path) => add("--bind", &[path, path]),
            Access::HideFile(path) => add("--ro-bind", &[Path::new("/dev/null"), path]),
            Access::HideFolder(path) => add("--tmpfs", &[path]),
            Access::Substitute {
                path,
                with,
                writable,
            } => add(
                if *writable { "--bind" } else { "--ro-bind" },
                &[with, path],
            ),
            Access::Overlay { path, overlay } if mounts_overlays => {
                add("--overlay-src", &[&overlay.lower]);
                add(
                    "--overlay",
                    &[&overlay.upper, &overlay.kernel_folder(), path],
                );
            }
            Access::Overlay { path, overlay } => add("--bind", &[&overlay.mount_point(), path]),
        }
    }
    // Make the emptied folders read-only, unless a later rule covers them. This comes last,
    // because bubblewrap makes mount points inside them.
    for (index, rule) in policy.rules.iter().enumerate() {
        if let Access::HideFolder(path) = rule
            && !policy.rules[index + 1..]
                .iter()
                .any(|later| path.starts_with(later.path()))
        {
            add("--remount-ro", &[path]);
        }
    }
    if copies.is_some() {
        add("--remount-ro", &[etc]);
    }
    add("--remount-ro", &[Path::new("/")]);
    add("--chdir", &[folder]);
    add("--", &[]);
    Ok(args)
}

/// On most systems `/bin` and `/lib` are links into `/usr`, which every sandbox shows. They stay
/// links, which need no mount.
fn link_into_usr(path: &Path) -> Option<PathBuf> {
    let target = path.read_link().ok()?;
    (path.parent() == Some(Path::new("/")) && target.starts_with("usr")).then_some(target)
}

/// The copy keeps the file's time, or a build that depends on it would never be up to date.
fn copy_into(folder: &Path, file: &Path) -> std::io::Result<()> {
    let copy = folder.join(file.file_name().unwrap_or_default());
    std::fs::copy(file, &copy)?;
    std::fs::File::open(copy)?.set_modified(file.metadata()?.modified()?)
}
