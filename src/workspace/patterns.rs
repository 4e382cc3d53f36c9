//! Gitignore-style pattern lists.

use std::ffi::OsStr;
use std::path::Path;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

const MAX_PATTERN_BYTES: usize = 1024;

#[derive(Clone, Debug)]
pub(crate) struct Patterns {
    matcher: Gitignore,
    lines: Vec<String>,
}

impl Patterns {
    pub(crate) fn new<S: AsRef<str>>(lines: &[S]) -> Result<Patterns, String> {
        Patterns::build(lines, false)
    }

    /// Matches in any case. Lists that take access away need this, since on some file systems
    /// `.ENV` opens `.env`.
    pub(crate) fn ignoring_case<S: AsRef<str>>(lines: &[S]) -> Result<Patterns, String> {
        Patterns::build(lines, true)
    }

    fn build<S: AsRef<str>>(lines: &[S], ignore_case: bool) -> Result<Patterns, String> {
        let mut builder = GitignoreBuilder::new(".");
        builder.allow_unclosed_class(false);
        builder
            .case_insensitive(ignore_case)
            .map_err(|error| error.to_string())?;
        let lines: Vec<String> = lines.iter().map(|line| anchored(line.as_ref())).collect();
        for line in &lines {
            Patterns::check(line)?;
            builder
                .add_line(None, line)
                .map_err(|error| error.to_string())?;
        }
        Ok(Patterns {
            matcher: builder.build().map_err(|error| error.to_string())?,
            lines,
        })
    }

    /// Rejects what does not parse, and what gitignore accepts but would never match.
    pub(crate) fn check(pattern: &str) -> Result<(), String> {
        let body = pattern.trim_start_matches('!');
        let separates_with_backslash = body
            .split('\\')
            .skip(1)
            .any(|rest| rest.starts_with(|c: char| c.is_alphanumeric() || c == '*'));
        let fault = if pattern.len() > MAX_PATTERN_BYTES {
            format!("it is longer than the limit of {MAX_PATTERN_BYTES} bytes")
        } else if body.trim_matches(['/', ' ', '.']).is_empty() && !body.contains("..") {
            "it names no file; write `**` for the whole workspace".into()
        } else if body.split('/').any(|name| name == "..") || body.starts_with("~/") {
            "it leaves the workspace".into()
        } else if pattern.starts_with('#') {
            "it starts with `#`, which makes it a comment; write `\\#`".into()
        } else if pattern.starts_with(' ') {
            "it starts with a space".into()
        } else if separates_with_backslash {
            "it has a backslash between folders; write `/`".into()
        } else {
            return globset::Glob::new(body)
                .map(drop)
                .map_err(|error| error.kind().to_string());
        };
        Err(fault)
    }

    /// The patterns that select, from a subfolder, what these select from the folder above it.
    /// From `src`, `src/gen/**` is `/gen/**`, and `src` is `/**`.
    pub(crate) fn seen_from(lines: &[String], subfolder: &Path) -> Vec<String> {
        let way_down: Vec<_> = subfolder.iter().collect();
        if way_down.is_empty() {
            return lines.into();
        }
        let mut seen = Vec::new();
        for line in lines {
            let line = anchored(line);
            let (sign, body) = line.split_at(usize::from(line.starts_with('!')));
            let (body, ending) = body.split_at(body.trim_end_matches('/').len());
            let mut names: Vec<_> = body.split('/').filter(|name| !name.is_empty()).collect();
            if !body.contains('/') {
                names.insert(0, "**");
            }
            for rest in rests_below(&names, &way_down) {
                seen.push(match rest {
                    [] => format!("{sign}/**"),
                    _ => format!("{sign}/{}{ending}", rest.join("/")),
                });
            }
        }
        seen
    }

    pub(super) fn lines(&self) -> &[String] {
        &self.lines
    }

    /// Whether the list selects the path or a folder above it. The nearest match decides.
    pub(crate) fn selects(&self, path: &Path, is_dir: bool) -> bool {
        matches!(
            self.matcher.matched_path_or_any_parents(path, is_dir),
            Match::Ignore(_)
        )
    }

