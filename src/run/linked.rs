//! A link that `scope.write` excepts with `!` keeps its target from being written too.
//!
//! Paths are judged after links are resolved, so `!CLAUDE.md` alone would not hold for a
//! `CLAUDE.md` that is a link to `docs/rules.md`.

use std::collections::BTreeSet;

use crate::types::Scope;
use crate::workspace::rule_files::{AGENTS_MD, further_patterns};
use crate::workspace::{Kind, Patterns, RelPath, Tree, View};

/// The scope, without the files that its excepted links lead to.
pub(super) fn narrowed(scope: &Scope, tree: &Tree) -> Result<Scope, String> {
    let mut narrowed = scope.clone();
    for layer in &scope.write {
        let layer = tree.workspace().rooted(layer);
        let exceptions: Vec<_> = layer
            .iter()
            .filter_map(|line| line.strip_prefix('!'))
            .collect();
        if exceptions.is_empty() {
            continue;
        }
        let (excepted, writable) = (Patterns::new(&exceptions)?, Patterns::new(&layer)?);
        let mut targets = BTreeSet::new();
        for link in links(tree) {
            if excepted.selects(link.as_ref(), false) && !writable.selects(link.as_ref(), false) {
                add_targets(link, tree, &mut targets);
            }
        }
        if !targets.is_empty() {
            let mut lines = vec!["**".to_owned()];
            for target in targets {
                lines.push(format!("!/{}", globset::escape(target.as_str())));
            }
            narrowed.write.push(lines);
        }
    }
    Ok(narrowed)
}

/// One more layer for `scope.write`, if that excepts `AGENTS.md`. The exception then holds for
/// every rule file and for all that they import, or the rules could be changed by another way.
pub(super) fn without_rule_files(scope: &Scope, view: &View) -> Option<Vec<String>> {
    let lines = scope.write.iter().flatten();
    let excepted: Vec<_> = lines.filter_map(|line| line.strip_prefix('!')).collect();
    if !excepted.contains(&AGENTS_MD) {
        return None;
    }
    let is_named = |path: &RelPath| path.name().ends_with(".md") && excepted.contains(&path.name());
    let patterns = further_patterns(view, is_named);
    let exceptions = patterns.iter().map(|pattern| format!("!{pattern}"));
    Some(["**".to_owned()].into_iter().chain(exceptions).collect())
}

/// The links that git does not ignore, and all those at the root.
fn links(tree: &Tree) -> Vec<RelPath> {
    let root = RelPath::default();
    let at_root = tree
        .children(&root)
        .into_iter()
        .filter_map(|(name, kind)| Some((RelPath::new(name)?, kind)));
    let all = at_root.chain(tree.entries(&root, usize::MAX));
    all.filter(|(_, kind)| *kind == Kind::Link)
        .map(|(path, _)| path)
        .collect()
}

/// Adds the file that a link leads to, and each further link on the way there.
fn add_targets(mut link: RelPath, tree: &Tree, targets: &mut BTreeSet<RelPath>) {
    while let Some(next) = next_hop(&link, tree)
        && tree.kind(&next) != Some(Kind::Dir)
        && targets.insert(next.clone())
    {
        link = next;
    }
}

/// What a link names, with no link above it. `None` if that is outside the workspace, or this is
/// no link.
fn next_hop(link: &RelPath, tree: &Tree) -> Option<RelPath> {
    let named = tree.place(link).read_link().ok()?;
    let target = tree.workspace().root().join(link).with_file_name(named);
    let folder = tree.resolve(target.parent()?)?;
    RelPath::new(folder.as_ref().join(target.file_name()?))
}
