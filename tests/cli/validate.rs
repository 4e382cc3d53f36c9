use crate::support::*;

const FAULTY: &str = r#"name = "list"
description = "Many faults"
persona = "reviewr"

[contract]
requires = ["Read", "shell_exec"]
forbids = ["shell_exec", "writ_file"]
reversable = true

[contract.scope]
network = true
read = ["../up/**"]

[inputs.backend]
type = "string"

[prompt]
user = "{{ topc }} {% if false %}{{ backend | uper }}{% endif %}"

[output]
kind = "json"
schema = { type = "objec" }
"#;

#[test]
fn every_fault_is_reported_at_once_with_its_place() {
    let world = World::with(&[("capabilities/many.toml", FAULTY)]);
    insta::assert_snapshot!(world.run("validate").exits(1).stdout);
    let diagnostics = &world.run("validate --json").exits(1).json()["diagnostics"];
    let unknown_tool = diagnostics
        .as_array()
        .unwrap()
        .iter()
        .find(|fault| fault["code"] == "unknown-tool")
        .unwrap();
    let expected = json!({
        "level": "error", "code": "unknown-tool", "message": "there is no tool `Read`", "help": "did you mean `read_file`?",
        "file": "capabilities/many.toml", "line": 6, "column": 13, "text": "\"Read\"",
    });
    assert_eq!(*unknown_tool, expected);
}

#[test]
fn yaml_faults_have_their_own_lines() {
    let manifest = "name: a\ndescription: d\ncontract:\n  requires:\n    - Bash\nprompt:\n  user: |\n    first\n    {{ nope }}\n";
    let diagnostics = &World::with(&[("capabilities/a.yml", manifest)])
        .run("validate --json")
        .exits(1)
        .json()["diagnostics"];
    assert_eq!(
        (column(diagnostics, "line"), column(diagnostics, "column")),
        (json!([5, 9]), json!([7, 8]))
    );
    assert_eq!(diagnostics[0]["help"], "did you mean `shell_exec`?");
}

#[test]
fn a_fault_behind_a_yaml_alias_is_shown_where_it_is_written() {
    let manifest = "name: a\n\"descriptio\\x6e\": &word Bash # a comment\ncontract:\n  requires: [read_file, *word]\nprompt: {user: x, 1: y}\n";
    let diagnostics = &World::with(&[("capabilities/a.yml", manifest)])
        .run("validate --json")
        .exits(1)
        .json()["diagnostics"];
    assert_eq!(column(diagnostics, "text"), json!(["Bash", "1"]));

    let manifest = "name: a\ndescription: d\ncontract: {}\ninputs:\n  x: &shared {typ: string}\n  y: {<<: *shared}\n  z: {<<: [*shared]}\nprompt: {<<: {user: 'hi {{ nope }}'}}\n";
    let diagnostics = &World::with(&[("capabilities/a.yml", manifest)])
        .run("validate --json")
        .exits(1)
        .json()["diagnostics"];
    assert_eq!(column(diagnostics, "text"), json!(["typ", "nope"]));
}

#[test]
fn each_check_has_its_code() {
    let head = "name = \"a\"\ndescription = \"d\"\n";
    for (code, rest) in [
        ("syntax", "contract = ["),
        ("missing-field", "[contract]"),
        (
            "wrong-type",
            "prompt.user = \"x\"\ncontract.requires = \"read_file\"",
        ),
        ("template-syntax", "prompt.user = \"{{ x\"\n[contract]"),
        (
            "irreversible",
            "prompt.user = \"x\"\n[contract]\nallows = [\"shell_exec\"]\nscope.network = true",
        ),
        ("unknown-parent", "extends = \"lens\""),
        ("extends-cycle", "extends = \"a\""),
        (
            "widens-parent",
            "extends = \"lense\"\ncontract.allows = [\"edit_file\"]",
        ),
        (
            "unused-files",
            "extends = \"lense\"\nprompt.user = \"Review.\"",
        ),
        (
            "bad-input",
            "extends = \"probe\"\ninputs.n = { type = \"integer\", default = \"x\" }",
        ),
        (
            "bad-output-schema",
            "extends = \"probe\"\noutput = { kind = \"json\", schema = { \"$ref\" = \"http://127.0.0.1:1/s\" } }",
        ),
    ] {
        let world = World::with(&[("capabilities/a.toml", &format!("{head}{rest}\n"))]);
        assert_eq!(
            column(
                &world.run("validate --json").exits(1).json()["diagnostics"],
                "code"
            ),
            json!([code]),
            "{rest}"
        );
    }
}