    /// Whether the list could select something below this folder.
    pub(crate) fn reaches_into(&self, folder: &Path) -> bool {
        if self.selects(folder, true) {
            return true;
        }
        self.lines
            .iter()
            .any(|line| could_match_below(line, folder))
    }
}

/// Each way in which a pattern's names can go on once they have matched the way down to a folder.
fn rests_below<'a>(names: &'a [&'a str], way_down: &[&OsStr]) -> Vec<&'a [&'a str]> {
    let ([name, later_names @ ..], [folder, further_down @ ..]) = (names, way_down) else {
        return vec![names];
    };
    if *name == "**" {
        return [
            rests_below(later_names, way_down),
            rests_below(names, further_down),
        ]
        .concat();
    }
    let glob = globset::GlobBuilder::new(name)
        .case_insensitive(true)
        .build();
    if glob.is_ok_and(|glob| !glob.compile_matcher().is_match(folder)) {
        return Vec::new();
    }
    rests_below(later_names, further_down)
}

fn could_match_below(line: &str, folder: &Path) -> bool {
    if line.starts_with('!') {
        return false;
    }
    let matches_at_any_depth = !line.trim_end_matches('/').contains('/');
    if matches_at_any_depth {
        return true;
    }
    let names = line.split('/').filter(|name| !name.is_empty());
    for (name, actual) in names.zip(folder) {
        if name.contains(['*', '?', '[', '{', '\\']) {
            return true;
        }
        if actual != name {
            return false;
        }
    }
    true
}

/// Turns `./docs/**` into `/docs/**`. People write the first, and gitignore would match nothing.
pub(super) fn anchored(pattern: &str) -> String {
    if let Some(rest) = pattern.strip_prefix("./") {
        format!("/{rest}")
    } else if let Some(rest) = pattern.strip_prefix("!./") {
        format!("!/{rest}")
    } else {
        pattern.to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_that_could_never_match_are_rejected() {
        for (pattern, fault) in [
            (".", "names no file"),
            ("a/../b", "leaves"),
            ("~/a", "leaves"),
            ("#a", "comment"),
            (" a", "space"),
            ("a\\b", "backslash"),
            ("[a", "unclosed"),
        ] {
            let message = Patterns::check(pattern).unwrap_err();
            assert!(message.contains(fault), "{pattern}: {message}");
        }
    }

    #[test]
    fn a_pattern_selects_the_same_files_from_a_subfolder() {
        for line in [
            "a",
            "a/",
            "b",
            "*.x",
            "/c.x",
            "a/**",
            "a/b",
            "./a/*/c.x",
            "**/b/**",
            "a/**/c.x",
            "b/**",
        ] {
            let from_top = Patterns::new(&[line]).unwrap();
            for (folder, file) in [
                ("a", "c.x"),
                ("a", "b/c.x"),
                ("a/b", "c.x"),
                ("a/b", "d"),
                ("d", "b/d"),
            ] {
                let seen = Patterns::seen_from(&[line.into()], folder.as_ref());
                assert_eq!(
                    Patterns::new(&seen).unwrap().selects(file.as_ref(), false),
                    from_top.selects(&Path::new(folder).join(file), false),
                    "{line} from {folder} is {seen:?}, for {file}"
                );
            }
        }
    }

    #[test]
    fn a_list_selects_files_and_reaches_into_folders() {
        let patterns = Patterns::new(&["./docs/**", "!./docs/old.md", "src/*/a.rs"]).unwrap();
        for (file, expected) in [
            ("docs/a/b.md", true),
            ("docs/old.md", false),
            ("x/docs/a.md", false),
            ("src/x/a.rs", true),
        ] {
            assert_eq!(patterns.selects(file.as_ref(), false), expected, "{file}");
        }
        for (folder, expected) in [("docs", true), ("src/x", true), ("tests", false)] {
            assert_eq!(patterns.reaches_into(folder.as_ref()), expected, "{folder}");
        }
    }
}
