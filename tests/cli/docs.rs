//! What the project publishes stays true: schemas, and the manifests and commands in the docs.

use crate::support::*;

fn pages() -> Vec<(std::path::PathBuf, String)> {
    let docs = std::fs::read_dir(project("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    docs.chain([project("README.md")])
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

/// Each fenced block with its language.
fn blocks() -> Vec<(String, String)> {
    let of_page = |text: &str| {
        text.split("\n```")
            .skip(1)
            .step_by(2)
            .filter_map(|block| block.split_once('\n'))
            .map(|(language, body)| (language.into(), body.into()))
            .collect::<Vec<_>>()
    };
    pages().iter().flat_map(|(_, text)| of_page(text)).collect()
}

#[test]
fn the_committed_schemas_are_current() {
    for name in yori_code::testing::SCHEMA_NAMES {
        let committed = std::fs::read_to_string(project(&format!("schemas/{name}.json"))).unwrap();
        assert!(
            World::new().run(&format!("schema {name}")).stdout == committed,
            "run: cargo run -- schema {name} > schemas/{name}.json"
        );
    }
}

/// A block that starts with a comment such as `# capabilities/x.toml` is that file.
fn world_of_the_docs() -> World {
    let world = World::with(&[
        ("src/a.py", "x = 1\n"),
        ("known.json", r#"{"format": 1, "findings": []}"#),
        (".claude/agents/helper.md", "---\nname: helper\n---\nHelp."),
    ]);
    assert!(
        world
            .other("cp")
            .arg("-r")
            .arg(project("examples"))
            .arg(".")
            .status()
            .unwrap()
            .success()
    );
    for (_, body) in blocks()
        .iter()
        .filter(|(language, _)| language == "toml" || language == "yaml")
    {
        let path = body
            .lines()
            .next()
            .and_then(|line| line.strip_prefix("# "))
            .unwrap_or_else(|| panic!("this block does not name its file:\n{body}"));
        // Several pages add to the config. A block with keys above its tables must come first.
        let path = path.replace('~', "../home");
        let earlier = std::fs::read_to_string(world.path(&path)).unwrap_or_default();
        if body
            .lines()
            .nth(1)
            .is_some_and(|line| line.starts_with('['))
        {
            world.write(&path, format!("{earlier}\n{body}"));
        } else {
            world.write(&path, format!("{body}\n{earlier}"));
        }
    }
    world.commit();
    world.git("update-ref refs/remotes/origin/main HEAD");
    world
}

#[test]
fn the_manifests_cases_and_config_in_the_docs_are_valid() {
    let world = world_of_the_docs();
    assert!(world.run("validate --json").exits(0).json()["files"].as_u64() >= Some(2));
    world
        .run("test")
        .exits(0)
        .says("ok     capabilities/tests/");
    assert!(world.exists("../home/.config/yori-code/config.toml"));
    world.run("doctor").exits(0);
}

#[test]
fn the_commands_in_the_docs_are_understood() {
    let mut world = world_of_the_docs();
    world.set("PATH", world.outside("bin").display());
    world.link("../bin/git", "/usr/bin/git");
    let mut tried = 0;
    for line in blocks()
        .iter()
        .filter(|(language, _)| language == "sh")
        .flat_map(|(_, body)| body.lines())
    {
        let line = line
            .split_once("cargo run -- ")
            .or(line.split_once("yori-code "))
            .map(|(_, rest)| rest.split(['>', '|', ')']).next().unwrap());
        let Some(ran) = line.map(|line| world.run(line)) else {
            continue;
        };
        // With no key, program or sandbox, these are the right answers to a good command.
        let expected = [
            "no API key",
            "not on PATH",
            "no past run",
            "no run of",
            "has no runs",
            "nothing to undo",
            "no run is held",
            "has a finding",
            "knows no commit `v1.2`",
        ];
        assert!(
            ran.code == 0
                || expected
                    .iter()
                    .any(|text| format!("{}{}", ran.stdout, ran.stderr).contains(text)),
            "{line:?}\n{}{}",
            ran.stdout,
            ran.stderr
        );
        tried += 1;
    }
    assert!(tried > 20);
}

#[test]
fn the_links_in_the_docs_lead_somewhere() {
    for (page, text) in pages() {
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            assert!(target.exists(), "{}: {link}", page.display());
            if !anchor.is_empty() {
                let text = std::fs::read_to_string(target).unwrap();
                assert!(
                    text.lines()
                        .any(|line| anchor_of(line).as_deref() == Some(anchor)),
                    "{}: {link}",
                    page.display()
                );
            }
        }
    }
}

/// The anchor that GitHub gives a line that is a heading.
fn anchor_of(line: &str) -> Option<String> {
    let title = line.strip_prefix('#')?.trim_start_matches('#').trim();
    let mut anchor = title.to_lowercase().replace(' ', "-");
    anchor.retain(|c| c.is_alphanumeric() || c == '-' || c == '_');
    Some(anchor)
}

#[test]
fn the_architecture_page_lists_every_module_above_those_that_it_imports() {
    let page = std::fs::read_to_string(project("docs/architecture.md")).unwrap();
    let listed: Vec<_> = page
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split(['`', '/', '.']).next())
        .collect();
    for entry in std::fs::read_dir(project("src"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let name = entry.file_stem().unwrap().to_str().unwrap();
        let Some(level) = listed.iter().position(|listed| *listed == name) else {
            assert!(
                ["lib", "main", "test_support"].contains(&name),
                "{name} is not on the page"
            );
            continue;
        };
        let imports = Ran::from(
            World::new()
                .other("grep")
                .args(["-rhoE", "crate::[a-z_]+"])
                .arg(&entry)
                .output()
                .unwrap(),
        )
        .stdout;
        let upward: Vec<_> = imports
            .lines()
            .filter(|import| listed[..level].contains(&&import[7..]))
            .collect();
        assert!(upward.is_empty(), "{name} imports {upward:?}");
    }
}
