//! The table of toolchains, package caches and their settings, and finding them on this machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use super::settings::SettingsFormat;
use crate::base::process::Env;
use crate::workspace::real_path;

pub(crate) static TOOLS: LazyLock<ToolTable> =
    LazyLock::new(|| toml::from_str(include_str!("tools.toml")).expect("the table is valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ToolTable {
    /// The system's programs and libraries.
    pub system: Vec<PathBuf>,
    /// The entries of /etc that are shown, by the start of their names. The rest can hold keys, which
    /// root could read.
    pub etc: Vec<String>,
    /// Files that may hold a login, in whichever tool's folder they lie.
    pub private: Vec<String>,
    /// The user's variables that pass where there is a network.
    pub online: Vec<String>,
    /// The user's variables that pass, with any login taken out of their URLs.
    pub variables: Vec<String>,
    /// Variables to set. `{home}` and `{tmp}` are the throwaway folders.
    pub set: BTreeMap<String, String>,
    /// Variables that tell a tool at once that there is no network.
    pub offline: BTreeMap<String, String>,
    /// What programs print when they have no network, in lower case. It only prompts a hint.
    pub offline_signs: Vec<String>,
    /// Variables for where there is neither a network nor a cache that can be written.
    pub without_caches: BTreeMap<String, String>,
    /// Variables for where commands have no /tmp.
    pub without_tmp: BTreeMap<String, String>,
    pub folders: BTreeMap<String, LentFolder>,
    pub settings: Vec<SettingsFile>,
}

/// A folder that is shown at its own path, since builds remember where their inputs were.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LentFolder {
    /// The variable that names it. It is set in the sandbox.
    pub variable: Option<String>,
    /// Its usual places, each starting with `~`, `$VARIABLE` or `/`.
    at: Vec<String>,
    /// A program on `PATH` that is installed in its `bin`.
    program: Option<String>,
    /// What it must hold to be that program's install, and not just a folder like `~/.local`.
    holds: String,
    /// Where a link to it goes in the throwaway home folder.
    pub link: Option<String>,
    pub show: Show,
    /// For `show = "empty"`: the entries that stay visible.
    pub parts: Vec<String>,
    /// The name under which its tool also looks for settings in the folders above a project.
    pub in_parents: Option<String>,
    /// If it has to move, each part is a link. These parts are links only from so many levels down.
    pub link_depths: BTreeMap<String, usize>,
    /// Down to this depth, the names in it may hold a hash of a project's path.
    pub keyed_depth: Option<usize>,
    /// A file of the home folder whose `localRepository` names it.
    pub moved_by_maven_settings: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Show {
    /// Read-only.
    #[default]
    Toolchain,
    /// On a layer, or read-only where the machine has none.
    Cache,
    /// As `Cache`, but with no layer it is left out where there is a network, so that its tool can
    /// store what it fetches.
    Downloads,
    /// On a layer, or not at all, since its tool fails on a folder that it cannot write.
    Writable,
    /// An empty, writable folder of the entry's name takes its place.
    Empty,
}

/// A file that may hold credentials beside the settings that a tool needs.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SettingsFile {
    /// Its usual places. With `program`, they are relative to that program's install.
    at: Vec<String>,
    program: Option<String>,
    /// Where its clean copy goes in the throwaway folder. With none, it takes the file's place.
    pub copy: Option<String>,
    pub format: SettingsFormat,
    /// The names of the settings that stay.
    #[serde(default)]
    pub keep: Vec<String>,
    /// For `toml`: a list of folders of packages, which are shown read-only.
    pub folders_in: Option<String>,
}

impl LentFolder {
    pub(crate) fn find(&self, env: &Env) -> Option<PathBuf> {
        if let Some(named) = self.variable.as_ref().and_then(|name| env.get(name)) {
            return Some(PathBuf::from(named)).filter(|path| path.is_absolute() && path.is_dir());
        }
        if let Some(program) = &self.program {
            return install_of(program, env).filter(|path| path.join(&self.holds).exists());
        }
        first_existing(&self.at, env)
    }
}

impl SettingsFile {
    pub(crate) fn find(&self, env: &Env) -> Option<PathBuf> {
        let Some(program) = &self.program else {
            return first_existing(&self.at, env);
        };
        let install = install_of(program, env)?;
        let mut places = self.at.iter().map(|place| real_path(&install.join(place)));
        places.find(|path| path.is_file())
    }
}

fn install_of(program: &str, env: &Env) -> Option<PathBuf> {
    let program = real_path(&env.which(program)?);
    Some(program.parent()?.parent()?.to_owned())
}

/// Once a place's variable is set, the places in the home folder no longer count, as the tool
/// would not look there either.
fn first_existing(places: &[String], env: &Env) -> Option<PathBuf> {
    let mut is_moved = false;
    for place in places {
        let (start, rest) = place.split_once('/').unwrap_or((place, ""));
        let base = match start.strip_prefix('$') {
            Some(variable) => env.get(variable).map(PathBuf::from),
            None if start.is_empty() => Some("/".into()),
            None if is_moved => None,
            None => env.home(),
        };
        let Some(base) = base else { continue };
        is_moved |= start.starts_with('$');
        let path: PathBuf = base
            .components()
            .chain(Path::new(rest).components())
            .collect();
        if path.is_absolute() && path.exists() {
            return Some(path);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_found_where_its_tool_would_look() {
        let home = tempfile::tempdir().unwrap();
        let at = |path: &str| home.path().join(path);
        for folder in [".cache/uv", "moved/uv", "named", "empty"] {
            std::fs::create_dir_all(at(folder)).unwrap();
        }
        for (variable, value, expected) in [
            ("OTHER", "moved", Some(".cache/uv")),
            ("XDG_CACHE_HOME", "moved", Some("moved/uv")),
            ("XDG_CACHE_HOME", "empty", None),
            ("UV_CACHE_DIR", "named", Some("named")),
            ("UV_CACHE_DIR", "missing", None),
        ] {
            let mut env = Env::default();
            env.set("HOME", home.path());
            env.set(variable, at(value));
            assert_eq!(TOOLS.folders["uv-cache"].find(&env), expected.map(at));
        }
    }
}
