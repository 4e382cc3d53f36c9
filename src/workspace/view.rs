//! A tree seen through the rules. All text that a model is given comes from here.

use std::path::Path;
use std::sync::Arc;

use super::{Barrier, Decoded, Kind, RelPath, Rules, Tree};

pub(crate) const MAX_FILE_BYTES: u64 = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("{0}")]
    Barred(Barrier),
    #[error("does not exist")]
    Missing,
    #[error("is a folder")]
    Folder,
    #[error("is not a regular file")]
    Special,
    #[error("is a binary file")]
    Binary,
    #[error("is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("cannot be read: {0}")]
    Io(#[from] std::io::Error),
}

#[derive(Clone, Debug)]
pub(crate) struct View {
    pub tree: Arc<Tree>,
    pub rules: Arc<Rules>,
}

impl View {
    /// Resolves a path and judges it. Both its spelling and its destination must pass, and a
    /// barred path is reported as such whether or not it exists.
    pub(crate) fn locate(
        &self,
        given: impl AsRef<Path>,
    ) -> Result<(RelPath, Option<Kind>), Barrier> {
        let path = self.tree.resolve(&given).ok_or(Barrier::Workspace)?;
        let kind = self.tree.kind(&path);
        let is_dir = kind == Some(Kind::Dir);
        // Judge the spelling too, since a link named `.env` marks its target as a secret.
        if let Some(spelled) = RelPath::new(&given)
            && let Err(barrier @ Barrier::Secret) = self.rules.may_read(spelled.as_ref(), is_dir)
        {
            return Err(barrier);
        }
        self.rules.may_read(path.as_ref(), is_dir)?;
        Ok((path, kind))
    }

    /// The bytes of a regular file. One more than `limit` tells that there are too many.
    pub(crate) fn bytes(
        &self,
        given: impl AsRef<Path>,
        limit: u64,
    ) -> Result<(RelPath, Vec<u8>), ReadError> {
        match self.locate(given).map_err(ReadError::Barred)? {
            (path, Some(Kind::File)) => {
                let bytes = self.tree.read(&path, limit + 1)?;
                Ok((path, bytes))
            }
            (_, Some(Kind::Dir)) => Err(ReadError::Folder),
            (_, Some(_)) => Err(ReadError::Special),
            (_, None) => Err(ReadError::Missing),
        }
    }

    pub(crate) fn text(&self, given: impl AsRef<Path>) -> Result<(RelPath, String), ReadError> {
        let (path, bytes) = self.bytes(given, MAX_FILE_BYTES)?;
        let text = self.shown(&path, &bytes)?;
        Ok((path, text))
    }

    /// The text of these bytes at this path, with no secret masked.
    pub(crate) fn decode<'a>(&self, path: &RelPath, bytes: &'a [u8]) -> Decoded<'a> {
        self.rules.encodings.decode(path.as_ref(), bytes)
    }

    /// Whether the start of a file's text has a NUL.
    pub(crate) fn is_binary(&self, path: &Path, bytes: &[u8]) -> bool {
        let start = &bytes[..bytes.len().min(8192)];
        self.rules.encodings.decode(path, start).text.contains('\0')
    }

    /// The text that a model may see of these bytes of a readable path.
    pub(crate) fn shown(&self, path: &RelPath, bytes: &[u8]) -> Result<String, ReadError> {
        if self.is_binary(path.as_ref(), bytes) {
            return Err(ReadError::Binary);
        }
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(ReadError::TooLarge);
        }
        let text = self.decode(path, bytes).text;
        let masked = self.rules.secrets.mask_file(path.as_ref(), &text);
        Ok(masked.text.into_owned())
    }
}
