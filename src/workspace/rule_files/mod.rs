//! A repository's instructions for agents, such as `AGENTS.md`: which govern a path, and their
//! text for a model. They are read through a view, so under the same rules as any file.

mod syntax;

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;

use self::syntax::Applies;
use super::file_types::is_listed;
use super::{Barrier, Kind, Patterns, ReadError, RelPath, View};
use crate::base::text::escape_line;

/// The name that all agents know. To ask for it is to ask for the other agents' files too.
pub(crate) const AGENTS_MD: &str = "AGENTS.md";
pub(crate) const DEFAULT_NAMES: [&str; 2] = [AGENTS_MD, "CLAUDE.md"];
pub(crate) const MAX_BYTES: usize = 32 << 10;
/// Other agents' files, which are looked for in each folder if the root has no `AGENTS.md`.
const OTHER_NAMES: [&str; 4] = [
    ".claude/CLAUDE.md",
    "GEMINI.md",
    ".cursorrules",
    ".github/copilot-instructions.md",
];
/// Folders of other agents' rules, each of which may name the paths that it is for.
const RULE_FOLDERS: [&str; 3] = [".claude/rules", ".cursor/rules", ".github/instructions"];
/// How long a chain of imports may be, and how deep a folder of rules.
const MAX_DEPTH: usize = 5;

/// The rule files of a tree, and which of them one conversation has been given.
#[derive(Clone)]
pub(crate) struct RuleFiles {
    view: View,
    names: Vec<String>,
    reads_rule_folders: bool,
    has_agents_md: bool,
    max_bytes: usize,
    visited_folders: HashSet<RelPath>,
    /// The files that name paths, until one of those is touched.
    waiting: Vec<RuleForPaths>,
    /// By their resolved paths.
    given: HashSet<RelPath>,
}

#[derive(Clone)]
struct RuleForPaths {
    file: RelPath,
    /// Where its patterns start.
    folder: RelPath,
    patterns: Patterns,
}

#[derive(Default)]
pub(crate) struct Guidelines {
    /// Empty if there are none.
    pub text: String,
    pub notices: Vec<String>,
    /// Each file with its whole text.
    pub files: Vec<(RelPath, String)>,
}

impl RuleFiles {
    /// `max_bytes` is the most that is given at one time.
    pub(crate) fn new(view: View, mut names: Vec<String>, max_bytes: usize) -> RuleFiles {
        let reads_rule_folders = names.iter().any(|name| name == AGENTS_MD);
        let has_agents_md = view.text(AGENTS_MD).is_ok();
        if reads_rule_folders && !has_agents_md {
            names.extend(OTHER_NAMES.map(String::from));
        }
        RuleFiles {
            view,
            names,
            reads_rule_folders,
            has_agents_md,
            max_bytes,
            visited_folders: HashSet::new(),
            waiting: Vec::new(),
            given: HashSet::new(),
        }
    }

    /// The rules that govern these files or folders and have not been given yet, outermost first.
    pub(crate) fn take_for(&mut self, paths: &[RelPath]) -> Guidelines {
        let mut folders = BTreeSet::from([RelPath::default()]);
        for path in paths {
            folders.extend(path.folders());
            if self.view.tree.kind(path) == Some(Kind::Dir) {
                folders.insert(path.clone());
            }
        }
        let mut guidelines = Guidelines::default();
        for folder in folders {
            if self.visited_folders.insert(folder.clone()) {
                self.visit(&folder, &mut guidelines);
            }
        }
        for rule in std::mem::take(&mut self.waiting) {
            let mut below = paths.iter().filter_map(|path| path.below(&rule.folder));
            if below.any(|path| rule.patterns.selects(path.as_ref(), false)) {
                self.give(&rule.file, 0, &mut guidelines);
            } else {
                self.waiting.push(rule);
            }
        }
        guidelines.write_out(self.max_bytes);
        guidelines
    }

    fn visit(&mut self, folder: &RelPath, guidelines: &mut Guidelines) {
        for name in self.names.clone() {
            if let Some(path) = join(folder, &name) {
                self.give(&path, 0, guidelines);
            }
        }
        if !self.reads_rule_folders {
            return;
        }
        for file in in_rule_folders(&self.view, folder) {
            let Some((_, text)) = self.read(&file, guidelines) else {
                continue;
            };
            match syntax::applies(&text) {
                Applies::Always if !self.has_agents_md => self.give(&file, 0, guidelines),
                Applies::Always | Applies::OnRequest => {}
                Applies::ToPaths(patterns) => match Patterns::new(&patterns) {
                    Ok(patterns) => self.waiting.push(RuleForPaths {
                        file,
                        folder: folder.clone(),
                        patterns,
                    }),
                    Err(why) => guidelines.notices.push(format!(
                        "the rule file {file} has a bad pattern ({why}), and is left out"
                    )),
                },
            }
        }
    }

    /// Adds a file, and after it those that it imports.
    fn give(&mut self, path: &RelPath, depth: usize, guidelines: &mut Guidelines) {
        let Some((resolved, text)) = self.read(path, guidelines) else {
            return;
        };
        // `CLAUDE.md` is often a link to the `AGENTS.md` beside it, or a copy.
        let is_copy = |(other, its_text): &(RelPath, String)| {
            *its_text == text && other.parent() == path.parent()
        };
        if !self.given.insert(resolved) || guidelines.files.iter().any(is_copy) {
            return;
        }
        let imports = imported_by(&self.view, path, &text);
        if !text.trim().is_empty() {
            guidelines.files.push((path.clone(), text));
        }
        if depth < MAX_DEPTH {
            for import in imports {
                self.give(&import, depth + 1, guidelines);
            }
        }
    }

