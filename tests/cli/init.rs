//! `init`, and the completions that a new user sets up.

use crate::hooks::{a_typo_stops_the_commit, install_pre_commit};
use crate::support::*;

const CONFIG: &str = "../home/.config/yori-code/config.toml";

#[test]
fn with_no_key_a_run_points_to_init_and_init_names_what_is_ready() {
    let mut world = World::new();
    world.set("OLLAMA_HOST", "127.0.0.1:1");
    world
        .run("probe why")
        .exits(2)
        .says("yori-code init")
        .says("No other backend is ready");
    world.run("init").exits(2).says("no backend is ready");
    world.set("ANTHROPIC_API_KEY", "dummy");
    world.run("init").exits(2).says("these are ready: sdk");
    world.run("init --backend sdl").exits(2);
    world
        .run("init --backend ollama")
        .exits(2)
        .says("ollama:MODEL");
    assert!(!world.exists(CONFIG));
}

#[test]
fn the_saved_backend_is_the_one_that_runs() {
    let mut world = World::new();
    let _model = world.script(vec![say("Because.")]);
    world.run("init --backend openai:small").exits(0);
    let envelope = world.envelope("probe why");
    assert_eq!(
        [&envelope["backend"], &envelope["model"]],
        ["openai:small", "small"]
    );
}

#[test]
fn the_rest_of_a_config_stays_as_it_was() {
    let tables = "# Mine.\r\n[backends.fast]\r\nkind = 'sdk'\r\n";
    for (before, after) in [
        (tables.to_owned(), format!("backend = \"fast\"\r\n{tables}")),
        (
            format!("#:schema x\r\n{tables}"),
            format!("#:schema x\r\nbackend = \"fast\"\r\n{tables}"),
        ),
        (
            format!("\u{feff}backend='sdk' # é\r\n{tables}"),
            format!("backend=\"fast\" # é\r\n{tables}"),
        ),
    ] {
        let world = World::with(&[
            ("../home/dotfiles/yori.toml", &before),
            ("../home/.config/yori-code/x", ""),
        ]);
        world.link(CONFIG, "../../dotfiles/yori.toml");
        world
            .run("init --backend fast")
            .exits(0)
            .says("not ready yet");
        assert_eq!(world.read("../home/dotfiles/yori.toml"), after);
    }
}

#[test]
fn the_hook_goes_where_git_looks_and_replaces_none() {
    for folder in [".git/hooks", "tools/hooks"] {
        let world = World::new();
        world.commit();
        if folder != ".git/hooks" {
            world.git(&format!("config core.hooksPath {folder}"));
        }
        for _ in 0..2 {
            world
                .run("init --backend gemini --hook")
                .exits(0)
                .says(folder);
        }
        a_typo_stops_the_commit(&world);
        let hook = format!("{folder}/pre-commit");
        world.write(&hook, "#!/bin/sh\nmine\n");
        world
            .run("init --backend gemini --hook")
            .exits(2)
            .says("add this line");
        assert_eq!(world.read(&hook), "#!/bin/sh\nmine\n");
    }
}

#[test]
fn the_hook_alone_needs_no_backend() {
    let world = World::new();
    world.commit();
    world.run("init --hook").exits(0);
    assert!(!world.exists(CONFIG));
    a_typo_stops_the_commit(&world);
}

#[test]
#[ignore = "needs pre-commit"]
fn the_entry_that_is_printed_for_a_pre_commit_config_works() {
    let own = "repos:\n  - repo: meta\n    hooks: [{id: identity}]\n";
    let world = World::with(&[(".pre-commit-config.yaml", own)]).installed();
    world.link("../bin/yori-code", BINARY);
    world.commit();
    let told = world.run("init --hook").exits(2).stderr;
    assert_eq!(world.read(".pre-commit-config.yaml"), own);

    let entry = &told[told.find("  - repo: local").unwrap()..];
    world.write(".pre-commit-config.yaml", format!("{own}{entry}"));
    world.run("init --hook").exits(0).says("pre-commit install");
    install_pre_commit(&world);
    a_typo_stops_the_commit(&world);
}

