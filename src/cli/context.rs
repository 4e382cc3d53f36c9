//! The process's environment, folders and config, read once and passed down as values.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::args::Global;
use super::invocation::reserved;
use super::output::print;
use crate::base::process::Env;
use crate::base::text::escape_line;
use crate::capability::catalog::{Catalog, FoundCapability};
use crate::config::{Config, Host, SYSTEM_POLICY};
use crate::types::Failure;
use crate::workspace::{Tree, View, Workspace, repository_root};

#[derive(Clone)]
pub(crate) struct Context {
    pub env: Env,
    /// What the user's relative paths start from: `-C DIR`, else the current folder.
    pub folder: PathBuf,
    pub workspace: Workspace,
    /// How the user starts a command for this workspace: `yori-code`, with any `-C DIR`.
    pub program: String,
    pub json: bool,
    pub trust: Option<String>,
    pub config_folder: Option<PathBuf>,
    state_folder: Option<PathBuf>,
}

#[expect(
    clippy::disallowed_methods,
    reason = "the one place that reads the environment"
)]
pub(crate) fn environment() -> &'static Env {
    static ENVIRONMENT: OnceLock<Env> = OnceLock::new();
    ENVIRONMENT.get_or_init(|| {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    })
}

/// Our folder below an XDG base folder. The variable counts only if it is an absolute path.
fn xdg_folder(env: &Env, variable: &str, below_home: &str) -> Option<PathBuf> {
    let base = match env.get(variable).map(Path::new) {
        Some(base) if base.is_absolute() => base.to_owned(),
        _ => env.home()?.join(below_home),
    };
    Some(base.join("yori-code"))
}

impl Context {
    pub(crate) fn new(global: &Global) -> Result<Context, Failure> {
        let env = environment();
        let given = global.workspace.as_deref().unwrap_or(Path::new("."));
        let folder = given.canonicalize().map_err(|error| {
            Failure::refused(format!(
                "cannot use {} as the workspace: {error}",
                given.display()
            ))
        })?;
        let root = match global.workspace {
            Some(_) => &folder,
            None => repository_root(&folder).unwrap_or(&folder),
        };
        tracing::debug!(?root, "chose the workspace");
        let config_folder = xdg_folder(env, "XDG_CONFIG_HOME", ".config");
        let state_folder = xdg_folder(env, "XDG_STATE_HOME", ".local/state");
        let own_folders: Vec<_> = config_folder.iter().chain(&state_folder).cloned().collect();
        let workspace = Workspace::at(root, &own_folders)?
            .with_env(env)
            .with_mask_key(state_folder.as_deref());
        let mut program = String::from("yori-code");
        if global.workspace.is_some() {
            let given = escape_line(&given.to_string_lossy());
            program += &format!(" -C {}", shlex::try_quote(&given).unwrap_or_default());
        }
        Ok(Context {
            program,
            env: env.clone(),
            folder,
            workspace,
            json: global.json,
            trust: global.trust.clone(),
            config_folder,
            state_folder,
        })
    }

    pub(crate) fn config_file(&self) -> Option<PathBuf> {
        self.config_folder
            .as_ref()
            .map(|folder| folder.join("config.toml"))
    }

    pub(crate) fn host(&self) -> Result<Arc<Host>, Failure> {
        let config = match self.config_file() {
            Some(file) => Config::load(&file)?,
            None => Config::load_system()?,
        };
        self.host_with(config)
    }

    pub(crate) fn host_with(&self, config: Config) -> Result<Arc<Host>, Failure> {
        let program = std::env::current_exe()
            .map_err(|error| Failure::refused(format!("cannot find my own program: {error}")))?;
        let mut host = Host::new(
            self.env.clone(),
            program,
            self.workspace.clone(),
            self.state_folder.clone(),
            config,
        );
        host.policy_files.push(SYSTEM_POLICY.into());
        let users_policy = self
            .config_folder
            .as_ref()
            .map(|folder| folder.join("policy.toml"));
        host.policy_files.extend(users_policy);
        Ok(Arc::new(host))
    }

    /// The workspace as far as it is trusted with manifests: on disk, or at `--trust`.
    pub(crate) fn trusted_view(&self) -> Result<View, Failure> {
        match &self.trust {
            Some(revision) => self.view_at(revision),
            None => self.workspace.basic_view(),
        }
    }

    pub(crate) fn view_at(&self, revision: &str) -> Result<View, Failure> {
        let tree = Tree::of_revision(&self.workspace, revision)?.with_submodules();
        Ok(View {
            tree: tree.into(),
            ..self.workspace.basic_view()?
        })
    }

    /// The folder of the manifests that the user has in every workspace.
    pub(crate) fn users_capabilities(&self) -> Option<PathBuf> {
        Some(self.config_folder.as_ref()?.join("capabilities"))
    }

    pub(crate) fn catalog(&self) -> Result<Catalog, Failure> {
        Ok(Catalog::new(
            self.users_capabilities().as_deref(),
            self.trusted_view()?,
            reserved(),
        ))
    }

    /// A capability by its name or its path, with the catalog in which it was found.
    pub(crate) fn capability(
        &self,
        argument: &str,
    ) -> Result<(FoundCapability, Arc<Catalog>), Failure> {
        let mut catalog = self.catalog()?;
        let found = if Catalog::is_path(argument) {
            catalog.open(&self.path(argument))?
        } else {
            catalog.find(argument)?
        };
        tracing::debug!(file = ?found.file, "found the capability");
        Ok((found, catalog.into()))
    }

    /// Prints what is for people, unless stdout is kept for JSON.
    pub(crate) fn say(&self, text: impl AsRef<str>) {
        if !self.json {
            print(text);
        }
    }

    pub(crate) fn path(&self, given: impl AsRef<Path>) -> PathBuf {
        self.folder.join(given)
    }

    /// A path as the user would type it here.
    pub(crate) fn shown(&self, path: &Path) -> String {
        path.strip_prefix(&self.folder)
            .unwrap_or(path)
            .display()
            .to_string()
    }
}
