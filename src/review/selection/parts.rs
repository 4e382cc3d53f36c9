//! Packs the selected text into parts that each fit one request.

use super::numbered;
use crate::base::text::escape_line;
use crate::workspace::RelPath;

const CHANGE_PREAMBLE: &str = "This is a change. Lines marked + are new and lines marked - are removed; the others are context. \
    Judge the change: what it adds, and what it breaks. Leave problems that were there before.\n\n";

/// One file as the model is shown it. Every line has a gutter, so none can pass for a heading.
pub struct Listing {
    pub path: String,
    pub note: &'static str,
    pub body: String,
}

impl Listing {
    /// An empty file has nothing to show.
    pub fn whole(path: &str, text: &str) -> Option<Listing> {
        (!text.trim().is_empty()).then(|| Listing {
            path: path.into(),
            note: "",
            body: numbered(1, text.lines()),
        })
    }

    fn folder(&self) -> RelPath {
        RelPath::new(&self.path).unwrap_or_default().parent()
    }

    /// One piece, unless the file is larger than a part.
    fn pieces(&self, part_bytes: usize) -> Vec<String> {
        let mut bodies = vec![String::new()];
        for mut line in self.body.split_inclusive('\n') {
            let gutter = line.split_once('\t').map_or("", |(gutter, _)| gutter);
            let mut start = String::new();
            while !line.is_empty() {
                let (chunk, rest) = line.split_at(line.floor_char_boundary(part_bytes));
                if bodies
                    .last()
                    .is_some_and(|body| !body.is_empty() && body.len() + chunk.len() > part_bytes)
                {
                    bodies.push(String::new());
                }
                bodies.last_mut().expect("there is one").extend([
                    start.as_str(),
                    chunk,
                    if rest.is_empty() { "" } else { "\n" },
                ]);
                (line, start) = (rest, format!("{gutter}\t"));
            }
        }
        let piece = |(number, body): (usize, &String)| {
            let of = if bodies.len() > 1 {
                format!(" (piece {number} of {})", bodies.len())
            } else {
                String::new()
            };
            format!(
                "=== {}{}{of} ===\n{body}\n",
                escape_line(&self.path),
                self.note
            )
        };
        (1..).zip(&bodies).map(piece).collect()
    }
}

/// A folder that fits one part is kept together, since its files explain each other.
pub fn pack(mut listings: Vec<Listing>, part_bytes: usize, is_change: bool) -> Vec<String> {
    listings.sort_by_cached_key(|listing| (listing.folder(), listing.path.clone()));
    let mut parts: Vec<String> = Vec::new();
    let mut room = 0;
    for folder in listings.chunk_by(|a, b| a.folder() == b.folder()) {
        let pieces: Vec<_> = folder
            .iter()
            .flat_map(|listing| listing.pieces(part_bytes))
            .collect();
        if (room + 1..=part_bytes).contains(&pieces.iter().map(String::len).sum()) {
            room = 0;
        }
        for piece in pieces {
            if piece.len() > room {
                parts.push(if is_change { CHANGE_PREAMBLE } else { "" }.into());
                room = part_bytes;
            }
            parts.last_mut().expect("there is one").push_str(&piece);
            room = room.saturating_sub(piece.len());
        }
    }
    parts
}
