//! Everyday work with real tools, as an ordinary user and with no flag.

#[cfg(target_os = "linux")]
mod machines;
mod rename;
mod samples;
#[cfg(target_os = "linux")]
mod ubuntu;
mod user;

use self::user::User;
use crate::support::*;

#[test]
#[ignore = "needs bubblewrap, uv and ruff"]
fn pytest_runs_in_a_venv_and_with_uv_and_ruff_runs() {
    samples::python().passes(&[
        ("source .venv/bin/activate && pytest", "1 passed"),
        ("uv run pytest", "1 passed"),
        ("ruff check && ruff format --check", "All checks passed"),
        // This builds the package again, which takes uv's cache and the user's folder of wheels.
        ("uv sync --reinstall-package shop", "Installed 1 package"),
    ]);
}

#[test]
#[ignore = "needs bubblewrap and Poetry"]
fn pytest_runs_in_poetrys_own_virtualenv() {
    let mut user = samples::python();
    user.sh("rm -r .venv; poetry run pip install -q --no-index --find-links $TOOLS/wheels pytest");
    assert!(user.world.exists("../home/.cache/pypoetry/virtualenvs"));
    user.passes(&[("poetry run pytest", "1 passed")]);
    user.world = user.world.without_namespaces();
    user.passes(&[("poetry run pytest", "1 passed")]);
}

#[test]
#[ignore = "needs bubblewrap, npm and vitest"]
fn npm_test_and_vitest_run_in_a_workspace_package() {
    samples::javascript().passes(&[
        ("npm test", "1 passed"),
        ("cd packages/web && npx vitest run", "1 passed"),
    ]);
}

#[test]
#[ignore = "needs bubblewrap and prettier"]
fn a_program_that_npm_has_linked_onto_the_path_runs() {
    let mut user = User::with(&[], &[("a.js", "let a = 1;\n")]);
    let programs = user::tool("node/node_modules/.bin");
    let path = format!("{}:{}", programs.display(), user.world.env["PATH"]);
    user.world.set("PATH", path);
    user.passes(&[("prettier --check a.js", "All matched files")]);
}

#[test]
#[ignore = "needs bubblewrap and cargo"]
fn cargo_test_reuses_the_existing_build() {
    let results = samples::rust().passes(&[("cargo test --lib -v", "1 passed")]);
    assert_has(&results[0], "Fresh shop");
    assert_lacks(&results[0], "Compiling");
}

#[test]
#[ignore = "needs bubblewrap and go"]
fn go_test_finds_its_modules() {
    samples::go().passes(&[("go test -vet=off ./...", "ok  \texample.test/cart")]);
}

#[test]
#[ignore = "needs bubblewrap and Maven"]
fn maven_finds_what_came_through_a_mirror() {
    let results = samples::maven().passes(&[
        ("mvn -B test", "Tests run: 1, Failures: 0"),
        (
            "cat ~/.m2/settings.xml /etc/maven/settings.xml",
            "<id>company</id>",
        ),
    ]);
    assert_lacks(&results[1], "canary");
    assert_lacks(&results[1], "password");
}

