//! Any agent program, in a sandbox with no sight of the workspace. The gate is its only door.

mod launch;
mod login;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use self::launch::Placeholders;
use self::login::Logins;
use super::{MAX_OUTPUT_BYTES, Meter, cannot_start, program_of};
use crate::base::private;
use crate::base::process::{Capture, describe_exit};
use crate::base::text::{clip, clip_middle, decode};
use crate::config::{Host, OutputPointers};
use crate::gate::Dispatcher;
use crate::gate::serve::{Handler, SERVER_NAME, Server};
use crate::model::script::{Call, Turn};
use crate::model::{Prompt, Tokens};
use crate::plan::Plan;
use crate::types::Failure;

/// How long the program may take to report its usage once the answer is in.
const GRACE: Duration = Duration::from_secs(20);
const LOGIN_CHECK: Duration = Duration::from_millis(100);

pub struct Agent {
    program: PathBuf,
    plan: Arc<Plan>,
    host: Arc<Host>,
}

pub fn shown_command(plan: &Plan, host: &Host) -> Vec<String> {
    Placeholders::new(plan, host, Path::new("TEMP")).command(&plan.profile)
}

impl Agent {
    pub fn new(plan: &Arc<Plan>, host: &Arc<Host>) -> Result<Agent, Failure> {
        Ok(Agent {
            program: program_of(&plan.profile, &host.env)?,
            plan: plan.clone(),
            host: host.clone(),
        })
    }

    pub async fn run(
        &self,
        prompt: &Prompt,
        dispatcher: &Arc<Dispatcher>,
        meter: &Arc<Meter>,
    ) -> Result<Value, Failure> {
        // The opening also keeps the text from starting with a `/command`.
        let mut request = format!(
            "Your working folder is empty. The workspace is reachable only through the tools of the MCP server `{SERVER_NAME}`.\n\n{}\n\n{}",
            prompt.system,
            prompt.user()
        );
        loop {
            if meter.turns_left() == 0 {
                return Err(meter.out_of_turns());
            }
            let stopping = async {
                dispatcher.concluded().await?;
                tokio::time::sleep(GRACE).await;
                Ok(String::new())
            };
            let said = tokio::select! {
                said = self.run_once(&request, dispatcher, meter) => said,
                said = stopping => said,
            };
            if let Some(conclusion) = dispatcher.conclusion() {
                return conclusion;
            }
            let said = said?;
            meter.reading().transcript.push(Turn::saying(&said));
            let correction = dispatcher.take_reply(&said).err().unwrap_or_default();
            if let Some(conclusion) = dispatcher.conclusion() {
                return conclusion;
            }
            // The program keeps no session, so it starts again with what it said.
            request = format!(
                "{request}\n\nYou have worked on this already, and replied:\n{}\n\n{correction}",
                clip(&said, 20_000)
            );
        }
    }

