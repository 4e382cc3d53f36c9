//! Keeps a conversation inside its model's window. A signed history cannot be edited, so a full
//! one is left behind, and a new one starts from the prompt and a hand-over note.

use std::fmt::Write;

use crate::base::text::{clip, clip_middle};
use crate::model::HOW_TO_RAISE_A_WINDOW;
use crate::model::script::Turn;
use crate::types::Failure;

pub(crate) const NOTE_REQUEST: &str = "Your context window is nearly full. The work will go on in a new \
    conversation, which gets the original request and your note, and nothing else. Call no tool \
    now. Write that hand-over note, briefly: what you have found, what you have changed, and what \
    is left to do, with exact paths and names.";

/// A reply with less room than this can hold neither a useful call nor an answer.
const LEAST_REPLY: u64 = 256;
const MAX_NOTE_BYTES: u64 = 16_000;

pub(crate) struct ContextWindow {
    /// A window that is not known is endless, until the server refuses a request for its length.
    tokens: u64,
    /// The size with which the present conversation began.
    opening: u64,
    /// The model's last note.
    note: String,
    is_self_hosted: bool,
}

impl ContextWindow {
    pub(crate) fn new(tokens: Option<u64>, opening: u64, is_self_hosted: bool) -> ContextWindow {
        ContextWindow {
            is_self_hosted,
            tokens: tokens.unwrap_or(u64::MAX),
            opening,
            note: String::new(),
        }
    }

    /// Whether it is time to hand over: little room is left, and starting afresh would win some.
    pub(crate) fn is_full(&self, size: u64) -> bool {
        let is_crowded = size > self.tokens - (self.tokens / 4).min(64_000);
        is_crowded && size.saturating_sub(self.opening) > self.tokens / 8
    }

    /// Whether a conversation of this size could still be asked for a note.
    pub(crate) fn has_room_for_note(&self, size: u64) -> bool {
        size + (self.tokens / 8).clamp(2 * LEAST_REPLY, 8192) <= self.tokens
    }

    /// The room for the reply to a request of this size, which is at most a quarter of the window.
    /// Fails if there is too little.
    pub(crate) fn room_for_reply(&self, size: u64) -> Result<u64, Failure> {
        let tokens = self.tokens;
        if size + LEAST_REPLY <= tokens {
            return Ok((tokens - size).min(tokens / 4));
        }
        let needed = size + LEAST_REPLY;
        let message = format!(
            "the work does not fit the model's window of {tokens} tokens: \
             one request and its reply need about {needed}"
        );
        Err(Failure::refused(message).hint(self.hint()))
    }

    /// What the user can do about a window that is too small.
    pub(crate) fn hint(&self) -> String {
        if self.is_self_hosted {
            format!("{HOW_TO_RAISE_A_WINDOW}; or select less")
        } else {
            "select less, or choose a model with a larger window".into()
        }
    }

    /// Whether starting afresh would make a conversation of this size any shorter.
    pub(crate) fn has_grown(&self, size: u64) -> bool {
        size > self.opening + LEAST_REPLY
    }

    /// Takes note that the server refused a request of this size.
    pub(crate) fn lower_below(&mut self, size: u64) {
        self.tokens = self.tokens.min(size / 4 * 3).max(self.opening * 3 / 2);
    }

    /// Takes the window that the server names, if that is smaller than the known one and a request of
    /// this size still fits it. True if it was taken.
    pub(crate) fn lower_to(&mut self, tokens: u64, size: u64) -> bool {
        let helps = tokens < self.tokens && size + LEAST_REPLY <= tokens;
        if helps {
            self.tokens = tokens;
        }
        helps
    }

    pub(crate) fn reopen(&mut self, opening: u64) {
        self.opening = opening;
    }

    /// What the next conversation is told of this one. If the model wrote no note, its last one stands.
    pub(crate) fn hand_over(&mut self, note: &str, transcript: &[Turn]) -> String {
        let max_bytes = (self.tokens / 4).min(MAX_NOTE_BYTES) as usize;
        if !note.trim().is_empty() {
            self.note = clip_middle(note.trim(), max_bytes).into();
        }
        let mut calls = String::new();
        for call in transcript.iter().flat_map(|turn| &turn.calls) {
            let arguments = serde_json::json!(call.arguments).to_string();
            let _ = writeln!(calls, "{} {}", call.tool, clip(&arguments, 120));
        }
        let mut own = format!(
            "You have worked on this already, in a conversation that filled its window. \
             Your changes are in the workspace. Go on from where you stopped.\n\n\
             The calls that you made:\n{}",
            clip_middle(&calls, max_bytes / 2)
        );
        if !self.note.is_empty() {
            let _ = write!(own, "\nYour hand-over note:\n{}", self.note);
        }
        own.trim().into()
    }
}
