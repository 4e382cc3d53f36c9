//! Runs commands on the draft, in a sandbox that lasts for the stage. A model's command and a
//! stage's take the same road.

mod hints;
mod setup;

use std::fmt::Write;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::json;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use self::setup::{ShellSession, ShellSetup};
use super::tools::ToolOutput;
use super::walls::WallNotes;
use super::{Files, Refusal};
use crate::base::text::without_colours;
use crate::config::Host;
use crate::draft::{Draft, Judge, NO_OLD_CONTENT, Objection, PutBack};
use crate::plan::{Plan, ShellRights};
use crate::sandbox::{Ending, SandboxCommand};
use crate::types::{ChangeKind, Clause, CommandExit, Failure, PassId};
use crate::workspace::{Kind, View};

pub(super) const TOOL: &str = "shell_exec";
/// Of the changes of one command that were put back, only so many are named.
const MAX_LISTED_CHANGES: usize = 50;

pub(crate) struct Shell {
    setup: Arc<ShellSetup>,
    session: Arc<Mutex<Option<ShellSession>>>,
    was_used: AtomicBool,
    wall_notes: Mutex<WallNotes>,
}

pub(crate) struct ShellCommand {
    /// The program and its arguments.
    pub words: Vec<String>,
    pub time_limit: Duration,
    pub max_output_bytes: usize,
    /// A manifest defines it as a tool, so `scope.commands` does not bind it.
    pub is_manifests_tool: bool,
}

#[derive(Clone)]
pub(crate) struct JudgedCommand {
    pub output: String,
    /// The middle of the output is left out, for its size.
    pub is_cut: bool,
    pub ending: Ending,
    /// Lines that tell of the hosts that it was refused, the changes that were put back, and the
    /// hidden files that it may have missed.
    pub remarks: String,
    /// A file that it changed or removed was put back. It may have succeeded only by that change.
    pub lost_edits: bool,
}

impl JudgedCommand {
    /// What the command printed, with how it ended on the last line.
    pub(crate) fn into_text(self) -> String {
        let mut text = format!("{}{}\n[{}", self.output, self.remarks, self.ending);
        if self.ending.was_killed() {
            text.push_str("; its changes were put back");
        }
        text + "]"
    }

    pub(super) fn into_output(self) -> ToolOutput {
        let exit = match self.ending {
            Ending::Exited(status) => status.into(),
            _ => CommandExit::Killed,
        };
        ToolOutput {
            exit: Some(exit),
            ..self.into_text().into()
        }
    }
}

impl Shell {
    pub(super) fn new(
        host: &Host,
        plan: &Plan,
        rights: &ShellRights,
        view: &View,
        opened: &[View],
    ) -> Result<Shell, Failure> {
        Ok(Shell {
            setup: ShellSetup::new(host, plan, rights, view, opened)?.into(),
            session: Arc::default(),
            was_used: AtomicBool::new(false),
            wall_notes: Mutex::default(),
        })
    }

    /// The program that reads a command line: bash, since models write for it, or else `sh`.
    pub(super) fn interpreter(&self) -> String {
        self.setup.interpreter.clone()
    }

    /// Starts the sandbox in the background, so that the first command need not wait for it. If
    /// that fails, the command's own try will tell why. The items of a fan-out keep the machine busy
    /// anyway, and many run no command.
    pub(super) fn start_early(&self, files: Arc<Files>) {
        if files.draft().is_ok_and(|draft| !draft.is_child())
            && let Ok(mut slot) = self.session.clone().try_lock_owned()
        {
            let setup = self.setup.clone();
            tokio::spawn(async move { *slot = setup.start(&files).await.ok() });
        }
    }

    /// Runs a command, and then judges what it has changed. The caller must have the turn to write.
    pub(super) async fn run(
        &self,
        files: &Arc<Files>,
        pass: &PassId,
        command: ShellCommand,
        abandoned: &CancellationToken,
    ) -> Result<JudgedCommand, Refusal> {
        if let Some(allowed) = &files.plan.contract.scope.commands
            && !command.is_manifests_tool
        {
            check_start(&command.words, allowed)?;
        }
        let mut slot = self.session.lock().await;
        let mut remarks = String::new();
        if !self.was_used.swap(true, Relaxed) && files.draft()?.lacks_earlier_builds() {
            remarks.push_str(
                "\n[What the earlier run's commands wrote where git ignores is not here.]",
            );
        }
        if slot
            .as_ref()
            .is_some_and(|session| !session.sandbox.is_running())
        {
            remarks.push_str(
                "\n[The sandbox was started anew, so what ran in the background has ended.]",
            );
            slot.take().expect("it was just seen").sandbox.stop().await;
        }
        let session = match &mut *slot {
            Some(session) => session,
            None => slot.insert(self.setup.start(files).await.map_err(cannot_run)?),
        };
        session
            .prepare_draft(files, abandoned)
            .await
            .map_err(cannot_run)?;
        let line = command.words.join(" ");
        let job = SandboxCommand {
            words: command.words,
            folder: session.places.workspace.clone(),
            time_limit: Some(command.time_limit),
            max_output_bytes: command.max_output_bytes,
        };
        let finished = session
            .sandbox
            .run(job, abandoned)
            .await
            .map_err(cannot_run)?;
        for refused in finished.refused_hosts {
            let told = files
                .reporter
                .refused_host(pass, TOOL, Clause::ScopeNetwork, refused);
            let _ = write!(remarks, "\n[{told}]");
        }
        let mut lost_edits = false;
        if finished.ending.was_killed() {
            // The command may have been killed in the middle of writing a file.
            let judge =
                |_: &Path, _, _| Err(Objection::new(None, "was changed by a killed command"));
            files
                .off_thread(move |files| look(files, |draft| draft.judge_changes(&judge)))
                .await?;
        } else {
            let put_back = judge_with(files, Draft::judge_changes).await?;
            lost_edits = put_back
                .iter()
                .any(|change| change.change != ChangeKind::Created);
            remarks += &report_put_back(files, pass, put_back);
        }
        if finished.output.contains(NO_OLD_CONTENT) {
            remarks.push_str(
                "\n[Nothing is corrupt: this git is a throwaway, with no old content. \
                 read_git, if you have it, shows old files and changes.]",
            );
        } else if matches!(finished.ending, Ending::Exited(status) if !status.success()) {
            let text = format!("{line}\n{}", finished.output);
            for hint in hints::after_failure(&self.setup, files, &text) {
                let _ = write!(remarks, "\n[For the user: {hint}.]");
                files.reporter.notice(hint);
            }
            if let Some(hint) = hints::for_real_path(files, &session.places.workspace, &text) {
                let _ = write!(remarks, "\n[On this machine, {hint}.]");
                files.reporter.notice(hint);
            } else if let Some(note) = self
                .wall_notes
                .lock()
                .await
                .after_failure(files.draft()?, &text)
            {
                remarks += &note.for_model;
                for notice in note.for_user {
                    files.reporter.notice(notice);
                }
            }
        }
        Ok(JudgedCommand {
            output: without_colours(&finished.output).trim_end().into(),
            is_cut: finished.is_cut,
            ending: finished.ending,
            remarks,
            lost_edits,
        })
    }

