//! Environment variables as a value, so that only the command line reads the real ones.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// What any program needs in order to run and to speak the user's language.
pub(crate) const BASIC: &[&str] = &["PATH", "USER", "LOGNAME", "LANG", "LANGUAGE", "LC_*", "TZ"];
/// What a program needs in order to reach the network from behind a proxy.
pub(crate) const NETWORK: &[&str] = &[
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
];

#[derive(Clone, Default)]
pub(crate) struct Env(BTreeMap<String, String>);

/// It shows no values, since they can be keys.
impl std::fmt::Debug for Env {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Env {
    /// An empty value counts as unset.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    pub(crate) fn set(&mut self, name: impl Into<String>, value: impl AsRef<std::ffi::OsStr>) {
        self.0
            .insert(name.into(), value.as_ref().to_string_lossy().into_owned());
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    /// The variables on an allow-list, where a final `*` matches any ending.
    pub(crate) fn only<S: AsRef<str>>(&self, allowed: &[S]) -> Env {
        let matches = |name: &str, entry: &str| match entry.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == entry,
        };
        let passes = |name: &str| allowed.iter().any(|entry| matches(name, entry.as_ref()));
        self.iter().filter(|(name, _)| passes(name)).collect()
    }

    pub(crate) fn home(&self) -> Option<PathBuf> {
        self.get("HOME").map(PathBuf::from)
    }

    /// The path with the home folder in place of a leading `~/`, if there is a home folder.
    pub(crate) fn expand_home(&self, path: &str) -> String {
        match (path.strip_prefix("~/"), self.home()) {
            (Some(rest), Some(home)) => home.join(rest).to_string_lossy().into_owned(),
            _ => path.into(),
        }
    }

    /// The absolute entries of `PATH`. A relative one would let the workspace supply programs.
    pub(crate) fn search_path(&self) -> Vec<PathBuf> {
        let path = self.get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin");
        std::env::split_paths(path)
            .filter(|folder| folder.is_absolute())
            .collect()
    }

    /// The same variables, with no entry of `PATH` in this folder, or leading into it.
    pub(crate) fn without_programs_in(&self, folder: &Path) -> Env {
        let mut entries = self.search_path();
        entries.retain(|entry| {
            !entry.starts_with(folder)
                && !entry
                    .canonicalize()
                    .is_ok_and(|real| real.starts_with(folder))
        });
        let mut env = self.clone();
        env.set("PATH", std::env::join_paths(entries).unwrap_or_default());
        env
    }

    pub(crate) fn which(&self, program: &str) -> Option<PathBuf> {
        which::which_in(program, std::env::join_paths(self.search_path()).ok(), "/").ok()
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Env {
        Env(pairs
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect())
    }
}
