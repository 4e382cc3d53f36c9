//! The code that a dismissal rests on. When any of it changes, the dismissal lapses.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::review::selection::enclosing::{end_of_block, indentation, outermost_function, words};

/// For each name, the indexes of the lines of a file that give it a value.
pub(super) struct Assignments(HashMap<String, Vec<usize>>);

impl Assignments {
    pub(super) fn new(lines: &[&str]) -> Assignments {
        let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, line) in lines.iter().enumerate() {
            let (targets, _) = sides(line);
            for target in targets.split([' ', '\t', ',']) {
                // `self.name` sets `name`, and not `self`.
                let field = target.rsplit(['.', '>']).next().unwrap_or_default();
                if let Some(name) = words(field).find(|word| !word.is_empty()) {
                    by_name.entry(name.into()).or_default().push(index);
                }
            }
        }
        Assignments(by_name)
    }

    /// The indexes of the function around a line, and of the assignments that lead to the line's
    /// names. Where no function is found, the whole file stands in for it, or for a line that is not
    /// indented, all that is above.
    pub(super) fn surroundings(&self, lines: &[&str], index: usize) -> BTreeSet<usize> {
        let statement = index..end_of_block(lines, index);
        let mut found: BTreeSet<_> = match outermost_function(lines, index) {
            Some(function) if function.start < index => function.collect(),
            _ if indentation(lines[index]) == Some(0) => (0..statement.end).collect(),
            _ => (0..lines.len()).collect(),
        };
        let mut texts = lines[statement].to_vec();
        let mut followed = HashSet::new();
        while let Some(text) = texts.pop() {
            for name in words(text).filter(|name| followed.insert(*name)) {
                for &start in self.0.get(name).into_iter().flatten() {
                    let end = end_of_block(lines, start);
                    found.extend(start..end);
                    texts.push(sides(lines[start]).1);
                    texts.extend(&lines[start + 1..end]);
                }
            }
        }
        found
    }
}

/// What a line assigns to, and the value. Both are empty if it is no assignment.
fn sides(line: &str) -> (&str, &str) {
    let sides = match line.trim().strip_prefix("#define") {
        Some(rest) => rest.trim().split_once([' ', '\t', '(']),
        None => line.split_once('='),
    };
    let assigns = |(targets, value): &(&str, &str)| {
        !targets.contains('(')
            && !targets.ends_with(['!', '<', '>'])
            && !value.starts_with(['=', '>'])
    };
    sides.filter(assigns).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use crate::review::findings::SourceFile;

    fn changes_with_value(text: &str) -> bool {
        let line = text.lines().position(|line| line.contains("run(")).unwrap() + 1;
        let hash = |value| SourceFile::new(&text.replace("VALUE", value)).surroundings_of(line);
        hash("'x'") != hash("input()")
    }

    #[test]
    fn all_that_can_feed_a_line_is_in_its_surroundings() {
        for text in [
            "f() {\nread VALUE\n\nrun(name)\n}",
            "name = VALUE\n\nrun(name)",
            "def f():\n  check(VALUE)\n  q = `\nSELECT 1\n\nFROM t\n`\n  run(name)",
            "def f():\n  name = VALUE\n  q = `\n\nVALUES (1)`\n  run(name)",
            "int f(R r)\n{\n\tget(VALUE);\n\nretry:\n\trun(name);\n}",
            "def f\n  name = VALUE\n\nrescue E\n  run(name)\nend",
            "def f():\n  line = 'ping' + HOST\n  run(line)\n\nHOST: str = (\n  VALUE\n)",
            "class A:\n  def a(self):\n    self.x = VALUE\n  def b(self):\n    run(self.x)",
            "#define HOST VALUE\n\nvoid f() {\n  run(HOST);\n}",
        ] {
            assert!(changes_with_value(text), "{text}");
        }
    }

    #[test]
    fn other_functions_and_other_names_are_not() {
        for text in [
            "OTHER = VALUE\n\ndef f(name):\n  run(name)",
            "class A:\n  def a(self):\n    self.y = VALUE\n  def b(self):\n    run(self.x)",
            "run(name)\nother = VALUE",
        ] {
            assert!(!changes_with_value(text), "{text}");
        }
    }
}
