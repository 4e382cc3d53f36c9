//! The machine and the user's settings as one value, so that no lower module looks them up.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::diagnostic::{Code, Diagnostic};
use crate::document::{self, Document, pointer_to};
use crate::model::{Price, Prices};
use crate::outcome::Failure;
use crate::plan::{Profile, Profiles, built_in_names};
use crate::process::Env;
use crate::retention::Retention;
use crate::sandbox::Sandbox;
use crate::store::Store;
use crate::workspace::Workspace;

/// The user's settings for yori-code.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "yori-code config")]
pub struct Config {
    /// The default backend, as NAME or NAME:MODEL. `--backend` and YORI_BACKEND win over it.
    pub backend: Option<String>,
    /// Profiles by name. One with a built-in's name changes that built-in.
    #[schemars(with = "BTreeMap<String, Profile>")]
    pub backends: BTreeMap<String, serde_json::Map<String, serde_json::Value>>,
    /// By model id.
    pub prices: BTreeMap<String, Price>,
    pub store: Retention,
}

impl Config {
    /// A missing file is an empty one.
    pub fn load(path: &Path) -> Result<Config, Vec<Diagnostic>> {
        if !path.exists() {
            return Ok(Config::default());
        }
        let document = Document::parse(document::read_source(path, document::MAX_BYTES)?)?;
        let config: Config = document.typed()?;
        let mut faults = Vec::new();
        for (name, profile) in &config.backends {
            let fault =
                |code, message: &str| document.fault_in_key(code, &pointer_to("/backends", name), message);
            if name.contains([':', ',', '=', ' ']) {
                faults.push(fault(Code::BadValue, "a backend's name cannot hold `:`, `,`, `=` or a space"));
            } else if !profile.contains_key("kind") && !built_in_names().contains(&name.as_str()) {
                let help = format!("set it to one of: {}", built_in_names().join(", "));
                faults.push(fault(Code::MissingField, "this backend has no `kind`").help(help));
            }
        }
        let profiles = Profiles(config.backends.clone());
        for spec in config
            .backend
            .iter()
            .flat_map(|specs| specs.split(','))
            .filter(|_| faults.is_empty())
            .collect::<Vec<_>>()
        {
            if let Err(failure) = profiles.resolve(spec.trim()) {
                faults.push(
                    document
                        .fault(Code::BadValue, "/backend", failure.message)
                        .help(failure.hint.unwrap_or_default()),
                );
            }
        }
        if faults.is_empty() { Ok(config) } else { Err(faults) }
    }
}

pub struct Host {
    pub env: Env,
    /// This program, which agents start as their relay to the gate.
    pub program: PathBuf,
    pub workspace: Workspace,
    /// `None` if there is no home folder to keep it in.
    pub state: Option<PathBuf>,
    pub default_backend: String,
    pub profiles: Profiles,
    pub prices: Prices,
    pub retention: Retention,
    sandbox: OnceLock<Result<Sandbox, Failure>>,
}

impl Host {
    pub fn new(
        env: Env,
        program: PathBuf,
        workspace: Workspace,
        state: Option<PathBuf>,
        config: Config,
    ) -> Host {
        Host {
            default_backend: env.get("YORI_BACKEND").or(config.backend.as_deref()).unwrap_or("gemini").into(),
            env,
            program,
            workspace,
            state,
            profiles: Profiles(config.backends),
            prices: Prices::with(config.prices),
            retention: config.store,
            sandbox: OnceLock::new(),
        }
    }

    pub fn sandbox(&self) -> Result<&Sandbox, Failure> {
        self.sandbox.get_or_init(|| Sandbox::find(&self.env)).as_ref().map_err(Failure::clone)
    }

    pub fn store(&self) -> Result<Store, Failure> {
        let state = self
            .state
            .as_ref()
            .ok_or_else(|| Failure::refused("there is no state folder").hint("set HOME or XDG_STATE_HOME"))?;
        Ok(Store::of_workspace(state, self.workspace.root()))
    }

    /// The values that must never be printed or recorded.
    pub fn keys(&self) -> Vec<String> {
        let variables =
            self.profiles.0.values().filter_map(|profile| profile.get("key_env")?.as_array()).flatten();
        let custom = variables.filter_map(|variable| self.env.get(variable.as_str()?)).map(String::from);
        custom.chain(self.env.credentials()).collect()
    }
}
