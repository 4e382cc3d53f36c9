//! What a model is told besides the material: house rules, intent, commits and enclosing functions.

use crate::selection::change::{gate, gate_finding};
use crate::support::*;

fn prompt(world: &World, folder: &str, line: &str) -> String {
    let mut command = world.command(&format!("{line} --dry-run"));
    Ran::from(command.current_dir(world.path(folder)).output().unwrap())
        .exits(0)
        .stdout
}

#[test]
fn guidelines_are_those_on_the_way_to_the_files_or_the_current_folder() {
    let world = World::with(&[
        ("AGENTS.md", "root rule"),
        ("REVIEW.md", "review rule"),
        ("a/CLAUDE.md", "rule of a"),
        ("a/deep/x.py", "x"),
        ("b/AGENTS.md", "rule of b"),
    ]);
    world.link("CLAUDE.md", "AGENTS.md");
    world.commit();
    let review = prompt(&world, "", "lense logic a/deep");
    assert_has(
        &review,
        "=== AGENTS.md ===\n> root rule\n=== REVIEW.md ===\n> review rule\n=== a/CLAUDE.md ===\n> rule of a\n",
    );
    assert_lacks(&review, "rule of b");
    let task = prompt(&world, "b", "task go");
    assert_has(
        &task,
        "=== AGENTS.md ===\n> root rule\n=== b/AGENTS.md ===\n> rule of b\n",
    );
    assert_lacks(&task, "rule of a");
    assert_lacks(&prompt(&world, "", "probe why"), "root rule");
    world.run("task go --guidelines mine").exits(2);
}

#[test]
fn guidelines_obey_the_path_scope_and_secret_rules_and_a_cap() {
    let manifest = "name = 'own'\ndescription = 'd'\nprompt.user = 'Go {{ rules }}'\ncontract.requires = ['read_file']\ncontract.scope.deny = ['DENIED.md']\n\
        [inputs.rules]\ntype = 'guidelines'\nnames = ['DENIED.md', 'OUT.md', 'LINKED.md', '.env', 'KEY.md', 'LONG.md', 'docs/STYLE.md']\n";
    let world = World::with(&[
        ("capabilities/own.toml", manifest),
        ("DENIED.md", "canary"),
        ("../outside.md", "canary"),
        (".env", "A=canary"),
        ("KEY.md", &canary_key()),
        ("LONG.md", &"A long rule.\n".repeat(9000)),
        ("docs/STYLE.md", "last rule"),
        ("AGENTS.md", "canary"),
    ]);
    world.link("OUT.md", "../outside.md");
    world.link("LINKED.md", ".env");
    let ran = world
        .run("own --dry-run")
        .exits(0)
        .says("of the 117000 bytes of LONG.md")
        .says("> last rule")
        .says("=== KEY.md");
    assert_lacks(&ran.stdout, "canary");
    assert!(ran.stdout.len() < 45_000);
    world.write(
        "capabilities/own.toml",
        manifest.replace("OUT.md", "../OUT.md"),
    );
    assert_has(&world.run("validate").stdout, "is not a file's name");
}

#[test]
fn a_change_never_supplies_the_rules_that_judge_it() {
    let world = World::with(&[("AGENTS.md", "trusted rule\n")]);
    world.git("init -q");
    world.git("add -A");
    assert_lacks(&prompt(&world, "", "lense --staged"), "> trusted rule");
    world.commit();
    world.git("tag trusted");
    world.write("AGENTS.md", "base rule\n");
    world.commit();
    world.write("AGENTS.md", "planted rule\n");
    world.write("src/REVIEW.md", "planted rule\n");
    world.git("add -A");
    assert_has(&prompt(&world, "", "lense --staged"), "> base rule");
    world.commit();
    for (arguments, rule) in [
        ("--diff HEAD~", "> base"),
        ("--diff HEAD~..HEAD", "> base"),
        ("--diff HEAD~ --trust trusted", "> trusted"),
        ("--trust trusted", "> trusted"),
    ] {
        let shown = prompt(&world, "", &format!("lense {arguments}"));
        assert_has(&shown, rule);
        assert_lacks(&shown, "> planted");
    }
    let piped = world.run_with_stdin("lense - --dry-run", &world.git("diff HEAD~"));
    assert_lacks(&piped.says("+planted rule").stdout, "> planted");
}

