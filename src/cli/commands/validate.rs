//! `yori-code validate`. It never reads the user's config, so a team gets one verdict.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::authoring::case::Case;
use crate::authoring::pack;
use crate::base::text::{count, escape_line};
use crate::capability::catalog::{Audit, Catalog, Origin, WORKSPACE_FOLDERS};
use crate::capability::grants::{self, Widened};
use crate::cli::args::ValidateArgs;
use crate::cli::context::Context;
use crate::cli::output::{YELLOW, paint, print, print_json};
use crate::cli::{CommandResult, render, reserved, verdict};
use crate::config::{Config, Policy, WORKSPACE_POLICY};
use crate::document::{self, Document};
use crate::types::{Failure, Level};
use crate::workspace::{Kind, Target, Tree};

pub(crate) fn validate(context: &Context, args: &ValidateArgs) -> CommandResult {
    let (paths, against, hook) = (&args.paths, args.against.as_deref(), args.hook);
    let mut view = context.trusted_view()?;
    if args.staged {
        view.tree = Tree::of_index(&context.workspace)?.with_submodules().into();
    }
    let mut catalog = Catalog::new(None, view, reserved());
    catalog.check_folders()?;
    let is_idle_hook = hook && paths.is_empty() && !unnamed_change_is_staged(context);
    let audit = if is_idle_hook {
        Audit::default()
    } else if hook || paths.is_empty() {
        let mut audit = catalog.audit(&[Origin::Workspace]);
        audit
            .diagnostics
            .extend(pack::faults(catalog.trusted_view()));
        let policy = Policy::read(catalog.trusted_view(), WORKSPACE_POLICY);
        audit.diagnostics.extend(policy.err().unwrap_or_default());
        audit
    } else {
        audit_named(context, &mut catalog, paths)?
    };
    if against.is_some()
        && let Some(folder) = catalog.foreign_folder()
    {
        let message = format!(
            "--against compares the workspace's own manifests, and those in {} are not",
            folder.display()
        );
        return Err(Failure::refused(message).hint("name their project with -C DIR"));
    }
    let widened = match against {
        Some(revision) if !is_idle_hook => widened_since(revision, &catalog, context)?,
        _ => Vec::new(),
    };
    let errors = audit
        .diagnostics
        .iter()
        .filter(|fault| fault.level == Level::Error)
        .count();
    let status = verdict(errors == 0 && widened.is_empty());
    if context.json {
        let mut report =
            json!({"status": status, "files": audit.files, "diagnostics": audit.diagnostics});
        if against.is_some() {
            report["widened"] = json!(widened);
        }
        print_json(&report);
        return Ok(status);
    }
    let mut summary = if errors == 0 {
        "no errors".into()
    } else {
        count(errors, "error")
    };
    if let Some(revision) = against {
        let grants = match widened.iter().map(|one| one.grants.len()).sum() {
            0 => "no new grants".into(),
            grants => count(grants, "new grant"),
        };
        summary = format!("{summary}, and {grants} since {}", escape_line(revision));
    }
    print(format!(
        "{}{}Checked {}: {summary}",
        render::diagnostics(&audit.diagnostics),
        widened.iter().map(widened_in_words).collect::<String>(),
        count(audit.files, "file")
    ));
    Ok(status)
}

fn widened_since(
    revision: &str,
    catalog: &Catalog,
    context: &Context,
) -> Result<Vec<Widened>, Failure> {
    let workspace = &context.workspace;
    // The hook also runs for a repository's first commit, before which there was nothing.
    let is_first_commit = revision == "HEAD"
        && workspace.git_folder().is_some()
        && workspace.git().commit(revision).is_err();
    let mut earlier = None;
    if !is_first_commit {
        earlier = Some(Catalog::new(None, context.view_at(revision)?, reserved()));
    }
    catalog.check_submodules(earlier.as_ref())?;
    Ok(grants::widened(catalog, earlier.as_ref(), workspace))
}

pub(super) fn widened_in_words(widened: &Widened) -> String {
    let state = if widened.new { "is new" } else { "grants more" };
    let name = paint(YELLOW, &widened.capability);
    let mut text = format!("{name} ({}) {state}:\n", escape_line(&widened.file));
    for grant in &widened.grants {
        let subject = match &grant.stage {
            Some(stage) => format!("Its stage `{stage}`"),
            None => "It".into(),
        };
        text.push_str(&format!("  {subject} {}.\n", escape_line(&grant.message)));
    }
    text + "\n"
}

/// Checks the files and folders that the user named: manifests, personas, cases, a config and a policy.
fn audit_named(
    context: &Context,
    catalog: &mut Catalog,
    paths: &[PathBuf],
) -> Result<Audit, Failure> {
    let mut for_catalog = Vec::new();
    let mut others = Audit::default();
    for given in paths {
        let path = context.path(given);
        // Under `--trust` the file is read from a revision, and need not be on disk.
        if context.trust.is_none() && !path.exists() {
            let message = format!("{} does not exist", given.display());
            return Err(Failure::refused(message));
        }
        let faults = if is_config(&path) {
            Config::load(&path).err()
        } else if is_policy(&path) {
            document::read_source(&path, document::MAX_BYTES)
                .and_then(Policy::parse)
                .err()
        } else if is_case(&path) {
            Document::read(&path)
                .and_then(|case| Case::from_document(&case))
                .err()
        } else {
            for_catalog.push(path);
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

fn is_config(path: &Path) -> bool {
    path.ends_with("yori-code/config.toml")
}

fn is_policy(path: &Path) -> bool {
    path.ends_with("policy.toml") && !path.ends_with("capabilities/policy.toml")
}

fn is_case(path: &Path) -> bool {
    path.parent()
        .is_some_and(|folder| folder.ends_with("capabilities/tests"))
}

/// Whether the commit changes what pre-commit does not name to the hook: it deletes a manifest or a
/// persona, changes a file of `.yori`, or gives a submodule a new pin.
fn unnamed_change_is_staged(context: &Context) -> bool {
    let git = context.workspace.git();
    let differences = git
        .head()
        .and_then(|head| git.differences(&head, &Target::Index))
        .unwrap_or_default();
    differences.iter().any(|difference| {
        let is_gone = difference.new.is_none() || difference.old_path.is_some();
        let path = difference.old_path.as_ref().unwrap_or(&difference.path);
        let is_manifest = WORKSPACE_FOLDERS
            .iter()
            .any(|folder| path.starts_with(folder));
        let is_pin = difference
            .new
            .as_ref()
            .is_some_and(|new| new.kind == Kind::Submodule);
        (is_gone && is_manifest) || is_pin || difference.path.starts_with(".yori")
    })
}
