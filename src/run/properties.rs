//! No nesting of stages, `extends`, profile and flags gives a stage what a ceiling withholds, and no
//! policy gives it more than it had.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use super::{Purpose, compile};
use crate::config::{Config, Host, Profiles};
use crate::run::{Options, RunSpec};
use crate::test_support::{TestFolder, check, quick_and_slow, some_tools};
use crate::types::{ChangeKind, Clause, Effect, Effects, Tool};
use crate::workspace::{Patterns, Rules, Tree};

quick_and_slow!(
    no_stage_gets_a_tool_or_a_path_that_a_ceiling_withholds,
    adding_a_policy_never_grants_more
);

const PATHS: [&str; 6] = [
    "a.md",
    "a.py",
    "src/a.py",
    "src/b.md",
    "docs/a.md",
    "docs/x/a.py",
];
const PATTERNS: [&str; 8] = [
    "**", "src/**", "docs/**", "*.md", "*.py", "!*.md", "!src/**", "docs/x/",
];

/// The contract of one manifest.
#[derive(Clone, Debug)]
struct Grant {
    allows: Vec<Tool>,
    forbids: Vec<Tool>,
    read: Vec<&'static str>,
    write: Vec<&'static str>,
    deny: Vec<&'static str>,
}

/// A capability, made of a manifest and maybe a child that extends it. Unless it is the innermost,
/// it is a workflow whose stage uses the next.
#[derive(Clone, Debug)]
struct Level {
    chain: Vec<Grant>,
    stage_forbids: Vec<Tool>,
}

impl Level {
    fn grants(&self, tool: &Tool) -> bool {
        self.chain.iter().any(|grant| grant.allows.contains(tool))
            && !self
                .chain
                .iter()
                .any(|grant| tool.is_taken_by(&grant.forbids))
    }

    fn may_read(&self, path: &str) -> bool {
        self.chain
            .iter()
            .all(|grant| selects(&grant.read, path) && !selects(&grant.deny, path))
    }

    fn may_write(&self, path: &str) -> bool {
        self.may_read(path) && self.chain.iter().all(|grant| selects(&grant.write, path))
    }
}

fn selects(patterns: &[&str], path: &str) -> bool {
    Patterns::new(patterns)
        .unwrap()
        .selects(path.as_ref(), false)
}

fn few_tools() -> impl Strategy<Value = Vec<Tool>> {
    subsequence(Vec::from_iter(Tool::all()), 0..=1)
}

fn level() -> impl Strategy<Value = Level> {
    let wide = || {
        let more = proptest::collection::vec(select(&PATTERNS[..]), 0..3);
        let first = select(vec!["**", "**", "**", "src/**", "*.md"]);
        (first, more).prop_map(|(first, more)| [vec![first], more].concat())
    };
    let deny = proptest::collection::vec(select(&PATTERNS[1..]), 0..2);
    let grant = (some_tools(), few_tools(), wide(), wide(), deny);
    let grant = grant.prop_map(|(left_out, forbids, read, write, deny)| Grant {
        allows: Tool::all()
            .filter(|tool| !left_out.contains(tool))
            .collect(),
        forbids,
        read,
        write,
        deny,
    });
    let chain = proptest::collection::vec(grant, 1..3);
    (chain, few_tools()).prop_map(|(mut chain, stage_forbids)| {
        // Keep the manifests valid: none may allow what it, or its parent, forbids.
        let mut forbidden = Vec::new();
        for grant in &mut chain {
            forbidden.extend(grant.forbids.clone());
            grant.allows.retain(|tool| !tool.is_taken_by(&forbidden));
        }
        Level {
            chain,
            stage_forbids,
        }
    })
}

