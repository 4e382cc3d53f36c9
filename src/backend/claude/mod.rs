//! The `claude` program, with its own tools removed and the gate's served over MCP.

mod events;
mod launch;
pub(super) mod version;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{OnceCell, mpsc};

use self::events::EventMonitor;
use super::program::{self, cannot_start};
use super::{Backend, PassContext, Readiness};
use crate::base::private;
use crate::base::process::{Capture, MAX_OUTPUT_BYTES, ProcessTree, describe_exit};
use crate::base::text::estimate_tokens;
use crate::config::{Host, Profile};
use crate::gate::Dispatcher;
use crate::gate::serve::{CallHandler, ToolServer};
use crate::model::{Image, Prompt, ToolSpec};
use crate::plan::{BackendFacts, Plan};
use crate::review::Answer;
use crate::types::{Failure, Status};

/// How long the program may take to report its cost, or to exit, once the answer is in.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Claude {
    /// What `--version` printed, once a pass has needed to know.
    version: OnceCell<Result<String, Failure>>,
}

impl Backend for Claude {
    fn facts(&self, _profile: &Profile) -> BackendFacts {
        BackendFacts {
            needs_command: true,
            granted_by: program::TOOLS_SERVED,
            withheld_by: |tools| {
                format!(
                    "--disallowedTools {} and --tools=; the gate does not serve them; \
                 an extra tool at start is a violation",
                    launch::own_names(tools.iter())
                )
            },
            budget_by: "--max-turns, and a count of each reply; \
                        at a limit the process tree is ended",
            outside_control: vec![
                "Claude Code runs outside the sandbox, with your login. \
                 We rely on it to honour its flags; `verify` tests that."
                    .into(),
                "It tells its tokens after each reply, so one reply can pass a budget.".into(),
            ],
            ..BackendFacts::GATE_ONLY
        }
    }

    fn readiness(&self, profile: &Profile, host: &Host) -> Result<Readiness, Failure> {
        program::find(profile, host.workspace.env()).map(Readiness::Program)
    }

    fn least_cached_tokens(&self) -> Option<u64> {
        Some(512)
    }

    fn command(&self, plan: &Plan, _host: &Host, tools: &[ToolSpec]) -> Option<Vec<String>> {
        let (turns, usd) = (plan.budget.turns, plan.flags.caps.usd);
        let mut command = Vec::from_iter(plan.profile.command.first().cloned());
        command.extend(launch::arguments(
            plan,
            tools,
            Path::new("TEMP"),
            turns,
            usd,
        ));
        Some(command)
    }

    fn run<'a>(&'a self, pass: PassContext<'a>) -> BoxFuture<'a, Result<Answer, Failure>> {
        Box::pin(self.run_pass(pass))
    }
}

impl Claude {
    async fn run_pass(&self, pass: PassContext<'_>) -> Result<Answer, Failure> {
        let PassContext {
            plan,
            host,
            prompt,
            dispatcher,
            meter,
        } = pass;
        let program = program::find(&plan.profile, host.workspace.env())?;
        meter.check_tokens()?;
        // Check the version first if the prompt may name an `@file`. The `init` event tells it
        // too, but by then an old version has sent the file.
        if prompt.user_blocks().iter().any(|text| text.contains('@')) {
            let ask = || version::checked(&program, host.workspace.env());
            self.version.get_or_init(ask).await.clone()?;
        }
        let share = meter.ledger.reserve_share()?;
        let usd = share.as_ref().map(|share| share.amount.usd);
        let turns = meter.turns_left();
        if turns == 0 {
            return Err(meter.out_of_turns());
        }
        let temporary = private::temporary_folder().map_err(cannot_start)?;
        let folder = temporary.path();
        let socket = folder.join("gate.sock");
        let _server =
            ToolServer::listen(&socket, dispatcher.tools(), handler(pass)).map_err(cannot_start)?;
        let args = launch::arguments(plan, dispatcher.tools(), folder, turns, usd);
        let launch = launch::prepare(&program, args, plan, host, &prompt.system, folder);
        let mut process = launch
            .and_then(|launch| launch.spawn())
            .map_err(cannot_start)?;
        tracing::debug!(program = %program.display(), "started Claude Code");
        process.own_folder = Some(folder.into());
        // Give it time to leave: killed outright, it leaves a lock on its config that holds up
        // the user's next `claude`.
        process.notice = Duration::from_millis(300);
        supervise(pass, &mut process).await
    }
}

