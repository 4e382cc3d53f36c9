//! Files as people save them.

use crate::support::*;

fn as_saved(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect();
    vec![
        format!("\u{feff}{text}").into(),
        text.replace('\n', "\r\n").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        text.trim_end().into(),
    ]
}

#[test]
fn each_kind_of_file_gives_the_same_result_however_it_was_saved() {
    let files = [
        (
            "capabilities/mon café.yml",
            "name: mine\ndescription: 説明\nextends: lense\npersona: team\ncontract:\n  requires: &r [read_file]\n  allows: *r\nprompt:\n  system: |\n    一行目\n    二行目\n",
        ),
        (
            "capabilities/typo.toml",
            "name = \"typo\"\ndescription = \"日本語\"\nextends = \"probe\"\nprompt = { user = \"日本語 {{ qestion }}\" }\n",
        ),
        ("capabilities/personas/team.md", "厳しく。\n正確に。\n"),
        (
            "../home/.config/yori-code/config.toml",
            "# 設定\nbackend = \"sdk\"\n",
        ),
        ("mes données/é.py", "# 日本語\nx = 1\n"),
    ];
    let mut world = World::with(&files);
    let model = world.script(vec![
        call("grep_simple", json!({"pattern": "= 1$"})),
        submit(&[finding("mes données/é.py", 1, "x = 1", "low", "T")]),
    ]);
    let observe = || {
        json!([
            world.envelope("mine logic --fresh 'mes données'")["output"],
            model.requests().pop().unwrap().body,
            world.run("validate --json").json()
        ])
    };
    // Only the first review calls the finding new.
    observe();
    let clean = observe();
    assert_eq!(
        [
            &clean[0]["findings"][0]["line"],
            &clean[2]["diagnostics"][0]["line"],
            &clean[2]["diagnostics"][0]["column"]
        ],
        [2, 4, 27]
    );
    assert_has(&clean[1], "é.py\\n2:x = 1");
    for (path, text) in files {
        for bytes in as_saved(text) {
            world.write(path, &bytes);
            assert_eq!(observe(), clean, "{path} as {bytes:?}");
        }
    }
}

#[test]
fn where_the_meaning_is_in_doubt_the_message_names_the_cause() {
    for (file, bytes, cause) in [
        (
            "a.toml",
            &b"name = \"a\"\ndescription = \"\x93\xfa\x96\x7b\""[..],
            "legacy encoding",
        ),
        ("a.toml", b"n\0a\0m\0e\0", "UTF-16 with no byte-order mark"),
        ("a.toml", "name = “a”".as_bytes(), "curly quote"),
        (
            "a.toml",
            "name\u{3000}= \"a\"".as_bytes(),
            "full-width space",
        ),
        ("a.toml", b"```toml\nname = \"a\"\n```", "Markdown fence"),
        (
            "a.yaml",
            "name:\u{a0}a\ndescription: d".as_bytes(),
            "line 1 has a no-break space",
        ),
        ("a.yaml", b"contract:\n\trequires: []", "not tabs"),
        (
            "a.yaml",
            b"name: a\ndescription: Use when: needed",
            "put quotes",
        ),
        (
            "a.yaml",
            b"{name: a, description: d, extends: probe, contract: {reversible: yes}}",
            "write true or false",
        ),
    ] {
        let world = World::new();
        world.write(&format!("capabilities/{file}"), bytes);
        world.run("validate").exits(1).says(cause);
    }
}

#[test]
fn source_in_a_legacy_encoding_is_read_and_never_damaged() {
    let mut world = World::new();
    world.write("old.c", b"/* \x93\xfa\x96\x7b */\r\nint n = 1;\r\n");
    let calls = [
        read("old.c"),
        (
            "edit_file",
            json!({"path": "old.c", "old": "n = 1;", "new": "n = 2;\nint m;"}),
        ),
        ("write_file", json!({"path": "old.c", "content": "x"})),
    ];
    let (_, results) = world.calls("task go", &calls);
    assert!(
        results[0].contains("2\tint n = 1;")
            && results.iter().all(|result| result.contains("--encoding"))
    );
    assert_eq!(
        std::fs::read(world.path("old.c")).unwrap(),
        b"/* \x93\xfa\x96\x7b */\r\nint n = 1;\r\n"
    );
    world
        .run("lense logic --dry-run")
        .exits(0)
        .says("int n = 1;");
}
