//! What counts as a secret: files by their name, and private keys by their content.

use std::borrow::Cow;
use std::path::Path;

pub const WITHHELD: &str = "[private key withheld]";
const FOLDERS: &[&str] = &[
    ".git", ".ssh", ".aws", ".gnupg", ".azure", ".kube", ".env.d",
];
const NAMES: &[&str] = &[
    ".env",
    ".envrc",
    ".netrc",
    "_netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".htpasswd",
    ".git-credentials",
    ".dockercfg",
    ".dev.vars",
    ".vault-token",
    ".credentials.json",
    "credentials.json",
    "credentials.toml",
    "application_default_credentials.json",
];
const ENDINGS: &[&str] = &[
    ".env",
    ".key",
    ".p12",
    ".pfx",
    ".ppk",
    ".jks",
    ".keystore",
    ".kdbx",
    ".tfstate",
    ".tfstate.backup",
];
const SSH_KEYS: &[&str] = &["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
const SAMPLES: &[&str] = &[".example", ".sample", ".template", ".dist", ".pub"];
const PAIRS: &[(&str, &str)] = &[
    (".docker", "config.json"),
    (".codex", "auth.json"),
    ("gh", "hosts.yml"),
];

/// Whether a path is named like a secret. Case is ignored, because some file systems ignore it.
pub fn is_secret_path(path: &Path, is_dir: bool) -> bool {
    let path = path.to_string_lossy().to_ascii_lowercase();
    let mut names = path.rsplit('/');
    let name = names.next().unwrap_or_default();
    let folder = names.next().unwrap_or_default();
    if path.split('/').any(|name| FOLDERS.contains(&name)) {
        return true;
    }
    // A folder named `.env` is a Python environment, not a list of keys.
    if is_dir || is_sample(name) {
        return false;
    }
    // Editors leave copies such as `.env~` and `#.env#`.
    let name = name.trim_matches(['~', '#']);
    NAMES.contains(&name)
        || PAIRS.contains(&(folder, name))
        || [".env.", ".env-", ".env_"]
            .iter()
            .chain(SSH_KEYS)
            .any(|start| name.starts_with(start))
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
}

pub fn is_sample(name: &str) -> bool {
    SAMPLES.iter().any(|sample| name.ends_with(sample))
}

/// Whether a path is in a folder of installed packages. What looks like a secret there is a
/// package's published test data.
pub fn is_in_dependency(path: &Path) -> bool {
    path.iter().any(|name| {
        ["node_modules", "site-packages", "target", "vendor"]
            .iter()
            .any(|folder| name == *folder)
    })
}

pub fn is_git_path(path: &Path) -> bool {
    path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
}

/// Blanks the body of each PEM private key and keeps every line in place. Only runs of
/// base64 go, so code cannot hide from a review between the two marker lines.
pub fn without_private_keys(text: &str) -> Cow<'_, str> {
    const SHORTEST_KEY_RUN: usize = 40;
    const LONGEST_KEY: usize = 16 << 10;
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let mut cleaned = String::new();
    let mut copied = 0;
    for (marker, label) in text.match_indices("PRIVATE KEY") {
        let before = &text[text.floor_char_boundary(marker.saturating_sub(32))..marker];
        if marker < copied || !before.contains("BEGIN ") {
            continue;
        }
        let start = marker + label.len();
        let body = &text[start..text.floor_char_boundary(start + LONGEST_KEY)];
        // A key with no end marker was cut short, and ends with its first line of anything else.
        let is_key_line = |line: &&str| {
            line.split(|c| !is_base64(c))
                .any(|run| run.len() >= SHORTEST_KEY_RUN)
        };
        let mut lines = body.split_inclusive('\n');
        let unended = lines
            .next()
            .into_iter()
            .chain(lines.take_while(is_key_line))
            .map(str::len)
            .sum();
        let body = &body[..body.find("-END ").unwrap_or(unended)];
        let (mut offset, mut in_key) = (start, false);
        for piece in body.split_inclusive(|c| !is_base64(c)) {
            let run = piece.trim_end_matches(|c| !is_base64(c));
            let last_line =
                in_key && run.len() >= 4 && start + body.len() - offset - run.len() < 16;
            if run.len() >= SHORTEST_KEY_RUN || last_line {
                cleaned.push_str(&text[copied..offset]);
                cleaned.push_str(WITHHELD);
                (copied, in_key) = (offset + run.len(), true);
            }
            offset += piece.len();
        }
    }
    if copied == 0 {
        text.into()
    } else {
        (cleaned + &text[copied..]).into()
    }
}

pub fn holds_private_key(text: &str) -> bool {
    matches!(without_private_keys(text), Cow::Owned(_))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_secrets_and_of_their_harmless_neighbours() {
        for path in [
            ".env",
            "a/.ENV.local",
            "prod.env",
            ".env~",
            ".git/config",
            "x/id_rsa",
            "tls.key",
        ] {
            assert!(is_secret_path(Path::new(path), false), "{path}");
        }
        for path in [
            ".env.example",
            "id_rsa.pub",
            ".gitignore",
            ".github/ci.yml",
            "env.py",
            ".env/lib/a.py",
        ] {
            assert!(!is_secret_path(Path::new(path), false), "{path}");
        }
    }

    #[test]
    fn a_key_goes_and_code_between_its_markers_stays() {
        let line = "A".repeat(64);
        let text = format!(
            "-----BEGIN PRIVATE KEY-----\n{line}\nrun(evil)\n{line}\nQUJD==\n-----END PRIVATE KEY-----\n"
        );
        let cleaned = without_private_keys(&text);
        assert_eq!(cleaned.lines().count(), text.lines().count());
        assert!(cleaned.contains("run(evil)"));
        assert!(!cleaned.contains("AAAA") && !cleaned.contains("QUJD"));
        assert!(!holds_private_key(
            "if line == '-----BEGIN PRIVATE KEY-----': parse()"
        ));
    }
}
