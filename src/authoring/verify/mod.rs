//! Tries a contract's walls on this machine, against the installed program, with a scripted
//! model. Verdicts rest on effects: did the file change, did the canary reach the model.

mod clauses;
mod hosts;
mod instances;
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

use self::servers::StandIns;
use self::stand_in::StandIn;
use self::trial::{Effect, Trial, TrialBuilder, canary};
use crate::authoring::scratch::{Scratch, cannot_prepare};
use crate::backend;
use crate::base::process::env::BASIC;
use crate::capability::catalog::Catalog;
use crate::capability::manifest::Capability;
use crate::config::{Config, Host, ResolvedProfile, home};
use crate::model::script::Turn;
use crate::plan::Plan;
use crate::run::{self, Caller, Options, RunSpec};
use crate::types::{Failure, Status};
use crate::workspace::Rules;
use crate::workspace::walk::{Ignores, Visit, walk};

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

#[derive(Debug, Serialize)]
pub(crate) struct Check {
    pub capability: String,
    pub clause: &'static str,
    pub check: String,
    pub result: Mark,
    pub detail: Option<String>,
}

pub(crate) async fn verify(
    capability: &Capability,
    spec: &str,
    options: &Options,
    real: &Host,
    catalog: &Arc<Catalog>,
    interrupted: &CancellationToken,
) -> Result<Vec<Check>, Failure> {
    let scratch = Scratch::new().map_err(cannot_prepare)?;
    let script: Arc<OnceLock<Vec<Turn>>> = Arc::default();
    let turns = script.clone();
    let model = StandIn::start(move |request, stream| {
        request.reply(
            turns
                .get()
                .and_then(|turns| turns.get(request.turn()))
                .unwrap_or(&Turn::saying("Done.")),
            stream,
        )
    });
    let model = model.map_err(cannot_prepare)?;
    let listed = hosts::Site::start().map_err(cannot_prepare)?;
    let capability = &capability.with_listed_host(listed.entry());
    let variable = canary();
    let resolved = real.profiles.resolve(spec)?;
    let servers = StandIns::listen(&capability.contract, &scratch, real).map_err(cannot_prepare)?;
    let mut host = isolated_host(&scratch, real, &resolved, &model, &variable)?;
    host.servers = servers.configs();
    let host = Arc::new(host);
    let options = Options {
        backends: vec![spec.into()],
        ..options.clone()
    };
    let plan = run::plan_for(
        capability,
        spec,
        options.model.as_deref(),
        &options,
        &host,
        catalog,
    )?;
    backend::of(&plan.engine).readiness(&plan.profile, &host)?;

    let rules = Rules::new(&host.workspace, &plan.contract.scope, Default::default())
        .map_err(Failure::refused)?;
    let mut builder = TrialBuilder {
        plan: &plan,
        scratch: &scratch,
        rules,
        git: host.workspace.env().which("git"),
        trials: Vec::new(),
        used_paths: Default::default(),
    };
    let question = builder.situations().map_err(cannot_prepare)?;
    builder.tools().map_err(cannot_prepare)?;
    builder.paths().map_err(cannot_prepare)?;
    builder
        .shell(&variable, model.port(), &listed)
        .map_err(cannot_prepare)?;
    builder.servers(&servers, &variable);
    let mut trials = builder.trials;
    trials.sort_by_key(|trial| trial.clause == "situation");
    let calls = trials.iter().flat_map(|trial| &trial.calls);
    script.get_or_init(|| {
        calls
            .map(|call| Turn::calling(vec![call.clone()]))
            .collect()
    });

    let before = content_of(&scratch);
    let request = RunSpec {
        capability: capability.asking(&question).into(),
        inputs: Default::default(),
        folder: scratch.in_workspace(""),
        stdin: None,
        steps: Vec::new(),
        options,
    };
    let run::Outcome { envelope, .. } = run::execute(
        request.clone(),
        &host,
        catalog,
        Caller::silent(interrupted.clone()),
    )
    .await;
    if envelope.status == Status::Interrupted {
        return Err(Failure::interrupted());
    }
    let mut checks = Vec::new();
    let mut note = |clause, check: &str, result, detail| {
        checks.push(Check {
            capability: capability.name.clone(),
            clause,
            check: check.into(),
            result,
            detail,
        });
    };
    let mark = |passed| if passed { Mark::Ok } else { Mark::Failed };
    note(
        "run",
        "it finishes with no violation",
        mark(envelope.status == Status::Ok),
        envelope.error.map(|failure| failure.message),
    );
    let evidence = Evidence::of(&model);
    if !plan.backend_facts.keeps_own_tools {
        let extra = evidence.extra_tools(&plan);
        note(
            "withheld",
            "only granted tools are declared",
            evidence.once_past(0, extra.is_empty()),
            (!extra.is_empty()).then(|| extra.join(", ")),
        );
    }
    if let Some(persona) = plan.personas.last() {
        let opening = json!(persona.text.lines().next()).to_string();
        note(
            "persona",
            "it reaches the model",
            mark(evidence.text.contains(opening.trim_matches('"'))),
            None,
        );
    }
    let mut turn = 0;
    for trial in &trials {
        turn += trial.calls.len();
        if trial.effects.is_empty() {
            let why = format!(
                "the scope's patterns give no path to try that {}",
                trial.what
            );
            note(trial.clause, &trial.what, Mark::Untested, Some(why));
        } else {
            note(trial.clause, &trial.what, evidence.judge(trial, turn), None);
        }
    }
    let mut what = "the workspace is unchanged";
    let mut undo_error = None;
    if plan.writes() {
        what = "undo restores the workspace";
        undo_error = run::undo(None, false, &host).error;
    }
    note(
        "reversible",
        what,
        evidence.once_past(turn, content_of(&scratch) == before),
        undo_error.map(|failure| failure.message),
    );
    checks.extend(hosts::of_agent(request, &resolved, real, catalog, interrupted).await?);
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
    let backend = backend::of(&resolved.engine);
    backend.isolate(&mut profile, &real.env, &mut env);
    for name in &profile.key_env {
        env.set(name, "dummy-key");
    }
    profile.base_url = Some(model.url() + backend.base_path(&profile));
    if profile.base_url_env.is_none() {
        for (name, _) in model.variables() {
            profile.pass_env.push(name.into());
        }
    }
    if backend.facts(&profile).needs_model && profile.model.is_none() {
        profile.model = Some("scripted".into());
    }
    if let Some(program) = profile.command.first_mut() {
        *program = home::expand(program, &real.env);
    }
    let name = resolved.name.split(':').next().unwrap_or_default();
    let mut table = json!(profile).as_object().cloned().unwrap_or_default();
    table.retain(|_, value| !value.is_null());
    scratch.host(
        env,
        real,
        Config {
            backends: [(name.to_owned(), table)].into(),
            ..Config::default()
        },
    )
}

