//! Gitignore-style pattern lists.

use std::path::Path;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

const MAX_PATTERN_BYTES: usize = 1024;

#[derive(Clone, Debug)]
pub struct Patterns {
    matcher: Gitignore,
    lines: Vec<String>,
}

impl Patterns {
    pub fn new<S: AsRef<str>>(lines: &[S]) -> Result<Patterns, String> {
        Patterns::build(lines, false)
    }

    /// For lists that take access away: on a file system that ignores case, `.ENV` opens `.env`.
    pub fn ignoring_case<S: AsRef<str>>(lines: &[S]) -> Result<Patterns, String> {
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
    pub fn check(pattern: &str) -> Result<(), String> {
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

    /// Whether the list selects the path or a folder above it. The nearest match decides.
    pub fn selects(&self, path: &Path, is_dir: bool) -> bool {
        matches!(
            self.matcher.matched_path_or_any_parents(path, is_dir),
            Match::Ignore(_)
        )
    }

    /// Whether the list could select something below this folder.
    pub fn reaches_into(&self, folder: &Path) -> bool {
        self.selects(folder, true)
            || self
                .lines
                .iter()
                .filter(|line| !line.starts_with('!'))
                .any(|line| {
                    let floats = !line.trim_end_matches('/').contains('/');
                    let literal = |name: &&str| !name.contains(['*', '?', '[', '{', '\\']);
                    let names = line
                        .split('/')
                        .filter(|name| !name.is_empty())
                        .take_while(literal);
                    floats || names.zip(folder).all(|(name, actual)| actual == name)
                })
    }
}

/// People write `./docs/**` for `/docs/**`, and gitignore would match nothing with it.
fn anchored(pattern: &str) -> String {
    let (negation, body) = pattern.split_at(usize::from(pattern.starts_with('!')));
    body.strip_prefix("./")
        .map_or(pattern.to_owned(), |rest| format!("{negation}/{rest}"))
}
