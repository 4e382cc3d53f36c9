//! An ordinary user with real tools.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

/// `nobody`, since some programs need an account's name.
const ORDINARY_USER: u32 = 65534;

pub struct User {
    pub world: World,
}

/// Where `.ci/install` has put a tool.
pub fn tool(path: &str) -> PathBuf {
    let tools = project("target/projects").canonicalize();
    tools.expect("run .ci/install first").join(path)
}

impl User {
    /// A user whose workspace has these files in one commit. `tools` go on the PATH.
    pub fn with(tools: &[&str], files: &[(&str, &str)]) -> User {
        let mut world = World::with(files);
        let mut path = vec![world.outside("bin")];
        path.extend(tools.iter().map(|name| tool(name).join("bin")));
        // Absent until `.ci/install` has run. The tests that need it are ignored by default.
        path.extend(project("target/agents/node_modules/.bin").canonicalize());
        path.extend(["/usr/bin", "/bin"].map(PathBuf::from));
        world.set("PATH", std::env::join_paths(path).unwrap().display());
        world.set("LANG", "C.UTF-8");
        world.write(
            "../home/.gitconfig",
            "[user]\nname = Test\nemail = test@example.invalid\n",
        );
        let mut copy = world.other("cp");
        copy.arg(BINARY).arg(world.outside("bin/yori-code"));
        Ran::from(copy.output().unwrap()).exits(0);
        let user = User { world };
        user.sh("git init -q && git add -A && git commit -qm 'Lay the first stone'");
        user
    }

    /// Root hands the whole world to an ordinary user first.
    fn command(&self, program: &str) -> Command {
        let mut command = self.world.other(program);
        if rustix::process::geteuid().is_root() {
            let mut chown = self.world.other("chown");
            chown.args([
                "-Rh",
                "--from=0",
                &format!("{ORDINARY_USER}:{ORDINARY_USER}"),
            ]);
            Ran::from(chown.arg(self.world.outside("")).output().unwrap()).exits(0);
            command.uid(ORDINARY_USER).gid(ORDINARY_USER);
        }
        command
    }

    /// Runs a script outside any sandbox. `$TOOLS` is the folder of [`tool`].
    #[track_caller]
    pub fn sh(&self, script: &str) -> Ran {
        let mut bash = self.command("bash");
        bash.args(["-ec", script]).env("TOOLS", tool(""));
        Ran::from(bash.output().unwrap()).exits(0)
    }

    /// Runs `task` with these commands, and gives what the model was told of each.
    pub fn task(&mut self, flags: &str, commands: &[&str]) -> (Value, Vec<String>) {
        let mut turns = Vec::new();
        for command in commands {
            turns.push(call("shell_exec", json!({"command": command})));
        }
        turns.push(say("Done."));
        let model = self.world.script(turns);
        let envelope = self
            .sh(&format!(
                "yori-code task go --json --backend openai {flags}"
            ))
            .envelope();
        let last = model.requests().pop().unwrap();
        let results = last.history().iter().filter(|turn| turn["role"] == "tool");
        let results = results.map(|turn| turn["content"].as_str().unwrap().into());
        (envelope, results.collect())
    }

    /// Checks that each command succeeds with no flag and prints its text, and that nothing
    /// changes or is denied. Gives what they printed.
    #[track_caller]
    pub fn passes(&mut self, commands: &[(&str, &str)]) -> Vec<String> {
        let before = self.world.tree();
        let lines: Vec<_> = commands.iter().map(|(command, _)| *command).collect();
        let (envelope, results) = self.task("", &lines);
        assert_eq!(results.len(), commands.len());
        for (result, (_, text)) in results.iter().zip(commands) {
            assert_has(result, "[exit status 0]");
            assert_has(result, text);
        }
        assert_eq!([&envelope["changes"], &envelope["denied"]], [&json!([]); 2]);
        assert!(self.world.tree() == before, "the workspace has changed");
        results
    }
}
