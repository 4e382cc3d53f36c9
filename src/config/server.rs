//! The user's MCP servers. These doc comments become the config schema's descriptions.

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::process::Env;
use crate::config::base_url;
use crate::document::{Document, pointer_to};
use crate::model::header_map;
use crate::types::{Code, Diagnostic, Failure, Tool};

/// The variables that the protocol's own SDKs pass to every server, and that servers so rely on.
const USUAL_VARIABLES: [&str; 6] = ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM"];
const WORKSPACE: &str = "{workspace}";
/// How a `cwd` may start.
const ANCHORS: [&str; 3] = ["/", "~/", WORKSPACE];

/// An MCP server whose tools a contract can name as SERVER.TOOL. It has a `command` or a `url`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Server {
    /// The program and its arguments. No shell reads them, but `{workspace}` and a leading `~/` are filled in.
    pub command: Vec<String>,
    /// For `command`: the folder that it starts in, such as `{workspace}`. Default: an empty one.
    pub cwd: Option<String>,
    /// For `command`: the variables that it gets besides PATH, HOME, USER, LOGNAME, SHELL and TERM. A final `*` matches any ending.
    pub pass_env: Vec<String>,
    /// For `command`: variables to set. Keys never go in this file.
    pub set_env: BTreeMap<String, String>,
    /// The address of a server that speaks streamable HTTP.
    pub url: Option<String>,
    /// For `url`: the variable that holds the bearer token, or several to try in order.
    pub key_env: Option<Variables>,
    /// For `url`: extra request headers. `${NAME}` in a value stands for that variable.
    pub headers: BTreeMap<String, String>,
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
            cwd: None,
            headers: BTreeMap::new(),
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

    /// The names of the user's variables that its program gets.
    pub(crate) fn passed_variables(&self) -> Vec<&str> {
        let mut names = Vec::from(USUAL_VARIABLES);
        names.extend(self.pass_env.iter().map(String::as_str));
        names
    }

    /// Whether its settings point it at the workspace.
    pub(crate) fn is_given_the_workspace(&self) -> bool {
        let mut texts = self
            .command
            .iter()
            .chain(&self.cwd)
            .chain(self.set_env.values());
        texts.any(|text| text.contains(WORKSPACE))
    }

    /// A word of `command`, `cwd` or `set_env`, with the home folder and the workspace filled in.
    pub(crate) fn fill(text: &str, env: &Env, workspace: &Path) -> String {
        env.expand_home(text)
            .replace(WORKSPACE, &workspace.to_string_lossy())
    }

    /// Its headers, with their variables filled in. A failure continues "the server NAME …".
    pub(crate) fn filled_headers(&self, env: &Env) -> Result<Vec<(String, String)>, Failure> {
        let mut headers = Vec::new();
        for (name, template) in &self.headers {
            let mut value = template.clone();
            for variable in variables_in(template) {
                let missing = Failure::refused(format!("has no value for its header `{name}`"));
                let text = env
                    .get(variable)
                    .ok_or(missing.hint(format!("set {variable}")))?;
                value = value.replace(&format!("${{{variable}}}"), text);
            }
            headers.push((name.clone(), value));
        }
        Ok(headers)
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
            if base_url::parse(url).is_err() {
                report("url", "this is not an http or https address");
            }
            if !self.pass_env.is_empty() {
                report("pass_env", "a server at a `url` gets its key by `key_env`");
            }
            if !self.set_env.is_empty() {
                report("set_env", "a server at a `url` has no variables");
            }
            if self.cwd.is_some() {
                report("cwd", "a server at a `url` has no folder");
            }
            if let Err(failure) = header_map(&Vec::from_iter(self.headers.clone())) {
                report("headers", &failure.message);
            }
        } else {
            if self.key_env.is_some() {
                report("key_env", "a `command` gets its key by `pass_env`");
            }
            if !self.headers.is_empty() {
                report("headers", "only a server at a `url` has headers");
            }
            let cwd = self.cwd.as_deref().unwrap_or("/");
            if !ANCHORS.iter().any(|start| cwd.starts_with(start)) {
                report("cwd", "this must start with `{workspace}`, `~/` or `/`");
            }
        }
        if self.read_only.iter().any(|tool| tool.contains('*')) {
            report("read_only", "name each tool, since a server can add more");
        }
        faults
    }
}

/// The name in each `${NAME}`.
fn variables_in(text: &str) -> impl Iterator<Item = &str> {
    let openings = text.split("${").skip(1);
    openings.filter_map(|rest| Some(rest.split_once('}')?.0))
}
