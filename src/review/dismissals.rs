//! The known and dismissed findings that are in force for a review.

use std::collections::{BTreeSet, HashMap};

use super::baseline::{Baseline, WORKSPACE_FILE};
use super::findings::Finding;
use super::selection::{ChangeRange, Selection};
use super::{ReviewRequest, ReviewedFiles, own_memory_folder, recall, remember};

use crate::base::text::count;
use crate::state::store::Store;
use crate::types::Failure;
use crate::workspace::{RelPath, Tree, View, Workspace};

/// The file, in the folder of remembered reviews, of what the user dismissed on this machine.
const OWN_FILE: &str = "dismissed.json";

/// The workspace's own baseline, with the one that the user gave.
pub(super) fn in_force(
    request: &ReviewRequest,
    files: &ReviewedFiles,
    notices: &mut Vec<String>,
) -> Result<Baseline, Failure> {
    let mut baseline = Baseline::in_workspace(request.trusted)?;
    if let Some(range) = request.range
        && !request.trusts_a_revision
        && !baseline.is_empty()
    {
        let workspace = files.view.tree.workspace();
        let mut own = Baseline::default();
        if let Some(store) = &request.store
            && let Some(memory) = own_memory_folder(store, workspace)
        {
            match recall(&memory.join(OWN_FILE)) {
                Ok(recalled) => own = recalled,
                Err(error) => notices.push(format!("{OWN_FILE} in the store is left out: {error}")),
            }
        }
        let reverted = revert_additions(&mut baseline, range, request.trusted, &own)?;
        if reverted > 0 {
            notices.push(format!(
                "this change adds {} to {WORKSPACE_FILE}, which will count once it is merged; \
                 --trust REV takes the rules from another revision",
                count(reverted, "finding")
            ));
        }
    }
    if request.options.writes_baseline {
        baseline = baseline.dismissals();
    }
    if let Some(given) = &request.options.baseline {
        baseline.extend(given.clone());
    }
    baseline.follow(&present_paths(&baseline, &files.view, &files.selection));
    Ok(baseline)
}

/// Takes out what the commits under review add, since a change never supplies the rules that
/// judge it. What is not committed, or was dismissed here, is the user's own word and stays.
fn revert_additions(
    baseline: &mut Baseline,
    range: &ChangeRange,
    trusted: &View,
    own: &Baseline,
) -> Result<usize, Failure> {
    let workspace = trusted.tree.workspace();
    if range.tip == range.base {
        return Ok(0);
    }
    let stored_in = |tree| {
        let rules = trusted.rules.clone();
        Baseline::in_workspace(&View { tree, rules }).ok()
    };
    let base = stored_in(range.base_tree(workspace)?).unwrap_or_default();
    // If the committed file cannot be read, any entry may have come with it.
    let tip = stored_in(Tree::of_object(workspace, &range.tip)?.into())
        .unwrap_or_else(|| baseline.clone());
    Ok(baseline.revert_additions(&base, &tip, own))
}

/// Notes in the store that the user dismissed a finding, so that it stays so once committed.
pub(crate) fn remember_dismissal(
    store: &Store,
    workspace: &Workspace,
    finding: &Finding,
    reported: &[Finding],
    reason: &str,
) -> std::io::Result<()> {
    let Some(memory) = own_memory_folder(store, workspace) else {
        return Ok(());
    };
    let mut own: Baseline = recall(&memory.join(OWN_FILE))?;
    own.dismiss(finding, reported, reason);
    remember(&memory.join(OWN_FILE), &own)
}

/// The present path of each renamed file, by its old one. Git's history is searched only for the
/// baseline's files that are gone, since that takes a while.
fn present_paths(
    baseline: &Baseline,
    view: &View,
    selection: &Selection,
) -> HashMap<String, String> {
    let mut paths: HashMap<_, _> = HashMap::from_iter(selection.renames.clone());
    let is_there = |path: &RelPath| view.tree.kind(path).is_some();
    let mut gone: BTreeSet<_> = baseline.files().filter_map(RelPath::new).collect();
    gone.retain(|path| !paths.contains_key(path.as_str()) && !is_there(path));
    if gone.is_empty() {
        return paths;
    }
    // Outside a repository there are no renames.
    let git = view.tree.workspace().git();
    let renames = git.trace_renames(&gone, &[]).unwrap_or_default();
    for path in &gone {
        let mut names = renames.later_names(path).into_iter();
        if let Some(present) = names.find(|name| is_there(name)) {
            paths.insert(path.to_string(), present.to_string());
        }
    }
    paths
}
