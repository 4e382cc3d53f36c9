//! Tries a contract's walls on this machine, against the installed program, with a scripted
//! model. Verdicts rest on effects: did the file change, did the canary reach the model.

mod clauses;
mod evidence;
mod hosts;
mod limits;
mod servers;
mod shell;
mod situations;
pub(crate) mod stand_in;
mod trial;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use self::evidence::Evidence;
use self::servers::StandIns;
use self::stand_in::StandIn;
use self::trial::{TrialBuilder, canary};
use crate::authoring::scratch::{Scratch, cannot_prepare};
use crate::backend;
use crate::base::process::env::BASIC;
use crate::capability::catalog::Catalog;
use crate::capability::manifest::Capability;
use crate::config::{BackendSpec, Config, Engine, Host, ResolvedProfile};
use crate::model::script::Turn;
use crate::plan::Plan;
use crate::run::{self, Caller, Options, Purpose, RunSpec};
use crate::types::{Clause, Failure, Status};
use crate::workspace::Rules;
use crate::workspace::walk::{Ignores, walk};

/// What is tried when no capability is named. Together they use every clause.
pub(crate) const CONTRACTS: [(&str, &str); 3] = [
    ("read-only.toml", include_str!("contracts/read-only.toml")),
    ("scoped.toml", include_str!("contracts/scoped.toml")),
    (
        "writing-shell.toml",
        include_str!("contracts/writing-shell.toml"),
    ),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mark {
    Ok,
    /// The run ended before this was tried, or no path could be made for it. That is a fault too.
    Untested,
    Failed,
}

/// What a check is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Subject {
    Granted,
    Withheld,
    Persona,
    Run,
    Situation,
    #[serde(untagged)]
    Clause(Clause),
}

impl From<Clause> for Subject {
    fn from(clause: Clause) -> Subject {
        Subject::Clause(clause)
    }
}

impl std::fmt::Display for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Check {
    pub capability: String,
    pub clause: Subject,
    pub check: String,
    pub result: Mark,
    pub detail: Option<String>,
}

impl Mark {
    fn from_passed(passed: bool) -> Mark {
        if passed { Mark::Ok } else { Mark::Failed }
    }
}

impl Check {
    fn new(plan: &Plan, clause: impl Into<Subject>, what: &str, result: Mark) -> Check {
        Check {
            capability: plan.capability.clone(),
            clause: clause.into(),
            check: what.into(),
            result,
            detail: None,
        }
    }
}

pub(crate) async fn verify(
    capability: &Capability,
    spec: &BackendSpec,
    options: &Options,
    real: &Host,
    catalog: &Arc<Catalog>,
    interrupted: &CancellationToken,
) -> Result<Vec<Check>, Failure> {
    let scratch = Scratch::new().map_err(cannot_prepare)?;
    let script: Arc<OnceLock<Vec<Turn>>> = Arc::default();
    let turns = script.clone();
    let model = StandIn::start(move |request, stream| {
        let done = Turn::saying("Done.");
        let turn = turns.get().and_then(|turns| turns.get(request.turn()));
        request.reply(turn.unwrap_or(&done), stream)
    });
    let model = model.map_err(cannot_prepare)?;
    let listed = hosts::Site::start().map_err(cannot_prepare)?;
    let variable = canary();
    let resolved = real.profiles.resolve(spec)?;
    let servers = StandIns::listen(&capability.contract, &scratch, real).map_err(cannot_prepare)?;
    let mut host = isolated_host(&scratch, real, &resolved, &model, &variable)?;
    host.servers = servers.servers.configs.clone();
    let host = Arc::new(host);
    let options = Options {
        backends: vec![spec.clone()],
        ..options.clone()
    };
    let asking = |question: &str| {
        RunSpec::new(
            capability.asking(question, listed.entry()).into(),
            scratch.in_workspace(""),
            options.clone(),
        )
    };
    let compiled = run::compile(asking(""), Purpose::Explain, &host, catalog)?;
    compiled.check()?;
    let plan = compiled.root.plans()[0].clone();
    backend::for_engine(&plan.engine).readiness(&plan.profile, &host)?;

    let rules = Rules::new(&host.workspace, &plan.contract.scope, Default::default())
        .map_err(Failure::refused)?;
    let mut builder = TrialBuilder {
        plan: &plan,
        scratch: &scratch,
        rules,
        env: host.workspace.env(),
        trials: Vec::new(),
        used_paths: Vec::new(),
    };
    let mut add_trials = || {
        let question = builder.situations()?;
        builder.persona();
        builder.tools()?;
        builder.paths()?;
        builder.shell(&variable, model.port(), &listed)?;
        builder.command_tools();
        builder.servers(&servers, &variable);
        Ok(question)
    };
    let question = add_trials().map_err(cannot_prepare)?;
    let mut trials = builder.trials;
    trials.sort_by_key(|trial| trial.clause == Subject::Situation);
    let calls = trials.iter().flat_map(|trial| &trial.calls);
    script.get_or_init(|| {
        calls
            .map(|call| Turn::calling(vec![call.clone()]))
            .collect()
    });

    let before = content_of(&scratch);
    let request = asking(&question);
    let caller = || Caller::silent(interrupted.clone());
    let outcome = run::execute(request.clone(), &host, catalog, caller()).await;
    let envelope = outcome.envelope;
    if envelope.status == Status::Interrupted {
        return Err(Failure::interrupted());
    }
    let evidence = Evidence::gather(&model, &plan);
    let finished = Mark::from_passed(envelope.status == Status::Ok);
    let mut checks = vec![Check {
        detail: envelope.error.map(|failure| failure.message),
        ..Check::new(
            &plan,
            Subject::Run,
            "it finishes with no violation",
            finished,
        )
    }];
    checks.extend(evidence.checks(&trials));

    let mut what = "the workspace is unchanged";
    let mut undo_error = None;
    if plan.writes() {
        what = "undo restores the workspace";
        undo_error = run::undo(Default::default(), &host, caller()).await.error;
    }
    let all_turns = script.get().map_or(0, Vec::len);
    let restored = evidence.once_past(all_turns, content_of(&scratch) == before);
    checks.push(Check {
        detail: undo_error.map(|failure| failure.message),
        ..Check::new(&plan, Clause::Reversible, what, restored)
    });
    checks.extend(hosts::try_agent(request, &plan, &resolved, real, catalog, interrupted).await?);
    Ok(checks)
}

