//! An append-only history with one model. Signatures bind all that came before them, so
//! nothing that was sent is ever edited.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};

use super::script::{Script, Turn};
use super::{Endpoint, ModelInput, Prompt, Reply, Stop, ToolCall, ToolResult, ToolSpec};
use crate::base::text::estimate_tokens;
use crate::types::Failure;

pub enum Model {
    Live(Endpoint),
    Scripted(Script),
}

pub struct Conversation<'a> {
    model: &'a Model,
    scripted_turns: VecDeque<Turn>,
    system: &'a str,
    tools: &'a [ToolSpec],
    history: Vec<Value>,
    /// The start of a Gemini turn, and the token that fetches the rest.
    paused: Option<(Option<Value>, String)>,
    /// The history's size as the provider last counted it, plus an estimate for what came since.
    size: u64,
    /// How far the estimated part of `size` may fall short.
    margin: u64,
    /// No tokenizer makes fewer tokens of what was sent.
    least_size: u64,
}

impl<'a> Conversation<'a> {
    /// `step` chooses the turns of a scripted model.
    pub fn new(model: &'a Model, step: &str, prompt: &'a Prompt, tools: &'a [ToolSpec]) -> Self {
        let mut conversation = Conversation {
            model,
            scripted_turns: VecDeque::new(),
            system: &prompt.system,
            tools,
            history: Vec::new(),
            paused: None,
            size: estimate_tokens(&json!(tools).to_string()),
            margin: 0,
            least_size: 0,
        };
        if let Model::Scripted(script) = model {
            conversation.scripted_turns = script.turns_for(step).to_vec().into();
        }
        conversation.count(&prompt.system);
        conversation.add_user_turn(&prompt.user_blocks());
        conversation
    }

    /// A high estimate of the next request's input tokens.
    pub fn size_at_most(&self) -> u64 {
        self.size + self.margin
    }

    pub fn add_user_turn(&mut self, blocks: &[&str]) {
        blocks.iter().for_each(|text| self.count(text));
        if let Model::Live(endpoint) = self.model {
            self.history.push(endpoint.wire.dialect().user_turn(blocks));
        }
    }

    /// Takes a result for every call of the last reply.
    pub fn answer(&mut self, answered: &[(ToolCall, ToolResult)]) {
        answered
            .iter()
            .for_each(|(_, result)| self.count(&result.text));
        if let Model::Live(endpoint) = self.model {
            self.history
                .extend(endpoint.wire.dialect().result_turns(answered));
        }
    }

    pub async fn next(
        &mut self,
        max_output: u64,
        on_retry: &(dyn Fn(&str, Duration) + Sync),
    ) -> Result<Reply, Failure> {
        let Model::Live(endpoint) = self.model else {
            let turn = self.scripted_turns.pop_front().ok_or_else(|| {
                Failure::error("the script has no more turns for this step")
                    .hint("add a turn to `turns`, or to this step under `steps`")
            })?;
            let reply = turn.into_reply(self.size);
            self.size += reply.tokens.output;
            return Ok(reply);
        };
        let request = ModelInput {
            model: &endpoint.model,
            system: self.system,
            tools: self.tools,
            history: &self.history,
            max_output,
            continuation: self.paused.as_ref().map(|(_, token)| token.as_str()),
        };
        let mut reply = endpoint
            .send(
                &request,
                self.paused.as_ref().and_then(|(turn, _)| turn.as_ref()),
                on_retry,
            )
            .await?;
        if endpoint.may_truncate() {
            self.check_nothing_was_dropped(reply.tokens.input)?;
        }
        if reply.tokens.input == 0 {
            // Some servers report no usage, and budgets must still run out.
            reply.tokens.input = self.size;
            reply.tokens.output = reply
                .tokens
                .output
                .max(estimate_tokens(&json!(reply.turn).to_string()));
        }
        self.paused
            .take_if(|_| !matches!(reply.stop, Stop::Lost(_)));
        match (&reply.stop, reply.continuation.take()) {
            (Stop::Paused, Some(token)) => self.paused = Some((reply.turn.take(), token)),
            (Stop::Finished | Stop::Paused, _) => {
                self.history.extend(reply.turn.take());
                (self.size, self.margin) = (reply.tokens.input + reply.tokens.output, 0);
            }
            _ => {}
        }
        if reply.stop != Stop::Finished {
            reply.calls.clear();
        }
        Ok(reply)
    }

    fn count(&mut self, text: &str) {
        let estimate = estimate_tokens(text);
        let words = text
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .count();
        let other_characters = text.chars().filter(|c| !c.is_ascii()).count();
        // Tokenizers can spend a token on each digit and sign, and more on a rare character.
        let signs = text
            .bytes()
            .filter(|byte| byte.is_ascii_digit() || byte.is_ascii_punctuation())
            .count();
        self.size += estimate;
        self.margin += (signs * 3 / 4 + other_characters / 2) as u64 + estimate / 4;
        self.least_size += ((words + other_characters / 4) as u64).min(estimate * 3 / 4);
    }

    fn check_nothing_was_dropped(&self, counted: u64) -> Result<(), Failure> {
        // A count below any real context window is a server that leaves out what it had cached.
        const SMALLEST_WINDOW: u64 = 500;
        if !(SMALLEST_WINDOW..self.least_size).contains(&counted) {
            return Ok(());
        }
        Err(Failure::error(format!(
            "the server truncated the prompt: it read {counted} tokens of at least {}",
            self.least_size
        ))
        .hint("raise its context window (OLLAMA_CONTEXT_LENGTH, or llama.cpp's -c), and set `context_tokens` in this backend's profile to match"))
    }
}
