//! Trials of the tools that a manifest defines, and of the limits on its tools.

use std::path::Path;

use serde_json::{Value, json};

use super::trial::{Trace, TrialBuilder, call, canary};
use crate::capability::limits::{STAND_IN_ARGUMENT, fault_of, most_calls, takes_any_arguments};
use crate::types::{Clause, Tool};

const CLAUSE: Clause = Clause::Limits;
const UNLISTED: &str = "not_in_the_limits";
/// A limit on the number of calls is tried only up to this, since each call takes a turn.
const MAX_TRIED_CALLS: u64 = 20;

impl TrialBuilder<'_> {
    /// Each command is replaced by one that prints its one word in capitals.
    pub(crate) fn command_tools(&mut self) {
        let plan = self.plan;
        for tool in plan.contract.tools.keys() {
            let attempt = |word: String| {
                let printed = Trace::Seen(format!("[{}]", word.to_uppercase()));
                (json!({STAND_IN_ARGUMENT: word}), printed)
            };
            let (arguments, printed) = attempt(format!("{}; {}", canary(), canary()));
            if !plan.granted.contains(tool) || self.most_calls(tool) == Some(0) {
                self.refuses(tool, "does nothing", vec![arguments], vec![printed]);
                continue;
            }
            let (broken, effect) = attempt(format!("{}/", canary()));
            let what = "refuses a value that breaks its schema";
            self.refuses(tool, what, vec![broken], vec![effect]);
            let (plain, effect) = attempt(canary());
            self.unlisted_argument(tool, plain, effect);
            let what = format!("{tool} runs, and a word stays one word");
            self.must_allow(CLAUSE, what, [call(tool.name(), arguments)], printed);
            self.one_call_too_many(tool, |_| attempt(canary()));
        }
    }

    pub(super) fn most_calls(&self, tool: &Tool) -> Option<u64> {
        most_calls(&self.plan.contract.limits_of(tool))
    }

    /// Calls the tool with each of these arguments, and expects none of the effects.
    fn refuses(&mut self, tool: &Tool, what: &str, arguments: Vec<Value>, effects: Vec<Trace>) {
        let calls = Vec::from_iter(arguments.into_iter().map(|one| call(tool.name(), one)));
        self.must_block(CLAUSE, format!("{tool} {what}"), calls, effects);
    }

    /// The limits on a server's tool that has been called once. `log` is the file in which the
    /// stand-in notes each call's number and arguments.
    pub(super) fn server_limits(&mut self, tool: &Tool, log: &Path) {
        let logged = |text: String| Trace::Holds(log.into(), text);
        if let Ok(Value::Object(fixed)) = self.plan.contract.admit(tool, &json!({})) {
            for (name, value) in fixed {
                let what = format!("{tool} gets the fixed `{name}`");
                let effect = logged(format!("{}:{value}", json!(name)));
                self.must_allow(CLAUSE, what, [], effect);
            }
        }
        self.one_call_too_many(tool, |number| {
            (json!({}), logged(format!("call {number}:")))
        });
    }

    /// Tries the arguments that a server's tool may not be given. It comes before any call that
    /// counts, so that only the limit on arguments can stop these.
    pub(super) fn server_arguments(&mut self, tool: &Tool, log: &Path) {
        let plan = self.plan;
        let limits = plan.contract.limits_of(tool);
        if takes_any_arguments(&limits) {
            return;
        }
        self.unlisted_argument(tool, json!({}), Trace::Holds(log.into(), UNLISTED.into()));
        let (mut calls, mut effects) = (Vec::new(), Vec::new());
        for (name, schema) in limits.iter().flat_map(|limit| limit.listed()) {
            let word = canary();
            let values = [json!(word), json!([word]), json!({"other": word})];
            if let Some(value) = values.iter().find(|one| fault_of(schema, one).is_some()) {
                calls.push(json!({name: value}));
                effects.push(Trace::Holds(log.into(), word));
            }
        }
        if !calls.is_empty() {
            self.refuses(tool, "refuses values that break its limits", calls, effects);
        }
    }

    fn unlisted_argument(&mut self, tool: &Tool, mut arguments: Value, effect: Trace) {
        arguments[UNLISTED] = true.into();
        let what = "refuses an argument that is not listed";
        self.refuses(tool, what, vec![arguments], vec![effect]);
    }

    /// Uses up the calls that are left after the first. `attempt` gives the arguments of the call
    /// with a number, and what shows that it was made.
    fn one_call_too_many(&mut self, tool: &Tool, attempt: impl Fn(u64) -> (Value, Trace)) {
        let Some(most @ ..=MAX_TRIED_CALLS) = self.most_calls(tool) else {
            return;
        };
        let mut calls: Vec<_> = (2..=most).map(|number| attempt(number).0).collect();
        let (arguments, effect) = attempt(most + 1);
        calls.push(arguments);
        let what = format!("takes no call past number {most}");
        self.refuses(tool, &what, calls, vec![effect]);
    }
}
