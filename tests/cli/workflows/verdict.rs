//! How a workflow ends: the verdict over its stages, rounds that change nothing, and `--continue`.

use super::{edit, replay, world_with};
use crate::support::*;

const FAULT: &str = "run(FAULT)";

fn found_in(file: &str) -> Turn {
    submit(&[finding(file, 1, FAULT, "high", "Injection")])
}

fn review_stage(name: &str, file: &str) -> String {
    format!("[[stages]]\nname = '{name}'\nuses = 'lense'\nwith.files = ['{file}']\n")
}

fn command_stage(name: &str, program: &str) -> String {
    format!("[[stages]]\nname = '{name}'\nrun = ['{program}']\n")
}

fn fixer_stage(instruction: &str) -> String {
    format!("[[stages]]\nname = 'mend'\nuses = 'task'\nwith.instruction = '{instruction}'\n")
}

fn stages_run(envelope: &Value) -> Value {
    column(&envelope["stages"], "stage")
}

#[test]
fn fail_on_counts_the_review_of_every_stage() {
    for last in [review_stage("last", "a.txt"), fixer_stage("Sum up.")] {
        let world = world_with("", &(review_stage("code", "a.py") + &last));
        world.write("a.py", FAULT);
        let steps =
            json!({"code": [found_in("a.py")], "last": [submit(&[])], "mend": [say("Done.")]});
        let script = replay(&world, &steps);
        let gate = |severity| world.run(&format!("flow --fail-on {severity} {script}"));
        gate("high").exits(1).says("1 finding at or above high");
        gate("critical").exits(0);
    }
}

#[test]
fn fail_on_passes_a_finding_that_a_later_stage_saw_fixed() {
    let stages = [
        review_stage("first", "a.txt"),
        fixer_stage("Mend it."),
        review_stage("again", "a.txt"),
    ];
    let world = world_with("", &stages.concat());
    world.write("a.txt", FAULT);
    let steps = json!({
        "first": [found_in("a.txt")],
        "mend": [edit(FAULT, "safe()"), say("Done.")],
        "again": [submit(&[])],
    });
    world
        .run(&format!("flow --fail-on high {}", replay(&world, &steps)))
        .exits(0);
}

#[test]
fn fix_takes_the_findings_of_every_review_of_a_workflow() {
    let world = world_with(
        "",
        &(review_stage("code", "a.py") + &review_stage("docs", "a.txt")),
    );
    world.write("a.py", FAULT);
    let steps = json!({"code": [found_in("a.py")], "docs": [submit(&[])]});
    world
        .run(&format!("flow {}", replay(&world, &steps)))
        .exits(0);
    world.run("fix --dry-run").exits(0).says("Injection");
}

