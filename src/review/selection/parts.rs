//! Packs listings into parts that each fit one request.
//!
//! A part only refers to its listings, so the selected text is held once.

use std::fmt::Write;
use std::sync::Arc;

use super::listing::{ListedLine, Listing, render};
use crate::workspace::Secrets;

/// A slice of a stage's files that fits one request.
#[derive(Clone, Default)]
pub(crate) struct Part {
    /// What stands before the files.
    preamble: Arc<str>,
    pieces: Vec<FilePiece>,
}

#[derive(Clone)]
struct FilePiece {
    listing: Arc<Listing>,
    /// Set if the file is larger than a part.
    slice: Option<Box<LineSlice>>,
}

#[derive(Clone)]
struct LineSlice {
    number: usize,
    total: usize,
    lines: Vec<ListedLine>,
}

impl Part {
    /// What the model is shown. The bodies were masked when they were read, and the rest is here.
    pub(crate) fn text(&self, secrets: &Secrets) -> String {
        let size: usize = self.pieces.iter().map(FilePiece::size).sum();
        let mut text = String::with_capacity(self.preamble.len() + size);
        text.push_str(&secrets.mask(&self.preamble));
        for FilePiece { listing, slice } in &self.pieces {
            let heading = listing.heading();
            let heading = secrets.mask(&heading);
            let _ = match slice.as_deref() {
                Some(LineSlice {
                    number,
                    total,
                    lines,
                }) => {
                    let body = render(lines);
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

    /// The files that it holds, whole or in part.
    pub(crate) fn listings(&self) -> impl Iterator<Item = &Arc<Listing>> {
        self.pieces.iter().map(|piece| &piece.listing)
    }
}

impl FilePiece {
    /// Its bytes in a part, near enough.
    fn size(&self) -> usize {
        const FRAME: &str = "===  ===\n\n";
        let listing = &self.listing;
        let body_size = self.slice.as_ref().map_or(listing.body_size, |slice| {
            slice.lines.iter().map(ListedLine::size).sum()
        });
        FRAME.len() + listing.path.len() + listing.note.len() + body_size
    }
}

/// One piece, unless the file is larger than a part.
fn pieces_of(listing: &Arc<Listing>, part_bytes: usize) -> Vec<FilePiece> {
    if listing.body_size <= part_bytes {
        return vec![FilePiece {
            listing: listing.clone(),
            slice: None,
        }];
    }
    let slices = split_lines(&listing.lines(), part_bytes);
    let total = slices.len();
    let mut pieces = Vec::new();
    for (number, lines) in (1..).zip(slices) {
        pieces.push(FilePiece {
            listing: listing.clone(),
            slice: Some(Box::new(LineSlice {
                number,
                total,
                lines,
            })),
        });
    }
    pieces
}

/// Splits between lines. A line longer than a part is cut into several with the same number.
fn split_lines(lines: &[ListedLine], part_bytes: usize) -> Vec<Vec<ListedLine>> {
    let mut slices = Vec::new();
    let (mut current, mut size) = (Vec::new(), 0);
    for line in lines {
        let mut rest = line.text.as_str();
        loop {
            let (text, after) = rest.split_at(rest.floor_char_boundary(part_bytes));
            let piece = ListedLine::new(line.kind, line.number, text);
            if size > 0 && size + piece.size() > part_bytes {
                slices.push(std::mem::take(&mut current));
                size = 0;
            }
            size += piece.size();
            current.push(piece);
            rest = after;
            if rest.is_empty() {
                break;
            }
        }
    }
    slices.push(current);
    slices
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
        let folder_bytes: usize = pieces.iter().map(FilePiece::size).sum();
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
    use crate::review::selection::listing::ListingBody;

    #[test]
    fn files_fill_parts_and_a_folder_that_fits_stays_together() {
        // Each file takes 40 bytes, so a part holds two.
        let listing = |path| {
            Arc::new(Listing::new(
                path,
                String::new(),
                ListingBody::Whole("x".repeat(24)),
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
        for (text, expected) in [
            ("a\nb\n", vec!["1\ta\n2\tb\n"]),
            ("a\nb\nc\n", vec!["1\ta\n2\tb\n", "3\tc\n"]),
            ("abcdefghij\n", vec!["1\tabcdefgh\n", "1\tij\n"]),
            ("a日本語\n", vec!["1\ta日本\n", "1\t語\n"]),
        ] {
            let listing = Listing::new("a", String::new(), ListingBody::Whole(text.into()));
            let slices = split_lines(&listing.lines(), 8);
            assert_eq!(
                Vec::from_iter(slices.iter().map(|lines| render(lines))),
                expected
            );
        }
    }
}
