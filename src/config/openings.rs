//! The settings with which the user opens the wall for every run, or for those of one workspace.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::Config;
use crate::base::process::Env;
use crate::document::{Document, pointer_to};
use crate::types::{Code, Diagnostic};
use crate::workspace::{Patterns, real_path, repository_root};

/// What every run gets, as if by flags.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Openings {
    /// More folders to read, as with `--allow-dir`. Under `workspaces`, a relative path starts from that one.
    pub allow_dirs: Vec<PathBuf>,
    /// Patterns of secrets that may be read, as with `--allow-secret`.
    pub allow_secrets: Vec<String>,
    /// Variables that commands get where they are set, as with `--env`.
    pub env: Vec<String>,
}

impl Config {
    /// What holds for a workspace: the general settings, its repository's, and its own. A folder or
    /// a variable that is not there is left out, since one config serves many machines.
    pub(super) fn openings(&self, root: &Path, env: &Env) -> Openings {
        let expand = |path: &Path| PathBuf::from(env.expand_home(&path.to_string_lossy()));
        let mut tables = vec![(root.to_owned(), self.openings.clone())];
        for (name, table) in &self.workspaces {
            let folder = real_path(&expand(name.as_ref()));
            if folder == root || Some(folder.as_path()) == repository_root(root) {
                tables.push((folder, table.clone()));
            }
        }
        let mut all = Openings::default();
        for (start, table) in tables {
            let folders = table.allow_dirs.iter();
            all.allow_dirs.extend(
                folders.filter_map(|folder| start.join(expand(folder)).canonicalize().ok()),
            );
            all.allow_secrets.extend(table.allow_secrets);
            all.env.extend(table.env);
        }
        all.env.retain(|name| env.get(name).is_some());
        all
    }

    pub(super) fn faults_in_openings(&self, document: &Document) -> Vec<Diagnostic> {
        const RELATIVE: &str = "this path must start with `/` or `~/`";
        let is_relative = |path: &Path| path.is_relative() && !path.starts_with("~");
        let mut faults = faults_in_table("", document);
        for (pointer, folder) in document.strings("/allow_dirs") {
            if is_relative(folder.as_ref()) {
                faults.push(document.fault(Code::BadValue, &pointer, RELATIVE));
            }
        }
        for name in self.workspaces.keys() {
            let pointer = pointer_to("/workspaces", name);
            if is_relative(name.as_ref()) {
                faults.push(document.fault_in_key(Code::BadValue, &pointer, RELATIVE));
            }
            faults.extend(faults_in_table(&pointer, document));
        }
        faults
    }
}

fn faults_in_table(table: &str, document: &Document) -> Vec<Diagnostic> {
    let mut faults = document.bad_patterns(&format!("{table}/allow_secrets"), Patterns::check);
    for (pointer, name) in document.strings(&format!("{table}/env")) {
        if let Err(why) = variable_name(name) {
            faults.push(document.fault(Code::BadValue, &pointer, why));
        }
    }
    faults
}

pub(crate) fn variable_name(text: &str) -> Result<String, &'static str> {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        Ok(text.into())
    } else {
        Err("give only the variable's name, and export its value")
    }
}
