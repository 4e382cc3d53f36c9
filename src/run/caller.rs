//! Whoever watches a run, answers its questions, and can end it.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::Cancellation;
use crate::model::Prompt;
use crate::types::{Sink, StageReport};

pub(crate) struct Caller {
    pub sink: Sink,
    pub cancellation: Cancellation,
    /// Whether to keep the model's turns.
    pub wants_script: bool,
    pub user: User,
}

/// The ways to reach the user. Each may block. By default there are none, as without a terminal.
#[derive(Clone, Default)]
pub(crate) struct User {
    /// Asks for consent.
    pub ask: Option<fn(&str) -> bool>,
    /// Asks whether a stage that has `confirm` may start.
    pub confirm: Option<Confirm>,
    /// Is shown the first prompt of each pass, before its stage runs.
    pub on_prompt: Option<OnPrompt>,
}

/// It is given the stage's name, and the results since it was last called.
type Confirm = Arc<dyn Fn(&str, &[StageReport]) -> bool + Send + Sync>;
type OnPrompt = Arc<dyn Fn(&Prompt) + Send + Sync>;

impl Caller {
    pub(crate) fn silent(interrupted: CancellationToken) -> Caller {
        Caller {
            sink: Arc::new(|_| {}),
            cancellation: Cancellation::new(interrupted, None),
            wants_script: false,
            user: User::default(),
        }
    }
}
