//! A plan's narrow tools: what keeps them narrow, and what `explain` says of them.

use super::{Compiled, Enforcement};
use crate::capability::scope_inputs::literal;
use crate::types::{Clause, OwnTool, Tool};
use crate::workspace::RelPath;

impl Compiled {
    /// Takes the program of each granted command out of `scope.write`, since a model that could
    /// rewrite it would have a shell.
    pub(super) fn shield_programs(&mut self) {
        if !self.writes() || self.granted.contains(&Tool::Own(OwnTool::ShellExec)) {
            return;
        }
        let mut layer = vec!["**".to_owned()];
        for defined in self
            .granted
            .iter()
            .filter_map(|tool| self.contract.tools.get(tool))
        {
            // A bare name is looked for on PATH.
            let program = defined.run.first().filter(|word| word.contains('/'));
            layer.extend(
                program
                    .and_then(RelPath::new)
                    .map(|path| format!("!{}", literal(&path))),
            );
        }
        if layer.len() > 1 {
            self.contract.scope.write.push(layer);
        }
    }

    pub(super) fn tool_limit_clauses(&self) -> Vec<Enforcement> {
        let mut clauses = Vec::new();
        for tool in &self.granted {
            if let Some(defined) = self.contract.tools.get(tool) {
                clauses.push(Enforcement {
                    clause: Clause::Limits,
                    title: format!("tools.{tool}"),
                    value: defined.run.join(" "),
                    enforced_by:
                        "the gate fills in the words, and runs them in the sandbox with no shell"
                            .into(),
                });
            }
            let mut limits: Vec<_> = self
                .contract
                .limits_of(tool)
                .iter()
                .map(ToString::to_string)
                .collect();
            limits.retain(|limit| !limit.is_empty());
            if !limits.is_empty() {
                clauses.push(Enforcement {
                    clause: Clause::Limits,
                    title: format!("limits.{tool}"),
                    value: limits.join("; and "),
                    enforced_by: "the gate checks and counts each call before it is made, and fills in what is fixed".into(),
                });
            }
        }
        clauses
    }
}
