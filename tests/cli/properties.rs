//! Seeded property tests. The quick ones call the library, to try many cases.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use yori_code::testing::{
    Catalog, Effects, Flags, Profiles, Rules, Scope, Support, Tool, View, Workspace, compile,
};

use crate::support::*;

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(2026),
        failure_persistence: None,
        ..Config::default()
    }
}

fn catalog(world: &World) -> Catalog {
    Catalog::new(
        None,
        Workspace::at(&world.path(""), &[])
            .unwrap()
            .basic_view()
            .unwrap(),
        yori_code::testing::reserved(),
    )
}

fn tools() -> impl Strategy<Value = Vec<Tool>> {
    subsequence(Vec::from_iter(Tool::all()), 0..=3)
}

fn manifest() -> impl Strategy<Value = Value> {
    let text = || {
        prop_oneof![
            "[a-z 日本:#'\"\\\\\n-]{1,12}",
            select(vec![
                "{{ x }}", "{{ y }}", "no", "1.0", "~", "docs/**", "{% if"
            ])
            .prop_map(String::from)
        ]
    };
    (tools(), tools(), any::<bool>(), text(), text(), text(), 0..3_u32).prop_map(|(requires, forbids, reversible, description, user, pattern, turns)| {
        json!({
            "name": "a", "description": description, "budget": {"turns": turns}, "inputs": {"x": {"default": pattern}}, "prompt": {"user": user},
            "contract": {"requires": requires, "forbids": forbids, "reversible": reversible, "scope": {"deny": [pattern]}},
        })
    })
}

fn damaged() -> impl Strategy<Value = (&'static str, String)> {
    let originals = vec![
        ("a.toml", include_str!("../../capabilities/task.toml")),
        (
            "a.toml",
            include_str!("../../examples/capabilities/run-tests.toml"),
        ),
        (
            "a.yaml",
            include_str!("../../examples/capabilities/article-review.yaml"),
        ),
        (
            "a.yaml",
            include_str!("../../examples/capabilities/commit-message.yaml"),
        ),
    ];
    let piece = select(vec![
        "",
        "\"",
        "'",
        "[",
        "]",
        "{{",
        "{%",
        "}}",
        "\n",
        "\t",
        "  ",
        ": ",
        "- ",
        "&a ",
        "*a",
        "<<: ",
        "=",
        ".",
        "\\u12",
        "日",
        "\r",
        "\x1b",
        "|",
        "!!",
        "\u{feff}",
        "9999999999999999999999",
    ]);
    (
        select(originals),
        proptest::collection::vec((any::<proptest::sample::Index>(), 0..12_usize, piece), 1..4),
    )
        .prop_map(|((name, original), edits)| {
            let mut text = original.to_owned();
            for (place, length, piece) in edits {
                let start = text.floor_char_boundary(place.index(text.len()));
                text.replace_range(start..text.ceil_char_boundary(start + length), piece);
            }
            (name, text)
        })
}

fn file_call() -> impl Strategy<Value = Turn> {
    let path = select(vec![
        "a.txt",
        "run.sh",
        "d/b.txt",
        "d",
        "d/e/f.txt",
        "n",
        "n/o/p",
        "link",
        "dlink/b.txt",
        "dangling",
        "é 日.txt",
        "../x",
    ]);
    (
        select(vec!["edit_file", "create_file", "write_file"]),
        path,
        "[ab\r\n]{0,3}",
        "[ab\n]{0,5}",
    )
        .prop_map(|(tool, path, old, new)| {
            call(
                tool,
                json!({"path": path, "old": old, "new": new, "content": new}),
            )
        })
}

fn shell_call() -> impl Strategy<Value = Turn> {
    let path = || {
        select(vec![
            "a.txt", "run.sh", "d", "d/b.txt", "n", "link", "dlink",
        ])
    };
    let verb = select(vec![
        "rm -rf $1",
        "mv $1 $2",
        "cp -r $1 $2",
        "ln -sf $1 $2",
        "ln $1 $2",
        "chmod 750 $1",
        "mkdir -p $1/x",
        "echo x >> $1",
        "rm -rf $1; mkfifo $1.p",
    ]);
    (verb, path(), path()).prop_map(|(verb, a, b)| {
        call(
            "shell_exec",
            json!({"command": verb.replace("$1", a).replace("$2", b)}),
        )
    })
}

