//! Paths made from a scope's patterns, for the rules to judge.

use globset::Glob;

/// Braces multiply, and a few of their choices are enough.
const MAX_CHOICES: usize = 16;
/// How many instances are also tried inside one another.
const MAX_COMBINED: usize = 40;

/// Paths in and around what the patterns match, the likeliest first. `word` is for the wildcards.
pub(crate) fn candidates(patterns: &[&str], word: &str) -> Vec<String> {
    let mut instances = Vec::new();
    for pattern in patterns {
        let pattern = pattern.strip_prefix('!').unwrap_or(pattern);
        let pattern = pattern
            .trim_start_matches("./")
            .trim_matches('/')
            .trim_end();
        instances.extend(instances_of(&mut pattern.chars(), word, false).0);
    }
    let mut paths = Vec::new();
    for instance in &instances {
        paths.push(format!("{instance}/{word}.txt"));
        paths.push(instance.clone());
    }
    // Some paths must meet two lists, as `docs/a.md` meets `docs/` and `*.md`.
    instances.truncate(MAX_COMBINED);
    for folder in &instances {
        for inner in &instances {
            paths.push(format!("{folder}/{inner}"));
        }
    }
    paths.retain(|path| path.split('/').all(|name| !["", ".", ".."].contains(&name)));
    paths
}

/// Reads to the end of the pattern or, inside braces, of one choice. Also tells whether another
/// choice follows.
fn instances_of(pattern: &mut std::str::Chars, word: &str, in_braces: bool) -> (Vec<String>, bool) {
    let mut instances = vec![String::new()];
    while let Some(next) = pattern.next() {
        let endings = match next {
            ',' | '}' if in_braces => return (instances, next == ','),
            '{' => choices(pattern, word),
            '[' => members_of_class(pattern),
            '*' if pattern.as_str().starts_with('*') => continue,
            '*' => vec![word.into()],
            '?' => vec!["x".into()],
            '\\' => pattern.next().map(String::from).into_iter().collect(),
            literal => vec![literal.into()],
        };
        let mut longer = Vec::new();
        for start in &instances {
            longer.extend(endings.iter().map(|ending| format!("{start}{ending}")));
        }
        longer.truncate(MAX_CHOICES);
        instances = longer;
    }
    (instances, false)
}

fn choices(pattern: &mut std::str::Chars, word: &str) -> Vec<String> {
    let mut all = Vec::new();
    loop {
        let (instances, has_more) = instances_of(pattern, word, true);
        all.extend(instances);
        if !has_more {
            return all;
        }
    }
}

/// Up to two characters of the class that starts here, as the real matcher judges them.
fn members_of_class(pattern: &mut std::str::Chars) -> Vec<String> {
    let mut class = String::from("[");
    for next in pattern {
        // In a class such as `[]a]`, a `]` that comes first is a member and does not close it.
        let closes = next == ']' && !["[", "[!", "[^"].contains(&class.as_str());
        class.push(next);
        if closes {
            break;
        }
    }
    let Ok(glob) = Glob::new(&class) else {
        return Vec::new();
    };
    let matcher = glob.compile_matcher();
    let tried = ('a'..='z')
        .chain('0'..='9')
        .chain('!'..='~')
        .chain(class.chars());
    tried
        .map(String::from)
        .filter(|member| member != "/" && matcher.is_match(member))
        .take(2)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::Patterns;

    #[test]
    fn a_pattern_of_any_shape_matches_its_first_instance() {
        for pattern in [
            "./src/**/*.{c,h}",
            "{a,b/{c,d}}/x?",
            "log[0-9][!a-z]",
            "[]x]/[^a]",
            r"app/\[id\]/\{a,b\}",
            r"\!a\ b",
            "a,b/",
        ] {
            let path = &candidates(&[pattern], "word")[0];
            let patterns = Patterns::new(&[pattern]).unwrap();
            assert!(patterns.selects(path.as_ref(), false), "{pattern}: {path}");
        }
    }
}
