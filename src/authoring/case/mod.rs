//! Test cases: a run through the real loop and gate in a scratch workspace, with a script or a
//! live model. These doc comments become the JSON Schema's descriptions.

mod expect;
pub(crate) mod live;
mod workspace;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use self::expect::{Expectations, Observed};
use crate::authoring::scratch::{Scratch, cannot_prepare};
use crate::authoring::stand_in_server::{StandInServers, named_in};
use crate::capability::catalog::{Catalog, Directory};
use crate::capability::manifest::Capability;
use crate::config::{Config, Host, WORKSPACE_POLICY};
use crate::document::{Document, has_manifest_extension};
use crate::model::ToolResult;
use crate::model::script::Script;
use crate::review::FileSource;
use crate::run::{self, Caller, Cancellation, Options, Purpose, RunSpec};
use crate::types::{Code, Diagnostic, Failure, Status, Tool, Usage};
use crate::workspace::Secrets;

/// How long `expect.check` may take.
const CHECK_SECONDS: u64 = 1800;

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
    /// In place of `files`: the workspace is this commit of your repository.
    commit: Option<String>,
    /// With `commit`: the change to review is the one since this revision.
    diff: Option<String>,
    /// Files that are put in after the run, for `expect.check`.
    #[serde(default)]
    check_files: BTreeMap<String, String>,
    /// The answer to each `confirm` of a workflow. Default: true.
    confirm: Option<bool>,
    /// What each SERVER.TOOL answers. A stand-in takes each server's place, and all its tools count as read-only.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    server_results: BTreeMap<Tool, String>,
    /// The model's turns. A case with none is live: `test --live` runs it on real models.
    script: Option<Script>,
    #[serde(default)]
    expect: Expectations,
}

/// A case as it was read from `tests/` beside a directory's manifests.
pub(crate) struct CaseFile {
    pub case: Result<Case, Failure>,
    /// As messages show it.
    pub file: String,
    pub directory: Arc<Directory>,
}

/// A case, with one version of its capability and the machine that it is to run on.
#[derive(Clone)]
pub(crate) struct BoundCase<'a> {
    pub case: &'a Case,
    pub source: &'a CaseFile,
    pub capability: Arc<Capability>,
    pub catalog: &'a Arc<Catalog>,
    /// The revision that the capability is from, unless it is the present one.
    pub against: Option<&'a str>,
    pub real: &'a Host,
}

pub(crate) struct CaseRun {
    /// The expectations that were not met.
    pub unmet: Vec<String>,
    pub usage: Usage,
    /// Why the run ended, if its status is not the expected one.
    pub unexpected: Option<Failure>,
}

pub(crate) fn case_files(directory: &Arc<Directory>) -> Vec<CaseFile> {
    let mut files = directory.files_in("tests");
    files.retain(|file| has_manifest_extension(file));
    let read = |file: &String| CaseFile {
        case: Case::read(directory, file),
        file: directory.shown(file),
        directory: directory.clone(),
    };
    files.iter().map(read).collect()
}

impl CaseFile {
    pub(crate) fn is_live(&self) -> bool {
        self.case.as_ref().is_ok_and(|case| case.script.is_none())
    }
}

impl Case {
    fn read(directory: &Directory, file: &str) -> Result<Case, Failure> {
        let document = Document::parse(directory.source(file)?)?;
        Ok(Case::from_document(&document)?)
    }

    pub(crate) fn from_document(document: &Document) -> Result<Case, Vec<Diagnostic>> {
        let case: Case = document.typed()?;
        let has_commit = case.commit.is_some();
        let mut faults = Vec::new();
        let mut report =
            |pointer, message| faults.push(document.fault_in_key(Code::BadValue, pointer, message));
        if has_commit && !case.files.is_empty() {
            report("/commit", "a case has `files` or `commit`, and not both");
        }
        if has_commit && case.after.is_some() {
            report(
                "/commit",
                "with `after`, the workspace is the earlier case's",
            );
        }
        if !has_commit && case.diff.is_some() {
            report("/diff", "`diff` needs `commit`");
        }
        if case.expect.check.is_none() && !case.check_files.is_empty() {
            report("/check_files", "`check_files` needs `expect.check`");
        }
        if faults.is_empty() {
            Ok(case)
        } else {
            Err(faults)
        }
    }

