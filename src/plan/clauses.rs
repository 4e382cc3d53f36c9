//! For each clause of a plan, what enforces it, in words.

use indexmap::IndexMap;
use serde::Serialize;

use super::{PlanContents, ShellRights};
use crate::config::Engine;
use crate::sandbox::limits::{LIMITS, ResourceLimit};
use crate::types::{ChangeKind, Clause, Effects, Network, Tools, tool_list};

/// One clause of a plan, with its value and what enforces it.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Enforcement {
    /// The clause's name, which for a server is `servers.NAME`.
    pub clause: String,
    pub value: String,
    pub enforced_by: String,
}

impl Enforcement {
    pub(super) fn new(clause: impl ToString, value: &str, enforced_by: &str) -> Enforcement {
        Enforcement {
            clause: clause.to_string(),
            value: value.into(),
            enforced_by: enforced_by.into(),
        }
    }
}

pub(crate) fn mechanisms(plan: &PlanContents) -> Vec<Enforcement> {
    let mut clauses = tool_clauses(plan);
    clauses.extend(plan.tool_limit_clauses());
    clauses.extend(plan.server_clauses());
    clauses.extend(limit_clauses(plan));
    clauses.extend(plan.policy_clauses());
    clauses
}

fn tool_clauses(plan: &PlanContents) -> Vec<Enforcement> {
    let mut clauses = Vec::new();
    let mut add = |clause, value: &str, by: &str| clauses.push(Enforcement::new(clause, value, by));
    let backend = &plan.backend_facts;
    for (clause, tools) in [
        (Clause::Requires, &plan.contract.requires),
        (Clause::Allows, &(&plan.contract.allows & &plan.granted)),
    ] {
        if !tools.is_empty() {
            add(clause, &tool_list(tools), backend.granted_by);
        }
    }
    let mut withheld: IndexMap<Clause, Tools> = IndexMap::new();
    for (tool, clause) in &plan.withheld {
        // A stage's command reads without tools, so the lack of one tells nothing of it.
        if matches!(plan.engine, Engine::NoModel) && tool.only_reads() {
            continue;
        }
        withheld.entry(*clause).or_default().insert(tool.clone());
    }
    withheld.sort_by_cached_key(|clause, _| clause.to_string());
    for (clause, tools) in withheld {
        let (own, of_servers): (Tools, Tools) =
            tools.into_iter().partition(|tool| tool.server().is_none());
        if !own.is_empty() {
            add(clause, &tool_list(&own), &(backend.withheld_by)(&own));
        }
        if !of_servers.is_empty() {
            let enforced_by = "the gate neither declares them nor passes a call on";
            add(clause, &tool_list(&of_servers), enforced_by);
        }
    }
    clauses
}

