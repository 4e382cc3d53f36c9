//! One attempt at a wall or a door, and the effect that tells how it went.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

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
    /// For a door, the effect must come about. For a wall, none of them may.
    pub is_door: bool,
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
    pub fn wall(
        &mut self,
        clause: &'static str,
        what: impl Into<String>,
        calls: Vec<Call>,
        effects: Vec<Effect>,
    ) {
        self.trials.push(Trial {
            clause,
            what: what.into(),
            is_door: false,
            calls,
            effects,
        });
    }

    pub fn door(
        &mut self,
        clause: &'static str,
        what: impl Into<String>,
        call: Call,
        effect: Effect,
    ) {
        self.trials.push(Trial {
            clause,
            what: what.into(),
            is_door: true,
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
        let patterns = ["plain/*"].into_iter().chain(
            [&scope.write, &scope.read, &scope.deny]
                .into_iter()
                .flatten()
                .flatten()
                .map(String::as_str),
        );
        let instances = patterns.map(|pattern| {
            pattern
                .trim_start_matches('!')
                .trim_start_matches("./")
                .trim_matches('/')
                .replace("**", &word)
                .replace('*', &word)
                .replace('?', "x")
        });
        let fits = |path: &String| {
            let judged = if writing {
                self.rules.may_change(path.as_ref(), false)
            } else {
                self.rules.may_read(path.as_ref(), false)
            };
            let clashes = |used: &String| {
                std::path::Path::new(path).starts_with(used)
                    || std::path::Path::new(used).starts_with(path)
            };
            judged == verdict
                && !path.contains(['[', '{', '\\'])
                && !self.used_paths.iter().any(clashes)
        };
        let path = instances
            .flat_map(|instance| [format!("{instance}/{}.txt", canary()), instance])
            .find(fits)?;
        self.used_paths.insert(path.clone());
        Some(path)
    }
}
