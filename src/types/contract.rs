//! What a capability may do: its tools, its scope and its budget. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Clause, CommandTool, Network, Tool, ToolLimit, Tools, tool_list};

/// The words that only a shell understands. Under `scope.commands` there is no shell.
pub(crate) const SHELL_OPERATORS: [&str; 9] = ["|", "||", "&&", "&", ";", ">", ">>", "<", "2>&1"];

/// A contract with `extends` applied.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Contract {
    pub requires: Tools,
    pub allows: Tools,
    pub forbids: Tools,
    pub reversible: bool,
    pub persona_required: bool,
    pub scope: Scope,
    /// The tools that it defines.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tools: BTreeMap<Tool, CommandTool>,
    /// For a tool, the limit of each workflow and manifest that sets one, outermost first.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<Tool, Vec<ToolLimit>>,
}

impl Default for Contract {
    fn default() -> Self {
        Contract {
            requires: Tools::new(),
            allows: Tools::new(),
            forbids: Tools::new(),
            reversible: true,
            persona_required: false,
            scope: Scope::default(),
            tools: BTreeMap::new(),
            limits: BTreeMap::new(),
        }
    }
}

impl Contract {
    /// The most that any backend or flag can grant.
    pub(crate) fn grantable(&self) -> Tools {
        &self.requires | &self.allows
    }

    /// Our own tools and those that it defines, granted or not. The gate carries these out itself.
    pub(crate) fn local_tools(&self) -> Vec<Tool> {
        Tool::all().chain(self.tools.keys().cloned()).collect()
    }

    /// What both this contract and a ceiling grant. A tool that this one requires stays required,
    /// and becomes forbidden if the ceiling withholds it, so that no plan can be compiled.
    pub(crate) fn within(&self, ceiling: &Contract) -> Contract {
        let mut forbids = &self.forbids | &ceiling.forbids;
        forbids.extend(&self.requires - &ceiling.grantable());
        let (mut tools, mut limits) = (self.tools.clone(), ceiling.limits.clone());
        for (tool, outer) in &ceiling.tools {
            match self.tools.get(tool) {
                None => {
                    tools.insert(tool.clone(), outer.clone());
                }
                Some(own) if own.run == outer.run => {
                    limits
                        .entry(tool.clone())
                        .or_default()
                        .insert(0, outer.limit.clone());
                }
                // The ceiling grants another command under this name.
                Some(_) => {
                    forbids.insert(tool.clone());
                }
            }
        }
        for (tool, own) in &self.limits {
            limits.entry(tool.clone()).or_default().extend(own.clone());
        }
        let mut both = &self.grantable() & &ceiling.grantable();
        both.retain(|tool| !tool.is_taken_by(&forbids));
        let requires = &self.requires | &(&ceiling.requires & &both);
        Contract {
            allows: &both - &requires,
            requires,
            forbids,
            reversible: self.reversible || ceiling.reversible,
            persona_required: self.persona_required || ceiling.persona_required,
            scope: self.scope.within(&ceiling.scope),
            tools,
            limits,
        }
    }

    /// Its tools, scope and limits, each as a name and a value. An empty list is left out.
    pub(crate) fn terms(&self) -> Vec<(String, String)> {
        let mut terms = vec![("requires".into(), tool_list(&self.requires))];
        for (verb, tools) in [("allows", &self.allows), ("forbids", &self.forbids)] {
            if !tools.is_empty() {
                terms.push((verb.into(), tool_list(tools)));
            }
        }
        for (clause, value) in self.scope.clauses() {
            terms.push((clause.to_string(), value));
        }
        for (tool, defined) in &self.tools {
            terms.push((
                tool.to_string(),
                format!("runs `{}`", defined.run.join(" ")),
            ));
        }
        for (tool, limits) in &self.limits {
            for limit in limits {
                terms.push(("limits".into(), format!("{tool} to {limit}")));
            }
        }
        terms
    }

    /// The contract in one line, for a caller that chooses between capabilities.
    pub(crate) fn summary(&self) -> String {
        let terms = self.terms().into_iter();
        let mut parts = Vec::from_iter(terms.map(|(name, value)| format!("{name} {value}")));
        parts.push(if self.reversible {
            "reversible".into()
        } else {
            "can go beyond undo with --yes".into()
        });
        parts.join("; ")
    }
}

