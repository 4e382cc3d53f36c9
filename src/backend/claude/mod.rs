//! The `claude` program, with its own tools removed and the gate's served over MCP.

mod events;
mod launch;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{OnceCell, mpsc};

pub use self::events::check_version;
use self::events::{UPDATE, Watch};
use self::launch::Limits;
use super::{MAX_OUTPUT_BYTES, Meter, cannot_start, program_of};
use crate::base::private;
use crate::base::process::{Capture, Env, Launch, describe_exit, env};
use crate::config::Host;
use crate::gate::Dispatcher;
use crate::gate::serve::{Handler, Server};
use crate::model::{Prompt, ToolSpec};
use crate::plan::Plan;
use crate::types::{Failure, Status};

/// How long the program may take to report its cost, or to exit, once the answer is in.
const GRACE: Duration = Duration::from_secs(3);

pub struct Claude {
    program: PathBuf,
    plan: Arc<Plan>,
    host: Arc<Host>,
    version: OnceCell<String>,
}

pub fn shown_command(plan: &Plan, tools: &[ToolSpec]) -> Vec<String> {
    let limits = Limits {
        turns: plan.budget.turns,
        usd: plan.flags.caps.usd,
    };
    plan.profile
        .command
        .iter()
        .take(1)
        .cloned()
        .chain(launch::arguments(plan, tools, Path::new("TEMP"), &limits))
        .collect()
}

/// What `claude --version` prints, if anything.
pub async fn ask_version(program: &Path, outer: &Env) -> String {
    let env = outer.only(&[env::BASIC, &["HOME"]].concat());
    let mut printed = Capture::new(200);
    if let Ok(mut process) = (Launch {
        program: program.into(),
        args: vec!["--version".into()],
        env,
        folder: "/".into(),
    })
    .spawn()
    {
        let (_, stdout, _) = process.take_streams();
        let _ = tokio::time::timeout(Duration::from_secs(5), printed.drain(stdout)).await;
    }
    printed.text().trim().into()
}

impl Claude {
    pub fn new(plan: &Arc<Plan>, host: &Arc<Host>) -> Result<Claude, Failure> {
        Ok(Claude {
            program: program_of(&plan.profile, &host.env)?,
            plan: plan.clone(),
            host: host.clone(),
            version: OnceCell::new(),
        })
    }

    pub async fn run(
        &self,
        prompt: &Prompt,
        dispatcher: &Arc<Dispatcher>,
        meter: &Meter,
    ) -> Result<Value, Failure> {
        meter.check_tokens()?;
        // The `init` event tells the version too, but by then an old one has sent the `@file`.
        if prompt.user_blocks().iter().any(|text| text.contains('@')) {
            let version = self
                .version
                .get_or_init(|| ask_version(&self.program, &self.host.env))
                .await;
            Some(version)
                .filter(|version| version.starts_with(|c: char| c.is_ascii_digit()))
                .map_or(Ok(()), |version| check_version(version))?;
        }
        let share = meter.reserve_share()?;
        let limits = Limits {
            turns: meter.turns_left(),
            usd: share.as_ref().map(|share| share.usd()),
        };
        if limits.turns == 0 {
            return Err(meter.out_of_turns());
        }
        let folder = private::temporary_folder().map_err(cannot_start)?;
        let _server = Server::listen(
            &folder.path().join("gate.sock"),
            dispatcher.tools(),
            handler(dispatcher),
        )
        .map_err(cannot_start)?;
        let args = launch::arguments(&self.plan, dispatcher.tools(), folder.path(), &limits);
        let launch = launch::prepare(
            &self.program,
            args,
            &self.plan,
            &self.host,
            &prompt.system,
            folder.path(),
        );
        let mut process = launch
            .and_then(|launch| launch.spawn())
            .map_err(cannot_start)?;
        process.own_folder = Some(folder.path().into());
        // Killed outright, it leaves a lock on its config that holds up the user's next `claude`.
        process.notice = Duration::from_millis(300);
        let (stdin, stdout, stderr) = process.take_streams();

        let (to_program, messages) = mpsc::unbounded_channel();
        let _ = to_program.send(user_message(&prompt.user_blocks()));
        let mut watch = Watch::new(dispatcher, meter, &self.host.prices);
        let mut errors = Capture::new(2000);
        let streams = async {
            tokio::join!(errors.drain(stderr), feed(stdin, messages));
            std::future::pending().await
        };
        let stopping = async {
            let first = dispatcher.concluded().await;
            let _ = to_program.send(
                json!({"type": "control_request", "request_id": "stop", "request": {"subtype": "interrupt"}}),
            );
            tokio::time::sleep(GRACE).await;
            dispatcher.conclusion().unwrap_or(first)
        };
        let ended = async {
            let conclusion = converse(stdout, &mut watch, dispatcher, &to_program)
                .await
                .transpose();
            if conclusion.is_none() {
                let _ = tokio::time::timeout(GRACE, process.child.wait()).await;
            }
            conclusion
        };
        let conclusion = tokio::select! {
            biased;
            never = streams => never,
            conclusion = stopping => Some(conclusion),
            conclusion = ended => conclusion,
        };
        if let Some(conclusion) = conclusion {
            match &conclusion {
                // Its stdin is closed by now, so it leaves by itself.
                Ok(_) => drop(tokio::time::timeout(GRACE, process.child.wait()).await),
                Err(failure) if failure.status == Status::Violation => process.kill(),
                Err(_) => {}
            }
            return conclusion;
        }
        let exit = process
            .child
            .try_wait()
            .ok()
            .flatten()
            .map_or("it closed its output".into(), describe_exit);
        let errors = errors.text();
        if !watch.started && errors.contains("unknown option") {
            return Err(
                Failure::refused(format!("this `claude` is too old: {}", errors.trim()))
                    .hint(UPDATE),
            );
        }
        Err(Failure::error(format!(
            "Claude Code ended with no result ({exit}): {}",
            errors.trim()
        )))
    }
}

