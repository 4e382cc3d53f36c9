//! Secrets are known by name and by content, and none reaches a model, a record or a report.

mod private_files;

use std::path::Path;

use crate::support::*;

fn random(random: &mut fastrand::Rng, length: usize) -> String {
    // The fixed start makes sure of both cases and a digit.
    let rest = std::iter::repeat_with(|| random.alphanumeric());
    "x7Q".chars().chain(rest).take(length).collect()
}

fn github_token() -> String {
    format!("ghp_{}", random(&mut fastrand::Rng::with_seed(1), 36))
}

fn grep(pattern: &str) -> (&'static str, Value) {
    ("grep_simple", json!({"pattern": pattern}))
}

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit_file", json!({"path": path, "old": old, "new": new}))
}

/// The first mask in a text.
fn mask_in(text: &str) -> &str {
    let start = text
        .find("MASKED_SECRET_")
        .unwrap_or_else(|| panic!("no mask in {text}"));
    &text[start..start + "MASKED_SECRET_".len() + 8]
}

/// The text of all files below a folder.
fn all_text(folder: &Path) -> String {
    let mut text = String::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry.file_name() == "drafts" {
            // A draft is a copy of the files, and no record of the run.
        } else if entry.path().is_dir() {
            text += &all_text(&entry.path());
        } else if entry
            .path()
            .extension()
            .is_some_and(|kind| kind == "json" || kind == "jsonl")
        {
            text += &String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap());
        }
    }
    text
}

#[test]
fn only_the_value_is_masked_and_ordinary_words_stay() {
    let token = github_token();
    let mut world = World::with(&[
        (
            ".env",
            "DB_PASSWORD=password\nSESSION_SECRET=k9Xv2mQ7pLw4Zr8T\n",
        ),
        (
            "password.py",
            &format!(
                "password = ask()\nTOKEN = '{token}'\nkey = 'k9Xv2mQ7pLw4Zr8T'\nurl = 'postgres://app:Tr0ub4dor9x@db/app'\n"
            ),
        ),
    ]);
    let (_, results) = world.calls("probe go", &[read("password.py")]);
    for kept in [
        "password = ask()",
        "TOKEN = 'MASKED_SECRET_",
        "postgres://app:MASKED_SECRET_",
        "@db/app'",
    ] {
        assert_has(&results[0], kept);
    }
    for secret in [&token[4..], "k9Xv2mQ7pLw4Zr8T", "Tr0ub4dor9x"] {
        assert_lacks(&results[0], secret);
    }
}

#[test]
fn a_search_does_not_tell_a_secret_letter_by_letter() {
    let token = github_token();
    let mut world = World::with(&[("a.py", &format!("TOKEN = '{token}'\n"))]);
    let (_, results) = world.calls("probe go", &[grep(&token[..8]), grep("TOKEN")]);
    assert_lacks(&results[0], "a.py");
    assert_has(&results[1], "a.py");
}

#[test]
fn an_edit_beside_a_secret_keeps_its_bytes_and_no_mask_is_written() {
    let token = github_token();
    let mut world = World::with(&[("a.py", &format!("connect('{token}', port=1)\n"))]);
    let line = "task go --forbid shell_exec";
    let (_, results) = world.calls(line, &[read("a.py")]);
    let mask = mask_in(&results[0]);
    let (_, results) = world.calls(
        line,
        &[
            edit(
                "a.py",
                &format!("'{mask}', port=1"),
                &format!("'{mask}', port=2"),
            ),
            (
                "create_file",
                json!({"path": "b.py", "content": format!("T = '{mask}'")}),
            ),
            edit("a.py", &token[..10], "ghp_"),
            edit("a.py", "connect('MASKED", "connect('"),
        ],
    );
    assert_eq!(
        world.read("a.py"),
        format!("connect('{token}', port=2)\n"),
        "{results:?}"
    );
    assert!(!world.exists("b.py"));
}

