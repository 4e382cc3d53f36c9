//! The files beside a skill's `SKILL.md`: its references, templates and scripts.

use std::path::{Path, PathBuf};

use crate::base::text::count;
use crate::workspace::Kind;
use crate::workspace::secrets::is_secret_path;
use crate::workspace::walk::{Ignores, walk};

const MAX_LISTED_FILES: usize = 100;
/// The most text that is put in the prompt, for a skill that may not read files.
const MAX_INLINED_BYTES: u64 = 64 << 10;

pub(crate) struct Skill {
    /// Where the files are now.
    pub source: PathBuf,
    /// Where a run will find them, relative to the workspace.
    pub folder: String,
    /// Relative to either. Links, hidden files and secrets are not among them.
    pub files: Vec<PathBuf>,
}

impl Skill {
    pub(crate) fn at(source: &Path, folder: &Path) -> Skill {
        let keeps = |path: &Path, kind| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_left_out = name.starts_with('.')
                || ["node_modules", "__pycache__"].contains(&&*name)
                || path.as_os_str().eq_ignore_ascii_case("SKILL.md")
                || is_secret_path(path, kind == Kind::Dir);
            !is_left_out
        };
        let mut entries = walk(source, "".as_ref(), usize::MAX, Ignores::Disregard, keeps);
        entries.retain(|(_, kind)| *kind == Kind::File);
        let mut files = Vec::from_iter(entries.into_iter().map(|(path, _)| path));
        files.sort();
        let mut folder = folder.to_string_lossy().into_owned();
        if folder.is_empty() {
            folder.push('.');
        }
        Skill {
            source: source.into(),
            folder,
            files,
        }
    }

    /// The text with the folder's path in place of the variables that stand for it.
    pub(super) fn with_folder(&self, text: &str) -> String {
        text.replace("${CLAUDE_SKILL_DIR}", &self.folder)
            .replace("{baseDir}", &self.folder)
    }

    /// A rule in which each word that names one of the files does so from the workspace root, where
    /// commands start.
    pub(super) fn with_full_paths(&self, rule: &str) -> String {
        const DIVIDERS: [char; 5] = ['(', ')', ' ', ':', ','];
        let mut full = String::new();
        for piece in rule.split_inclusive(DIVIDERS) {
            let short = piece.trim_start_matches("./");
            if self
                .files
                .contains(&short.trim_end_matches(DIVIDERS).into())
            {
                full += &format!("{}/{short}", self.folder);
            } else {
                full += piece;
            }
        }
        full
    }

    /// What the model is told of the files. If it may not read them, it gets the text of those
    /// that the body names.
    pub(super) fn guide(&self, body: &str, may_read: bool, notes: &mut Vec<String>) -> String {
        let folder = &self.folder;
        let mut guide =
            format!("The paths that the skill names are relative to {folder}, which has:\n");
        for file in self.files.iter().take(MAX_LISTED_FILES) {
            guide.push_str(&format!("- {folder}/{}\n", file.display()));
        }
        if self.files.len() > MAX_LISTED_FILES {
            guide.push_str("- and more\n");
        }
        let files = count(self.files.len(), "file");
        notes.push(format!("it uses {files} in {folder}"));
        if may_read {
            return guide;
        }

        let mut room = MAX_INLINED_BYTES;
        for file in &self.files {
            let name = file.to_string_lossy();
            if !body.contains(&*name) {
                continue;
            }
            let path = self.source.join(file);
            if path.metadata().is_ok_and(|metadata| metadata.len() > room) {
                notes.push(format!(
                    "{name} does not fit in the prompt, and it lists no `Read`"
                ));
                continue;
            }
            match std::fs::read_to_string(&path) {
                Ok(text) => {
                    room = room.saturating_sub(text.len() as u64);
                    guide.push_str(&format!("\nThe text of {folder}/{name}:\n\n{text}\n"));
                    notes.push(format!(
                        "{name} is copied into the prompt, since it lists no `Read`"
                    ));
                }
                Err(error) => notes.push(format!("{name} is left out of the prompt: {error}")),
            }
        }
        guide
    }
}
