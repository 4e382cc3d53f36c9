//! The user's config file. These doc comments become the JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::openings::Openings;
use crate::config::{BackendSpec, Price, Profile, Profiles, Server, built_in_names};
use crate::document::{Document, pointer_to};
use crate::sandbox::WallChoice;
use crate::state::retention::Retention;
use crate::types::{Code, Diagnostic};
use crate::workspace::{Encodings, Patterns};

const SYSTEM_CONFIG: &str = "/etc/yori-code/config.toml";

/// The user's settings for yori-code.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "yori-code config")]
pub(crate) struct Config {
    /// The default backend, as NAME or NAME:MODEL. `--backend` and YORI_BACKEND win over it.
    pub backend: Option<String>,
    /// Profiles by name. One with a built-in's name changes that built-in.
    #[schemars(with = "BTreeMap<String, Profile>")]
    pub backends: BTreeMap<String, serde_json::Map<String, serde_json::Value>>,
    /// MCP servers by name. A contract names their tools as SERVER.TOOL.
    pub servers: BTreeMap<String, Server>,
    /// By model id.
    pub prices: BTreeMap<String, Price>,
    pub store: Retention,
    /// Patterns that are added to every contract's `scope.deny`.
    pub deny: Vec<String>,
    /// The names of encodings by pattern, such as `"*.py" = "shift_jis"`. The last match holds.
    pub encodings: IndexMap<String, String>,
    /// On Linux, the only sandbox to use. YORI_SANDBOX wins over it.
    pub sandbox: Option<WallChoice>,
    #[serde(flatten)]
    pub openings: Openings,
    /// More `allow_dirs`, `allow_secrets` and `env`, by the path of a workspace or of its repository.
    pub workspaces: BTreeMap<String, Openings>,
}

impl Config {
    /// The user's file over the machine's. A missing file is an empty one.
    pub(crate) fn load(path: &Path) -> Result<Config, Vec<Diagnostic>> {
        Config::read(path, Config::load_system()?, true)
    }

    /// For the command that replaces the default backend, which may be one that is gone.
    pub(crate) fn load_with_any_default(path: &Path) -> Result<Config, Vec<Diagnostic>> {
        Config::read(path, Config::load_system()?, false)
    }

    pub(crate) fn load_system() -> Result<Config, Vec<Diagnostic>> {
        Config::read(SYSTEM_CONFIG.as_ref(), Config::default(), true)
    }

    fn read(path: &Path, machine: Config, checks_default: bool) -> Result<Config, Vec<Diagnostic>> {
        if is_missing(path) {
            return Ok(machine);
        }
        let document = Document::read(path)?;
        let mut config: Config = document.typed()?;
        let mut faults = config.faults_in_openings(&document);
        for (name, profile) in &config.backends {
            let pointer = pointer_to("/backends", name);
            faults.extend(document.bad_hosts(&format!("{pointer}/hosts")));
            let fault = |code, message: &str| document.fault_in_key(code, &pointer, message);
            if name.contains([':', ',', '=', ' ']) {
                faults.push(fault(
                    Code::BadValue,
                    "a backend's name cannot hold `:`, `,`, `=` or a space",
                ));
            } else if !profile.contains_key("kind") && !built_in_names().contains(&name.as_str()) {
                let help = format!("set it to one of: {}", built_in_names().join(", "));
                faults.push(fault(Code::MissingField, "this backend has no `kind`").help(help));
            }
        }
        faults.extend(document.bad_patterns("/deny", Patterns::check));
        for declared in config.encodings.clone() {
            if let Err(why) = Encodings::new([&declared]) {
                faults.push(document.fault(
                    Code::BadValue,
                    &pointer_to("/encodings", &declared.0),
                    why,
                ));
            }
        }
        for (name, server) in &config.servers {
            faults.extend(server.faults(name, &document));
        }
        let own_default = config.backend.clone();
        if path == SYSTEM_CONFIG {
            faults.extend(personal_settings(&document));
        } else {
            faults.extend(config.take_in(machine, &document));
        }
        if faults.is_empty()
            && checks_default
            && let Some(specs) = own_default
        {
            let profiles = Profiles(config.backends.clone());
            for spec in BackendSpec::list(&specs) {
                if let Err(failure) = profiles.resolve(&spec) {
                    let fault = document.fault(Code::BadValue, "/backend", failure.message);
                    let others = failure.hint.unwrap_or_default();
                    faults.push(fault.help(format!("`yori-code init` saves another; {others}")));
                }
            }
        }
        if faults.is_empty() {
            Ok(config)
        } else {
            Err(faults)
        }
    }

    /// Adds the machine's settings. Gives a fault for each that the user's file defines again.
    fn take_in(&mut self, machine: Config, document: &Document) -> Vec<Diagnostic> {
        let mut faults = Vec::new();
        for (table, names) in [
            ("backends", Vec::from_iter(machine.backends.keys())),
            ("servers", Vec::from_iter(machine.servers.keys())),
            ("prices", Vec::from_iter(machine.prices.keys())),
        ] {
            for name in names
                .into_iter()
                .filter(|name| document.value[table].get(name).is_some())
            {
                let pointer = pointer_to(&format!("/{table}"), name);
                let message =
                    format!("{SYSTEM_CONFIG} defines `{name}`, and your config cannot change it");
                faults.push(document.fault_in_key(Code::NameCollision, &pointer, message));
            }
        }
        self.backend = self.backend.take().or(machine.backend);
        self.backends.extend(machine.backends);
        self.servers.extend(machine.servers);
        self.prices.extend(machine.prices);
        faults
    }
}

/// A fault for each setting that the machine's config cannot give.
fn personal_settings(document: &Document) -> Vec<Diagnostic> {
    const SHARED: [&str; 4] = ["backend", "backends", "servers", "prices"];
    let mut faults = Vec::new();
    for (key, _) in document.value.as_object().into_iter().flatten() {
        if !SHARED.contains(&key.as_str()) {
            let message = format!("the machine's config can set only {}", SHARED.join(", "));
            let fault = document.fault_in_key(Code::UnknownField, &pointer_to("", key), message);
            faults.push(fault.help("limits for every run go in policy.toml beside it"));
        }
    }
    faults
}

/// A file behind a broken link, or in a folder that may not be read, is not missing: its rules
/// would be lost.
pub(super) fn is_missing(path: &Path) -> bool {
    let looked_up = path.symlink_metadata().map_err(|error| error.kind());
    matches!(
        looked_up,
        Err(ErrorKind::NotFound | ErrorKind::NotADirectory)
    )
}
