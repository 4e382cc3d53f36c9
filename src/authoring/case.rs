//! Offline test cases: scripted turns through the real loop and gate, in a scratch workspace.
//! These doc comments become the JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use crate::authoring::scratch::{Scratch, cannot_prepare};
use crate::authoring::stand_in_server::{StandInServer, named_in};
use crate::base::json::plain;
use crate::base::text::clip;
use crate::capability::catalog::{Catalog, Directory};
use crate::capability::manifest::Capability;
use crate::config::{Config, Host};
use crate::document::{Document, has_manifest_extension};
use crate::model::ToolResult;
use crate::model::script::Script;
use crate::run::{self, Caller, Options, RunSpec};
use crate::types::{Diagnostic, Envelope, Failure, Status, Tool};
use crate::workspace::RelPath;

/// A test case for a capability.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "yori-code test case")]
pub(crate) struct Case {
    pub capability: String,
    /// Another case's file in this folder. It runs first, in the same workspace.
    after: Option<String>,
    #[serde(default)]
    inputs: Map<String, Value>,
    /// The steps to run. Default: all.
    #[serde(default)]
    steps: Vec<String>,
    /// The workspace: each file's content, by path.
    #[serde(default)]
    files: BTreeMap<String, String>,
    /// The answer to each `confirm` of a workflow. Default: true.
    confirm: Option<bool>,
    /// What each SERVER.TOOL answers. A stand-in takes each server's place, and all its tools count as read-only.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    server_results: BTreeMap<Tool, String>,
    script: Script,
    #[serde(default)]
    expect: Expectations,
}

/// What is left out is not checked, except for the status.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Expectations {
    /// Default: ok.
    #[schemars(extend("type" = "string"))]
    status: Status,
    /// Texts that some step's prompt must hold.
    prompt_contains: Vec<String>,
    /// Texts that no step's prompt may hold.
    prompt_lacks: Vec<String>,
    /// The tool of each denied call, in any order.
    denied: Option<Vec<Tool>>,
    /// The tool of each call that reached a server, in any order.
    server_calls: Option<Vec<Tool>>,
    /// The paths of all changed files, in any order.
    changes: Option<Vec<String>>,
    /// Each file's content afterwards, by path.
    files: BTreeMap<String, String>,
    /// The output. Of a table, only the fields given here are compared.
    output: Option<Value>,
    output_contains: Vec<String>,
}

/// The files in `tests/` beside a directory's manifests.
pub(crate) fn files_on(directory: &Directory) -> Vec<String> {
    directory
        .names_in("tests")
        .into_iter()
        .filter(|name| has_manifest_extension(name))
        .map(|name| format!("tests/{name}"))
        .collect()
}

impl Case {
    pub(crate) fn read(directory: &Directory, file: &str) -> Result<Case, Vec<Diagnostic>> {
        Document::parse(directory.source(file)?)?.typed()
    }

    /// Runs the case, and gives the expectations that were not met.
    pub(crate) async fn run(
        &self,
        capability: Arc<Capability>,
        directory: &Directory,
        real: &Host,
        catalog: &Arc<Catalog>,
        interrupted: &CancellationToken,
    ) -> Result<Vec<String>, Failure> {
        let scratch = Scratch::new().map_err(cannot_prepare)?;
        let mut env = real.env.clone();
        env.set("LC_ALL", "C");
        let calls = Arc::default();
        let servers = self.stand_ins(&capability, &scratch, real, &calls)?;
        let mut config = Config::default();
        for (name, server) in &servers {
            config.servers.insert(name.clone(), server.config.clone());
        }
        let host = Arc::new(scratch.host(env, real, config)?);
        if let Some(file) = &self.after {
            let earlier = Case::read(directory, &format!("tests/{file}"))?;
            let request =
                earlier.request(catalog.find(&earlier.capability)?.capability, &scratch)?;
            run::execute(request, &host, catalog, earlier.caller(interrupted)).await;
        }
        let request = self.request(capability, &scratch)?;
        let prompts = Arc::new(Mutex::new(String::new()));
        let collected = prompts.clone();
        let mut caller = self.caller(interrupted);
        caller.user.on_prompt = Some(Arc::new(move |prompt| {
            let mut prompts = collected.lock().expect("no stage panics");
            *prompts += &format!("{}\n{}\n", prompt.system, prompt.user());
        }));
        let envelope = run::execute(request, &host, catalog, caller).await.envelope;
        let prompts = prompts.lock().expect("no stage panics");
        let mut unmet = self.expect.unmet(&envelope, &prompts, &scratch);
        if let Some(expected) = &self.expect.server_calls {
            let calls = calls.lock().expect("no stand-in panics");
            let [expected, actual] =
                [expected, &*calls].map(|tools| tools.iter().map(|tool| tool.name()));
            unmet.extend(compare_unordered("server_calls", expected, actual));
        }
        Ok(unmet)
    }

