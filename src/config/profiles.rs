//! The built-in profiles and the user's, and how one builds on another.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::config::{BackendSpec, Profile, Provider};
use crate::model::script::Script;
use crate::types::{Failure, Tools, suggest};

/// The fields that say where a key comes from.
const KEY_FIELDS: [&str; 3] = ["key_env", "key_command", "cloud_login"];

type Table = Map<String, Value>;

#[derive(Deserialize)]
struct BuiltIn {
    provider: Option<Provider>,
    #[serde(flatten)]
    settings: Table,
}

static BUILT_IN: LazyLock<IndexMap<String, BuiltIn>> = LazyLock::new(|| {
    toml::from_str(include_str!("profiles.toml")).expect("the built-in profiles are valid")
});

/// Which backend carries out a plan. Only `backend::for_engine` looks inside.
#[derive(Clone, Debug)]
pub(crate) enum Engine {
    Api(&'static Provider),
    Replay(Arc<Script>),
    ClaudeCode,
    Agent,
    /// For a workflow's command.
    NoModel,
}

/// A profile with all that it builds on applied.
#[derive(Clone, Debug)]
pub(crate) struct ResolvedProfile {
    /// What reports call it, which has the model if the user named one.
    pub name: String,
    /// Its name in the config.
    pub profile_name: String,
    pub engine: Engine,
    pub profile: Profile,
}

impl ResolvedProfile {
    /// Refuses a setting that this kind of backend would leave unused.
    pub(crate) fn check_settings(&self) -> Result<(), Failure> {
        let Self { name, profile, .. } = self;
        let is_agent = matches!(self.engine, Engine::Agent);
        if is_agent && profile.effort.is_some() && profile.for_agent.effort_args.is_empty() {
            return Err(
                Failure::refused(format!("the backend `{name}` takes no effort"))
                    .hint("leave it out, or give the program's flags in `effort_args`"),
            );
        }
        if !is_agent && profile.for_agent.hosts.is_some() {
            let why =
                format!("`hosts` is for an agent program, and the backend `{name}` is not one");
            return Err(
                Failure::refused(why).hint("take it out; a shell's hosts are in `scope.network`")
            );
        }
        let is_program = is_agent || matches!(self.engine, Engine::ClaudeCode);
        for (field, is_set) in [
            ("api", profile.for_api.api.is_some()),
            ("headers", !profile.for_api.headers.is_empty()),
            ("headers_env", profile.for_api.headers_env.is_some()),
            ("cloud_login", profile.for_api.cloud_login.is_some()),
            ("key_command", !profile.for_api.key_command.is_empty()),
        ] {
            if is_program && is_set {
                let why = format!("`{field}` is for an API, and the backend `{name}` is a program");
                return Err(Failure::refused(why).hint("use the program's own settings for it"));
            }
        }
        Ok(())
    }

    /// What a workflow's command runs under: no model, and the bans of the backends in `name`.
    pub(crate) fn without_model(name: String, forbids: Tools) -> ResolvedProfile {
        let profile = Profile {
            forbids,
            ..Profile::default()
        };
        ResolvedProfile {
            name,
            profile_name: String::new(),
            engine: Engine::NoModel,
            profile,
        }
    }

    /// The same profile with scripted turns in place of its model, so its `forbids` still hold.
    /// It is called `replay`, unless it is one of several, which reports must tell apart.
    pub(crate) fn scripted(mut self, script: &Script, is_one_of_several: bool) -> ResolvedProfile {
        self.profile.model = Some("scripted".into());
        self.profile.for_agent.hosts = None;
        self.engine = Engine::Replay(Arc::new(script.clone()));
        if !is_one_of_several {
            self.name = "replay".into();
        }
        self
    }
}

pub(crate) fn built_in_names() -> Vec<&'static str> {
    BUILT_IN.keys().map(String::as_str).collect()
}

/// The built-in profiles and the user's, which the config's schema has checked.
#[derive(Clone, Debug, Default)]
pub(crate) struct Profiles(pub BTreeMap<String, Table>);

impl Profiles {
    /// Each profile, with its own model.
    pub(crate) fn specs(&self) -> Vec<BackendSpec> {
        let mut names = IndexSet::<_>::from_iter(BUILT_IN.keys());
        names.extend(self.0.keys());
        names.iter().map(|name| name.as_str().into()).collect()
    }

    pub(crate) fn resolve(&self, spec: &BackendSpec) -> Result<ResolvedProfile, Failure> {
        let name = &spec.name;
        let Some((layers, engine)) = self.layers(name) else {
            let unknown = Failure::refused(format!("there is no backend `{name}`"));
            return Err(unknown.hint(suggest(
                name,
                self.specs().into_iter().map(|spec| spec.name),
            )));
        };
        let mut merged = Table::new();
        let mut forbids = Tools::new();
        for layer in layers.into_iter().rev() {
            // A profile's own way to its key replaces the one that it builds on.
            if KEY_FIELDS.iter().any(|field| layer.contains_key(*field)) {
                // The variable of headers goes too, since a gateway's key is often in it.
                merged.retain(|field, _| {
                    !KEY_FIELDS.contains(&field.as_str()) && field != "headers_env"
                });
            }
            merged.extend(layer.clone());
            forbids.extend(typed(layer.clone()).forbids);
        }
        // A built-in's name still forbids what it promises to, whatever the user builds it on.
        if let Some(built_in) = BUILT_IN.get(name) {
            forbids.extend(typed(built_in.settings.clone()).forbids);
        }
        let mut profile = Profile {
            forbids,
            ..typed(merged)
        };
        profile.model = spec.model.clone().or(profile.model);
        Ok(ResolvedProfile {
            name: spec.to_string(),
            profile_name: name.clone(),
            engine,
            profile,
        })
    }

    /// A profile's own table and those that it builds on, nearest first, with their engine.
    fn layers(&self, name: &str) -> Option<(Vec<&Table>, Engine)> {
        let own = self.0.get(name);
        let mut layers = Vec::from_iter(own);
        let mut kind = own.and_then(kind_of).unwrap_or(name);
        let mut provider = None;
        loop {
            let built_in = BUILT_IN.get(kind)?;
            layers.push(&built_in.settings);
            provider = provider.or(built_in.provider.as_ref());
            match kind_of(&built_in.settings) {
                Some(base) => kind = base,
                None => break,
            }
        }
        let engine = match kind {
            "claude-code" => Engine::ClaudeCode,
            "agent" => Engine::Agent,
            _ => Engine::Api(provider?),
        };
        Some((layers, engine))
    }
}

fn kind_of(table: &Table) -> Option<&str> {
    table.get("kind")?.as_str()
}

fn typed(table: Table) -> Profile {
    serde_json::from_value(table.into()).expect("profiles are checked when read")
}
