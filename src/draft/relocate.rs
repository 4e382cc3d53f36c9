//! A draft that commands find at its own path, as they do under Landlock and on macOS.
//!
//! An install remembers where the workspace is. Left so, an editable install would look for the
//! original code, and a venv's `pytest` for the original Python. So the files that hold that path
//! are pointed at the draft, and are pointed back if they are applied.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::Draft;
use super::folder::{Folder, remove_all, temporary_name};
use super::index::{Item, Items, Version};
use super::slot::Slot;
use crate::base::private;
use crate::base::process::Env;
use crate::state::undo::Node;
use crate::workspace::Kind;

/// The slot's folder for files that are pointed back.
const POINTED_BACK: &str = "pointed-back";
/// A larger file is a program, and not a script.
const MAX_BYTES: u64 = 1 << 20;

/// Replaces one folder's path with another's.
pub(super) struct Relocation<'a> {
    pub from: &'a Path,
    pub to: &'a Path,
}

impl Relocation<'_> {
    /// Points a draft that has just been refreshed at its own path.
    pub(super) fn carry_out(&self, slot: &Slot, items: &mut Items) -> io::Result<()> {
        if !slot.is_continued {
            remove_all(&slot.path.join(POINTED_BACK))?;
        }
        let root = Folder::open(&slot.tree)?;
        self.folder(&root, Path::new(""), items, !slot.is_continued)
    }

    fn folder(
        &self,
        folder: &Folder,
        path: &Path,
        items: &mut Items,
        is_new: bool,
    ) -> io::Result<()> {
        for (name, item) in items {
            let path = path.join(name);
            let result = match item.version.kind() {
                Kind::Dir => folder
                    .child(name)
                    .and_then(|inner| self.folder(&inner, &path, &mut item.children, is_new)),
                Kind::Link => self.link(folder, name, item),
                _ if item.is_ignored && holds_paths(&path) => self.file(folder, name, item),
                // Cargo would take the user's build for up to date, although the old path is
                // compiled into it.
                _ if is_new && !item.is_ignored && path.extension() == Some("rs".as_ref()) => {
                    touch(folder, name, item)
                }
                _ => Ok(()),
            };
            // A continued run's commands may have removed or replaced it.
            if let Err(error) = result
                && (is_new || !item.is_ignored)
                && error.kind() != io::ErrorKind::PermissionDenied
            {
                return Err(error);
            }
        }
        Ok(())
    }

    fn link(&self, folder: &Folder, name: &OsStr, item: &mut Item) -> io::Result<()> {
        if let Version::Link { target } = &item.version
            && let Some(target) = self.link_target(target)
        {
            folder.remove(name)?;
            item.stamp = folder.create_link(name, &target)?;
            item.version = Version::Link { target };
            item.origin = None;
        }
        Ok(())
    }

    fn file(&self, folder: &Folder, name: &OsStr, item: &mut Item) -> io::Result<()> {
        let stamp = folder.existing_stamp(name)?;
        if stamp.matches(&item.stamp)
            && let Some(bytes) = self.content(folder, name)?
        {
            folder.remove(name)?;
            let fill = |file: &mut std::fs::File| file.write_all(&bytes);
            item.stamp =
                folder.create_file(name, stamp.permissions(), Some(stamp.modified), fill)?;
            // The next run copies it again, since that may have another wall.
            item.origin = None;
        }
        Ok(())
    }

    fn link_target(&self, target: &OsStr) -> Option<OsString> {
        let is_absolute = Path::new(target).is_absolute();
        let replaced = self.replace(target.as_bytes()).filter(|_| is_absolute);
        replaced.map(OsString::from_vec)
    }

    /// A text file's new content, if it names the old path.
    fn content(&self, folder: &Folder, name: &OsStr) -> io::Result<Option<Vec<u8>>> {
        if folder.existing_stamp(name)?.length > MAX_BYTES {
            return Ok(None);
        }
        let bytes = folder.read(name, MAX_BYTES)?;
        if bytes.contains(&0) {
            return Ok(None);
        }
        Ok(self.replace(&bytes))
    }

    /// Only a whole path counts: with `/app`, neither `/apple` nor `/srv/app` does, and nor does
    /// `/app/../shared`, which leads out. It gives `None` if nothing is replaced.
    fn replace(&self, text: &[u8]) -> Option<Vec<u8>> {
        let [from, to] = [self.from, self.to].map(|path| path.as_os_str().as_bytes());
        let is_in_a_name = |byte: Option<&u8>| {
            byte.is_some_and(|byte| {
                byte.is_ascii_alphanumeric() || b"._-".contains(byte) || *byte > 127
            })
        };
        let mut replaced = Vec::new();
        let mut rest = text;
        while let Some((first, others)) = rest.split_first() {
            // The draft may lie inside the workspace, and then its path starts like that one.
            let is_done = to.starts_with(from) && rest.starts_with(to);
            match rest.strip_prefix(from) {
                Some(after)
                    if !is_done
                        && !is_in_a_name(replaced.last())
                        && !is_in_a_name(after.first())
                        && !after.starts_with(b"/..") =>
                {
                    replaced.extend(to);
                    rest = after;
                }
                _ => {
                    replaced.push(*first);
                    rest = others;
                }
            }
        }
        (replaced != text).then_some(replaced)
    }
}