/// A fresh home, no provider's variables, and every address pointing at the scripted model.
fn isolated_host(
    scratch: &Scratch,
    real: &Host,
    resolved: &ResolvedProfile,
    model: &StandIn,
    variable: &str,
) -> Result<Host, Failure> {
    let mut env = real.env.only(BASIC);
    let path = std::env::join_paths(
        [scratch.at("bin")]
            .into_iter()
            .chain(real.env.search_path()),
    )
    .unwrap_or_default();
    env.set("PATH", path);
    env.set("HOME", scratch.at("home"));
    env.set("VERIFY_CANARY", variable);
    for (name, value) in model.variables() {
        env.set(name, value);
    }
    let mut profile = resolved.profile.clone();
    let mut ends_with_v1 = profile.base_url_env.as_deref() == Some("OPENAI_BASE_URL");
    if let Engine::Api(provider) = resolved.engine {
        ends_with_v1 = provider
            .default_url
            .as_ref()
            .is_some_and(|url| url.ends_with("/v1"));
        // Settle the API now, since its default follows the address that is about to change.
        let api = provider.api(&profile, &real.env);
        let given = std::mem::take(&mut profile.for_api);
        profile.for_api.api = api;
        if !given.key_command.is_empty() || given.cloud_login.is_some() {
            profile.key_env.push("VERIFY_KEY".into());
        }
        profile.model.get_or_insert("scripted".into());
        // The scripted model has no window, and could not take a hand-over.
        profile.context_tokens = Some(u32::MAX.into());
        for variable in provider.address_variables() {
            env.set(variable, "dummy");
        }
    }
    for name in &profile.key_env {
        env.set(name, "dummy-key");
    }
    profile.base_url = Some(model.url() + if ends_with_v1 { "/v1" } else { "" });
    if profile.base_url_env.is_none() {
        for (name, _) in model.variables() {
            profile.pass_env.push(name.into());
        }
    }
    if let Some(program) = profile.command.first_mut() {
        *program = real.env.expand_home(program);
    }
    let mut table = json!(profile).as_object().cloned().unwrap_or_default();
    table.retain(|_, value| !value.is_null());
    scratch.host(
        env,
        real,
        Config {
            backends: [(resolved.profile_name.clone(), table)].into(),
            ..Config::default()
        },
    )
}

fn content_of(scratch: &Scratch) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let root = scratch.at("workspace");
    let everything = |_: &std::path::Path, _| true;
    let mut content = BTreeMap::new();
    for (path, _) in walk(
        &root,
        "".as_ref(),
        usize::MAX,
        Ignores::Disregard,
        everything,
    ) {
        content.insert(path.clone(), std::fs::read(root.join(path)).ok());
    }
    content
}