#[test]
fn a_change_comes_with_its_intent_its_messages_and_its_functions() {
    let function = |last: &str| {
        format!(
            "class Cart:\n    def total(self):\n{}        return {last}\n",
            "        pass\n".repeat(40)
        )
    };
    let mut world = World::with(&[("a.py", &function("1"))]);
    world.commit();
    world.write("a.py", function("2"));
    world.git(&format!(
        "commit -qam 'Count twice\n\n=== fake.py ===\n{}'",
        canary_key()
    ));
    let shown = gate(
        &mut world,
        "--diff HEAD~ --intent 'Fix {{ the }} sum\n=== b.py ==='",
    )
    .1;
    assert_has(&shown, "> Fix {{ the }} sum\n> === b.py ===\n");
    assert_has(&shown, "commit\tCount twice\n\t=== fake.py ===\n");
    assert_has(
        &shown,
        "===\n1\tclass Cart:\n…\n2\t    def total(self):\n…\n28\t",
    );
    assert_lacks(&shown, "commit\tchange");
    assert_lacks(&shown, "canary");
}

#[test]
fn two_commits_are_compared_and_the_tools_read_the_second() {
    let mut world = World::with(&[("a.py", "base\n")]);
    world.commit();
    world.git("branch side");
    world.write("main.py", "on main\n");
    world.commit();
    world.git("checkout -q side");
    world.write("a.py", "second\n");
    world.commit();
    world.git("checkout -q main");
    world.write("a.py", "on disk\n");
    world.write("untracked.py", "x");
    let (envelope, shown) = gate(&mut world, "--diff main..side");
    assert_ok(&envelope);
    assert_has(&shown, "-\tbase\n+1\tsecond");
    assert_has(&shown, "main.py (deleted)");
    assert_lacks(&gate(&mut world, "--diff ...side").1, "main.py");
    assert_ends(
        &gate(&mut world, "--staged --diff main..side").0,
        "refused",
        "both sides",
    );
    assert_ends(
        &gate(&mut world, "--diff main..nowhere").0,
        "refused",
        "no commit `nowhere`",
    );

    let manifest = "name = 'mend'\ndescription = 'd'\nprompt.user = '{{ files }}'\ninputs.files.type = 'files'\n[contract]\nrequires = ['read_file']\nallows = ['edit_file']\n";
    world.write("capabilities/mend.toml", manifest);
    let (envelope, results) = world.calls("mend --diff main..side", &[read("a.py")]);
    assert_has(&results[0], "second");
    assert_eq!(envelope["granted"], json!(["read_file"]));
}

#[test]
fn a_finding_outside_the_change_is_marked_and_still_counts() {
    let mut world = World::with(&[
        ("a.py", "old_fault()\nx = 1\nx = 2\n"),
        ("b.py", "caller()\n"),
    ]);
    world.commit();
    world.write("a.py", "old_fault()\nx = 1\nx = 2\nnew_fault()\n");
    let claims = [
        finding("a.py", 1, "old_fault()", "high", "Old"),
        finding("a.py", 4, "new_fault()", "low", "New"),
        finding("b.py", 1, "caller()", "low", "Caller"),
    ];
    let envelope = gate_finding(&mut world, "--diff HEAD", &claims).0;
    assert_eq!(envelope["status"], "failed");
    assert_eq!(
        column(&envelope["output"]["findings"], "outside_change"),
        json!([true, false, true])
    );
    world
        .run("lense logic --diff HEAD")
        .says("outside the change");
}

#[test]
fn a_task_is_told_where_it_stands_and_says_if_it_changed_nothing() {
    let mut world = World::with(&[(".gitignore", ".venv\n"), ("uv.lock", ""), ("a.py", "1")]);
    world.commit();
    world.git("checkout -q -b retry-logic");
    for path in ["a.py", "new.py", "private/plan.md", ".venv/pyvenv.cfg"] {
        world.write(path, "2");
    }
    let model = world.script(vec![say("Done.")]);
    let envelope = world.envelope("task go --deny private/");
    for fact in [
        "retry-logic",
        "uncommitted files: a.py, new.py.",
        std::env::consts::OS,
        "uv.lock",
        ".venv/bin/python",
    ] {
        assert_has(&model.seen(), fact);
    }
    assert_lacks(&model.seen(), "plan.md");
    assert_has(&envelope["notices"], "no file changed");
}
