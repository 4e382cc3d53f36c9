//! The projects outside the workspace that its Python environments have installed as editable.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::programs::{children, python_environments};
use crate::workspace::Workspace;

/// Each folder that Python would import from, with the names of the modules and packages in it.
///
/// A workspace is not trusted, so an environment counts only if git says that it did not come with
/// the repository. Even then nothing but Python's own modules and packages is named.
pub(crate) fn imported_from_outside(
    workspace: &Workspace,
) -> BTreeMap<PathBuf, BTreeSet<OsString>> {
    let root = workspace.root();
    let mut found = Vec::new();
    for environment in python_environments(root) {
        let libraries = children(&environment.join("lib")).into_iter();
        for file in libraries.flat_map(|library| children(&library.join("site-packages"))) {
            let modules = modules_named_by(&file).into_iter();
            let outside = modules.filter(|module| !module.starts_with(root) && is_python(module));
            found.extend(outside.map(|module| (environment.clone(), module)));
        }
    }
    let mut folders = BTreeMap::<_, BTreeSet<_>>::new();
    if found.is_empty() {
        return folders;
    }
    let Ok(tracked) = workspace.git().tracked() else {
        return folders;
    };
    for (environment, module) in found {
        let inside = environment.strip_prefix(root).unwrap_or(&environment);
        // A tracked link or submodule is listed by its own path, and not by those of its files.
        let overlaps = |path: &PathBuf| path.starts_with(inside) || inside.starts_with(path);
        if !tracked.iter().any(overlaps)
            && let (Some(folder), Some(name)) = (module.parent(), module.file_name())
        {
            folders
                .entry(folder.into())
                .or_default()
                .insert(name.into());
        }
    }
    folders
}

/// The real paths that a file of `site-packages` makes importable.
fn modules_named_by(file: &Path) -> Vec<PathBuf> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_path_file = name.ends_with(".pth");
    if !(is_path_file || name.starts_with("__editable__")) || !file.is_file() {
        return Vec::new();
    }
    let text = std::fs::read_to_string(file).unwrap_or_default();
    let mut modules = Vec::new();
    for line in text.lines() {
        if is_path_file {
            if let Ok(folder) = file.with_file_name(line.trim_end()).canonicalize() {
                modules.extend(children(&folder));
            }
        } else if line.starts_with("MAPPING") {
            // setuptools writes `MAPPING = {'name': '/path/to/name'}`, with no `.py` for a module.
            for path in line.split('\'').filter(|part| part.starts_with('/')) {
                let spellings = [path.to_owned(), format!("{path}.py")];
                modules.extend(spellings.iter().flat_map(std::fs::canonicalize));
            }
        }
    }
    modules
}

/// Whether it is a module, a package, or a namespace that holds a package.
fn is_python(path: &Path) -> bool {
    let is_package = |folder: &Path| folder.join("__init__.py").is_file();
    let extension = path.extension().unwrap_or_default();
    extension == "py"
        || extension == "so"
        || is_package(path)
        || children(path).iter().any(|inner| is_package(inner))
}
