//! The inside of a shared folder of packages, kept encoded until something looks into it.
//!
//! Most runs change no package. They then never build, walk or save an item for each of those
//! files, which would take longer than all the rest of a small project's draft.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::index::Items;
use super::refresh::shared_items;
use super::survey::{SourceEntry, size_of_all};

/// The entries of a folder, all of which are shared.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Folded {
    /// How many entries there are at any depth, and the bytes of the files among them.
    pub size: (u64, u64),
    /// Stands for all that tells these entries from others.
    pub digest: [u8; 32],
    #[serde(with = "serde_bytes")]
    encoded: Vec<u8>,
}

impl Folded {
    pub(super) fn new(entries: &[SourceEntry], digest: [u8; 32]) -> Folded {
        Folded {
            size: size_of_all(entries),
            digest,
            encoded: postcard::to_allocvec(entries).expect("entries can be encoded"),
        }
    }

    pub(super) fn entries(&self) -> Vec<SourceEntry> {
        postcard::from_bytes(&self.encoded).expect("this program has encoded them")
    }
}

/// The items in a folder. Those of a folded one are made when they are first used.
#[derive(Clone, Debug, Default)]
pub(super) struct Children {
    items: OnceLock<Items>,
    folded: Option<Arc<Folded>>,
}

impl From<Items> for Children {
    fn from(items: Items) -> Children {
        Children {
            items: items.into(),
            folded: None,
        }
    }
}

impl From<Arc<Folded>> for Children {
    fn from(folded: Arc<Folded>) -> Children {
        Children {
            items: OnceLock::new(),
            folded: Some(folded),
        }
    }
}

impl Deref for Children {
    type Target = Items;

    fn deref(&self) -> &Items {
        self.items.get_or_init(|| match &self.folded {
            Some(folded) => shared_items(&folded.entries()),
            None => Items::new(),
        })
    }
}

impl DerefMut for Children {
    fn deref_mut(&mut self) -> &mut Items {
        // Reading them first unfolds them.
        let _: &Items = self;
        self.items.get_mut().expect("they have just been made")
    }
}

/// What is still folded is saved as empty, since each run takes shared items from the source anew.
impl Serialize for Children {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.items.get().unwrap_or(&Items::new()))
    }
}

impl<'de> Deserialize<'de> for Children {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Children, D::Error> {
        Items::deserialize(deserializer).map(Children::from)
    }
}