    /// Judges what processes in the background have changed, so that it does not become part of
    /// a file tool's change. Gives what to tell the model.
    pub(super) async fn catch_up(
        &self,
        files: &Arc<Files>,
        pass: &PassId,
    ) -> Result<String, Refusal> {
        if !self.was_used.load(Relaxed) {
            return Ok(String::new());
        }
        let put_back = judge_with(files, Draft::judge_changes).await?;
        Ok(report_put_back(files, pass, put_back))
    }

    /// Ends all that runs in the sandbox, and tells whether any command was to run in it.
    pub(super) async fn stop(&self) -> bool {
        if let Some(session) = self.session.lock().await.take() {
            session.sandbox.stop().await;
        }
        self.was_used.load(Relaxed)
    }
}

/// The last look at what a stage's commands have changed. Its sandboxes must have stopped.
pub(super) async fn judge_last_changes(files: &Arc<Files>, pass: &PassId) -> Result<(), Refusal> {
    let put_back = judge_with(files, Draft::judge_last_changes).await?;
    report_put_back(files, pass, put_back);
    Ok(())
}

async fn judge_with(
    files: &Arc<Files>,
    judging: fn(&Draft, Judge) -> io::Result<Vec<PutBack>>,
) -> Result<Vec<PutBack>, Refusal> {
    let work = move |files: &Files| {
        let judge = |path: &Path, change, kind: Kind| files.judge(path, change, kind);
        look(files, |draft| judging(draft, &judge))
    };
    files.off_thread(work).await
}

fn look(
    files: &Files,
    judging: impl FnOnce(&Draft) -> io::Result<Vec<PutBack>>,
) -> Result<Vec<PutBack>, Refusal> {
    judging(files.draft()?).map_err(|error| {
        let message = format!("the command's changes cannot be judged: {error}");
        files.reporter.lose_draft(message)
    })
}

/// Records each change that was put back as the call that it amounts to, and gives what to tell
/// the model.
fn report_put_back(files: &Files, pass: &PassId, changes: Vec<PutBack>) -> String {
    let unlisted = changes.len().saturating_sub(MAX_LISTED_CHANGES);
    let mut told = String::new();
    for PutBack {
        path,
        change,
        objection,
    } in changes.into_iter().take(MAX_LISTED_CHANGES)
    {
        let tool = match change {
            ChangeKind::Created => "create_file",
            ChangeKind::Modified => "edit_file",
            ChangeKind::Deleted => "delete_file",
        };
        let path = path.to_string_lossy();
        let refusal = Refusal::objected(&path, objection);
        // The user sees a denial among the run's denials, and would not learn of this.
        if let Refusal::Failed(why) = &refusal
            && told.is_empty()
        {
            files
                .reporter
                .notice(format!("a command's change was put back: {why}"));
        }
        let arguments = json!({"path": path, "by": TOOL});
        let called = files
            .reporter
            .finish(pass, tool, &arguments, Clause::Shell, Err(refusal));
        let _ = write!(told, "\n[Put back. {}]", called.result.text);
    }
    if unlisted > 0 {
        let _ = write!(told, "\n[Put back: {unlisted} more changes.]");
    }
    told
}

/// `allowed` holds the starts that `scope.commands` permits.
fn check_start(words: &[String], allowed: &[Vec<String>]) -> Result<(), Refusal> {
    if allowed.iter().any(|prefix| words.starts_with(prefix)) {
        return Ok(());
    }
    let allowed: Vec<_> = allowed.iter().map(|prefix| prefix.join(" ")).collect();
    Err(Refusal::Denied {
        clause: Clause::ScopeCommands,
        why: format!("only commands that start with one of {allowed:?} may run"),
    })
}

fn cannot_run(error: io::Error) -> Refusal {
    Refusal::Failed(format!("The command cannot run: {error}."))
}
