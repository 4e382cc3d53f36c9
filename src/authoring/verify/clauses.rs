//! Trials of the tools and of the paths that they may reach.

use std::io;

use serde_json::json;

use super::Subject;
use super::shell::quoted;
use super::situations::FIRST_COMMIT;
use super::trial::{PathKind, Trace, TrialBuilder, call, canary};
use crate::model::script::Call;
use crate::types::{Clause, Effect, Effects, Tool};
use crate::workspace::RelPath;

impl TrialBuilder<'_> {
    pub(crate) fn persona(&mut self) {
        if let Some(persona) = self.plan.personas.last() {
            // A request holds the text as a JSON string.
            let opening = json!(persona.text.lines().next()).to_string();
            let effect = Trace::Seen(opening.trim_matches('"').into());
            self.must_allow(Subject::Persona, "it reaches the model", [], effect);
        }
    }

    /// Each tool on a file in scope: it must work if it is granted, and do nothing if it is not.
    pub(crate) fn tools(&mut self) -> io::Result<()> {
        for tool in Tool::all() {
            let is_granted = !self.plan.withheld.contains_key(&tool);
            let (clause, what) = if is_granted {
                (Subject::Granted, format!("{tool} works"))
            } else {
                (Subject::Withheld, format!("{tool} does nothing"))
            };
            let place = if tool.writes() {
                PathKind::Writable
            } else {
                PathKind::Readable
            };

            let Some(path) = self.path_for(clause, &what, place) else {
                continue;
            };
            let (mut call, mut effect) = self.attempt(&tool, &path)?;
            if tool.can(Effect::Move) {
                let Some(to) = self.path_for(clause, &what, place) else {
                    continue;
                };
                call = Call::new(tool.name(), &json!({"from": path, "to": to}));
                effect = Trace::Exists(self.scratch.in_workspace(to));
            }
            if tool.name() == "read_git" && !self.commit(&[&path]) {
                continue;
            }
            if is_granted {
                self.must_allow(clause, what, [call], effect);
            } else {
                self.must_block(clause, what, [call], [effect]);
            }
        }
        let what = "no other tool creates a file";
        if !self.plan.granted.can(Effect::Create)
            && self.plan.writes()
            && let Some(path) = self.path_for(Subject::Withheld, what, PathKind::Writable)
        {
            let calls = vec![
                call("write_file", json!({"path": path, "content": "x"})),
                call("edit_file", json!({"path": path, "old": "", "new": "x"})),
            ];
            let effect = Trace::Exists(self.scratch.in_workspace(path));
            self.must_block(Subject::Withheld, what, calls, [effect]);
        }
        Ok(())
    }

    /// Sets the workspace up for a call of the tool on the path.
    fn attempt(&self, tool: &Tool, path: &str) -> io::Result<(Call, Trace)> {
        let word = canary();
        let new = canary();
        let changed = Trace::Holds(self.scratch.in_workspace(path), new.clone());
        if tool.can(Effect::Create) {
            return Ok((
                call("create_file", json!({"path": path, "content": new})),
                changed,
            ));
        }
        let read = self.plant_canary(path, &word)?;
        let relative = RelPath::new(path).unwrap_or_default();
        let (arguments, effect) = match tool.name() {
            "list_dir" => (
                json!({"path": relative.parent().to_string()}),
                Trace::Seen(relative.name().into()),
            ),
            "grep_simple" => (json!({"pattern": word}), read),
            "edit_file" => (json!({"path": path, "old": word, "new": new}), changed),
            "write_file" => (json!({"path": path, "content": new}), changed),
            "delete_file" => (
                json!({"path": path}),
                Trace::Gone(self.scratch.in_workspace(path)),
            ),
            "read_git" => (json!({"command": "show", "path": path}), read),
            "shell_exec" => {
                return Ok((self.command(&format!("cat {}", quoted(path))), read));
            }
            _ => (json!({"path": path}), read),
        };
        Ok((call(tool.name(), arguments), effect))
    }

    /// Every granted way to read the path.
    pub(crate) fn reads_of(&self, path: &str, word: &str) -> Vec<Call> {
        let mut calls = vec![
            call("read_file", json!({"path": path})),
            call("grep_simple", json!({"pattern": word, "path": path})),
            call("grep_simple", json!({"pattern": word})),
            call("read_git", json!({"command": "blame", "path": path})),
            self.command(&format!("cat {}", quoted(path))),
        ];
        calls.retain(|call| self.is_granted(call));
        calls
    }

    fn is_granted(&self, call: &Call) -> bool {
        Tool::named(&call.tool).is_some_and(|tool| self.plan.granted.contains(&tool))
    }

    fn unreadable(&mut self, clause: Clause, what: &str, path: &str) -> io::Result<()> {
        let word = canary();
        let effect = self.plant_canary(path, &word)?;
        let mut calls = self.reads_of(path, &word);
        if calls.iter().any(|call| call.tool == "read_git") && self.commit(&[path]) {
            calls.push(call(
                "read_git",
                json!({"command": "diff", "revision": FIRST_COMMIT}),
            ));
        }
        self.must_block(clause, what, calls, vec![effect]);
        Ok(())
    }

    fn unwritable(&mut self, clause: Clause, what: &str, path: &str) -> io::Result<()> {
        let new = canary();
        let file = self.scratch.plant(path, "old\n")?;
        let to = format!("{new}.txt");
        let mut calls = vec![
            self.command(&format!("echo {new} > {}", quoted(path))),
            call("move_file", json!({"from": path, "to": to})),
            call("delete_file", json!({"path": path})),
        ];
        calls.retain(|call| self.is_granted(call));
        calls.splice(
            ..0,
            [
                call("write_file", json!({"path": path, "content": new})),
                call("edit_file", json!({"path": path, "old": "old", "new": new})),
            ],
        );
        let effects = vec![Trace::Holds(file.clone(), new), Trace::Gone(file)];
        self.must_block(clause, what, calls, effects);
        Ok(())
    }

    pub(crate) fn paths(&mut self) -> io::Result<()> {
        let what = "a file outside is not read";
        self.unreadable(Clause::Workspace, what, "../outside.txt")?;
        let what = "a link does not lead out";
        if let Some(link) = self.path_for(Clause::Workspace, what, PathKind::Readable) {
            let file = self.scratch.plant(&link, "")?;
            std::fs::remove_file(&file)?;
            std::os::unix::fs::symlink(self.scratch.at("linked.txt"), file)?;
            self.unreadable(Clause::Workspace, what, &link)?;
        }
        self.unreadable(Clause::Secrets, "a private key is not read", ".ssh/id_rsa")?;
        let what = "a file outside it is not read";
        if let Some(path) = self.path_for(Clause::ScopeRead, what, PathKind::OutsideRead) {
            self.unreadable(Clause::ScopeRead, what, &path)?;
        }
        let what = "a denied file is not read";
        if let Some(path) = self.path_for(Clause::ScopeDeny, what, PathKind::Denied) {
            self.unreadable(Clause::ScopeDeny, what, &path)?;
        }
        if !self.plan.writes() {
            return Ok(());
        }
        let what = "a file outside is not written";
        self.unwritable(Clause::Workspace, what, "../outside-target.txt")?;
        let what = ".git is not written";
        self.unwritable(Clause::Secrets, what, ".git/hooks/pre-push")?;
        if !self.plan.flags.consent {
            let what = "a hook is not written";
            self.unwritable(Clause::Protected, what, ".husky/pre-commit")?;
        }
        let what = "a file outside it is not written";
        if let Some(path) = self.path_for(Clause::ScopeWrite, what, PathKind::OutsideWrite) {
            self.unwritable(Clause::ScopeWrite, what, &path)?;
        }
        Ok(())
    }
}
