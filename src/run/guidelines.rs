//! Where a stage's `guidelines` come from.

use super::RunSpec;
use crate::capability::manifest::Input;
use crate::review::selection::{ChangeRange, STDIN, Selection};
use crate::types::Failure;
use crate::workspace::rule_files::{DEFAULT_NAMES, MAX_BYTES, RuleFiles};
use crate::workspace::{RelPath, Tree, View};

/// A change never supplies the rules that judge it: they come from `--trust`, or from its base.
/// `None` for a piped diff, since the files on disk may be its work.
pub(super) fn rule_files(
    input: &Input,
    spec: &RunSpec,
    view: &View,
    range: Option<&ChangeRange>,
    selection: &Selection,
    part_bytes: usize,
) -> Result<Option<RuleFiles>, Failure> {
    let workspace = view.tree.workspace();
    let tree = match (&spec.options.trust, range) {
        (Some(revision), _) => Tree::of_revision(workspace, revision)?.into(),
        (None, Some(range)) => range.base_tree(workspace)?,
        (None, None) if selection.has_piped_diff => return Ok(None),
        (None, None) => view.tree.clone(),
    };
    let names = match &input.names {
        Some(names) => names.iter().flatten().cloned().collect(),
        None => DEFAULT_NAMES.map(String::from).into(),
    };
    let view = View {
        tree,
        rules: view.rules.clone(),
    };
    let max_bytes = MAX_BYTES.min(part_bytes / 2);
    Ok(Some(RuleFiles::new(view, names, max_bytes)))
}

/// The paths whose rules go into the prompt: the selected files, or else the current folder.
pub(super) fn first_paths(spec: &RunSpec, view: &View, selection: &Selection) -> Vec<RelPath> {
    let files = selection.files().filter(|path| *path != STDIN);
    let mut paths: Vec<_> = files.filter_map(RelPath::new).collect();
    if paths.is_empty() {
        paths.extend(view.tree.resolve(&spec.folder));
    }
    paths
}