/// One pattern list for each manifest of an `extends` chain. They stay apart so that a
/// child's `!pattern` cannot cancel a line of its parent.
pub(crate) type Layers = Vec<Vec<String>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scope {
    /// A readable path matches every layer.
    pub read: Layers,
    /// A writable path is readable and matches every layer.
    pub write: Layers,
    /// A path that matches any layer is out of reach.
    pub deny: Layers,
    /// Word prefixes. `None` allows any command, through a shell.
    pub commands: Option<Vec<Vec<String>>>,
    pub network: Network,
    pub scratch: Vec<String>,
}

impl Scope {
    /// Where both this scope and a ceiling reach. Scratch folders add up, since nothing that is
    /// written there is kept.
    fn within(&self, ceiling: &Scope) -> Scope {
        let commands = match (&self.commands, &ceiling.commands) {
            (Some(own), Some(outer)) => Some(intersect_prefixes(own, outer)),
            (own, outer) => own.clone().or(outer.clone()),
        };
        Scope {
            read: joined(&ceiling.read, &self.read),
            write: joined(&ceiling.write, &self.write),
            deny: joined(&ceiling.deny, &self.deny),
            commands,
            network: self.network.intersect(&ceiling.network),
            scratch: joined(&ceiling.scratch, &self.scratch),
        }
    }

    /// Whether both have the very same patterns for reading.
    pub(crate) fn reads_the_same(&self, other: &Scope) -> bool {
        self.read == other.read && self.deny == other.deny
    }

    /// The clauses that differ from the default, with their values as text.
    pub(crate) fn clauses(&self) -> Vec<(Clause, String)> {
        let list = |items: &[String]| format!("[{}]", items.join(", "));
        let mut clauses = Vec::new();
        for (key, layers) in [
            (Clause::ScopeRead, &self.read),
            (Clause::ScopeWrite, &self.write),
            (Clause::ScopeDeny, &self.deny),
        ] {
            if !layers.is_empty() {
                let lists: Vec<_> = layers.iter().map(|layer| list(layer)).collect();
                clauses.push((key, lists.join(" and ")));
            }
        }
        if let Some(commands) = &self.commands {
            let commands: Vec<_> = commands.iter().map(|words| words.join(" ")).collect();
            clauses.push((Clause::ScopeCommands, list(&commands)));
        }
        if self.network != Network::Closed {
            clauses.push((Clause::ScopeNetwork, self.network.to_string()));
        }
        if !self.scratch.is_empty() {
            clauses.push((Clause::ScopeScratch, list(&self.scratch)));
        }
        clauses
    }
}

/// The items of both lists, once each.
fn joined<T: Clone + PartialEq>(first: &[T], second: &[T]) -> Vec<T> {
    let new = second.iter().filter(|item| !first.contains(item));
    first.iter().chain(new).cloned().collect()
}

/// The prefixes that cover exactly what both lists cover.
pub(crate) fn intersect_prefixes(left: &[Vec<String>], right: &[Vec<String>]) -> Vec<Vec<String>> {
    let mut both = BTreeSet::new();
    for a in left {
        for b in right {
            if a.starts_with(b) {
                both.insert(a.clone());
            } else if b.starts_with(a) {
                both.insert(b.clone());
            }
        }
    }
    both.into_iter().collect()
}

/// What one step may spend on one part of the input.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Budget {
    pub turns: u64,
    pub tokens: u64,
    pub seconds: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Budget {
            turns: 30,
            tokens: 400_000,
            seconds: 600,
        }
    }
}

impl std::fmt::Display for Budget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (turns, tokens, seconds) = (self.turns, self.tokens, self.seconds);
        write!(f, "{turns} turns, {tokens} tokens, {seconds} s")
    }
}

/// The user's caps on a whole run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Caps {
    pub turns: Option<u64>,
    pub tokens: Option<u64>,
    pub usd: Option<f64>,
    /// The file of the policy that sets `usd`, if one does.
    #[serde(skip)]
    pub usd_policy: Option<&'static str>,
    pub seconds: Option<u64>,
}

impl Caps {
    /// What sets the cap on dollars, for messages.
    pub(crate) fn usd_setting(self) -> String {
        match self.usd_policy {
            Some(file) => format!("`max_usd` in {file}"),
            None => "--max-usd".into(),
        }
    }
}

impl Budget {
    /// A cap also replaces the step's own limit, so that the flag can raise it.
    pub(crate) fn under(self, caps: Caps) -> Budget {
        Budget {
            turns: caps.turns.unwrap_or(self.turns),
            tokens: caps.tokens.unwrap_or(self.tokens),
            seconds: caps.seconds.unwrap_or(self.seconds),
        }
    }
}
