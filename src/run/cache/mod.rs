//! A stage's cache: which of its files need no model, since an earlier pass still holds.

mod key;
mod lookups;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::Value;

use self::lookups::Lookups;
use super::scheduler::PassResult;
use super::stage::{PlannedPass, Stage};
use crate::base::text::sha256;
use crate::capability::manifest::Output;
use crate::config::{Engine, Host};
use crate::plan::Plan;
use crate::review::cache::{self, Entry, Folder, Reviewed};
use crate::review::findings::note_on;
use crate::review::selection::Part;
use crate::types::{Effects, Failure, Status, StepReport, Tool, Usage};
use crate::workspace::{MAX_FILE_BYTES, real_path, repository_root};

/// Where this workspace's reviews are remembered. Inside a repository they are not, since a commit
/// could then bring its own verdict.
pub(crate) fn memory_folder(host: &Host) -> Option<PathBuf> {
    let folder = real_path(&host.store().ok()?.folder().join("reviews"));
    let root = host.workspace.root();
    if folder.starts_with(repository_root(root).unwrap_or(root)) {
        return None;
    }
    Some(folder)
}

/// Where a stage's passes are kept. Only a review's are, and not if they are scripted or could do
/// more than read the workspace.
fn passes_folder(stage: &Stage, host: &Host) -> Option<PathBuf> {
    let is_own_reader = |tool: &Tool| tool.only_reads() && Tool::all().any(|own| own == *tool);
    let is_repeatable = |plan: &&Arc<Plan>| {
        !matches!(plan.engine, Engine::Replay(_)) && plan.granted.iter().all(is_own_reader)
    };
    if stage.capability.output != Output::Findings
        || stage.selection.parts.is_empty()
        || !stage.plans().iter().all(is_repeatable)
    {
        return None;
    }
    Some(memory_folder(host)?.join("passes"))
}

pub(crate) struct Cache {
    batch: String,
    /// A hash of each unit's identity and of its text. A unit is a file, or a part that holds none.
    units: BTreeMap<String, Unit>,
    /// A hash of all units.
    selection: String,
    commits: BTreeSet<String>,
    setups: Vec<Setup>,
    /// What the model is told of the open findings in each unchanged file that it is sent again.
    pub still_open: BTreeMap<String, String>,
    /// Whether an answer is complete, beyond meeting its schema.
    is_complete: fn(&Value) -> bool,
}

struct Unit {
    identity: String,
    text: String,
    /// Its number, if it is a part. Otherwise 0.
    part: usize,
}

/// One assignment on one backend.
struct Setup {
    assignment: usize,
    plan: Arc<Plan>,
    folder: Folder,
    /// The units that its steps apply to.
    covered: HashSet<String>,
    /// Those of them whose last pass still holds.
    settled: HashSet<String>,
    entries: Vec<Entry>,
    /// For each entry, the units for which it is the newest.
    newest_for: Vec<BTreeSet<String>>,
}

/// The name of the unit that is a part with no files.
pub(crate) fn unit_of_part(number: usize) -> String {
    format!("<part {number}>")
}

