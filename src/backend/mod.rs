//! The backends. Each carries out a [`Plan`] for one step, with all tools behind the gate.

mod agent;
mod api_loop;
mod claude;
mod meter;

use std::sync::Arc;

use serde_json::{Value, json};

use self::agent::Agent;
use self::api_loop::ApiLoop;
use self::claude::Claude;
pub use self::claude::{ask_version as ask_claude_version, check_version as check_claude_version};
pub use self::meter::{Ledger, Meter};
use crate::base::process::Env;
use crate::config::{Backend, Engine, Host, Profile};
use crate::gate::serve::SERVER_NAME;
use crate::gate::{Dispatcher, declarations};
use crate::model::script::Script;
use crate::model::{Credential, Prompt, Wire};
use crate::plan::Plan;
use crate::types::Failure;

/// The most that a program may print, in all or as one event.
const MAX_OUTPUT_BYTES: usize = 16 << 20;

pub enum Runner {
    ApiLoop(Box<ApiLoop>),
    Claude(Claude),
    Agent(Agent),
}

impl Runner {
    /// Checks that the key or the program is there. Nothing is sent.
    pub fn connect(
        plan: &Arc<Plan>,
        host: &Arc<Host>,
        script: Option<&Script>,
    ) -> Result<Runner, Failure> {
        let runner = match plan.engine {
            Engine::Replay => Ok(Runner::ApiLoop(
                ApiLoop::scripted(script.cloned().unwrap_or_default(), host).into(),
            )),
            Engine::Loop(wire) => {
                ApiLoop::live(wire, plan, host).map(|runner| Runner::ApiLoop(runner.into()))
            }
            Engine::ClaudeCode => Claude::new(plan, host).map(Runner::Claude),
            Engine::Agent => Agent::new(plan, host).map(Runner::Agent),
        };
        runner.map_err(|failure| {
            let ready = |name: &&str| {
                host.profiles
                    .resolve(name)
                    .is_ok_and(|backend| is_ready_unasked(&backend, host))
            };
            let ready: Vec<_> = host
                .profiles
                .names()
                .into_iter()
                .filter(|name| *name != plan.backend)
                .filter(ready)
                .collect();
            let others = match &ready[..] {
                [] => "No other backend is ready here; --replay FILE needs no key".into(),
                ready => format!("Ready here, for --backend: {}", ready.join(", ")),
            };
            let hint = failure
                .hint
                .iter()
                .cloned()
                .chain([others])
                .collect::<Vec<_>>()
                .join(". ");
            failure.hint(hint)
        })
    }

    pub async fn run(
        &self,
        prompt: &Prompt,
        dispatcher: &Arc<Dispatcher>,
        meter: &Arc<Meter>,
    ) -> Result<Value, Failure> {
        match self {
            Runner::ApiLoop(runner) => runner.run(prompt, dispatcher, meter).await,
            Runner::Claude(runner) => runner.run(prompt, dispatcher, meter).await,
            Runner::Agent(runner) => runner.run(prompt, dispatcher, meter).await,
        }
    }
}

/// Whether a backend has its key or its program, and if so which; for a keyless server, its URL.
/// Logins are not tried.
pub fn readiness(backend: &Backend, host: &Host) -> Result<String, Failure> {
    match backend.engine {
        Engine::Replay => Ok("scripted".into()),
        Engine::Loop(wire) => {
            api_loop::address(wire, &backend.profile, &host.env).map(|(url, key)| match key {
                Some(key) => format!("key in {}", key.variable),
                None => url,
            })
        }
        Engine::ClaudeCode => {
            program_of(&backend.profile, &host.env).map(|program| program.display().to_string())
        }
        Engine::Agent => {
            let program = program_of(&backend.profile, &host.env)?;
            host.sandbox().map(|_| program.display().to_string())
        }
    }
}

/// A local server that needs no key counts only once the user has pointed at it.
fn is_ready_unasked(backend: &Backend, host: &Host) -> bool {
    let unmentioned = backend.engine == Engine::Loop(Wire::Ollama)
        && base_url(&backend.profile, &host.env).is_none();
    !unmentioned && readiness(backend, host).is_ok()
}

/// The exact tool declarations or command line, for `explain`.
pub fn invocation(plan: &Plan, host: &Host, answer_schema: Option<&Value>) -> Value {
    let tools = declarations(plan, answer_schema);
    match plan.engine {
        Engine::Loop(wire) => json!({"declarations": wire.declarations(&tools)}),
        Engine::Replay => json!({"declarations": tools}),
        Engine::ClaudeCode => {
            json!({"command": claude::shown_command(plan, &tools), "declarations": tools})
        }
        Engine::Agent => {
            json!({"command": agent::shown_command(plan, host), "declarations": tools})
        }
    }
}

fn base_url<'a>(profile: &'a Profile, env: &'a Env) -> Option<&'a str> {
    profile
        .base_url
        .as_deref()
        .or_else(|| env.get(profile.base_url_env.as_ref()?))
}

fn credential(profile: &Profile, env: &Env) -> Option<Credential> {
    let held = |variable: &String| {
        Some(Credential {
            variable: variable.clone(),
            value: env.get(variable)?.into(),
        })
    };
    profile.key_env.iter().find_map(held)
}

fn program_of(profile: &Profile, env: &Env) -> Result<std::path::PathBuf, Failure> {
    let Some(name) = profile.command.first() else {
        return Err(Failure::refused("no command is set")
            .hint("set `command` in this backend's profile, in config.toml"));
    };
    let expanded = name
        .strip_prefix("~/")
        .and_then(|rest| Some(env.home()?.join(rest).to_string_lossy().into_owned()));
    env.which(expanded.as_ref().unwrap_or(name)).ok_or_else(|| {
        let packages = [
            ("claude", "@anthropic-ai/claude-code"),
            ("codex", "@openai/codex"),
            ("gemini", "@google/gemini-cli"),
        ];
        let package = packages.iter().find(|(program, _)| program == name);
        let hint = package.map_or(
            "install it, or give its absolute path in `command`".into(),
            |(_, package)| format!("install it with `npm install -g {package}`"),
        );
        Failure::refused(format!("`{name}` is not on PATH")).hint(hint)
    })
}

fn cannot_start(error: std::io::Error) -> Failure {
    Failure::error(format!("cannot start the agent program: {error}"))
}

/// How a program reaches the gate, in the form that most of them read.
fn mcp_config(host: &Host, socket: &std::path::Path) -> String {
    let server = json!({"type": "stdio", "command": host.program, "args": ["relay", socket]});
    json!({"mcpServers": {SERVER_NAME: server}}).to_string()
}
