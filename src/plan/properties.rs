//! Properties of the compiler.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use super::{BackendFacts, Flags, Support, compile};
use crate::config::Profiles;
use crate::test_support::{TestFolder, check, quick_and_slow, some_tools};
use crate::types::{ChangeKind, Effect, Effects, Tool};

quick_and_slow!(nothing_grants_a_forbidden_tool);

/// What one manifest allows, and what it forbids.
type Layer = (Vec<Tool>, Vec<Tool>);

/// Writes manifests that each extend the one before, and gives the last one's name.
fn write_chain(folder: &TestFolder, layers: &[Layer]) -> String {
    for (n, (allows, forbids)) in layers.iter().enumerate() {
        let allows: Vec<_> = allows
            .iter()
            .filter(|tool| !tool.is_taken_by(forbids))
            .collect();
        let mut manifest = json!({
            "name": format!("c{n}"),
            "description": "d",
            "prompt": {"user": "x"},
            "contract": {"allows": allows, "forbids": forbids, "reversible": false},
        });
        if n > 0 {
            manifest["extends"] = json!(format!("c{}", n - 1));
        }
        folder.write(&format!("capabilities/c{n}.yaml"), &manifest.to_string());
    }
    format!("c{}", layers.len() - 1)
}

fn nothing_grants_a_forbidden_tool(cases: u32) {
    let layers = proptest::collection::vec((some_tools(), some_tools()), 1..4);
    let kinds = select(vec!["gemini", "noir", "codex"]);
    let values = (layers, some_tools(), some_tools(), any::<bool>(), kinds);
    check(
        cases,
        values,
        |(layers, by_profile, by_flag, consent, kind)| {
            let folder = TestFolder::new();
            let name = write_chain(&folder, &layers);
            let found = match folder.catalog().find(&name) {
                Ok(found) => found,
                Err(failure) => return assert!(failure.message.contains("cannot grant it again")),
            };
            let profile = json!({"kind": kind, "forbids": by_profile});
            let profiles = Profiles([("p".into(), profile.as_object().unwrap().clone())].into());
            let backend = profiles.resolve(&"p".into()).unwrap();
            let flags = Flags {
                forbid: by_flag.iter().cloned().collect(),
                consent,
                ..Flags::default()
            };
            let support = Support {
                personas: Vec::new(),
                backend: BackendFacts::GATE_ONLY,
                sandbox: Ok(Default::default()),
                price: None,
                servers: Default::default(),
            };
            let plan = compile(&found.capability, &backend, &flags, support).unwrap();

            for tool in Tool::all() {
                let reads =
                    ["read_file", "list_dir", "grep_simple", "read_git"].contains(&tool.name());
                let allowed = layers.iter().any(|(allows, _)| allows.contains(&tool));
                let takers: &[&str] = match tool.name() {
                    "delete_file" => &["write_file"],
                    "move_file" => &["write_file", "create_file"],
                    "read_git" => &["read_file"],
                    _ => &[],
                };
                let takes = |list: &[Tool]| {
                    list.iter()
                        .any(|listed| *listed == tool || takers.contains(&listed.name()))
                };
                let forbidden = layers.iter().any(|(_, forbids)| takes(forbids))
                    || takes(&by_profile)
                    || takes(&by_flag)
                    || (kind == "noir" && !reads);
                assert_eq!(plan.granted.contains(&tool), allowed && !forbidden);
                if forbidden && tool.can(Effect::Delete) {
                    assert!(plan.clause_against_command(ChangeKind::Deleted).is_some());
                }
            }
        },
    );
}
