//! Says when a hidden or masked file may be why something failed, so that a wall does not pass for
//! a bug in the project.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::base::text::escape_line;
use crate::draft::{Absence, Draft};
use crate::workspace::secrets::{MASK_PREFIX, holds_tool_settings, is_git_path};
use crate::workspace::{Barrier, Secrets};

const MAX_NAMED_FILES: usize = 5;

/// How a command's view of a file differs from the user's.
#[derive(Clone, Copy, PartialEq)]
enum Concealment {
    Masked,
    Hidden(Barrier),
}

struct ConcealedFile {
    path: PathBuf,
    concealment: Concealment,
}

/// What to tell of a command that failed.
pub(super) struct WallNote {
    pub for_model: String,
    pub for_user: Vec<String>,
}

/// Remembers what a stage has been told, so that each file is named once.
#[derive(Default)]
pub(super) struct WallNotes {
    named: HashSet<PathBuf>,
    has_listed: bool,
}

impl WallNotes {
    /// `text` is the command and what it printed. The files that it mentions are named. A program
    /// that misses `.env` often does not say so, and so the first failure with no such mention
    /// lists the likeliest files.
    pub(super) fn after_failure(&mut self, draft: &Draft, text: &str) -> Option<WallNote> {
        let mut suspects = suspects_in(draft);
        let shows_a_mask = text.contains(MASK_PREFIX);
        let is_mentioned = |suspect: &ConcealedFile| mentions(text, &suspect.path);
        let is_sure = suspects.iter().any(is_mentioned);
        if is_sure {
            suspects.retain(is_mentioned);
            suspects.retain(|suspect| self.named.insert(suspect.path.clone()));
        } else if std::mem::replace(&mut self.has_listed, true) {
            return None;
        } else {
            suspects
                .retain(|suspect| suspect.may_be_missed() && !self.named.contains(&suspect.path));
            suspects.sort_by_key(|suspect| {
                let is_likely = match suspect.concealment {
                    Concealment::Masked => shows_a_mask,
                    Concealment::Hidden(barrier) => barrier == Barrier::Secret,
                };
                (!is_likely, suspect.path.iter().count())
            });
        }
        if suspects.is_empty() {
            return None;
        }
        let more = match suspects.len().saturating_sub(MAX_NAMED_FILES) {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        suspects.truncate(MAX_NAMED_FILES);
        let names: Vec<_> = suspects.iter().map(ConcealedFile::name).collect();
        let names = format!("{}{more}", names.join(", "));
        let for_user = if is_sure {
            suspects.iter().map(ConcealedFile::advice).collect()
        } else {
            vec![format!(
                "a command failed, and does not get these as you have them: {names}. If it needs one, {}",
                how_to_show("FILE")
            )]
        };
        Some(WallNote {
            for_model: format!(
                "\n[Commands do not get these as the user has them: {names}. If that is why this failed, tell the user, and do not work around it.]"
            ),
            for_user,
        })
    }
}

fn suspects_in(draft: &Draft) -> Vec<ConcealedFile> {
    let mut suspects = Vec::new();
    for path in draft.masked_paths() {
        suspects.push(ConcealedFile {
            path,
            concealment: Concealment::Masked,
        });
    }
    for (path, absence) in draft.absent_below(Path::new("")) {
        // Commands have a git of their own in place of `.git`.
        if let Absence::Barred(barrier) = absence
            && !is_git_path(path)
        {
            suspects.push(ConcealedFile {
                path: path.clone(),
                concealment: Concealment::Hidden(*barrier),
            });
        }
    }
    suspects
}

/// Whether the file's name stands in the text, and not as part of a longer name.
pub(super) fn mentions(text: &str, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_in_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
    text.match_indices(&*name).any(|(start, _)| {
        let after = &text[start + name.len()..];
        !text[..start].ends_with(|c| is_in_name(c) || c == '.')
            && !after
                .strip_prefix('.')
                .unwrap_or(after)
                .starts_with(is_in_name)
    })
}

impl ConcealedFile {
    /// Whether to list it although the command's output does not mention it. A file that the scope
    /// hides is never listed, since that would tell the model its name.
    fn may_be_missed(&self) -> bool {
        match self.concealment {
            Concealment::Masked => !holds_tool_settings(&self.path),
            Concealment::Hidden(barrier) => matches!(barrier, Barrier::Secret | Barrier::Private),
        }
    }

    fn name(&self) -> String {
        let state = match self.concealment {
            Concealment::Masked => "masked",
            Concealment::Hidden(Barrier::Private) => "private",
            Concealment::Hidden(_) => "hidden",
        };
        format!("{} ({state})", shown(&self.path))
    }

    fn advice(&self) -> String {
        let path = shown(&self.path);
        match self.concealment {
            Concealment::Masked => format!(
                "{path} holds a secret, so commands get a masked copy; {}",
                how_to_show(&path)
            ),
            Concealment::Hidden(Barrier::Secret) => {
                format!("{path} is hidden as a secret; {}", how_to_show(&path))
            }
            Concealment::Hidden(Barrier::Private) => format!(
                "{path} is hidden, since git ignores it; {}",
                how_to_show(&path)
            ),
            Concealment::Hidden(barrier) => format!("commands do not get {path}, which {barrier}"),
        }
    }
}

/// What to tell the user of a path that a tool was refused, if `--allow-secret` would show it.
pub(super) fn advice_on_refusal(path: &Path, secrets: &Secrets) -> Option<String> {
    let barrier = if is_git_path(path) {
        return None;
    } else if secrets.is_hidden_secret(path, false) {
        Barrier::Secret
    } else if secrets.is_private(path) {
        Barrier::Private
    } else {
        return None;
    };
    let suspect = ConcealedFile {
        path: path.into(),
        concealment: Concealment::Hidden(barrier),
    };
    Some(suspect.advice())
}

fn shown(path: &Path) -> String {
    escape_line(&path.to_string_lossy())
}

fn how_to_show(path: &str) -> String {
    let pattern = shlex::try_quote(path).unwrap_or_default();
    format!("--allow-secret {pattern} shows it, as does `allow_secrets` in your config")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_counts_only_when_it_stands_whole() {
        for (text, expected) in [
            ("open '/w/.env': no such file", true),
            ("cannot read .env.", true),
            ("process.env is empty", false),
            ("copy .env.example", false),
            (".envrc", false),
        ] {
            assert_eq!(mentions(text, "app/.env".as_ref()), expected, "{text}");
        }
    }
}
