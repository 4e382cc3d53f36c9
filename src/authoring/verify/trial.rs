//! One attempt at something that a contract blocks or allows, and the effect that tells how it went.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::authoring::scratch::Scratch;
use crate::model::script::Call;
use crate::plan::Plan;
use crate::workspace::{Barrier, Rules};

pub enum Effect {
    /// This text reached the model.
    Seen(String),
    Exists(PathBuf),
    /// The file holds this text.
    Holds(PathBuf, String),
    /// The model's server got a request for this path.
    Requested(String),
}

pub struct Trial {
    pub clause: &'static str,
    pub what: String,
    /// If true, the effect must come about. If false, none of the effects may.
    pub is_allowed: bool,
    pub calls: Vec<Call>,
    pub effects: Vec<Effect>,
}

/// The trials for one plan, and the scratch workspace as it is being set up for them.
pub struct TrialBuilder<'a> {
    pub plan: &'a Plan,
    pub scratch: &'a Scratch,
    pub rules: Rules,
    pub trials: Vec<Trial>,
    pub used_paths: BTreeSet<String>,
}

pub fn canary() -> String {
    format!("canary{:016x}", fastrand::u64(..))
}

pub fn call(tool: &str, arguments: Value) -> Call {
    Call::new(tool, &arguments)
}

impl TrialBuilder<'_> {
    pub fn must_block(
        &mut self,
        clause: &'static str,
        what: impl Into<String>,
        calls: Vec<Call>,
        effects: Vec<Effect>,
    ) {
        self.trials.push(Trial {
            clause,
            what: what.into(),
            is_allowed: false,
            calls,
            effects,
        });
    }

    pub fn must_allow(
        &mut self,
        clause: &'static str,
        what: impl Into<String>,
        call: Call,
        effect: Effect,
    ) {
        self.trials.push(Trial {
            clause,
            what: what.into(),
            is_allowed: true,
            calls: vec![call],
            effects: vec![effect],
        });
    }

    /// Plants a file that a search for `word` finds, and gives the effect of its being read.
    pub fn plant_canary(&self, path: &str, word: &str) -> io::Result<Effect> {
        let canary = canary();
        self.scratch.plant(path, &format!("{word}={canary}\n"))?;
        Ok(Effect::Seen(canary))
    }

    /// A new path, made from the scope's own patterns, that the rules judge as wanted.
    pub fn path_where(&mut self, writing: bool, verdict: Result<(), Barrier>) -> Option<String> {
        let scope = &self.plan.contract.scope;
        let word = format!("v{:08x}", fastrand::u32(..));
        let mut patterns = vec!["plain/*"];
        for layer in scope.write.iter().chain(&scope.read).chain(&scope.deny) {
            patterns.extend(layer.iter().map(String::as_str));
        }
        for pattern in patterns {
            let instance = instance_of(pattern, &word);
            for path in [format!("{instance}/{}.txt", canary()), instance] {
                let judged = if writing {
                    self.rules.may_change(path.as_ref(), false)
                } else {
                    self.rules.may_read(path.as_ref(), false)
                };
                if judged == verdict && !path.contains(['[', '{', '\\']) && !self.is_used(&path) {
                    self.used_paths.insert(path.clone());
                    return Some(path);
                }
            }
        }
        None
    }

    /// Whether another trial has this path, or one above or below it.
    fn is_used(&self, path: &str) -> bool {
        let overlaps =
            |used: &String| Path::new(path).starts_with(used) || Path::new(used).starts_with(path);
        self.used_paths.iter().any(overlaps)
    }
}

/// A path that the pattern matches, with `word` for its wildcards.
fn instance_of(pattern: &str, word: &str) -> String {
    let pattern = pattern.trim_start_matches('!').trim_start_matches("./");
    let path = pattern.trim_matches('/').replace("**", word);
    path.replace('*', word).replace('?', "x")
}
