//! What a draft is known to hold. It is saved with the draft, so that a later run copies only what
//! has changed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::contents::Extent;
use super::folded::Children;
use super::stamp::Stamp;
use crate::base::private;
use crate::workspace::Kind;

/// An index of another format is dropped, and the draft is copied anew.
const FORMAT: u32 = 2;

/// What is at a path, with a file's real content even where commands get a masked copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Version {
    File { content: Content, mode: u32 },
    Link { target: OsString },
    Folder { mode: u32 },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Content {
    Kept(Extent),
    /// A large or an ignored file is not kept a second time. Its content is that of the source's
    /// file, as long as that has this stamp.
    InSource(Stamp),
}

impl Version {
    pub(super) fn kind(&self) -> Kind {
        match self {
            Version::File { .. } => Kind::File,
            Version::Link { .. } => Kind::Link,
            Version::Folder { .. } => Kind::Dir,
        }
    }

    pub(super) fn extent(&self) -> Option<Extent> {
        match self {
            Version::File {
                content: Content::Kept(extent),
                ..
            } => Some(*extent),
            _ => None,
        }
    }
}

/// A file, link or folder of the draft.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Item {
    /// As it was copied, or after the latest change that was accepted.
    pub version: Version,
    /// Its stamp in the draft at that time.
    pub stamp: Stamp,
    /// The stamp of the source's entry. `None` once the run has changed the item.
    pub origin: Option<Stamp>,
    /// What lies in the draft in place of the real content.
    pub masked: Option<Extent>,
    /// What commands do to it is not judged, and stays in the draft.
    pub is_ignored: bool,
    /// It lies below the overlay, and not in the draft's own folder. See [`super::shared`].
    pub is_shared: bool,
    pub children: Children,
}

pub(super) type Items = BTreeMap<OsString, Item>;

impl Item {
    pub(super) fn new(version: Version, stamp: Stamp) -> Item {
        Item {
            version,
            stamp,
            origin: None,
            masked: None,
            is_ignored: false,
            is_shared: false,
            children: Children::default(),
        }
    }

    pub(super) fn is_folder(&self) -> bool {
        self.version.kind() == Kind::Dir
    }

    /// Where the content is kept that commands see.
    pub(super) fn shown_extent(&self) -> Option<Extent> {
        self.masked.or(self.version.extent())
    }
}

/// Calls `visit` for each item below a folder, parents first. It tells whether to look inside.
pub(super) fn walk<'a>(
    items: &'a Items,
    folder: &Path,
    visit: &mut impl FnMut(&Path, &'a Item) -> bool,
) {
    let mut path = PathBuf::new();
    for (name, item) in items {
        folder.clone_into(&mut path);
        path.push(name);
        if visit(&path, item) && item.is_folder() {
            walk(&item.children, &path, visit);
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Index {
    /// What decided, besides a file's own content, whether it needed a mask.
    pub secrets_fingerprint: String,
    /// How long the file of contents was. If it is shorter, a power cut has taken some.
    pub contents_length: u64,
    pub items: Items,
}

impl Index {
    /// An index that is missing or damaged is an empty one, which only costs a new copy.
    pub(super) fn load(path: &Path) -> Index {
        let bytes = std::fs::read(path).unwrap_or_default();
        match postcard::take_from_bytes::<u32>(&bytes) {
            Ok((FORMAT, rest)) => postcard::from_bytes(rest).unwrap_or_default(),
            _ => Index::default(),
        }
    }

    pub(super) fn save(&self, path: &Path) -> io::Result<()> {
        let bytes = postcard::to_allocvec(&(FORMAT, self)).map_err(io::Error::other)?;
        private::replace(path, bytes)
    }

    /// What is in a folder. The empty path is the draft itself.
    pub(super) fn children(&self, folder: &Path) -> Option<&Items> {
        let mut items = &self.items;
        for name in folder {
            items = &items.get(name).filter(|item| item.is_folder())?.children;
        }
        Some(items)
    }

    fn children_mut(&mut self, folder: &Path) -> Option<&mut Items> {
        let mut items = &mut self.items;
        for name in folder {
            let item = items.get_mut(name).filter(|item| item.is_folder())?;
            items = &mut item.children;
        }
        Some(items)
    }

    pub(super) fn get(&self, path: &Path) -> Option<&Item> {
        self.children(path.parent()?)?.get(path.file_name()?)
    }

    pub(super) fn get_mut(&mut self, path: &Path) -> Option<&mut Item> {
        self.children_mut(path.parent()?)?
            .get_mut(path.file_name()?)
    }

    pub(super) fn remove(&mut self, path: &Path) -> Option<Item> {
        self.children_mut(path.parent()?)?.remove(path.file_name()?)
    }

    /// Fails if the folder above the path is not known.
    pub(super) fn insert(&mut self, path: &Path, item: Item) -> io::Result<()> {
        let items = path.parent().and_then(|folder| self.children_mut(folder));
        let (items, name) = items.zip(path.file_name()).ok_or(io::ErrorKind::NotFound)?;
        items.insert(name.into(), item);
        Ok(())
    }
}