    async fn run_once(
        &self,
        request: &str,
        dispatcher: &Arc<Dispatcher>,
        meter: &Arc<Meter>,
    ) -> Result<String, Failure> {
        let temporary = private::temporary_folder().map_err(cannot_start)?;
        let folder = temporary.path();
        let (policy, launch) =
            launch::prepare(&self.program, &self.plan, &self.host, folder).map_err(cannot_start)?;
        let mut logins = Logins::lend(&self.plan.profile, &self.host.env, &folder.join("home"))
            .map_err(cannot_start)?;
        let _server = Server::listen(
            &folder.join("door/gate.sock"),
            dispatcher.tools(),
            handler(dispatcher, meter),
        )
        .map_err(cannot_start)?;
        let mut process = self
            .host
            .sandbox()?
            .wrap(&policy, launch)
            .and_then(|launch| launch.spawn())
            .map_err(cannot_start)?;
        let (mut stdin, stdout, stderr) = process.take_streams();
        // Its cost stays unknown unless it reports tokens of a model that has a price.
        let earlier_cost = meter.reading().usage.usd.take();

        let (mut output, mut errors) = (Vec::new(), Capture::new(8000));
        let feeding = async move { drop(stdin.write_all(request.as_bytes()).await) };
        let reading = async {
            match stdout
                .take(MAX_OUTPUT_BYTES as u64)
                .read_to_end(&mut output)
                .await
            {
                Ok(MAX_OUTPUT_BYTES) => Err(Failure::error(format!(
                    "the agent printed more than the limit of {} MiB",
                    MAX_OUTPUT_BYTES >> 20
                ))),
                _ => Ok(()),
            }
        };
        let others = async {
            tokio::join!(feeding, errors.drain(stderr), process.child.wait())
                .2
                .map_err(cannot_start)
        };
        let keeping_login = async {
            loop {
                tokio::time::sleep(LOGIN_CHECK).await;
                logins.synchronise();
            }
        };
        let ((), exit) = tokio::select! {
            ended = async { tokio::try_join!(reading, others) } => ended?,
            never = keeping_login => never,
        };

        let printed = Printed::read(&decode(&output).0, self.plan.profile.output.as_ref());
        let price = self
            .plan
            .model
            .as_ref()
            .and_then(|model| self.host.prices.get(model))
            .filter(|_| printed.tokens.input > 0);
        meter.reading().usage.usd = earlier_cost;
        meter.charge(printed.tokens, price.map(|price| price.of(printed.tokens)));
        if exit.success() && printed.error.is_none() {
            return Ok(printed.text);
        }
        let on_stderr = || Printed::read(&errors.text(), self.plan.profile.output.as_ref()).error;
        let why = printed
            .error
            .or_else(on_stderr)
            .unwrap_or_else(|| errors.text());
        let name = &self.plan.profile.command[0];
        Err(Failure::error(format!(
            "`{name}` failed ({}): {}",
            describe_exit(exit),
            clip_middle(why.trim(), 2000)
        )))
    }
}

fn handler(dispatcher: &Arc<Dispatcher>, meter: &Arc<Meter>) -> Handler {
    let (dispatcher, meter) = (dispatcher.clone(), meter.clone());
    Arc::new(move |name, arguments| {
        let (dispatcher, meter) = (dispatcher.clone(), meter.clone());
        Box::pin(async move {
            match meter.take_turn() {
                Ok(()) => meter
                    .reading()
                    .transcript
                    .push(Turn::calling(vec![Call::new(&name, &arguments)])),
                Err(spent) => dispatcher.conclude(Err(spent)),
            }
            dispatcher.call(&name, arguments).await
        })
    })
}

#[derive(Default)]
struct Printed {
    text: String,
    error: Option<String>,
    tokens: Tokens,
}

impl Printed {
    fn read(output: &str, pointers: Option<&OutputPointers>) -> Printed {
        let Some(pointers) = pointers else {
            return Printed {
                text: output.into(),
                ..Printed::default()
            };
        };
        // One JSON value after any notices, or one on each line.
        let start = output.rfind("\n{\n").unwrap_or(0);
        let whole = serde_json::from_str(&output[start..]).ok();
        let values: Vec<Value> = whole.map_or_else(
            || {
                output
                    .lines()
                    .filter_map(|line| serde_json::from_str(line).ok())
                    .collect()
            },
            |value| vec![value],
        );
        let text = |pointer: &str| {
            values
                .iter()
                .rev()
                .find_map(|value| Some(value.pointer(pointer)?.as_str()?.to_owned()))
        };
        let count = |pointer: &Option<String>| {
            pointer
                .as_ref()
                .and_then(|pointer| values.iter().rev().find_map(|value| sum(value, pointer)))
                .unwrap_or(0)
        };
        Printed {
            text: text(&pointers.text).unwrap_or_default(),
            error: pointers.error.as_deref().and_then(text),
            tokens: Tokens {
                input: count(&pointers.input_tokens),
                output: count(&pointers.output_tokens),
                cached: count(&pointers.cached_tokens),
                cache_written: 0,
            },
        }
    }
}

fn sum(value: &Value, pointer: &str) -> Option<u64> {
    match pointer.split_once("/*") {
        Some((table, rest)) => Some(
            value
                .pointer(table)?
                .as_object()?
                .values()
                .filter_map(|entry| sum(entry, rest))
                .sum(),
        ),
        None => Some(value.pointer(pointer)?.as_u64()?.min(u32::MAX.into())),
    }
}
