//! Ubuntu 24.04 and its AppArmor.

use crate::support::*;

#[test]
fn doctor_and_the_refusal_give_the_remedy_when_apparmor_stops_bubblewrap() {
    needs_sandbox!();
    let mut world = World::with(&[("../kernel/apparmor_restrict_unprivileged_userns", "1\n")]);
    world.set("YORI_SANDBOX", "bubblewrap");
    let _model = world.script(vec![say("x")]);
    world.program(
        "bwrap",
        "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1",
    );
    world.capability("tests", "requires = [\"shell_exec\"]");
    let remedy = format!(
        "`echo 'abi <abi/4.0>, profile yori-code-bwrap \"{}\" flags=(unconfined) {{ userns, }}' | sudo tee",
        world.outside("bin/bwrap").display()
    );
    for (command, code) in [("doctor", 0), ("tests", 2)] {
        // The real bubblewrap only makes this machine look like Ubuntu.
        let mut on_ubuntu = world.other("/usr/bin/bwrap");
        on_ubuntu.args(["--dev-bind", "/", "/", "--ro-bind"]);
        on_ubuntu.arg(world.outside("kernel"));
        on_ubuntu.args(["/proc/sys/kernel", BINARY, command]);
        Ran::from(on_ubuntu.output().unwrap())
            .exits(code)
            .says(&remedy);
    }
}
