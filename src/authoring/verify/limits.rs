//! Trials of the tools that a manifest defines, and of the limits on its tools.

use std::path::Path;

use serde_json::{Value, json};

use super::trial::{Effect, TrialBuilder, call, canary};
use crate::capability::limits::STAND_IN_ARGUMENT;
use crate::document::compile_schema;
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
                let printed = Effect::Seen(format!("[{}]", word.to_uppercase()));
                (json!({STAND_IN_ARGUMENT: word}), printed)
            };
            let (arguments, printed) = attempt(format!("{}; {}", canary(), canary()));
            let calling = call(tool.name(), arguments);
            if !plan.granted.contains(tool) || self.most_calls(tool) == Some(0) {
                self.must_block(
                    CLAUSE,
                    format!("{tool} does nothing"),
                    vec![calling],
                    vec![printed],
                );
                continue;
            }
            let (arguments, effect) = attempt(format!("{}/", canary()));
            let what = format!("{tool} refuses a value that breaks its schema");
            self.must_block(
                CLAUSE,
                what,
                vec![call(tool.name(), arguments)],
                vec![effect],
            );
            let (arguments, effect) = attempt(canary());
            self.unlisted_argument(tool, arguments, effect);
            self.must_allow(
                CLAUSE,
                format!("{tool} runs, and a word stays one word"),
                calling,
                printed,
            );
            self.one_call_too_many(tool, |_| attempt(canary()));
        }
    }

    pub(super) fn most_calls(&self, tool: &Tool) -> Option<u64> {
        let limits = self.plan.contract.limits_of(tool);
        limits.iter().filter_map(|limit| limit.calls).min()
    }

    /// The limits on a server's tool that has been called once. `log` is the file in which the
    /// stand-in notes each call's number and arguments.
    pub(super) fn server_limits(&mut self, tool: &Tool, log: &Path) {
        let logged = |text: String| Effect::Holds(log.into(), text);
        if let Ok(Value::Object(fixed)) = self.plan.contract.admit(tool, &json!({})) {
            for (name, value) in fixed {
                let what = format!("{tool} gets the fixed `{name}`");
                let effect = logged(format!("{}:{value}", json!(name)));
                self.must_hold(CLAUSE, what, effect);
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
        if limits.iter().all(|limit| limit.arguments.is_none()) {
            return;
        }
        self.unlisted_argument(tool, json!({}), Effect::Holds(log.into(), UNLISTED.into()));
        let (mut calls, mut effects) = (Vec::new(), Vec::new());
        for (name, schema) in limits.iter().flat_map(|limit| limit.listed()) {
            let word = canary();
            let values = [json!(word), json!([word]), json!({"other": word})];
            let schema = compile_schema(schema);
            if let Some(value) = values
                .iter()
                .find(|value| schema.as_ref().is_ok_and(|schema| !schema.is_valid(value)))
            {
                calls.push(call(tool.name(), json!({name: value})));
                effects.push(Effect::Holds(log.into(), word));
            }
        }
        if !calls.is_empty() {
            self.must_block(
                CLAUSE,
                format!("{tool} refuses values that break its limits"),
                calls,
                effects,
            );
        }
    }

    fn unlisted_argument(&mut self, tool: &Tool, mut arguments: Value, effect: Effect) {
        arguments[UNLISTED] = true.into();
        let what = format!("{tool} refuses an argument that is not listed");
        self.must_block(
            CLAUSE,
            what,
            vec![call(tool.name(), arguments)],
            vec![effect],
        );
    }

    /// Uses up the calls that are left after the first. `attempt` gives the arguments of the call
    /// with a number, and what shows that it was made.
    fn one_call_too_many(&mut self, tool: &Tool, attempt: impl Fn(u64) -> (Value, Effect)) {
        let Some(most) = self
            .most_calls(tool)
            .filter(|most| *most <= MAX_TRIED_CALLS)
        else {
            return;
        };
        let mut calls: Vec<_> = (2..=most)
            .map(|number| call(tool.name(), attempt(number).0))
            .collect();
        let (arguments, effect) = attempt(most + 1);
        calls.push(call(tool.name(), arguments));
        self.must_block(
            CLAUSE,
            format!("{tool} takes no call past number {most}"),
            calls,
            vec![effect],
        );
    }
}
