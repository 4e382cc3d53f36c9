//! Backends as data. These doc comments become the config schema's descriptions.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::process::Env;
use crate::config::Provider;
use crate::model::script::Script;
use crate::model::{Credential, Effort};
use crate::types::{Failure, HostRule, Network, SwitchOrList, Tools, suggest};

type Table = Map<String, Value>;

#[derive(Deserialize)]
struct BuiltIn {
    provider: Option<Provider>,
    #[serde(flatten)]
    settings: Table,
}

static BUILT_IN: LazyLock<indexmap::IndexMap<String, BuiltIn>> = LazyLock::new(|| {
    toml::from_str(include_str!("profiles.toml")).expect("the built-in profiles are valid")
});

/// A backend's settings. What is left out comes from the backend that `kind` names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Profile {
    /// The built-in backend that this one builds on.
    #[schemars(extend("enum" = built_in_names()))]
    pub kind: Option<String>,
    pub model: Option<String>,
    /// Opens the system prompt, before the capability's persona.
    pub persona: Option<String>,
    /// Tools that this backend never grants.
    pub forbids: Tools,
    /// The API's address. It wins over `base_url_env`.
    pub base_url: Option<String>,
    /// The variable that can hold the API's address.
    pub base_url_env: Option<String>,
    /// The variables that can hold the key, in order. Keys themselves never go in this file.
    pub key_env: Vec<String>,
    /// For an API: a program and its arguments, which prints a short-lived key. It is run again when the key expires.
    pub key_command: Vec<String>,
    /// For an API: extra request headers.
    pub headers: BTreeMap<String, String>,
    /// For `openai` and `azure`. Default: `responses` on OpenAI's own host and on `azure`, and `chat` elsewhere.
    pub api: Option<OpenAiApi>,
    /// How hard the model thinks. Unset, nothing is sent.
    pub effort: Option<Effort>,
    /// The model's context window, if it is not well known and its server does not tell it. All that is sent is made to fit.
    #[schemars(range(min = 1024))]
    pub context_tokens: Option<u64>,
    /// The most that one reply may have.
    #[schemars(range(min = 1))]
    pub max_output_tokens: Option<u64>,
    /// For `claude-code` and `agent`: the program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// For `claude-code` and `agent`: variables that the program gets. A final `*` matches any ending.
    pub pass_env: Vec<String>,
    /// For `agent`: arguments added when there is a model.
    pub model_args: Vec<String>,
    /// For `agent`: arguments added when there is an effort.
    pub effort_args: Vec<String>,
    /// For `agent`: arguments added when there is a base URL.
    pub base_url_args: Vec<String>,
    /// For `agent`: variables to set. One that comes out empty stays unset.
    pub set_env: BTreeMap<String, String>,
    /// For `agent`: files to put in its throwaway home folder, by path.
    pub files: BTreeMap<String, String>,
    /// For `agent`: its login files, relative to the home folder. Refreshed ones are copied back.
    pub login: Vec<String>,
    /// For `agent`: for a JSON file in `files`, pointers to the values to take from the user's own copy.
    pub keep_settings: BTreeMap<String, Vec<String>>,
    /// For `agent`: values that `keep_settings` does not take when there is a key, as they would override it.
    pub yield_to_key: Vec<String>,
    /// For `agent`: folders of the home folder, each with the variable that can move it. `""` is the home folder itself.
    pub moved_by: BTreeMap<String, String>,
    /// For `agent`: the hosts that it may reach besides its base URL, written as in `scope.network`. Default: true, the whole network.
    #[schemars(with = "Option<SwitchOrList<String>>")]
    pub hosts: Option<Network>,
    /// For `agent`: further absolute paths of its install.
    pub install: Vec<String>,
    /// For `agent`: where its JSON output has what. With none, all of its output is the answer.
    pub output: Option<OutputPointers>,
    /// For `agent`: what `explain` says about the tools that the program keeps.
    pub keeps: Option<String>,
}

impl Profile {
    /// The address that the user has set, in the profile or in its variable.
    pub(crate) fn given_url<'a>(&'a self, env: &'a Env) -> Option<&'a str> {
        match &self.base_url {
            Some(url) => Some(url),
            None => env.get(self.base_url_env.as_ref()?),
        }
    }

    /// The hosts to which an agent program is kept, besides its base URL. `None` if it is not.
    pub(crate) fn only_hosts(&self) -> Option<&[HostRule]> {
        match self.hosts.as_ref()? {
            Network::Closed => Some(&[]),
            Network::Hosts(hosts) => Some(hosts),
            Network::Open => None,
        }
    }

