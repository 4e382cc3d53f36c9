//! What counts as a secret in one run: files by their name, and values by their content.
//!
//! A secret file is out of reach. A secret value is masked wherever it turns up. A value that has
//! no known form, is in no secret file and in no ignored file's setting is not recognised.

mod discovery;
mod file_values;
mod keywords;
mod logins;
mod mask;
mod names;
mod private_keys;
mod settings;
mod tokens;
mod values;

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{RwLock, RwLockReadGuard};

use aho_corasick::AhoCorasick;

pub(crate) use self::logins::{without_credentials, without_logins};
pub(crate) use self::mask::{MASK_PREFIX, Masks, without_mask_numbers};
pub(crate) use self::names::{
    holds_tool_settings, is_git_path, is_in_cloud_folder, is_secret_path,
};
pub(crate) use self::settings::is_secret_name;
use self::settings::{is_doubtful, is_doubtful_in_code};
pub(crate) use self::tokens::load_formats;
use super::{IgnoreRules, Patterns};
use crate::base::text::decode;

/// A secret value's place in a text.
#[derive(Clone, Debug)]
pub(crate) struct Secret {
    pub range: Range<usize>,
    /// What it is, in words: "a GitHub token".
    pub kind: &'static str,
    /// It may well be test data. It is masked in text, but commands get the file as it is.
    pub is_doubtful: bool,
}

impl Secret {
    fn new(range: Range<usize>, kind: &'static str) -> Secret {
        Secret {
            range,
            kind,
            is_doubtful: false,
        }
    }

    fn doubtful(range: Range<usize>, kind: &'static str) -> Secret {
        Secret {
            range,
            kind,
            is_doubtful: true,
        }
    }
}

/// The values of the user's key variables and of the workspace's secret files.
struct KnownValues {
    /// Tells whether a text holds any, much sooner than `all` can.
    any: AhoCorasick,
    all: AhoCorasick,
    /// For each pattern of `all`, whether it is doubtful.
    doubts: Vec<bool>,
}

/// The default knows secrets only by their names and their forms.
#[derive(Default)]
pub(crate) struct Secrets {
    /// The `--allow-secret` patterns.
    allowed: Option<Patterns>,
    /// Places that are secret whatever their own name, each with the name that makes them so.
    marked: HashMap<PathBuf, PathBuf>,
    /// Folders of the project's own that have a dependency folder's name.
    namesakes: HashSet<PathBuf>,
    known: Option<KnownValues>,
    /// The values in files that the user has allowed.
    lifted: HashSet<String>,
    /// As they were when the run began. They only grow, so editing an ignore file uncovers nothing.
    ignore_rules: Option<RwLock<IgnoreRules>>,
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secrets")
    }
}

impl Secrets {
    pub(crate) fn is_secret_file(&self, path: &Path, is_dir: bool) -> bool {
        is_secret_path(path, is_dir) || self.marks_of(path).next().is_some()
    }

    /// Whether `--allow-secret` names the path, or a link to it.
    pub(crate) fn is_allowed(&self, path: &Path, is_dir: bool) -> bool {
        let Some(allowed) = &self.allowed else {
            return false;
        };
        allowed.selects(path, is_dir)
            || self
                .marks_of(path)
                .any(|name| allowed.selects(name, is_dir))
    }

    /// What looks like a secret in a dependency folder is a package's published test data.
    pub(crate) fn is_in_dependency(&self, path: &Path) -> bool {
        path.ancestors()
            .any(|place| names::is_named_like_dependency(place) && !self.namesakes.contains(place))
    }

    /// Whether a path with a secret's name is only part of an installed package.
    pub(crate) fn is_package_data(&self, path: &Path) -> bool {
        self.is_in_dependency(path) && !is_git_path(path)
    }

    /// If the path is that of a `.gitignore`, also masks settings in the files that another version
    /// of it names: one that it had earlier, or one that is about to be moved there.
    pub(crate) fn remember_ignore_file(
        &self,
        path: &Path,
        read: impl FnOnce() -> io::Result<Vec<u8>>,
    ) {
        if path.ends_with(".gitignore")
            && let Some(rules) = &self.ignore_rules
            && let Ok(bytes) = read()
        {
            rules
                .write()
                .expect("no reader panics")
                .widen(path, &decode(&bytes).0);
        }
    }