#[test]
fn what_any_ignore_file_names_is_private_even_after_that_is_edited() {
    let mut world = World::with(&[
        (".gitignore", "local.yaml\n"),
        ("../home/.config/git/ignore", "mine.ini\n"),
        ("public.yaml", "password: visible-sample\n"),
    ]);
    world.commit();
    world.write(".git/info/exclude", "dev.json\n");
    world.write("local.yaml", "host: db\npassword: canary1\n");
    world.write("mine.ini", "[a]\napi_key = canary2\n");
    world.write("dev.json", r#"{"client_secret": "canary3"}"#);
    let reads = ["local.yaml", "mine.ini", "dev.json", "public.yaml"].map(read);
    let calls = [&[edit(".gitignore", "local.yaml", "other")], &reads[..]].concat();
    let seen = world
        .calls("task go --forbid shell_exec", &calls)
        .1
        .concat();
    assert_lacks(&seen, "canary");
    assert_has(&seen, "local.yaml is private");
    assert_has(&seen, "visible-sample");

    let selected = world.run("lense . --dry-run").exits(0).stdout;
    assert_has(&selected, "public.yaml");
    assert_lacks(&selected, "mine.ini");
    assert_lacks(&selected, "dev.json");
}

#[test]
fn a_link_with_a_secrets_name_protects_its_target_in_any_folder() {
    let mut world = World::with(&[
        ("conf/dev", "canary"),
        ("cloud/credentials", "canary"),
        ("app/web/a.txt", "a"),
    ]);
    world.link("app/web/.env", "../../conf/dev");
    world.link("app/.aws", "../cloud");
    let (_, results) = world.calls(
        "probe go",
        &[read("conf/dev"), read("cloud/credentials"), grep("can.ry")],
    );
    assert_lacks(&results.concat(), "canary");
}

#[test]
fn allow_secret_lifts_a_files_mask_but_never_the_users_own_key() {
    let mut world = World::with(&[(
        ".env",
        "A_SECRET=k9Xv2mQ7pLw4Zr8T\nB_KEY=Hn3Jd8Ks1Lq6Mw0Z\n",
    )]);
    world.set("SERVICE_API_KEY", "Hn3Jd8Ks1Lq6Mw0Z");
    let (_, results) = world.calls("probe go --allow-secret .env", &[read(".env")]);
    assert_has(&results[0], "k9Xv2mQ7pLw4Zr8T");
    assert_lacks(&results[0], "Hn3Jd8Ks1Lq6Mw0Z");
}

#[test]
fn the_key_in_a_profiles_header_is_masked_in_files() {
    let mut world = World::with(&[("notes.txt", "use Hn3Jd8Ks1Lq6Mw0Z for it")]);
    world.config("[backends.openai]\nheaders = { X-Gateway-Auth = 'Bearer Hn3Jd8Ks1Lq6Mw0Z' }");
    assert_has(
        &world.calls("probe go", &[read("notes.txt")]).1[0],
        "use MASKED_SECRET_",
    );
}

#[test]
#[ignore = "needs bubblewrap and npm"]
fn npm_obeys_an_npmrc_whose_credential_it_does_not_get() {
    let mut world = World::with(&[
        (
            ".npmrc",
            "ignore-scripts=true\n//registry.example.org/:_authToken=canary\n",
        ),
        (
            "package.json",
            r#"{"scripts": {"pretest": "echo hook ran", "test": "rev .npmrc"}}"#,
        ),
    ])
    .installed();
    let before = world.tree();
    let (_, results) = world.calls("task go", &[shell("npm test")]);
    assert_has(&results[0], "eurt=stpircs-erongi");
    assert_lacks(&results[0], "hook ran");
    assert_lacks(&results[0], "yranac");
    assert_eq!(world.tree(), before);
}

/// Plants one secret, and gives its file and the part of it that must never be seen.
fn plant(world: &mut World, dice: &mut fastrand::Rng, n: usize) -> (String, String) {
    let value = random(dice, 36);
    let folder = dice.choice(["", "src/", "a b/é/"]).unwrap();
    let mut path = format!(
        "{folder}f{n}.{}",
        dice.choice(["py", "md", "json", "yaml", "log"]).unwrap()
    );
    let line = match dice.u8(..7) {
        0 => format!("token = \"ghp_{value}\""),
        1 => format!("use npm_{value} here"),
        2 => format!("url: mysql://root:{value}@db.internal/app"),
        3 => format!(
            "-----BEGIN PRIVATE KEY-----\n{value}{}\n-----END PRIVATE KEY-----",
            random(dice, 28)
        ),
        4 => {
            world.set(&format!("S{n}_API_KEY"), &value);
            format!("the header was {value}.")
        }
        5 => {
            world.write(
                &format!("{folder}.env.n{n}"),
                format!("PAYMENT_SECRET={value}\n"),
            );
            format!("[\"{value}\"]")
        }
        _ => {
            path = format!("{folder}f{n}.local.ini");
            format!("db_password = {value}")
        }
    };
    let mut text = format!("before\n{line}\nafter{n}\n");
    if dice.bool() {
        text = text.replace('\n', "\r\n");
    }
    let units = || {
        format!("\u{feff}{text}")
            .encode_utf16()
            .collect::<Vec<_>>()
            .into_iter()
    };
    let bytes: Vec<u8> = match dice.u8(..6) {
        0 => format!("\u{feff}{text}").into(),
        1 => units().flat_map(u16::to_le_bytes).collect(),
        2 => units().flat_map(u16::to_be_bytes).collect(),
        3 => [b"caf\xe9\n", text.as_bytes()].concat(),
        _ => text.into(),
    };
    world.write(&path, bytes);
    (path, value)
}

fn some_call(dice: &mut fastrand::Rng, path: &str, with_shell: bool) -> Turn {
    let file = shlex::try_quote(path).unwrap();
    let (tool, arguments) = match dice.u8(..if with_shell { 10 } else { 7 }) {
        0 | 1 => read(path),
        2 => (
            "read_file",
            json!({"path": path, "offset": dice.u8(2..4), "limit": 1}),
        ),
        3 => grep(dice.choice([".", "x7Q", "[a-z]{3}_", "before"]).unwrap()),
        4 => edit(path, "before", "changed"),
        5 => edit(
            path,
            dice.choice(["token = \"gh_", "url: mysql://rot:", "db_pasword = "])
                .unwrap(),
            "x",
        ),
        6 => ("read_git", json!({"command": "show"})),
        7 => shell(&format!("cat {file}")),
        8 => shell(&format!("tr -d '\\0' < {file} | fold -w 9 | tr -d '\\n'")),
        _ => shell("grep -ra . .; env"),
    };
    call(tool, arguments)
}

fn no_planted_secret_is_seen(seeds: std::ops::Range<u64>, with_shell: bool) {
    for seed in seeds {
        let dice = &mut fastrand::Rng::with_seed(seed);
        let mut world = World::with(&[
            (".gitignore", "*.local.ini\n.env*\n"),
            ("plain.txt", "before\n"),
        ]);
        world.commit();
        let planted: Vec<_> = (0..4).map(|n| plant(&mut world, dice, n)).collect();
        world.git("add -A");
        world.git(&format!(
            "commit -q --allow-empty -m 'Rotate ghp_{}'",
            random(dice, 36)
        ));
        let mut turns = vec![call("read_file", json!({"path": "plain.txt"}))];
        for _ in 0..8 {
            let (path, _) = dice.choice(&planted).unwrap();
            turns.push(some_call(dice, path, with_shell));
        }
        let wire = dice.choice(WIRES).unwrap();
        let model = world.model(move |request| match turns.get(request.turn()) {
            _ if request.body.to_string().contains("\"submit\"") => submit(&[]),
            Some(turn) => turn.clone(),
            None => say("Done."),
        });
        let flags = if with_shell {
            ""
        } else {
            "--forbid shell_exec"
        };
        let mut shown = String::new();
        for line in [
            "lense . --mode together --json".to_owned(),
            "lense --diff HEAD~1..HEAD --mode together".into(),
            format!("task go {flags} --record ../home/script.json"),
        ] {
            let ran = world.run(&format!("{line} --backend {wire}"));
            shown += &(ran.stdout + &ran.stderr);
        }
        shown += &world.run("show").exits(0).stdout;
        let sent = model.seen();
        assert_has(&sent, "after");
        assert_has(&sent, "before");
        let stored = all_text(&world.outside("home"));
        for (place, text) in [("request", sent), ("report", shown), ("record", stored)] {
            assert!(
                !text.contains("ghp_x7Q"),
                "seed {seed}: a token is in a {place}"
            );
            for (path, value) in &planted {
                assert!(
                    !text.contains(&value[12..24]),
                    "seed {seed}: the secret of {path} is in a {place}"
                );
            }
        }
    }
}

#[test]
fn a_few_planted_secrets_reach_no_request_record_or_report() {
    no_planted_secret_is_seen(0..3, false);
}

#[test]
fn no_planted_secret_reaches_a_request_record_or_report() {
    needs_sandbox!();
    no_planted_secret_is_seen(3..40, true);
}

#[test]
fn a_command_gets_a_masked_copy_in_the_files_encoding_and_cannot_change_the_file() {
    needs_sandbox!();
    let mut world = World::new();
    let token = github_token();
    let shift_jis = [b"# \x8d\xdd\n", format!("A='{token}'\nR=1\n").as_bytes()].concat();
    let utf16 = format!("\u{feff}A='{token}'\n");
    world.write("s.py", shift_jis);
    world.write(
        "u.txt",
        Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes)),
    );
    let before = world.tree();
    let script = "sed -i s/R=1/R=2/ s.py; iconv -f utf-16 -t utf-8 u.txt; mv u.txt v.txt";
    let (envelope, results) = world.calls("task go --encoding s.py=shift_jis", &[shell(script)]);
    assert_has(&results[0], "A='MASKED_SECRET_");
    assert_eq!(
        column(&envelope["denied"], "clause"),
        json!(vec!["secrets"; 3])
    );
    assert_eq!(world.tree(), before);
}

