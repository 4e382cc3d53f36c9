//! The backends. Each carries out a [`Plan`] for one pass, with all tools behind the gate.

mod agent;
mod api;
mod api_loop;
mod claude;
mod last_turn;
mod ledger;
mod meter;
mod pace;
mod program;
mod replay;
mod window;

use std::net::TcpStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

pub(crate) use self::api::settle_window;
pub(crate) use self::claude::version::checked as claude_version;
pub(crate) use self::ledger::Ledger;
pub(crate) use self::meter::Meter;
pub(crate) use self::pace::Prefixes;
use crate::config::{BackendSpec, Engine, Host, Profile};
use crate::gate::{Dispatcher, declarations};
use crate::model::{Prompt, ToolSpec};
use crate::plan::{BackendFacts, Plan};
use crate::review::Answer;
use crate::types::Failure;

pub(crate) trait Backend: Send + Sync {
    /// What the compiler needs to know.
    fn facts(&self, profile: &Profile) -> BackendFacts;

    /// Looks for the key or the program. Nothing is sent, and logins are not tried.
    fn readiness(&self, profile: &Profile, host: &Host) -> Result<Readiness, Failure>;

    /// The shortest prefix that its provider caches, if passes can share one at all.
    fn least_cached_tokens(&self) -> Option<u64> {
        None
    }

    /// The program that it would start, with `TEMP` for its private folder.
    fn command(&self, _plan: &Plan, _host: &Host, _tools: &[ToolSpec]) -> Option<Vec<String>> {
        None
    }

    /// Fails if a pass could not start, so that a run is refused before it has done anything.
    fn prepare(&self, plan: &Plan, host: &Host) -> Result<(), Failure> {
        self.readiness(&plan.profile, host)?;
        Ok(())
    }

    /// Carries out one pass, and gives its answer.
    fn run<'a>(&'a self, pass: PassContext<'a>) -> BoxFuture<'a, Result<Answer, Failure>>;
}

pub(crate) fn for_engine(engine: &Engine) -> Box<dyn Backend> {
    match engine {
        Engine::Api(provider) => Box::new(api::ApiBackend {
            provider,
            endpoint: Default::default(),
        }),
        Engine::Replay(script) => Box::new(replay::Replay(script.clone())),
        // The plan of a command is never given a pass, so a script with no turns serves.
        Engine::NoModel => Box::new(replay::Replay(Arc::default())),
        Engine::ClaudeCode => Box::new(claude::Claude::default()),
        Engine::Agent => Box::new(agent::Agent),
    }
}

/// All that a backend is given for one conversation with a model.
#[derive(Clone, Copy)]
pub(crate) struct PassContext<'a> {
    pub plan: &'a Plan,
    pub host: &'a Host,
    pub prompt: &'a Prompt,
    pub dispatcher: &'a Arc<Dispatcher>,
    pub meter: &'a Arc<Meter>,
}

/// What makes a backend ready.
pub(crate) enum Readiness {
    /// Words for where its key or its script was found.
    Found(String),
    /// A server that needs no key, which may or may not be running.
    Server { url: Url, is_default: bool },
    /// The backend's program, or the one that prints its key.
    Program(PathBuf),
}

/// What a backend would send or start, exactly, for `explain`.
#[derive(Serialize)]
pub(crate) struct Invocation {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<String>>,
    pub declarations: Value,
}

pub(crate) fn invocation(plan: &Plan, host: &Host, answer_schema: Option<&Value>) -> Invocation {
    let tools = declarations(plan, answer_schema);
    let declarations = match plan.engine {
        Engine::Api(provider) => {
            let wire = provider.wire(&plan.profile, &host.env);
            wire.map_or(Value::Null, |wire| wire.declarations(&tools))
        }
        _ => json!(tools),
    };
    let command = for_engine(&plan.engine).command(plan, host, &tools);
    Invocation {
        command,
        declarations,
    }
}

/// The plan's backend, once its key or its program is found. Nothing is sent.
pub(crate) fn connect(plan: &Plan, host: &Host) -> Result<Box<dyn Backend>, Failure> {
    let backend = for_engine(&plan.engine);
    if let Err(failure) = backend.prepare(plan, host) {
        let others = name_other_backends(&plan.backend, host);
        let hint = match &failure.hint {
            Some(hint) => format!("{hint}. {others}"),
            None => others,
        };
        return Err(failure.hint(hint));
    }
    Ok(backend)
}

/// A hint that names the backends which are ready in place of this one.
fn name_other_backends(name: &str, host: &Host) -> String {
    let mut ready = Vec::new();
    for other in host.profiles.specs() {
        if other.name != name && is_set_up(&other, host) {
            ready.push(other.name);
        }
    }
    if ready.is_empty() {
        return "No other backend is ready here: `yori-code doctor` says what each needs, and \
                `yori-code init` saves your choice. --replay FILE needs no key"
            .into();
    }
    format!(
        "Ready here, for --backend: {}. `yori-code init` saves one as the default",
        ready.join(", ")
    )
}

/// A server that needs no key counts only if the user has pointed at it, and it is running.
fn is_set_up(spec: &BackendSpec, host: &Host) -> bool {
    let Ok(resolved) = host.profiles.resolve(spec) else {
        return false;
    };
    match for_engine(&resolved.engine).readiness(&resolved.profile, host) {
        Ok(Readiness::Server { url, is_default }) => !is_default && listens(&url),
        Ok(_) => true,
        Err(_) => false,
    }
}

/// Whether a server takes a connection at this address. Nothing is sent.
pub(crate) fn listens(url: &Url) -> bool {
    let addresses = url.socket_addrs(|| None).unwrap_or_default();
    let connects = |address| TcpStream::connect_timeout(address, Duration::from_secs(1)).is_ok();
    addresses.iter().any(connects)
}