    /// The key in the first of `key_env` that is set.
    pub(crate) fn key(&self, env: &Env) -> Option<Credential> {
        self.key_env.iter().find_map(|variable| {
            Some(Credential {
                variable: variable.clone(),
                value: env.get(variable)?.into(),
            })
        })
    }

    fn from_table(table: Table) -> Profile {
        serde_json::from_value(table.into()).expect("profiles are checked when read")
    }
}

/// One of OpenAI's two APIs.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OpenAiApi {
    Responses,
    Chat,
}

/// JSON pointers, tried on each JSON value that the program prints. The last match wins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct OutputPointers {
    pub text: String,
    pub error: Option<String>,
    /// A `*` in a pointer to a count sums over a table.
    pub input_tokens: Option<String>,
    pub output_tokens: Option<String>,
    pub cached_tokens: Option<String>,
}

/// Which backend carries out a plan. Only `backend::of` looks inside.
#[derive(Clone, Debug)]
pub(crate) enum Engine {
    Api(&'static Provider),
    Replay(Arc<Script>),
    ClaudeCode,
    Agent,
}

/// A profile with all that it builds on applied.
#[derive(Clone, Debug)]
pub(crate) struct ResolvedProfile {
    pub name: String,
    pub engine: Engine,
    pub profile: Profile,
}

impl ResolvedProfile {
    /// Refuses a setting that this kind of backend would leave unused.
    pub(crate) fn check_settings(&self) -> Result<(), Failure> {
        let Self { name, profile, .. } = self;
        let is_agent = matches!(self.engine, Engine::Agent);
        if is_agent && profile.effort.is_some() && profile.effort_args.is_empty() {
            return Err(
                Failure::refused(format!("the backend `{name}` takes no effort"))
                    .hint("leave it out, or give the program's flags in `effort_args`"),
            );
        }
        if !is_agent && profile.hosts.is_some() {
            let why =
                format!("`hosts` is for an agent program, and the backend `{name}` is not one");
            return Err(
                Failure::refused(why).hint("take it out; a shell's hosts are in `scope.network`")
            );
        }
        let is_program = is_agent || matches!(self.engine, Engine::ClaudeCode);
        for (field, is_set) in [
            ("api", profile.api.is_some()),
            ("headers", !profile.headers.is_empty()),
            ("key_command", !profile.key_command.is_empty()),
        ] {
            if is_program && is_set {
                let why = format!("`{field}` is for an API, and the backend `{name}` is a program");
                return Err(Failure::refused(why).hint("use the program's own settings for it"));
            }
        }
        Ok(())
    }

    /// The same profile with scripted turns in place of its model, so its `forbids` still hold.
    /// Only as one of several does it keep its name, to tell it from the others.
    pub(crate) fn scripted(mut self, script: &Script, is_one_of_several: bool) -> ResolvedProfile {
        self.profile.model = Some("scripted".into());
        self.profile.hosts = None;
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
    pub(crate) fn names(&self) -> Vec<&str> {
        let mut names = built_in_names();
        for name in self.0.keys() {
            if !BUILT_IN.contains_key(name) {
                names.push(name);
            }
        }
        names
    }

    /// Takes `NAME` or `NAME:MODEL`.
    pub(crate) fn resolve(&self, spec: &str) -> Result<ResolvedProfile, Failure> {
        let (name, model) = spec.split_once(':').unwrap_or((spec, ""));
        let Some((layers, engine)) = self.layers(name) else {
            let unknown = Failure::refused(format!("there is no backend `{name}`"));
            return Err(unknown.hint(suggest(name, self.names())));
        };
        let mut merged = Table::new();
        let mut forbids = Tools::new();
        for layer in layers.into_iter().rev() {
            // A profile's own way to its key replaces the one that it builds on.
            if layer.contains_key("key_env") || layer.contains_key("key_command") {
                merged.retain(|field, _| field != "key_env" && field != "key_command");
            }
            merged.extend(layer.clone());
            forbids.extend(Profile::from_table(layer.clone()).forbids);
        }
        // A built-in's name still forbids what it promises to, whatever the user builds it on.
        if let Some(built_in) = BUILT_IN.get(name) {
            forbids.extend(Profile::from_table(built_in.settings.clone()).forbids);
        }
        let mut profile = Profile {
            forbids,
            ..Profile::from_table(merged)
        };
        if !model.is_empty() {
            profile.model = Some(model.into());
        }
        Ok(ResolvedProfile {
            name: spec.into(),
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
