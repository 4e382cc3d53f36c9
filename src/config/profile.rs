//! Backends as data. These doc comments become the config schema's descriptions.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::model::Wire;
use crate::types::{Failure, Tools, suggest};

type Table = Map<String, Value>;

static BUILT_IN: LazyLock<indexmap::IndexMap<String, Table>> = LazyLock::new(|| {
    toml::from_str(include_str!("profiles.toml")).expect("the built-in profiles are valid")
});

/// A backend's settings. What is left out comes from the backend that `kind` names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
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
    /// The model's context window. Input is split to fit it.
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
    /// For `agent`: folders of the home folder, each with the variable that can move it.
    pub moved_by: BTreeMap<String, String>,
    /// For `agent`: further absolute paths of its install.
    pub install: Vec<String>,
    /// For `agent`: where its JSON output has what. With none, all of its output is the answer.
    pub output: Option<OutputPointers>,
    /// For `agent`: what `explain` says about the tools that the program keeps.
    pub keeps: Option<String>,
}

/// JSON pointers, tried on each JSON value that the program prints. The last match wins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OutputPointers {
    pub text: String,
    pub error: Option<String>,
    /// A `*` in a pointer to a count sums over a table.
    pub input_tokens: Option<String>,
    pub output_tokens: Option<String>,
    pub cached_tokens: Option<String>,
}

/// What carries out a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    Loop(Wire),
    Replay,
    ClaudeCode,
    Agent,
}

/// A profile with all that it builds on applied.
#[derive(Clone, Debug, PartialEq)]
pub struct Backend {
    pub name: String,
    pub engine: Engine,
    pub profile: Profile,
}

impl Backend {
    /// The same profile with scripted turns in place of its model, so its `forbids` still hold.
    /// Only in a panel does it keep its name, to tell it from the others.
    pub fn scripted(mut self, in_panel: bool) -> Backend {
        self.profile.model = Some("scripted".into());
        Backend {
            name: if in_panel { self.name } else { "replay".into() },
            engine: Engine::Replay,
            ..self
        }
    }
}

pub fn built_in_names() -> Vec<&'static str> {
    BUILT_IN.keys().map(String::as_str).collect()
}

/// The built-in profiles and the user's, which the config's schema has checked.
#[derive(Clone, Debug, Default)]
pub struct Profiles(pub BTreeMap<String, Table>);

impl Profiles {
    pub fn names(&self) -> Vec<&str> {
        let own = self
            .0
            .keys()
            .map(String::as_str)
            .filter(|name| !BUILT_IN.contains_key(*name));
        built_in_names().into_iter().chain(own).collect()
    }

    /// Takes `NAME` or `NAME:MODEL`.
    pub fn resolve(&self, spec: &str) -> Result<Backend, Failure> {
        let (name, model) = spec
            .split_once(':')
            .map_or((spec, None), |(name, model)| (name, Some(model)));
        let kind_of = |table: &Table| table.get("kind").and_then(Value::as_str).map(String::from);
        let mut layers: Vec<&Table> = self.0.get(name).into_iter().collect();
        let mut root = layers
            .first()
            .and_then(|own| kind_of(own))
            .unwrap_or(name.into());
        while let Some(table) = BUILT_IN.get(&root) {
            layers.push(table);
            let Some(kind) = kind_of(table) else { break };
            root = kind;
        }
        let engine = match root.as_str() {
            "gemini" => Engine::Loop(Wire::Gemini),
            "sdk" => Engine::Loop(Wire::Anthropic),
            "openai" => Engine::Loop(Wire::Openai),
            "ollama" => Engine::Loop(Wire::Ollama),
            "claude-code" => Engine::ClaudeCode,
            "agent" => Engine::Agent,
            _ => {
                return Err(Failure::refused(format!("there is no backend `{name}`"))
                    .hint(suggest(name, self.names())));
            }
        };
        let typed = |table: Table| {
            serde_json::from_value::<Profile>(table.into()).expect("profiles are checked when read")
        };
        let mut profile = typed(
            layers
                .iter()
                .rev()
                .flat_map(|layer| (*layer).clone())
                .collect(),
        );
        // A built-in's name keeps its promise, whatever the user builds it on.
        let all = layers.into_iter().chain(BUILT_IN.get(name));
        profile.forbids = all.flat_map(|layer| typed(layer.clone()).forbids).collect();
        profile.model = model
            .filter(|model| !model.is_empty())
            .map(String::from)
            .or(profile.model);
        Ok(Backend {
            name: spec.into(),
            engine,
            profile,
        })
    }
}
