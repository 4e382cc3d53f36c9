//! What a capability newly may do, compared with an earlier version of itself.
//!
//! It compares the contracts that are in force, so `extends` and a workflow's ceiling are applied.

mod limits;

use serde::Serialize;

use super::catalog::{Catalog, Origin};
use super::manifest::{Action, Capability, Declaration};
use super::template::has_tags;
use crate::types::{Clause, Contract, Effect, Effects, Layers, Network, OwnTool, Scope, Tool};
use crate::workspace::{Area, Excess, Workspace};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GrantKind {
    Tool,
    Server,
    Limit,
    Path,
    Command,
    Host,
    Consent,
    Persona,
}

/// One thing that a capability could not do before.
#[derive(Debug, Serialize)]
pub(crate) struct NewGrant {
    /// The stage that gains it, with `/` between nested ones.
    pub stage: Option<String>,
    pub kind: GrantKind,
    pub message: String,
}

/// A part of a capability that has one contract: the whole of it, or a stage.
#[derive(Default)]
struct Grantee {
    stage: Option<String>,
    contract: Contract,
    /// The words of a `run` stage, which runs nothing else.
    command: Option<Vec<String>>,
    /// How many times the user is sure to be asked before it starts.
    questions: usize,
}

/// A capability that may do more than it did.
#[derive(Serialize)]
pub(crate) struct Widened {
    pub capability: String,
    pub file: String,
    /// There was no valid capability of this name.
    pub new: bool,
    pub grants: Vec<NewGrant>,
}

/// Compares all of a workspace's capabilities, since an edit to one file can widen another.
pub(crate) fn widened(
    catalog: &Catalog,
    earlier: Option<&Catalog>,
    workspace: &Workspace,
) -> Vec<Widened> {
    let mut widened = Vec::new();
    for found in catalog.usable() {
        if found.directory.origin != Origin::Workspace {
            continue;
        }
        let name = &found.capability.name;
        let old = earlier.and_then(|earlier| earlier.find(name).ok());
        let old = old.as_ref().map(|old| &*old.capability);
        let grants = gained(&found.capability, old, workspace);
        if !grants.is_empty() {
            widened.push(Widened {
                capability: name.clone(),
                file: found.file,
                new: old.is_none(),
                grants,
            });
        }
    }
    widened
}

/// With no `old`, all that it grants is new.
pub(crate) fn gained(
    new: &Capability,
    old: Option<&Capability>,
    workspace: &Workspace,
) -> Vec<NewGrant> {
    let before = match old {
        Some(old) => grantees(old),
        None => vec![Grantee::default()],
    };
    let mut grants = Vec::new();
    for grantee in grantees(new) {
        // Compare a stage with the old one of its name. If there is none, take the old stage against
        // which it gains least, so that a rename alone is no gain.
        let mut candidates: Vec<_> = before
            .iter()
            .filter(|old| old.stage == grantee.stage)
            .collect();
        if candidates.is_empty() {
            candidates.extend(&before);
        }
        let differences = candidates
            .into_iter()
            .map(|old| ContractComparison::between(&grantee, old, workspace));
        grants.extend(differences.min_by_key(Vec::len).unwrap_or_default());
    }
    grants
}

fn grantees(capability: &Declaration) -> Vec<Grantee> {
    if capability.workflow.is_none() {
        return vec![Grantee {
            contract: capability.contract.clone(),
            ..Grantee::default()
        }];
    }
    let mut all = Vec::new();
    // A question that is always asked guards the later stages too.
    let mut earlier_questions = 0;
    for stage in capability.stages() {
        for mut grantee in grantees(&capability.of_stage(stage)) {
            grantee.stage = Some(match grantee.stage {
                Some(inner) => format!("{}/{inner}", stage.name),
                None => stage.name.clone(),
            });
            grantee.questions += earlier_questions + usize::from(stage.confirm);
            if let Action::Run { run } = &stage.action {
                grantee.command = Some(run.clone());
            }
            all.push(grantee);
        }
        earlier_questions += usize::from(stage.confirm && stage.when.is_none());
    }
    all
}

