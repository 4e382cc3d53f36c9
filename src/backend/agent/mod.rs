//! Any agent program, in a sandbox with no sight of the workspace. It reaches the workspace
//! only through the gate's tools.

mod launch;
mod login;
mod network;
mod output;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::BoxFuture;

use self::launch::Placeholders;
use self::login::Logins;
use self::network::HostWall;
use self::output::AgentOutput;
use super::program::{self, cannot_start};
use super::{Backend, Meter, PassContext, Readiness};
use crate::base::private;
use crate::base::process::{ProgramOutput, describe_exit};
use crate::base::text::{clip, clip_middle};
use crate::config::{Host, Profile};
use crate::gate::serve::{CallHandler, SERVER_NAME, ToolServer};
use crate::gate::{Dispatcher, SUBMIT};
use crate::model::script::{Call, Turn};
use crate::model::{ToolResult, ToolSpec};
use crate::plan::{BackendFacts, Plan};
use crate::review::Answer;
use crate::types::Failure;

/// How long the program may take to report its usage once the answer is in.
const GRACE: Duration = Duration::from_secs(20);
const LOGIN_CHECK: Duration = Duration::from_millis(100);
/// How many calls past the last turn end the program. It may have sent a few at once.
const MAX_LATE_CALLS: usize = 4;

pub(crate) struct Agent;

impl Backend for Agent {
    fn facts(&self, profile: &Profile) -> BackendFacts {
        let keeps = profile.for_agent.keeps.as_deref();
        let keeps = keeps.unwrap_or("The program may keep tools of its own");
        BackendFacts {
            needs_command: true,
            needs_sandbox: true,
            can_cap_tokens: false,
            keeps_own_tools: true,
            granted_by: program::TOOLS_SERVED,
            withheld_by: |_| {
                "the gate does not serve them, \
                 and the sandbox hides the workspace from the program's own tools"
                    .into()
            },
            budget_by: "each call to the gate counts as a turn; \
                        at a limit the process tree is ended",
            outside_control: vec![
                network::in_words(profile),
                format!(
                    "{keeps}. Its own tools see its install and its login, but not the workspace."
                ),
                "It tells its tokens only at its end, so the token budget cannot stop it.".into(),
            ],
            ..BackendFacts::GATE_ONLY
        }
    }

    fn readiness(&self, profile: &Profile, host: &Host) -> Result<Readiness, Failure> {
        let program = program::find(profile, host.workspace.env())?;
        host.sandbox()?;
        Ok(Readiness::Program(program))
    }

    fn command(&self, plan: &Plan, host: &Host, _tools: &[ToolSpec]) -> Option<Vec<String>> {
        Some(Placeholders::new(plan, host, Path::new("TEMP")).command(&plan.profile))
    }

    fn run<'a>(&'a self, pass: PassContext<'a>) -> BoxFuture<'a, Result<Answer, Failure>> {
        Box::pin(run(pass))
    }
}

/// Starts the program, and again with a correction until it has given a valid answer.
async fn run(pass: PassContext<'_>) -> Result<Answer, Failure> {
    let PassContext {
        prompt,
        dispatcher,
        meter,
        ..
    } = pass;
    // Our own sentence comes first, so a prompt that starts with `/` is not run as a command.
    let mut request = format!(
        "Your working folder is empty. The workspace is reachable only through the tools of \
         the MCP server `{SERVER_NAME}`.\n\n{}\n\n{}",
        prompt.system,
        prompt.user()
    );
    if !prompt.images.is_empty() {
        request.push_str(" To see one, give its name to read_file as the path.");
    }
    loop {
        if meter.turns_left() == 0 {
            return Err(meter.out_of_turns());
        }
        let stopping = async {
            dispatcher.concluded().await?;
            tokio::time::sleep(GRACE).await;
            Ok(String::new())
        };
        let reply = tokio::select! {
            reply = run_once(pass, &request) => reply,
            reply = stopping => reply,
        };
        if let Some(conclusion) = dispatcher.conclusion() {
            return conclusion;
        }
        let reply = reply?;
        meter.tally().transcript.push(Turn::saying(&reply));
        let correction = dispatcher.take_reply(&reply).unwrap_or_default();
        if let Some(conclusion) = dispatcher.conclusion() {
            return conclusion;
        }
        // Repeat its reply to it, since the program keeps no session.
        request = format!(
            "{request}\n\nYou have worked on this already, and replied:\n{}\n\n{correction}",
            clip(&reply, 20_000)
        );
    }
}

