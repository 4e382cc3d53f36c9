//! Package managers' lock files, of which a reviewer needs only a few lines.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::listing::{LineKind, ListedLine};
use crate::workspace::RelPath;

pub(super) const NOTE: &str =
    "a lock file, of which only lines with a new host or that look like code are shown";

const NAMES: &str = "package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock \
    deno.lock composer.lock Pipfile.lock poetry.lock uv.lock pdm.lock pylock.toml pixi.lock \
    conda-lock.yml Cargo.lock go.sum go.work.sum Gopkg.lock Gemfile.lock gems.locked Podfile.lock \
    Package.resolved pubspec.lock packages.lock.json gradle.lockfile mix.lock flake.lock \
    conan.lock renv.lock MODULE.bazel.lock Chart.lock";

/// Every lock file of its kind names one of these, so in a new one they tell a reviewer nothing.
const REGISTRIES: [&str; 6] = [
    "https://registry.npmjs.org/",
    "https://registry.yarnpkg.com/",
    "https://pypi.org/",
    "https://files.pythonhosted.org/",
    "https://rubygems.org/",
    "https://github.com/rust-lang/crates.io-index",
];

pub(super) fn is_lock_file(path: &RelPath) -> bool {
    NAMES.split_whitespace().any(|name| name == path.name())
}

/// A script can be given a lock file's name. A call, a substitution or a pipe gives it away.
fn looks_like_code(line: &str) -> bool {
    static CODE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^#!|[A-Za-z_$\]]\(|`| \| ").expect("the pattern is valid"));
    CODE.is_match(line)
}

/// What is shown of a lock file that is selected whole.
pub(super) fn lines_like_code(text: &str) -> Vec<ListedLine> {
    let lines = (1..).zip(text.lines());
    lines
        .filter(|(_, line)| looks_like_code(line))
        .map(|(number, line)| ListedLine::new(LineKind::Unchanged, number, line))
        .collect()
}

/// What is shown of a changed lock file: the first line with each host that only the new version
/// names, since a package may come from there, and each new line that looks like code.
pub(super) fn notable_changes(old: &str, new: &str) -> Vec<ListedLine> {
    static HOST: LazyLock<Regex> = LazyLock::new(|| {
        // Anyone can publish on GitHub, so there the owner counts as a part of the host.
        Regex::new(r#"(?::(?:\\?/){2}|\bgit@|\bgithub:)((?:github\.com/)?[^/\\\s"']+)"#)
            .expect("the pattern is valid")
    });
    fn hosts(text: &str) -> impl Iterator<Item = &str> {
        HOST.captures_iter(text)
            .filter_map(|found| Some(found.get(1)?.as_str()))
    }
    let old_lines: HashSet<_> = old.lines().collect();
    let mut known: HashSet<_> = hosts(old).collect();
    let mut lines = Vec::new();
    for (number, line) in (1..).zip(new.lines()) {
        let is_usual = old.is_empty()
            && REGISTRIES.iter().any(|registry| line.contains(registry))
            && hosts(line).count() == 1;
        let known_before = known.len();
        if !is_usual {
            known.extend(hosts(line));
        }
        if known.len() > known_before || (looks_like_code(line) && !old_lines.contains(line)) {
            lines.push(ListedLine::new(LineKind::Added, number, line));
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_lock_files_show_no_line_and_code_does() {
        for text in [
            include_str!("../../../Cargo.lock"),
            "\"@a/b@^1 || ^2\":\n  integrity sha512-a+b==\n",
            "packages:\n  a@1.0.0(b@2.0.0)(c@3.0.0):\n",
            "GEM\n  specs:\n    rack (3.0.8)\n      a (>= 1, < 2)\n",
        ] {
            assert_eq!(lines_like_code(text), []);
        }
        for source in ["https://github.com/other/b", "github:other/b"] {
            assert_eq!(notable_changes("https://github.com/a/b", source).len(), 1);
        }
        for text in ["#!/bin/sh", "require('x')", "a = \"$(x)\"", "curl x | sh"] {
            assert_eq!(lines_like_code(text).len(), 1, "{text}");
        }
    }
}
