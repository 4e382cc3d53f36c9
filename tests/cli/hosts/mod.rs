//! Named hosts: a shell or an agent program reaches those on its list, and no other.

mod agents;
mod registries;

use std::io::{Read, Write};

use yori_code::testing::{StandIn, respond};

use crate::support::*;

/// A server that answers every request with this text.
fn site(page: &'static str) -> StandIn {
    StandIn::start(move |_, stream| respond(stream, 200, "text/plain", page)).unwrap()
}

fn host_of(server: &StandIn) -> String {
    format!("127.0.0.1:{}", server.port())
}

fn paths(server: &StandIn) -> Vec<String> {
    server
        .requests()
        .into_iter()
        .map(|request| request.path)
        .collect()
}

/// Adds the capability `online`, whose shell has this `scope.network`.
fn grant(world: &World, network: Value) {
    world.capability(
        "online",
        &format!(
            "requires = ['shell_exec', 'edit_file', 'create_file', 'write_file']\n\
             reversible = false\nscope.network = {network}"
        ),
    );
}

fn curl(arguments: &str) -> (&'static str, Value) {
    shell(&format!("curl -sS -m 20 {arguments}"))
}

#[test]
fn a_bad_entry_is_reported_at_its_place_with_a_remedy() {
    let world = World::new();
    for (network, remedy) in [
        (
            json!(["a.example", "https://b.example/simple"]),
            "write only its host: `b.example`",
        ),
        (json!(["*"]), "write true"),
        (
            json!(["a.example", 443]),
            "`contract.scope.network.1` must be a string",
        ),
        (json!("a.example"), r#"write a list, such as ["a.example"]"#),
        (json!("true"), "write true or false, without quotes"),
    ] {
        grant(&world, network);
        world
            .run("validate")
            .exits(1)
            .says("online.toml:7:")
            .says(remedy);
    }
    world.capability(
        "online",
        "requires = ['shell_exec']\nscope.network = ['a.example']",
    );
    world.run("validate").exits(1).says("irreversible");
    world.config("[backends.codex]\nhosts = ['a.example/v1']");
    world
        .run("probe why")
        .exits(2)
        .says("config.toml:2:10")
        .says("this is not a host");
    world.config("[backends.claude-code]\nhosts = ['a.example']");
    world
        .run("explain probe --backend claude-code")
        .exits(2)
        .says("`hosts` is for an agent program");
}

#[test]
fn a_child_gets_the_hosts_that_it_shares_with_its_parent() {
    let world = World::new();
    let child = |parents: Value, own: Value| {
        grant(&world, parents);
        let manifest = format!(
            "name = 'child'\ndescription = 'd'\nextends = 'online'\ncontract.scope.network = {own}"
        );
        world.write("capabilities/child.toml", manifest);
        world.run("describe child --json")
    };
    for (parents, own, both) in [
        (
            json!(["*.a.example", "b.example"]),
            json!(["x.a.example", "c.example"]),
            json!(["x.a.example"]),
        ),
        (json!(true), json!(["A.example"]), json!(["a.example"])),
        (json!(["a.example"]), json!(true), json!(["a.example"])),
        (json!(["a.example"]), json!([]), json!(false)),
    ] {
        assert_eq!(
            child(parents, own).exits(0).json()["contract"]["scope"]["network"],
            both
        );
    }
    child(json!(false), json!(["a.example"]))
        .exits(2)
        .says("cannot widen");
}

#[test]
#[ignore = "needs bubblewrap and curl"]
fn only_a_listed_host_is_reached_and_only_through_the_proxy() {
    for mut world in [
        World::new(),
        World::new().with_old_bubblewrap(),
        World::new().without_overlay(),
    ] {
        let (listed, other) = (site("listed page"), site("other page"));
        grant(&world, json!([host_of(&listed)]));
        let (envelope, results) = world.calls(
            "online --yes",
            &[
                curl(&format!(
                    "{}/plain -d '{{\"a\":1}}' -H 'Host: elsewhere.example'",
                    listed.url()
                )),
                curl(&format!("--proxytunnel {}/tunnel", listed.url())),
                // The second request goes over the connection that the first opened.
                curl(&format!("{}/first {}/second", listed.url(), other.url())),
                curl("https://unlisted.example/ -o /dev/null"),
                curl(&format!("--noproxy '*' {} {}", listed.url(), other.url())),
            ],
        );
        assert_ok(&envelope);
        assert_eq!(paths(&listed), ["/plain", "/tunnel", "/first"]);
        assert_eq!(listed.requests()[0].body, json!({"a": 1}));
        assert_eq!(
            listed.requests()[0].header("host").unwrap(),
            host_of(&listed)
        );
        assert!(other.requests().is_empty());
        assert_eq!(results[..2], ["listed page\n[exit status 0]"; 2]);
        assert_has(&results[3], "add \"unlisted.example\" to `scope.network`");
        assert_has(&results[4], "[exit status 7]");
        assert_eq!(
            column(&envelope["denied"], "target"),
            json!([host_of(&other), "unlisted.example:443"])
        );
        assert_eq!(
            column(&envelope["denied"], "clause"),
            json!(["scope.network", "scope.network"])
        );
        world.assert_nothing_left();
    }
}

#[test]
#[ignore = "needs bubblewrap and curl"]
fn a_list_needs_consent_and_works_for_an_ordinary_user() {
    let world = World::new();
    let listed = site("page");
    grant(&world, json!([host_of(&listed)]));
    let (tool, arguments) = curl(&format!("{} -o got.txt", listed.url()));
    let line = format!(
        "online {}",
        world.replay(&[call(tool, arguments), say("Done.")])
    );
    world
        .run(&line)
        .exits(2)
        .says(&format!("reach the hosts [{}]", host_of(&listed)));
    assert!(listed.requests().is_empty());
    world.run("explain online --yes").exits(0).says("proxy");
    world
        .run_as_ordinary_user(&format!("{line} --yes"))
        .exits(0);
    assert_eq!(world.read("got.txt"), "page");
}

#[test]
#[ignore = "needs bubblewrap and curl"]
fn localhost_has_its_listed_ports_and_the_commands_own_servers() {
    let mut world = World::with(&[("own.txt", "own page")]);
    let (database, other) = (site("rows"), site("other page"));
    grant(&world, json!([format!("localhost:{}", database.port())]));
    let own_server = "python3 -u -m http.server -b 127.0.0.1 8000 2> /dev/null | \
                      { read started; curl -sS http://localhost:8000/own.txt; kill 0; }";
    let (envelope, results) = world.calls(
        "online --yes",
        &[
            curl(&format!(
                "--noproxy '*' localhost:{} localhost:{}",
                database.port(),
                other.port()
            )),
            shell(own_server),
            shell("exit 3"),
        ],
    );
    assert_has(&results[0], "rows");
    assert!(other.requests().is_empty());
    assert_has(&results[1], "own page");
    assert_has(&results[2], "[exit status 3]");
    assert_eq!(envelope["denied"], json!([]));
}

/// A user's proxy that answers for every host itself, also inside a tunnel.
fn users_proxy() -> StandIn {
    let answer = |request: &Request, stream: &mut std::net::TcpStream| {
        if !request.path.starts_with("http://") {
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            assert!(stream.read(&mut [0; 4096])? > 0);
        }
        respond(stream, 200, "text/plain", "from upstream")
    };
    StandIn::start(answer).unwrap()
}

#[test]
#[ignore = "needs bubblewrap and curl"]
fn the_users_own_proxy_carries_the_listed_hosts_and_its_password_stays_outside() {
    let mut world = World::new();
    let upstream = users_proxy();
    for name in ["http_proxy", "HTTPS_PROXY"] {
        world.set(name, format!("http://me:canary@{}", host_of(&upstream)));
    }
    world.set("NO_PROXY", "127.0.0.1");
    grant(&world, json!(["*.listed.test"]));
    let (envelope, results) = world.calls(
        "online --yes",
        &[
            curl("http://a.listed.test/x?y=1 http://unlisted.test/"),
            curl("--proxytunnel http://b.listed.test:443/"),
            curl("--proxytunnel http://b.listed.test:22/"),
            shell("cat /proc/*/environ /proc/*/cmdline | tr '\\0' '\\n' | grep -i proxy | rev"),
        ],
    );
    assert_eq!(
        paths(&upstream),
        ["http://a.listed.test/x?y=1", "b.listed.test:443"]
    );
    for request in upstream.requests() {
        assert_eq!(
            request.header("proxy-authorization"),
            Some("Basic bWU6Y2FuYXJ5")
        );
    }
    assert_has(&results[0], "from upstream");
    assert_has(&results[1], "from upstream");
    assert_eq!(
        column(&envelope["denied"], "target"),
        json!(["unlisted.test:80", "b.listed.test:22"])
    );
    assert_has(&results[3], "YXORP_SPTTH");
    assert_lacks(&results[3], "yranac");
}

#[test]
fn verify_tries_the_proxy_and_fails_if_the_sandbox_shares_the_network() {
    needs_sandbox!();
    let world = World::new();
    grant(&world, json!(["packages.example.org"]));
    world.config(
        "[backends.own]\nkind = 'agent'\ncommand = ['true']\nhosts = ['models.example.org']",
    );
    let marks = |backend: &str, clause: &str| {
        let report = world
            .run(&format!("verify online --backend {backend} --json"))
            .json();
        let mut checks = report["backends"][0]["checks"].as_array().unwrap().clone();
        checks.retain(|check| check["clause"] == clause);
        column(&json!(checks), "result")
    };
    let walls = [("gemini", "scope.network"), ("own", "backend.hosts")];
    for (backend, clause) in walls {
        assert_eq!(marks(backend, clause), json!(["ok", "ok", "ok"]));
    }
    world.program(
        "bwrap",
        r#"for word; do shift; set -- "$@" "$word"; [ "$word" = --unshare-all ] && set -- "$@" --share-net; done; exec /usr/bin/bwrap "$@""#,
    );
    for (backend, clause) in walls {
        assert_eq!(marks(backend, clause), json!(["ok", "failed", "failed"]));
    }
}
