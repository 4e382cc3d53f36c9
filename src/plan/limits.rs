//! A plan's narrow tools: what keeps them narrow, and what `explain` says of them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Map;

use super::{Enforcement, PlanContents};
use crate::base::json::items;
use crate::capability::scope_inputs::literal;
use crate::capability::template;
use crate::types::CommandTool;
use crate::workspace::{Patterns, RelPath};

impl PlanContents {
    /// Takes each file that a granted command names out of `scope.write`, since a model that could
    /// rewrite a script would have a shell.
    pub(super) fn shield_named_files(&mut self) {
        if !self.writes() {
            return;
        }
        let mut patterns = BTreeSet::new();
        let commands = self
            .granted
            .iter()
            .filter_map(|tool| self.contract.tools.get(tool));
        for word in commands.flat_map(written_words) {
            // A file may also be a part of a word, as in `--config=a.toml` or the line of `sh -c`.
            let parts = word.split(|c: char| c.is_whitespace() || "=;&|<>()'\"".contains(c));
            let names = parts
                .chain([word.as_str()])
                .filter(|name| !name.starts_with('-') && !name.contains('\0'));
            let paths = names
                .filter_map(RelPath::new)
                .filter(|path| !path.is_root());
            patterns.extend(paths.map(|path| literal(&path)));
        }
        let mut layer = vec!["**".to_owned()];
        for pattern in patterns {
            // The second line keeps a folder of that name writable, as in `pytest tests`.
            let lines = [format!("!{pattern}"), format!("{pattern}/")];
            if lines.iter().all(|line| Patterns::check(line).is_ok()) {
                layer.extend(lines);
            }
        }
        if layer.len() > 1 {
            self.contract.scope.write.push(layer);
        }
    }

    pub(super) fn tool_limit_clauses(&self) -> Vec<Enforcement> {
        let mut clauses = Vec::new();
        for tool in &self.granted {
            if let Some(defined) = self.contract.tools.get(tool) {
                let by = "the gate fills in the words, and runs them in the sandbox with no shell";
                let words = defined.run.join(" ");
                clauses.push(Enforcement::new(format!("tools.{tool}"), &words, by));
            }
            let limits = self.contract.limits_of(tool);
            let mut limits: Vec<_> = limits.iter().map(ToString::to_string).collect();
            limits.retain(|limit| !limit.is_empty());
            if !limits.is_empty() {
                let by = "the gate checks and counts each call before it is made, and fills in what is fixed";
                let value = limits.join("; and ");
                clauses.push(Enforcement::new(format!("limits.{tool}"), &value, by));
            }
        }
        clauses
    }
}

/// The words of a command as far as the manifest spells them out: each with a NUL in the place of its
/// tags, and as each `const` or `enum` of its arguments fills it in.
fn written_words(defined: &CommandTool) -> Vec<String> {
    static TAG: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)\{[{%].*?[%}]\}").expect("it is valid"));
    let mut words = Vec::new();
    for text in &defined.run {
        let mut fillings = vec![Map::new()];
        for name in template::variables(text) {
            let values = match defined.limit.schema_of(&name) {
                Some(schema) => schema
                    .get("const")
                    .map_or(items(&schema["enum"]), std::slice::from_ref),
                None => &[],
            };
            let mut longer = Vec::new();
            for filling in &fillings {
                for value in values {
                    let mut filling = filling.clone();
                    filling.insert(name.clone(), value.clone());
                    longer.push(filling);
                }
            }
            fillings = longer;
        }
        words.push(TAG.replace_all(text, "\0").into_owned());
        for filling in &fillings {
            words.extend(template::render(text, filling));
        }
    }
    words
}
