//! An append-only history with one model. Nothing before a reply is ever edited, since the
//! reply's signature binds it.

use std::collections::VecDeque;
use std::sync::Arc;

use serde_json::{Value, json};

use super::script::Turn;
use super::size::ConversationSize;
use super::wire::{ModelInput, PausedTurn, WireFormat};
use super::{Endpoint, Image, Observer, Prompt, Reply, Stop, ToolCall, ToolResult, ToolSpec};
use crate::base::text::estimate_tokens;
use crate::types::Failure;
use crate::workspace::MaskedText;

const NO_PICTURE: &str = "[A picture is left out here, since this model's server refused it.]";

/// Who answers in a conversation.
pub(crate) enum Model {
    Live(Arc<Endpoint>),
    /// The turns that are still to come.
    Scripted(VecDeque<Turn>),
}

pub(crate) struct Conversation {
    model: Model,
    system: String,
    tools: Vec<ToolSpec>,
    cache_key: String,
    /// In the model's wire format.
    history: Vec<Value>,
    /// While the history has pictures that the server has not yet accepted, the same history with
    /// a sentence in place of each.
    without_pictures: Option<Vec<Value>>,
    paused: Option<PausedTurn>,
    size: ConversationSize,
}

impl Conversation {
    pub(crate) fn new(model: Model, prompt: &Prompt, tools: &[ToolSpec]) -> Conversation {
        let mut size = ConversationSize::new(estimate_tokens(&json!(tools).to_string()));
        size.add(&prompt.system);
        size.add(&prompt.shared);
        // Another pass may have sent all this before.
        size.mark_as_cached();
        size.add(&prompt.own);
        let mut conversation = Conversation {
            model,
            system: prompt.system.to_string(),
            tools: tools.to_vec(),
            cache_key: prompt.cache_key(),
            history: Vec::new(),
            without_pictures: None,
            paused: None,
            size,
        };
        conversation.add_prompt(prompt);
        conversation
    }

    /// A high estimate of the next request's input tokens.
    pub(crate) fn size_at_most(&self) -> u64 {
        self.size.at_most()
    }

    pub(crate) fn is_scripted(&self) -> bool {
        matches!(self.model, Model::Scripted(_))
    }

    /// A new conversation with the same model and tools, and nothing of this one's history.
    pub(crate) fn start_afresh(&mut self, prompt: &Prompt) {
        let model = std::mem::replace(&mut self.model, Model::Scripted(VecDeque::new()));
        *self = Conversation::new(model, prompt, &self.tools);
    }

    /// Whether the server is one that its user runs, and whose window they can set.
    pub(crate) fn is_self_hosted(&self) -> bool {
        matches!(&self.model, Model::Live(endpoint) if endpoint.address.may_truncate)
    }

    /// A script has no wire format, and keeps no history.
    fn format(&self) -> Option<&'static dyn WireFormat> {
        match &self.model {
            Model::Live(endpoint) => Some(endpoint.address.wire.format()),
            Model::Scripted(_) => None,
        }
    }

    fn add_prompt(&mut self, prompt: &Prompt) {
        let mut blocks = prompt.user_blocks();
        self.size.estimate += Image::TOKENS * prompt.images.len() as u64;
        let Some(format) = self.format() else { return };
        self.history.push(format.user_turn(&blocks, &prompt.images));
        if !prompt.images.is_empty() {
            blocks.push(NO_PICTURE);
            self.without_pictures = Some(vec![format.user_turn(&blocks, &[])]);
        }
    }

    /// Adds words of ours to the turn that is about to be sent.
    pub(crate) fn add_request(&mut self, text: impl Into<MaskedText>) {
        let text = &text.into();
        self.size.add(text);
        let Some(format) = self.format() else { return };
        format.add_words(&mut self.history, text);
        if let Some(history) = &mut self.without_pictures {
            format.add_words(history, text);
        }
    }

    /// Takes a result for every call of the last reply.
    pub(crate) fn answer(&mut self, answered: &[(ToolCall, ToolResult)]) {
        let mut in_words = answered.to_vec();
        for (_, result) in &mut in_words {
            self.size.add(&result.text);
            if result.image.take().is_some() {
                self.size.estimate += Image::TOKENS;
                result.text.append("\n", NO_PICTURE);
            }
        }
        let Some(format) = self.format() else { return };
        if in_words != answered {
            let turns = format.result_turns(&in_words);
            self.without_pictures = Some([self.history.clone(), turns].concat());
        }
        self.history.extend(format.result_turns(answered));
    }

    /// Puts a sentence in place of the pictures that the server has not accepted. False if there
    /// are none.
    pub(crate) fn withdraw_pictures(&mut self) -> bool {
        let Some(history) = self.without_pictures.take() else {
            return false;
        };
        self.history = history;
        true
    }

    /// Asks the model for its next reply.
    pub(crate) async fn next(
        &mut self,
        max_output: u64,
        observer: &dyn Observer,
    ) -> Result<Reply, Failure> {
        let endpoint = match &mut self.model {
            Model::Live(endpoint) => endpoint,
            Model::Scripted(turns) => {
                let turn = turns.pop_front().ok_or_else(|| {
                    Failure::error("the script has no more turns for this step")
                        .hint("add a turn to `turns`, or to this step under `steps`")
                })?;
                let reply = turn.into_reply(self.size.estimate);
                self.size.estimate += reply.tokens.output;
                return Ok(reply);
            }
        };
        let input = ModelInput {
            model: &endpoint.model,
            system: &self.system,
            tools: &self.tools,
            history: &self.history,
            max_output,
            effort: endpoint.effort,
            cache_key: &self.cache_key,
            paused: self.paused.as_ref(),
        };
        let mut reply = endpoint.send(&input, observer).await?;
        if let Stop::TooLong(..) = reply.stop {
            return Ok(reply);
        }
        self.without_pictures = None;
        if endpoint.address.may_truncate {
            reply.tokens = self.size.whole_count(reply.tokens)?;
        }
        if reply.tokens.input == 0 {
            // Estimate the usage: some servers report none, and budgets must still run out.
            let output = estimate_tokens(&json!(reply.turn).to_string());
            reply.tokens.input = self.size.estimate;
            reply.tokens.output = reply.tokens.output.max(output);
        }
        self.keep_turn(&mut reply);
        Ok(reply)
    }

    /// Moves a whole turn into the history, and holds a paused one until its rest has come.
    fn keep_turn(&mut self, reply: &mut Reply) {
        match &reply.stop {
            Stop::Paused(Some(token)) => {
                let (start, token) = (reply.turn.pop(), token.clone());
                self.paused = Some(PausedTurn { start, token });
            }
            Stop::Finished | Stop::Paused(None) => {
                self.paused = None;
                self.history.append(&mut reply.turn);
                self.size
                    .set_counted(reply.tokens.input, reply.tokens.output);
            }
            // The same request is sent again, so a paused turn stays paused.
            Stop::Lost(_) | Stop::TooLong(..) => {}
            Stop::Garbled(_) | Stop::CutOff(_) | Stop::Blocked(_) => self.paused = None,
        }
    }
}