/// Pays for a program that has ended, and gives its reply.
fn reply_of(pass: PassContext<'_>, ended: ProgramOutput) -> Result<String, Failure> {
    let pointers = pass.plan.profile.for_agent.output.as_ref();
    let output = AgentOutput::parse(&ended.stdout, pointers);
    let price = match &pass.plan.model {
        Some(model) if output.tokens.input > 0 => pass.host.prices.get(model),
        _ => None,
    };
    pass.meter.charge(output.tokens, price);
    if ended.status.success() && output.error.is_none() {
        return Ok(output.text);
    }
    let reported = output
        .error
        .or_else(|| AgentOutput::parse(&ended.stderr, pointers).error);
    Err(Failure::error(format!(
        "`{}` failed ({}): {}",
        pass.plan.profile.command[0],
        describe_exit(ended.status),
        clip_middle(reported.unwrap_or(ended.stderr).trim(), 2000)
    )))
}

/// Without the tools that the contract requires, a program saw nothing of the workspace and could
/// change nothing, whatever it says.
fn never_reached_tools(program: &str, reply: &str) -> Failure {
    let message = format!(
        "`{program}` never connected to the MCP server that has its tools, so its reply is not \
         used: {}",
        clip(reply.trim(), 500)
    );
    Failure::error(message)
        .hint("pass it {mcp_config} in the backend's `command`, and allow it to use MCP servers")
}

/// Starts the program in its sandbox, with the request on stdin, and gives its reply.
async fn run_once(pass: PassContext<'_>, request: &str) -> Result<String, Failure> {
    let PassContext {
        plan,
        host,
        dispatcher,
        meter,
        ..
    } = pass;
    // A program that is cut short never reports its tokens. So the pass's cost counts as unknown
    // until the program has ended.
    let earlier_cost = meter.tally().usage.usd.take();
    let program = program::find(&plan.profile, host.workspace.env())?;
    let temporary = private::temporary_folder().map_err(cannot_start)?;
    let folder = temporary.path();
    let (mut policy, mut launch) =
        launch::prepare(&program, plan, host, request, folder).map_err(cannot_start)?;
    let wall = HostWall::around(pass, &mut policy, &mut launch).map_err(cannot_start)?;
    let mut logins =
        Logins::lend(&plan.profile, &host.env, &folder.join("home")).map_err(cannot_start)?;
    let socket = folder.join("door/gate.sock");
    let server = ToolServer::listen(&socket, dispatcher.tools(), handler(dispatcher, meter))
        .map_err(cannot_start)?;
    let sandboxed = host.sandbox()?.wrap(&policy, launch);
    let process = sandboxed
        .and_then(|launch| launch.spawn())
        .map_err(cannot_start)?;
    tracing::debug!(program = %program.display(), "started an agent program");

    let input = plan.profile.for_agent.stdin.as_deref().unwrap_or(request);
    let keeping_logins = async {
        loop {
            tokio::time::sleep(LOGIN_CHECK).await;
            logins.synchronise();
        }
    };
    let ended = tokio::select! {
        ended = process.output(input) => ended,
        never = keeping_logins => never,
    };
    let ended = ended.map_err(|error| Failure::error(format!("the agent failed: {error}")))?;
    tracing::debug!(status = %ended.status, "the agent program ended");
    meter.tally().usage.usd = earlier_cost;
    let reply = reply_of(pass, ended).map_err(|failure| Failure {
        hint: wall.and_then(|wall| wall.record_refusals()),
        ..failure
    })?;
    if !server.was_reached() && !plan.contract.requires.is_empty() {
        return Err(never_reached_tools(&plan.profile.command[0], &reply));
    }
    Ok(reply)
}

/// Passes the program's calls to the gate, and counts each as a turn. Once the turns are spent, a
/// call is answered with the request for a last turn, in which only the answer is taken.
fn handler(dispatcher: &Arc<Dispatcher>, meter: &Arc<Meter>) -> CallHandler {
    let dispatcher = dispatcher.clone();
    let meter = meter.clone();
    let late_calls = Arc::new(AtomicUsize::new(0));
    Arc::new(move |name, arguments| {
        let dispatcher = dispatcher.clone();
        let meter = meter.clone();
        let late_calls = late_calls.clone();
        Box::pin(async move {
            if let Err(spent) = meter.take_turn() {
                let request = meter.begin_last_turn(spent.clone());
                if late_calls.fetch_add(1, Relaxed) >= MAX_LATE_CALLS {
                    dispatcher.conclude(Err(spent));
                } else if name != SUBMIT {
                    let text = format!("This call was not carried out. {request}");
                    return ToolResult::error(dispatcher.for_model(&text));
                }
            } else {
                let turn = Turn::calling(vec![Call::new(&name, &arguments)]);
                meter.tally().transcript.push(turn);
            }
            dispatcher.call(&name, arguments).await
        })
    })
}
