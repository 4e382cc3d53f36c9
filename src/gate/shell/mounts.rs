//! The workspace as a command sees it where there is no layer: the same rules as the file tools, made of mounts.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use super::stand_in::{self, Content};
use crate::base::private;
use crate::base::text::sha256;
use crate::gate::Gate;
use crate::sandbox::Access;
use crate::workspace::walk::{Ignores, Visit, walk};
use crate::workspace::{Kind, RelPath, View};

/// A folder with this many hidden entries and no visible one is hidden whole.
const MANY: usize = 8;
/// Each entry of a rebuilt folder is a mount, and a thousand mounts take seconds.
const MAX_REBUILT_ENTRIES: usize = 100;

pub(crate) struct Layout {
    pub rules: Vec<Access>,
    /// Empty folders that are in the workspace for the length of a command, to mount on.
    mount_points: Vec<PathBuf>,
}

impl Drop for Layout {
    fn drop(&mut self) {
        for folder in &self.mount_points {
            let _ = std::fs::remove_dir(folder);
        }
    }
}

enum Treatment {
    Show,
    Hide {
        is_dir: bool,
    },
    /// A secret that the user lifted: readable, never writable.
    Protect,
    /// With this masked content.
    Replace(Vec<u8>),
}

impl Gate {
    /// A folder that is a link is left out: the mount would land on its target.
    pub(super) fn writable_folders(&self) -> impl Iterator<Item = RelPath> {
        let folders = self.shell().rights.writable.iter().filter_map(RelPath::new);
        folders.filter(|folder| {
            self.is_plain_folder(folder)
                && (folder.is_root() || self.view.rules.may_change(folder.as_ref(), true).is_ok())
        })
    }

    fn is_plain_folder(&self, folder: &RelPath) -> bool {
        let tree = &self.view.tree;
        tree.resolve(folder).as_ref() == Some(folder)
            && matches!(tree.kind(folder), None | Some(Kind::Dir))
    }
}

impl Layout {
    pub(crate) fn of(gate: &Gate, throwaway: &Path) -> io::Result<Layout> {
        let (view, root) = (&gate.view, gate.view.tree.workspace().root());
        let at = |path: &Path| root.join(path).components().collect::<PathBuf>();
        let writable: Vec<_> = gate
            .writable_folders()
            .map(|folder| at(folder.as_ref()))
            .collect();
        let is_writable = |path: &Path| writable.iter().any(|folder| path.starts_with(folder));
        let usable = |folder: &RelPath| {
            gate.is_plain_folder(folder)
                && view.tree.kind(&folder.parent()) == Some(Kind::Dir)
                && view.rules.may_read(folder.parent().as_ref(), true).is_ok()
        };
        let scratch: BTreeSet<_> = gate
            .plan
            .contract
            .scope
            .scratch
            .iter()
            .filter_map(RelPath::new)
            .filter(usable)
            .map(|folder| at(folder.as_ref()))
            .collect();

        // Sorted by path, so that a folder's rule comes before the rules inside it.
        let mut rules = BTreeMap::from([(root.to_owned(), Access::Read(root.into()))]);
        rules.extend(
            writable
                .iter()
                .map(|folder| (folder.clone(), Access::Write(folder.clone()))),
        );
        for (path, treatment) in survey(view, &scratch) {
            let path = at(&path);
            // A mount point cannot be renamed, so what is hidden cannot be moved out of its rule's reach.
            for folder in path
                .ancestors()
                .skip(1)
                .take_while(|folder| is_writable(folder))
            {
                rules
                    .entry(folder.into())
                    .or_insert_with(|| Access::Write(folder.into()));
            }
            let rule = match treatment {
                Treatment::Hide { is_dir: true } => Access::HideFolder(path.clone()),
                Treatment::Hide { is_dir: false } => Access::HideFile(path.clone()),
                Treatment::Protect | Treatment::Show => Access::Read(path.clone()),
                Treatment::Replace(bytes) => {
                    let copy = throwaway.join(sha256(&bytes));
                    private::replace(&copy, bytes)?;
                    Access::Substitute {
                        path: path.clone(),
                        with: copy,
                        writable: false,
                    }
                }
            };
            rules.insert(path, rule);
        }
        let mut mount_points = Vec::new();
        for folder in scratch {
            let parent = folder.parent().unwrap_or(root);
            let crowded = || {
                parent
                    .read_dir()
                    .is_ok_and(|entries| entries.count() > MAX_REBUILT_ENTRIES)
            };
            if !folder.exists() && (is_writable(parent) || crowded()) {
                if std::fs::create_dir(&folder).is_err() {
                    continue;
                }
                mount_points.push(folder.clone());
            } else if !folder.exists() && !matches!(rules.get(parent), Some(Access::HideFolder(_)))
            {
                // A read-only folder has no room for a new mount point, so it is put together anew.
                rules.insert(parent.into(), Access::Rebuild(parent.into()));
                for path in std::fs::read_dir(parent)?
                    .flatten()
                    .map(|entry| entry.path())
                {
                    let rule = path
                        .read_link()
                        .map_or(Access::Read(path.clone()), |target| Access::Link {
                            path: path.clone(),
                            target,
                        });
                    rules.entry(path).or_insert(rule);
                }
            }
            let backing = throwaway.join(sha256(folder.as_os_str().as_encoded_bytes()));
            private::make_folder(&backing)?;
            rules.insert(
                folder.clone(),
                Access::Substitute {
                    path: folder,
                    with: backing,
                    writable: true,
                },
            );
        }
        Ok(Layout {
            rules: rules.into_values().collect(),
            mount_points,
        })
    }
}

