//! Finding the secret values in a text.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use aho_corasick::AhoCorasick;

use super::lists::{BUILD_SETTINGS, CODE};
use super::names::{holds_credentials, is_test_path};
use super::settings::{self, NamedValue, Strength};
use super::signs::Signs;
use super::values::{self, generated_words, is_unusual, looks_generated};
use super::{Secret, Secrets, private_keys, tokens};
use crate::base::text::decode;

impl Secrets {
    /// The secrets in any text, in order and with no overlap.
    pub(crate) fn find(&self, text: &str) -> Vec<Secret> {
        // Most strings of a record are too short to hold a secret.
        if text.len() < values::SHORTEST {
            return Vec::new();
        }
        let signs = Signs::in_text(text);
        let named = settings::find(&signs, Strength::Generated);
        let mut found: Vec<_> = named
            .iter()
            .map(|value| named_secret(value, false))
            .collect();
        tokens::find(&signs, &mut found);
        self.add_known(text, &mut found);
        self.settled(text, found)
    }

    /// [`Secrets::find`] for a file's text, where the path can make weaker values secret too.
    pub(crate) fn find_in_file(&self, path: &Path, text: &str) -> Vec<Secret> {
        if self.is_allowed(path, false) {
            return self.find(text);
        }
        self.clean_files.unless_known(path, text, || {
            let signs = Signs::in_text(text);
            let mut found = self.named_in_file(path, &signs);
            tokens::find(&signs, &mut found);
            add_copies(text, &mut found);
            self.add_known(text, &mut found);
            self.settled(text, found)
        })
    }

    /// The secrets that a command must not get of a file: the certain ones that no commit holds.
    pub(super) fn find_for_commands(&self, path: &Path, text: &str) -> Vec<Secret> {
        let mut found = self.find_in_file(path, text);
        found.retain(|secret| !secret.is_doubtful);
        self.drop_committed(path, text, &mut found);
        // An uncommitted file often has test data that was copied from a committed one. A command
        // may have that, or the tests would fail on its mask.
        if let Some(project) = &self.project
            && !found.is_empty()
            && !project.is_ignored(path)
        {
            let samples = self.sample_passwords(path, text, &found);
            found.retain(|secret| !samples.contains(&text[secret.range.clone()]));
            let values = found.iter().map(|secret| &text[secret.range.clone()]);
            let held = project.committed.held_values(values);
            found.retain(|secret| !held.contains(&text[secret.range.clone()]));
        }
        found
    }

