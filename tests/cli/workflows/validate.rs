//! What `validate` finds in a workflow.

use crate::support::*;

const HEAD: &str = r#"name = "flow"
description = "d"
contract.allows = ["read_file", "list_dir", "grep_simple"]
[[stages]]
name = "review"
uses = "lense"
[[stages]]
name = "second"
"#;

fn using(name: &str, used: &str) -> String {
    format!(
        "name = \"{name}\"\ndescription = \"d\"\ncontract.allows = [\"shell_exec\"]\n[[stages]]\nname = \"s\"\n{used}\n"
    )
}

fn faults(world: &World) -> Value {
    world.run("validate --json").exits(1).json()["diagnostics"].clone()
}

#[test]
fn each_fault_has_its_line_and_a_hint() {
    // The last line of each holds the fault.
    let probe = "uses = \"probe\"\nwith.question = \"q\"\n";
    for (lines, code, text, help) in [
        (
            "uses = \"lens\"".into(),
            "unknown-capability",
            "lens",
            "`lense`",
        ),
        (
            format!("{probe}with.questoin = \"q\""),
            "unknown-input",
            "questoin",
            "`question`",
        ),
        (
            "uses = \"probe\"".into(),
            "missing-field",
            "probe",
            "with.question",
        ),
        (
            "uses = \"probe\"\nwith.question = 3".into(),
            "bad-input",
            "3",
            "a string",
        ),
        (
            "uses = \"fix\"".into(),
            "exceeds-ceiling",
            "fix",
            "edit_file",
        ),
        (
            "run = [\"make\"]".into(),
            "exceeds-ceiling",
            "run",
            "shell_exec",
        ),
        (
            "forbids = [\"list_dir\"]\nuses = \"lense\"".into(),
            "exceeds-ceiling",
            "lense",
            "list_dir",
        ),
        ("uses = \"flow\"".into(), "uses-cycle", "flow", "on its own"),
        (
            format!("{probe}when = \"stages.reveiw.output\""),
            "unknown-stage",
            "reveiw",
            "`review`",
        ),
        (
            format!("{probe}when = \"stages['second'].changes\""),
            "stage-order",
            "second",
            "rounds",
        ),
        (
            format!("{probe}when = \"stages.review.staus\""),
            "unknown-variable",
            "staus",
            "`status`",
        ),
        (
            format!("{probe}when = \"stages.review.output.finding\""),
            "unknown-variable",
            "finding",
            "`findings`",
        ),
        (
            format!("{probe}stop_when = \"stages.second.output.findings\""),
            "unknown-variable",
            "findings",
            "text",
        ),
        (
            format!("{probe}when = \"stages.review.status != 'faild'\""),
            "bad-value",
            "faild",
            "`failed`",
        ),
        (
            format!("{probe}when = \"stages.review.output.findings | at_least('hihg')\""),
            "bad-value",
            "hihg",
            "`high`",
        ),
        (
            format!("{probe}when = \"rund > 1\""),
            "unknown-variable",
            "rund",
            "`round`",
        ),
        (
            format!("{probe}when = \"round >\""),
            "template-syntax",
            "",
            "one expression",
        ),
        (
            format!("{probe}when = \"{{{{ round }}}}\""),
            "template-syntax",
            "",
            "no braces",
        ),
        (
            "uses = \"probe\"\nwith.question = \"{{ goal }}\"".into(),
            "unknown-variable",
            "goal",
            "round",
        ),
        (
            format!("{probe}[prompt]"),
            "bad-stage",
            "prompt",
            "of its own",
        ),
    ] {
        let manifest = format!("{HEAD}{lines}\n");
        let found = faults(&World::with(&[("capabilities/flow.toml", &manifest)]));
        assert_eq!(column(&found, "code"), json!([code]), "{lines}: {found:#}");
        assert_eq!(found[0]["line"], manifest.lines().count(), "{lines}");
        assert_has(&found[0]["text"], text);
        assert_has(&found[0]["help"], help);
    }
}

#[test]
fn a_later_stage_can_be_named_only_if_there_is_another_round() {
    let manifest = HEAD.replace(
        "\"lense\"",
        "\"lense\"\nwhen = \"stages.second.status != 'ok'\"",
    ) + "uses = \"lense\"";
    let world = World::with(&[("capabilities/flow.toml", &manifest)]);
    assert_eq!(column(&faults(&world), "code"), json!(["stage-order"]));
    world.write("capabilities/flow.toml", format!("rounds = 2\n{manifest}"));
    world.run("validate").exits(0);
}

#[test]
fn a_cycle_is_named_and_nesting_ends_at_four() {
    let world = World::new();
    let write = |name: &str, used: &str| {
        world.write(&format!("capabilities/{name}.toml"), using(name, used));
    };
    write("w1", "run = [\"true\"]");
    for n in 2..=4 {
        write(&format!("w{n}"), &format!("uses = \"w{}\"", n - 1));
    }
    world.run("validate").exits(0);
    write("w5", "uses = \"w4\"");
    assert_has(&faults(&world), "deeper than the limit of 4");
    write("w1", "uses = \"w3\"");
    assert_has(&faults(&world), "w1 → w3 → w2 → w1");
}

#[test]
fn a_child_or_an_outer_workflow_cannot_withhold_what_an_inner_stage_requires() {
    let child = "name = \"quiet\"\ndescription = \"d\"\nextends = \"inner\"\ncontract.forbids = [\"shell_exec\"]\n";
    let outer = using("outer", "uses = \"inner\"").replace("shell_exec", "read_file");
    for manifest in [child, &outer] {
        let inner = using("inner", "run = [\"true\"]");
        let world = World::with(&[
            ("capabilities/inner.toml", &inner),
            ("capabilities/x.toml", manifest),
        ]);
        assert_eq!(column(&faults(&world), "code"), json!(["exceeds-ceiling"]));
    }
}
