//! The settings with which the user opens the wall for every run, or for those of one workspace.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, home};
use crate::base::process::Env;
use crate::document::{Document, pointer_to};
use crate::types::{Code, Diagnostic};
use crate::workspace::{Patterns, real_path, repository_root};

/// What every run in one workspace gets, as if by flags.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Openings {
    /// More folders to read, as with `--allow-dir`. A relative path starts from the workspace.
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
        let expand = |path: &Path| PathBuf::from(home::expand(&path.to_string_lossy(), env));
        let mut tables = vec![(root.to_owned(), self.general_openings())];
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

    fn general_openings(&self) -> Openings {
        Openings {
            allow_dirs: self.allow_dirs.clone(),
            allow_secrets: self.allow_secrets.clone(),
            env: self.env.clone(),
        }
    }

    pub(super) fn faults_in_openings(&self, document: &Document) -> Vec<Diagnostic> {
        const RELATIVE: &str = "this path must start with `/` or `~/`";
        let is_relative = |path: &Path| path.is_relative() && !path.starts_with("~");
        let mut faults = self.general_openings().faults("", document);
        for (index, folder) in self.allow_dirs.iter().enumerate() {
            if is_relative(folder) {
                let pointer = format!("/allow_dirs/{index}");
                faults.push(document.fault(Code::BadValue, &pointer, RELATIVE));
            }
        }
        for (name, table) in &self.workspaces {
            let pointer = pointer_to("/workspaces", name);
            if is_relative(name.as_ref()) {
                faults.push(document.fault_in_key(Code::BadValue, &pointer, RELATIVE));
            }
            faults.extend(table.faults(&pointer, document));
        }
        faults
    }
}

impl Openings {
    fn faults(&self, table: &str, document: &Document) -> Vec<Diagnostic> {
        let mut faults = Vec::new();
        for (index, pattern) in self.allow_secrets.iter().enumerate() {
            if let Err(why) = Patterns::check(pattern) {
                let pointer = format!("{table}/allow_secrets/{index}");
                let message = format!("bad pattern: {why}");
                faults.push(document.fault(Code::BadPattern, &pointer, message));
            }
        }
        for (index, name) in self.env.iter().enumerate() {
            if let Err(why) = variable_name(name) {
                faults.push(document.fault(Code::BadValue, &format!("{table}/env/{index}"), why));
            }
        }
        faults
    }
}

pub(crate) fn variable_name(text: &str) -> Result<String, &'static str> {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        Ok(text.into())
    } else {
        Err("give only the variable's name, and export its value")
    }
}
