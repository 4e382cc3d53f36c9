//! The paths whose content runs or grants something later, when no one is looking.
//!
//! Names count in any folder and in any case. Links are followed from the workspace's root and the
//! repository's. A script that a hook merely calls is not known.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::file_types::is_listed;
use super::path::follow_links;
use super::{Workspace, repository_root};
use crate::base::parallel;

/// Files and folders, in lower case. A folder is protected with all that is in it.
const NAMES: &str = ".yori .husky .pre-commit-config.yaml .pre-commit-config.yml prek.toml \
    .lefthook .lefthook-local .claude .mcp.json .codex .gemini .cursor .windsurf .opencode \
    opencode.json opencode.jsonc .aider.conf.yml .github/hooks .vscode/tasks.json \
    .vscode/settings.json .vscode/mcp.json .zed/tasks.json .zed/settings.json \
    .github/workflows .github/actions .gitlab-ci.yml .gitlab/ci .circleci .buildkite .woodpecker \
    .woodpecker.yml .gitea/workflows .forgejo/workflows .travis.yml .drone.yml .cirrus.yml \
    azure-pipelines.yml .azure-pipelines .azure-pipelines.yml bitbucket-pipelines.yml appveyor.yml \
    .appveyor.yml jenkinsfile codeowners .devcontainer .devcontainer.json";
/// Settings files that may have any of [`SETTINGS_ENDINGS`].
const STEMS: &str = "lefthook .lefthook lefthook-local .lefthook-local";
const SETTINGS_ENDINGS: &str = "toml yaml yml json jsonc";
const MANIFESTS: &str = "capabilities";
const MANIFEST_ENDINGS: &str = "toml yaml yml";
/// What git looks for in a hooks folder. It matters where that folder holds the whole workspace.
const HOOKS: &str = "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit \
    prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge pre-push \
    pre-receive update proc-receive post-receive post-update reference-transaction \
    push-to-checkout pre-auto-gc post-rewrite sendemail-validate post-index-change";
/// How far below a protected folder links are looked for.
const LINK_DEPTH: usize = 2;

#[derive(Clone, Debug)]
pub(crate) struct Protected {
    workspace: Workspace,
    /// The repository's root, or else the workspace's.
    top: PathBuf,
    named: Vec<PathBuf>,
    /// It is found at the first write, since it takes git.
    places: OnceLock<ProtectedPlaces>,
}

/// Absolute paths in lower case, with no link above them. They need not exist.
#[derive(Clone, Debug, Default)]
struct ProtectedPlaces {
    whole: Vec<PathBuf>,
    manifest_folders: Vec<PathBuf>,
}

impl Protected {
    /// `named` are further paths to protect, such as a manifest that is run by its path.
    pub(crate) fn new(workspace: &Workspace, named: Vec<PathBuf>) -> Protected {
        let root = workspace.root();
        Protected {
            workspace: workspace.clone(),
            top: repository_root(root).unwrap_or(root).into(),
            named,
            places: OnceLock::new(),
        }
    }

    pub(crate) fn covers(&self, path: &Path, is_dir: bool) -> bool {
        let path = self.workspace.root().join(path);
        let above_top = self.top.parent().unwrap_or(&self.top);
        if has_protected_name(&lowered(path.strip_prefix(above_top).unwrap_or(&path))) {
            return true;
        }
        let path = lowered(&path);
        let places = self.places.get_or_init(|| self.find_places());
        if places.whole.iter().any(|place| path.starts_with(place)) {
            return true;
        }
        if is_dir {
            return false;
        }
        let is_manifest = is_listed(path.extension(), MANIFEST_ENDINGS)
            && places
                .manifest_folders
                .iter()
                .any(|folder| path.parent() == Some(folder));
        // A link that took the place of a folder on the way would lead to other content.
        is_manifest || places.whole.iter().any(|place| place.starts_with(&path))
    }