#[test]
fn a_cycle_and_a_repeated_name_are_found_across_files() {
    let child = |name: &str, parent: &str| {
        format!("name = \"{name}\"\ndescription = \"d\"\nextends = \"{parent}\"\n")
    };
    let world = World::with(&[
        ("capabilities/a.toml", &child("a", "b")),
        ("capabilities/b.toml", &child("b", "a")),
        ("capabilities/c.toml", &child("c", "probe")),
        (".yori/capabilities/c.toml", &child("c", "probe")),
    ]);
    let diagnostics = &world.run("validate --json").exits(1).json()["diagnostics"];
    assert_eq!(
        column(diagnostics, "code"),
        json!(["extends-cycle", "extends-cycle", "name-collision"])
    );
    assert_has(&diagnostics[0]["message"], "a → b → a");
    world.run("c question").exits(2).says("is taken by");
}

#[test]
fn the_limit_on_ancestors_holds_in_whatever_order_the_files_are_checked() {
    for parents_first in [true, false] {
        let world = World::new();
        let file = |depth: u32| {
            let place = if parents_first { depth } else { 99 - depth };
            format!("capabilities/{place:02}.toml")
        };
        let mut parent = "probe".to_owned();
        for depth in 1..=17 {
            let text = format!("name = 'c{depth}'\ndescription = 'd'\nextends = '{parent}'");
            world.write(&file(depth), text);
            parent = format!("c{depth}");
        }
        let report = world.run("validate --json").exits(1).json();
        assert_eq!(column(&report["diagnostics"], "file"), json!([file(17)]));
        world.run("describe c16").exits(0);
        world.run("describe c17").exits(2).says("limit of 16");
    }
}

#[test]
fn the_verdict_does_not_depend_on_the_users_own_files() {
    let world = World::with(&[
        (
            "capabilities/a.toml",
            "name = \"a\"\ndescription = \"d\"\nextends = \"probe\"\npersona = \"mine\"\n",
        ),
        (
            "../home/.config/yori-code/capabilities/personas/mine.md",
            "Mine.",
        ),
    ]);
    world.config("not toml [");
    world
        .run("validate")
        .exits(1)
        .says("there is no persona `mine`");
    world.write("capabilities/personas/mine.md", "Ours.");
    world
        .run("validate")
        .exits(0)
        .says("Checked 2 files: no errors");
}

#[test]
fn a_run_uses_the_same_validator_and_other_files_do_not_stop_it() {
    let world = World::with(&[
        ("capabilities/tauri.toml", "identifier = \"main\"\n"),
        ("capabilities/broken.yaml", "a: ["),
    ]);
    world.capability("typo", "requires = [\"read_fil\"]");
    world.capability("fine", "");
    world
        .run("typo")
        .exits(2)
        .says("capabilities/typo.toml:5:13")
        .says("did you mean `read_file`?");
    world
        .run(&format!("fine {}", world.replay(&[say("Hello.")])))
        .exits(0)
        .says("Hello.");
    world.run("validate capabilities/fine.toml").exits(0);
    world
        .run("validate missing.toml")
        .exits(2)
        .says("does not exist");
    world
        .run("list")
        .exits(0)
        .says("fine")
        .says("left out: capabilities/broken.yaml");
}

