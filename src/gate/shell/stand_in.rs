//! The masked copy that a command gets in place of a file that holds a secret.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::Encoding;

use crate::base::text::decode;
use crate::workspace::secrets::{Masks, holds_tool_settings, without_credentials};
use crate::workspace::{Barrier, MAX_FILE_BYTES, View};

/// A stand-in is made in memory, so a larger file with a secret is hidden.
const MAX_BYTES: u64 = 256 << 20;
/// So much of one piece of a large file is searched again with the next. No secret is longer.
const OVERLAP_BYTES: usize = 32 << 10;

/// What a command gets of a regular file.
pub(super) enum Content {
    Real,
    StandIn(StandIn),
    Nothing,
}

pub(super) struct StandIn {
    pub bytes: Vec<u8>,
    /// Empty if the file does not decode, since its text could not be written back.
    pub masks: Masks,
}

/// Whether a file is out of reach as a secret, and yet has settings that commands must obey.
pub(super) fn keeps_settings(view: &View, path: &Path) -> bool {
    holds_tool_settings(path)
        && !view.rules.secrets.is_in_dependency(path)
        && view.rules.may_read(path, false) == Err(Barrier::Secret)
}

/// Searches a file that the rules show, or that [`keeps_settings`].
pub(super) fn content(view: &View, path: &Path, length: u64) -> Content {
    let file = view.tree.workspace().root().join(path);
    if keeps_settings(view, path) {
        return clean_settings(view, &file).unwrap_or(Content::Nothing);
    }
    if view.rules.secrets.is_in_dependency(path) {
        return Content::Real;
    }
    // A command could make a file readable that we cannot read, and we do not know what is in it.
    masked(view, path, &file, length).unwrap_or(Content::Nothing)
}

fn clean_settings(view: &View, file: &Path) -> io::Result<Content> {
    let text = without_credentials(&decode(&std::fs::read(file)?).0);
    Ok(Content::StandIn(StandIn {
        bytes: view.rules.secrets.mask(&text).into_owned().into_bytes(),
        masks: Masks::new(),
    }))
}

fn masked(view: &View, path: &Path, file: &Path, length: u64) -> io::Result<Content> {
    const START_BYTES: u64 = 64 << 10;
    let mut opened = File::open(file)?;
    let mut bytes = Vec::with_capacity(length.min(START_BYTES) as usize + 1);
    (&mut opened).take(START_BYTES).read_to_end(&mut bytes)?;
    if view.is_binary(path, &bytes) {
        return Ok(Content::Real);
    }
    if length > MAX_FILE_BYTES && !holds_a_secret(view, path, File::open(file)?)? {
        return Ok(Content::Real);
    }
    if length > MAX_BYTES {
        return Ok(Content::Nothing);
    }
    if bytes.len() as u64 == START_BYTES {
        opened.read_to_end(&mut bytes)?;
    }
    let decoded = view.rules.encodings.decode(path, &bytes);
    let masked = view.rules.secrets.mask_for_commands(path, &decoded.text);
    if masked.masks.is_empty() {
        return Ok(Content::Real);
    }
    Ok(Content::StandIn(match decoded.encode(&masked.text) {
        Ok(bytes) => StandIn {
            bytes,
            masks: masked.masks,
        },
        Err(_) => StandIn {
            bytes: masked.text.into_owned().into_bytes(),
            masks: Masks::new(),
        },
    }))
}

/// Searches a large file piece by piece. Such a file is data, so it is searched for tokens and
/// known values, and not for settings, which is many times slower.
fn holds_a_secret(view: &View, path: &Path, mut file: File) -> io::Result<bool> {
    let mut piece = Vec::new();
    while (&mut file).take(1 << 20).read_to_end(&mut piece)? > 0 {
        let text = view.rules.encodings.decode(path, &piece).text;
        let found = view.rules.secrets.find(&text);
        if found.iter().any(|secret| !secret.is_doubtful) {
            return Ok(true);
        }
        // The byte-order mark stays in front, since it says how the next piece is encoded.
        let mark = Encoding::for_bom(&piece).map_or(0, |(_, length)| length);
        piece.drain(mark..piece.len().saturating_sub(OVERLAP_BYTES).max(mark));
    }
    Ok(false)
}