/// All that needs a rule of its own. Ignore files play no part: `.env` is usually ignored.
fn survey(view: &View, scratch: &BTreeSet<PathBuf>) -> Vec<(PathBuf, Treatment)> {
    let root = view.tree.workspace().root();
    let walked = walk(root, Path::new(""), Ignores::Disregard, |path, entry| {
        if scratch.contains(entry.path()) {
            return Visit {
                keep: None,
                descend: false,
            };
        }
        let treatment = treatment_of(view, path, entry);
        Visit {
            descend: matches!(treatment, Treatment::Show),
            keep: Some((path.to_owned(), treatment)),
        }
    });
    let mut entries = walked.kept;
    // A command could open such a folder again, and we do not know what is in it.
    entries.extend(
        walked
            .unreadable
            .into_iter()
            .map(|folder| (folder, Treatment::Hide { is_dir: true })),
    );

    let mut tally: BTreeMap<&Path, (usize, bool)> = BTreeMap::new();
    for (path, treatment) in &entries {
        let (hidden, any_visible) = tally.entry(path.parent().unwrap_or(path)).or_default();
        if let Treatment::Hide { .. } = treatment {
            *hidden += 1;
        } else {
            *any_visible = true;
        }
    }
    tally.retain(|folder, (hidden, any_visible)| {
        *hidden >= MANY && !*any_visible && *folder != Path::new("")
    });
    let whole: BTreeSet<PathBuf> = tally.into_keys().map(Into::into).collect();
    entries.retain(|(path, treatment)| {
        !matches!(treatment, Treatment::Show)
            && !path.parent().is_some_and(|folder| whole.contains(folder))
    });
    entries.extend(
        whole
            .into_iter()
            .map(|folder| (folder, Treatment::Hide { is_dir: true })),
    );
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    entries.dedup_by(|inner, outer| inner.0.starts_with(&outer.0));
    entries
}

fn treatment_of(view: &View, path: &Path, entry: &ignore::DirEntry) -> Treatment {
    let kind = entry.file_type().map_or(Kind::Special, Kind::of);
    let is_dir = kind == Kind::Dir;
    let by_content = || {
        let length = entry.metadata().map_or(0, |metadata| metadata.len());
        match stand_in::content(view, path, length) {
            Content::Real => Treatment::Show,
            Content::StandIn(stand_in) => Treatment::Replace(stand_in.bytes),
            Content::Nothing => Treatment::Hide { is_dir },
        }
    };
    match kind {
        // A mount on a link would land on its target, which is judged by itself.
        Kind::Link => Treatment::Show,
        Kind::File if stand_in::keeps_settings(view, path) => by_content(),
        Kind::Special => Treatment::Hide { is_dir },
        _ if view.rules.may_read(path, is_dir).is_err() => Treatment::Hide { is_dir },
        _ if view.rules.secrets.is_secret_file(path, is_dir) => Treatment::Protect,
        Kind::File => by_content(),
        _ => Treatment::Show,
    }
}