fn limit_clauses(plan: &PlanContents) -> Vec<Enforcement> {
    let mut clauses = Vec::new();
    let mut add = |clause, value: &str, by: &str| clauses.push(Enforcement::new(clause, value, by));
    let (sandbox, scope) = (plan.wall.name, &plan.contract.scope);
    let masked = if plan.shell.is_some() {
        format!("; {sandbox} hides them from the shell")
    } else {
        String::new()
    };
    let judged = "the gate judges each path after links are resolved";
    let mut outside = "no path outside it".to_owned();
    for folder in &plan.flags.allowed_folders {
        outside += &format!("; {} may be read", folder.display());
    }
    add(Clause::Workspace, &outside, &format!("{judged}{masked}"));
    let secrets = match &plan.flags.allowed_secrets[..] {
        [] => "withheld".to_owned(),
        allowed => format!("withheld, but for {}", allowed.join(", ")),
    };
    let by = format!("the gate refuses secret files, and masks secret values in all text{masked}");
    add(Clause::Secrets, &secrets, &by);
    if plan.writes() {
        let paths = "git's hooks, CI definitions, manifests, personas, and other agents' and editors' settings";
        let enforced_by = if plan.flags.consent {
            "open, by --yes"
        } else {
            "the gate changes none of them; --yes allows it"
        };
        add(Clause::Protected, paths, enforced_by);
    }
    for (clause, value) in scope.clauses() {
        let enforced_by = match (clause, &plan.shell) {
            (Clause::ScopeRead | Clause::ScopeDeny, _) => format!("{judged}{masked}"),
            (Clause::ScopeWrite, _) => judged.into(),
            (_, None) => "nothing to enforce: there is no shell".into(),
            (Clause::ScopeCommands, _) => {
                "the gate matches the words, and runs them with no shell".into()
            }
            (Clause::ScopeNetwork, Some(shell)) => {
                let is_named =
                    scope.network == Network::OnRequest || plan.flags.allowed_hosts.is_granted();
                let flag = if is_named { "--allow-host" } else { "--yes" };
                match shell.network {
                    Network::Open => format!("open, by {flag}"),
                    Network::Hosts(_) => format!(
                        "by {flag}; {sandbox} leaves no way out but a proxy, which judges each connection"
                    ),
                    _ => format!("closed by {sandbox}, since {flag} was not given"),
                }
            }
            _ => "they start empty in the draft, and are never applied".into(),
        };
        add(clause, &value, &enforced_by);
    }
    if let Some(shell) = &plan.shell {
        let network = match shell.network {
            Network::Open => "online",
            Network::Hosts(_) => "named hosts only",
            Network::Closed | Network::OnRequest => "offline",
        };
        let value = format!("{}, {network}", shell_writes(plan, shell));
        let by = format!(
            "{sandbox} on the run's draft, whose changes the gate judges; a throwaway home, and no keys in the environment"
        );
        add(Clause::Shell, &value, &by);
        let limits = [
            ResourceLimit::Memory,
            ResourceLimit::Processes,
            ResourceLimit::Disk,
        ];
        let value = limits.map(|limit| LIMITS.in_words(limit)).join(", ");
        let by = "watched while commands run; at a limit all are killed";
        add(Clause::ShellLimits, &value, by);
    }
    let undo = if plan.writes() {
        "changes are made in a draft, and applied with the old content saved for `undo`"
    } else {
        "nothing that is granted can change the workspace"
    };
    let beyond_undo = plan
        .shell
        .as_ref()
        .is_some_and(|shell| shell.network.is_granted() || shell.applies_ignored);
    let changes_a_server = plan.granted.iter().any(|tool| plan.is_beyond_undo(tool));
    let in_fact = if plan.contract.reversible || beyond_undo || changes_a_server {
        ""
    } else {
        ", but all that is granted here can be undone"
    };
    let value = format!("{}{in_fact}", plan.contract.reversible);
    add(Clause::Reversible, &value, undo);
    if plan.contract.persona_required {
        let names = Vec::from_iter(plan.personas.iter().map(|persona| persona.name.as_str()));
        let by = "its text opens the system prompt; with none, the run is refused";
        add(Clause::PersonaRequired, &names.join(", "), by);
    }
    let value = plan.budget.to_string();
    add(Clause::Budget, &value, plan.backend_facts.budget_by);
    clauses
}

fn shell_writes(plan: &PlanContents, shell: &ShellRights) -> String {
    if !plan.shell_writes() {
        return "changes nothing".into();
    }
    let mut kinds = vec![
        ChangeKind::Created,
        ChangeKind::Modified,
        ChangeKind::Deleted,
    ];
    kinds.retain(|kind| plan.clause_against_command(*kind).is_none());
    let kinds: Vec<_> = kinds.iter().map(ChangeKind::to_string).collect();
    let ignored = if shell.applies_ignored {
        "ignored ones too"
    } else {
        "but no ignored one"
    };
    format!("files are {}, {ignored}", kinds.join(" or "))
}

pub(crate) fn outside_control(plan: &PlanContents) -> Vec<String> {
    let mut remarks = plan.backend_facts.outside_control.clone();
    match plan.shell.as_ref().map(|shell| &shell.network) {
        Some(Network::Open) => {
            remarks.push("The shell has the network: it can send out whatever it can read.".into());
        }
        Some(Network::Hosts(_)) => {
            remarks.push("The shell can send whatever it can read to the listed hosts.".into());
        }
        Some(Network::Closed | Network::OnRequest) | None => {}
    }
    remarks.extend(plan.wall.shortcomings.iter().map(ToString::to_string));
    remarks.extend(plan.server_remarks());
    remarks
}
