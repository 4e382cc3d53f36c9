//! Follows Claude Code's event stream, and checks that it keeps to the plan.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

use super::launch::served_name;
use super::version;
use crate::backend::Meter;
use crate::base::json::items;
use crate::base::text::clip;
use crate::config::Prices;
use crate::gate::Dispatcher;
use crate::gate::serve::SERVER_NAME;
use crate::model::script::{Call, Turn};
use crate::model::{Observer, PATIENCE, Tokens};
use crate::types::{Failure, Status};

const LOG_IN: &str = "log in with `claude auth login`, or check the key in ANTHROPIC_API_KEY";

pub(crate) struct EventMonitor<'a> {
    dispatcher: &'a Dispatcher,
    meter: &'a Meter,
    prices: &'a Prices,
    /// Whether the program has named its tools, and they are the plan's.
    pub started: bool,
    message_id: Value,
    /// How long the program has waited between tries of the present request.
    waited: Duration,
    charged_for_reply: Tokens,
    charged_in_all: Tokens,
    /// Calls to tools that the plan does not have, by id. Each must fail.
    foreign_calls: BTreeMap<String, String>,
}

impl<'a> EventMonitor<'a> {
    pub(crate) fn new(dispatcher: &'a Dispatcher, meter: &'a Meter, prices: &'a Prices) -> Self {
        EventMonitor {
            dispatcher,
            meter,
            prices,
            started: false,
            message_id: Value::Null,
            waited: Duration::ZERO,
            charged_for_reply: Tokens::default(),
            charged_in_all: Tokens::default(),
            foreign_calls: BTreeMap::new(),
        }
    }

    /// Gives the last reply's text when the program has finished its turn.
    pub(crate) fn follow(&mut self, event: &Value) -> Result<Option<String>, Failure> {
        let kind = event["type"].as_str().unwrap_or_default();
        let subtype = event["subtype"].as_str().unwrap_or_default();
        match (kind, subtype) {
            ("system", "init") => self.init(event)?,
            ("system", "api_retry") => self.retry(event)?,
            ("system", hook) if hook.starts_with("hook_") => return Err(violation("ran a hook")),
            ("stream_event", _) if event["event"]["type"] == "message_start" => {
                self.reply(&event["event"]["message"])?;
            }
            ("stream_event", _) if event["event"]["type"] == "message_delta" => {
                self.charge(&event["event"]["usage"]);
            }
            ("assistant", _) if event["message"]["model"] != "<synthetic>" => {
                self.reply(&event["message"])?;
                self.content(&event["message"]);
            }
            ("user", _) => self.results(&event["message"])?,
            ("result", _) => return self.result(event).map(Some),
            _ => {}
        }
        Ok(None)
    }

    fn init(&mut self, event: &Value) -> Result<(), Failure> {
        let offered: BTreeSet<String> = items(&event["tools"])
            .iter()
            .filter_map(Value::as_str)
            .map(String::from)
            .collect();
        let planned: BTreeSet<String> = self
            .dispatcher
            .tools()
            .iter()
            .map(|tool| served_name(&tool.name))
            .collect();
        let list = |tools: BTreeSet<String>| Vec::from_iter(tools).join(", ");
        if !offered.is_subset(&planned) {
            return Err(violation(&format!(
                "offered tools that the contract does not grant: {}",
                list(&offered - &planned)
            )));
        }
        if let Some(server) = items(&event["mcp_servers"])
            .iter()
            .find(|server| server["name"] != SERVER_NAME)
        {
            return Err(violation(&format!(
                "started the MCP server {}",
                server["name"]
            )));
        }
        version::check(event["claude_code_version"].as_str().unwrap_or_default())?;
        if offered != planned {
            return Err(Failure::error(format!(
                "Claude Code did not take up the gate's tools: {}",
                list(&planned - &offered)
            )));
        }
        self.started = true;
        Ok(())
    }

    /// The program would retry for long, so this fails at the fifth try, or for a busy server after
    /// [`PATIENCE`]. A refused key gets one retry, which lets a key helper or a token refresh do
    /// its work.
    fn retry(&mut self, event: &Value) -> Result<(), Failure> {
        let reason = format!(
            "Claude Code's request failed ({}, HTTP {})",
            event["error"].as_str().unwrap_or("error"),
            event["error_status"]
        );
        let attempt = event["attempt"].as_u64().unwrap_or(1);
        let status = event["error_status"].as_u64();
        let is_busy = matches!(status, Some(429 | 503 | 529));
        let wait = Duration::from_millis(event["retry_delay_ms"].as_f64().unwrap_or(0.0) as u64);
        if attempt == 1 {
            self.waited = Duration::ZERO;
        }
        self.waited = self.waited.saturating_add(wait);
        match (status, attempt) {
            (Some(401 | 403), 2..) => Err(Failure::error(reason).hint(LOG_IN)),
            _ if (is_busy && self.waited > PATIENCE) || (!is_busy && attempt >= 5) => {
                Err(Failure::error(reason).hint("check the network, and try again later"))
            }
            _ => {
                if is_busy {
                    self.meter.tally().held_up.add(wait);
                }
                self.meter.retrying(&reason, wait);
                Ok(())
            }
        }
    }