#[test]
fn past_a_limit_the_refusal_is_clear_even_with_little_memory() {
    let mut bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    bomb.extend((1..12).map(|n| {
        format!(
            "a{n}: &a{n} [{}]\n",
            vec![format!("*a{}", n - 1); 9].join(", ")
        )
    }));
    let head = "name = \"a\"\ndescription = \"d\"\nextends = \"probe\"\n";
    let looping = format!(
        "{head}prompt.user = \"{{% for a in range(9999) %}}{{% for b in range(9999) %}}x{{% endfor %}}{{% endfor %}}\""
    );
    for (file, text, line) in [
        ("a.yaml", bomb, "validate"),
        (
            "a.yaml",
            format!("a: {}{}", "[".repeat(5000), "]".repeat(5000)),
            "validate",
        ),
        (
            "a.toml",
            format!("a = {}{}", "[".repeat(5000), "]".repeat(5000)),
            "validate",
        ),
        ("a.toml", format!("# {}", "x".repeat(2 << 20)), "validate"),
        (
            "a.toml",
            format!("{head}contract.scope.deny = [\"{}\"]", "a*".repeat(600)),
            "validate",
        ),
        (
            "a.toml",
            format!("{head}prompt.user = \"{{{{ 1{} }}}}\"", "+1".repeat(50_000)),
            "validate",
        ),
        (
            "a.toml",
            format!(
                "{head}prompt.user = \"{{% if 1 %}}{}{{% endif %}}\"",
                "{% elif 1 %}".repeat(50_000)
            ),
            "validate",
        ),
        ("a.toml", looping, "a why --dry-run"),
        (
            "a.toml",
            format!("{head}prompt.user = \"{{{{ 'x' * 9999999999 }}}}\""),
            "a why --dry-run",
        ),
    ] {
        let world = World::with(&[(&format!("capabilities/{file}"), &text)]);
        let ran: Ran = world
            .other("/bin/sh")
            .args(["-c", &format!("ulimit -v 700000; exec {BINARY} {line}")])
            .output()
            .unwrap()
            .into();
        assert!(matches!(ran.code, 1 | 2), "{}: {}", &text[..30], ran.stderr);
        assert!(
            ["limit", "too large"]
                .iter()
                .any(|word| format!("{}{}", ran.stdout, ran.stderr).contains(word)),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn an_input_that_no_prompt_uses_gets_a_warning() {
    let world = World::with(&[(
        "capabilities/a.yaml",
        "{name: a, description: d, contract: {}, inputs: {topic: {}}, prompt: {user: 'Do {topic}'}}",
    )]);
    world
        .run("validate")
        .exits(0)
        .says("warning[unused-input]")
        .says("write {{ topic }}");
}

#[test]
fn a_duplicate_yaml_key_is_named_whatever_its_words() {
    for key in ["limit", "recursion", "stop at line two"] {
        let text = format!("name: twice\n{key}: 1\n{key}: 2\n");
        let world = World::with(&[("capabilities/twice.yaml", &text)]);
        let report = world.run("validate --json").exits(1).json();
        let fault = &report["diagnostics"][0];
        assert_eq!(fault["code"], "syntax");
        assert_eq!(fault["line"], 3);
        assert_has(&fault["message"], &format!("duplicate mapping key `{key}`"));
    }
}

#[test]
fn many_named_files_get_the_same_verdict_as_their_folder() {
    // The first is a workspace folder, where names are indexed, and the second is not.
    for folder in ["capabilities", "elsewhere"] {
        let world = World::new();
        let mut files = Vec::new();
        for number in 0..200 {
            let parent = match number {
                0 => "probe",
                70 | 170 => "missing",
                _ => "c000",
            };
            let file = format!("{folder}/c{number:03}.toml");
            let text = format!("name = 'c{number:03}'\ndescription = 'd'\nextends = '{parent}'\n");
            world.write(&file, text);
            files.push(file);
        }
        let one_by_one = format!("validate --json {}", files.join(" "));
        let named = world.run(&one_by_one).exits(1).json();
        assert_eq!(named["files"], 200);
        assert_eq!(
            column(&named["diagnostics"], "file"),
            json!([files[70], files[170]])
        );
        let whole = world.run(&format!("validate --json {folder}")).exits(1);
        assert_eq!(named, whole.json());
    }
}
