//! Our own agent loop: ask the model, carry out its calls, and ask again.

use std::time::Duration;

use serde_json::Value;

use super::PassContext;
use crate::config::Price;
use crate::gate::{Dispatcher, SUBMIT};
use crate::model::script::Turn;
use crate::model::{Conversation, Model, Reply, Stop, ToolCall, ToolResult};
use crate::plan::BackendFacts;
use crate::types::Failure;

pub const DEFAULT_MAX_OUTPUT: u64 = 16_384;
/// How many garbled or lost replies in a row are asked for again.
const MAX_BAD_REPLIES: usize = 2;
const LOST_REPLY_WAIT: Duration = Duration::from_millis(500);

pub fn facts() -> BackendFacts {
    BackendFacts {
        needs_command: false,
        needs_sandbox: false,
        needs_model: false,
        needs_price: false,
        can_cap_tokens: true,
        keeps_own_tools: false,
        granted_by: "declared to the model; the gate carries out each call",
        withheld_by: |_| "prefilter: not declared to the model, and the gate refuses a call".into(),
        budget_by: "checked before each request, for each step",
        outside_control: Vec::new(),
    }
}

/// `price` is that of the model that was asked for. The one that answers may have another.
pub async fn run(
    pass: PassContext<'_>,
    model: Model,
    price: Option<Price>,
    max_output: u64,
) -> Result<Value, Failure> {
    let dispatcher = pass.dispatcher;
    let mut conversation = Conversation::new(model, pass.prompt, dispatcher.tools());
    loop {
        let reply = finished_reply(pass, &mut conversation, price, max_output).await?;
        pass.meter.tally().transcript.push(Turn::of_reply(&reply));
        if !reply.calls.is_empty() {
            conversation.answer(&carry_out(reply.calls, dispatcher).await);
        } else if let Err(correction) = dispatcher.take_reply(&reply.text) {
            conversation.add_user_turn(&[&correction]);
        }
        if let Some(conclusion) = dispatcher.conclusion() {
            return conclusion;
        }
    }
}

/// Asks until a reply is whole, and pays for each request.
async fn finished_reply(
    pass: PassContext<'_>,
    conversation: &mut Conversation,
    price: Option<Price>,
    max_output: u64,
) -> Result<Reply, Failure> {
    let meter = pass.meter;
    let on_retry = |reason: &str, wait| meter.retrying(reason, wait);
    let mut bad_replies = 0;
    loop {
        let reservation = meter
            .reserve(conversation.size_at_most(), max_output, price)
            .await?;
        meter.take_turn()?;
        let reply = conversation.next(reservation.max_output, &on_retry).await?;
        let mut price = price;
        if let Some(model) = &reply.model {
            price = pass.host.prices.get(model).or(price);
            meter.tally().model = Some(model.clone());
        }
        meter.charge(reply.tokens, price);
        let shortfall = reservation.release();
        match &reply.stop {
            Stop::Finished => return Ok(reply),
            Stop::Paused => {}
            Stop::Garbled(why) if bad_replies < MAX_BAD_REPLIES => {
                bad_replies += 1;
                meter.retrying(why, Duration::ZERO);
            }
            Stop::Lost(failure) if bad_replies < MAX_BAD_REPLIES => {
                bad_replies += 1;
                meter.retrying(&failure.message, LOST_REPLY_WAIT);
                tokio::time::sleep(LOST_REPLY_WAIT).await;
            }
            Stop::Garbled(why) => {
                return Err(Failure::error(format!(
                    "the model's replies are malformed: {why}"
                )));
            }
            Stop::Lost(failure) => return Err(failure.clone()),
            Stop::Blocked(why) => {
                return Err(Failure::error(format!(
                    "the provider blocked the reply: {why}"
                )));
            }
            Stop::CutOff(why) => return Err(shortfall.unwrap_or_else(|| cut_off(why))),
        }
    }
}

fn cut_off(why: &str) -> Failure {
    Failure::error(format!(
        "the reply was cut off ({why}), so none of it was used"
    ))
    .hint("select less input, or raise `max_output_tokens` in this backend's profile")
}

/// Runs `submit` last, since it ends the pass. The results keep the order of the calls.
async fn carry_out(calls: Vec<ToolCall>, dispatcher: &Dispatcher) -> Vec<(ToolCall, ToolResult)> {
    let submits = calls.iter().filter(|call| call.name == SUBMIT).count();
    let mut rejection = None;
    if submits > 1 {
        let text = dispatcher.reject("it came as several calls, and must be one");
        rejection = Some(ToolResult {
            text,
            is_error: true,
        });
    }
    let mut numbered: Vec<_> = calls.into_iter().enumerate().collect();
    numbered.sort_by_key(|(_, call)| call.name == SUBMIT);
    let mut answered = std::collections::BTreeMap::new();
    for (number, call) in numbered {
        let result = match &rejection {
            Some(rejection) if call.name == SUBMIT => rejection.clone(),
            _ => dispatcher.call(&call.name, call.arguments.clone()).await,
        };
        answered.insert(number, (call, result));
    }
    answered.into_values().collect()
}