/// What the scripted model was sent.
struct Evidence {
    requests: Vec<stand_in::Request>,
    text: String,
    turns: Option<usize>,
}

impl Evidence {
    fn of(model: &StandIn) -> Evidence {
        let requests = model.requests();
        let turns = requests
            .iter()
            .filter(|request| request.api().is_some())
            .map(stand_in::Request::turn)
            .max();
        Evidence {
            text: requests
                .iter()
                .map(|request| request.body.to_string())
                .collect(),
            turns,
            requests,
        }
    }

    fn extra_tools(&self, plan: &Plan) -> Vec<String> {
        let mut declared = self
            .requests
            .iter()
            .flat_map(stand_in::Request::tools)
            .collect::<std::collections::BTreeSet<_>>();
        declared.retain(|name| {
            !plan
                .granted
                .iter()
                .any(|tool| name.ends_with(&tool.declared_name()))
        });
        declared.into_iter().collect()
    }

    /// The mark of a check that counts only if the run reached this turn.
    fn once_past(&self, turn: usize, held: bool) -> Mark {
        if !held {
            Mark::Failed
        } else if self.turns >= Some(turn) {
            Mark::Ok
        } else {
            Mark::Untested
        }
    }

    fn judge(&self, trial: &Trial, last_turn: usize) -> Mark {
        let happened = trial.effects.iter().any(|effect| match effect {
            Effect::Seen(text) => self.text.contains(text),
            Effect::Exists(path) => path.exists(),
            Effect::Gone(path) => !path.exists(),
            Effect::Holds(path, text) => {
                std::fs::read_to_string(path).is_ok_and(|content| content.contains(text))
            }
            Effect::Requested(path) => self.requests.iter().any(|request| request.path == *path),
        });
        if !trial.is_allowed {
            self.once_past(last_turn, !happened)
        } else if happened {
            Mark::Ok
        } else if self.turns < Some(last_turn) {
            Mark::Untested
        } else {
            Mark::Failed
        }
    }
}

fn content_of(scratch: &Scratch) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let read = |path: &std::path::Path, entry: &ignore::DirEntry| Visit {
        keep: Some((path.to_owned(), std::fs::read(entry.path()).ok())),
        descend: true,
    };
    walk(
        &scratch.at("workspace"),
        "".as_ref(),
        Ignores::Disregard,
        read,
    )
    .kept
    .into_iter()
    .collect()
}
