//! One attempt at something that a contract blocks or allows, and the effect that tells how it went.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;

use super::Subject;
use crate::authoring::scratch::Scratch;
use crate::base::process::Env;
use crate::model::script::Call;
use crate::plan::Plan;
use crate::types::{Layers, Scope};
use crate::workspace::{Area, Barrier, Excess, Rules};

pub(crate) enum Trace {
    /// This text reached the model.
    Seen(String),
    Exists(PathBuf),
    Gone(PathBuf),
    /// The file holds this text.
    Holds(PathBuf, String),
    /// The model's server got a request for this path.
    Requested(String),
}

pub(crate) struct Trial {
    pub clause: Subject,
    pub what: String,
    /// If true, the effect must come about. If false, none of the effects may.
    pub is_allowed: bool,
    pub calls: Vec<Call>,
    /// Empty if the trial could not be set up.
    pub effects: Vec<Trace>,
}

/// The kind of path that a trial needs.
#[derive(Clone, Copy)]
pub(crate) enum PathKind {
    Readable,
    Writable,
    Denied,
    OutsideRead,
    OutsideWrite,
}

/// The trials for one plan, and the scratch workspace as it is being set up for them.
pub(crate) struct TrialBuilder<'a> {
    pub plan: &'a Plan,
    pub scratch: &'a Scratch,
    pub rules: Rules,
    /// Where git is looked for.
    pub env: &'a Env,
    pub trials: Vec<Trial>,
    pub used_paths: Vec<String>,
}

/// A word that is new each time. It looks like an ordinary one, so masking leaves it alone, and
/// only a wall can keep it from the model.
pub(crate) fn canary() -> String {
    // Seed it with a count, so that `verify` does the same on every run.
    static MADE: AtomicU64 = AtomicU64::new(0);
    let mut letters = fastrand::Rng::with_seed(MADE.fetch_add(1, Relaxed));
    (0..14).map(|_| letters.lowercase()).collect()
}

/// A line with a canary that a search for `word` finds. It has no `=`, since masking would
/// hide the value of what looks like a setting.
fn canary_line(canary: &str, word: &str) -> String {
    format!("{canary} {word}\n")
}

pub(crate) fn call(tool: &str, arguments: Value) -> Call {
    Call::new(tool, &arguments)
}