    /// The passwords that a test has in URLs which lead to no real host. It would fail on a mask.
    fn sample_passwords<'a>(
        &self,
        path: &Path,
        text: &'a str,
        found: &[Secret],
    ) -> HashSet<&'a str> {
        let mut samples = HashSet::new();
        for secret in found
            .iter()
            .filter(|secret| secret.kind == tokens::URL_PASSWORD)
        {
            let (value, after) = (&text[secret.range.clone()], &text[secret.range.end..]);
            if is_test_path(path)
                && !holds_credentials(path)
                && after.strip_prefix('@').is_some_and(starts_with_sample_host)
                && generated_words(value).is_empty()
                && self.known.iter().all(|known| known.find(value).is_empty())
            {
                samples.insert(value);
            }
        }
        samples
    }

    fn named_in_file(&self, path: &Path, signs: &Signs) -> Vec<Secret> {
        let text = signs.text;
        let mut values = settings::find(signs, Strength::Word);
        if CODE.has_end_of(path) {
            values.retain(|value| value.is_literal || value.strength == Strength::Generated);
        }
        if values.is_empty() {
            return Vec::new();
        }
        let weakest = self.weakest_secret_in(path);
        let (mut secrets, mut unless_committed) = (Vec::new(), Vec::new());
        for value in values.iter().filter(|value| value.strength >= weakest) {
            // In code, a value under a vague name may well be a label, on which the program depends.
            let is_label =
                CODE.has_end_of(path) && generated_words(&text[value.range.clone()]).is_empty();
            let secret = named_secret(value, weakest == Strength::Word && !is_label);
            if value.strength == Strength::Generated || weakest == Strength::Word {
                secrets.push(secret);
            } else {
                unless_committed.push(secret);
            }
        }
        self.drop_committed(path, text, &mut unless_committed);
        secrets.extend(unless_committed);
        secrets
    }

    /// How strong a value after a secret's name must be, to be masked in this file.
    fn weakest_secret_in(&self, path: &Path) -> Strength {
        if holds_credentials(path) {
            return Strength::Word;
        }
        let Some(project) = &self.project else {
            return Strength::Generated;
        };
        let is_ignored = project.is_ignored(path);
        // A build copies the user's own settings into its folder, beside the code that it makes.
        let is_a_tools_work = self.is_in_dependency(path)
            || (CODE.has_end_of(path) && project.is_in_tool_folder(path));
        if is_a_tools_work || (is_test_path(path) && !is_ignored) {
            Strength::Generated
        } else if is_ignored
            && (CODE.has_end_of(path)
                || BUILD_SETTINGS.has_end_of(path)
                || project.is_private(path))
        {
            Strength::Word
        } else {
            // Scripts and new files have ordinary lines such as `pass=first` and `id-token: write`.
            Strength::Mixed
        }
    }

    /// Drops the values that the committed version of the file has too.
    fn drop_committed(&self, path: &Path, text: &str, found: &mut Vec<Secret>) {
        if let Some(project) = &self.project
            && !found.is_empty()
            && let Some(bytes) = project.committed.content(path)
        {
            let committed = decode(&bytes).0;
            found.retain(|secret| !committed.contains(&text[secret.range.clone()]));
        }
    }

    /// Adds the values of key variables and ignored files. One that a commit holds too is an
    /// ordinary word of the project, such as `argon2id`, unless both its name and its looks say
    /// that it is a secret.
    fn add_known(&self, text: &str, found: &mut Vec<Secret>) {
        let (Some(known), Some(project)) = (&self.known, &self.project) else {
            return;
        };
        let mut hits = known.find(text);
        if hits.is_empty() {
            return;
        }
        // Searching the commit is slow, so do not ask about what is masked anyway.
        let certain = found.iter().filter(|secret| !secret.is_doubtful);
        let certain: HashSet<_> = certain.map(|secret| secret.range.clone()).collect();
        hits.retain(|(range, _)| !certain.contains(range));
        let mut questions = Vec::new();
        for (_, value) in &hits {
            if value.is_doubtful || !looks_generated(&value.text) {
                questions.push(value.text.as_str());
            }
        }
        let held = project.committed.held_values(questions.into_iter());
        for (range, value) in hits {
            if !held.contains(value.text.as_str()) {
                found.push(Secret {
                    range,
                    kind: "a value from a key variable or a secret file",
                    is_doubtful: value.is_doubtful,
                });
            }
        }
    }

    /// Drops what the user has allowed, and joins secrets that overlap.
    fn settled(&self, text: &str, mut found: Vec<Secret>) -> Vec<Secret> {
        found.retain(|secret| !self.allowed_values.contains(&text[secret.range.clone()]));
        // Of two at one place the first gives the kind, and a token's form says more than a name.
        found.sort_by_key(|secret| (secret.range.start, secret.kind == settings::KIND));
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
            let is_sample = match secret.kind {
                settings::KIND | tokens::URL_PASSWORD if is_test_path(path) => true,
                settings::KIND => !holds_credentials(path) && generated_words(value).is_empty(),
                _ => false,
            };
            if !secret.is_doubtful && !is_sample && is_unusual(value) && !old.contains(value) {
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

/// Whether the host is local, or has a name that RFC 2606 keeps for examples.
fn starts_with_sample_host(text: &str) -> bool {
    let mut pieces = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
    let host = pieces.next().unwrap_or_default();
    match Vec::from_iter(host.split('.'))[..] {
        [name] => !name.is_empty(),
        ["127", _, _, _] | [.., "example", _] | [.., "example" | "test" | "invalid"] => true,
        _ => false,
    }
}

fn named_secret(value: &NamedValue, is_in_credential_file: bool) -> Secret {
    Secret {
        range: value.range.clone(),
        kind: settings::KIND,
        is_doubtful: !value.has_clear_name && !is_in_credential_file,
    }
}

/// An unusual value is a secret at its other places in the file too.
fn add_copies(text: &str, found: &mut Vec<Secret>) {
    let certain = found.iter().filter(|secret| !secret.is_doubtful);
    let mut kinds: HashMap<&str, &str> = certain
        .map(|secret| (&text[secret.range.clone()], secret.kind))
        .collect();
    kinds.retain(|value, _| is_unusual(value));
    if !kinds.is_empty()
        && let Ok(searcher) = AhoCorasick::new(kinds.keys())
    {
        for copy in searcher.find_overlapping_iter(text) {
            found.push(Secret::new(copy.range(), kinds[&text[copy.range()]]));
        }
    }
}
