//! What each wall keeps in and what it lets work.

#[cfg(target_os = "linux")]
mod landlock;
mod openings;
mod relocation;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn a_server_lasts_until_the_run_is_killed_and_no_longer() {
    needs_sandbox!();
    for mut world in under_landlock().into_iter().chain([World::new()]) {
        let model = world.script(vec![
            call(
                "shell_exec",
                json!({"command": "setsid nohup sleep 701 > /dev/null &"}),
            ),
            call(
                "shell_exec",
                json!({"command": "(setsid sleep 702 &); sleep 703", "timeout": 1}),
            ),
            call("shell_exec", json!({"command": "sleep 704"})),
        ]);
        let run = world.command("task go --backend openai").spawn().unwrap();
        let is_running = |seconds: &str| world.processes().contains(&format!("sleep\0{seconds}\0"));
        wait_until("the last command runs", || is_running("704"));
        assert_eq!(["701", "702", "703"].map(is_running), [true, false, false]);
        assert_has(&model.seen(), "killed at the limit of 1 s");
        signal(&run, Signal::KILL);
        finish(run);
        wait_until("the processes end", || world.processes().is_empty());
    }
}

#[test]
fn landlock_serves_where_bubblewrap_fails_and_doctor_says_why() {
    needs_sandbox!();
    if under_landlock().is_empty() {
        return;
    }
    let mut world = World::new().without_namespaces();
    let detail = |world: &World| {
        let checks = world.run("doctor --json").json()["checks"].clone();
        let mut checks = checks.as_array().unwrap().iter();
        checks
            .find(|check| check["name"] == "sandbox")
            .unwrap()
            .to_string()
    };
    assert_has(&detail(&world), "Landlock refused a forbidden write");
    assert_has(&detail(&world), "`bwrap` does not work here");
    assert_lacks(&detail(&world), "apt install");
    world.run("explain task").exits(0).says("Under Landlock");
    world.run("verify task --backend openai").exits(0);
    assert_ok(&world.calls("task go", &[shell("echo made > a.txt")]).0);
    assert_eq!(world.read("a.txt"), "made\n");

    world.config("sandbox = 'bubblewrap'");
    assert_has(&detail(&world), "no working sandbox");
    world.set("YORI_SANDBOX", "landlock");
    assert_has(&detail(&world), "YORI_SANDBOX chose it");
    world.set("YORI_SANDBOX", "docker");
    assert_has(&detail(&world), "names no sandbox");
}
