//! The user's MCP servers. These doc comments become the config schema's descriptions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::process::Env;
use crate::document::{Document, pointer_to};
use crate::types::{Code, Diagnostic, Tool};

/// An MCP server whose tools a contract can name as SERVER.TOOL. It has a `command` or a `url`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Server {
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// For `command`: the variables that it gets besides PATH. A final `*` matches any ending.
    pub pass_env: Vec<String>,
    /// For `command`: variables to set. Keys never go in this file.
    pub set_env: BTreeMap<String, String>,
    /// The address of a server that speaks streamable HTTP.
    pub url: Option<String>,
    /// For `url`: the variable that holds the bearer token, or several to try in order.
    pub key_env: Option<Variables>,
    /// The tools that change nothing. Any other needs `reversible = false` and `--yes`.
    pub read_only: Vec<String>,
    /// How long it may take to start, and to answer a call.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub timeout_seconds: u64,
}

/// A variable's name, or a list of names.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Variables {
    One(String),
    Several(Vec<String>),
}

impl Default for Server {
    fn default() -> Server {
        Server {
            command: Vec::new(),
            pass_env: Vec::new(),
            set_env: BTreeMap::new(),
            url: None,
            key_env: None,
            read_only: Vec::new(),
            timeout_seconds: 60,
        }
    }
}

impl Server {
    pub(crate) fn is_read_only(&self, tool: &Tool) -> bool {
        self.read_only.iter().any(|name| name == tool.short_name())
    }

    /// The scheme, host and port of `url`. Its other parts can hold a key.
    pub(crate) fn origin(&self) -> Option<String> {
        let url = reqwest::Url::parse(self.url.as_ref()?).ok()?;
        Some(url.origin().ascii_serialization())
    }

    pub(crate) fn key_variables(&self) -> &[String] {
        match &self.key_env {
            Some(Variables::One(name)) => std::slice::from_ref(name),
            Some(Variables::Several(names)) => names,
            None => &[],
        }
    }

    /// The value of the first of `key_env` that is set.
    pub(crate) fn key<'a>(&self, env: &'a Env) -> Option<&'a str> {
        self.key_variables().iter().find_map(|name| env.get(name))
    }

    /// What the schema cannot say. `document` is the config file that defines it under `name`.
    pub(super) fn faults(&self, name: &str, document: &Document) -> Vec<Diagnostic> {
        let table = pointer_to("/servers", name);
        let mut faults = Vec::new();
        if Tool::parse(&format!("{name}.*"))
            .as_ref()
            .and_then(Tool::server)
            != Some(name)
        {
            let message =
                "a server's name has letters, digits, `-` and `_`, and starts with a letter";
            faults.push(document.fault_in_key(Code::BadValue, &table, message));
        }
        let has_command = !self.command.is_empty();
        if has_command == self.url.is_some() {
            let message = "a server needs either `command` or `url`";
            faults.push(document.fault_in_key(Code::BadValue, &table, message));
            return faults;
        }
        let mut report = |field: &str, message: &str| {
            faults.push(document.fault(Code::BadValue, &pointer_to(&table, field), message));
        };
        if let Some(url) = &self.url {
            if !reqwest::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
                report("url", "this is not an http or https address");
            }
            if !self.pass_env.is_empty() {
                report("pass_env", "a server at a `url` gets its key by `key_env`");
            }
            if !self.set_env.is_empty() {
                report("set_env", "a server at a `url` has no variables");
            }
        } else if self.key_env.is_some() {
            report("key_env", "a `command` gets its key by `pass_env`");
        }
        if self.read_only.iter().any(|tool| tool.contains('*')) {
            report("read_only", "name each tool, since a server can add more");
        }
        faults
    }
}
