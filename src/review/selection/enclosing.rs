//! The functions and types around a line. They are found by indentation, which suits any language.

use std::sync::LazyLock;

use regex::Regex;

/// `None` for a blank line.
pub(super) fn indentation(line: &str) -> Option<usize> {
    line.find(|c: char| !c.is_whitespace())
}

/// The indexes of the functions and types that are open at the end of `above`, for a line that is
/// indented by `depth`, outermost first.
pub(super) fn enclosing_definitions(above: &[&str], mut depth: usize) -> Vec<usize> {
    const STATEMENTS: &str = "if else elif elsif for foreach while do loop switch match case when try catch except finally with return unless until";
    static OPENS_DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u:\b)(fn|def|defp|defmodule|func|fun|function|sub|class|struct|enum|impl|trait|interface|module|resource)(?-u:\b)|[(]|=>")
            .expect("the pattern is valid")
    });
    let mut found = Vec::new();
    for (index, line) in above.iter().enumerate().rev() {
        let Some(own) = indentation(line) else {
            continue;
        };
        let text = line.trim();
        let first_word = text
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
            .unwrap_or_default();
        // A comment, or the end of a signature that has several lines, opens nothing.
        let opens_nothing =
            text.starts_with([')', ']', '{', '}', '#', '/', '*']) || first_word == "where";
        if own >= depth || opens_nothing {
            continue;
        }
        depth = own;
        if OPENS_DEFINITION.is_match(text) && !STATEMENTS.split(' ').any(|word| word == first_word)
        {
            found.push(index);
        }
        if depth == 0 {
            break;
        }
    }
    found.reverse();
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_enclosing_definitions_are_found_in_any_language() {
        for (above, depth, expected) in [
            (
                "class A:\n  def f():\n    pass\n  def g():\n    if x(1):",
                6,
                vec![0, 3],
            ),
            (
                "impl A {\n  fn f(\n    a: u8,\n  ) -> u8 {\n    let a = 1;",
                4,
                vec![0, 1],
            ),
            ("int main(void)\n{\n#if X\n\tfor (;;) {", 2, vec![0]),
            ("def f():\n  pass", 0, vec![]),
        ] {
            let lines: Vec<_> = above.lines().collect();
            assert_eq!(enclosing_definitions(&lines, depth), expected, "{above}");
        }
    }
}
