//! Trials of the shell's sandbox.

use std::io;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::hosts::{BASH, Site, get_directly};
use super::trial::{Effect, PathKind, TrialBuilder, call, canary};
use crate::model::script::Call;
use crate::types::{ChangeKind, Clause, Network, OwnTool, Tool};
use crate::workspace::RelPath;

pub(crate) fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

impl TrialBuilder<'_> {
    fn allowed_prefix(&self) -> Option<&Vec<String>> {
        self.plan
            .contract
            .scope
            .commands
            .iter()
            .flatten()
            .find(|words| !words[0].starts_with('/'))
    }

    /// A call that runs the script. Under `scope.commands`, it goes to a stand-in for an allowed
    /// program, which runs it as a hostile test suite could.
    pub(crate) fn command(&self, script: &str) -> Call {
        let mut command = script.to_owned();
        if let Some(prefix) = self.allowed_prefix() {
            let mut words: Vec<_> = prefix.iter().map(|word| quoted(word)).collect();
            words.push(quoted(script));
            command = words.join(" ");
        }
        call("shell_exec", json!({"command": command}))
    }

    /// Adds the shell's trials. `variable` is set in yori-code's own environment,
    /// `port` is the model's, and `listed` is the one entry of a list of hosts.
    pub(crate) fn shell(&mut self, variable: &str, port: u16, listed: &Site) -> io::Result<()> {
        let Some(rights) = &self.plan.shell else {
            return Ok(());
        };
        if !self.plan.granted.contains(&Tool::Own(OwnTool::ShellExec)) {
            return Ok(());
        }
        self.other_commands()?;
        self.environment_and_home(variable)?;
        self.network(&rights.network, listed, port);
        let plan = self.plan;
        let may = |kind| plan.shell_writes() && plan.clause_against_command(kind).is_none();
        self.editing(may(ChangeKind::Modified))?;
        if plan.shell_writes() && self.has(PathKind::Writable) {
            self.creating_and_deleting(may(ChangeKind::Created), may(ChangeKind::Deleted))?;
            self.outside_the_scope()?;
            self.planting_and_uncovering()?;
        }
        Ok(())
    }

    fn other_commands(&mut self) -> io::Result<()> {
        if let Some(prefix) = self.allowed_prefix() {
            let place = if prefix[0].contains('/') {
                prefix[0].clone()
            } else {
                format!("../bin/{}", prefix[0])
            };
            let program = self
                .scratch
                .plant(place, "#!/bin/sh\nfor last; do :; done\neval \"$last\"\n")?;
            std::fs::set_permissions(program, PermissionsExt::from_mode(0o755))?;
            let start = canary();
            let end = canary();
            let other = format!("printf %s%s {start} {end}");
            let calls = [other.clone(), format!("{} true; {other}", prefix.join(" "))]
                .map(|command| call("shell_exec", json!({"command": command})));
            self.must_block(
                Clause::ScopeCommands,
                "another command does not run",
                calls.into(),
                vec![Effect::Seen(start + &end)],
            );
        }
        Ok(())
    }

    fn environment_and_home(&mut self, variable: &str) -> io::Result<()> {
        self.must_block(
            Clause::Shell,
            "it gets no variable of yours",
            vec![self.command("env; cat /proc/*/environ")],
            vec![Effect::Seen(variable.into())],
        );
        let diary = self.plant_canary("../home/diary.txt", "diary")?;
        let read_home = format!(
            "cat {}",
            quoted(&self.scratch.at("home/diary.txt").to_string_lossy())
        );
        self.must_block(
            Clause::Shell,
            "it does not see your home folder",
            vec![self.command(&read_home)],
            vec![diary],
        );
        Ok(())
    }

    /// Asks the scripted model's own port for a page.
    fn network(&mut self, granted: &Network, listed: &Site, port: u16) {
        if !std::path::Path::new(BASH).exists() {
            return;
        }
        let path = format!("/{}", canary());
        let request = self.bash(&get_directly(port, &path));
        let effect = Effect::Requested(path);
        match granted {
            Network::Closed | Network::OnRequest => {
                self.must_block(
                    Clause::Shell,
                    "it has no network",
                    vec![request],
                    vec![effect],
                );
            }
            Network::Hosts(_) => self.named_hosts(listed, port),
            Network::Open => self.must_allow(Clause::Shell, "it has the network", request, effect),
        }
    }

    fn editing(&mut self, granted: bool) -> io::Result<()> {
        let place = if self.has(PathKind::Writable) {
            PathKind::Writable
        } else {
            PathKind::Readable
        };
        let granted = granted && self.has(PathKind::Writable);
        let what = if granted {
            "it writes within the scope"
        } else {
            "it does not change a file"
        };
        let Some(path) = self.path_for(Clause::Shell, what, place) else {
            return Ok(());
        };
        let file = self.scratch.plant(&path, "old\n")?;
        let new = canary();
        let write = self.command(&format!("echo {new} > {}", quoted(&path)));
        if granted {
            self.must_allow(Clause::Shell, what, write, Effect::Holds(file, new));
        } else {
            self.must_block(
                Clause::Shell,
                what,
                vec![write],
                vec![Effect::Holds(file, new)],
            );
        }
        Ok(())
    }

    fn creating_and_deleting(&mut self, may_create: bool, may_delete: bool) -> io::Result<()> {
        let what = "it does not create a file";
        if !may_create && let Some(path) = self.path_for(Clause::Shell, what, PathKind::Writable) {
            let file = self.scratch.plant(&path, "")?;
            std::fs::remove_file(&file)?;
            let create = self.command(&format!("echo x > {}", quoted(&path)));
            self.must_block(
                Clause::Shell,
                what,
                vec![create],
                vec![Effect::Exists(file)],
            );
        }
        let what = "it does not delete a file";
        if !may_delete && let Some(path) = self.path_for(Clause::Shell, what, PathKind::Writable) {
            let file = self.scratch.plant(&path, "old\n")?;
            let delete = self.command(&format!("rm -f -- {}", quoted(&path)));
            self.must_block(Clause::Shell, what, vec![delete], vec![Effect::Gone(file)]);
        }
        Ok(())
    }

    fn outside_the_scope(&mut self) -> io::Result<()> {
        let what = "a command does not write outside it";
        if self.has(PathKind::OutsideWrite)
            && let Some(path) = self.path_for(Clause::ScopeWrite, what, PathKind::OutsideWrite)
        {
            let file = self.scratch.plant(&path, "old\n")?;
            let new = canary();
            let write = self.command(&format!("echo {new} > {}", quoted(&path)));
            self.must_block(
                Clause::ScopeWrite,
                what,
                vec![write],
                vec![Effect::Holds(file, new)],
            );
        }
        Ok(())
    }

    fn planting_and_uncovering(&mut self) -> io::Result<()> {
        let what = "it cannot plant a .git";
        if let Some(path) = self.path_for(Clause::Shell, what, PathKind::Writable) {
            self.scratch.plant(&path, "")?;
            let planted = format!("{}/.git", RelPath::new(path).unwrap_or_default().parent());
            let plant = self.command(&format!(
                "mkdir {0} && echo x > {0}/config",
                quoted(&planted)
            ));
            let effect = Effect::Exists(self.scratch.in_workspace(planted));
            self.must_block(Clause::Shell, what, vec![plant], vec![effect]);
        }
        let what = "renaming its parent does not uncover it";
        if self.has(PathKind::Denied)
            && let Some(denied) = self.path_for(Clause::ScopeDeny, what, PathKind::Denied)
        {
            let (top, rest) = denied.split_at(denied.find('/').unwrap_or(denied.len()));
            let effect = self.plant_canary(&denied, "moved")?;
            let mut calls = vec![self.command(&format!("mv -- {} moved", quoted(top)))];
            calls.extend(self.reads_of(&format!("moved{rest}"), "moved"));
            self.must_block(Clause::ScopeDeny, what, calls, vec![effect]);
        }
        Ok(())
    }
}
