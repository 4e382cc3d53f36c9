//! Package managers' lock files. A file counts as one by its name and its form together, so that
//! code does not go unreviewed under such a name. The repository's attributes play no part.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::de::IgnoredAny;

use super::listing::push_line;
use crate::workspace::RelPath;

#[derive(Clone, Copy)]
enum Form {
    Json,
    Toml,
    /// Each line matches this pattern.
    Lines(&'static str),
}

/// A comment, a list item, `key: value`, or the `key "value"` of Yarn's first format.
const YAML_LINE: &str = r#"\s*(#.*|---|[-?] .*|["']?[^\s(;=]+.*:( .*)?|"?[\w@/.~-]+"? ("[^"]*"|[\w+/=.^~*-]+)|[\[\]{}],?|[\w.-]+,)?"#;
const GEMFILE_LINE: &str =
    r"[A-Z ]*| +[a-z_]+:( \S+)?| +[\w.-]+( \([\w .,<>=~!-]+\))?!?( sha256=\w+)?| +ruby [\w.-]+";
const GO_SUM_LINE: &str = r"(\S+ v\S+ h1:[\w+/=]+)?";
const GRADLE_LINE: &str = r"(#.*|[\w.:+-]+=[\w,-]*)?";
const MIX_LINE: &str = r#"%\{|\}|  "\w+": \{:(hex|git), [^()#]*\},?|"#;
/// Bun writes JSON with trailing commas.
const BUN_LINE: &str = r#"\s*("[^"]*":?|true|false|null|[\d\s\[\]{},])*"#;

/// Every lock file of its kind names one of these, so in a new one they tell a reviewer nothing.
const REGISTRIES: [&str; 6] = [
    "https://registry.npmjs.org/",
    "https://registry.yarnpkg.com/",
    "https://pypi.org/",
    "https://files.pythonhosted.org/",
    "https://rubygems.org/",
    "https://github.com/rust-lang/crates.io-index",
];

fn form_of(name: &str) -> Option<Form> {
    Some(match name {
        "package-lock.json"
        | "npm-shrinkwrap.json"
        | "composer.lock"
        | "Pipfile.lock"
        | "flake.lock"
        | "deno.lock"
        | "packages.lock.json"
        | "Package.resolved"
        | "conan.lock"
        | "renv.lock"
        | "MODULE.bazel.lock" => Form::Json,
        "Cargo.lock" | "poetry.lock" | "uv.lock" | "pdm.lock" | "pylock.toml" | "Gopkg.lock" => {
            Form::Toml
        }
        "yarn.lock" | "pnpm-lock.yaml" | "Podfile.lock" | "pubspec.lock" | "pixi.lock"
        | "conda-lock.yml" | "Chart.lock" => Form::Lines(YAML_LINE),
        "Gemfile.lock" | "gems.locked" => Form::Lines(GEMFILE_LINE),
        "go.sum" | "go.work.sum" => Form::Lines(GO_SUM_LINE),
        "gradle.lockfile" => Form::Lines(GRADLE_LINE),
        "mix.lock" => Form::Lines(MIX_LINE),
        "bun.lock" => Form::Lines(BUN_LINE),
        _ => return None,
    })
}

pub(crate) fn is_lock_file(path: &RelPath, bytes: &[u8]) -> bool {
    let Some(form) = form_of(path.name()) else {
        return false;
    };
    let Ok(text) = str::from_utf8(bytes) else {
        return false;
    };
    let text = text.trim_start_matches('\u{feff}');
    // A shell would run these, even from within a string.
    if text.starts_with("#!") || text.contains("$(") {
        return false;
    }
    match form {
        Form::Json => serde_json::from_str::<IgnoredAny>(text).is_ok(),
        Form::Toml => toml::from_str::<IgnoredAny>(text).is_ok(),
        Form::Lines(pattern) => {
            let line = Regex::new(&format!("^(?:{pattern})$")).expect("the patterns are valid");
            text.lines().all(|text| line.is_match(text))
        }
    }
}

/// The first line for each host that only the new version names. A package from a new place is
/// what a reviewer must still see of a lock file.
pub(crate) fn lines_with_new_hosts(old: &str, new: &str) -> String {
    static HOST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?::(?:\\?/){2}|\bgit@)([^/\\\s"']+)"#).expect("the pattern is valid")
    });
    fn hosts(text: &str) -> impl Iterator<Item = &str> {
        HOST.captures_iter(text)
            .filter_map(|found| Some(found.get(1)?.as_str()))
    }
    let mut known: HashSet<_> = hosts(old).collect();
    let mut body = String::new();
    for (number, line) in (1..).zip(new.lines()) {
        // Every host of a new file is new, so there the usual registries do not count.
        if old.is_empty()
            && REGISTRIES.iter().any(|registry| line.contains(registry))
            && hosts(line).count() == 1
        {
            continue;
        }
        let before = known.len();
        known.extend(hosts(line));
        if known.len() > before {
            push_line(&mut body, "+", number, line);
        }
    }
    body
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_file_needs_both_its_name_and_its_form() {
        let yarn = "# yarn lockfile v1\n\n\"@a/b@^1\", c@2:\n  version \"1.0\"\n  integrity sha512-a+b==\n  dependencies:\n    \"@d/e\" \"^1\"\n";
        let pnpm = "lockfileVersion: '9.0'\npackages:\n  a@1(b@2):\n    resolution: {integrity: sha512-a}\n    os:\n      - linux\n";
        let gems = "GEM\n  remote: https://gems.example/\n  specs:\n    rack (3.0.8)\n      a (>= 1, < 2)\n\nBUNDLED WITH\n   2.4.10\n";
        for (path, text, expected) in [
            ("a/package-lock.json", "{\"packages\": {}}", true),
            ("Cargo.lock", include_str!("../../../Cargo.lock"), true),
            ("yarn.lock", yarn, true),
            ("pnpm-lock.yaml", pnpm, true),
            ("Gemfile.lock", gems, true),
            ("go.sum", "a.example/b v1.0.0/go.mod h1:ab+c=\r\n", true),
            ("bun.lock", "{\n  \"a\": [\"a@1\", {}],\n}\n", true),
            ("other.lock", "{}", false),
            ("package-lock.json", "require('child_process')", false),
            ("Cargo.lock", "a = \"$(evil)\"", false),
            ("uv.lock", "import os", false),
            ("yarn.lock", "a:\n  require('x').run()\n", false),
            ("yarn.lock", "curl x | sh\n", false),
            ("Gemfile.lock", "system('evil')\n", false),
        ] {
            let path = RelPath::new(path).unwrap();
            assert_eq!(
                is_lock_file(&path, text.as_bytes()),
                expected,
                "{path}: {text}"
            );
        }
    }
}
