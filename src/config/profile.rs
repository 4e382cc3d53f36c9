//! A backend's settings. These doc comments become the config schema's descriptions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::process::Env;
use crate::config::built_in_names;
use crate::model::{Cloud, Credential, Effort};
use crate::types::{HostRule, Network, Tools};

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
    #[serde(flatten)]
    pub for_api: ApiSettings,
    #[serde(flatten)]
    pub for_agent: AgentSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ApiSettings {
    /// For an API: a program and its arguments, which prints a short-lived key. It is run again when the key expires.
    pub key_command: Vec<String>,
    /// For an API: the cloud whose usual login is used when there is no key.
    pub cloud_login: Option<Cloud>,
    /// For an API: the variable that can hold extra request headers, one `name: value` on each line.
    pub headers_env: Option<String>,
    /// For an API: extra request headers. They win over those in `headers_env`.
    pub headers: BTreeMap<String, String>,
    /// For `openai` and `azure`. Default: `responses` on OpenAI's own host and on `azure`, and `chat` elsewhere.
    pub api: Option<OpenAiApi>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct AgentSettings {
    /// For `agent`: arguments added when there is a model.
    pub model_args: Vec<String>,
    /// For `agent`: arguments added when there is an effort.
    pub effort_args: Vec<String>,
    /// For `agent`: arguments added when there is a base URL.
    pub base_url_args: Vec<String>,
    /// For `agent`: what else changes when there is a base URL.
    pub with_base_url: WithBaseUrl,
    /// For `agent`: what it gets on stdin in place of the prompt, which it then reads from `{prompt_file}`.
    pub stdin: Option<String>,
    /// For `agent`: variables to set. One that comes out empty stays unset.
    pub set_env: BTreeMap<String, String>,
    /// For `agent`: files to put in its throwaway home folder, by path.
    pub files: BTreeMap<String, String>,
    /// For `agent`: its login files, relative to the home folder. Refreshed ones are copied back.
    pub login: Vec<String>,
    /// For `agent`: for a JSON file of the home folder, pointers to the values to take from the user's own copy.
    pub keep_settings: BTreeMap<String, Vec<String>>,
    /// For `agent`: values that `keep_settings` does not take when there is a key, as they would override it.
    pub yield_to_key: Vec<String>,
    /// For `agent`: folders of the home folder, each with the variable that can move it. `""` is the home folder itself.
    pub moved_by: BTreeMap<String, String>,
    /// For `agent`: the hosts that it may reach besides its base URL, written as in `scope.network`. Default: true, the whole network.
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
        match self.for_agent.hosts.as_ref()? {
            Network::Closed | Network::OnRequest => Some(&[]),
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

    /// The user's extra request headers. A later one replaces an earlier one of the same name.
    pub(crate) fn headers(&self, env: &Env) -> Vec<(String, String)> {
        let variable = self.for_api.headers_env.as_ref();
        let lines = variable.and_then(|name| env.get(name)).unwrap_or_default();
        let mut headers = headers_in(lines);
        headers.extend(self.for_api.headers.clone());
        headers
    }
}

/// The headers of a variable that has one `name: value` on each line.
pub(super) fn headers_in(lines: &str) -> Vec<(String, String)> {
    let pairs = lines.lines().filter_map(|line| line.split_once(':'));
    pairs
        .map(|(name, value)| (name.trim().into(), value.trim().into()))
        .collect()
}

/// The settings of an agent program that is pointed at a server other than its maker's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WithBaseUrl {
    /// The model, if none is named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// It replaces `model_args`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_args: Option<Vec<String>>,
    /// It adds to `set_env`.
    pub set_env: BTreeMap<String, String>,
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
/// A word before the first `/` keeps a pointer to the values that have that `type`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct OutputPointers {
    pub text: String,
    pub error: Option<String>,
    /// A `*` in a pointer to a count sums over a table, and ` + ` adds pointers.
    pub input_tokens: Option<String>,
    pub output_tokens: Option<String>,
    pub cached_tokens: Option<String>,
    /// The program prints counts for each request, so all matches are added up.
    #[serde(default)]
    pub counts_each_request: bool,
}