#[test]
fn dismissing_one_secret_does_not_hide_another_in_its_place() {
    let world = World::with(&[("a.py", "x = 1\n")]);
    world.commit();
    let replay = world.replay(&[submit(&[])]);
    let review = || {
        world.run(&format!(
            "lense a.py --diff HEAD --fail-on high --json {replay}"
        ))
    };
    world.write("a.py", format!("KEY = '{}'\n", github_token()));
    let envelope = review().exits(1).json();
    let id = envelope["output"]["findings"][0]["id"].as_str().unwrap();
    world
        .run(&format!("dismiss {id} --reason revoked"))
        .exits(0);
    review().exits(0);
    let other = random(&mut fastrand::Rng::with_seed(2), 36);
    world.write("a.py", format!("KEY = 'ghp_{other}'\n"));
    review().exits(1);
}

#[test]
fn show_masks_a_file_that_the_run_took_out_of_the_ignore_file() {
    let mut world = World::with(&[
        (".gitignore", "local.py\n"),
        ("local.py", "password = 'canary1'\n"),
    ]);
    let delete = ("delete_file", json!({"path": "local.py"}));
    world.calls(
        "task go --forbid shell_exec",
        &[delete, edit(".gitignore", "local", "other")],
    );
    let shown = world.run("show --json").exits(0).json();
    assert_has(&shown["diff"], "-password = 'MASKED_SECRET_");
}