    fn ignore_rules(&self) -> Option<RwLockReadGuard<'_, IgnoreRules>> {
        Some(
            self.ignore_rules
                .as_ref()?
                .read()
                .expect("no writer panics"),
        )
    }

    fn marks_of<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
        path.ancestors().filter_map(|place| self.marked.get(place))
    }

    /// The secrets in any text, in order and with no overlap.
    pub(crate) fn find(&self, text: &str) -> Vec<Secret> {
        let mut found = Vec::new();
        self.find_anywhere(text, &mut found);
        self.settled(text, found)
    }

    /// [`Secrets::find`] for a file's text, where the path can make settings secret too.
    pub(crate) fn find_in_file(&self, path: &Path, text: &str) -> Vec<Secret> {
        let mut found = Vec::new();
        self.find_anywhere(text, &mut found);
        if !self.is_allowed(path, false) {
            found.extend(self.secret_settings(path, text));
        }
        // An unusual value is a secret at its other places in the file too.
        let certain = found.iter().filter(|secret| !secret.is_doubtful);
        let mut kinds: HashMap<&str, &str> = certain
            .map(|secret| (&text[secret.range.clone()], secret.kind))
            .collect();
        kinds.retain(|value, _| values::is_unusual(value));
        if !kinds.is_empty()
            && let Ok(searcher) = AhoCorasick::new(kinds.keys())
        {
            for copy in searcher.find_overlapping_iter(text) {
                found.push(Secret::new(copy.range(), kinds[&text[copy.range()]]));
            }
        }
        self.settled(text, found)
    }

    fn find_anywhere(&self, text: &str, found: &mut Vec<Secret>) {
        // Skip a text too short to hold a secret, which most strings of a record are.
        if text.len() < values::SHORTEST {
            return;
        }
        tokens::find(text, found);
        let Some(known) = self.known.as_ref().filter(|known| known.any.is_match(text)) else {
            return;
        };
        for value in known.all.find_overlapping_iter(text) {
            let kind = "a value from a key variable or a secret file";
            found.push(Secret {
                range: value.range(),
                kind,
                is_doubtful: known.doubts[value.pattern()],
            });
        }
    }

    /// Whether the file's settings can be secrets: an ignore file names it, or it is of a kind
    /// that holds credentials.
    pub(crate) fn masks_settings(&self, path: &Path) -> bool {
        let is_ignored = || {
            self.ignore_rules()
                .is_some_and(|rules| rules.matches(path, false))
        };
        (names::holds_credentials(path) || is_ignored()) && !self.is_in_dependency(path)
    }

    fn secret_settings(&self, path: &Path, text: &str) -> Vec<Secret> {
        if !self.masks_settings(path) {
            return Vec::new();
        }
        let is_code = names::is_code(path);
        let mut settings = settings::find(text, is_code);
        // Bundles are full of `key: "render"`, so there a value must look generated.
        if is_code && names::is_in_build_output(path) {
            settings.retain(|setting| values::is_random(&text[setting.value.clone()]));
        }
        // Git ignores no file that it tracks. It is asked last, since that starts a program.
        let is_tracked = || {
            self.ignore_rules()
                .is_some_and(|rules| rules.holds_tracked(path))
        };
        if !settings.is_empty() && !names::holds_credentials(path) && is_tracked() {
            return Vec::new();
        }
        let mut secrets = Vec::new();
        for settings::Setting { name, value: range } in settings {
            let value = &text[range.clone()];
            secrets.push(Secret {
                is_doubtful: is_doubtful(name, value)
                    || (is_code && is_doubtful_in_code(name, value)),
                range,
                kind: "a password, token or key",
            });
        }
        secrets
    }

    /// Drops what the user has allowed, and joins secrets that overlap.
    fn settled(&self, text: &str, mut found: Vec<Secret>) -> Vec<Secret> {
        found.retain(|secret| !self.lifted.contains(&text[secret.range.clone()]));
        found.sort_by_key(|secret| secret.range.start);
        found.dedup_by(|later, kept| {
            let overlaps = later.range.start < kept.range.end;
            if overlaps {
                kept.range.end = kept.range.end.max(later.range.end);
                kept.is_doubtful &= later.is_doubtful;
            }
            overlaps
        });
        found
    }

    /// The secrets that a change adds to a file and that are unlikely to be test data, each with
    /// the number of its first line.
    pub(crate) fn added(&self, path: &Path, old: &str, new: &str) -> Vec<(usize, Secret)> {
        let mut added = Vec::new();
        for secret in self.find_in_file(path, new) {
            let value = &new[secret.range.clone()];
            if !secret.is_doubtful && values::is_unusual(value) && !old.contains(value) {
                added.push((new[..secret.range.start].matches('\n').count() + 1, secret));
            }
        }
        // A private key has a secret on each of its lines, and is reported once.
        added.dedup_by(|(_, later), (_, kept)| {
            later.kind == private_keys::KIND && kept.kind == later.kind
        });
        added
    }
}

pub(crate) fn holds_private_key(text: &str) -> bool {
    !private_keys::find(text).is_empty()
}
