//! What a sandbox shows, in terms that each wall translates.

use std::path::{Path, PathBuf};

use super::Overlay;
use crate::base::text::sha256;
use crate::workspace::real_path;

/// One rule of a sandbox. A later rule overrides an earlier one for the paths below it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Access {
    Read(PathBuf),
    Write(PathBuf),
    HideFile(PathBuf),
    HideFolder(PathBuf),
    /// Shows another file or folder at this path. With no mounts, it hides the path.
    Substitute {
        path: PathBuf,
        with: PathBuf,
        writable: bool,
    },
    /// Shows a copy-on-write folder at this path. It needs [`super::Sandbox::has_layer`].
    Overlay {
        path: PathBuf,
        overlay: Overlay,
    },
}

impl Access {
    pub(super) fn path(&self) -> &Path {
        match self {
            Access::Read(path)
            | Access::Write(path)
            | Access::HideFile(path)
            | Access::HideFolder(path)
            | Access::Substitute { path, .. }
            | Access::Overlay { path, .. } => path,
        }
    }
}

/// All that a program in the sandbox can reach.
#[derive(Clone, Debug, Default)]
pub(crate) struct SandboxPolicy {
    pub rules: Vec<Access>,
    pub network: NetworkReach,
    /// A folder of ours that the program cannot write, in which the wall may keep files.
    pub spare_folder: Option<PathBuf>,
}

/// What of the machine's network a program in the sandbox can connect to by itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum NetworkReach {
    #[default]
    Nothing,
    /// These ports of loopback. With bubblewrap, which has a loopback of its own, it is nothing.
    LocalPorts(Vec<u16>),
    /// Every port of loopback. It is for macOS, which cannot tell a command's server from the user's.
    Loopback,
    Everything,
}

impl SandboxPolicy {
    /// Hides a folder if an earlier rule shows it as part of a wider one, as /usr shows
    /// /usr/src/app.
    pub(crate) fn conceal(&mut self, folder: &Path) {
        if folder.is_dir() && self.shows(folder) {
            self.rules.push(Access::HideFolder(folder.into()));
        }
    }

    pub(crate) fn has_overlays(&self) -> bool {
        let is_overlay = |rule| matches!(rule, &Access::Overlay { .. });
        self.rules.iter().any(is_overlay)
    }

    /// Has what is written to the overlays land below `folder`. Each is filed under what it shows, so
    /// that it never comes to lie over another folder.
    pub(crate) fn keep_overlays_in(&mut self, folder: &Path) {
        for rule in &mut self.rules {
            if let Access::Overlay { overlay, .. } = rule {
                let own = folder.join(&sha256(overlay.lower.as_os_str().as_encoded_bytes())[..16]);
                (overlay.upper, overlay.work) = (own.join("upper"), own.join("work"));
            }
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
