//! `yori-code import`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::new::{SCHEMA, add_capability};
use crate::authoring;
use crate::base::text::escape_line;
use crate::capability::catalog::Catalog;
use crate::cli::context::Context;
use crate::cli::output::{eprint, print, print_json};
use crate::cli::{CommandResult, render};
use crate::document::{self, MAX_BYTES};
use crate::types::{Failure, Status};

/// One bad file does not stop the others.
pub fn import(context: &Context, files: &[PathBuf]) -> CommandResult {
    let (catalog, mut status, mut results) = (context.catalog()?, Status::Ok, Vec::new());
    for file in files {
        let imported = one(context, &catalog, file);
        status = status.max(
            imported
                .as_ref()
                .err()
                .map_or(Status::Ok, |failure| failure.status),
        );
        match imported {
            Ok((manifest, notes)) if context.json => {
                results.push(json!({"file": file, "manifest": manifest, "notes": notes}));
            }
            Err(failure) if context.json => results.push(json!({"file": file, "error": failure})),
            Ok((manifest, notes)) => {
                print(escape_line(&format!("{} → {manifest}", file.display())));
                notes
                    .iter()
                    .for_each(|note| print(format!("  note: {}", escape_line(note))));
            }
            Err(failure) => eprint(render::failure(&Failure {
                message: format!("{} is not imported: {failure}", file.display()),
                ..failure
            })),
        }
    }
    if context.json {
        print_json(&json!({"status": status, "imports": results}));
    }
    Ok(status)
}

fn one(
    context: &Context,
    catalog: &Catalog,
    file: &Path,
) -> Result<(String, Vec<String>), Failure> {
    if context.path(file).is_dir() {
        return Err(Failure::refused("it is a folder")
            .hint(format!("name its files: {}", file.join("*.md").display())));
    }
    let source = document::read_source(&context.path(file), MAX_BYTES);
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let imported =
        authoring::import::import(&source?.text, &stem, SCHEMA).map_err(Failure::refused)?;
    let mut written = add_capability(
        context,
        catalog,
        &imported.name,
        &[(format!("{}.toml", imported.name), imported.manifest)],
    )?;
    Ok((written.remove(0), imported.notes))
}
