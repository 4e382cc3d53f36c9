//! TOML, YAML and JSON files as one tree of values that remembers where each came from.

mod checks;
mod invisible;
mod lookalikes;
mod schema;
mod toml;
mod yaml;

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::invisible::{invisible_text, spell_out_invisible};
pub(crate) use self::schema::{Schema, compile_schema, schema_for};
use crate::base::text::decode;
use crate::types::{Code, Diagnostic, Source};

pub(crate) const MAX_BYTES: u64 = 1 << 20;
const MAX_DEPTH: usize = 32;

const HAS_NUL: &str = "this file has NUL bytes: it is binary, or UTF-16 with no byte-order mark";
const NOT_UTF8: &str =
    "this file is not UTF-8; it may be in a legacy encoding such as Shift_JIS or Windows-1252";

type Span = Range<usize>;

/// The shape of a value, with spans in place of contents.
#[derive(Clone, Debug, Default)]
struct SpanTree {
    span: Span,
    /// The key that names this value, if it is in a table.
    key: Option<Span>,
    /// That key's text, or its number in a list.
    name: Box<str>,
    children: Vec<SpanTree>,
}

impl SpanTree {
    fn child(&self, name: &str) -> Option<&SpanTree> {
        self.children.iter().find(|child| *child.name == *name)
    }

    fn add(&mut self, name: impl Into<Box<str>>, child: SpanTree) {
        let name = name.into();
        self.children.push(SpanTree { name, ..child });
    }
}

#[derive(Debug)]
pub(crate) struct Document {
    pub source: Arc<Source>,
    pub value: Value,
    root: SpanTree,
}

/// Whether a file's name marks it as TOML or YAML.
pub(crate) fn has_manifest_extension(name: impl AsRef<Path>) -> bool {
    matches!(extension(name.as_ref()).as_str(), "toml" | "yaml" | "yml")
}

fn extension(name: &Path) -> String {
    name.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_ascii_lowercase()
}

/// Decodes a file that the user wrote, with `\n` for every line ending.
pub(crate) fn source(
    name: &str,
    bytes: &[u8],
    max_bytes: u64,
) -> Result<Arc<Source>, Vec<Diagnostic>> {
    if bytes.len() as u64 > max_bytes {
        let message = format!(
            "this file is larger than the limit of {} MiB",
            max_bytes >> 20
        );
        return Err(Diagnostic::of_file(Code::Limit, message, name).into());
    }
    let (text, lossy) = decode(bytes);
    let mut text = text.into_owned();
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    let source = Arc::new(Source {
        name: name.into(),
        text,
    });
    let (at, message) = if let Some(at) = source.text.find('\0') {
        (at, HAS_NUL)
    } else if lossy && let Some(at) = source.text.find('\u{fffd}') {
        (at, NOT_UTF8)
    } else {
        return Ok(source);
    };
    let fault = Diagnostic::new(Code::Encoding, message, &source, at..at + 1);
    Err(fault.help("save it as UTF-8").into())
}

/// Reads a file that the user named. One byte more than `max_bytes` shows that it is too large.
pub(crate) fn read_file(path: &Path, max_bytes: u64) -> Result<Vec<u8>, Vec<Diagnostic>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes));
    if let Err(error) = read {
        let message = format!("cannot read this file: {error}");
        return Err(Diagnostic::of_file(Code::Unreadable, message, &path.to_string_lossy()).into());
    }
    Ok(bytes)
}

pub(crate) fn read_source(path: &Path, max_bytes: u64) -> Result<Arc<Source>, Vec<Diagnostic>> {
    let bytes = read_file(path, max_bytes)?;
    source(&path.to_string_lossy(), &bytes, max_bytes)
}

impl Document {
    /// Reads a file that the user named.
    pub(crate) fn read(path: &Path) -> Result<Document, Vec<Diagnostic>> {
        Document::parse(read_source(path, MAX_BYTES)?)
    }

    /// The name's extension chooses the format. JSON is read as the YAML that it also is.
    pub(crate) fn parse(source: Arc<Source>) -> Result<Document, Vec<Diagnostic>> {
        let (value, root) = match extension(source.name.as_ref()).as_str() {
            "toml" => toml::lower(&source)?,
            _ => yaml::lower(&source)?,
        };
        Ok(Document {
            source,
            value,
            root,
        })
    }

    pub(crate) fn typed<T: DeserializeOwned + schemars::JsonSchema>(
        &self,
    ) -> Result<T, Vec<Diagnostic>> {
        match Schema::new(schema_for::<T>()).read(self) {
            (Some(typed), faults) if faults.is_empty() => Ok(typed),
            (_, faults) => Err(faults),
        }
    }

    /// Where the value at a JSON pointer stands in the text.
    pub(crate) fn span_of(&self, pointer: &str) -> Span {
        self.place(pointer).span.clone()
    }

    /// The place of a JSON pointer, or of its nearest parent that exists.
    fn place(&self, pointer: &str) -> &SpanTree {
        let mut place = &self.root;
        for token in pointer.split('/').skip(1) {
            match place.child(&key_of(token)) {
                Some(child) => place = child,
                None => break,
            }
        }
        place
    }

    /// A fault in the value at a JSON pointer. A table or list is shown by its key.
    pub(crate) fn fault(
        &self,
        code: Code,
        pointer: &str,
        message: impl Into<String>,
    ) -> Diagnostic {
        let place = self.place(pointer);
        let first_key = place.children.first().and_then(|child| child.key.as_ref());
        let span = if place.children.is_empty() && !place.span.is_empty() {
            &place.span
        } else {
            place.key.as_ref().or(first_key).unwrap_or(&place.span)
        };
        Diagnostic::new(code, message, &self.source, span.clone())
    }

    /// A fault in the key that names the value at a JSON pointer.
    pub(crate) fn fault_in_key(
        &self,
        code: Code,
        pointer: &str,
        message: impl Into<String>,
    ) -> Diagnostic {
        let place = self.place(pointer);
        let span = place.key.as_ref().unwrap_or(&place.span);
        Diagnostic::new(code, message, &self.source, span.clone())
    }

    /// A fault in a piece of the string at a JSON pointer.
    pub(crate) fn fault_in_string(
        &self,
        code: Code,
        pointer: &str,
        piece: Span,
        message: impl Into<String>,
    ) -> Diagnostic {
        match self.locate_in_string(pointer, piece) {
            Some(span) => Diagnostic::new(code, message, &self.source, span),
            None => self.fault(code, pointer, message),
        }
    }

    /// Finds a piece of a string in the file. Escapes and indentation shift offsets, so this
    /// counts how often the piece occurs earlier in the string, and takes the next occurrence.
    fn locate_in_string(&self, pointer: &str, piece: Span) -> Option<Span> {
        let string = self.value.pointer(pointer)?.as_str()?;
        let needle = string.get(piece.clone())?.lines().next()?;
        if needle.trim().is_empty() {
            return None;
        }
        let earlier = string[..piece.start].matches(needle).count();
        let span = &self.place(pointer).span;
        let written = self.source.text.get(span.clone())?;
        let (offset, _) = written.match_indices(needle).nth(earlier)?;
        let start = span.start + offset;
        Some(start..start + needle.len())
    }
}

/// The key that one token of a JSON pointer names.
fn key_of(token: &str) -> String {
    token.replace("~1", "/").replace("~0", "~")
}

/// Appends a key to a JSON pointer.
pub(crate) fn pointer_to(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}
