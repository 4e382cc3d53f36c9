//! What git ignores is private, unless a build needs it.

use super::{edit, grep, mask_in};
use crate::support::*;

const VALUE: &str = "Zq81xLm9Rt4Vw2Kp";

/// A repository that ignores each of these files.
fn ignoring(files: &[(&str, &str)]) -> World {
    let names: Vec<_> = files.iter().map(|(name, _)| *name).collect();
    let world = World::with(&[(".gitignore", &names.join("\n")), ("app.py", "print(1)\n")]);
    world.commit();
    for (name, text) in files {
        world.write(name, text.replace("VALUE", VALUE));
    }
    world
}

#[test]
fn a_password_is_masked_in_a_builds_copy_of_the_settings_and_inside_a_string() {
    needs_sandbox!();
    let files = [
        ("build/config.json", r#"{"password": "Tulips4Anna"}"#),
        ("target/classes/app.properties", "db.password=Roses4Berta\n"),
        (
            "db.py",
            "connect('host=db password=Lilies4Carla dbname=x')\n",
        ),
        ("build/BUILD_ID", "k3x9Qm27Lp04Zr81\n"),
        ("build/api.json", r#"{"nextPageToken": "nextPageCursor"}"#),
    ];
    let mut world = ignoring(&files);
    world.write(".gitignore", "build/\ntarget/\ndb.py\n");
    let mut calls: Vec<_> = files.iter().map(|(name, _)| read(name)).collect();
    calls.push(shell("cat build/* target/classes/* db.py"));
    let results = world.calls("task go", &calls).1;
    assert_has(&results[5], "k3x9Qm27Lp04Zr81");
    assert_eq!(results[5].matches("MASKED_SECRET_").count(), 3);
    for secret in ["Tulips", "Roses", "Lilies"] {
        assert_lacks(&results.concat(), secret);
    }
}

#[test]
fn commands_get_a_new_tests_sample_password_but_not_a_real_one() {
    needs_sandbox!();
    let mut world = ignoring(&[(".env", "DB_PASSWORD=Tulips4Anna\n")]);
    for (name, password) in [
        ("sample", "p%40ssword"),
        ("known", "Tulips4Anna"),
        ("made", VALUE),
    ] {
        let test = format!("parse('postgres://bob:{password}@db/x')\n");
        world.write(&format!("tests/{name}.py"), test);
    }
    world.write(
        "tests/real.py",
        "parse('postgres://bob:Roses4Berta@db.corp.net/x')\n",
    );
    let (_, results) = world.calls("task go", &[shell("cd tests; grep -l MASKED *")]);
    assert_eq!(results, ["known.py\nmade.py\nreal.py\n[exit status 0]"]);
}

#[test]
fn no_ignored_credential_reaches_the_model() {
    needs_sandbox!();
    let files = [
        ("secrets/db_password.txt", "VALUE\n"),
        (".mcp.json", r#"{"args": ["docs", "--login", "VALUE"]}"#),
        (
            "playwright/.auth/user.json",
            r#"{"name": "sid", "value": "VALUE"}"#,
        ),
        ("users.csv", "alice,sunshine\n"),
        ("config.php", "<?php new PDO($dsn, 'app', 'VALUE');"),
        ("local_settings.py", "DB = {'PASSWORD': 'sunshine'}\n"),
        ("config/database.yml", "password: sunshine\n"),
    ];
    let mut world = ignoring(&files);
    let mut calls: Vec<_> = files.iter().map(|(name, _)| read(name)).collect();
    calls.extend([grep("."), shell("grep -r . .; base64 -w0 config.php")]);
    let seen = world.calls("task go", &calls).1.concat();
    assert_has(&seen, "new PDO($dsn, 'app', 'MASKED_SECRET_");
    for secret in [
        VALUE,
        "sunshine",
        "WnE4MXhMbTlS",
        "pxODF4TG05",
        "cTgxeExtOV",
    ] {
        assert_lacks(&seen, secret);
    }
}

#[test]
fn allow_secret_makes_a_private_file_an_ordinary_one() {
    let mut world = ignoring(&[("notes.txt", "one\n")]);
    let calls = [read("notes.txt"), edit("notes.txt", "one", "two")];
    let (envelope, _) = world.calls("task go --forbid shell_exec", &calls);
    assert_eq!(
        column(&envelope["denied"], "clause"),
        json!(["secrets", "secrets"])
    );
    world.calls(
        "task go --forbid shell_exec --allow-secret notes.txt",
        &calls,
    );
    assert_eq!(world.read("notes.txt"), "two\n");
}

#[test]
fn one_value_has_one_mask_in_every_file_and_run() {
    let url = "mongodb://admin:k3y9zq@localhost";
    let mut world = World::with(&[
        ("a.py", &format!("'pg://u:other1@h', '{url}'")),
        ("b.md", url),
    ]);
    let first = world.calls("probe go", &[read("b.md")]).1.concat();
    let second = world.calls("probe go", &[read("a.py")]).1.concat();
    assert_has(&second, &format!("admin:{}@", mask_in(&first)));
    assert_ne!(mask_in(&second), mask_in(&first));
}

#[test]
fn a_word_of_dotenv_that_a_commit_holds_is_not_masked() {
    let mut world = ignoring(&[(".env", "DB_PASSWORD=argon2id\nSMTP_PASSWORD=hunter2x\n")]);
    world.write("app.py", "import argon2id\n");
    world.commit();
    world.write("notes.md", "argon2id, and hunter2x");
    let seen = world.calls("probe go", &[read("notes.md")]).1.concat();
    assert_has(&seen, "argon2id, and MASKED_SECRET_");
}

#[test]
fn a_sample_password_in_a_test_is_no_finding() {
    for (path, exit) in [("tests/test_db.py", 0), ("db.py", 1)] {
        let world = World::with(&[("app.py", "x = 1\n")]);
        world.commit();
        world.write(
            path,
            format!("URL = 'pg://app:{VALUE}@db'\npassword = 'x{VALUE}'\n"),
        );
        world.git("add -A");
        let replay = world.replay(&[submit(&[])]);
        world
            .run(&format!("lense --staged --fail-on high {replay}"))
            .exits(exit);
    }
}

#[test]
fn a_file_that_the_user_names_is_read_and_one_that_a_manifest_names_is_not() {
    let mut world = ignoring(&[("query.sql", "select 1; -- password=VALUE\n")]);
    let manifest = "name = 'mine'\ndescription = 'd'\nprompt.user = '{{ files }}'\ncontract.requires = ['read_file']\n\
        inputs.files = { description = 'd', type = 'files', default = ['query.sql', 'app.py'] }";
    world.write("capabilities/mine.toml", manifest);
    let model = world.model(|_| say("Done."));
    world.run("mine");
    assert_has(&model.seen(), "print(1)");
    assert_lacks(&model.seen(), "select 1");
    world.run("mine --files query.sql").exits(0);
    assert_has(&model.seen(), "select 1; -- password=MASKED_SECRET_");
}

#[test]
fn what_the_run_writes_where_git_ignores_is_not_private() {
    needs_sandbox!();
    let mut world = World::with(&[(".gitignore", "*.log\n")]);
    let (_, results) = world.calls(
        "task go",
        &[shell("echo passed > out.log"), read("out.log")],
    );
    assert_has(&results[1], "passed");
}

#[test]
fn a_failure_names_the_file_that_may_be_why_and_the_flag_that_shows_it() {
    needs_sandbox!();
    let mut world = ignoring(&[
        ("users.db", "alice\n"),
        (".env", "A=1\n"),
        ("local.py", "PASSWORD = 'VALUE'\n"),
    ]);
    let calls = ["true", "cat users.db", "cat ./users.db", "false", "exit 2"].map(shell);
    let (envelope, results) = world.calls("task go", &[&calls[..], &[read("users.db")]].concat());
    let is_told = results
        .iter()
        .map(|result| result.contains("as the user has them"));
    assert_eq!(
        Vec::from_iter(is_told),
        [false, true, false, true, false, false]
    );
    assert_has(&results[1], "users.db (private). If");
    assert_has(&results[3], ".env (hidden), local.py (masked). If");
    let notices = envelope["notices"].to_string();
    assert_eq!(
        notices.matches("--allow-secret users.db").count(),
        1,
        "{notices}"
    );

    let (_, results) = world.calls("task go --allow-secret users.db", &[shell("cat users.db")]);
    assert_has(&results[0], "alice");
}

#[test]
fn a_commands_change_to_a_masked_file_is_not_applied_and_a_tools_is() {
    needs_sandbox!();
    let mut world = ignoring(&[]);
    let settings = format!("URL = 'postgres://app:{VALUE}@db/app'\nPORT = 1\n");
    world.write("settings.py", &settings);
    let calls = [
        shell("gzip settings.py"),
        shell("sed -i s/1$/3/ settings.py"),
        edit("settings.py", "PORT = 1", "PORT = 2"),
    ];
    world.calls("task go", &calls);
    assert!(!world.exists("settings.py.gz"));
    assert_eq!(
        world.read("settings.py"),
        settings.replace("PORT = 1", "PORT = 2")
    );
}
