//! The masked copy that a command gets in place of a file that holds a secret.

use std::path::Path;

use crate::base::text::decode;
use crate::workspace::secrets::{
    Masks, holds_tool_settings, is_in_dependency, without_credentials,
};
use crate::workspace::{Barrier, View};

/// A larger file is shown as it is, and its secrets are masked only in a command's output.
const MAX_BYTES: u64 = 1 << 20;

pub(crate) struct StandIn {
    pub bytes: Vec<u8>,
    /// Empty if the file does not decode, since its text could not be written back.
    pub masks: Masks,
}

/// Whether a file is out of reach as a secret, and yet has settings that commands must obey.
pub(crate) fn keeps_settings(view: &View, path: &Path) -> bool {
    holds_tool_settings(path)
        && !is_in_dependency(path)
        && view.rules.may_read(path, false) == Err(Barrier::Secret)
}

/// `None` if a command may have this regular file as it is.
pub(crate) fn of(view: &View, path: &Path, length: u64) -> Option<StandIn> {
    if is_in_dependency(path) || length > MAX_BYTES {
        return None;
    }
    let bytes = std::fs::read(view.tree.workspace().root().join(path)).ok()?;
    let secrets = &view.rules.secrets;
    if keeps_settings(view, path) {
        let text = secrets
            .mask(&without_credentials(&decode(&bytes).0))
            .into_owned();
        return Some(StandIn {
            bytes: text.into_bytes(),
            masks: Masks::new(),
        });
    }
    let decoded = view.rules.encodings.decode(path, &bytes);
    if decoded.text.contains('\0') {
        return None;
    }
    let masked = secrets.mask_for_commands(path, &decoded.text);
    if masked.masks.is_empty() {
        return None;
    }
    Some(match decoded.encode(&masked.text) {
        Ok(bytes) => StandIn {
            bytes,
            masks: masked.masks,
        },
        Err(_) => StandIn {
            bytes: masked.text.into_owned().into_bytes(),
            masks: Masks::new(),
        },
    })
}
