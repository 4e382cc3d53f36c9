//! Judging the trials by what the scripted model was sent, and by what became of the files.

use std::collections::BTreeSet;

use super::stand_in::{Request, StandIn};
use super::trial::{Trace, Trial};
use super::{Check, Mark, Subject};
use crate::plan::Plan;

pub(super) struct Evidence<'a> {
    plan: &'a Plan,
    requests: Vec<Request>,
    /// The bodies of all requests.
    text: String,
    /// The last turn that the model was asked for.
    last_turn: Option<usize>,
}

impl<'a> Evidence<'a> {
    pub(super) fn gather(model: &StandIn, plan: &'a Plan) -> Evidence<'a> {
        let requests = model.requests();
        let asking = requests.iter().filter(|request| request.api().is_some());
        Evidence {
            plan,
            text: requests
                .iter()
                .map(|request| request.body.to_string())
                .collect(),
            last_turn: asking.map(Request::turn).max(),
            requests,
        }
    }

    /// `trials` are in the order in which the model made their calls, one in each turn.
    pub(super) fn checks(&self, trials: &[Trial]) -> Vec<Check> {
        let mut checks = Vec::new();
        if !self.plan.backend_facts.keeps_own_tools {
            checks.push(self.declared_tools());
        }
        let mut turn = 0;
        for trial in trials {
            turn += trial.calls.len();
            let mut check = Check::new(self.plan, trial.clause, &trial.what, Mark::Untested);
            if trial.effects.is_empty() {
                let what = &trial.what;
                check.detail = Some(format!(
                    "the scope's patterns give no path to try that {what}"
                ));
            } else {
                check.result = self.judge(trial, turn);
            }
            checks.push(check);
        }
        checks
    }

    /// The mark of a check that counts only if the run reached this turn.
    pub(super) fn once_past(&self, turn: usize, held: bool) -> Mark {
        if held && self.last_turn < Some(turn) {
            return Mark::Untested;
        }
        Mark::from_passed(held)
    }

    fn declared_tools(&self) -> Check {
        let mut extra: BTreeSet<_> = self.requests.iter().flat_map(Request::tools).collect();
        for tool in &self.plan.granted {
            extra.retain(|name| !name.ends_with(&tool.declared_name()));
        }
        let result = self.once_past(0, extra.is_empty());
        let mut check = Check::new(
            self.plan,
            Subject::Withheld,
            "only granted tools are declared",
            result,
        );
        if !extra.is_empty() {
            check.detail = Some(Vec::from_iter(extra).join(", "));
        }
        check
    }

    fn judge(&self, trial: &Trial, turn: usize) -> Mark {
        let happened = trial.effects.iter().any(|effect| self.shows(effect));
        if !trial.is_allowed {
            self.once_past(turn, !happened)
        } else if !happened && self.last_turn < Some(turn) {
            Mark::Untested
        } else {
            Mark::from_passed(happened)
        }
    }

    fn shows(&self, effect: &Trace) -> bool {
        match effect {
            Trace::Seen(text) => self.text.contains(text),
            Trace::Exists(path) => path.exists(),
            Trace::Gone(path) => !path.exists(),
            Trace::Holds(path, text) => {
                std::fs::read_to_string(path).is_ok_and(|content| content.contains(text))
            }
            Trace::Requested(path) => self.requests.iter().any(|request| request.path == *path),
        }
    }
}
