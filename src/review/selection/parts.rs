//! Packs listings into parts that each fit one request.
//!
//! A part only refers to its listings, so the selected text is held once.

use std::fmt::Write;
use std::sync::Arc;

use super::Listing;
use crate::workspace::Secrets;

/// A slice of a stage's files that fits one request.
#[derive(Clone, Default)]
pub(crate) struct Part {
    /// What stands before the files.
    preamble: Arc<str>,
    pieces: Vec<Piece>,
}

#[derive(Clone)]
struct Piece {
    listing: Arc<Listing>,
    /// Set if the file is larger than a part.
    slice: Option<Box<Slice>>,
}

#[derive(Clone)]
struct Slice {
    number: usize,
    total: usize,
    body: String,
}

/// A part that is this text, and holds no file.
impl From<String> for Part {
    fn from(text: String) -> Part {
        Part {
            preamble: text.into(),
            pieces: Vec::new(),
        }
    }
}

impl Part {
    /// What the model is shown. The bodies were masked when they were read, and the rest is here.
    pub(crate) fn text(&self, secrets: &Secrets) -> String {
        let size: usize = self.pieces.iter().map(Piece::size).sum();
        let mut text = String::with_capacity(self.preamble.len() + size);
        text.push_str(&secrets.mask(&self.preamble));
        for Piece { listing, slice } in &self.pieces {
            let heading = listing.heading();
            let heading = secrets.mask(&heading);
            let _ = match slice.as_deref() {
                Some(Slice {
                    number,
                    total,
                    body,
                }) => {
                    writeln!(
                        text,
                        "=== {heading} (piece {number} of {total}) ===\n{body}"
                    )
                }
                None => writeln!(text, "=== {heading} ===\n{}", listing.body()),
            };
        }
        text
    }

    /// The same part with only some of its files.
    pub(crate) fn only(&self, is_wanted: impl Fn(&Listing) -> bool) -> Part {
        let mut part = self.clone();
        part.pieces.retain(|piece| is_wanted(&piece.listing));
        part
    }

    /// Each file's path, with the number of pieces that the file was cut into.
    pub(crate) fn piece_counts(&self) -> impl Iterator<Item = (&str, usize)> {
        self.pieces.iter().map(|piece| {
            let total = piece.slice.as_ref().map_or(1, |slice| slice.total);
            (piece.listing.path.as_str(), total)
        })
    }

    /// The files that it holds, whole or in part.
    pub(crate) fn listings(&self) -> impl Iterator<Item = &Arc<Listing>> {
        self.pieces.iter().map(|piece| &piece.listing)
    }
}

impl Piece {
    /// Its bytes in a part, near enough.
    fn size(&self) -> usize {
        const FRAME: &str = "===  ===\n\n";
        let listing = &self.listing;
        let body_size = self
            .slice
            .as_ref()
            .map_or(listing.body_size(), |slice| slice.body.len());
        FRAME.len() + listing.path.len() + listing.note.len() + body_size
    }
}

/// One piece, unless the file is larger than a part.
fn pieces_of(listing: &Arc<Listing>, part_bytes: usize) -> Vec<Piece> {
    if listing.body_size() <= part_bytes {
        return vec![Piece {
            listing: listing.clone(),
            slice: None,
        }];
    }
    let bodies = split_body(&listing.body(), part_bytes);
    let total = bodies.len();
    let mut pieces = Vec::new();
    for (number, body) in (1..).zip(bodies) {
        pieces.push(Piece {
            listing: listing.clone(),
            slice: Some(Box::new(Slice {
                number,
                total,
                body,
            })),
        });
    }
    pieces
}

/// Splits between lines. A line longer than a part is cut, and each cut repeats its gutter.
fn split_body(body: &str, part_bytes: usize) -> Vec<String> {
    let mut bodies = Vec::new();
    let mut current = String::new();
    for line in body.split_inclusive('\n') {
        let gutter = line.split_once('\t').map_or("", |(gutter, _)| gutter);
        let mut rest = line;
        while !rest.is_empty() {
            let (chunk, after) = rest.split_at(rest.floor_char_boundary(part_bytes));
            if !current.is_empty() && current.len() + chunk.len() > part_bytes {
                bodies.push(std::mem::take(&mut current));
            }
            if rest.len() < line.len() {
                current.push_str(gutter);
                current.push('\t');
            }
            current.push_str(chunk);
            if !after.is_empty() {
                current.push('\n');
            }
            rest = after;
        }
    }
    bodies.push(current);
    bodies
}

/// Packs listings that are sorted by [`Listing::place`]. A folder that fits one part is kept
/// together, since its files explain each other.
pub(crate) fn pack(listings: &[Arc<Listing>], part_bytes: usize, preamble: &str) -> Vec<Part> {
    let preamble: Arc<str> = preamble.into();
    let mut parts: Vec<Part> = Vec::new();
    let mut room = 0;
    for folder in listings.chunk_by(|a, b| a.folder() == b.folder()) {
        let mut pieces = Vec::new();
        for listing in folder {
            pieces.extend(pieces_of(listing, part_bytes));
        }
        let folder_bytes: usize = pieces.iter().map(Piece::size).sum();
        if folder_bytes > room && folder_bytes <= part_bytes {
            room = 0;
        }
        for piece in pieces {
            let size = piece.size();
            match parts.last_mut() {
                Some(part) if size <= room => part.pieces.push(piece),
                _ => {
                    parts.push(Part {
                        preamble: preamble.clone(),
                        pieces: vec![piece],
                    });
                    room = part_bytes;
                }
            }
            room = room.saturating_sub(size);
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::review::selection::bodies::Body;

    #[test]
    fn files_fill_parts_and_a_folder_that_fits_stays_together() {
        // Each file takes 40 bytes, so a part holds two.
        let listing = |path| {
            Arc::new(Listing::new(
                path,
                String::new(),
                Body::InMemory(format!("1\t{}\n", "x".repeat(24)).into()),
            ))
        };
        let paths_in = |part: &Part| {
            let text = part.text(&Secrets::default());
            let headings = text.lines().filter(|line| line.starts_with("==="));
            headings
                .map(|line| &line[4..7])
                .collect::<Vec<_>>()
                .join(" ")
        };
        for (paths, expected) in [
            ("", ""),
            ("b/1 a/1", "a/1 b/1"),
            ("a/1 b/1 c/1", "a/1 b/1 | c/1"),
            ("a/1 b/1 b/2", "a/1 | b/1 b/2"),
            ("a/1 b/1 b/2 b/3", "a/1 b/1 | b/2 b/3"),
        ] {
            let mut listings: Vec<_> = paths.split_whitespace().map(listing).collect();
            listings.sort_by(|a, b| a.place().cmp(&b.place()));
            let parts = pack(&listings, 100, "");
            let packed: Vec<_> = parts.iter().map(paths_in).collect();
            assert_eq!(packed.join(" | "), expected);
        }
    }

    #[test]
    fn a_large_file_is_split_with_a_gutter_on_every_line() {
        for (body, expected) in [
            ("1\ta\n2\tb\n", vec!["1\ta\n2\tb\n"]),
            ("1\ta\n2\tb\n3\tc\n", vec!["1\ta\n2\tb\n", "3\tc\n"]),
            ("1\tabcdefgh\n", vec!["1\tabcdef\n", "1\tgh\n"]),
            ("1\ta日本\n", vec!["1\ta日\n", "1\t本\n"]),
        ] {
            assert_eq!(split_body(body, 8), expected);
        }
    }
}
