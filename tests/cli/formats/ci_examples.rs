//! The scripts of the CI examples, run as a runner would run them.

use crate::support::*;

fn example(path: &str) -> Value {
    let text = std::fs::read_to_string(project(&format!("examples/{path}"))).unwrap();
    serde_saphyr::from_str(&text).unwrap()
}

fn bash(world: &World, script: &str) -> Ran {
    Ran::from(world.other("bash").args(["-ec", script]).output().unwrap())
}

/// A branch that adds a fault to its base, and a model that reports it.
fn pull_request() -> (World, Model) {
    let mut world = World::with(&[("base.py", "x = 1\n")]);
    world.commit();
    world.git("tag base");
    world.write("a.py", "run(x)\n");
    world.commit();
    world.program("yori-code", &format!("exec {BINARY} \"$@\""));
    let model = world.script(vec![submit(&[finding("a.py", 1, "run(x)", "high", "Bad")])]);
    (world, model)
}

#[test]
fn on_github_only_a_finished_review_is_posted() {
    for file in ["review.yml", "review-forks.yml"] {
        let steps = example(&format!("github-actions/{file}"))["jobs"]["lense"]["steps"].take();
        let steps = steps.as_array().unwrap();
        let review = steps.iter().find(|step| step["id"] == "review").unwrap();
        let script = review["run"].as_str().unwrap();
        assert_has(
            &steps.last().unwrap()["if"],
            "steps.review.outputs.finished",
        );

        let (mut world, _model) = pull_request();
        world.set("BASE", "base");
        world.set("HEAD", "main");
        world.set("TITLE", "--$(touch ran)");
        world.set("RUNNER_TEMP", world.outside("").display());
        world.set("GITHUB_OUTPUT", world.outside("output").display());
        if file == "review-forks.yml" {
            world.git("checkout -q base");
        }
        bash(&world, script).exits(1);
        assert_has(&world.read("../lense.json"), "\"path\": \"a.py\"");
        assert_eq!(world.read("../output"), "finished=true\n");
        assert!(!world.exists("ran"));

        world.write("../output", "");
        let _model = world.model(|_| Answer::Status(402, json!({})));
        bash(&world, script).exits(3);
        assert_eq!(world.read("../output"), "");
    }
}

#[test]
fn on_gitlab_the_next_job_starts_from_the_cache() {
    let job = example("gitlab/review.yml")["lense"].take();
    let script = |name: &str| {
        let lines = job[name].as_array().unwrap().iter();
        Vec::from_iter(lines.map(|line| line.as_str().unwrap())).join("\n")
    };
    let (mut world, model) = pull_request();
    world.set("CI_MERGE_REQUEST_DIFF_BASE_SHA", "base");
    world.set("CI_PROJECT_DIR", world.path("").display());
    for machine in ["first", "second"] {
        world.set("XDG_STATE_HOME", world.outside(machine).display());
        bash(&world, &script("script")).exits(1);
        bash(&world, &script("after_script")).exits(0);
        assert_has(&world.read("code-quality.json"), "\"path\": \"a.py\"");
        assert_eq!(model.requests().len(), 1);
    }
    // An archive that the merge request brings along is not trusted.
    world.git("add .review-cache.tar");
    world.set("XDG_STATE_HOME", world.outside("third").display());
    bash(&world, &script("script")).exits(1);
    assert_eq!(model.requests().len(), 2);
}

#[test]
#[ignore = "needs jq"]
fn the_scheduled_job_pushes_a_branch_only_if_it_changed_something() {
    let steps = example("github-actions/weekly-tidy.yml")["jobs"]["tidy"]["steps"].take();
    let script = steps[2]["run"].as_str().unwrap();
    let manifest = std::fs::read_to_string(project("examples/capabilities/weekly-tidy.toml"));
    let mut world = World::with(&[
        ("README.md", "old\n"),
        ("capabilities/weekly-tidy.toml", &manifest.unwrap()),
    ]);
    world.commit();
    world.git("init -q --bare ../origin");
    world.git("remote add origin ../origin");
    world.program("yori-code", &format!("exec {BINARY} \"$@\""));
    world.set("RUNNER_TEMP", world.outside("").display());
    world.set("BRANCH", "tidy/1");
    let _model = world.script(vec![say("Nothing to mend.")]);
    bash(&world, script).exits(0);
    assert_eq!(world.git("ls-remote origin"), "");

    let edit = json!({"path": "README.md", "old": "old", "new": "new"});
    let _model = world.script(vec![call("edit_file", edit), say("Mended.")]);
    bash(&world, script).exits(0);
    assert_eq!(world.git("-C ../origin show tidy/1:README.md"), "new\n");
    assert_eq!(world.git("status --porcelain"), "");
}
