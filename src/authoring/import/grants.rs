//! A file's list of tools as a contract. What a contract could only say more widely is left out.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::entries::{Omission, entries_of, limits_of, name_and_rule};
use super::front_matter::FrontMatter;
use super::tool_names::equivalents;
use crate::types::{Effect, Effects, Tool, Tools, tool_list};

/// Each tool, with the commands or the patterns that it was listed for. With none, it has no limit.
#[derive(Default)]
pub(crate) struct ImportedGrants(BTreeMap<Tool, BTreeSet<String>>);

impl ImportedGrants {
    /// `in_place` fills in the variables that an entry may hold.
    pub(crate) fn listed_in(
        fields: &FrontMatter,
        is_copilot: bool,
        in_place: impl Fn(&str) -> String,
        notes: &mut Vec<String>,
    ) -> ImportedGrants {
        let listed = fields.get(&["tools", "allowed-tools", "allowed_tools", "allowedTools"]);
        let listed = listed.and_then(|field| entries_of(field, is_copilot));
        let entries = listed.unwrap_or_else(|| {
            notes.push("it sets no limit on its tools; it is imported read-only".into());
            ["Read", "Glob", "Grep"].map(Into::into).into()
        });
        let mut grants = ImportedGrants::default();
        let mut omitted: BTreeMap<Omission, Vec<String>> = BTreeMap::new();
        for entry in entries {
            if let Err(why) = grants.add(&in_place(&entry), is_copilot) {
                omitted.entry(why).or_default().push(entry);
            }
        }
        for (why, entries) in omitted {
            notes.push(why.note(&entries));
        }
        if let Some(disallowed) = fields.get(&["disallowedTools", "disallowed-tools"]) {
            let Some(entries) = entries_of(disallowed, is_copilot) else {
                return ImportedGrants::default();
            };
            for entry in entries {
                let (name, rule) = name_and_rule(&entry);
                let taken = equivalents(name, is_copilot);
                if !rule.is_empty() && grants.tools().iter().any(|tool| tool.is_taken_by(&taken)) {
                    notes.push(format!(
                        "all of `{name}` is left out, since a contract cannot forbid just `{entry}`"
                    ));
                }
                grants.0.retain(|tool, _| !tool.is_taken_by(&taken));
            }
        }
        grants.settle_patterns(notes);
        let forbidden = grants.forbidden();
        for (tool, _) in grants
            .0
            .extract_if(.., |tool, _| tool.is_taken_by(&forbidden))
        {
            notes.push(format!(
                "{tool} is left out: it goes with a tool that is not listed"
            ));
        }
        grants.explain(notes);
        grants
    }

    pub(crate) fn reads_files(&self) -> bool {
        self.tools().iter().any(|tool| tool.name() == "read_file")
    }

    pub(crate) fn contract(&self) -> Value {
        let (requires, allows): (Tools, Tools) =
            self.tools().into_iter().partition(|tool| tool.only_reads());
        let forbids = self.forbidden();
        let mut contract = json!({"requires": requires, "allows": allows, "forbids": forbids});
        for clause in ["read", "write", "commands"] {
            if let Some(limits) = self.scope(clause) {
                contract["scope"][clause] = json!(limits);
            }
        }
        contract
    }

    fn tools(&self) -> Tools {
        self.0.keys().cloned().collect()
    }

    /// The value of a field of `scope`: the limits of the first tool under it that has any.
    fn scope(&self, clause: &str) -> Option<BTreeSet<String>> {
        let mut limited = self.0.iter().filter(|(_, limits)| !limits.is_empty());
        Some(
            limited
                .find(|(tool, _)| clause_of(tool) == clause)?
                .1
                .clone(),
        )
    }

    fn forbidden(&self) -> Tools {
        &Tools::from_iter(Tool::all()) - &self.tools()
    }

    /// Adds an entry such as `Read` or `Bash(git log:*)`, or says why it cannot.
    fn add(&mut self, entry: &str, is_copilot: bool) -> Result<(), Omission> {
        let (name, rule) = name_and_rule(entry);
        let tools = equivalents(name, is_copilot);
        let first = tools.first().ok_or(Omission::NoEquivalent)?;
        if first.is_whole_server() {
            return Err(Omission::WholeServer);
        }
        let limits = BTreeSet::from_iter(limits_of(rule, first)?);
        for tool in tools {
            let own = self.0.entry(tool).or_insert_with(|| limits.clone());
            // A tool that is listed once with no rule has no limit, whatever else is listed.
            if own.is_empty() || limits.is_empty() {
                own.clear();
            } else {
                own.extend(limits.clone());
            }
        }
        Ok(())
    }

    /// A contract has one list of patterns for all writing tools, and one for all reading tools.
    /// So a tool that was not listed for all of its list's patterns is left out.
    fn settle_patterns(&mut self, notes: &mut Vec<String>) {
        for (tool, own) in self.0.clone() {
            let clause = clause_of(&tool);
            if !own.is_empty() && self.scope(clause).is_some_and(|all| !own.is_superset(&all)) {
                self.0.remove(&tool);
                notes.push(format!(
                    "{tool} is left out: it shares `scope.{clause}` with other tools, \
                     and was listed for other paths"
                ));
            }
        }
        let Some(readable) = self.scope("read") else {
            return;
        };
        // `scope.read` also binds the shell and the writing tools, which it must not make useless.
        let (tools, writable) = (self.tools(), self.scope("write"));
        let writes_beyond = tools.writes() && !writable.is_some_and(|own| own.is_subset(&readable));
        if writes_beyond || tools.can(Effect::Run) {
            self.0
                .retain(|tool, own| own.is_empty() || !tool.only_reads());
            let note =
                "its rules for reading are left out, since they would bind its other tools too";
            notes.push(note.into());
        }
    }

    fn explain(&self, notes: &mut Vec<String>) {
        let mut tools = self.tools();
        if tools.is_empty() {
            notes.push("it has no tools, so it can only answer from its prompt".into());
        }
        if tools.can(Effect::Run) {
            let note = "its shell is offline, changes files only as its other tools may, \
                        and has a throwaway git with no old content";
            notes.push(note.into());
        }
        tools.retain(|tool| tool.server().is_some());
        if !tools.is_empty() {
            notes.push(format!(
                "for {}, define the server under [servers] in your config; a tool that is not in \
                 its `read_only` also needs `reversible = false` and --yes",
                tool_list(&tools)
            ));
        }
    }
}

/// The field of `scope` that limits this tool.
fn clause_of(tool: &Tool) -> &'static str {
    if tool.can(Effect::Run) {
        "commands"
    } else if tool.writes() {
        "write"
    } else {
        "read"
    }
}
