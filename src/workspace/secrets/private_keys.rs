//! The body of a private key in PEM, PGP or PuTTY form.
//!
//! Only runs of base64 count, so code cannot hide from a review between the two marker lines.

use std::ops::Range;

pub(crate) const KIND: &str = "a private key";
const SHORTEST_RUN: usize = 40;
const LONGEST_KEY: usize = 16 << 10;

fn is_base64(c: char) -> bool {
    c.is_ascii_alphanumeric() || "+/=".contains(c)
}

pub(crate) fn find(text: &str) -> Vec<Range<usize>> {
    let mut runs = Vec::new();
    for (marker, label) in text.match_indices("PRIVATE KEY") {
        if text[text.floor_char_boundary(marker.saturating_sub(32))..marker].contains("BEGIN ") {
            let start = marker + label.len();
            add_runs(text, start, "-END ", &mut runs);
        }
    }
    for (start, _) in text.match_indices("Private-Lines: ") {
        add_runs(text, start, "Private-MAC", &mut runs);
    }
    runs
}

/// Adds the runs of the key that follows `start`.
fn add_runs(text: &str, start: usize, end_marker: &str, runs: &mut Vec<Range<usize>>) {
    let rest = &text[start..text.floor_char_boundary(start + LONGEST_KEY)];
    let body = &rest[..rest
        .find(end_marker)
        .unwrap_or_else(|| unended_length(rest))];
    let mut offset = 0;
    let mut in_key = false;
    for piece in body.split_inclusive(|c| !is_base64(c)) {
        let mut run = offset..offset + piece.trim_end_matches(|c| !is_base64(c)).len();
        offset += piece.len();
        // In a string, the `n` of a `\n` is no part of the key.
        if body[..run.start].ends_with('\\') && piece.starts_with(['n', 'r']) {
            run.start += 1;
        }
        let is_last_line = in_key
            && run.len() >= 4
            && body[run.end..]
                .split_whitespace()
                .map(str::len)
                .sum::<usize>()
                < 16;
        if run.len() >= SHORTEST_RUN || is_last_line {
            runs.push(start + run.start..start + run.end);
            in_key = true;
        }
    }
}

/// A key with no end marker was cut short, and ends before its first line of anything else.
fn unended_length(rest: &str) -> usize {
    let is_key_line = |line: &&str| {
        line.split(|c| !is_base64(c))
            .any(|run| run.len() >= SHORTEST_RUN)
    };
    let mut lines = rest.split_inclusive('\n');
    let first = lines.next().map_or(0, str::len);
    first + lines.take_while(is_key_line).map(str::len).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(text: &str) -> Vec<&str> {
        find(text).into_iter().map(|range| &text[range]).collect()
    }

    #[test]
    fn a_key_goes_and_code_between_its_markers_stays() {
        let line = "A".repeat(64);
        for separator in ["\n", "\r\n", "\\n", "\n                    "] {
            let lines = [
                "-----BEGIN PRIVATE KEY-----",
                &line,
                "run(evil)",
                &line,
                "QUJD==",
                "-----END PRIVATE KEY-----",
            ];
            assert_eq!(
                runs(&lines.join(separator)),
                [&line, &line, "QUJD=="],
                "{separator:?}"
            );
        }
        assert_eq!(
            runs(&format!("BEGIN RSA PRIVATE KEY-----\n{line}\nf()\n{line}")),
            [&line]
        );
        assert!(runs("if line == '-----BEGIN PRIVATE KEY-----': parse()").is_empty());
    }
}