fn handler(dispatcher: &Arc<Dispatcher>) -> Handler {
    let dispatcher = dispatcher.clone();
    Arc::new(move |name, arguments| {
        let dispatcher = dispatcher.clone();
        Box::pin(async move {
            let result = dispatcher.call(&name, arguments).await;
            // With the result held back, it is interrupted before it pays for one more request.
            if dispatcher.conclusion().is_some() {
                tokio::time::sleep(GRACE).await;
            }
            result
        })
    })
}

/// `client_composed` keeps `@file` and `/command` in the text from being expanded.
fn user_message(blocks: &[&str]) -> Value {
    json!({"type": "user", "message": {"role": "user", "content": blocks.join("\n\n")}, "client_composed": true})
}

async fn feed(mut stdin: ChildStdin, mut messages: mpsc::UnboundedReceiver<Value>) {
    while let Some(message) = messages.recv().await {
        if stdin
            .write_all(format!("{message}\n").as_bytes())
            .await
            .is_err()
        {
            break;
        }
    }
}

/// `None` if the program's output ends before the step has its answer.
async fn converse(
    stdout: ChildStdout,
    watch: &mut Watch<'_>,
    dispatcher: &Dispatcher,
    to_program: &mpsc::UnboundedSender<Value>,
) -> Result<Option<Value>, Failure> {
    const MAX_STRAY_LINES: usize = 1000;
    let mut stdout = BufReader::new(stdout);
    let (mut line, mut stray_lines) = (Vec::new(), 0);
    loop {
        line.clear();
        if (&mut stdout)
            .take(MAX_OUTPUT_BYTES as u64)
            .read_until(b'\n', &mut line)
            .await
            .unwrap_or(0)
            == 0
        {
            return dispatcher.conclusion().transpose();
        }
        let event = serde_json::from_slice(&line).ok().filter(Value::is_object);
        stray_lines += usize::from(event.is_none());
        if line.len() == MAX_OUTPUT_BYTES || stray_lines > MAX_STRAY_LINES {
            return Err(Failure::error(
                "Claude Code floods its output with text that is not its events",
            ));
        }
        if let Some(text) = watch.follow(&event.unwrap_or_default())? {
            let correction = dispatcher.take_reply(&text).err();
            if let Some(conclusion) = dispatcher.conclusion() {
                return conclusion.map(Some);
            }
            let _ = to_program.send(user_message(&[&correction.unwrap_or_default()]));
        }
    }
}