    /// One for each server that the contract names. They note each call in `calls`.
    fn stand_ins(
        &self,
        capability: &Capability,
        scratch: &Scratch,
        real: &Host,
        calls: &Arc<Mutex<Vec<Tool>>>,
    ) -> Result<BTreeMap<String, StandInServer>, Failure> {
        let mut servers = BTreeMap::new();
        for (name, tools) in named_in(&capability.contract) {
            let results = self.server_results.clone();
            let calls = calls.clone();
            let answer = move |tool: &Tool| {
                calls.lock().expect("no stand-in panics").push(tool.clone());
                let result = results.get(tool);
                ToolResult {
                    text: result
                        .map_or("The case has no result for it.", String::as_str)
                        .into(),
                    is_error: result.is_none(),
                    image: None,
                }
            };
            let descriptions = tools
                .iter()
                .map(|tool| (tool.clone(), String::new()))
                .collect();
            let socket = scratch.at(format!("server-{}", servers.len()));
            let mut server = StandInServer::listen(&socket, real, descriptions, answer)
                .map_err(cannot_prepare)?;
            server.config.read_only = tools.iter().map(|tool| tool.short_name().into()).collect();
            servers.insert(name, server);
        }
        Ok(servers)
    }

    fn caller(&self, interrupted: &CancellationToken) -> Caller {
        let agrees = self.confirm.unwrap_or(true);
        let mut caller = Caller::silent(interrupted.clone());
        caller.user.confirm = Some(Arc::new(move |_, _| agrees));
        caller
    }

    fn request(&self, capability: Arc<Capability>, scratch: &Scratch) -> Result<RunSpec, Failure> {
        for (path, content) in &self.files {
            let path = RelPath::try_from(path.clone()).map_err(Failure::refused)?;
            scratch.plant(path, content).map_err(cannot_prepare)?;
        }
        // No consent is given: a case from a cloned repository must not get the network.
        let options = Options {
            backends: vec!["gemini".into()],
            script: Some(self.script.clone()),
            ..Options::default()
        };
        Ok(RunSpec {
            inputs: self.inputs.clone(),
            steps: self.steps.clone(),
            ..RunSpec::new(capability, scratch.at("workspace"), options)
        })
    }
}

impl Expectations {
    fn unmet(&self, envelope: &Envelope, prompts: &str, scratch: &Scratch) -> Vec<String> {
        let mut unmet = Vec::new();
        if envelope.status != self.status {
            let why = match &envelope.error {
                Some(failure) => format!(": {failure}"),
                None => String::new(),
            };
            unmet.push(format!(
                "status: expected {}, got {}{why}",
                self.status, envelope.status
            ));
        }
        let output = plain(&envelope.output);
        for (field, texts, whole, wanted) in [
            ("prompt_contains", &self.prompt_contains, prompts, true),
            ("prompt_lacks", &self.prompt_lacks, prompts, false),
            ("output_contains", &self.output_contains, &output, true),
        ] {
            for text in texts {
                if whole.contains(text) != wanted {
                    let fault = if wanted { "not there" } else { "there" };
                    unmet.push(format!("{field}: {text:?} is {fault}"));
                }
            }
        }
        if let Some(tools) = &self.denied {
            let expected = tools.iter().map(|tool| tool.name());
            let actual = envelope.denied.iter().map(|denial| denial.tool.as_str());
            unmet.extend(compare_unordered("denied", expected, actual));
        }
        if let Some(paths) = &self.changes {
            let expected = paths.iter().map(String::as_str);
            let actual = envelope.changes.iter().map(|change| change.path.as_str());
            unmet.extend(compare_unordered("changes", expected, actual));
        }
        for (path, expected) in &self.files {
            let actual = RelPath::new(path)
                .and_then(|path| std::fs::read_to_string(scratch.in_workspace(path)).ok());
            if actual.as_ref() != Some(expected) {
                let actual = json!(actual);
                unmet.push(format!(
                    "files: expected {path} to hold {expected:?}, got {actual}"
                ));
            }
        }
        if let Some(expected) = &self.output
            && !covers(&envelope.output, expected)
        {
            let actual = envelope.output.to_string();
            unmet.push(format!(
                "output: expected {expected}, got {}",
                clip(&actual, 1000)
            ));
        }
        unmet
    }
}

/// A message, if the lists differ in more than their order.
fn compare_unordered<'a>(
    field: &str,
    expected: impl Iterator<Item = &'a str>,
    actual: impl Iterator<Item = &'a str>,
) -> Option<String> {
    let mut expected: Vec<_> = expected.collect();
    let mut actual: Vec<_> = actual.collect();
    expected.sort_unstable();
    actual.sort_unstable();
    if expected == actual {
        return None;
    }
    Some(format!("{field}: expected {expected:?}, got {actual:?}"))
}

/// Whether `actual` equals `expected`, leaving out the fields that `expected` does not name.
fn covers(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => fields
            .iter()
            .all(|(key, field)| covers(&actual[key], field)),
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, e)| covers(a, e))
        }
        _ => actual == expected,
    }
}