impl Grantee {
    fn has_shell(&self) -> bool {
        self.contract.grantable().can(Effect::Run)
    }

    fn has_shell_exec(&self) -> bool {
        self.contract
            .grantable()
            .contains(&Tool::Own(OwnTool::ShellExec))
    }

    /// Whether a model may run every command that starts with these words.
    fn may_run(&self, words: &[String]) -> bool {
        let starts = self.contract.scope.commands.as_ref();
        let is_listed =
            starts.is_none_or(|starts| starts.iter().any(|start| words.starts_with(start)));
        self.has_shell_exec() && self.command.is_none() && is_listed
    }

    /// A shell that may overwrite files may also delete them, unless that is forbidden.
    fn shell_deletes(&self) -> bool {
        let forbids = &self.contract.forbids;
        let is_forbidden =
            Tool::all().any(|tool| tool.can(Effect::Delete) && tool.is_taken_by(forbids));
        self.has_shell() && self.contract.grantable().can(Effect::Overwrite) && !is_forbidden
    }
}

fn clause_value(scope: &Scope, clause: Clause) -> Option<String> {
    let mut clauses = scope.clauses().into_iter();
    clauses
        .find(|(own, _)| *own == clause)
        .map(|(_, value)| value)
}

struct ContractComparison<'a> {
    new: &'a Grantee,
    old: &'a Grantee,
    workspace: &'a Workspace,
    grants: Vec<NewGrant>,
}

