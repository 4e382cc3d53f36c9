//! `yori-code new`, and the folder that `new` and `import` write to.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::authoring::{NewFile, starter};
use crate::capability::catalog::WORKSPACE_FOLDERS;
use crate::capability::manifest;
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{print, print_json};
use crate::types::{Failure, Status};

/// Where the JSON Schema is written: beside the manifests, so that editors need no network for it.
const SCHEMA_FILE: &str = "manifest.schema.json";
/// How a manifest names that file.
pub(crate) const SCHEMA: &str = "./manifest.schema.json";

pub(crate) fn new(context: &Context, name: &str, yaml: bool) -> CommandResult {
    let file = format!("{name}.{}", if yaml { "yaml" } else { "toml" });
    let case = NewFile::text(starter::case(name, yaml));
    let case = (Path::new("tests").join(&file), case);
    let manifest = starter::manifest(name, yaml, SCHEMA);
    let written = add_capability(context, name, &file, manifest, vec![case])?;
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

/// Writes a manifest and the files that belong to it, whose paths start at its folder. Nothing is
/// overwritten. Returns the paths as the user would type them, the manifest's first.
pub(crate) fn add_capability(
    context: &Context,
    name: &str,
    file: &str,
    manifest: String,
    mut files: Vec<(PathBuf, NewFile)>,
) -> Result<Vec<String>, Failure> {
    let catalog = context.catalog()?;
    if let Err(faults) = catalog.check_text(file, &manifest) {
        let mut failure = Failure::refused(&faults[0].message);
        failure.hint = faults[0].help.clone();
        return Err(failure);
    }
    files.insert(0, (file.into(), NewFile::text(manifest)));
    let root = context.workspace.root();
    let folder = manifest_folder(context);
    let shown = |path: &Path| context.shown(&root.join(folder).join(path));

    let view = context.workspace.basic_view()?;
    for (path, _) in &files {
        let is_free = matches!(view.locate(folder.join(path)), Ok((_, None)));
        if !is_free {
            let message = format!("{} exists already, or is out of reach", shown(path));
            return Err(Failure::refused(message).hint("choose another name"));
        }
    }
    if catalog.is_taken(name) {
        let message = format!("there is a capability `{name}` already");
        return Err(Failure::refused(message).hint("choose another name"));
    }

    let workspace = context.workspace.open()?;
    let mut written = Vec::new();
    for (path, file) in &files {
        file.create(&workspace, &folder.join(path))
            .map_err(|error| Failure::cannot_write(shown(path), &error))?;
        written.push(shown(path));
    }
    // Pass over a failure: the schema only helps editors, and is often there already.
    let schema = NewFile::text(format!("{:#}\n", manifest::schema()));
    if schema.create(&workspace, &folder.join(SCHEMA_FILE)).is_ok() {
        written.push(shown(SCHEMA_FILE.as_ref()));
    }
    Ok(written)
}
