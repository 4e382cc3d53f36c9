//! Why a tool call gave no result.

use crate::base::text::clip;
use crate::draft::Objection;
use crate::types::Clause;
use crate::workspace::{Barrier, ReadError};

pub(crate) enum Refusal {
    /// The contract stopped the call.
    Denied { clause: Clause, why: String },
    /// The call was allowed and went wrong. The text tells the model how to repair it.
    Failed(String),
}

impl Refusal {
    pub(crate) fn barred(path: &str, barrier: Barrier) -> Refusal {
        Refusal::Denied {
            clause: barrier.clause(),
            why: format!("{} {barrier}", clip(path, 300)),
        }
    }

    /// For a command's change that was put back.
    pub(crate) fn objected(path: &str, objection: Objection) -> Refusal {
        let why = format!("{} {}", clip(path, 300), objection.why);
        match objection.clause {
            Some(clause) => Refusal::Denied { clause, why },
            None => Refusal::Failed(format!("{why}.")),
        }
    }

    pub(crate) fn unreadable(path: &str, error: ReadError) -> Refusal {
        match error {
            ReadError::Barred(barrier) => Refusal::barred(path, barrier),
            other => Refusal::Failed(format!("{} {other}.", clip(path, 300))),
        }
    }
}
