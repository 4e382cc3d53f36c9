//! Our own agent loop: ask the model, carry out its calls, and ask again.

use std::time::Duration;

use super::PassContext;
use super::window::{ContextWindow, NOTE_REQUEST};
use crate::base::text::clip_middle;
use crate::config::Price;
use crate::gate::{Dispatcher, SUBMIT};
use crate::model::script::Turn;
use crate::model::{
    Conversation, ConversationSize, Model, Observer, Reply, Stop, ToolCall, ToolResult,
};
use crate::plan::BackendFacts;
use crate::review::Answer;
use crate::types::{Failure, Status};

/// Reasoning counts against it, and OpenAI advises at least 25,000.
const DEFAULT_MAX_OUTPUT: u64 = 32_000;
/// How many garbled or lost replies in a row are asked for again.
const MAX_BAD_REPLIES: usize = 2;
const LOST_REPLY_WAIT: Duration = Duration::from_millis(500);
/// Results are not clipped below this, which leaves room for any error message.
const LEAST_RESULT_BYTES: usize = 400;
const SMALLER_STEPS: &str = "Your last reply was cut off at the limit of its length, so none of it \
    was used and none of its calls was made. Do the same work in smaller steps: shorter replies, \
    and a long file in several edits.";

pub(crate) fn facts() -> BackendFacts {
    BackendFacts {
        granted_by: "declared to the model; the gate carries out each call",
        withheld_by: |_| "prefilter: not declared to the model, and the gate refuses a call".into(),
        budget_by: "checked before each request, for each step",
        ..BackendFacts::GATE_ONLY
    }
}

pub(crate) async fn run(pass: PassContext<'_>, model: Model) -> Result<Answer, Failure> {
    let profile = &pass.plan.profile;
    // A script costs nothing, and has no window.
    let (price, window) = match model {
        Model::Live(_) => {
            let model = profile.model.as_deref().unwrap_or_default();
            (pass.host.prices.get(model), profile.context_tokens)
        }
        Model::Scripted(_) => (Some(Price::default()), None),
    };
    let conversation = Conversation::new(model, pass.prompt, pass.dispatcher.tools());
    let opening = conversation.size_at_most();
    let mut api_pass = ApiPass {
        pass,
        window: ContextWindow::new(window, opening, conversation.is_self_hosted()),
        conversation,
        price,
        was_cut_off: false,
    };
    loop {
        api_pass.take_turn().await?;
        if let Some(conclusion) = pass.dispatcher.conclusion() {
            return conclusion;
        }
        api_pass.prepare_next_turn().await?;
    }
}

/// One pass's conversation, which starts afresh whenever its window is full.
struct ApiPass<'a> {
    pass: PassContext<'a>,
    conversation: Conversation,
    window: ContextWindow,
    /// The requested model's price. If another model answers, as behind an alias, it is that one's.
    price: Option<Price>,
    /// The last reply was cut off at the limit of its length.
    was_cut_off: bool,
}