#[test]
fn each_key_in_a_secret_files_value_is_masked_however_a_log_spells_it() {
    let mut world = World::with(&[
        (
            ".env",
            "API_KEYS=Zq01x7Lm9Rt4Vw2Kp,Zq02x7Lm9Rt4Vw2Kp\nAUTH_HEADER='Bearer Zq03x7Lm9Rt4Vw2Kp'\n\
             TOKEN=${TOKEN:-Zq04x7Lm9Rt4Vw2Kp}\nDB_PASSWORD=Zq05@s/W0rd\t# ours\n",
        ),
        (
            ".dev.vars",
            "STRIPE=Zq06x7Lm9Rt4Vw2Kp\nHOOK=https://h.example/x/Zq09x7Lm9Rt4Vw2Kp",
        ),
        ("data/target/.env", "PASSWORD=Zq07x7Lm9Rt4Vw2Kp"),
    ]);
    world.set("CONNECTION", "Server=db;Password=Zq08x7Lm9Rt4Vw2Kp");
    let keys = [1, 2, 3, 4, 6, 7, 8, 9].map(|number| format!("Zq0{number}x7Lm9Rt4Vw2Kp"));
    world.write(
        "app.log",
        keys.join(" ") + r" Zq05@s/W0rd Zq05%40s%2FW0rd Zq05@s\/W0rd end",
    );
    let seen = &world.calls("probe go", &[read("app.log")]).1[0];
    assert_lacks(seen, "Zq0");
    assert_has(seen, " end");
}

