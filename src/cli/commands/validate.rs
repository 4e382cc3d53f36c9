//! `yori-code validate`. It never reads the user's config, so a team gets one verdict.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::authoring::case::Case;
use crate::base::text::count;
use crate::capability::catalog::{Audit, Catalog, NamedPath, Origin, WORKSPACE_FOLDERS};
use crate::capability::manifest;
use crate::cli::context::Context;
use crate::cli::output::{print, print_json};
use crate::cli::{CommandResult, render, reserved};
use crate::config::Config;
use crate::document::{self, Document};
use crate::types::{Diagnostic, Failure, Level, Status};
use crate::workspace::Target;

pub fn validate(context: &Context, paths: &[PathBuf], hook: bool) -> CommandResult {
    manifest::prepare_schema();
    let mut catalog = Catalog::new(None, context.trusted_view()?, reserved());
    let audit = if hook && paths.is_empty() && !deletion_is_staged(context) {
        Audit::default()
    } else if hook || paths.is_empty() {
        catalog.audit(&[Origin::Workspace])
    } else {
        audit_named(context, &mut catalog, paths)?
    };
    // Leak the catalog: the process is about to end, and freeing thousands of files takes time.
    std::mem::forget(catalog);
    let errors = audit
        .diagnostics
        .iter()
        .filter(|fault| fault.level == Level::Error)
        .count();
    let status = if errors == 0 {
        Status::Ok
    } else {
        Status::Failed
    };
    if context.json {
        print_json(
            &json!({"status": status, "files": audit.files, "diagnostics": audit.diagnostics}),
        );
    } else {
        let verdict = if errors == 0 {
            "no errors".into()
        } else {
            count(errors, "error")
        };
        print(format!(
            "{}Checked {}: {verdict}",
            render::diagnostics(&audit.diagnostics),
            count(audit.files, "file")
        ));
    }
    Ok(status)
}

/// Checks the files and folders that the user named: manifests, personas, cases and a config.
fn audit_named(
    context: &Context,
    catalog: &mut Catalog,
    paths: &[PathBuf],
) -> Result<Audit, Failure> {
    let mut for_catalog = Vec::new();
    let mut others = Audit::default();
    for given in paths {
        let path = context.path(given);
        let is_folder = match path.metadata() {
            Ok(metadata) => metadata.is_dir(),
            // Under `--trust` the file is read from a revision, and need not be on disk.
            Err(_) if context.trust.is_some() => false,
            Err(_) => {
                return Err(Failure::refused(format!(
                    "{} does not exist",
                    given.display()
                )));
            }
        };
        let faults = if is_config(&path) {
            Config::load(&path).err()
        } else if is_case(&path) {
            read_case(&path).err()
        } else {
            for_catalog.push(NamedPath { path, is_folder });
            continue;
        };
        others.files += 1;
        others.diagnostics.extend(faults.unwrap_or_default());
    }
    let mut audit = catalog.audit_paths(&for_catalog);
    audit.files += others.files;
    audit.diagnostics.extend(others.diagnostics);
    Ok(audit)
}

fn read_case(path: &Path) -> Result<Case, Vec<Diagnostic>> {
    Document::parse(document::read_source(path, document::MAX_BYTES)?)?.typed()
}

fn is_config(path: &Path) -> bool {
    path.ends_with("yori-code/config.toml")
}

fn is_case(path: &Path) -> bool {
    path.parent()
        .is_some_and(|folder| folder.ends_with("capabilities/tests"))
}

/// Whether the commit deletes a manifest or a persona. That can break others, and pre-commit never
/// names a deleted file.
fn deletion_is_staged(context: &Context) -> bool {
    let git = context.workspace.git();
    let differences = git
        .head()
        .and_then(|head| git.differences(&head, &Target::Index))
        .unwrap_or_default();
    differences.iter().any(|difference| {
        let is_gone = difference.new.is_none() || difference.old_path.is_some();
        let path = difference.old_path.as_ref().unwrap_or(&difference.path);
        is_gone
            && WORKSPACE_FOLDERS
                .iter()
                .any(|folder| path.starts_with(folder))
    })
}
