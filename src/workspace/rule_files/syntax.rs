//! What a rule file says of itself: the files that it imports, and the paths that it is for.

/// The paths that follow an `@` at the start of a word, outside code. Some are not paths at all,
/// such as a person's handle.
pub(super) fn imports(text: &str) -> Vec<&str> {
    let mut imports = Vec::new();
    let mut is_in_block = false;
    for line in text.lines() {
        if line.trim_start().starts_with("```") {
            is_in_block = !is_in_block;
        } else if !is_in_block {
            let outside_spans = line.split('`').step_by(2);
            for word in outside_spans.flat_map(str::split_whitespace) {
                if let Some(path) = word.trim_start_matches('(').strip_prefix('@') {
                    imports.push(path.trim_end_matches(['.', ',', ';', ':', ')', '!', '?']));
                }
            }
        }
    }
    imports
}

#[derive(Debug, PartialEq)]
pub(super) enum Applies {
    Always,
    ToPaths(Vec<String>),
    /// Cursor gives such a rule only when someone asks for it.
    OnRequest,
}

/// Reads the front matter by lines, since what Cursor writes, such as `globs: *.ts`, is not YAML.
pub(super) fn applies(text: &str) -> Applies {
    let mut lines = text.lines().map(str::trim);
    if lines.next() != Some("---") {
        return Applies::Always;
    }
    let mut key = "";
    let mut patterns = Vec::new();
    let mut without_patterns = Applies::Always;
    for line in lines.take_while(|line| *line != "---") {
        let mut value = line.strip_prefix("- ").unwrap_or(line);
        if value == line
            && let Some(field) = line.split_once(':')
        {
            (key, value) = (field.0, field.1.trim());
        }
        match (key, value) {
            (_, comment) if comment.starts_with('#') => {}
            ("alwaysApply", "true") => return Applies::Always,
            ("alwaysApply", "false") => without_patterns = Applies::OnRequest,
            ("paths" | "globs" | "applyTo", list) => patterns.extend(patterns_in(list)),
            _ => {}
        }
    }
    if patterns.is_empty() {
        without_patterns
    } else {
        Applies::ToPaths(patterns)
    }
}

/// Splits at each comma that is not inside braces, as that of `*.{ts,tsx}` is.
fn patterns_in(list: &str) -> Vec<String> {
    let list = list.split(" #").next().unwrap_or(list);
    let mut depth = 0;
    let is_separator = |c| {
        match c {
            '{' => depth += 1,
            '}' => depth -= 1,
            _ => {}
        }
        c == ',' && depth == 0
    };
    let pieces = list
        .trim_start_matches('[')
        .trim_end_matches(']')
        .split(is_separator);
    let patterns = pieces.map(|piece| piece.trim().trim_matches(['"', '\'']));
    patterns
        .filter(|pattern| !pattern.is_empty())
        .map(String::from)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_import_is_an_at_sign_that_starts_a_word_outside_code() {
        let text = "See @docs/a.md, (@b.md).\nme@x.org `@c.md`\n```\n@d.md\n```\n- @../e.md";
        assert_eq!(imports(text), ["docs/a.md", "b.md", "../e.md"]);
    }

    #[test]
    fn each_agents_way_to_name_paths_is_read() {
        let two = || Applies::ToPaths(vec!["*.{ts,tsx}".into(), "api/**".into()]);
        for (front_matter, expected) in [
            (
                "paths:\n  - \"*.{ts,tsx}\"\n  - api/** # Ours.\nx: y",
                two(),
            ),
            ("paths: ['*.{ts,tsx}', 'api/**']", two()),
            ("globs: *.{ts,tsx},api/**\r\nalwaysApply: false", two()),
            ("applyTo: \"*.{ts,tsx}, api/**\"", two()),
            ("globs: *.py\nalwaysApply: true", Applies::Always),
            ("globs:\nalwaysApply: false", Applies::OnRequest),
            ("description: Style", Applies::Always),
        ] {
            let text = format!("---\n{front_matter}\n---\npaths: body");
            assert_eq!(applies(&text), expected, "{front_matter}");
        }
    }
}