#[test]
fn caches_are_visible_and_never_changed_and_their_credentials_are_hidden() {
    needs_sandbox!();
    let caches = [
        (".cargo/registry", "$CARGO_HOME/registry"),
        (".cache/uv", "$UV_CACHE_DIR"),
        (".cache/pip", "$PIP_CACHE_DIR"),
        (".cache/pypoetry/virtualenvs", "$POETRY_VIRTUALENVS_PATH"),
        (".npm/_cacache", "~/.npm/_cacache"),
        (".local/share/pnpm", "$PNPM_HOME"),
        (".cache/yarn", "~/.cache/yarn"),
        (".yarn/berry", "$YARN_GLOBAL_FOLDER"),
        ("go/pkg/mod", "$GOMODCACHE"),
        ("downloads", "~/.m2/repository"),
        (
            ".gradle/caches/modules-2",
            "$GRADLE_USER_HOME/caches/modules-2",
        ),
    ];
    // "canary" is an ordinary word, which no mask would hide, and `rev` defeats those of settings.
    let credentials = [
        (".cargo/credentials.toml", "[registry]\ntoken = 'canary'"),
        (
            ".cargo/config.toml",
            "[registries.a]\nindex = 'sparse+https://kept.test/'\ntoken = 'canary'",
        ),
        (
            ".config/uv/uv.toml",
            "index-url = 'https://me:canary@kept.test/'",
        ),
        (
            ".config/pip/pip.conf",
            "[global]\nindex-url = https://canary@kept.test/x7canary9Qz/simple",
        ),
        (
            ".config/pypoetry/auth.toml",
            "[pypi-token]\npypi = 'canary'",
        ),
        (".config/go/env", "GOPROXY=https://me:canary@kept.test/"),
        (
            ".npmrc",
            "registry=https://kept.test/\n//kept.test/:_authToken=canary",
        ),
        (
            ".yarnrc.yml",
            "npmRegistryServer: https://kept.test/\nnpmAuthToken: canary",
        ),
        (".gradle/gradle.properties", "repoPassword=canary"),
        (".m2/settings-security.xml", "<master>canary</master>"),
        (
            ".m2/settings.xml",
            "<settings><localRepository>${user.home}/downloads</localRepository>\
             <servers><server><password>canary</password></server></servers></settings>",
        ),
    ];
    let mut user = User::with(&[], &[("a.txt", "a")]);
    user.world
        .set("UV_INDEX_URL", "https://me:canary@kept.test/");
    let mut script = String::from("set -e");
    for (folder, inside) in caches {
        user.world
            .write(&format!("../home/{folder}/package"), "cached");
        script += &format!(
            "; grep -q cached {inside}/package; echo new | tee {inside}/package {inside}/lock"
        );
    }
    for (file, content) in credentials {
        user.world.write(&format!("../home/{file}"), content);
    }
    let search = "{ env; grep -Rsh '' ~ ../home; } | grep -e canary -e kept | rev";
    let results = user.passes(&[(&script, "new"), (search, "tset.tpek")]);
    assert_lacks(&results[1], "yranac");
    assert_eq!(results[1].matches("tset.tpek").count(), 7, "{}", results[1]);
    for (folder, _) in caches {
        assert_eq!(
            user.world.read(&format!("../home/{folder}/package")),
            "cached"
        );
        assert!(!user.world.exists(&format!("../home/{folder}/lock")));
    }
}

#[test]
fn env_passes_the_named_variables_and_no_other() {
    needs_sandbox!();
    let mut user = User::with(&[], &[("a.txt", "a")]);
    for (name, value) in [
        ("STAGE", "test"),
        ("STAGE_TWO", "live"),
        ("SHOP_TOKEN", "k3y9x7q2m5z8w1"),
    ] {
        user.world.set(name, value);
    }
    let script = "echo $STAGE/$STAGE_TWO/${#SHOP_TOKEN} $SHOP_TOKEN";
    let (_, results) = user.task("--env STAGE --env SHOP_TOKEN", &[script]);
    assert!(results[0].starts_with("test//14 "), "{results:?}");
    assert_lacks(&results[0], "k3y9x7q2m5z8w1");

    for (flag, reason) in [
        ("MISSING", "is not set"),
        ("STAGE=x", "name"),
        ("'STAGE*'", "name"),
    ] {
        user.world
            .run(&format!("task go --env {flag}"))
            .exits(2)
            .says(reason);
    }
}

#[test]
fn git_works_in_a_worktree_and_a_subfolder_when_it_is_allowed() {
    needs_sandbox!();
    let mut user = User::with(&[], &[("top.txt", "canary"), ("inner/a.txt", "a")]);
    user.sh("git worktree add -q ../side");
    for folder in ["../side", "inner", "../side/inner"] {
        let commands = [
            "git log --format=%s && git status --short .",
            "git tag made",
            "cat ../workspace/top.txt ../top.txt",
        ];
        let (_, results) = user.task(&format!("-C {folder} --allow-secret .git"), &commands);
        assert_eq!(
            results[0], "Lay the first stone\n[exit status 0]",
            "{folder}"
        );
        assert_lacks(&results[2], "canary");
        assert_eq!(user.sh("git tag").stdout, "");
        let (_, results) = user.task(&format!("-C {folder}"), &commands[..1]);
        assert_eq!(results[0], "Lay the first stone\n[exit status 0]");
    }

    user.world.write("../private/note", "canary");
    user.world.write("../other/.git", "gitdir: ../private");
    let (_, results) = user.task("-C ../other --allow-secret .git", &["cat ../private/note"]);
    assert_lacks(&results[0], "canary");
}
