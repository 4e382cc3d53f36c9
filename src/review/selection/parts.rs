//! Packs listings into parts that each fit one request.
//!
//! A part only refers to its listings, so the selected text is held once.

use std::sync::Arc;

use super::listing::{ListedLine, Listing, ListingBody};

/// A slice of a stage's files that fits one request.
#[derive(Clone, Default)]
pub(crate) struct Part(pub(super) Vec<Arc<Listing>>);

impl Part {
    /// The same part with only some of its files.
    pub(crate) fn only(&self, is_wanted: impl Fn(&str) -> bool) -> Part {
        let mut part = self.clone();
        part.0.retain(|listing| is_wanted(&listing.path));
        part
    }

    /// The paths of the files that it holds, whole or in pieces.
    pub(crate) fn files(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|listing| listing.path.as_str())
    }
}

/// The listing itself, unless it is larger than a part.
fn pieces_of(listing: &Arc<Listing>, part_bytes: usize) -> Vec<Arc<Listing>> {
    if listing.body_size <= part_bytes {
        return vec![listing.clone()];
    }
    let slices = split_lines(&listing.lines(), part_bytes);
    let total = slices.len();
    let mut pieces = Vec::new();
    for (number, lines) in (1..).zip(slices) {
        let note = match listing.note.as_str() {
            "" => format!("piece {number} of {total}"),
            note => format!("{note}; piece {number} of {total}"),
        };
        pieces.push(Listing::new(&listing.path, note, ListingBody::Lines(lines)));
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
pub(crate) fn pack(listings: &[Arc<Listing>], part_bytes: usize) -> Vec<Part> {
    let mut parts: Vec<Part> = Vec::new();
    let mut room = 0;
    for folder in listings.chunk_by(|a, b| a.place().0 == b.place().0) {
        let mut pieces = Vec::new();
        for listing in folder {
            pieces.extend(pieces_of(listing, part_bytes));
        }
        let folder_bytes: usize = pieces.iter().map(|piece| piece.size()).sum();
        if folder_bytes > room && folder_bytes <= part_bytes {
            room = 0;
        }
        for piece in pieces {
            let size = piece.size();
            match parts.last_mut() {
                Some(part) if size <= room => part.0.push(piece),
                _ => {
                    parts.push(Part(vec![piece]));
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
    use crate::review::selection::render;

    #[test]
    fn files_fill_parts_and_a_folder_that_fits_stays_together() {
        // Each file takes 40 bytes, so a part holds two.
        let listing = |path| Listing::new(path, String::new(), ListingBody::Whole("x".repeat(24)));
        let paths_in = |part: &Part| Vec::from_iter(part.files()).join(" ");
        for (paths, expected) in [
            ("", ""),
            ("b/1 a/1", "a/1 b/1"),
            ("a/1 b/1 c/1", "a/1 b/1 | c/1"),
            ("a/1 b/1 b/2", "a/1 | b/1 b/2"),
            ("a/1 b/1 b/2 b/3", "a/1 b/1 | b/2 b/3"),
        ] {
            let mut listings: Vec<_> = paths.split_whitespace().map(listing).collect();
            listings.sort_by(|a, b| a.place().cmp(&b.place()));
            let parts = pack(&listings, 100);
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