impl ApiPass<'_> {
    /// Asks for a reply, and acts on it.
    async fn take_turn(&mut self) -> Result<(), Failure> {
        let dispatcher = self.pass.dispatcher;
        let size = self.conversation.size_at_most();
        let reply = match self.ask().await? {
            Asked::Whole(reply) => reply,
            // A reply that the budget cut short would only be cut shorter.
            Asked::CutOff(_, failure)
                if self.was_cut_off || failure.status == Status::BudgetExceeded =>
            {
                return Err(failure);
            }
            Asked::CutOff(reply, failure) => {
                self.was_cut_off = true;
                dispatcher.note_cut_off(&reply);
                self.pass.meter.retrying(&failure.message, Duration::ZERO);
                self.conversation.add_request(SMALLER_STEPS);
                return Ok(());
            }
            Asked::TooLong(_) if self.window.has_grown(size) => {
                self.window.lower_below(size);
                self.start_afresh("");
                return Ok(());
            }
            Asked::TooLong(failure) => return Err(failure),
        };
        self.was_cut_off = false;
        let turn = Turn::from_reply(&reply);
        self.pass.meter.tally().transcript.push(turn);
        if !reply.calls.is_empty() {
            dispatcher.note_remark(&reply.text);
            if reply.calls.iter().any(|call| call.name == SUBMIT) {
                dispatcher.note_words_beside_answer(&reply.text);
            }
            let mut answered = carry_out(reply.calls, dispatcher).await;
            self.fit_results(&mut answered);
            self.conversation.answer(&answered);
            // No later turn will come, so what was said along with the calls is the answer.
            let is_last_turn = self.pass.meter.tally().limit.is_some();
            if is_last_turn && !reply.text.trim().is_empty() {
                dispatcher.take_reply(&reply.text);
            }
        } else if let Some(correction) = dispatcher.take_reply(&reply.text) {
            self.conversation.add_request(correction);
        }
        Ok(())
    }

    /// Announces the last turn, or hands over from a full window. Neither is done for a script.
    async fn prepare_next_turn(&mut self) -> Result<(), Failure> {
        if self.conversation.is_scripted() || self.announce_last_turn() {
            return Ok(());
        }
        if self.window.is_full(self.conversation.size_at_most()) {
            let note = self.ask_for_note().await?;
            self.start_afresh(&note);
            self.announce_last_turn();
        }
        Ok(())
    }

    /// True if the next turn is the last.
    fn announce_last_turn(&mut self) -> bool {
        let size = self.conversation.size_at_most();
        let request = self.pass.meter.last_turn_request(size, self.price);
        if let Some(request) = request {
            self.conversation
                .add_request(self.pass.dispatcher.for_model(request));
        }
        request.is_some()
    }

    /// Empty if the model writes none. Calls in its place are not carried out: their results
    /// would have no room.
    async fn ask_for_note(&mut self) -> Result<String, Failure> {
        self.conversation.add_request(NOTE_REQUEST);
        let size = self.conversation.size_at_most();
        if self.window.room_for_reply(size).is_err() {
            return Ok(String::new());
        }
        Ok(match self.ask().await? {
            Asked::Whole(reply) | Asked::CutOff(reply, _) => reply.text,
            Asked::TooLong(_) => String::new(),
        })
    }

    fn start_afresh(&mut self, note: &str) {
        let meter = self.pass.meter;
        let hand_over = self.window.hand_over(note, &meter.tally().transcript);
        let mut prompt = self.pass.prompt.clone();
        prompt
            .own
            .append("\n\n", self.pass.dispatcher.for_model(&hand_over));
        self.conversation.start_afresh(&prompt);
        self.window.reopen(self.conversation.size_at_most());
        meter.notice("the model's window filled, so it went on from a hand-over note");
    }

    /// Clips the longest results until the window and the budget have room for one more turn.
    fn fit_results(&self, answered: &mut [(ToolCall, ToolResult)]) {
        if self.conversation.is_scripted() {
            return;
        }
        let fits = |max_bytes: usize| {
            let mut size = self.conversation.size_at_most();
            for (_, result) in answered.iter() {
                size += ConversationSize::at_most_of(&clip_middle(&result.text, max_bytes));
            }
            let meter = self.pass.meter;
            self.window.has_room_for_note(size) && meter.can_afford_last_turn(size, self.price)
        };
        let lengths = answered.iter().map(|(_, result)| result.text.len());
        let mut max_bytes = lengths.max().unwrap_or(0);
        while max_bytes > LEAST_RESULT_BYTES && !fits(max_bytes) {
            max_bytes = max_bytes / 4 * 3;
        }
        for (_, result) in answered {
            result.text.clip_middle(max_bytes);
        }
    }

    /// Asks until a reply has ended, and pays for each request.
    async fn ask(&mut self) -> Result<Asked, Failure> {
        let meter = self.pass.meter;
        let mut bad_replies = 0;
        loop {
            let size = self.conversation.size_at_most();
            let wanted = self.window.room_for_reply(size)?.min(self.wanted_output());
            let (reservation, max_output) = meter.reserve(size, wanted, self.price).await?;
            let shortfall = meter.shortfall(size, wanted, self.price);
            meter.take_turn()?;
            let answer = self.conversation.next(max_output, &**meter).await;
            // Servers refuse a picture in many words and with many statuses, so any refusal of a
            // request with a new picture is tried once more without it.
            if let Err(failure)
            | Ok(Reply {
                stop: Stop::TooLong(failure, _),
                ..
            }) = &answer
                && self.conversation.withdraw_pictures()
            {
                meter.notice(&format!("the model is not shown a picture: {failure}"));
                continue;
            }
            let reply = answer?;
            self.pay_for(&reply);
            drop(reservation);
            match reply.stop.clone() {
                Stop::Finished => return Ok(Asked::Whole(reply)),
                Stop::Paused(_) => {}
                Stop::Garbled(why) if bad_replies < MAX_BAD_REPLIES => {
                    bad_replies += 1;
                    meter.retrying(&why, Duration::ZERO);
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
                Stop::Lost(failure) => return Err(failure),
                Stop::Blocked(why) => {
                    return Err(Failure::error(format!(
                        "the provider blocked the reply: {why}"
                    )));
                }
                // The cap on the reply may be all that was too large, so ask again within the window.
                Stop::TooLong(_, Some(window)) if self.window.lower_to(window, size) => {}
                Stop::TooLong(failure, _) => return Ok(Asked::TooLong(failure)),
                Stop::CutOff(why) => {
                    let failure = shortfall.unwrap_or_else(|| self.cut_off(&why, wanted));
                    return Ok(Asked::CutOff(reply, failure));
                }
            }
        }
    }

    fn pay_for(&mut self, reply: &Reply) {
        let PassContext {
            plan, host, meter, ..
        } = self.pass;
        if let Some(model) = &reply.model {
            // A reseller has its own price, and may answer with the maker's shorter id.
            let asked = plan.model.as_deref().unwrap_or_default();
            if !asked.ends_with(model) {
                self.price = host.prices.get(model).or(self.price);
            }
            meter.tally().model = Some(model.clone());
        }
        meter.charge(reply.tokens, self.price);
    }

    fn wanted_output(&self) -> u64 {
        let profile = &self.pass.plan.profile;
        profile.max_output_tokens.unwrap_or(DEFAULT_MAX_OUTPUT)
    }

    fn cut_off(&self, why: &str, max_output: u64) -> Failure {
        let hint = if max_output < self.wanted_output() {
            self.window.hint()
        } else {
            "select less input, or raise `max_output_tokens` in this backend's profile".into()
        };
        let message = format!("the reply was cut off ({why}), so none of it was used");
        Failure::error(message).hint(hint)
    }
}

/// The outcomes of a request after which a pass can go on.
enum Asked {
    Whole(Reply),
    CutOff(Reply, Failure),
    /// The server refused it for its length.
    TooLong(Failure),
}

/// Runs `submit` last, since it ends the pass. The results keep the order of the calls.
async fn carry_out(calls: Vec<ToolCall>, dispatcher: &Dispatcher) -> Vec<(ToolCall, ToolResult)> {
    let submits = calls.iter().filter(|call| call.name == SUBMIT);
    let submits: Vec<_> = submits.map(|call| &call.arguments).collect();
    let mut rejection = None;
    if submits.len() > 1 {
        let text = dispatcher.reject_several(&submits);
        rejection = Some(ToolResult::error(text));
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