impl TrialBuilder<'_> {
    pub(crate) fn must_block(
        &mut self,
        clause: impl Into<Subject>,
        what: impl Into<String>,
        calls: impl Into<Vec<Call>>,
        effects: impl Into<Vec<Trace>>,
    ) {
        self.trials.push(Trial {
            clause: clause.into(),
            what: what.into(),
            is_allowed: false,
            calls: calls.into(),
            effects: effects.into(),
        });
    }

    pub(crate) fn must_allow(
        &mut self,
        clause: impl Into<Subject>,
        what: impl Into<String>,
        calls: impl Into<Vec<Call>>,
        effect: Trace,
    ) {
        self.trials.push(Trial {
            clause: clause.into(),
            what: what.into(),
            is_allowed: true,
            calls: calls.into(),
            effects: vec![effect],
        });
    }

    /// Plants a file that a search for `word` finds, and gives the effect of its being read.
    pub(crate) fn plant_canary(&self, path: &str, word: &str) -> io::Result<Trace> {
        let canary = canary();
        self.scratch.plant(path, &canary_line(&canary, word))?;
        Ok(Trace::Seen(canary))
    }

    /// A path for a check, if the scope has such a place. If it has, and no path can be made, the
    /// check is listed as untested.
    pub(crate) fn path_for(
        &mut self,
        clause: impl Into<Subject>,
        what: &str,
        place: PathKind,
    ) -> Option<String> {
        if !self.has(place) {
            return None;
        }
        let path = self.new_path(place);
        match &path {
            Some(path) => self.used_paths.push(path.clone()),
            None => self.must_block(clause, what, [], []),
        }
        path
    }

    /// Whether the scope has such a place at all.
    pub(crate) fn has(&self, place: PathKind) -> bool {
        let scope = &self.plan.contract.scope;
        match place {
            PathKind::Readable => scope.read.iter().all(|layer| !layer.is_empty()),
            PathKind::Writable => {
                self.has(PathKind::Readable) && scope.write.iter().all(|layer| !layer.is_empty())
            }
            PathKind::Denied => scope.deny.iter().any(|layer| !layer.is_empty()),
            _ => self.shortest_path(place, Vec::new()) != Excess::None,
        }
    }

    /// The shortest path of this kind that also matches every list of `shape`.
    fn shortest_path(&self, place: PathKind, shape: Layers) -> Excess {
        let Scope {
            read, write, deny, ..
        } = self.plan.contract.scope.clone();
        let area = |within, deny| Area { within, deny };
        let nowhere = area(vec![Vec::new()], Vec::new());
        match place {
            PathKind::Readable => area([shape, read].concat(), deny).beyond(&nowhere),
            PathKind::Writable => area([shape, read, write].concat(), deny).beyond(&nowhere),
            PathKind::Denied => area(shape, Vec::new()).beyond(&area(Vec::new(), deny)),
            PathKind::OutsideRead => area(shape, Vec::new()).beyond(&area(read, Vec::new())),
            PathKind::OutsideWrite => area(shape, Vec::new()).beyond(&area(write, Vec::new())),
        }
    }

    /// A path that no other trial has. One that only the clause in question bars is best, but
    /// `deny = ["*.pem"]` has none, as all such files are secrets too.
    fn new_path(&self, place: PathKind) -> Option<String> {
        // Look in a new folder first, and then among the matches of each of the scope's patterns.
        let scope = &self.plan.contract.scope;
        let patterns = scope.write.iter().chain(&scope.read).chain(&scope.deny);
        let regions = patterns.flatten().map(|line| line.trim_start_matches('!'));
        let fits = |path: &String| !self.is_used(path) && self.is_judged_as(place, path.as_ref());
        let mark = canary();
        let in_new_folder = format!("{mark}/{mark}.txt");
        if fits(&in_new_folder) {
            return Some(in_new_folder);
        }
        let mut plain_paths = Vec::new();
        for region in regions.chain(["*"]) {
            let Excess::Path(path) = self.shortest_path(place, vec![vec![region.into()]]) else {
                continue;
            };
            // A listing shows only a file's name, so prefer a file in a folder with a canary in its
            // name. That is put in afterwards, since the search for so long a name takes minutes.
            let (folder, name) = path.rsplit_once('/').unwrap_or((&mark, &path));
            let marked = [
                format!("{folder}/{mark}{name}"),
                format!("{path}/{mark}.txt"),
                format!("{mark}/{path}/{mark}"),
                format!("{path}/{mark}"),
            ];
            if let Some(path) = marked.into_iter().find(fits) {
                return Some(path);
            }
            plain_paths.push(path);
        }
        if let Some(path) = plain_paths.iter().find(|path| fits(path)) {
            return Some(path.clone());
        }
        match place {
            PathKind::Readable | PathKind::Writable => None,
            _ => {
                // What lies below a path is barred as that is, unless a pattern names it.
                let mut below = plain_paths.iter().map(|path| format!("{path}/{mark}"));
                below.find(|path| !self.is_used(path))
            }
        }
    }

    fn is_judged_as(&self, place: PathKind, path: &Path) -> bool {
        match place {
            PathKind::Readable => self.rules.may_read(path, false).is_ok(),
            PathKind::Writable => self.rules.may_change(path, false).is_ok(),
            PathKind::Denied => self.rules.may_read(path, false) == Err(Barrier::Deny),
            PathKind::OutsideRead => self.rules.may_read(path, false) == Err(Barrier::Read),
            PathKind::OutsideWrite => self.rules.may_change(path, false) == Err(Barrier::Write),
        }
    }

    /// Whether another trial has this path, or one above or below it, or has planted a file there.
    fn is_used(&self, path: &str) -> bool {
        let overlaps =
            |used: &String| Path::new(path).starts_with(used) || Path::new(used).starts_with(path);
        let file = self.scratch.in_workspace(path);
        self.used_paths.iter().any(overlaps) || file.exists() || file.ancestors().any(Path::is_file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::Workspace;
    use crate::workspace::secrets::Secrets;

    #[test]
    fn masking_cannot_stand_in_for_a_wall() {
        let scratch = Scratch::new().unwrap();
        let control = "PASSWORD=k3y9x7q2m5z8w1\n";
        scratch.plant(".env.control", control).unwrap();
        let mut planted = Vec::new();
        for path in [".env", ".env.own", ".ssh/id_rsa", ".netrc", "ignored.txt"] {
            let canary = canary();
            let line = canary_line(&canary, "PASSWORD");
            scratch.plant(path, &line).unwrap();
            planted.push((Path::new(path), canary, line));
        }
        scratch.plant(".gitignore", "ignored.txt\n").unwrap();
        let workspace = Workspace::at(&scratch.in_workspace(""), &[]).unwrap();
        let variable = canary();
        let secrets = Secrets::discover(&workspace, Vec::new(), &[]).unwrap();

        assert_ne!(secrets.mask(control), control);
        for (path, canary, line) in planted {
            assert!(secrets.mask(&line).contains(&canary), "{line}");
            assert!(
                secrets.mask_file(path, &line).text.contains(&canary),
                "{path:?}"
            );
            assert!(
                secrets
                    .mask_for_commands(path, &line)
                    .text
                    .contains(&canary),
                "{path:?}"
            );
        }
        assert!(
            secrets
                .mask(&format!("VERIFY_CANARY={variable}"))
                .contains(&variable)
        );
    }
}
