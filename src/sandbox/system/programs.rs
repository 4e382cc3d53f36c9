//! Where the user's programs lie, with the folders that they need in order to start.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::is_too_wide;
use crate::base::process::Env;
use crate::workspace::real_path;
use crate::workspace::secrets::is_secret_path;

/// The system's packages fill these, and their links stay within the system.
const SYSTEM_FOLDERS: [&str; 4] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin"];
const MAX_LINKS: usize = 8;

/// The folders on `PATH` with their libraries, and the programs that links in them lead to.
pub(super) fn on_search_path(outer: &Env, root: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for folder in outer.search_path() {
        if passes_through(&folder, root) {
            continue;
        }
        if !SYSTEM_FOLDERS
            .iter()
            .any(|system| folder == Path::new(system))
        {
            for program in children(&folder) {
                paths.extend(behind_links(program, outer));
            }
        }
        paths.extend(data_beside(&folder, outer));
        paths.extend(with_libraries(folder));
    }
    paths.sort();
    paths.dedup();
    paths
}

/// The `share` of a tool that is unpacked into a folder of its own. The user's own, such as
/// `~/.local/share`, holds other programs' logins.
fn data_beside(programs: &Path, outer: &Env) -> Option<PathBuf> {
    let share = programs.with_file_name("share");
    let real = real_path(&share);
    let is_hidden = |folder: &Path| {
        let prefix = folder.parent().and_then(Path::file_name);
        prefix.is_none_or(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    let usual = outer.home().map(|home| home.join(".local/share"));
    let mut users = usual
        .into_iter()
        .chain(outer.get("XDG_DATA_HOME").map(Into::into));
    let is_users = is_hidden(&share)
        || is_hidden(&real)
        || is_too_wide(programs.parent()?, outer)
        || users.any(|data| real_path(&data).starts_with(&real));
    (programs.ends_with("bin") && !is_users).then_some(share)
}

/// The Python environments of a workspace and of its subfolders.
pub(super) fn python_environments(root: &Path) -> Vec<PathBuf> {
    let mut environments = children(root);
    for folder in environments.clone() {
        environments.extend([".venv", "venv"].map(|name| folder.join(name)));
    }
    environments.retain(|environment| environment.join("pyvenv.cfg").is_file());
    environments
}

/// Those environments, with the Pythons that they were made from. A workspace is not trusted, so
/// nothing counts that lacks the shape of either.
pub(super) fn behind_python_environments(root: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for environment in python_environments(root) {
        let programs = real_path(&environment).join("bin");
        for link in links_from(programs.join("python")) {
            if let Some(folder) = link.parent()
                && has_standard_library(folder)
                && !passes_through(folder, root)
            {
                paths.extend(with_libraries(folder.into()));
            }
        }
        if !passes_through(&programs, root) {
            paths.extend(with_libraries(programs));
        }
    }
    paths
}

/// The environments that conda and mamba have noted as theirs.
pub(super) fn conda_environments(outer: &Env) -> Vec<PathBuf> {
    let list = outer
        .home()
        .map(|home| home.join(".conda/environments.txt"));
    let Some(Ok(list)) = list.map(std::fs::read_to_string) else {
        return Vec::new();
    };
    let mut environments: Vec<_> = list.lines().map(PathBuf::from).collect();
    environments.retain(|folder| folder.join("conda-meta").is_dir());
    environments
}

/// Whether the way to a path leads through the workspace, whose links could then lead anywhere.
pub(super) fn passes_through(path: &Path, root: &Path) -> bool {
    path.ancestors()
        .any(|place| real_path(place).starts_with(root))
}

fn has_standard_library(programs: &Path) -> bool {
    let mut libraries = children(&programs.with_file_name("lib")).into_iter();
    programs.ends_with("bin") && libraries.any(|library| library.join("os.py").is_file())
}

/// A folder of programs, and the folders beside it where they look for their libraries.
fn with_libraries(folder: PathBuf) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if folder.ends_with("bin") {
        let names = ["lib", "lib64", "libexec", "include", "pyvenv.cfg"];
        paths.extend(names.map(|name| folder.with_file_name(name)));
    }
    // npm fills this folder with links to the packages beside it.
    if folder.ends_with("node_modules/.bin") {
        paths.extend(folder.parent().map(PathBuf::from));
    }
    paths.push(folder);
    paths
}

/// What a link to a program needs. Unless the program is part of an install, that is the program
/// alone, since it may lie amid the user's other work.
fn behind_links(program: PathBuf, outer: &Env) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for target in links_from(program) {
        let is_program = target
            .metadata()
            .is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
        if !is_program || is_secret_path(&target, false) {
            break;
        }
        match target
            .parent()
            .filter(|folder| is_of_an_install(folder, outer))
        {
            Some(folder) => paths.extend(with_libraries(folder.into())),
            None => paths.push(target),
        }
    }
    paths
}

/// Whether a folder is the `bin` of a Python, or lies where programs are installed.
fn is_of_an_install(programs: &Path, outer: &Env) -> bool {
    let mut places = Vec::from(["/opt", "/usr"].map(PathBuf::from));
    places.extend(outer.home().map(|home| home.join(".local")));
    let is_python =
        programs.with_file_name("pyvenv.cfg").is_file() || has_standard_library(programs);
    programs.ends_with("bin")
        && (is_python || places.iter().any(|place| programs.starts_with(place)))
}

/// The target of each link in a chain. A relative one is resolved as far as its folder.
fn links_from(mut path: PathBuf) -> Vec<PathBuf> {
    let mut targets = Vec::new();
    while targets.len() < MAX_LINKS
        && let Ok(target) = path.read_link()
        && let Some(name) = target.file_name()
    {
        path = path.with_file_name(&target);
        if target.starts_with("..") {
            path = real_path(path.parent().unwrap_or(&path)).join(name);
        }
        targets.push(path.clone());
    }
    targets
}

pub(super) fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}