    fn reply(&mut self, message: &Value) -> Result<(), Failure> {
        if !self.started {
            return Err(violation(
                "asked its model before it said which tools it has",
            ));
        }
        if message["id"] == self.message_id {
            return Ok(());
        }
        self.meter.reply_began();
        self.message_id = message["id"].clone();
        self.charged_for_reply = Tokens::default();
        // Charge the reply even if it is over budget, since its request has been sent.
        let allowed = self
            .meter
            .check_tokens()
            .and_then(|()| self.meter.take_turn());
        self.meter.tally().model = message["model"].as_str().map(Into::into);
        self.meter.tally().transcript.push(Turn::default());
        self.charge(&message["usage"]);
        allowed
    }

    /// A reply's counters are cumulative, so only their growth is charged.
    fn charge(&mut self, usage: &Value) {
        let growth = Tokens::from_anthropic(usage).beyond(self.charged_for_reply);
        self.charged_for_reply += growth;
        self.pay(growth);
    }

    fn pay(&mut self, tokens: Tokens) {
        if tokens != Tokens::default() {
            self.charged_in_all += tokens;
            let model = self.meter.tally().model.clone();
            let price = model.and_then(|model| self.prices.get(&model));
            let reply = self.charged_for_reply;
            self.meter.tally().latest_request = (reply.input + reply.output, price);
            self.meter.charge(tokens, price);
        }
    }

    /// Adds a reply's text and calls to the transcript, and notes calls that the gate will not see.
    fn content(&mut self, message: &Value) {
        let mut said = Turn::default();
        for block in items(&message["content"]) {
            said.text += block["text"].as_str().unwrap_or_default();
            let Some(name) = block["name"].as_str() else {
                continue;
            };
            let plain = name.strip_prefix(&served_name("")).unwrap_or(name);
            self.dispatcher.note_late_call(plain, &block["input"]);
            said.calls.push(Call::new(plain, &block["input"]));
            let mut tools = self.dispatcher.tools().iter();
            if !tools.any(|tool| served_name(&tool.name) == name) {
                self.dispatcher.note_refused(plain, &block["input"]);
                self.foreign_calls
                    .insert(block["id"].to_string(), name.into());
            }
        }
        if let Some(turn) = self.meter.tally().transcript.last_mut() {
            turn.text.push_str(&said.text);
            // Text is a remark, and not the answer, once a call follows it.
            if turn.calls.is_empty() && !said.calls.is_empty() {
                self.dispatcher.note_remark(&turn.text);
            }
            turn.calls.append(&mut said.calls);
        }
    }

    fn results(&mut self, message: &Value) -> Result<(), Failure> {
        for result in items(&message["content"]) {
            if let Some(name) = self
                .foreign_calls
                .remove(&result["tool_use_id"].to_string())
                && result["is_error"] != true
            {
                return Err(violation(&format!("ran its own tool {name}")));
            }
        }
        // Check the budget now, as the program is about to send another request.
        if self.dispatcher.conclusion().is_some() {
            Ok(())
        } else {
            self.meter.check_tokens()
        }
    }

    /// Reads the event that ends a turn. Its `subtype` says "success" for some failures too.
    fn result(&mut self, event: &Value) -> Result<String, Failure> {
        self.pay(Tokens::from_anthropic(&event["usage"]).beyond(self.charged_in_all));
        if let Some(usd) = event["total_cost_usd"].as_f64().filter(|usd| *usd > 0.0) {
            self.meter.settle_cost(usd);
        }
        let text = event["result"].as_str().unwrap_or_default();
        let subtype = event["subtype"].as_str().unwrap_or_default();
        match (subtype, event["stop_reason"].as_str()) {
            _ if self.started && self.dispatcher.conclusion().is_some() => Ok(text.into()),
            ("error_max_turns", _) => Err(self.meter.out_of_turns()),
            ("error_max_budget_usd", _) => Err(self.meter.ledger.out_of_dollars()),
            (_, Some(reason @ ("refusal" | "max_tokens"))) => Err(Failure::error(format!(
                "the reply was blocked or cut off: {reason}"
            ))),
            ("success", _) if event["is_error"] != true && self.started => Ok(text.into()),
            _ => Err(failure_in(event)),
        }
    }
}

/// Why a `result` event failed, in the most telling words that it has.
fn failure_in(event: &Value) -> Failure {
    let mut details = vec![&event["result"]];
    details.extend(items(&event["errors"]));
    details.extend([&event["terminal_reason"], &event["subtype"]]);
    let mut texts = details.into_iter().filter_map(Value::as_str);
    let why = texts.find(|text| !text.is_empty()).unwrap_or_default();
    let failure = Failure::error(format!("Claude Code failed: {}", clip(why, 600)));
    if matches!(event["api_error_status"].as_u64(), Some(401 | 403)) || why.contains("/login") {
        return failure.hint(LOG_IN);
    }
    failure
}

fn violation(what: &str) -> Failure {
    Failure::new(Status::Violation, format!("Claude Code {what}")).hint(
        "look for a wrapper script or managed settings around `claude`, \
         then run `yori-code verify --backend claude-code`",
    )
}
