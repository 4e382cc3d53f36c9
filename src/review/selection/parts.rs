//! Packs the selected text into parts that each fit one request.

use super::numbered;
use crate::base::text::escape_line;
use crate::workspace::RelPath;

const CHANGE_PREAMBLE: &str = "This is a change. Lines marked + are new and lines marked - are \
    removed; the others are context. Judge the change: what it adds, and what it breaks. \
    Leave problems that were there before.\n\n";

/// One file as the model is shown it. Every line has a gutter, so none can pass for a heading.
pub struct Listing {
    pub path: String,
    pub note: &'static str,
    pub body: String,
}

impl Listing {
    /// The listing of a whole file, unless the file is blank.
    pub fn whole(path: &str, text: &str) -> Option<Listing> {
        if text.trim().is_empty() {
            return None;
        }
        Some(Listing {
            path: path.into(),
            note: "",
            body: numbered(1, text.lines()),
        })
    }

    fn folder(&self) -> RelPath {
        RelPath::new(&self.path).unwrap_or_default().parent()
    }

    /// The body under its heading: one piece, unless the file is larger than a part.
    fn pieces(&self, part_bytes: usize) -> Vec<String> {
        let bodies = split_body(&self.body, part_bytes);
        let mut pieces = Vec::new();
        for (number, body) in (1..).zip(&bodies) {
            let mut heading = escape_line(&self.path) + self.note;
            if bodies.len() > 1 {
                heading.push_str(&format!(" (piece {number} of {})", bodies.len()));
            }
            pieces.push(format!("=== {heading} ===\n{body}\n"));
        }
        pieces
    }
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

/// The text of each part. A folder that fits one part is kept together, since its files explain
/// each other.
pub fn pack(mut listings: Vec<Listing>, part_bytes: usize, is_change: bool) -> Vec<String> {
    listings.sort_by_cached_key(|listing| (listing.folder(), listing.path.clone()));
    let preamble = if is_change { CHANGE_PREAMBLE } else { "" };
    let mut parts: Vec<String> = Vec::new();
    let mut room = 0;
    for folder in listings.chunk_by(|a, b| a.folder() == b.folder()) {
        let mut pieces = Vec::new();
        for listing in folder {
            pieces.extend(listing.pieces(part_bytes));
        }
        let folder_bytes: usize = pieces.iter().map(String::len).sum();
        if folder_bytes > room && folder_bytes <= part_bytes {
            room = 0;
        }
        for piece in pieces {
            match parts.last_mut() {
                Some(part) if piece.len() <= room => part.push_str(&piece),
                _ => {
                    parts.push(format!("{preamble}{piece}"));
                    room = part_bytes;
                }
            }
            room = room.saturating_sub(piece.len());
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_fill_parts_and_a_folder_that_fits_stays_together() {
        // Each file takes 40 bytes, so a part holds two.
        let listing = |path| Listing::whole(path, &"x".repeat(24)).unwrap();
        let paths_in = |part: &String| {
            let headings = part.lines().filter(|line| line.starts_with("==="));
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
            let parts = pack(paths.split_whitespace().map(listing).collect(), 100, false);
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