/// The capability of level `n` is named `cN`, and its parent `pN`.
fn write_manifests(folder: &TestFolder, levels: &[Level]) {
    for (n, level) in levels.iter().enumerate() {
        for (place, grant) in level.chain.iter().enumerate() {
            let letter = if place + 1 == level.chain.len() {
                "c"
            } else {
                "p"
            };
            let scope = json!({"read": grant.read, "write": grant.write, "deny": grant.deny});
            let mut manifest = json!({
                "name": format!("{letter}{n}"),
                "description": "d",
                "contract": {"allows": grant.allows, "forbids": grant.forbids, "scope": scope},
            });
            if place > 0 {
                manifest["extends"] = json!(format!("p{n}"));
            } else if n + 1 == levels.len() {
                manifest["prompt"] = json!({"user": "x"});
            } else {
                let uses = format!("c{}", n + 1);
                manifest["stages"] =
                    json!([{"name": "s", "uses": uses, "forbids": level.stage_forbids}]);
            }
            folder.write(
                &format!("capabilities/{letter}{n}.yaml"),
                &manifest.to_string(),
            );
        }
    }
}

fn host_with(folder: &TestFolder, profile: &Value) -> Host {
    let mut host = Host::new(
        Default::default(),
        "yori-code".into(),
        folder.workspace(),
        None,
        Config::default(),
    );
    host.profiles = Profiles([("p".into(), profile.as_object().unwrap().clone())].into());
    host
}

fn no_stage_gets_a_tool_or_a_path_that_a_ceiling_withholds(cases: u32) {
    let levels = proptest::collection::vec(level(), 2..=5);
    let values = (levels, few_tools(), few_tools(), any::<(bool, bool)>());
    let (tools_given, paths_given) = (Cell::new(0), Cell::new(0));
    check(
        cases,
        values,
        |(levels, by_profile, by_flag, (consent, is_assigned))| {
            let folder = TestFolder::new();
            write_manifests(&folder, &levels);
            let host = Arc::new(host_with(
                &folder,
                &json!({"kind": "gemini", "forbids": by_profile}),
            ));
            let mut options = Options::default();
            options.flags.forbid = by_flag.iter().cloned().collect();
            options.flags.consent = consent;
            if is_assigned {
                options.assign.push(("s".into(), "p".into()));
            } else {
                options.backends.push("p".into());
            }
            let catalog = Arc::new(folder.catalog());
            let capability = catalog.find("c0").unwrap().capability;
            let spec = RunSpec::new(capability, folder.path(""), options);
            let compiled = compile(spec, Purpose::DryRun, &host, &catalog).unwrap();
            let plan = compiled.stages()[0].plans()[0];

            let workflows = &levels[..levels.len() - 1];
            for tool in Tool::all() {
                let is_forbidden = tool.is_taken_by(by_profile.iter().chain(&by_flag))
                    || workflows
                        .iter()
                        .any(|level| tool.is_taken_by(&level.stage_forbids));
                let is_due = !is_forbidden && levels.iter().all(|level| level.grants(&tool));
                // A machine with no sandbox takes the shell away too.
                let is_due = is_due && plan.withheld.get(&tool) != Some(&Clause::Sandbox);
                assert_eq!(plan.granted.contains(&tool), is_due, "{tool}");
                tools_given.set(tools_given.get() + u32::from(is_due));
                if is_forbidden && tool.can(Effect::Delete) {
                    assert!(plan.clause_against_command(ChangeKind::Deleted).is_some());
                }
            }
            let rules = Rules::new(&host.workspace, &plan.contract.scope, Arc::default()).unwrap();
            for path in PATHS {
                let may_read = levels.iter().all(|level| level.may_read(path));
                let may_write = levels.iter().all(|level| level.may_write(path));
                assert_eq!(
                    rules.may_read(path.as_ref(), false).is_ok(),
                    may_read,
                    "{path}"
                );
                assert_eq!(
                    rules.may_change(path.as_ref(), false).is_ok(),
                    may_write,
                    "{path}"
                );
                paths_given.set(paths_given.get() + u32::from(may_write));
            }
        },
    );
    assert!(
        tools_given.get() > 0 && paths_given.get() > 0,
        "no case granted anything"
    );
}

