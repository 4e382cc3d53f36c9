//! `yori-code validate`. It never reads the user's config, so a team gets one verdict.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::authoring::case::Case;
use crate::base::text::count;
use crate::capability::catalog::{Audit, Catalog, Origin, WORKSPACE_FOLDERS};
use crate::cli::context::Context;
use crate::cli::output::{print, print_json};
use crate::cli::{CommandResult, render, reserved};
use crate::config::Config;
use crate::document::{self, Document};
use crate::types::{Failure, Level, Status};

pub fn validate(context: &Context, paths: &[PathBuf], hook: bool) -> CommandResult {
    let mut catalog = Catalog::new(None, context.trusted_view()?, reserved());
    let audit = if hook && paths.is_empty() && !deletion_is_staged(context) {
        Audit::default()
    } else if hook || paths.is_empty() {
        catalog.audit(&[Origin::Workspace])
    } else {
        if let Some(missing) = paths
            .iter()
            .find(|path| context.trust.is_none() && !context.path(path).exists())
        {
            return Err(Failure::refused(format!(
                "{} does not exist",
                missing.display()
            )));
        }
        let (others, manifests): (Vec<_>, Vec<_>) = paths
            .iter()
            .map(|path| context.path(path))
            .partition(|path| is_config(path) || is_case(path));
        let mut audit = catalog.audit_paths(&manifests);
        audit.files += others.len();
        for path in &others {
            let case = || {
                Document::parse(document::read_source(path, document::MAX_BYTES)?)?.typed::<Case>()
            };
            audit.diagnostics.extend(
                if is_config(path) {
                    Config::load(path).err()
                } else {
                    case().err()
                }
                .unwrap_or_default(),
            );
        }
        audit
    };
    // The process is about to end, and freeing thousands of parsed files takes time.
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

fn is_config(path: &Path) -> bool {
    path.ends_with("yori-code/config.toml")
}

fn is_case(path: &Path) -> bool {
    path.parent()
        .is_some_and(|folder| folder.ends_with("capabilities/tests"))
}

/// pre-commit never names a deleted file, and deleting a parent or a persona breaks others.
fn deletion_is_staged(context: &Context) -> bool {
    let git = context.workspace.git();
    let differences = git
        .head()
        .and_then(|head| git.differences(&head, true))
        .unwrap_or_default();
    differences.iter().any(|difference| {
        difference.deleted
            && WORKSPACE_FOLDERS
                .iter()
                .any(|folder| difference.path.starts_with(folder))
    })
}
