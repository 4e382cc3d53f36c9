//! A policy file. It narrows every run, and no flag lifts it. The doc comments of [`PolicyRules`]
//! become the JSON Schema's descriptions.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::file::is_missing;
use super::source_in;
use crate::base::text::sha256;
use crate::document::{self, Document, MAX_BYTES};
use crate::types::{Code, Diagnostic, Failure, Layers, Network, Source, Tool};
use crate::workspace::{
    Patterns, PolicyPaths, Tree, View, WORKSPACE_POLICY, Workspace, repository_root,
};

pub(crate) const SYSTEM_POLICY: &str = "/etc/yori-code/policy.toml";

/// Limits on every run of yori-code, built-in capabilities included.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "yori-code policy")]
pub(crate) struct PolicyRules {
    /// Patterns of files that no model or command may read.
    pub deny: Vec<String>,
    /// Patterns of more protected paths, which are changed only with consent.
    pub protect: Vec<String>,
    /// Tools that no run gets. `SERVER.*` is all of a server's.
    pub forbids: Vec<Tool>,
    /// The only backends that may be used, by name.
    pub backends: Option<Vec<String>>,
    /// The only hosts that commands may be allowed to reach.
    pub hosts: Option<Vec<String>>,
    /// The most that one run may cost, in US dollars.
    pub max_usd: Option<f64>,
}

#[derive(Clone, Debug)]
pub(crate) struct Policy {
    /// The file as messages name it. These few bytes are never freed, so that a barrier or a cap can
    /// name the file and still be `Copy`.
    pub file: &'static str,
    pub sha256: String,
    pub rules: PolicyRules,
    /// `deny` and `protect`, as patterns of the workspace. A path matches if any list selects it.
    pub deny: Layers,
    pub protect: Layers,
}

impl Policy {
    /// The policies in `files`, and those of the workspace and the folders above it. The
    /// workspace's also holds as it is in each of `commits`.
    pub(crate) fn load_all(
        files: &[PathBuf],
        workspace: &Workspace,
        commits: &[String],
    ) -> Result<Vec<Policy>, Failure> {
        let root = workspace.root();
        let top = repository_root(root).unwrap_or(root);
        let mut policies = Vec::new();
        for file in files {
            if !is_missing(file) {
                let source = document::read_source(file, MAX_BYTES)?;
                policies.push(Policy::parse(source)?.starting_at(&[root, top], workspace));
            }
        }
        // The folders above count too, or `-C customer-data` would lift the repository's policy.
        for folder in root.ancestors() {
            let file = folder.join(WORKSPACE_POLICY);
            let name = if folder == root {
                WORKSPACE_POLICY.into()
            } else {
                file.to_string_lossy()
            };
            let place = || Ok::<_, Failure>(Workspace::at(folder, &[])?.with_env(workspace.env()));
            let mut versions = Vec::new();
            if !is_missing(&file) {
                let policy = Policy::read(&place()?.basic_view()?, &name)?;
                let broken_link =
                    || Failure::refused(format!("{name} is a link that leads nowhere"));
                versions.push(policy.ok_or_else(broken_link)?);
            }
            for commit in commits.iter().filter(|_| folder == root || folder == top) {
                let place = place()?;
                let view = View {
                    tree: Tree::of_object(&place, commit)?.with_submodules().into(),
                    ..place.basic_view()?
                };
                let name = format!("{}:{name}", &commit[..commit.floor_char_boundary(12)]);
                if let Some(policy) = Policy::read(&view, &name)?
                    && versions.iter().all(|known| known.sha256 != policy.sha256)
                {
                    versions.push(policy);
                }
            }
            for policy in versions {
                policies.push(policy.starting_at(&[folder], workspace));
            }
        }
        Ok(policies)
    }

    /// The `deny` and `protect` of the policies in these folders of the workspace, such as those of
    /// clones that lie side by side in it. Each holds inside its own folder.
    pub(crate) fn paths_below(
        workspace: &Workspace,
        folders: &[PathBuf],
    ) -> Result<Vec<PolicyPaths>, Failure> {
        let mut all = Vec::new();
        for folder in folders.iter().filter(|folder| *folder != Path::new("")) {
            let name = folder.join(WORKSPACE_POLICY);
            if is_missing(&workspace.root().join(&name)) {
                continue;
            }
            let view = Workspace::at(&workspace.root().join(folder), &[])?.basic_view()?;
            if let Some(policy) = Policy::read(&view, &name.to_string_lossy())? {
                let mut paths = policy.paths();
                paths.folder.clone_from(folder);
                all.push(paths);
            }
        }
        Ok(all)
    }

    /// The policy in a view's `.yori` folder, if there is one. Messages call it `name`.
    pub(crate) fn read(view: &View, name: &str) -> Result<Option<Policy>, Vec<Diagnostic>> {
        let source = source_in(view, WORKSPACE_POLICY, name, MAX_BYTES)?;
        source.map(Policy::parse).transpose()
    }

    pub(crate) fn parse(source: Arc<Source>) -> Result<Policy, Vec<Diagnostic>> {
        let document = Document::parse(source)?;
        let rules: PolicyRules = document.typed()?;
        let faults = rules.faults(&document);
        if !faults.is_empty() {
            return Err(faults);
        }
        Ok(Policy {
            file: document.source.name.clone().leak(),
            sha256: sha256(&document.source.text),
            deny: vec![rules.deny.clone()],
            protect: vec![rules.protect.clone()],
            rules,
        })
    }

    /// Takes the patterns to start at each of these folders, which are the workspace or above it.
    fn starting_at(mut self, folders: &[&Path], workspace: &Workspace) -> Policy {
        let in_workspace = |patterns: &[String]| {
            let mut layers = Layers::new();
            for folder in folders {
                let way_down = workspace
                    .root()
                    .strip_prefix(folder)
                    .expect("the folder is above");
                layers.push(Patterns::seen_from(&workspace.rooted(patterns), way_down));
            }
            layers.retain(|layer| !layer.is_empty());
            layers.dedup();
            layers
        };
        self.deny = in_workspace(&self.rules.deny);
        self.protect = in_workspace(&self.rules.protect);
        self
    }

    /// All that it lets commands reach.
    pub(crate) fn network(&self) -> Network {
        match &self.rules.hosts {
            Some(hosts) => Network::of_hosts(hosts.iter().flat_map(|host| host.parse()).collect()),
            None => Network::Open,
        }
    }

    pub(crate) fn paths(&self) -> PolicyPaths {
        let paths = PolicyPaths::new(self.file, &self.deny, &self.protect);
        let mut paths = paths.expect("the patterns were checked");
        paths.denies_git = !self.rules.deny.is_empty();
        paths
    }
}

impl PolicyRules {
    fn faults(&self, document: &Document) -> Vec<Diagnostic> {
        let check = |pattern: &str| Patterns::ignoring_case(&[pattern]).map(drop);
        let mut faults = document.bad_patterns("/deny", check);
        faults.extend(document.bad_patterns("/protect", check));
        faults.extend(document.bad_hosts("/hosts"));
        for (pointer, name) in document.strings("/backends") {
            if name.is_empty() || name.contains([':', ',', '=', ' ']) {
                let message = "this must be one backend's name, with no model";
                faults.push(document.fault(Code::BadValue, &pointer, message));
            }
        }
        if self.max_usd.is_some_and(|usd| usd <= 0.0) {
            faults.push(document.fault(Code::BadValue, "/max_usd", "this must be more than 0"));
        }
        faults
    }
}
