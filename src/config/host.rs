//! The machine and the user's settings as one value, so that no lower module looks them up.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde_json::Value;

use super::openings::Openings;
use super::profile::headers_in;
use crate::base::json::{items, plain};
use crate::base::process::Env;
use crate::config::{BackendSpec, Config, Policy, Prices, Profiles, Server};
use crate::sandbox::{Sandbox, WallChoice};
use crate::state::retention::Retention;
use crate::state::store::Store;
use crate::types::Failure;
use crate::workspace::secrets::{
    is_in_cloud_folder, is_secret_name, is_secret_path, is_secret_variable,
};
use crate::workspace::{Encodings, Workspace, real_path};

pub(crate) struct Host {
    pub env: Env,
    /// This program, which agents start as their relay to the gate.
    pub program: PathBuf,
    pub workspace: Workspace,
    /// `None` if there is no home folder to keep it in.
    pub state: Option<PathBuf>,
    pub default_backends: Vec<BackendSpec>,
    pub profiles: Profiles,
    pub servers: BTreeMap<String, Server>,
    pub prices: Prices,
    pub retention: Retention,
    /// The config's additions to `scope.deny`.
    pub deny: Vec<String>,
    /// Where the machine's policy and the user's would be.
    pub policy_files: Vec<PathBuf>,
    /// The config's patterns, each with the name of an encoding.
    encodings: Vec<(String, String)>,
    /// What the config opens for this workspace.
    pub openings: Openings,
    pub wall_choice: Option<WallChoice>,
    sandbox: OnceLock<Result<Sandbox, Failure>>,
}

impl Host {
    pub(crate) fn new(
        env: Env,
        program: PathBuf,
        workspace: Workspace,
        state: Option<PathBuf>,
        config: Config,
    ) -> Host {
        let default = env.get("YORI_BACKEND").or(config.backend.as_deref());
        Host {
            openings: config.openings(workspace.root(), &env),
            wall_choice: config.sandbox,
            default_backends: BackendSpec::list(default.unwrap_or("gemini")),
            env,
            program,
            workspace,
            state,
            profiles: Profiles(config.backends),
            servers: config.servers,
            prices: Prices::with(config.prices),
            retention: config.store,
            deny: config.deny,
            policy_files: Vec::new(),
            encodings: config.encodings.into_iter().collect(),
            sandbox: OnceLock::new(),
        }
    }

    pub(crate) fn sandbox(&self) -> Result<&Sandbox, Failure> {
        self.sandbox
            .get_or_init(|| Sandbox::find(self.workspace.env(), &self.program, self.wall_choice))
            .as_ref()
            .map_err(Failure::clone)
    }

    /// What keeps a folder from being put in a model's reach, if anything does.
    pub(crate) fn why_not_readable(
        &self,
        folder: &Path,
        allows_secrets: bool,
    ) -> Option<&'static str> {
        let own_folders = self.workspace.own_folders();
        let is_own = own_folders.iter().any(|own| folder.starts_with(own));
        let holds_secrets = is_secret_path(folder, true) || is_in_cloud_folder(folder);
        let home = self.env.home();
        if home.is_some_and(|home| real_path(&home).starts_with(folder)) {
            Some("holds your home folder")
        } else if is_own || (holds_secrets && !allows_secrets) {
            Some("is inside a folder of secrets or of yori-code's own files")
        } else {
            None
        }
    }

    /// The config's encodings and then these, which so win over them.
    pub(crate) fn encodings(&self, given: &[(String, String)]) -> Result<Encodings, Failure> {
        let mut declared = [&self.encodings, given].concat();
        for (pattern, _) in &mut declared {
            *pattern = self
                .workspace
                .rooted(std::slice::from_ref(pattern))
                .concat();
        }
        Encodings::new(&declared).map_err(Failure::refused)
    }

    /// The policies as they are now. The workspace's also holds as it is in each of `commits`.
    pub(crate) fn policies(&self, commits: &[String]) -> Result<Vec<Policy>, Failure> {
        Policy::load_all(&self.policy_files, &self.workspace, commits)
    }

    pub(crate) fn store(&self) -> Result<Store, Failure> {
        let state = self.state.as_ref().ok_or_else(|| {
            Failure::refused("there is no state folder").hint("set HOME or XDG_STATE_HOME")
        })?;
        Ok(Store::of_workspace(state, self.workspace.root()))
    }

    /// The values of the user's key variables.
    pub(crate) fn keys(&self) -> Vec<String> {
        let mut keys = Vec::new();
        let mut headers = Vec::new();
        for profile in self.profiles.0.values() {
            for variable in profile.get("key_env").map(items).unwrap_or_default() {
                if let Some(key) = variable.as_str().and_then(|name| self.env.get(name)) {
                    keys.push(key.to_owned());
                }
            }
            let own = profile.get("headers").and_then(Value::as_object);
            for (name, value) in own.into_iter().flatten() {
                headers.push((name.clone(), plain(value)));
            }
        }
        for (_, lines) in self
            .env
            .iter()
            .filter(|(name, _)| name.ends_with("_HEADERS"))
        {
            headers.extend(headers_in(lines));
        }
        for server in self.servers.values() {
            // A server that lacks a variable is not called, and says so then.
            headers.extend(server.filled_headers(&self.env).unwrap_or_default());
            keys.extend(server.key(&self.env).map(String::from));
            for (name, value) in &server.set_env {
                if is_secret_variable(name, value) {
                    keys.push(value.clone());
                }
            }
        }
        for (_, value) in headers.iter().filter(|(name, _)| is_secret_name(name)) {
            // A scheme such as `Bearer` may stand before the key.
            keys.extend(value.split_whitespace().last().map(String::from));
        }
        for (name, value) in self.env.iter() {
            // `PWD` is a folder, and git's `GIT_CONFIG_KEY_0` the name of a setting.
            if is_secret_variable(name, value) && name != "PWD" && !name.starts_with("GIT_CONFIG_")
            {
                keys.push(value.trim().to_owned());
            }
            // A connection string has its password among other settings.
            for (name, value) in value.split(';').filter_map(|part| part.split_once('=')) {
                if name.chars().all(char::is_alphabetic) && is_secret_variable(name, value) {
                    keys.push(value.to_owned());
                }
            }
        }
        keys
    }
}