    fn find_places(&self) -> ProtectedPlaces {
        let root = self.workspace.root();
        let mut places = ProtectedPlaces::default();
        let mut starts: Vec<_> = self.named.iter().map(|path| root.join(path)).collect();
        let mut bases = vec![root, &self.top];
        bases.dedup();
        for base in bases {
            starts.extend(NAMES.split_whitespace().map(|name| base.join(name)));
            starts.extend(entries_of(base).filter(|path| is_hook_settings(path)));
            let manifests = follow(&base.join(MANIFESTS), &mut places.whole);
            starts.push(manifests.join("personas"));
            starts.extend(
                entries_of(&manifests).filter(|path| is_listed(path.extension(), MANIFEST_ENDINGS)),
            );
            places.manifest_folders.push(lowered(&manifests));
        }
        for path in self.git_paths() {
            let place = follow(&path, &mut places.whole);
            if root.starts_with(&place) {
                starts.extend(HOOKS.split_whitespace().map(|hook| place.join(hook)));
            } else {
                starts.push(place);
            }
        }
        for start in starts {
            self.add_with_links(&start, LINK_DEPTH, &mut places.whole);
        }
        places
    }

    /// Adds a place, and the places that links in it lead to.
    fn add_with_links(&self, path: &Path, depth: usize, places: &mut Vec<PathBuf>) {
        let place = follow(path, places);
        if self.top.starts_with(&place) {
            return;
        }
        let lowered = lowered(&place);
        if !places.iter().any(|known| lowered.starts_with(known)) {
            places.push(lowered);
        }
        if depth > 0 {
            for entry in entries_of(&place) {
                self.add_with_links(&entry, depth - 1, places);
            }
        }
    }

    /// The folders of git's hooks, and the files that its config includes, which could name others.
    fn git_paths(&self) -> Vec<PathBuf> {
        const KEYS: &str = r"^(core\.hookspath|include\.path|includeif\..*\.path)$";
        let Some(git_folder) = self.workspace.git_folder() else {
            return Vec::new();
        };
        let mut paths = vec![git_folder.join("hooks")];
        // Name the repository's file too, since git passes over it if another user owns it.
        let own_file = format!("--file={}", git_folder.join("config").display());
        let query = [
            "--includes",
            "-z",
            "--show-origin",
            "--path",
            "--get-regexp",
            KEYS,
        ];
        let ask = |start: &[&str]| self.workspace.git().run(&[start, &query].concat());
        let (all, own) = parallel::both(|| ask(&["config"]), || ask(&["config", &own_file]));
        for listing in [all, own].into_iter().flatten() {
            let fields: Vec<_> = listing.split(|byte| *byte == 0).collect();
            for pair in fields.chunks_exact(2) {
                let origin = pair[0].strip_prefix(b"file:").unwrap_or_default();
                let mut setting = pair[1].splitn(2, |byte| *byte == b'\n');
                let key = setting.next().unwrap_or_default();
                let value = OsStr::from_bytes(setting.next().unwrap_or_default());
                if key == b"core.hookspath" {
                    paths.push(self.top.join(value));
                } else {
                    paths.push(
                        self.top
                            .join(OsStr::from_bytes(origin))
                            .with_file_name(value),
                    );
                }
            }
        }
        paths
    }
}

fn has_protected_name(path: &Path) -> bool {
    let is_named = |start: &Path| NAMES.split_whitespace().any(|name| start.ends_with(name));
    is_hook_settings(path) || path.ancestors().any(is_named)
}

fn is_hook_settings(path: &Path) -> bool {
    is_listed(path.extension(), SETTINGS_ENDINGS) && is_listed(path.file_stem(), STEMS)
}

fn lowered(path: &Path) -> PathBuf {
    path.to_string_lossy().to_lowercase().into()
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

/// Where an absolute path leads, also through a dangling link. Each link on the way is added to
/// `links`, since changing it would change the destination.
fn follow(path: &Path, links: &mut Vec<PathBuf>) -> PathBuf {
    let reached = follow_links(Path::new(""), path, |link| {
        let target = link.read_link().ok()?;
        links.push(lowered(link));
        Some(target)
    });
    reached.unwrap_or_else(|| path.into())
}