/// Whether installers write the workspace's path into such a file. Other files are left alone,
/// since in a package's own code a path such as `/app` means something else.
fn holds_paths(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let folder = path.parent().unwrap_or(path);
    if folder.ends_with("site-packages") {
        return name.ends_with(".pth") || name.ends_with(".egg-link") || name.starts_with('_');
    }
    let is_in_a_package = path.iter().any(|part| part == "node_modules");
    folder.ends_with("node_modules/.bin")
        || (folder.ends_with("bin") && !is_in_a_package)
        || ["pyvenv.cfg", "direct_url.json", "CMakeCache.txt"].contains(&&*name)
        // pnpm keeps its state in hidden files here.
        || (folder.ends_with("node_modules") && name.starts_with('.'))
}

fn touch(folder: &Folder, name: &OsStr, item: &mut Item) -> io::Result<()> {
    folder
        .open_file(name)?
        .set_modified(std::time::SystemTime::now())?;
    item.stamp = folder.existing_stamp(name)?;
    Ok(())
}

impl Draft {
    /// The way back to the source's path, if commands find the draft at its own.
    fn way_back(&self) -> Option<Relocation<'_>> {
        self.origin.is_relocated.then(|| Relocation {
            from: &self.slot.tree,
            to: self.origin.path_for_commands(),
        })
    }

    /// The same node, but a link into the draft leads into the source.
    pub(super) fn point_back(&self, node: Option<Node>) -> Option<Node> {
        if let Some(Node::Link { target }) = &node
            && let Some(relocation) = self.way_back()
            && let Some(target) = relocation.link_target(target.as_os_str())
        {
            let target = target.into();
            return Some(Node::Link { target });
        }
        node
    }

    /// Where to apply an ignored entry from, if that is a copy that names the workspace again.
    pub(super) fn pointed_back(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        let Some(relocation) = self.way_back() else {
            return Ok(None);
        };
        let root = Folder::open(&self.slot.tree)?;
        let Some(stamp) = root.stamp_at(path)? else {
            return Ok(None);
        };
        let (folder, name) = root.parent_of(path)?;
        let (place, copy) = (self.slot.path.join(POINTED_BACK), temporary_name());
        let copies = || private::make_folder(&place).and_then(|()| Folder::open(&place));
        if stamp.kind() == Kind::Link
            && let Some(target) = relocation.link_target(&folder.link_target(name)?)
        {
            copies()?.create_link(&copy, &target)?;
        } else if stamp.kind() == Kind::File
            && holds_paths(path)
            && let Some(bytes) = relocation.content(&folder, name)?
        {
            let fill = |file: &mut std::fs::File| file.write_all(&bytes);
            copies()?.create_file(&copy, stamp.permissions(), Some(stamp.modified), fill)?;
        } else {
            return Ok(None);
        }
        Ok(Some(place.join(copy)))
    }

    /// Points the commands' variables at the draft, as `PATH` needs in an activated venv, and has
    /// Python do the same for environments outside the workspace. `folder` is one that they can read.
    pub(crate) fn relocate_variables(&self, env: &mut Env, folder: &Path) -> io::Result<()> {
        let relocation = Relocation {
            from: self.origin.view.tree.workspace().root(),
            to: &self.slot.tree,
        };
        for (name, value) in env.clone().iter() {
            // The throwaway folder may lie in the workspace too, and does not move.
            if !Path::new(value).starts_with(folder.parent().unwrap_or(folder))
                && let Some(value) = relocation.replace(value.as_bytes())
            {
                env.set(name, OsString::from_vec(value));
            }
        }
        private::make_folder(folder)?;
        private::replace(
            &folder.join("sitecustomize.py"),
            include_str!("sitecustomize.py"),
        )?;
        let users = env.get("PYTHONPATH").map(|path| format!(":{path}"));
        env.set(
            "PYTHONPATH",
            format!("{}{}", folder.display(), users.unwrap_or_default()),
        );
        env.set("YORI_WORKSPACE", relocation.from);
        env.set("YORI_DRAFT", relocation.to);
        Ok(())
    }

    /// Makes links beside the draft, so that `../NAME` leads where it does from the workspace.
    /// The links of earlier stages and runs go.
    pub(crate) fn link_beside(&self, links: &[(OsString, PathBuf)]) -> io::Result<()> {
        let (folder, own_name) = self.slot.tree_in_its_folder()?;
        for name in folder.names()? {
            if name != own_name {
                folder.remove(&name)?;
            }
        }
        for (name, target) in links {
            if folder.stamp(name)?.is_none() {
                folder.create_link(name, target.as_ref())?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_path_is_replaced() {
        let relocation = Relocation {
            from: "/app".as_ref(),
            to: "/app/.state/app".as_ref(),
        };
        for (text, expected) in [
            ("/app", Some("/app/.state/app")),
            (
                "#!/app/.venv/bin/python",
                Some("#!/app/.state/app/.venv/bin/python"),
            ),
            ("\"file:///app\"", Some("\"file:///app/.state/app\"")),
            ("/apple /srv/app ./app /app-2 /app/../shared", None),
            ("/app/.state/app/src", None),
        ] {
            let replaced = relocation.replace(text.as_bytes());
            assert_eq!(replaced.as_deref(), expected.map(str::as_bytes), "{text}");
        }
    }
}
