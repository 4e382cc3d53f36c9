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
