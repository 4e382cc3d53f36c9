//! One file as the model is shown it.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::RangeInclusive;

use super::bodies::Body;
use crate::base::text::{escape_line, sha256};

/// Every line of the body has a gutter, so none can pass for a heading.
pub(crate) struct Listing {
    pub path: String,
    /// What the heading says of the file, such as "new, executable". It may be empty.
    pub note: String,
    body: Body,
}

impl Listing {
    pub(super) fn new(path: &str, note: String, body: Body) -> Listing {
        Listing {
            path: path.into(),
            note,
            body,
        }
    }

    pub(crate) fn body(&self) -> Cow<'_, str> {
        self.body.text()
    }

    pub(super) fn body_size(&self) -> usize {
        self.body.size()
    }

    /// A hash of all that the model is shown of the file.
    pub(crate) fn identity(&self) -> String {
        sha256(format!("{}\0{}\0{}", self.path, self.note, self.body()))
    }

    pub(super) fn heading(&self) -> String {
        if self.note.is_empty() {
            escape_line(&self.path)
        } else {
            escape_line(&format!("{} ({})", self.path, self.note))
        }
    }

    /// The folder and the name. In this order, the files of a folder are neighbours.
    pub(crate) fn place(&self) -> (&str, &str) {
        place_of(&self.path)
    }

    pub(super) fn folder(&self) -> &str {
        self.place().0
    }

    /// For each removed line that holds this text, the number of the line that now follows it.
    pub(crate) fn removals_of(&self, text: &str) -> Vec<usize> {
        let text = text.trim_start_matches("-\t").trim();
        let mut places = Vec::new();
        let mut next = 1;
        for (gutter, line) in self.body().lines().filter_map(|line| line.split_once('\t')) {
            if let Ok(number) = gutter.parse::<usize>() {
                next = number + 1;
            } else if gutter == "-" && line.contains(text) {
                places.push(next);
            }
        }
        places
    }

    /// Whether one of these lines is new, or is next to a removed one.
    pub(super) fn changes_any(&self, lines: RangeInclusive<usize>) -> bool {
        let mut follows_wanted = false;
        let mut follows_removed = false;
        for line in self.body().lines() {
            let gutter = line.split_once('\t').map_or("", |(gutter, _)| gutter);
            let is_wanted = gutter.parse().is_ok_and(|number| lines.contains(&number));
            let is_removed = gutter == "-";
            if (is_wanted && (gutter.starts_with('+') || follows_removed))
                || (is_removed && follows_wanted)
            {
                return true;
            }
            follows_wanted = is_wanted;
            follows_removed = is_removed;
        }
        false
    }
}

pub(super) fn place_of(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// Lines as the model sees them, each after its number.
pub(crate) fn numbered<'a>(first: usize, lines: impl Iterator<Item = &'a str>) -> String {
    let mut text = String::new();
    for (number, line) in (first..).zip(lines) {
        push_line(&mut text, "", number, line);
    }
    text
}

/// Adds a line with its gutter: the mark, if any, and the number.
pub(super) fn push_line(body: &mut String, mark: &str, number: usize, line: &str) {
    body.push_str(mark);
    let _ = write!(body, "{number}");
    body.push('\t');
    body.push_str(line);
    body.push('\n');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_lines_and_the_neighbours_of_removed_ones_are_part_of_the_change() {
        let body = "1\ta\n2\tb\n-\tgone\n3\tc\n4\td\n+5\te\n6\tf\n…\n40\tg\n";
        let listing = Listing::new("a", String::new(), Body::InMemory(body.into()));
        let changed: Vec<_> = (1..=40)
            .filter(|line| listing.changes_any(*line..=*line))
            .collect();
        assert_eq!(changed, [2, 3, 5]);
        assert!(listing.changes_any(4..=6));
    }
}