/// Sends the prompt, and follows the program until the pass has ended.
async fn supervise(pass: PassContext<'_>, process: &mut ProcessTree) -> Result<Answer, Failure> {
    let dispatcher = pass.dispatcher;
    let (stdin, stdout, stderr) = process.take_streams();
    let (to_program, messages) = mpsc::unbounded_channel();
    let _ = to_program.send(user_message(opening(pass.prompt)));
    let mut monitor = EventMonitor::new(dispatcher, pass.meter, &pass.host.prices);
    let mut errors = Capture::new(2000);
    let streams = async {
        tokio::join!(errors.drain(stderr), feed(stdin, messages));
        std::future::pending().await
    };
    let stopping = async {
        let first = dispatcher.concluded().await;
        let _ = to_program.send(interrupt_message());
        tokio::time::sleep(GRACE).await;
        dispatcher.conclusion().unwrap_or(first)
    };
    let ended = async {
        let conclusion = converse(stdout, &mut monitor, dispatcher, &to_program).await;
        if let Ok(None) = conclusion {
            wait_briefly(process).await;
        }
        conclusion.transpose()
    };
    let conclusion = tokio::select! {
        biased;
        never = streams => never,
        conclusion = stopping => Some(conclusion),
        conclusion = ended => conclusion,
    };
    let Some(conclusion) = conclusion else {
        return Err(no_result(process, monitor.started, errors.text().trim()));
    };
    match &conclusion {
        // Its stdin is closed by now, so it leaves by itself.
        Ok(_) => wait_briefly(process).await,
        Err(failure) if failure.status == Status::Violation => process.kill(),
        Err(_) => {}
    }
    conclusion
}

async fn wait_briefly(process: &mut ProcessTree) {
    let _ = tokio::time::timeout(GRACE, process.child.wait()).await;
}

/// The failure of a program whose output ended before the pass had its answer.
fn no_result(process: &mut ProcessTree, started: bool, stderr: &str) -> Failure {
    if !started && stderr.contains("unknown option") {
        let refusal = Failure::refused(format!("this `claude` is too old: {stderr}"));
        return refusal.hint(version::UPDATE);
    }
    let exit = match process.child.try_wait() {
        Ok(Some(status)) => describe_exit(status),
        _ => "it closed its output".into(),
    };
    Failure::error(format!(
        "Claude Code ended with no result ({exit}): {stderr}"
    ))
}

/// Passes the program's calls to the gate. A result also announces the last turn, since the
/// program takes no other message while it works.
fn handler(pass: PassContext<'_>) -> CallHandler {
    let dispatcher = pass.dispatcher.clone();
    let meter = pass.meter.clone();
    Arc::new(move |name, arguments| {
        let dispatcher = dispatcher.clone();
        let meter = meter.clone();
        Box::pin(async move {
            let mut result = dispatcher.call(&name, arguments).await;
            // Once the answer is in, the program is being interrupted. If it got this result first,
            // it would pay for one more request.
            if dispatcher.conclusion().is_some() {
                tokio::time::sleep(2 * GRACE).await;
                return result;
            }
            let (latest, price) = meter.tally().latest_request;
            let input = latest + estimate_tokens(&result.text);
            if let Some(request) = meter.last_turn_request(input, price) {
                result.text.append("\n\n", dispatcher.for_model(request));
            }
            result
        })
    })
}

/// The prompt, with a cache mark at the end of the block that passes share.
fn opening(prompt: &Prompt) -> Value {
    let mut blocks = match prompt.user_blocks()[..] {
        [shared, own] => vec![
            json!({"type": "text", "text": shared, "cache_control": {"type": "ephemeral"}}),
            json!({"type": "text", "text": own}),
        ],
        _ if prompt.images.is_empty() => return prompt.user().into(),
        _ => vec![json!({"type": "text", "text": prompt.user()})],
    };
    blocks.extend(prompt.images.iter().map(Image::for_claude));
    blocks.into()
}

/// `client_composed` keeps `@file` and `/command` in the text from being expanded.
fn user_message(content: Value) -> Value {
    json!({"type": "user", "message": {"role": "user", "content": content}, "client_composed": true})
}

fn interrupt_message() -> Value {
    json!({"type": "control_request", "request_id": "stop", "request": {"subtype": "interrupt"}})
}

async fn feed(mut stdin: ChildStdin, mut messages: mpsc::UnboundedReceiver<Value>) {
    while let Some(message) = messages.recv().await {
        let line = format!("{message}\n");
        if stdin.write_all(line.as_bytes()).await.is_err() {
            break;
        }
    }
}

/// Follows the program's events, and corrects its replies. `None` if they end before the
/// pass has its answer.
async fn converse(
    stdout: ChildStdout,
    monitor: &mut EventMonitor<'_>,
    dispatcher: &Dispatcher,
    to_program: &mpsc::UnboundedSender<Value>,
) -> Result<Option<Answer>, Failure> {
    const MAX_STRAY_LINES: usize = 1000;
    let mut stdout = BufReader::new(stdout);
    let mut line = Vec::new();
    let mut stray_lines = 0;
    loop {
        line.clear();
        let mut limited = (&mut stdout).take(MAX_OUTPUT_BYTES as u64);
        if limited.read_until(b'\n', &mut line).await.unwrap_or(0) == 0 {
            return dispatcher.conclusion().transpose();
        }
        let event = serde_json::from_slice(&line).ok().filter(Value::is_object);
        if event.is_none() {
            stray_lines += 1;
        }
        if line.len() == MAX_OUTPUT_BYTES || stray_lines > MAX_STRAY_LINES {
            return Err(Failure::error(
                "Claude Code floods its output with text that is not its events",
            ));
        }
        if let Some(text) = monitor.follow(&event.unwrap_or_default())? {
            let correction = dispatcher.take_reply(&text);
            if let Some(conclusion) = dispatcher.conclusion() {
                return conclusion.map(Some);
            }
            let _ = to_program.send(user_message(correction.unwrap_or_default().as_str().into()));
        }
    }
}
