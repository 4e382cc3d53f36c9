//! Where a stage's `guidelines` come from.

use std::collections::BTreeSet;

use super::RunSpec;
use crate::capability::manifest::Input;
use crate::review::guidelines::{self, DEFAULT_NAMES, Guidelines, MAX_BYTES};
use crate::review::selection::{Range, STDIN, Selection};
use crate::types::Failure;
use crate::workspace::{RelPath, Tree, View};

/// The rule files that govern the selected files, or else the current folder. A change never
/// supplies the rules that judge it: they come from `--trust`, or from its base.
pub(crate) fn of_stage(
    input: &Input,
    spec: &RunSpec,
    view: &View,
    range: Option<&Range>,
    selection: &Selection,
    part_bytes: usize,
) -> Result<Guidelines, Failure> {
    let workspace = view.tree.workspace();
    let tree = match (&spec.options.trust, range) {
        (Some(revision), _) => Tree::of_revision(workspace, revision)?.into(),
        (None, Some(range)) => range.base_tree(workspace)?,
        // The files on disk may be that diff's work.
        (None, None) if selection.has_piped_diff => return Ok(Guidelines::default()),
        (None, None) => view.tree.clone(),
    };
    let mut folders = BTreeSet::new();
    for neighbours in selection
        .listings
        .chunk_by(|a, b| a.place().0 == b.place().0)
    {
        if neighbours.iter().any(|listing| listing.path != STDIN) {
            folders.extend(RelPath::new(neighbours[0].place().0));
        }
    }
    if folders.is_empty() {
        folders.extend(view.tree.resolve(&spec.folder));
    }
    let names = match &input.names {
        Some(names) => names.iter().flatten().map(String::as_str).collect(),
        None => DEFAULT_NAMES.to_vec(),
    };
    let view = View {
        tree,
        rules: view.rules.clone(),
    };
    Ok(guidelines::read(
        &view,
        &folders,
        &names,
        MAX_BYTES.min(part_bytes / 2),
    ))
}
