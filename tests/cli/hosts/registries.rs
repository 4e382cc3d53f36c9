//! Real package managers, against a registry on loopback.

use std::collections::HashMap;
use std::io::Write;

use sha2::{Digest, Sha256};
use yori_code::testing::{StandIn, respond};

use super::{grant, host_of, site};
use crate::support::*;

/// Makes an archive of the files with this command, and gives its bytes.
fn archive(files: &[(&str, &str)], command: &str) -> Vec<u8> {
    let world = World::with(files);
    let packed = world.other("sh").args(["-c", command]).output().unwrap();
    Ran::from(packed).exits(0);
    std::fs::read(world.outside("archive")).unwrap()
}

/// Serves the package `pad` 2.0.0 to npm, pip and Cargo. In its indexes, URL is its own address.
fn registry() -> StandIn {
    const TAR: &str = "tar czf ../archive *";
    let tarball = archive(
        &[
            (
                "package/package.json",
                r#"{"name": "pad", "version": "2.0.0"}"#,
            ),
            ("package/index.js", "console.log('pad two')"),
        ],
        TAR,
    );
    let wheel = archive(
        &[
            ("pad.py", "print('pad two')"),
            (
                "pad-2.0.0.dist-info/METADATA",
                "Metadata-Version: 2.1\nName: pad\nVersion: 2.0.0\n",
            ),
            (
                "pad-2.0.0.dist-info/WHEEL",
                "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            ),
            ("pad-2.0.0.dist-info/RECORD", ""),
        ],
        "python3 -m zipfile -c ../archive *",
    );
    let packed_crate = archive(
        &[
            (
                "pad-2.0.0/Cargo.toml",
                "[package]\nname = 'pad'\nversion = '2.0.0'",
            ),
            ("pad-2.0.0/src/lib.rs", ""),
        ],
        TAR,
    );
    let checksum: String = Sha256::digest(&packed_crate)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let version = json!({"name": "pad", "version": "2.0.0", "dist": {"tarball": "URL/pad.tgz"}});
    let indexes = HashMap::from([
        ("/pad", json!({"name": "pad", "dist-tags": {"latest": "2.0.0"}, "versions": {"2.0.0": version}}).to_string()),
        ("/simple/pad/", "<a href='URL/pad-2.0.0-py3-none-any.whl'>pad</a>".into()),
        ("/config.json", json!({"dl": "URL/{crate}.crate"}).to_string()),
        ("/3/p/pad", json!({"name": "pad", "vers": "2.0.0", "deps": [], "features": {}, "cksum": checksum}).to_string()),
    ]);
    let archives = HashMap::from([
        ("/pad.tgz", tarball),
        ("/pad-2.0.0-py3-none-any.whl", wheel),
        ("/pad.crate", packed_crate),
    ]);
    let answer = move |request: &Request, stream: &mut std::net::TcpStream| {
        let url = format!("http://{}", stream.local_addr()?);
        if let Some(index) = indexes.get(request.path.as_str()) {
            return respond(stream, 200, "text/html", &index.replace("URL", &url));
        }
        let Some(bytes) = archives.get(request.path.as_str()) else {
            return respond(stream, 404, "text/plain", "");
        };
        write!(
            stream,
            "HTTP/1.1 200 OK\r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
            bytes.len()
        )?;
        stream.write_all(bytes)
    };
    StandIn::start(answer).unwrap()
}

/// Runs a command twice, with URL as the address of an unlisted server and then of the registry.
/// Gives what the second printed.
fn install(world: &mut World, command: &str) -> String {
    let (registry, other) = (registry(), site(""));
    grant(world, json!([host_of(&registry)]));
    let calls = [&other, &registry].map(|server| shell(&command.replace("URL", &server.url())));
    let (envelope, results) = world.calls("online --yes", &calls);
    assert!(other.requests().is_empty());
    assert_eq!(
        column(&envelope["denied"], "target"),
        json!([host_of(&other)]),
        "{results:#?}"
    );
    assert_has(&results[0], "(clause: scope.network)");
    assert_has(&results[1], "[exit status 0]");
    results[1].clone()
}

#[test]
#[ignore = "needs bubblewrap and npm"]
fn npm_installs_from_the_listed_registry() {
    let mut world =
        World::with(&[("package.json", "{}"), (".gitignore", "node_modules")]).installed();
    let printed = install(
        &mut world,
        "npm install --registry URL pad && node -r pad -e ''",
    );
    assert_has(&printed, "pad two");
    assert_has(&world.read("package.json"), "^2.0.0");
    assert!(world.exists("node_modules/pad/index.js"));
}

#[test]
#[ignore = "needs bubblewrap and pip"]
fn pip_installs_from_the_listed_registry() {
    let mut world = World::new().installed();
    // The virtual environment may stand on a Python of pyenv's.
    world.with_cargo();
    let command = "pip install --retries 0 --index-url URL/simple --target vendor pad && python3 vendor/pad.py";
    assert_has(&install(&mut world, command), "pad two");
    assert!(world.exists("vendor/pad.py"));
}

#[test]
#[ignore = "needs bubblewrap and cargo"]
fn cargo_fetches_from_the_listed_registry() {
    let manifest =
        "[package]\nname = 'shop'\n[dependencies]\npad = { version = '2', registry = 'own' }";
    let mut world = World::with(&[("Cargo.toml", manifest), ("src/lib.rs", "")]);
    world.with_cargo();
    let command = "CARGO_NET_RETRY=0 CARGO_REGISTRIES_OWN_INDEX=sparse+URL/ cargo fetch";
    assert_has(&install(&mut world, command), "Downloaded pad v2.0.0");
    assert_has(&world.read("Cargo.lock"), "checksum");
}

#[test]
#[ignore = "needs bubblewrap and cargo"]
fn a_fetched_crate_stays_for_a_continued_run_and_for_no_other() {
    let mut world = World::with(&[
        (".gitignore", "target\n"),
        ("Cargo.toml", "[package]\nname = 'shop'\n[dependencies]\n"),
        ("src/lib.rs", ""),
        ("../home/.cargo/registry/present", ""),
    ]);
    world.with_cargo();
    world.set("CARGO_HOME", world.path("../home/.cargo").display());
    let registry = registry();
    let cargo = |line: &str| {
        let index = format!("CARGO_REGISTRIES_OWN_INDEX=sparse+{}/", registry.url());
        [shell(&format!("export {index}; cargo {line}"))]
    };
    let online = format!("task go --allow-host {}", host_of(&registry));
    let added = world.calls(&online, &cargo("add --registry own pad && cargo check"));
    assert_has(&added.1[0], "Checking pad");

    let continued = world.calls("task --continue", &cargo("check -v")).1;
    assert_has(&continued[0], "Fresh pad");
    let fresh = world.calls("task go", &cargo("check")).1;
    assert_has(&fresh[0], "offline");
    let real_cache = world.path("../home/.cargo/registry").read_dir().unwrap();
    assert_eq!(real_cache.count(), 1);
}

#[test]
#[ignore = "needs npm, pip and cargo"]
fn task_adds_a_dependency_on_each_kind_of_machine() {
    let machines: [fn(World) -> World; 3] = [
        |world| world,
        World::without_namespaces,
        World::without_overlay,
    ];
    for machine in machines {
        let mut world = machine(World::with(&[
            (".gitignore", "node_modules\n.venv\ntarget\n"),
            ("package.json", "{}"),
            ("Cargo.toml", "[package]\nname = 'shop'\n[dependencies]\n"),
            ("src/lib.rs", ""),
            ("../home/.npm/_cacache/present", ""),
        ]))
        .installed();
        world.commit();
        world.with_cargo();
        let registry = registry();
        let calls = [
            "npm install --registry URL pad && node -r pad -e ''",
            "/usr/bin/python3 -m venv .venv && .venv/bin/pip install --index-url URL/simple pad",
            "export CARGO_REGISTRIES_OWN_INDEX=sparse+URL/; cargo add --registry own pad && cargo check",
        ];
        let calls = calls.map(|command| shell(&command.replace("URL", &registry.url())));
        let line = format!("task go --yes --allow-host {}", host_of(&registry));
        for result in world.calls(&line, &calls).1 {
            assert_has(&result, "[exit status 0]");
        }
        assert_has(&world.read("package.json"), "^2.0.0");
        assert_has(&world.read("Cargo.lock"), "checksum");
        let shown = world
            .other(world.path(".venv/bin/pip"))
            .args(["show", "pad"])
            .output();
        Ran::from(shown.unwrap())
            .exits(0)
            .says(world.path(".venv").to_str().unwrap());
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn the_upgrade_example_writes_only_the_package_files_and_reaches_only_its_registry() {
    let example = std::fs::read_to_string(project("examples/capabilities/upgrade.toml")).unwrap();
    for backend in ["gemini", "claude-code"] {
        let (registry, other) = (registry(), site(""));
        let package = json!({"dependencies": {"pad": "1.0.0"}, "scripts": {"test": "node -r pad -e '' && echo > index.js"}});
        let mut world = World::with(&[
            ("package.json", &package.to_string()),
            ("index.js", "mine"),
            (".gitignore", "node_modules"),
            ("../home/.npmrc", &format!("registry={}", registry.url())),
            (
                "capabilities/upgrade.toml",
                &example.replace("packages.example.org", &host_of(&registry)),
            ),
        ])
        .installed();
        let npm = |command: &str| call("shell_exec", json!({"command": format!("npm {command}")}));
        let model = world.script(vec![
            npm(&format!("install {}/pad.tgz", other.url())),
            npm("install pad@2"),
            npm("test"),
            say("Done."),
        ]);
        let envelope = world.envelope(&format!("upgrade pad --yes --backend {backend}"));
        assert_ok(&envelope);
        assert_has(&model.seen(), "pad two");
        assert_has(&world.read("package.json"), "2.0.0");
        assert_eq!(
            column(&envelope["changes"], "path"),
            json!(["package-lock.json", "package.json"])
        );
        assert_eq!(
            column(&envelope["denied"], "clause"),
            json!(["scope.network", "scope.write"])
        );
        assert!(other.requests().is_empty() && !world.exists("node_modules"));
        assert_eq!(world.read("index.js"), "mine");
        world.run("undo").exits(0);
        assert_eq!(world.read("package.json"), package.to_string());
    }
}