fn undo_restores(turns: Vec<Turn>, flags: &str) {
    let world = World::with(&[
        ("a.txt", "a\r\nb\r\n"),
        ("run.sh", "ab"),
        ("d/b.txt", "\u{feff}b\n"),
    ]);
    world.chmod("run.sh", 0o751);
    [("link", "a.txt"), ("dlink", "d"), ("dangling", "made")]
        .iter()
        .for_each(|(path, target)| world.link(path, target));
    let before = world.tree();
    let envelope = world.envelope(&format!(
        "task go {flags} {}",
        world.replay(&[together(&turns), say("Done.")])
    ));
    assert_ok(&envelope);
    world
        .run("undo")
        .exits(if envelope["changes"] == json!([]) {
            2
        } else {
            0
        });
    assert_eq!(world.tree(), before);
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn no_manifest_panics_the_validator((name, text) in damaged()) {
        for fault in catalog(&World::new()).check_text(name, &text).err().unwrap_or_default() {
            prop_assert!(fault.source.text.get(fault.span.clone()) == Some(&fault.text) && fault.line >= 1);
        }
    }

    #[test]
    fn toml_and_yaml_forms_agree(manifest in manifest()) {
        let world = World::new();
        let verdict = |name, text: String| catalog(&world).check_text(name, &text).map_err(|faults| {
            faults.into_iter().map(|fault| fault.message).collect::<std::collections::BTreeSet<_>>()
        });
        prop_assert_eq!(verdict("a.toml", toml::to_string(&manifest).unwrap()), verdict("a.yaml", serde_saphyr::to_string(&manifest).unwrap()));
    }

    #[test]
    fn nothing_grants_a_forbidden_tool(layers in proptest::collection::vec((tools(), tools()), 1..4), by_profile in tools(), by_flag in tools(), consent: bool, kind in select(vec!["gemini", "noir", "codex"])) {
        let world = World::new();
        for (n, (allows, forbids)) in layers.iter().enumerate() {
            let allows: Vec<_> = allows.iter().filter(|tool| !forbids.contains(tool)).collect();
            let mut manifest = json!({"name": format!("c{n}"), "description": "d", "prompt": {"user": "x"}, "contract": {"allows": allows, "forbids": forbids, "reversible": false}});
            n.checked_sub(1).into_iter().for_each(|parent| manifest["extends"] = json!(format!("c{parent}")));
            world.write(&format!("capabilities/c{n}.yaml"), manifest.to_string());
        }
        let found = match catalog(&world).find(&format!("c{}", layers.len() - 1)) {
            Ok(found) => found,
            Err(failure) => {
                prop_assert!(failure.message.contains("cannot grant it again"));
                return Ok(());
            }
        };
        let profiles = Profiles([("p".into(), json!({"kind": kind, "forbids": by_profile}).as_object().unwrap().clone())].into());
        let flags = Flags { forbid: by_flag.iter().copied().collect(), consent, ..Flags::default() };
        let plan = compile(&found.capability, &profiles.resolve("p").unwrap(), &flags, Support { personas: Vec::new(), sandbox: Ok(()), price: None }).unwrap();
        for tool in Tool::all() {
            let forbidden = layers.iter().flat_map(|(_, forbids)| forbids).chain(&by_profile).chain(&by_flag).any(|other| *other == tool) || (kind == "noir" && !["read_file", "list_dir", "grep_simple"].contains(&tool.name()));
            prop_assert_eq!(plan.granted.contains(&tool), !forbidden && layers.iter().any(|(allows, _)| allows.contains(&tool)));
            prop_assert!(!(forbidden && tool.writes() && plan.shell.as_ref().is_some_and(|shell| !shell.writable.is_empty())));
        }
    }

    #[test]
    fn no_spelling_of_a_path_leaves_the_scope(names in proptest::collection::vec(select(vec!["docs", "..", ".", "", "f", "src", "up", "out", "in", "private", "PRIVATE", "workspace", "loop", ".env"]), 0..6), absolute: bool) {
        let world = World::with(&[("docs/f", "open"), ("docs/.env", "closed"), ("docs/private/f", "closed"), ("src/f", "closed"), ("f", "closed"), ("../f", "closed")]);
        [("docs/up", ".."), ("docs/out", "../.."), ("src/in", "../docs"), ("docs/loop", "loop")].iter().for_each(|(path, target)| world.link(path, target));
        let workspace = Workspace::at(&world.path(""), &[]).unwrap();
        let scope = Scope { read: vec![vec!["docs/**".into()]], deny: vec![vec!["private/".into()]], ..Scope::default() };
        let view = View { rules: Rules::new(&workspace, &scope, &[]).unwrap().into(), ..workspace.basic_view().unwrap() };
        let path = format!("{}docs/{}/f", if absolute { world.path("").display().to_string() } else { String::new() }, names.join("/"));
        let really_open = std::fs::read_to_string(world.path(&path)).is_ok_and(|text| text == "open");
        match view.text(&path) {
            Ok((_, text)) => prop_assert_eq!(text, "open"),
            Err(_) => prop_assert!(!really_open),
        }
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn undo_takes_back_any_sequence_of_file_tools(turns in proptest::collection::vec(file_call(), 1..12)) {
        undo_restores(turns, "--forbid shell_exec");
    }

    #[test]
    #[ignore = "needs bubblewrap"]
    fn undo_takes_back_any_sequence_with_shell_commands(turns in proptest::collection::vec(prop_oneof![file_call(), shell_call(), shell_call()], 1..10)) {
        undo_restores(turns, "--yes");
    }
}
