//! `yori-code import`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::new::{NewFile, SCHEMA, add_capability};
use crate::authoring;
use crate::base::text::escape_line;
use crate::capability::catalog::Catalog;
use crate::cli::context::Context;
use crate::cli::output::{eprint, print, print_json};
use crate::cli::{CommandResult, render};
use crate::document::{self, MAX_BYTES};
use crate::types::{Failure, Status};

/// A file that became a manifest.
struct Import {
    /// The manifest's path, as the user would type it.
    manifest: String,
    notes: Vec<String>,
}

/// Imports each file. One bad file does not stop the others.
pub fn import(context: &Context, files: &[PathBuf]) -> CommandResult {
    let catalog = context.catalog()?;
    let mut status = Status::Ok;
    let mut results = Vec::new();
    for file in files {
        let result = import_file(context, &catalog, file);
        if let Err(failure) = &result {
            status = status.max(failure.status);
        }
        match result {
            Ok(Import { manifest, notes }) if context.json => {
                results.push(json!({"file": file, "manifest": manifest, "notes": notes}));
            }
            Err(failure) if context.json => results.push(json!({"file": file, "error": failure})),
            Ok(Import { manifest, notes }) => {
                print(escape_line(&format!("{} → {manifest}", file.display())));
                for note in notes {
                    print(format!("  note: {}", escape_line(&note)));
                }
            }
            Err(mut failure) => {
                failure.message = format!("{} is not imported: {failure}", file.display());
                eprint(render::failure(&failure));
            }
        }
    }
    if context.json {
        print_json(&json!({"status": status, "imports": results}));
    }
    Ok(status)
}

fn import_file(context: &Context, catalog: &Catalog, file: &Path) -> Result<Import, Failure> {
    let path = context.path(file);
    if path.is_dir() {
        let hint = format!("name its files: {}", file.join("*.md").display());
        return Err(Failure::refused("it is a folder").hint(hint));
    }
    let source = document::read_source(&path, MAX_BYTES)?;
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let imported =
        authoring::import::import(&source.text, &stem, SCHEMA).map_err(Failure::refused)?;
    let manifest = NewFile {
        path: format!("{}.toml", imported.name),
        text: imported.manifest,
    };
    let mut written = add_capability(context, catalog, &imported.name, &[manifest])?;
    Ok(Import {
        manifest: written.remove(0),
        notes: imported.notes,
    })
}