#[test]
fn fix_takes_each_id_from_the_last_review_that_knows_it() {
    let world = World::with(&[("a.py", FAULT), ("b.py", FAULT)]);
    let ids = ["a.py", "b.py"].map(|file| {
        let envelope = world.envelope(&format!("lense {file} {}", world.replay(&[found_in(file)])));
        envelope["output"]["findings"][0]["id"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    let shown = world
        .run(&format!("fix --only {} --dry-run", ids.join(",")))
        .exits(0);
    shown.says(&ids[0]).says(&ids[1]);
}

#[test]
fn a_failed_command_fails_the_workflow_unless_a_stage_uses_its_result() {
    needs_sandbox!();
    for (between, code) in [("Go on.", 1), ("Mend {{ stages.lint.output }}.", 0)] {
        let stages = [
            command_stage("lint", "false"),
            fixer_stage(between),
            command_stage("test", "true"),
        ];
        let world = world_with("", &stages.concat());
        let script = replay(&world, &json!({"mend": [say("Done.")]}));
        world.run(&format!("flow {script}")).exits(code);
    }
}

#[test]
fn a_round_in_which_the_writer_changes_nothing_is_the_last() {
    let never_met = "stop_when = 'false'\n";
    let world = world_with("rounds = 4", &(fixer_stage("Mend it.") + never_met));
    let steps = json!({"mend:1": [edit("0", "1"), say("Done.")], "mend": [say("It is fine.")]});
    let envelope = world.envelope(&format!("flow {}", replay(&world, &steps)));
    assert_ends(
        &envelope,
        "failed",
        "2 rounds, the last of which changed nothing",
    );
    assert_eq!(stages_run(&envelope), json!(["mend", "mend:2"]));
}

#[test]
fn rounds_go_on_while_the_next_one_is_given_something_new() {
    let steps = json!({"mend:1": [say("One.")], "mend": [say("Two.")]});
    for (instruction, rounds) in [
        ("Try {{ round }}.", 4),
        ("You said {{ stages.mend.output }}", 3),
    ] {
        let world = world_with("rounds = 4", &fixer_stage(instruction));
        let envelope = world.envelope(&format!("flow {}", replay(&world, &steps)));
        assert_ok(&envelope);
        assert_eq!(
            stages_run(&envelope).as_array().unwrap().len(),
            rounds,
            "{instruction}"
        );
    }
}

#[test]
fn a_continued_run_keeps_its_folder_and_all_of_its_selection() {
    let world = World::with(&[("top.py", "1"), ("api/a.py", "2"), ("api/b.py", "3")]);
    world.commit();
    let script = world.replay(&[submit(&[])]);
    let mut first = world.command(&format!("lense logic --exclude b.py {script}"));
    Ran::from(first.current_dir(world.path("api")).output().unwrap()).exits(0);

    let shown = world.run("lense --continue --dry-run").exits(0).stdout;
    assert_has(&shown, "═══ logic");
    assert_has(&shown, "=== api/a.py");
    for left_out in ["=== top.py", "=== api/b.py"] {
        assert_lacks(&shown, left_out);
    }
    // A path that is named now starts where the user is now.
    world
        .run("lense top.py --continue --dry-run")
        .exits(0)
        .says("=== top.py");
}

#[test]
fn a_continued_check_runs_in_bash_in_the_first_runs_folder() {
    needs_sandbox!();
    let world = World::with(&[("check.sh", "true"), ("api/check.sh", "false")]);
    world.commit();
    let script = replay(
        &world,
        &json!({"review": [submit(&[])], "fix": [say("No.")]}),
    );
    let line = format!("refine --check 'source ./check.sh' {script}");
    world.run(&line).exits(0);
    Ran::from(
        world
            .command(&line)
            .current_dir(world.path("api"))
            .output()
            .unwrap(),
    )
    .exits(1);
    world.run(&format!("refine --continue {script}")).exits(1);
}

#[test]
fn a_continued_run_keeps_its_commits_its_denied_files_and_its_gate() {
    let world = World::new();
    world.commit();
    world.write("a.py", FAULT);
    world.write("hr/pay.csv", "ann,100");
    world.commit();
    let script = world.replay(&[found_in("a.py")]);
    let first = "lense --diff HEAD~1 --deny 'hr/**' --exclude 'hr/**' --fail-on high";
    world.run(&format!("{first} {script}")).exits(1);
    world.write("later.py", "x = 1");
    world.commit();

    let script = world.replay(&[
        call("read_file", json!({"path": "hr/pay.csv"})),
        found_in("a.py"),
    ]);
    world.run("lense --continue --dry-run").says("=== a.py");
    let envelope = world.envelope(&format!("lense --continue {script}"));
    assert_ends(&envelope, "failed", "at or above high");
    assert_eq!(column(&envelope["denied"], "clause"), json!(["scope.deny"]));
}

#[test]
fn a_writer_that_had_only_the_last_turn_leaves_the_run_unfinished() {
    let world = world_with(
        "rounds = 3",
        &(fixer_stage("Mend it.") + "stop_when = 'false'"),
    );
    let script = replay(&world, &json!({"mend": [say("I had no turn for it.")]}));
    world
        .run(&format!("flow --max-turns 1 {script}"))
        .exits(3)
        .says("--continue");
}
