//! `.yori/packs.lock`: where each pack came from, and the hash of each of its files.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{PackFiles, PackSource, check_name};
use crate::base::text::sha256;
use crate::config::source_in;
use crate::document::{Document, MAX_BYTES, pointer_to};
use crate::types::{Code, Diagnostic};
use crate::workspace::View;

pub(crate) const LOCK_FILE: &str = ".yori/packs.lock";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PackLock {
    format: u32,
    pub packs: BTreeMap<String, LockedPack>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LockedPack {
    pub url: String,
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    pub commit: String,
    /// Each file's SHA-256, by its path inside the pack.
    pub files: BTreeMap<String, String>,
}

impl PackLock {
    /// A missing file is an empty one.
    pub(crate) fn read(view: &View) -> Result<PackLock, Vec<Diagnostic>> {
        let Some(source) = source_in(view, LOCK_FILE, LOCK_FILE, MAX_BYTES)? else {
            return Ok(PackLock {
                format: FORMAT,
                packs: BTreeMap::new(),
            });
        };
        let document = Document::parse(source)?;
        if document.value["format"].as_u64() > Some(FORMAT.into()) {
            let message = "a newer yori-code wrote this file";
            return Err(document.fault(Code::BadValue, "/format", message).into());
        }
        let lock: PackLock = document.typed()?;
        for name in lock.packs.keys() {
            if let Err(failure) = check_name(name) {
                let pointer = pointer_to("/packs", name);
                return Err(document
                    .fault_in_key(Code::BadValue, &pointer, failure.message)
                    .into());
            }
        }
        Ok(lock)
    }

    pub(super) fn text(&self) -> String {
        serde_json::to_string_pretty(self).expect("it is plain data") + "\n"
    }
}

impl LockedPack {
    pub(super) fn new(source: PackSource, commit: String, files: &PackFiles) -> LockedPack {
        let hashes = files
            .iter()
            .map(|(path, file)| (path.to_string(), hash(&file.bytes)));
        LockedPack {
            url: source.url,
            reference: source.reference,
            commit,
            files: hashes.collect(),
        }
    }
}

/// Git may check a file out with CRLF line ends, so it is hashed with LF.
pub(super) fn hash(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => sha256(text.replace("\r\n", "\n")),
        Err(_) => sha256(bytes),
    }
}
