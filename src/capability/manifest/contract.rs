//! Checks a manifest's contract and lays it over its parent's.

use super::raw::present;
use super::{Checker, Declaration, InputKind};
use crate::capability::{expression, scope_inputs, template};
use crate::types::{
    Code, Contract, Effect, Effects, Network, SHELL_OPERATORS, Scope, Tools, intersect_prefixes,
};
use crate::workspace::secrets::is_secret_path;
use crate::workspace::{Patterns, RelPath};

impl Checker<'_> {
    pub(super) fn contract(&mut self, contract: &mut Contract) {
        let own = &self.manifest.contract;
        let parent_has_shell = contract.grantable().can(Effect::Run);
        self.tools(contract);
        self.patterns(&mut contract.scope);
        self.commands(&mut contract.scope);
        self.scratch(&mut contract.scope);
        contract.reversible = own.reversible.unwrap_or(contract.reversible);
        contract.persona_required |= own.persona_required.unwrap_or(false);
        self.network(contract, parent_has_shell);
    }

    fn network(&mut self, contract: &mut Contract, parent_has_shell: bool) {
        let own = &self.manifest.contract;
        let inherited = &contract.scope.network;
        let faults = self.document.bad_hosts("/contract/scope/network");
        self.faults.extend(faults);
        // A list that does not convert has a faulty entry, which is reported already.
        let asked = match own.scope.network.clone() {
            Some(written) => written.try_into().unwrap_or_default(),
            None => inherited.clone(),
        };
        if asked != Network::Closed && parent_has_shell && *inherited == Network::Closed {
            let message = "the parent's shell has no network, and a child cannot widen its scope";
            self.report(
                Code::WidensParent,
                "/contract/scope/network",
                message,
                "write this capability without `extends`",
            );
        }
        // A parent with no shell is closed only by default, so its child may open the network.
        contract.scope.network = if *inherited != Network::Closed {
            inherited.intersect(&asked)
        } else {
            asked
        };
        // A child may set `reversible = true` below a parent with `on_request`, such as `task`. That
        // is no fault: the child loses `--allow-host`.
        if contract.reversible
            && own.scope.network.is_none()
            && contract.scope.network == Network::OnRequest
        {
            contract.scope.network = Network::Closed;
        }
        if contract.scope.network != Network::Closed
            && contract.reversible
            && contract.grantable().can(Effect::Run)
        {
            let pointer = if own.reversible.is_some() {
                "/contract/reversible"
            } else {
                "/contract/scope/network"
            };
            let message = "this contract is reversible, but nothing can undo what a shell does \
                           on the network";
            self.report(
                Code::Irreversible,
                pointer,
                message,
                "set `reversible` to false, or take `network` out",
            );
        }
    }

    fn tools(&mut self, contract: &mut Contract) {
        let own = &self.manifest.contract;
        let parent = self.manifest.extends.as_deref().unwrap_or_default();
        let forbids: Tools = own.forbids.iter().flatten().cloned().collect();
        for (list, tools) in [("requires", &own.requires), ("allows", &own.allows)] {
            for (pointer, tool) in present(&format!("/contract/{list}"), tools) {
                let (code, message, help) = if tool.is_whole_server() {
                    let message = format!("`{tool}` would grant whatever the server offers");
                    let help = "name each tool; `yori-code doctor` lists a server's tools";
                    (Code::UnknownTool, message, help)
                } else if tool.is_taken_by(&contract.forbids) {
                    let message =
                        format!("`{parent}` forbids `{tool}`, and a child cannot grant it again");
                    let help = "take it out, or extend another capability";
                    (Code::WidensParent, message, help)
                } else if forbids.contains(tool) {
                    let message = format!("`{tool}` is in both `{list}` and `forbids`");
                    (Code::ToolConflict, message, "take it out of one of them")
                } else if tool.is_taken_by(&forbids) {
                    let message = format!("`{tool}` goes with a tool that is in `forbids`");
                    let help = "take it out, or stop forbidding the other";
                    (Code::ToolConflict, message, help)
                } else {
                    continue;
                };
                self.report(code, &pointer, message, help);
            }
        }
        for (pointer, tool) in present("/contract/forbids", &own.forbids) {
            let mut required = contract.requires.iter();
            if let Some(taken) = required.find(|needed| needed.is_taken_by([tool])) {
                let message = format!("`{parent}` requires `{taken}`, so a child cannot forbid it");
                let help = "narrow `scope` instead";
                self.report(Code::ToolConflict, &pointer, message, help);
            }
        }
        contract
            .requires
            .extend(own.requires.iter().flatten().cloned());
        contract.allows.extend(own.allows.iter().flatten().cloned());
        contract.forbids.extend(forbids);
        contract.allows = &contract.allows - &contract.requires;
        contract
            .allows
            .retain(|tool| !tool.is_taken_by(&contract.forbids));
    }

    fn patterns(&mut self, scope: &mut Scope) {
        let own = &self.manifest.contract.scope;
        for (list, patterns, layers) in [
            ("read", &own.read, &mut scope.read),
            ("write", &own.write, &mut scope.write),
            ("deny", &own.deny, &mut scope.deny),
        ] {
            let Some(patterns) = patterns else { continue };
            let pointer = format!("/contract/scope/{list}");
            let faults = self.document.bad_patterns(&pointer, check_plain_pattern);
            self.faults.extend(faults);
            let spelled = |pattern: &String| match expression::of_template(pattern) {
                Some(input) => scope_inputs::pattern_for(input.trim()),
                None => pattern.clone(),
            };
            let layer: Vec<_> = patterns.iter().flatten().map(spelled).collect();
            if list == "deny" || layer != ["**"] {
                layers.push(layer);
            }
        }
    }

    /// Checks that each template in the scope is one input that gives paths. Any other would be
    /// matched as it is written, and so grant or hide nothing.
    pub(super) fn scope_templates(&mut self, merged: &Declaration) {
        let own = &self.manifest.contract.scope;
        let gives_paths = |name: &str| {
            let kinds = [InputKind::String, InputKind::Choice, InputKind::Files];
            merged
                .inputs
                .get(name)
                .is_some_and(|input| kinds.contains(&input.kind))
        };
        for (list, patterns, takes_inputs) in [
            ("read", own.read.as_deref(), true),
            ("write", own.write.as_deref(), true),
            ("deny", own.deny.as_deref(), true),
            ("commands", own.commands.as_deref(), false),
            ("scratch", Some(&own.scratch[..]), false),
        ] {
            let Some(patterns) = patterns else { continue };
            for (pointer, pattern) in present(&format!("/contract/scope/{list}"), patterns) {
                let input = expression::of_template(pattern).map(str::trim);
                if !template::has_tags(pattern) || (takes_inputs && input.is_some_and(gives_paths))
                {
                    continue;
                }
                let help = "only a whole pattern of `read`, `write` or `deny` may be an input, \
                            such as `{{ file }}`, and its type must be string, choice or files";
                let message = "a scope cannot have this template";
                self.report(Code::BadPattern, &pointer, message, help);
            }
        }
    }

    fn commands(&mut self, scope: &mut Scope) {
        let Some(commands) = &self.manifest.contract.scope.commands else {
            return;
        };
        let mut prefixes = Vec::new();
        for (pointer, command) in present("/contract/scope/commands", commands) {
            match command_words(command) {
                Some(words) => prefixes.push(words),
                None => self.report(
                    Code::BadPattern,
                    &pointer,
                    "this is not the start of one command",
                    "write plain words, such as `cargo test`; any arguments may follow them",
                ),
            }
        }
        scope.commands = Some(match &scope.commands {
            Some(inherited) => intersect_prefixes(inherited, &prefixes),
            None => prefixes,
        });
    }

    fn scratch(&mut self, scope: &mut Scope) {
        let folders = &self.manifest.contract.scope.scratch;
        for (pointer, folder) in present("/contract/scope/scratch", folders) {
            let Some(path) = scratch_path(folder) else {
                self.report(
                    Code::BadPattern,
                    &pointer,
                    "this cannot be a scratch folder",
                    "name one folder below the workspace, such as `target`",
                );
                continue;
            };
            if !scope.scratch.contains(&path) {
                scope.scratch.push(path);
            }
        }
    }
}

/// A template is no pattern yet, and has a check of its own.
fn check_plain_pattern(pattern: &str) -> Result<(), String> {
    if template::has_tags(pattern) {
        return Ok(());
    }
    Patterns::check(pattern)
}

/// Splits the start of a command into words. It may have no shell operator and no trailing `*`.
pub(crate) fn command_words(command: &str) -> Option<Vec<String>> {
    let words = shlex::split(command)?;
    let is_syntax = |word: &String| word.ends_with('*') || SHELL_OPERATORS.contains(&word.as_str());
    if words.is_empty() || words.iter().any(is_syntax) {
        return None;
    }
    Some(words)
}

/// Normalises a scratch folder's path. It may not be the root, a pattern or a secret folder.
fn scratch_path(folder: &str) -> Option<String> {
    let path = RelPath::new(folder)?;
    let is_pattern = path.as_str().contains(['*', '?', '[']);
    if path.is_root() || is_pattern || is_secret_path(path.as_ref(), true) {
        return None;
    }
    Some(path.to_string())
}
