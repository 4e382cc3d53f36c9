//! What an `orientation` input holds: the few facts that a colleague would take in on sitting down
//! at the project.

use std::env::consts::{ARCH, OS};

use crate::base::text::escape_line;
use crate::types::Failure;
use crate::workspace::{Git, Kind, RelPath, View};

const MAX_LISTED_FILES: usize = 12;
/// The files and folders that tell how a project is built, and which of its tools to use.
const PROJECT_FILES: &str = "Makefile justfile Cargo.toml go.mod pyproject.toml setup.py \
    requirements.txt uv.lock poetry.lock tox.ini package.json package-lock.json pnpm-lock.yaml \
    yarn.lock bun.lock node_modules Gemfile pom.xml mvnw build.gradle build.gradle.kts gradlew \
    composer.json CMakeLists.txt";

/// `folder` is the user's current folder. No path that the view hides is named.
pub(super) fn describe(view: &View, folder: &RelPath, active_venv: Option<&str>) -> String {
    let workspace = view.tree.workspace();
    let mut lines = vec![match workspace.git_folder() {
        None => "This is not a git repository.".into(),
        Some(_) => state_of_git(view, &workspace.git())
            .unwrap_or_else(|failure| format!("Git's state is not known: {failure}.")),
    }];
    lines.push(format!("Platform: {OS} {ARCH}."));

    let mut project_files = Vec::new();
    let mut venvs = Vec::new();
    let mut folders = vec![RelPath::default(), folder.clone()];
    folders.dedup();
    for folder in &folders {
        for (name, kind) in view.tree.children(folder) {
            let path = folder.as_ref().join(&name);
            if view.rules.may_read(&path, kind == Kind::Dir).is_err() {
                continue;
            }
            let shown = escape_line(&path.to_string_lossy());
            if PROJECT_FILES.split_whitespace().any(|known| known == name) {
                project_files.push(shown);
            } else if workspace.root().join(&path).join("pyvenv.cfg").is_file() {
                venvs.push(shown);
            }
        }
    }
    if !project_files.is_empty() {
        lines.push(format!("Project files: {}.", project_files.join(", ")));
    }
    if venvs.is_empty() {
        venvs.extend(active_venv.map(escape_line));
    }
    for venv in venvs {
        lines.push(format!("Python environment: use {venv}/bin/python."));
    }
    lines.join("\n")
}

fn state_of_git(view: &View, git: &Git) -> Result<String, Failure> {
    let secrets = &view.rules.secrets;
    let branch = match (git.branch(), secrets.head_commit()) {
        (Some(branch), _) => format!("Git branch: {}.", escape_line(&branch)),
        (None, head) => format!("Git is on no branch, at {:.10}.", head.unwrap_or_default()),
    };
    let mut paths = secrets.uncommitted_files()?;
    paths.retain(|path| view.rules.may_read(path, false).is_ok());
    if paths.is_empty() {
        return Ok(format!("{branch} Nothing is uncommitted."));
    }
    let listed = paths.iter().take(MAX_LISTED_FILES);
    let mut names: Vec<_> = listed
        .map(|path| escape_line(&path.to_string_lossy()))
        .collect();
    if paths.len() > names.len() {
        names.push(format!("and {} more", paths.len() - names.len()));
    }
    let names = names.join(", ");
    Ok(format!("{branch} The user's uncommitted files: {names}."))
}
