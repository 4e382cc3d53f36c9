//! The functions and types around a line. They are found by indentation, which suits any language.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// The words that start a definition which holds functions.
const CONTAINERS: &str = "class|impl|trait|interface|module|defmodule";

/// `None` for a blank line.
pub(crate) fn indentation(line: &str) -> Option<usize> {
    line.find(|c: char| !c.is_whitespace())
}

/// Whether a line that has others indented under it starts a function or a type.
fn opens_definition(line: &str) -> bool {
    const STATEMENTS: &str = "if else elif elsif for foreach while do loop switch match case when \
        try catch except finally with return unless until";
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        let words = format!("fn|def|defp|func|fun|function|sub|struct|enum|resource|{CONTAINERS}");
        Regex::new(&format!(r"(?-u:\b)({words})(?-u:\b)|[(]|=>")).expect("the pattern is valid")
    });
    let first_word = words(line).next().unwrap_or_default();
    SIGN.is_match(line) && !STATEMENTS.split_whitespace().any(|word| word == first_word)
}

/// A comment, or the end of a signature that has several lines, opens nothing.
fn opens_nothing(line: &str) -> bool {
    line.trim().starts_with([')', ']', '{', '}', '#', '/', '*'])
        || words(line).next() == Some("where")
}

pub(crate) fn words(line: &str) -> impl Iterator<Item = &str> {
    line.trim()
        .split(|c: char| !c.is_alphanumeric() && c != '_')
}

/// The indexes of the functions and types that are open at the end of `above`, for a line that is
/// indented by `depth`, outermost first.
pub(super) fn enclosing_definitions(above: &[&str], mut depth: usize) -> Vec<usize> {
    let mut found = Vec::new();
    for (index, line) in above.iter().enumerate().rev() {
        let Some(own) = indentation(line) else {
            continue;
        };
        if own >= depth || opens_nothing(line) {
            continue;
        }
        depth = own;
        if opens_definition(line) {
            found.push(index);
        }
        if depth == 0 {
            break;
        }
    }
    found.reverse();
    found
}

/// The indexes of the lines of the function around a line. For a line outside any function, those
/// of its paragraph up to that line.
pub(crate) fn function_around(lines: &[&str], index: usize) -> Range<usize> {
    outermost_function(lines, index).unwrap_or_else(|| {
        let starts_paragraph = |line: &usize| {
            indentation(lines[*line]) == Some(0) && lines[line - 1].trim().is_empty()
        };
        (1..=index).rfind(starts_paragraph).unwrap_or(0)..index + 1
    })
}

/// The indexes of the lines of the outermost function around a line, with its decorators.
pub(crate) fn outermost_function(lines: &[&str], index: usize) -> Option<Range<usize>> {
    let depth = indentation(lines[index]).unwrap_or_default();
    let mut starts = enclosing_definitions(&lines[..index], depth);
    if opens_definition(lines[index]) && end_of_block(lines, index) > index + 1 {
        starts.push(index);
    }
    let is_function = |start: &usize| {
        let name = lines[*start].split('(').next().unwrap_or_default();
        !words(name).any(|word| CONTAINERS.split('|').any(|container| container == word))
    };
    let start = starts.into_iter().find(is_function)?;
    let is_decorator = |line: &&&str| {
        ["@", "#[", "["]
            .iter()
            .any(|mark| line.trim().starts_with(mark))
    };
    let decorators = lines[..start].iter().rev().take_while(is_decorator).count();
    Some(start - decorators..end_of_block(lines, start).max(index + 1))
}

/// The index after the last line that is indented under this one.
pub(crate) fn end_of_block(lines: &[&str], start: usize) -> usize {
    let depth = indentation(lines[start]);
    let mut end = start + 1;
    for (index, line) in lines.iter().enumerate().skip(start + 1) {
        if indentation(line) > depth {
            end = index + 1;
        } else if indentation(line).is_some() && !opens_nothing(line) {
            break;
        }
    }
    end
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_function_around_a_line_is_the_outermost_that_is_no_class() {
        let class =
            "class A(B):\n  @guard\n  def f():\n    g(\n      x)\n\n    y\n  def h():\n    z";
        for (text, index, expected) in [
            (class, 4, 1..7),
            (class, 2, 1..7),
            (class, 8, 7..9),
            ("int f(void)\n{\n\tg();\n}\n/* h */\nint h(void)", 2, 0..3),
            ("import os\n\nx = 1\nrun(x)\ny = 2", 3, 2..4),
        ] {
            let lines: Vec<_> = text.lines().collect();
            assert_eq!(function_around(&lines, index), expected, "{text}");
        }
    }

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
