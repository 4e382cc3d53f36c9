//! Git's files of objects and its index, in their plainest forms.
//!
//! Git could write them, but it starts a compressor for each object, which makes it take three
//! times as long as the whole copy of the workspace. Here nothing is compressed.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::base::private;
use crate::base::text::hex;

pub(super) type ObjectId = Vec<u8>;

/// The hash that a repository names its objects by.
#[derive(Clone, Copy, Debug)]
pub(super) enum Hash {
    Sha1,
    Sha256,
}

impl Hash {
    pub(super) fn length(self) -> usize {
        match self {
            Hash::Sha1 => 20,
            Hash::Sha256 => 32,
        }
    }

    fn of_parts(self, start: &[u8], rest: &[u8]) -> ObjectId {
        match self {
            Hash::Sha1 => Sha1::new_with_prefix(start)
                .chain_update(rest)
                .finalize()
                .to_vec(),
            Hash::Sha256 => Sha256::new_with_prefix(start)
                .chain_update(rest)
                .finalize()
                .to_vec(),
        }
    }

    /// Ends a file with the hash of all before.
    fn seal(self, mut bytes: Vec<u8>) -> Vec<u8> {
        bytes.extend(self.of_parts(&bytes, &[]));
        bytes
    }
}

/// The values are those that a pack has for them.
#[derive(Clone, Copy, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub(super) enum ObjectKind {
    Commit = 1,
    Tree = 2,
    Blob = 3,
    Tag = 4,
}

/// A pack of objects, which is put together in memory.
pub(super) struct Pack {
    hash: Hash,
    bytes: Vec<u8>,
    offsets: BTreeMap<ObjectId, usize>,
}

impl Pack {
    pub(super) fn new(hash: Hash) -> Pack {
        Pack {
            hash,
            // The last four bytes will be the number of objects.
            bytes: b"PACK\0\0\0\x02\0\0\0\0".into(),
            offsets: BTreeMap::new(),
        }
    }

    pub(super) fn length(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn add(&mut self, kind: ObjectKind, content: &[u8]) -> ObjectId {
        let header = format!("{kind} {}\0", content.len());
        let id = self.hash.of_parts(header.as_bytes(), content);
        if self.offsets.contains_key(&id) {
            return id;
        }
        self.offsets.insert(id.clone(), self.bytes.len());
        // The kind and four bits of the length, and then seven bits to a byte.
        let mut byte = (kind as u8) << 4 | (content.len() & 0xf) as u8;
        let mut rest = content.len() >> 4;
        while rest > 0 {
            self.bytes.push(byte | 0x80);
            (byte, rest) = ((rest & 0x7f) as u8, rest >> 7);
        }
        self.bytes.push(byte);
        // A zlib stream of stored blocks, with an empty last one.
        self.bytes.extend(b"\x78\x01");
        for block in content.chunks(u16::MAX.into()) {
            let length = block.len() as u16;
            self.bytes.push(0);
            self.bytes
                .extend([length, !length].map(u16::to_le_bytes).as_flattened());
            self.bytes.extend(block);
        }
        self.bytes.extend(b"\x01\0\0\xff\xff");
        self.bytes
            .extend(simd_adler32::adler32(&content).to_be_bytes());
        id
    }

    /// Adds an entry under this id that git cannot read.
    pub(super) fn add_unreadable(&mut self, id: &[u8]) {
        if !self.offsets.contains_key(id) {
            self.offsets.insert(id.into(), self.bytes.len());
            // A tree of one byte, with no zlib stream.
            self.bytes.extend([(ObjectKind::Tree as u8) << 4 | 1, 0, 0]);
        }
    }

    /// Adds the tree of these entries, with all trees below it. They are sorted, and their paths
    /// have the first `start` bytes in common.
    pub(super) fn add_tree(&mut self, mut entries: &[IndexEntry], start: usize) -> ObjectId {
        let mut tree = Vec::new();
        while let Some(first) = entries.first() {
            let rest = &first.path[start..];
            let (name, mode, id, count) = match rest.iter().position(|byte| *byte == b'/') {
                None => (rest, first.mode, first.id.to_vec(), 1),
                Some(slash) => {
                    let folder = &first.path[..=start + slash];
                    let count = entries.partition_point(|entry| entry.path.starts_with(folder));
                    (
                        &rest[..slash],
                        0o40000,
                        self.add_tree(&entries[..count], folder.len()),
                        count,
                    )
                }
            };
            tree.extend([format!("{mode:o} ").as_bytes(), name, b"\0", &id].concat());
            entries = &entries[count..];
        }
        self.add(ObjectKind::Tree, &tree)
    }

    /// Writes the pack and its table into a folder of objects.
    pub(super) fn save(mut self, objects: &Path) -> io::Result<()> {
        self.bytes[8..12].copy_from_slice(&(self.offsets.len() as u32).to_be_bytes());
        let pack = self.hash.seal(self.bytes);
        let checksum = &pack[pack.len() - self.hash.length()..];
        let mut counts = [0_u32; 256];
        let mut rows = Vec::new();
        for (id, offset) in &self.offsets {
            counts[usize::from(id[0])] += 1;
            let offset = u32::try_from(*offset).map_err(|_| io::ErrorKind::FileTooLarge)?;
            rows.extend(offset.to_be_bytes());
            rows.extend(id);
        }
        let (mut table, mut total) = (Vec::new(), 0);
        for count in counts {
            total += count;
            table.extend(total.to_be_bytes());
        }
        table.extend(rows);
        table.extend(checksum);
        let name = objects.join(format!("pack/pack-{}", hex(checksum)));
        private::write(&name.with_extension("pack"), &pack)?;
        private::write(&name.with_extension("idx"), self.hash.seal(table))
    }
}

pub(super) struct IndexEntry<'a> {
    pub path: &'a [u8],
    pub mode: u32,
    pub id: &'a [u8],
    pub length: u32,
    /// In seconds since 1970. With 0, git compares the file's content.
    pub modified: u32,
}

/// An index of version 2 with these sorted entries. Of a file's status it has only what git
/// compares under `core.checkStat = minimal`.
pub(super) fn index(entries: &[IndexEntry], hash: Hash) -> Vec<u8> {
    let mut bytes = Vec::from(b"DIRC\0\0\0\x02");
    bytes.extend((entries.len() as u32).to_be_bytes());
    for entry in entries {
        let start = bytes.len();
        let status = [
            0,
            0,
            entry.modified,
            0,
            0,
            0,
            entry.mode,
            0,
            0,
            entry.length,
        ];
        bytes.extend(status.map(u32::to_be_bytes).as_flattened());
        bytes.extend(entry.id);
        bytes.extend((entry.path.len().min(0xfff) as u16).to_be_bytes());
        bytes.extend(entry.path);
        bytes.resize(start + (bytes.len() - start + 1).next_multiple_of(8), 0);
    }
    hash.seal(bytes)
}