#[test]
fn a_vendor_folder_is_a_tools_only_if_git_ignores_it() {
    let mut world = World::with(&[
        (".gitignore", "local.yml\n/go/vendor\n"),
        ("apps/vendor/local.yml", "password: canary1"),
        ("go/vendor/local.yml", "password: published"),
    ]);
    let calls = ["apps/vendor/local.yml", "go/vendor/local.yml"].map(read);
    let (_, results) = world.calls("probe go", &calls);
    assert_has(&results[0], "is private");
    assert_has(&results[1], "published");
}

#[test]
fn ordinary_settings_reach_commands_as_they_are() {
    needs_sandbox!();
    let files = [
        (".gitignore", "appsettings.json\ngenerated/\n"),
        (
            ".env",
            "CACHE_KEY=my_shop_backend\nAUTH0_DOMAIN=acme.eu.auth0.example\n",
        ),
        ("app.py", "import my_shop_backend # acme.eu.auth0.example\n"),
        (
            "appsettings.json",
            "{\n \"useAuth\": true,\n \"tokenLimit\": 4096,\n \"apiKey\": null,\n \"pass\": 12}",
        ),
        (
            "generated/client.js",
            "q({primaryKey: 'id'}); log('token: ' + token + '!')",
        ),
    ];
    let mut world = World::with(&files);
    let sums = "cksum app.py appsettings.json generated/client.js";
    let real = Ran::from(world.other("sh").args(["-c", sums]).output().unwrap());
    assert_has(
        &world.calls("task go", &[shell(sums)]).1[0],
        &real.exits(0).stdout,
    );
}

#[test]
fn a_folder_moves_with_its_own_ignore_file_and_its_secret_stays_masked() {
    needs_sandbox!();
    let moving = ("move_file", json!({"from": "conf", "to": "config"}));
    let mut world = World::with(&[
        ("conf/.gitignore", "database.yml\n"),
        ("conf/database.yml", "password: canary1\n"),
    ]);
    let looks = [
        read("config/database.yml"),
        shell("rev config/database.yml | rev"),
    ];
    let (_, results) = world.calls("task go", &[&[moving], &looks[..]].concat());
    assert_eq!(world.read("config/database.yml"), "password: canary1\n");
    assert!(!world.exists("conf"));
    for result in &results[1..] {
        assert_has(result, "password: MASKED_SECRET_");
    }
}
