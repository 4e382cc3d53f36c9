//! A record says who ran what, and `runs --all` lists those of all workspaces.

use crate::support::*;

#[test]
fn the_runs_of_all_workspaces_are_listed_with_who_ran_what() {
    let mut world = World::with(&[
        (".yori/policy.toml", "deny = ['hr']"),
        ("../other/a.txt", "a"),
    ]);
    world.capability("look", "requires = ['read_file']");
    world.commit();
    world.calls("look --allow-secret .env", &[read("hr/pay.csv")]);
    world.calls("-C ../other task go --yes --forbid shell_exec", &[]);

    let listed = world.run("runs --all --since 1d --json").exits(0).json();
    assert_eq!(column(&listed, "capability"), json!(["task", "look"]));
    assert_eq!(
        column(&listed, "consents"),
        json!([["--yes"], ["--allow-secret .env"]])
    );
    assert_has(&listed[0]["workspace"], "other");
    let run = &listed[1];
    assert_eq!(run["commit"], world.git("rev-parse HEAD").trim());
    assert_eq!(run["version"], env!("CARGO_PKG_VERSION"));
    for (field, program, flag) in [("user", "id", "-un"), ("machine", "uname", "-n")] {
        let said = Ran::from(world.other(program).arg(flag).output().unwrap());
        assert_eq!(run[field], said.stdout.trim());
    }
    for hashed in [&run["manifest"], &run["policies"][0]] {
        let text = world.read(hashed["file"].as_str().unwrap());
        assert_eq!(hashed["sha256"], yori_code::testing::sha256(text));
    }
    assert_eq!(column(&run["denied"], "target"), json!(["hr/pay.csv"]));
    assert!(run["usage"]["usd"].as_f64().unwrap() > 0.0);

    assert_eq!(world.run("runs --json").json().as_array().unwrap().len(), 1);
    assert_eq!(
        world.run("runs --all --since 2999-01-01 --json").json(),
        json!([])
    );
    world.run("runs --since soon").exits(2);
}

#[test]
fn a_run_that_a_policy_refuses_is_listed_and_is_not_the_one_to_continue() {
    let policy = "backends = ['openai']\nforbids = ['shell_exec']";
    let mut world = World::with(&[(".yori/policy.toml", policy)]);
    world.capability("look", "requires = ['read_file']");
    world.capability("shell", "requires = ['shell_exec']");
    world.calls("look --backend openai:m", &[]);
    world.run("look --backend gemini").exits(2);
    world.run("shell --backend openai").exits(2);

    let listed = world.run("runs --all --json").json();
    assert_eq!(
        column(&listed, "status"),
        json!(["refused", "refused", "ok"])
    );
    assert_has(&listed[0]["refusal"], "`shell_exec` is required");
    assert_has(&listed[1]["refusal"], "allows only these backends");
    assert!(listed[1]["user"].is_string());
    world.run("runs --all").says("allows only these backends");

    world.calls("look --continue --backend openai:m", &[]);
    let shown = world.run("show --json").json();
    assert_eq!(shown["inputs"]["--continue"], listed[2]["run_id"]);
}
