//! `yori-code new`, and the folder that `new` and `import` write to.

use std::io::Write;
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions};
use serde_json::json;

use crate::authoring::starter;
use crate::capability::catalog::{Catalog, WORKSPACE_FOLDERS};
use crate::capability::manifest;
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{print, print_json};
use crate::types::{Failure, Status};

/// Where the JSON Schema is written: beside the manifests, so that editors need no network for it.
pub const SCHEMA: &str = "./manifest.schema.json";

pub struct NewFile {
    /// Relative to the folder of manifests.
    pub path: String,
    pub text: String,
}

pub fn new(context: &Context, name: &str, yaml: bool) -> CommandResult {
    let file = format!("{name}.{}", if yaml { "yaml" } else { "toml" });
    let files = [
        NewFile {
            path: file.clone(),
            text: starter::manifest(name, yaml, SCHEMA),
        },
        NewFile {
            path: format!("tests/{file}"),
            text: starter::case(name, yaml),
        },
    ];
    let written = add_capability(context, &context.catalog()?, name, &files)?;
    if context.json {
        print_json(&json!({"status": Status::Ok, "files": written}));
    } else {
        print(format!("Wrote {}.", written.join(" and ")));
        print(format!(
            "Next: edit them, then `yori-code validate`, `yori-code test {name}` \
             and `yori-code {name} --dry-run`."
        ));
    }
    Ok(Status::Ok)
}

/// Writes a manifest, which is the first of `files`, and what belongs to it. Nothing is
/// overwritten. Returns the paths as the user would type them.
pub fn add_capability(
    context: &Context,
    catalog: &Catalog,
    name: &str,
    files: &[NewFile],
) -> Result<Vec<String>, Failure> {
    if let Err(faults) = catalog.check_text(&files[0].path, &files[0].text) {
        let mut failure = Failure::refused(&faults[0].message);
        failure.hint = faults[0].help.clone();
        return Err(failure);
    }
    let root = context.workspace.root();
    let existing = WORKSPACE_FOLDERS
        .into_iter()
        .rfind(|folder| root.join(folder).is_dir());
    let folder = Path::new(existing.unwrap_or(WORKSPACE_FOLDERS[0]));
    let shown = |file: &NewFile| context.shown(&root.join(folder).join(&file.path));

    let view = context.workspace.basic_view()?;
    for file in files {
        let is_free = matches!(view.locate(folder.join(&file.path)), Ok((_, None)));
        if !is_free {
            let message = format!("{} exists already, or is out of reach", shown(file));
            return Err(Failure::refused(message).hint("choose another name"));
        }
    }
    if catalog.is_taken(name) {
        let message = format!("there is a capability `{name}` already");
        return Err(Failure::refused(message).hint("choose another name"));
    }

    let workspace = context.workspace.open()?;
    for file in files {
        create(&workspace, &folder.join(&file.path), &file.text)
            .map_err(|error| Failure::error(format!("cannot write {}: {error}", shown(file))))?;
    }
    // Ignore a failure: the schema only helps editors, and is often there already.
    let schema = format!("{:#}\n", manifest::schema());
    let _ = create(&workspace, &folder.join(SCHEMA), &schema);
    Ok(files.iter().map(shown).collect())
}

/// Creates a file and its folders. It fails if the file exists.
fn create(workspace: &Dir, path: &Path, text: &str) -> std::io::Result<()> {
    workspace.create_dir_all(path.parent().unwrap_or(path))?;
    let mut file = workspace.open_with(path, OpenOptions::new().write(true).create_new(true))?;
    file.write_all(text.as_bytes())
}
