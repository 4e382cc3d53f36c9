//! `yori-code import`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::new::{SCHEMA, add_capability, manifest_folder};
use crate::authoring::NewFile;
use crate::authoring::import::ImportSource;
use crate::authoring::import::skill::Skill;
use crate::base::text::escape_line;
use crate::capability::catalog::{Catalog, FoundCapability, Origin};
use crate::cli::context::Context;
use crate::cli::invocation::reserved_commands;
use crate::cli::output::{eprint, note, print_json};
use crate::cli::{CommandResult, render};
use crate::document::{self, MAX_BYTES};
use crate::types::{Failure, Status};
use crate::workspace::real_path;

/// The most that is copied in with one skill.
const MAX_SKILL_FILES: usize = 500;
const MAX_SKILL_BYTES: u64 = 32 << 20;

/// Imports each file. One bad file does not stop the others.
pub(crate) fn import(context: &Context, files: &[PathBuf]) -> CommandResult {
    let catalog = context.catalog()?;
    let mut status = Status::Ok;
    let mut results = Vec::new();
    for file in files {
        match import_file(context, &catalog, file) {
            Ok((manifest, notes)) => {
                context.say(escape_line(&format!("{} → {manifest}", file.display())));
                for remark in &notes {
                    context.say(format!("  {}", note(remark)));
                }
                results.push(json!({"file": file, "manifest": manifest, "notes": notes}));
            }
            Err(mut failure) => {
                status = status.max(failure.status);
                results.push(json!({"file": file, "error": failure}));
                failure.message = format!("{} is not imported: {failure}", file.display());
                if !context.json {
                    eprint(render::failure(&failure));
                }
            }
        }
    }
    if context.json {
        print_json(&json!({"status": status, "imports": results}));
    }
    Ok(status)
}

/// Gives the manifest's path, and a note on each thing that did not carry over.
fn import_file(
    context: &Context,
    catalog: &Catalog,
    file: &Path,
) -> Result<(String, Vec<String>), Failure> {
    let mut path = context.path(file);
    if path.join("SKILL.md").is_file() {
        path.push("SKILL.md");
    } else if path.is_dir() {
        let hint = format!("name its files: {}", file.join("*.md").display());
        return Err(Failure::refused("it is a folder").hint(hint));
    }
    let markdown = document::read_source(&path, MAX_BYTES)?;
    let is_reserved = |name: &str| {
        let is_built_in = |found: FoundCapability| found.directory.origin == Origin::BuiltIn;
        reserved_commands().iter().any(|command| command == name)
            || catalog.find(name).is_ok_and(is_built_in)
    };
    let source = ImportSource::read(&markdown.text, &path, is_reserved)?;
    let name = source.name.clone();
    let mut skill = None;
    let mut copies = Vec::new();
    if source.is_skill() {
        let folder = real_path(path.parent().unwrap_or(&path));
        // A run cannot reach what lies outside the workspace, so that is copied in.
        skill = Some(match folder.strip_prefix(context.workspace.root()) {
            Ok(inside) => Skill::at(&folder, inside),
            Err(_) => {
                let place = Path::new("skills").join(&name);
                let skill = Skill::at(&folder, &manifest_folder(context).join(&place));
                copies = copies_of(&skill, &place)?;
                skill
            }
        });
    }
    let (manifest, notes) = source.import(skill.as_ref(), SCHEMA)?;
    let mut written = add_capability(context, &name, &format!("{name}.toml"), manifest, copies)?;
    Ok((written.remove(0), notes))
}

/// A skill's files, as they are to lie in `place` beside the manifests.
fn copies_of(skill: &Skill, place: &Path) -> Result<Vec<(PathBuf, NewFile)>, Failure> {
    let mut copies = Vec::new();
    let mut total_bytes = 0;
    for file in &skill.files {
        let source = skill.source.join(file);
        let unreadable =
            |error| Failure::refused(format!("cannot read {}: {error}", source.display()));
        let metadata = source.metadata().map_err(unreadable)?;
        total_bytes += metadata.len();
        if total_bytes > MAX_SKILL_BYTES || copies.len() == MAX_SKILL_FILES {
            let message = format!(
                "its folder has more than {MAX_SKILL_FILES} files or {} MiB",
                MAX_SKILL_BYTES >> 20
            );
            let hint = "put the skill in a folder of its own, or inside the workspace";
            return Err(Failure::refused(message).hint(hint));
        }
        let copy = NewFile {
            bytes: std::fs::read(&source).map_err(unreadable)?,
            is_executable: metadata.mode() & 0o100 != 0,
        };
        copies.push((place.join(file), copy));
    }
    Ok(copies)
}
