//! TOML, YAML and JSON files as one tree of values that remembers where each came from.

mod schema;
mod toml;
mod yaml;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::schema::{Schema, compile_schema, schema_for};
use crate::base::text::decode;
use crate::types::{Code, Diagnostic, Source};

pub const MAX_BYTES: u64 = 1 << 20;
const MAX_DEPTH: usize = 32;

type Span = Range<usize>;

/// The shape of a value, with spans in place of contents.
#[derive(Debug, Default)]
struct Place {
    span: Span,
    /// The key that names this value, if it is in a table.
    key: Option<Span>,
    /// By key, or by index.
    children: indexmap::IndexMap<String, Place>,
}

#[derive(Debug)]
pub struct Document {
    pub source: Arc<Source>,
    pub value: Value,
    root: Place,
}

/// Whether a file's name marks it as TOML or YAML.
pub fn has_manifest_extension(name: impl AsRef<Path>) -> bool {
    matches!(extension(name.as_ref()).as_str(), "toml" | "yaml" | "yml")
}

fn extension(name: &Path) -> String {
    name.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_ascii_lowercase()
}

/// Decodes a file that the user wrote, with `\n` for every line ending.
pub fn source(name: &str, bytes: &[u8], max_bytes: u64) -> Result<Arc<Source>, Vec<Diagnostic>> {
    if bytes.len() as u64 > max_bytes {
        let message = format!(
            "this file is larger than the limit of {} MiB",
            max_bytes >> 20
        );
        return Err(Diagnostic::of_file(Code::Limit, message, name).into());
    }
    let (text, lossy) = decode(bytes);
    let source = Arc::new(Source {
        name: name.into(),
        text: text.replace("\r\n", "\n").replace('\r', "\n"),
    });
    let fault = match (
        source.text.find('\0'),
        source.text.find('\u{fffd}').filter(|_| lossy),
    ) {
        (Some(at), _) => (
            at,
            "this file has NUL bytes: it is binary, or UTF-16 with no byte-order mark",
        ),
        (None, Some(at)) => (
            at,
            "this file is not UTF-8; it may be in a legacy encoding such as Shift_JIS or Windows-1252",
        ),
        (None, None) => return Ok(source),
    };
    Err(
        Diagnostic::new(Code::Encoding, fault.1, &source, fault.0..fault.0 + 1)
            .help("save it as UTF-8")
            .into(),
    )
}

/// Reads a file that the user named. One byte more than `max_bytes` shows that it is too large.
pub fn read_file(path: &Path, max_bytes: u64) -> Result<Vec<u8>, Vec<Diagnostic>> {
    use std::io::Read;
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes));
    let unreadable = |error| {
        Diagnostic::of_file(
            Code::Unreadable,
            format!("cannot read this file: {error}"),
            &path.to_string_lossy(),
        )
    };
    Ok(read.map(|_| bytes).map_err(unreadable)?)
}

pub fn read_source(path: &Path, max_bytes: u64) -> Result<Arc<Source>, Vec<Diagnostic>> {
    source(
        &path.to_string_lossy(),
        &read_file(path, max_bytes)?,
        max_bytes,
    )
}

impl Document {
    /// The name's extension chooses the format. JSON is read as the YAML that it also is.
    pub fn parse(source: Arc<Source>) -> Result<Document, Vec<Diagnostic>> {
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

    pub fn typed<T: DeserializeOwned + schemars::JsonSchema>(&self) -> Result<T, Vec<Diagnostic>> {
        match Schema::new(schema_for::<T>()).read(self) {
            (Some(typed), faults) if faults.is_empty() => Ok(typed),
            (_, faults) => Err(faults),
        }
    }

    /// The place of a JSON pointer, or of its nearest parent that exists.
    fn place(&self, pointer: &str) -> &Place {
        let mut place = &self.root;
        for token in pointer.split('/').skip(1) {
            match place
                .children
                .get(&token.replace("~1", "/").replace("~0", "~"))
            {
                Some(child) => place = child,
                None => break,
            }
        }
        place
    }

    /// A fault in the value at a JSON pointer. A table or list is shown by its key.
    pub fn fault(&self, code: Code, pointer: &str, message: impl Into<String>) -> Diagnostic {
        let place = self.place(pointer);
        let first_key = || {
            place
                .children
                .first()
                .and_then(|(_, child)| child.key.clone())
        };
        let span = if place.children.is_empty() && !place.span.is_empty() {
            place.span.clone()
        } else {
            place
                .key
                .clone()
                .or_else(first_key)
                .unwrap_or(place.span.clone())
        };
        Diagnostic::new(code, message, &self.source, span)
    }

    pub fn fault_in_key(
        &self,
        code: Code,
        pointer: &str,
        message: impl Into<String>,
    ) -> Diagnostic {
        let place = self.place(pointer);
        Diagnostic::new(
            code,
            message,
            &self.source,
            place.key.clone().unwrap_or(place.span.clone()),
        )
    }

    /// A fault in a piece of a string. Escapes and indentation shift offsets, so the piece is
    /// found in the file by how often it occurs before it in the string.
    pub fn fault_in_string(
        &self,
        code: Code,
        pointer: &str,
        piece: Span,
        message: impl Into<String>,
    ) -> Diagnostic {
        let locate = || {
            let string = self.value.pointer(pointer)?.as_str()?;
            let needle = string
                .get(piece.clone())?
                .lines()
                .next()
                .filter(|needle| !needle.trim().is_empty())?;
            let earlier = string[..piece.start].matches(needle).count();
            let span = &self.place(pointer).span;
            let (offset, _) = self
                .source
                .text
                .get(span.clone())?
                .match_indices(needle)
                .nth(earlier)?;
            Some(span.start + offset..span.start + offset + needle.len())
        };
        match locate() {
            Some(span) => Diagnostic::new(code, message, &self.source, span),
            None => self.fault(code, pointer, message),
        }
    }
}

/// Appends a key to a JSON pointer.
pub fn pointer_to(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

fn too_deep(source: &Arc<Source>, span: Span) -> Diagnostic {
    Diagnostic::new(
        Code::Limit,
        format!("this is nested deeper than the limit of {MAX_DEPTH} levels"),
        source,
        span,
    )
}

/// Word processors and input methods slip these in, and a parser's message does not name them.
fn with_lookalike_help(fault: Diagnostic) -> Diagnostic {
    // YAML notices a spoilt key only on the line after it.
    let reach = if fault.code == Code::Syntax { 2 } else { 1 };
    let lines: Vec<_> = (1..)
        .zip(fault.source.text.lines())
        .take(fault.line)
        .skip(fault.line.saturating_sub(reach))
        .collect();
    let lookalikes = [
        ("```", "a Markdown fence; take it out"),
        ("“”‘’", "a curly quote; use \" or '"),
        ("\u{3000}", "a full-width space; use a plain space"),
        ("\u{a0}", "a no-break space; use a plain space"),
        ("\u{200b}\u{feff}", "an invisible character; retype it"),
        ("＝：［］，", "full-width punctuation; use the ASCII kind"),
    ];
    let is_in = |line: &str, signs: &str| {
        if signs.is_ascii() {
            line.starts_with(signs)
        } else {
            line.contains(|c| signs.contains(c))
        }
    };
    let help = lines.iter().rev().find_map(|(number, line)| {
        lookalikes
            .iter()
            .find(|(signs, _)| is_in(line, signs))
            .map(|(_, what)| format!("line {number} has {what}"))
    });
    Diagnostic {
        help: help.or(fault.help.clone()),
        ..fault
    }
}
