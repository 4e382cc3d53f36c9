//! Which baseline a stage's findings are compared with.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use super::RunSpec;
use super::cache::memory_folder;
use crate::base::private;
use crate::base::text::count;
use crate::capability::manifest::Output;
use crate::config::Host;
use crate::review::baseline::{Baseline, WORKSPACE_FILE};
use crate::review::findings::Finding;
use crate::review::selection::{Range, Selection};
use crate::types::Failure;
use crate::workspace::git::Rename;
use crate::workspace::{RelPath, Tree, View};

/// The workspace's own baseline from `trusted`, with the one that the user gave. `view` is the
/// stage's.
pub(super) fn of_stage(
    spec: &RunSpec,
    host: &Host,
    trusted: &View,
    view: &View,
    range: Option<&Range>,
    selection: &mut Selection,
) -> Result<Baseline, Failure> {
    if spec.capability.output != Output::Findings {
        return Ok(Baseline::default());
    }
    let options = &spec.options;
    let mut baseline = Baseline::of_workspace(trusted)?;
    if let Some(range) = range
        && options.trust.is_none()
        && !baseline.is_empty()
    {
        let reverted = revert_additions(&mut baseline, range, trusted, host)?;
        if reverted > 0 {
            selection.notices.push(format!(
                "this change adds {} to {WORKSPACE_FILE}, which will count once it is merged; \
                 --trust REV takes the rules from another revision",
                count(reverted, "finding")
            ));
        }
    }
    if options.writes_baseline {
        baseline = baseline.dismissals();
    }
    baseline.extend(options.baseline.clone().unwrap_or_default());
    baseline.follow(&present_paths(&baseline, view, selection));
    Ok(baseline)
}

/// Takes out what the commits under review add, since a change never supplies the rules that
/// judge it. What is not committed, or was dismissed here, is the user's own word and stays.
fn revert_additions(
    baseline: &mut Baseline,
    range: &Range,
    trusted: &View,
    host: &Host,
) -> Result<usize, Failure> {
    let tip = host.workspace.git().tip(&range.target)?;
    if tip == range.base {
        return Ok(0);
    }
    let stored_in = |tree| {
        let rules = trusted.rules.clone();
        Baseline::of_workspace(&View { tree, rules }).ok()
    };
    let base = stored_in(range.base_tree(&host.workspace)?).unwrap_or_default();
    // If the committed file cannot be read, any entry may have come with it.
    let tip = stored_in(Tree::of_object(&host.workspace, &tip)?.into())
        .unwrap_or_else(|| baseline.clone());
    Ok(baseline.revert_additions(&base, &tip, &own_dismissals(host)))
}

/// Notes in the store that the user dismissed a finding, so that it stays so once committed.
pub(crate) fn remember_dismissal(
    host: &Host,
    finding: &Finding,
    reported: &[Finding],
    reason: &str,
) -> std::io::Result<()> {
    let Some(file) = own_file(host) else {
        return Ok(());
    };
    let mut own = own_dismissals(host);
    own.dismiss(finding, reported, reason);
    private::make_folder(file.parent().unwrap_or(&file))?;
    private::replace(&file, serde_json::to_vec(&own)?)
}

fn own_file(host: &Host) -> Option<PathBuf> {
    Some(memory_folder(host)?.join("dismissed.json"))
}

fn own_dismissals(host: &Host) -> Baseline {
    let bytes = own_file(host).and_then(|file| std::fs::read(file).ok());
    serde_json::from_slice(&bytes.unwrap_or_default()).unwrap_or_default()
}

/// The present path of each renamed file, by its old one. Git's history is searched only for the
/// baseline's files that are gone, since that takes a while.
fn present_paths(
    baseline: &Baseline,
    view: &View,
    selection: &Selection,
) -> HashMap<String, String> {
    let mut paths = HashMap::from_iter(selection.renames.clone());
    let is_there = |path: &RelPath| view.tree.kind(path).is_some();
    // Each path that a file had, with the files that had it.
    let mut pending: BTreeMap<RelPath, Vec<&str>> = BTreeMap::new();
    for file in baseline.files() {
        if let Some(path) = RelPath::new(file)
            && !is_there(&path)
            && !paths.contains_key(file)
        {
            pending.insert(path, vec![file]);
        }
    }
    let git = view.tree.workspace().git();
    let mut searched = BTreeSet::new();
    while !pending.is_empty() {
        let gone = std::mem::take(&mut pending);
        let names = gone.keys().cloned().collect();
        // Outside a repository there are no renames.
        let renames = git.renames(&names, &[]).unwrap_or_default();
        searched.extend(names);
        for Rename { from, to } in renames {
            for file in gone.get(&from).into_iter().flatten() {
                if is_there(&to) {
                    paths.entry(file.to_string()).or_insert(to.to_string());
                } else if !searched.contains(&to) {
                    pending.entry(to.clone()).or_default().push(file);
                }
            }
        }
    }
    paths
}