impl Cache {
    /// Whether an earlier run has kept a pass for any of the stage's steps and backends.
    pub(crate) fn has_passes(stage: &Stage, host: &Host) -> Result<bool, Failure> {
        let Some(root) = passes_folder(stage, host) else {
            return Ok(false);
        };
        for assignment in &stage.assignments {
            for plan in &assignment.plans {
                if root.join(key::of(stage, assignment, plan, host)?).exists() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// `None` if the stage's passes cannot be kept.
    pub(crate) fn open(
        stage: &Stage,
        host: &Host,
        is_complete: fn(&Value) -> bool,
    ) -> Result<Option<Cache>, Failure> {
        let Some(root) = passes_folder(stage, host) else {
            return Ok(None);
        };
        cache::sweep(&root);
        let units = units_of(stage);
        let mut setups = Vec::new();
        for (index, assignment) in stage.assignments.iter().enumerate() {
            let names = units.keys().filter(|name| assignment.applies_to(name));
            let covered: HashSet<_> = names.cloned().collect();
            for plan in &assignment.plans {
                setups.push(Setup {
                    assignment: index,
                    plan: plan.clone(),
                    folder: Folder(root.join(key::of(stage, assignment, plan, host)?)),
                    covered: covered.clone(),
                    settled: HashSet::new(),
                    entries: Vec::new(),
                    newest_for: Vec::new(),
                });
            }
        }
        let identities: String = units.values().map(|unit| unit.identity.as_str()).collect();
        Ok(Some(Cache {
            batch: cache::new_batch(),
            selection: sha256(identities),
            units,
            commits: stage.selection.commits.iter().map(sha256).collect(),
            setups,
            still_open: BTreeMap::new(),
            is_complete,
        }))
    }

    /// Finds out which earlier passes still hold.
    pub(crate) fn load(&mut self, stage: &Stage, host: &Host) {
        let mut setups = std::mem::take(&mut self.setups);
        for setup in &mut setups {
            (setup.entries, setup.newest_for) = setup.folder.load().into_iter().unzip();
            setup.settled = self.settled_units(setup, stage, host);
        }
        // In a chain each step builds on those before it, so a file goes through all or none.
        if stage.is_chain {
            let mut due = HashSet::new();
            for setup in &setups {
                due.extend(setup.covered.difference(&setup.settled).cloned());
            }
            for setup in &mut setups {
                setup.settled.retain(|unit| !due.contains(unit));
            }
        }
        self.setups = setups;
        self.still_open = self.notes_on_open_findings(stage);
    }

    /// Without these notes, a finding whose cause lies in a file that is not sent would pass for fixed.
    fn notes_on_open_findings(&self, stage: &Stage) -> BTreeMap<String, String> {
        let mut notes: BTreeMap<String, String> = BTreeMap::new();
        for setup in &self.setups {
            for (entry, newest_for) in setup.entries.iter().zip(&setup.newest_for) {
                let is_sent_again = |file: &String| {
                    newest_for.contains(file)
                        && !setup.settled.contains(file)
                        && self.units.get(file).map(|unit| &unit.text) == entry.texts.get(file)
                };
                if !newest_for.iter().any(is_sent_again) {
                    continue;
                }
                for finding in stage.open_findings_in(&entry.answer) {
                    if is_sent_again(&finding.file) {
                        let note =
                            note_on(&finding.file, finding.line, &finding.title, &finding.detail);
                        notes.entry(finding.file).or_default().push_str(&note);
                    }
                }
            }
        }
        notes
    }

    fn settled_units(&self, setup: &Setup, stage: &Stage, host: &Host) -> HashSet<String> {
        let mut lookups = Lookups::new(stage, &setup.covered);
        let mut pieces: HashMap<&String, usize> = HashMap::new();
        let mut settled = HashSet::new();
        for (entry, newest_for) in setup.entries.iter().zip(&setup.newest_for) {
            let mut unchanged: Vec<_> = newest_for.iter().collect();
            unchanged.retain(|name| {
                setup.covered.contains(*name)
                    && self.units[*name].identity == entry.files[*name].identity
            });
            if entry.selection != self.selection && !unchanged.is_empty() {
                // Any change may have mended an open finding. One outside the pass's files could
                // have come from each of them.
                let open = stage.open_findings_in(&entry.answer).into_iter();
                let open: BTreeSet<_> = open.map(|finding| finding.file).collect();
                if open.iter().any(|file| !entry.files.contains_key(file)) {
                    continue;
                }
                unchanged.retain(|name| !open.contains(*name));
            }
            if unchanged.is_empty()
                || !self.has_same_surroundings(entry, setup, stage)
                || !lookups.show_the_same(&entry.lookups, &setup.plan, host)
            {
                continue;
            }
            for name in unchanged {
                let found = pieces.entry(name).or_default();
                *found += 1;
                if *found == entry.files[name].pieces {
                    settled.insert(name.clone());
                }
            }
        }
        settled
    }

    /// Whether the commit messages that a pass saw still stand, and each file that it saw is
    /// unchanged or is under review now. A later commit may add its own message.
    fn has_same_surroundings(&self, entry: &Entry, setup: &Setup, stage: &Stage) -> bool {
        let is_accounted_for = |(file, text): (&String, &String)| {
            let present = stage.selection.renames.get(file).unwrap_or(file);
            setup.covered.contains(present) || text_hash(stage, file) == *text
        };
        entry.commits.is_subset(&self.commits) && entry.texts.iter().all(is_accounted_for)
    }

    fn setup(&self, assignment: usize, plan: &Arc<Plan>) -> &Setup {
        let mut setups = self.setups.iter();
        setups
            .find(|setup| setup.assignment == assignment && Arc::ptr_eq(&setup.plan, plan))
            .expect("each assignment has a set-up for each of its plans")
    }

    pub(crate) fn holds(&self, assignment: usize, plan: &Arc<Plan>, unit: &str) -> bool {
        self.setup(assignment, plan).settled.contains(unit)
    }

    /// The files that are settled for every step and backend that applies to them.
    pub(crate) fn settled_files(&self, stage: &Stage) -> Vec<String> {
        let mut files = Vec::new();
        for listing in &stage.selection.listings {
            let path = &listing.path;
            let mut setups = self
                .setups
                .iter()
                .filter(|setup| setup.covered.contains(path))
                .peekable();
            if setups.peek().is_some() && setups.all(|setup| setup.settled.contains(path)) {
                files.push(path.clone());
            }
        }
        files
    }

    /// The earlier passes, each without its findings in files that are reviewed anew.
    pub(crate) fn results(&self, stage: &Stage) -> Vec<PassResult> {
        let mut results = Vec::new();
        for setup in &self.setups {
            for (entry, newest_for) in setup.entries.iter().zip(&setup.newest_for) {
                let counts = |unit: &str| newest_for.contains(unit) && setup.settled.contains(unit);
                let Some(unit) = newest_for.iter().find(|unit| counts(unit)) else {
                    continue;
                };
                let mut answer = entry.answer.clone();
                if let Some(Value::Array(claims)) = answer.get_mut("findings") {
                    claims.retain(|claim| {
                        let file = claim["file"].as_str().unwrap_or_default();
                        counts(file) || !entry.files.contains_key(file)
                    });
                }
                let name = &stage.assignments[setup.assignment].name;
                results.push(PassResult {
                    id: stage.pass_id(name, None, &setup.plan),
                    plan: setup.plan.clone(),
                    steps: entry.steps.clone(),
                    report: StepReport {
                        name: name.clone(),
                        part: self.units[unit].part + 1,
                        stage: stage.name(),
                        backend: setup.plan.backend.clone(),
                        model: entry.model.clone(),
                        status: Status::Ok,
                        cached: true,
                        usage: Usage::default(),
                        error: None,
                    },
                    answer: Some(answer),
                    calls: Vec::new(),
                });
            }
        }
        results
    }

    /// Keeps a pass, if it finished.
    pub(crate) fn save(
        &self,
        stage: &Stage,
        pass: &PlannedPass,
        result: &PassResult,
    ) -> io::Result<()> {
        // A pass that ran out of budget may still have an answer.
        let mut answer = match &result.answer {
            Some(answer) if result.report.status == Status::Ok && (self.is_complete)(answer) => {
                answer.clone()
            }
            _ => return Ok(()),
        };
        let setup = self.setup(pass.assignment, &pass.plan);
        let mut files = BTreeMap::new();
        let mut texts = BTreeMap::new();
        for (name, pieces) in units_in(&pass.part, pass.number) {
            let unit = &self.units[&name];
            texts.insert(name.clone(), unit.text.clone());
            let identity = unit.identity.clone();
            files.insert(name, Reviewed { identity, pieces });
        }
        // The pass may have trusted that a file which it was told of is there.
        for name in stage.other_files(&pass.part).0 {
            texts.insert(name.into(), self.units[name].text.clone());
        }
        if let Some(Value::Array(claims)) = answer.get_mut("findings") {
            for claim in claims {
                let file = stage.canonical(claim["file"].as_str().unwrap_or_default());
                claim["file"] = file.clone().into();
                texts
                    .entry(file)
                    .or_insert_with_key(|file| text_hash(stage, file));
            }
        }
        let lookups = Lookups::new(stage, &setup.covered);
        let entry = Entry {
            batch: self.batch.clone(),
            selection: self.selection.clone(),
            commits: self.commits.clone(),
            files,
            texts,
            lookups: result.calls.iter().map(|call| lookups.of(call)).collect(),
            steps: result.steps.clone(),
            model: result.report.model.clone(),
            answer,
        };
        setup.folder.save(&entry, pass.number)
    }
}

/// The units of a part, each with the number of pieces that it was cut into.
fn units_in(part: &Part, number: usize) -> Vec<(String, usize)> {
    let units: Vec<_> = part
        .piece_counts()
        .map(|(path, pieces)| (path.into(), pieces))
        .collect();
    if units.is_empty() {
        return vec![(unit_of_part(number), 1)];
    }
    units
}

fn units_of(stage: &Stage) -> BTreeMap<String, Unit> {
    let selection = &stage.selection;
    // A change shows only some lines, but the model may have read the others.
    let files = selection.listings.par_iter().map(|listing| {
        let text = text_hash(stage, &listing.path);
        let dismissed = stage.dismissed.get(&listing.path);
        let identity = sha256(format!("{} {text} {dismissed:?}", listing.identity()));
        (
            listing.path.clone(),
            Unit {
                identity,
                text,
                part: 0,
            },
        )
    });
    let mut units: BTreeMap<_, _> = files.collect();
    if units.is_empty() {
        for (number, part) in selection.parts.iter().enumerate() {
            let unit = Unit {
                identity: sha256(stage.material(part)),
                text: String::new(),
                part: number,
            };
            units.insert(unit_of_part(number), unit);
        }
    }
    units
}

/// Empty for a file that is missing or may not be read.
fn text_hash(stage: &Stage, file: &str) -> String {
    if let Some(text) = stage.selection.sources.get(file) {
        return sha256(text);
    }
    let read = stage.view.bytes(file, MAX_FILE_BYTES);
    read.map(|(_, bytes)| sha256(bytes)).unwrap_or_default()
}
