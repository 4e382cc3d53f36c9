//! `yori-code new`, and the folder that `new` and `import` write to.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::authoring::starter;
use crate::capability::catalog::{Catalog, WORKSPACE_FOLDERS};
use crate::capability::manifest;
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{print, print_json};
use crate::types::{Failure, Status};

/// Beside the manifests, so that editors complete them with no network.
pub const SCHEMA: &str = "./manifest.schema.json";

pub fn new(context: &Context, name: &str, yaml: bool) -> CommandResult {
    let file = format!("{name}.{}", if yaml { "yaml" } else { "toml" });
    let files = [
        (file.clone(), starter::manifest(name, yaml, SCHEMA)),
        (format!("tests/{file}"), starter::case(name, yaml)),
    ];
    let written = add_capability(context, &context.catalog()?, name, &files)?;
    if context.json {
        print_json(&json!({"status": Status::Ok, "files": written}));
    } else {
        print(format!(
            "Wrote {}.\nNext: edit them, then `yori-code validate`, `yori-code test {name}` and `yori-code {name} --dry-run`.",
            written.join(" and ")
        ));
    }
    Ok(Status::Ok)
}

/// Writes a manifest, which is the first of `files`, and what belongs to it. Nothing is overwritten.
pub fn add_capability(
    context: &Context,
    catalog: &Catalog,
    name: &str,
    files: &[(String, String)],
) -> Result<Vec<String>, Failure> {
    let checked = catalog.check_text(&files[0].0, &files[0].1);
    checked.map_err(|faults| Failure {
        hint: faults[0].help.clone(),
        ..Failure::refused(&faults[0].message)
    })?;
    let view = context.workspace.basic_view()?;
    let folder = PathBuf::from(
        WORKSPACE_FOLDERS
            .into_iter()
            .rfind(|folder| context.workspace.root().join(folder).is_dir())
            .unwrap_or(WORKSPACE_FOLDERS[0]),
    );
    let shown = |path: &Path| context.shown(&context.workspace.root().join(path));
    let paths: Vec<_> = files.iter().map(|(file, _)| folder.join(file)).collect();
    if let Some(existing) = paths
        .iter()
        .find(|path| !matches!(view.locate(path), Ok((_, None))))
    {
        return Err(Failure::refused(format!(
            "{} exists already, or is out of reach",
            shown(existing)
        ))
        .hint("choose another name"));
    } else if catalog.is_taken(name) {
        return Err(
            Failure::refused(format!("there is a capability `{name}` already"))
                .hint("choose another name"),
        );
    }
    let dir = context.workspace.open()?;
    let create = |path: &Path, text: &str| {
        dir.create_dir_all(path.parent().unwrap_or(path))?;
        dir.open_with(
            path,
            cap_std::fs::OpenOptions::new().write(true).create_new(true),
        )?
        .write_all(text.as_bytes())
    };
    for (path, (_, text)) in paths.iter().zip(files) {
        create(path, text)
            .map_err(|error| Failure::error(format!("cannot write {}: {error}", shown(path))))?;
    }
    let _ = create(&folder.join(SCHEMA), &format!("{:#}\n", manifest::schema()));
    Ok(paths.iter().map(|path| shown(path)).collect())
}