/// A policy file's text.
fn policy() -> impl Strategy<Value = String> {
    let patterns = || {
        subsequence(
            vec!["src/**", "*.py", "!src/a.py", "docs", "!docs/a.md"],
            0..=3,
        )
    };
    let hosts = subsequence(vec!["a.test", "*.test", "b.test:22"], 0..=2);
    let max_usd = select(vec![1, 50]);
    (patterns(), patterns(), few_tools(), hosts, max_usd).prop_map(
        |(deny, protect, forbids, hosts, max_usd)| {
            let forbids = json!(forbids);
            format!("deny = {deny:?}\nprotect = {protect:?}\nforbids = {forbids}\nhosts = {hosts:?}\nmax_usd = {max_usd}")
        },
    )
}

/// All that the first stage of `c0` may do, in words. A run that is refused may do nothing.
fn rights(folder: &TestFolder, options: &Options) -> BTreeSet<String> {
    let mut host = host_with(folder, &json!({"kind": "gemini"}));
    host.policy_files.push(folder.path("../policy.toml"));
    let (host, catalog) = (Arc::new(host), Arc::new(folder.catalog()));
    let capability = catalog.find("c0").unwrap().capability;
    let spec = RunSpec::new(capability, folder.path(""), options.clone());
    let compiled = compile(spec, Purpose::DryRun, &host, &catalog).unwrap();
    let mut rights = BTreeSet::new();
    let stages = compiled.stages();
    let Some(plan) = stages[0].plans().pop() else {
        return rights;
    };
    rights.extend(plan.granted.iter().map(Tool::to_string));
    for kind in [
        ChangeKind::Created,
        ChangeKind::Modified,
        ChangeKind::Deleted,
    ] {
        if plan.clause_against_command(kind).is_none() {
            rights.insert(format!("command {kind}"));
        }
    }
    let tree = Tree::on_disk(&host.workspace).unwrap();
    let rules = compiled.view(plan, tree).unwrap().rules;
    for path in PATHS {
        rights.extend(
            rules
                .may_read(path.as_ref(), false)
                .map(|()| format!("read {path}")),
        );
        rights.extend(
            rules
                .may_change(path.as_ref(), false)
                .map(|()| format!("write {path}")),
        );
    }
    for host in ["a.test", "b.test", "b.test:22"] {
        let network = plan.shell.as_ref().map(|shell| &shell.network);
        if network.is_some_and(|network| network.covers(&host.parse().unwrap())) {
            rights.insert(format!("reach {host}"));
        }
    }
    for usd in [2.0, 20.0, 200.0] {
        if plan.flags.caps.usd.is_none_or(|cap| usd <= cap) {
            rights.insert(format!("spend {usd}"));
        }
    }
    rights
}

fn adding_a_policy_never_grants_more(cases: u32) {
    let flags = (few_tools(), any::<bool>(), proptest::option::of(Just(10.0)));
    let values = (policy(), policy(), flags, any::<bool>());
    let kinds_taken = RefCell::new(BTreeSet::new());
    check(
        cases,
        values,
        |(first, second, (forbid, consent, usd), is_online)| {
            let folder = TestFolder::new();
            let network = if is_online {
                json!(true)
            } else {
                json!(["a.test", "b.test"])
            };
            let contract = json!({
                "allows": Vec::from_iter(Tool::all()),
                "reversible": false,
                "scope": {"deny": ["docs/a.md"], "network": network},
            });
            let manifest = json!({"name": "c0", "description": "d", "prompt": {"user": "x"}, "contract": contract});
            folder.write("capabilities/c0.yaml", &manifest.to_string());
            let mut options = Options::default();
            options.backends.push("p".into());
            options.flags.forbid = forbid.into_iter().collect();
            options.flags.consent = consent;
            options.flags.caps.usd = usd;

            let mut before = rights(&folder, &options);
            for (file, policy) in [(".yori/policy.toml", first), ("../policy.toml", second)] {
                folder.write(file, &policy);
                let after = rights(&folder, &options);
                assert!(after.is_subset(&before), "gained {:?}", &after - &before);
                let taken = before
                    .difference(&after)
                    .filter_map(|right| right.split(' ').next());
                kinds_taken.borrow_mut().extend(taken.map(String::from));
                before = after;
            }
        },
    );
    for kind in ["read", "write", "spend", "edit_file"] {
        assert!(
            kinds_taken.borrow().contains(kind),
            "no policy took `{kind}` away"
        );
    }
}
