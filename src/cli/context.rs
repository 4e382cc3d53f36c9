//! The process's environment, folders and config, read once and passed down as values.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::args::{BackendArgs, Global, PlanArgs};
use super::invocation::reserved;
use crate::base::process::Env;
use crate::capability::catalog::{Catalog, Found};
use crate::config::{Config, Host};
use crate::plan::Flags;
use crate::run::Options;
use crate::types::{Caps, Failure};
use crate::workspace::{Tree, View, Workspace, repository_root};

#[derive(Clone)]
pub struct Context {
    pub env: Env,
    /// What the user's relative paths start from: `-C DIR`, else the current folder.
    pub folder: PathBuf,
    pub workspace: Workspace,
    pub json: bool,
    pub trust: Option<String>,
    pub config_folder: Option<PathBuf>,
    state_folder: Option<PathBuf>,
}

#[expect(
    clippy::disallowed_methods,
    reason = "the one place that reads the environment"
)]
pub fn environment() -> Env {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

impl Context {
    pub fn new(global: &Global) -> Result<Context, Failure> {
        let env = environment();
        let given = global.workspace.as_deref().unwrap_or(Path::new("."));
        let folder = given.canonicalize().map_err(|error| {
            Failure::refused(format!(
                "cannot use {} as the workspace: {error}",
                given.display()
            ))
        })?;
        let root = repository_root(&folder)
            .filter(|_| global.workspace.is_none())
            .unwrap_or(&folder);
        let xdg = |variable: &str, default: &str| {
            let base = env
                .get(variable)
                .map(PathBuf::from)
                .filter(|base| base.is_absolute());
            base.or(env.home().map(|home| home.join(default)))
                .map(|base| base.join("yori-code"))
        };
        let (config_folder, state_folder) = (
            xdg("XDG_CONFIG_HOME", ".config"),
            xdg("XDG_STATE_HOME", ".local/state"),
        );
        let workspace = Workspace::at(
            root,
            &config_folder
                .iter()
                .chain(&state_folder)
                .cloned()
                .collect::<Vec<_>>(),
        )?;
        Ok(Context {
            env,
            folder,
            workspace,
            json: global.json,
            trust: global.trust.clone(),
            config_folder,
            state_folder,
        })
    }

    pub fn config_file(&self) -> Option<PathBuf> {
        self.config_folder
            .as_ref()
            .map(|folder| folder.join("config.toml"))
    }

    pub fn host(&self) -> Result<Arc<Host>, Failure> {
        self.host_with(
            self.config_file()
                .map(|file| Config::load(&file))
                .transpose()?
                .unwrap_or_default(),
        )
    }

    pub fn host_with(&self, config: Config) -> Result<Arc<Host>, Failure> {
        let program = std::env::current_exe()
            .map_err(|error| Failure::refused(format!("cannot find my own program: {error}")))?;
        Ok(Arc::new(Host::new(
            self.env.clone(),
            program,
            self.workspace.clone(),
            self.state_folder.clone(),
            config,
        )))
    }

    /// The workspace as far as it is trusted with manifests: on disk, or at `--trust`.
    pub fn trusted_view(&self) -> Result<View, Failure> {
        let on_disk = self.workspace.basic_view()?;
        match &self.trust {
            Some(revision) => Ok(View {
                tree: Tree::of_revision(&self.workspace, revision)?.into(),
                ..on_disk
            }),
            None => Ok(on_disk),
        }
    }

    pub fn catalog(&self) -> Result<Catalog, Failure> {
        let user = self
            .config_folder
            .as_ref()
            .map(|folder| folder.join("capabilities"));
        Ok(Catalog::new(
            user.as_deref(),
            self.trusted_view()?,
            reserved(),
        ))
    }

    /// A capability by its name or its path, with the catalog that knows its surroundings.
    pub fn capability(&self, argument: &str) -> Result<(Found, Arc<Catalog>), Failure> {
        let mut catalog = self.catalog()?;
        let found = if Catalog::is_path(argument) {
            catalog.open(&self.path(argument))?
        } else {
            catalog.find(argument)?
        };
        Ok((found, catalog.into()))
    }

    pub fn path(&self, given: impl AsRef<Path>) -> PathBuf {
        self.folder.join(given)
    }

    /// A path as the user would type it here.
    pub fn shown(&self, path: &Path) -> String {
        path.strip_prefix(&self.folder)
            .unwrap_or(path)
            .display()
            .to_string()
    }
}

impl BackendArgs {
    pub fn options(self, consent: bool) -> Options {
        let flags = Flags {
            forbid: self.forbid.into_iter().collect(),
            consent,
            ..Flags::default()
        };
        Options {
            backends: self.backend,
            model: self.model,
            persona: self.persona,
            flags,
            ..Options::default()
        }
    }
}

impl PlanArgs {
    pub fn options(self, consent: bool) -> Options {
        let mut options = self.backends.options(consent);
        options.flags.caps = Caps {
            turns: self.max_turns,
            tokens: self.max_tokens,
            usd: self.max_usd,
            seconds: self.timeout,
        };
        options.flags.allowed_secrets = self.allow_secret;
        options
    }
}
