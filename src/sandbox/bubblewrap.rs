//! A cell as bubblewrap's arguments.

use std::ffi::OsString;
use std::path::Path;

use super::{Access, Policy};

/// bubblewrap takes at most 9,000 arguments, and a rule needs up to four.
const MAX_RULES: usize = 2000;

pub fn arguments(policy: &Policy, folder: &Path) -> std::io::Result<Vec<OsString>> {
    if policy.rules.len() > MAX_RULES {
        return Err(std::io::Error::other(format!(
            "the sandbox would need {} mounts, and its limit is {MAX_RULES}; make the scope of whole folders",
            policy.rules.len()
        )));
    }
    // Without `--cap-drop ALL`, root can unmount a mask and read what is below it.
    let fixed = "--unshare-all --cap-drop ALL --die-with-parent --new-session --proc /proc --dev /dev --tmpfs /tmp";
    let mut args: Vec<OsString> = fixed.split(' ').map(Into::into).collect();
    args.extend(policy.network.then(|| "--share-net".into()));
    let mut add = |flag: &str, paths: &[&Path]| {
        args.push(flag.into());
        args.extend(paths.iter().map(Into::into));
    };
    for rule in &policy.rules {
        match rule {
            Access::Read(path) => add("--ro-bind", &[path, path]),
            Access::Write(path) => add("--bind", &[path, path]),
            Access::HideFile(path) => add("--ro-bind", &[Path::new("/dev/null"), path]),
            Access::HideFolder(path) | Access::Rebuild(path) => add("--tmpfs", &[path]),
            Access::Substitute {
                path,
                with,
                writable: true,
            } => add("--bind", &[with, path]),
            Access::Substitute {
                path,
                with,
                writable: false,
            } => add("--ro-bind", &[with, path]),
            Access::Link { path, target } => add("--symlink", &[target, path]),
        }
    }
    // Last, because bubblewrap makes mount points inside these folders.
    for (index, rule) in policy.rules.iter().enumerate() {
        if let Access::HideFolder(path) | Access::Rebuild(path) = rule
            && !policy.rules[index + 1..]
                .iter()
                .any(|later| path.starts_with(later.path()))
        {
            add("--remount-ro", &[path]);
        }
    }
    add("--remount-ro", &[Path::new("/")]);
    add("--chdir", &[folder]);
    add("--", &[]);
    Ok(args)
}
