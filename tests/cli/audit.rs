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
