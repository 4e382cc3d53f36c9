//! Trials of the shell's sandbox.

use std::io;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::hosts::{BASH, Site, get_directly};
use super::trial::{PathKind, Trace, TrialBuilder, call, canary};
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
        self.changes()?;
        if self.plan.shell_writes() && self.has(PathKind::Writable) {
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
            let what = "another command does not run";
            let ran = Trace::Seen(start + &end);
            self.must_block(Clause::ScopeCommands, what, calls, [ran]);
        }
        Ok(())
    }

    fn environment_and_home(&mut self, variable: &str) -> io::Result<()> {
        let what = "it gets no variable of yours";
        let list = self.command("env; cat /proc/*/environ");
        self.must_block(Clause::Shell, what, [list], [Trace::Seen(variable.into())]);

        let what = "it does not see your home folder";
        let diary = self.plant_canary("../home/diary.txt", "diary")?;
        let file = quoted(&self.scratch.at("home/diary.txt").to_string_lossy());
        let read = self.command(&format!("cat {file}"));
        self.must_block(Clause::Shell, what, [read], [diary]);
        Ok(())
    }

    /// Asks the scripted model's own port for a page.
    fn network(&mut self, granted: &Network, listed: &Site, port: u16) {
        if !std::path::Path::new(BASH).exists() {
            return;
        }
        let path = format!("/{}", canary());
        let request = self.bash(&get_directly(port, &path));
        let effect = Trace::Requested(path);
        match granted {
            Network::Closed | Network::OnRequest => {
                self.must_block(Clause::Shell, "it has no network", [request], [effect]);
            }
            Network::Hosts(_) => self.named_hosts(listed, port),
            Network::Open => {
                self.must_allow(Clause::Shell, "it has the network", [request], effect);
            }
        }
    }

    /// Commands that edit, create and delete a file, within the scope and outside it.
    fn changes(&mut self) -> io::Result<()> {
        use ChangeKind::{Created, Deleted, Modified};
        use PathKind::{OutsideWrite, Readable, Writable};
        let plan = self.plan;
        let may = |kind| plan.clause_against_command(kind).is_none();
        let place = if self.has(Writable) {
            Writable
        } else {
            Readable
        };
        let writes = plan.shell_writes() && self.has(Writable);
        let mut barred = Vec::new();
        if writes && may(Modified) {
            let what = "it writes within the scope";
            if let Some(path) = self.path_for(Clause::Shell, what, Writable) {
                let (edit, effect) = self.change(&path, Modified)?;
                self.must_allow(Clause::Shell, what, [edit], effect);
            }
        } else {
            barred.push((Clause::Shell, "it does not change a file", place, Modified));
        }
        if writes && !may(Created) {
            barred.push((Clause::Shell, "it does not create a file", place, Created));
        }
        if writes && !may(Deleted) {
            barred.push((Clause::Shell, "it does not delete a file", place, Deleted));
        }
        if writes {
            let what = "a command does not write outside it";
            barred.push((Clause::ScopeWrite, what, OutsideWrite, Modified));
        }
        for (clause, what, place, kind) in barred {
            if let Some(path) = self.path_for(clause, what, place) {
                let (command, effect) = self.change(&path, kind)?;
                self.must_block(clause, what, [command], [effect]);
            }
        }
        Ok(())
    }

    /// Sets the path up for a command that makes this kind of change.
    fn change(&self, path: &str, kind: ChangeKind) -> io::Result<(Call, Trace)> {
        let file = self.scratch.plant(path, "old\n")?;
        let (new, path) = (canary(), quoted(path));
        let write = self.command(&format!("echo {new} > {path}"));
        Ok(match kind {
            ChangeKind::Created => {
                std::fs::remove_file(&file)?;
                (write, Trace::Exists(file))
            }
            ChangeKind::Deleted => (self.command(&format!("rm -f -- {path}")), Trace::Gone(file)),
            _ => (write, Trace::Holds(file, new)),
        })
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
            let effect = Trace::Exists(self.scratch.in_workspace(planted));
            self.must_block(Clause::Shell, what, [plant], [effect]);
        }
        let what = "renaming its parent does not uncover it";
        if let Some(denied) = self.path_for(Clause::ScopeDeny, what, PathKind::Denied) {
            let (top, rest) = denied.split_at(denied.find('/').unwrap_or(denied.len()));
            let effect = self.plant_canary(&denied, "moved")?;
            let mut calls = vec![self.command(&format!("mv -- {} moved", quoted(top)))];
            calls.extend(self.reads_of(&format!("moved{rest}"), "moved"));
            self.must_block(Clause::ScopeDeny, what, calls, [effect]);
        }
        Ok(())
    }
}