impl ContractComparison<'_> {
    fn between(new: &Grantee, old: &Grantee, workspace: &Workspace) -> Vec<NewGrant> {
        let mut comparison = ContractComparison {
            new,
            old,
            workspace,
            grants: Vec::new(),
        };
        comparison.tools();
        comparison.paths();
        comparison.narrow_tools();
        if new.has_shell_exec() {
            comparison.commands();
        }
        if new.has_shell() {
            comparison.shell_paths();
            comparison.hosts();
        }
        comparison.consent();
        comparison.grants
    }

    fn add(&mut self, kind: GrantKind, message: impl Into<String>) {
        self.grants.push(NewGrant {
            stage: self.new.stage.clone(),
            kind,
            message: message.into(),
        });
    }

    fn tools(&mut self) {
        for tool in &self.new.contract.grantable() - &self.old.contract.grantable() {
            match tool.server() {
                Some(server) => self.add(
                    GrantKind::Server,
                    format!("may call `{tool}` on your server `{server}`"),
                ),
                None => self.add(GrantKind::Tool, format!("may use `{tool}`")),
            }
        }
    }

    fn narrow_tools(&mut self) {
        let (new, old) = (&self.new.contract, &self.old.contract);
        for tool in new.grantable() {
            let had_it = old.grantable().contains(&tool);
            if let Some(defined) = new.tools.get(&tool)
                && !(had_it
                    && old
                        .tools
                        .get(&tool)
                        .is_some_and(|was| was.run == defined.run))
            {
                let command = defined.run.join(" ");
                self.add(GrantKind::Command, format!("runs `{command}` as `{tool}`"));
            }
            if had_it {
                for gain in limits::loosened(&new.limits_of(&tool), &old.limits_of(&tool)) {
                    self.add(GrantKind::Limit, format!("may call `{tool}` {gain}"));
                }
            }
        }
    }

    fn paths(&mut self) {
        let (new, old) = (&self.new.contract, &self.old.contract);
        // Reading is compared whatever the tools are, since the scope also bounds a `files` input.
        self.more_paths("read", |scope| scope.read.clone());
        if !new.grantable().writes() {
            return;
        }
        if old.grantable().writes() {
            self.more_paths("write", |scope| [&scope.read[..], &scope.write].concat());
        } else {
            let paths = clause_value(&new.scope, Clause::ScopeWrite);
            let paths = paths.as_deref().unwrap_or("all that it may read");
            self.add(GrantKind::Path, format!("may write {paths}"));
        }
    }

    /// `within` gives the lists that a path must match.
    fn more_paths(&mut self, verb: &str, within: fn(&Scope) -> Layers) {
        let rooted = |layers: &Layers| {
            layers
                .iter()
                .map(|list| self.workspace.rooted(list))
                .collect()
        };
        let area = |scope: Scope| Area {
            within: rooted(&within(&scope)),
            deny: rooted(&scope.deny),
        };
        let (new, old) = (&self.new.contract.scope, &self.old.contract.scope);
        // A pattern such as `{{ file }}` may be any path. If both versions deny it, it hides the same
        // files in each, so leave it out. If only the old one does, any path may have been uncovered.
        let mut before = old.clone();
        before.deny.retain(|list| {
            !new.deny.contains(list) || list.iter().all(|pattern| !has_tags(pattern))
        });
        let finding = match area(new.at_its_widest()).beyond(&area(before.with_any_paths())) {
            Excess::None => return,
            Excess::Path(path) => format!("may {verb} more paths, such as `{path}`"),
            Excess::Unproven => {
                format!("may {verb} paths that cannot be shown to lie within the old ones")
            }
        };
        let mut changes = Vec::new();
        for clause in [Clause::ScopeRead, Clause::ScopeWrite, Clause::ScopeDeny] {
            let [was, is] =
                [old, new].map(|scope| clause_value(scope, clause).unwrap_or("not set".into()));
            if was != is && (verb == "write" || clause != Clause::ScopeWrite) {
                changes.push(format!("{clause} was {was}, and is {is}"));
            }
        }
        self.add(
            GrantKind::Path,
            format!("{finding}: {}", changes.join("; ")),
        );
    }

    fn commands(&mut self) {
        let (new, old) = (self.new, self.old);
        if let Some(words) = &new.command {
            if old.command != new.command && !old.may_run(words) {
                self.add(GrantKind::Command, format!("runs `{}`", words.join(" ")));
            }
        } else if let Some(starts) = &new.contract.scope.commands {
            for words in starts.iter().filter(|words| !old.may_run(words)) {
                let start = words.join(" ");
                self.add(
                    GrantKind::Command,
                    format!("may run commands that start with `{start}`"),
                );
            }
        } else if !old.may_run(&[]) {
            self.add(GrantKind::Command, "may run any command");
        }
    }

    fn shell_paths(&mut self) {
        let (new, old) = (self.new, self.old);
        let had_all_but_deleting =
            old.has_shell() && old.contract.grantable().can(Effect::Overwrite);
        if new.shell_deletes() && had_all_but_deleting && !old.shell_deletes() {
            self.add(GrantKind::Command, "may delete files with a command");
        }
        for folder in &new.contract.scope.scratch {
            let mut earlier = old.contract.scope.scratch.iter();
            if !earlier.any(|earlier| std::path::Path::new(folder).starts_with(earlier)) {
                self.add(
                    GrantKind::Path,
                    format!("may write the scratch folder `{folder}`, which is thrown away"),
                );
            }
        }
    }

    fn hosts(&mut self) {
        let mut old = &self.old.contract.scope.network;
        if !self.old.has_shell() {
            old = &Network::Closed;
        }
        match &self.new.contract.scope.network {
            Network::Open if *old != Network::Open => {
                self.add(GrantKind::Host, "may reach the whole network");
            }
            Network::Hosts(hosts) => {
                for host in hosts.iter().filter(|host| !old.covers(host)) {
                    self.add(GrantKind::Host, format!("may reach `{host}`"));
                }
            }
            Network::OnRequest if !matches!(old, Network::Open | Network::OnRequest) => {
                self.add(
                    GrantKind::Host,
                    "may reach the hosts that --allow-host names",
                );
            }
            Network::Open | Network::OnRequest | Network::Closed => {}
        }
    }

    fn consent(&mut self) {
        let (new, old) = (self.new, self.old);
        if old.contract.reversible && !new.contract.reversible {
            self.add(
                GrantKind::Consent,
                "may do, with --yes, what `undo` cannot take back",
            );
        }
        if new.questions < old.questions {
            self.add(GrantKind::Consent, "no longer asks before it starts");
        }
        if old.contract.persona_required && !new.contract.persona_required && new.command.is_none()
        {
            self.add(GrantKind::Persona, "may run with no persona");
        }
    }
}