#[test]
#[ignore = "needs util-linux's script"]
fn on_a_terminal_it_asks() {
    let mut world = World::with(&[("../answers", "nonsense\n1\ny\n")]);
    world.commit();
    world.set("OLLAMA_HOST", "127.0.0.1:1");
    world.set("ANTHROPIC_API_KEY", "dummy");
    let mut terminal = world.other("script");
    terminal.args(["-qec", &format!("{BINARY} init"), "/dev/null"]);
    terminal.stdin(std::fs::File::open(world.outside("answers")).unwrap());
    Ran::from(terminal.output().unwrap())
        .exits(0)
        .says("key in ANTHROPIC_API_KEY");
    assert_eq!(world.read(CONFIG), "backend = \"sdk\"\n");
    a_typo_stops_the_commit(&world);
}

#[test]
fn bash_completes_backends_steps_and_capabilities() {
    let world = World::new();
    world.config("[backends.fast]\nkind = 'sdk'\n[backends.'$(evil)']\nkind = 'sdk'");
    let script = world.run("completions bash").exits(0).stdout;
    assert_lacks(&script, "evil");
    world.write("../completions", script);
    for (line, expected) in [
        ("lense --backend fa", "fast"),
        ("lense sec", "security"),
        ("explain pro", "probe"),
        ("init --backend cl", "claude-code"),
    ] {
        let complete = format!(
            "source ../completions; COMP_WORDS=(yori-code {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             $(complete -p yori-code | grep -o '_yori[^ ]*') yori-code ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD - 1]}}; echo $COMPREPLY"
        );
        let ran = Ran::from(
            world
                .other("bash")
                .args(["-c", &complete])
                .output()
                .unwrap(),
        );
        assert_eq!(ran.stdout.trim(), expected, "{line}");
    }
}

#[test]
fn the_hook_judges_what_is_staged_in_its_own_workspace() {
    let world = World::with(&[("svc/a.txt", "")]);
    world.commit();
    world.run("-C svc init --hook").exits(0);
    world.run("-C svc new tour").exits(0);
    let good = world.read("svc/capabilities/tour.toml");
    let bad = good.replace("read_file", "read_fiel");
    for (staged, on_disk, code) in [(&bad, &good, 1), (&good, &bad, 0)] {
        world.write("svc/capabilities/tour.toml", staged);
        world.git("add -A");
        world.write("svc/capabilities/tour.toml", on_disk);
        world.try_git("commit -qm m").exits(code);
    }
}

#[test]
fn no_hook_is_put_where_other_repositories_would_run_it() {
    let world = World::new();
    world.commit();
    world.git("config --global core.hooksPath ~/hooks");
    world.run("init --hook").exits(2).says("other repositories");
    assert!(!world.exists("../home/hooks/pre-commit"));

    world.git("config --global --unset core.hooksPath");
    world.git("worktree add -q ../linked");
    world.run("-C ../linked init --hook").exits(0);
}

#[test]
#[ignore = "needs zsh"]
fn zsh_completes_a_backend_after_a_path() {
    let world = World::new();
    world.link("../bin/yori-code", BINARY);
    let script = r#"
        zmodload zsh/zpty; zpty shell zsh -f
        zpty -w shell 'autoload -U compinit; compinit -u; source <(yori-code completions zsh); echo RE""ADY'
        zpty -r shell shown '*READY*'
        zpty -w shell $'yori-code lense src --backend cl\t\C-aecho GOT; echo '
        zpty -w shell 'echo E""ND'
        zpty -r shell shown '*END*'; print -r $shown"#;
    let ran = Ran::from(world.other("zsh").args(["-fc", script]).output().unwrap());
    ran.says("yori-code lense src --backend claude-code");
}

#[test]
fn a_saved_backend_that_is_gone_can_be_replaced() {
    let world = World::new();
    world.config("backend = 'gone'\n");
    world
        .run("probe why")
        .exits(2)
        .says("`yori-code init` saves another");
    world.run("init --backend sdk").exits(0);
    assert_eq!(world.read(CONFIG), "backend = \"sdk\"\n");
}

#[test]
fn a_config_that_cannot_be_read_is_not_an_empty_one() {
    let world = World::with(&[("../home/.config/yori-code/other", "")]);
    world.link(CONFIG, "moved/config.toml");
    for line in ["probe why --dry-run", "init --backend sdk"] {
        world.run(line).exits(2).says("config.toml");
    }
}