    fn read(&self, path: &RelPath, guidelines: &mut Guidelines) -> Option<(RelPath, String)> {
        self.view.tree.kind(&self.view.tree.resolve(path)?)?;
        match self.view.text(path) {
            Ok(read) => Some(read),
            Err(ReadError::Barred(barrier)) if barrier != Barrier::Private => None,
            Err(ReadError::Missing | ReadError::Folder) => None,
            Err(error) => {
                let notice = format!("the rule file {path} {error}, and is left out");
                guidelines.notices.push(notice);
                None
            }
        }
    }
}

impl Guidelines {
    /// If the files are larger than `max_bytes` together, the largest are cut.
    fn write_out(&mut self, max_bytes: usize) {
        let sizes = self.files.iter().map(|(_, text)| text.len());
        let share = share_of(max_bytes, sizes.collect());
        for (path, text) in &self.files {
            let kept = &text[..text.floor_char_boundary(share)];
            let _ = writeln!(self.text, "=== {} ===", escape_line(path.as_str()));
            // Every line has a gutter, so none can pass for a heading or for the user's words.
            for line in kept.lines() {
                let _ = writeln!(self.text, "> {line}");
            }
            if kept.len() < text.len() {
                self.text
                    .push_str("[The rest of this file is left out for its size.]\n");
                self.notices.push(format!(
                    "the model is given only the first {} of the {} bytes of {path}",
                    kept.len(),
                    text.len()
                ));
            }
        }
    }
}

/// Patterns for the other agents' rule files, and for each file that any rule file leads to by an
/// import or a link, whether or not that exists yet. `is_named` knows the remaining rule files.
pub(crate) fn further_patterns(view: &View, is_named: impl Fn(&RelPath) -> bool) -> Vec<String> {
    let others = OTHER_NAMES.iter().chain(&RULE_FOLDERS);
    let mut patterns: Vec<_> = others.map(|name| format!("**/{name}")).collect();
    patterns.extend(RULE_FOLDERS.map(|folder| format!("**/{folder}/**")));

    let root = RelPath::default();
    let mut folders = vec![root.clone()];
    for (path, kind) in view.tree.entries(&root, usize::MAX) {
        if kind == Kind::Dir {
            folders.push(path);
        }
    }
    let mut pending = Vec::new();
    for folder in &folders {
        let children = view.tree.children(folder);
        for (name, _) in &children {
            let others = OTHER_NAMES.iter().filter(|other| other.starts_with(name));
            pending.extend(others.filter_map(|other| join(folder, other)));
            pending.extend(join(folder, name).filter(&is_named));
        }
        pending.extend(in_rule_folders(view, folder));
    }
    let mut reached = BTreeSet::new();
    while let Some(path) = pending.pop() {
        let Ok((resolved, text)) = view.text(&path) else {
            continue;
        };
        reached.insert(resolved);
        for import in imported_by(view, &path, &text) {
            if view.tree.kind(&import) != Some(Kind::Dir) && reached.insert(import.clone()) {
                pending.push(import);
            }
        }
    }
    let literal = |path: &RelPath| format!("/{}", globset::escape(path.as_str()));
    let literals = reached.iter().map(literal);
    // What follows an `@` may be any word, and one that makes no pattern is no file's name.
    patterns.extend(literals.filter(|pattern| Patterns::check(pattern).is_ok()));
    patterns
}

/// An import starts at the folder of the file that holds it.
fn imported_by(view: &View, file: &RelPath, text: &str) -> Vec<RelPath> {
    let folder = file.parent();
    let imports = syntax::imports(text).into_iter();
    imports
        .filter_map(|import| view.tree.resolve(folder.as_ref().join(import)))
        .collect()
}

/// The Markdown files in one folder's [`RULE_FOLDERS`], also those that git ignores.
fn in_rule_folders(view: &View, folder: &RelPath) -> Vec<RelPath> {
    let mut files = Vec::new();
    let mut level: Vec<_> = RULE_FOLDERS
        .iter()
        .filter_map(|name| join(folder, name))
        .collect();
    for _ in 0..MAX_DEPTH {
        for path in std::mem::take(&mut level) {
            match view.locate(&path) {
                Ok((resolved, Some(Kind::Dir))) => {
                    let children = view.tree.children(&resolved);
                    level.extend(children.iter().filter_map(|(name, _)| join(&path, name)));
                }
                Ok((_, Some(_))) if is_listed(path.as_ref().extension(), "md mdc") => {
                    files.push(path);
                }
                _ => {}
            }
        }
    }
    files
}

fn join(folder: &RelPath, name: &str) -> Option<RelPath> {
    RelPath::new(folder.as_ref().join(name))
}

/// The most that one file may keep, so that all fit and the small ones stay whole.
fn share_of(mut room: usize, mut sizes: Vec<usize>) -> usize {
    sizes.sort_unstable();
    for (index, size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - index);
        if *size > share {
            return share;
        }
        room -= size;
    }
    usize::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_file_does_not_crowd_out_a_small_one() {
        assert_eq!(share_of(100, vec![500, 10, 300]), 45);
        assert_eq!(share_of(100, vec![90, 10]), usize::MAX);
    }
}