    fn caller(&self, request: &RunSpec, interrupted: &CancellationToken) -> Caller {
        let agrees = self.confirm.unwrap_or(true);
        let mut caller = Caller::silent(interrupted.clone());
        caller.cancellation =
            Cancellation::new(interrupted.clone(), request.options.flags.caps.seconds);
        caller.user.confirm = Some(Arc::new(move |_, _| agrees));
        caller
    }
}

/// `options` are the backend and the flags for a case with no script.
impl BoundCase<'_> {
    /// Fails if the case or its check would be refused. Nothing is sent, and nothing is run.
    fn check(&self, options: &Options) -> Result<(), Failure> {
        let BoundCase { case, catalog, .. } = *self;
        if let Some(commit) = &case.commit {
            self.real.workspace.git().commit(commit)?;
        }
        let scratch = Scratch::new().map_err(cannot_prepare)?;
        let (host, _servers) = self.host(&scratch, Arc::default())?;
        let mut request = self.request(case, &self.capability, &host, options)?;
        // This workspace is empty, and has neither a change nor an earlier run to take inputs from.
        request.options.flags.source = FileSource::Paths;
        let purpose = match case.after {
            Some(_) => Purpose::Explain,
            None => Purpose::DryRun,
        };
        if case.expect.status != Status::Refused {
            run::compile(request, purpose, &host, catalog)?.check()?;
        }
        if let Some(words) = &case.expect.check {
            let request = self.check_request(words, &host, options)?;
            run::compile(request, Purpose::DryRun, &host, catalog)?.check()?;
        }
        Ok(())
    }

    pub(crate) async fn run(
        &self,
        options: &Options,
        interrupted: &CancellationToken,
    ) -> Result<CaseRun, Failure> {
        let BoundCase {
            case,
            catalog,
            real,
            ..
        } = *self;
        let earlier = match &case.after {
            Some(file) => Some(Case::read(
                &self.source.directory,
                &format!("tests/{file}"),
            )?),
            None => None,
        };
        if earlier.as_ref().is_some_and(|case| case.script.is_none()) {
            return Err(Failure::refused(
                "`after` must name a case that has a script",
            ));
        }
        let scratch = Scratch::new().map_err(cannot_prepare)?;
        if let Some(commit) = &earlier.as_ref().unwrap_or(case).commit {
            workspace::check_out(commit, &real.workspace, &scratch)?;
        }
        let calls = Arc::new(Mutex::default());
        let (host, _servers) = self.host(&scratch, calls.clone())?;
        if let Some(earlier) = &earlier {
            workspace::put_files(&earlier.files, &scratch)?;
            let capability = catalog.find(&earlier.capability)?.capability;
            let request = self.request(earlier, &capability, &host, options)?;
            let caller = earlier.caller(&request, interrupted);
            run::execute(request, &host, catalog, caller).await;
        }

        workspace::put_files(&case.files, &scratch)?;
        let request = self.request(case, &self.capability, &host, options)?;
        let prompts = Arc::new(Mutex::new(String::new()));
        let collected = prompts.clone();
        let mut caller = case.caller(&request, interrupted);
        caller.user.on_prompt = Some(Arc::new(move |prompt| {
            let mut prompts = collected.lock().expect("no stage panics");
            *prompts += &format!("{}\n{}\n", prompt.system, prompt.user());
        }));
        let outcome = run::execute(request, &host, catalog, caller).await;
        let mut unmet = case.expect.unmet(&Observed {
            outcome: &outcome,
            prompts: &prompts.lock().expect("no stage panics"),
            server_calls: &calls.lock().expect("no stand-in panics"),
            workspace: &workspace::open(&scratch).map_err(cannot_prepare)?,
        });
        let envelope = outcome.envelope;
        let ends_as_expected = envelope.status == case.expect.status;
        if ends_as_expected && let Some(words) = &case.expect.check {
            let fault = match workspace::put_files(&case.check_files, &scratch) {
                Ok(()) => {
                    let request = self.check_request(words, &host, options)?;
                    let caller = Caller::silent(interrupted.clone());
                    run::execute(request, &host, catalog, caller)
                        .await
                        .envelope
                        .error
                }
                // The run may have put something in their way.
                Err(failure) => Some(failure),
            };
            // Without the folder's random name, the same fault reads the same in every run.
            let folder = scratch.at("").display().to_string();
            unmet.extend(
                fault.map(|failure| format!("check: {}", failure.message.replace(&folder, ""))),
            );
        }
        Ok(CaseRun {
            unmet,
            usage: envelope.usage,
            unexpected: envelope.error.filter(|_| !ends_as_expected),
        })
    }

    /// The scratch workspace under the user's profiles and rules, with a stand-in for each server that
    /// the contract names. Those note each call in `calls`.
    fn host(
        &self,
        scratch: &Scratch,
        calls: Arc<Mutex<Vec<Tool>>>,
    ) -> Result<(Arc<Host>, StandInServers), Failure> {
        let (real, results) = (self.real, self.case.server_results.clone());
        let answer = move |tool: &Tool, _: &Value| {
            calls.lock().expect("no stand-in panics").push(tool.clone());
            match results.get(tool) {
                Some(result) => ToolResult::ok(Secrets::default().for_model(result)),
                None => ToolResult::error("The case has no result for it."),
            }
        };
        let tools = named_in(&self.capability.contract).into_iter();
        let undescribed = tools.map(|tool| (tool, String::new())).collect();
        let servers =
            StandInServers::listen(undescribed, scratch, real, answer).map_err(cannot_prepare)?;

        let mut env = real.env.clone();
        env.set("LC_ALL", "C");
        let mut host = scratch.host(env, real, Config::default())?;
        host.profiles = real.profiles.clone();
        host.prices = real.prices.clone();
        host.deny = real.deny.clone();
        host.policy_files = real.policy_files.clone();
        // The scratch workspace has an old commit's policy or none, so today's must hold as well.
        for folder in real.workspace.root().ancestors() {
            host.policy_files.push(folder.join(WORKSPACE_POLICY));
        }
        host.servers = servers.configs.clone();
        Ok((host.into(), servers))
    }

    /// No consent is given: a case from a cloned repository must not get the network.
    fn request(
        &self,
        case: &Case,
        capability: &Arc<Capability>,
        host: &Host,
        options: &Options,
    ) -> Result<RunSpec, Failure> {
        let mut options = match &case.script {
            Some(script) => scripted(script.clone(), options),
            None => options.clone(),
        };
        if let Some(revision) = &case.diff {
            // The scratch repository has the commit, but not its name.
            options.flags.source = FileSource::Diff(self.real.workspace.git().commit(revision)?);
        }
        Ok(RunSpec {
            inputs: case.inputs.clone(),
            steps: case.steps.clone(),
            ..RunSpec::new(capability.clone(), host.workspace.root().into(), options)
        })
    }

    /// The run of a command as a workflow's one stage, and so in the sandbox.
    fn check_request(
        &self,
        words: &[String],
        host: &Host,
        options: &Options,
    ) -> Result<RunSpec, Failure> {
        // A stage's words are templates, so each is written as a string in one.
        let words: Vec<_> = words
            .iter()
            .map(|word| format!("{{{{ {} }}}}", json!(word)))
            .collect();
        let manifest = json!({
            "name": "case-check",
            "description": "The check of a test case",
            "contract": {"requires": ["shell_exec"], "allows": ["create_file", "write_file", "delete_file"]},
            "budget": {"seconds": CHECK_SECONDS},
            "stages": [{"name": "check", "run": words}],
        });
        let text = manifest.to_string();
        let capability = self.catalog.check_text("check.yaml", &text)?.into();
        let options = scripted(Script::default(), options);
        Ok(RunSpec::new(
            capability,
            host.workspace.root().into(),
            options,
        ))
    }
}

/// The flags of a run that asks no model. Beside a live case it keeps that case's backend, since a
/// policy may allow no other.
fn scripted(script: Script, given: &Options) -> Options {
    Options {
        backends: given.backends.clone(),
        script: Some(script),
        ..Options::default()
    }
}
