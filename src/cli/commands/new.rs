//! `yori-code new`, and the folder that `new` and `import` write to.

use std::io::Write;
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use serde_json::json;

use crate::authoring::starter;
use crate::capability::catalog::{Catalog, WORKSPACE_FOLDERS};
use crate::capability::manifest;
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{print, print_json};
use crate::types::{Failure, Status};

/// Where the JSON Schema is written: beside the manifests, so that editors need no network for it.
const SCHEMA_FILE: &str = "manifest.schema.json";
/// How a manifest names that file.
pub(crate) const SCHEMA: &str = "./manifest.schema.json";

pub(crate) struct NewFile {
    /// Relative to the folder of manifests.
    pub path: String,
    pub content: Vec<u8>,
    pub is_executable: bool,
}

impl NewFile {
    pub(crate) fn text(path: String, text: String) -> NewFile {
        NewFile {
            path,
            content: text.into(),
            is_executable: false,
        }
    }
}

pub(crate) fn new(context: &Context, name: &str, yaml: bool) -> CommandResult {
    let file = format!("{name}.{}", if yaml { "yaml" } else { "toml" });
    let files = [
        NewFile::text(file.clone(), starter::manifest(name, yaml, SCHEMA)),
        NewFile::text(format!("tests/{file}"), starter::case(name, yaml)),
    ];
    let written = add_capability(context, &context.catalog()?, name, &files)?;
    if context.json {
        print_json(&json!({"status": Status::Ok, "files": written}));
    } else {
        for file in &written {
            print(format!("Wrote {file}"));
        }
        print(format!(
            "Next: edit the manifest and its case, then run `yori-code validate`, \
             `yori-code test {name}` and `yori-code {name} --dry-run`."
        ));
    }
    Ok(Status::Ok)
}

/// Where new manifests go, relative to the workspace.
pub(crate) fn manifest_folder(context: &Context) -> &'static Path {
    let root = context.workspace.root();
    let existing = WORKSPACE_FOLDERS
        .into_iter()
        .rfind(|folder| root.join(folder).is_dir());
    Path::new(existing.unwrap_or(WORKSPACE_FOLDERS[0]))
}

/// Writes a manifest, which is the first of `files`, and what belongs to it. Nothing is
/// overwritten. Returns the paths as the user would type them, the manifest's first.
pub(crate) fn add_capability(
    context: &Context,
    catalog: &Catalog,
    name: &str,
    files: &[NewFile],
) -> Result<Vec<String>, Failure> {
    let text = String::from_utf8_lossy(&files[0].content);
    if let Err(faults) = catalog.check_text(&files[0].path, &text) {
        let mut failure = Failure::refused(&faults[0].message);
        failure.hint = faults[0].help.clone();
        return Err(failure);
    }
    let root = context.workspace.root();
    let folder = manifest_folder(context);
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
        create(&workspace, folder, file)
            .map_err(|error| Failure::cannot_write(shown(file), &error))?;
    }
    let mut written: Vec<_> = files.iter().map(shown).collect();
    // Pass over a failure: the schema only helps editors, and is often there already.
    let schema = NewFile::text(SCHEMA_FILE.into(), format!("{:#}\n", manifest::schema()));
    if create(&workspace, folder, &schema).is_ok() {
        written.push(shown(&schema));
    }
    Ok(written)
}

/// Creates a file and its folders. It fails if the file exists.
fn create(workspace: &Dir, folder: &Path, file: &NewFile) -> std::io::Result<()> {
    let path = folder.join(&file.path);
    workspace.create_dir_all(path.parent().unwrap_or(&path))?;
    let mode = if file.is_executable { 0o777 } else { 0o666 };
    let mut options = OpenOptions::new();
    options.write(true).create_new(true).mode(mode);
    workspace
        .open_with(path, &options)?
        .write_all(&file.content)
}
