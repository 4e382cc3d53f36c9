//! What a stage's sandbox shows: the machine's tools, the draft, its git and the network.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::base::private;
use crate::base::process::{Env, env};
use crate::config::Host;
use crate::draft::{Draft, DraftCaches};
use crate::gate::{Files, opened};
use crate::plan::{Plan, ShellRights};
use crate::sandbox::proxy::{Allowed, Proxy};
use crate::sandbox::system::{OpenedFolder, Shown};
use crate::sandbox::{
    Access, NetworkReach, RunningSandbox, Sandbox, SandboxPolicy, SandboxSetup, system,
};
use crate::types::{Clause, Failure, Network};
use crate::workspace::{Barrier, View, real_path};

/// Where a sandbox with mounts has the objects of the throwaway repository.
const GIT_OBJECTS: &str = "/run/yori-code/git";

/// All that the sandbox has but the draft.
pub(super) struct ShellSetup {
    pub interpreter: String,
    sandbox: Sandbox,
    /// Holds the commands' home and their temporary folders.
    throwaway: private::TemporaryFolder,
    policy: SandboxPolicy,
    env: Env,
    /// See [`Shown::beside`].
    beside: Vec<(OsString, PathBuf)>,
    network: Network,
    /// See [`Allowed::field`].
    field_of_hosts: Option<String>,
    /// The variables that name the user's own proxy.
    users_proxy: Env,
}

pub(super) struct ShellSession {
    pub sandbox: RunningSandbox,
    pub places: DraftPlaces,
    is_prepared: bool,
    _caches: Option<DraftCaches>,
}

/// Where commands find the draft, and the objects of its throwaway repository.
#[derive(Clone)]
pub(super) struct DraftPlaces {
    pub workspace: PathBuf,
    git_objects: PathBuf,
    /// The links that a draft at its own path needs beside it.
    beside: Option<Vec<(OsString, PathBuf)>>,
}

impl ShellSession {
    /// Makes the draft ready for the stage's commands, if that has not been done yet.
    pub(super) async fn prepare_draft(
        &mut self,
        files: &Arc<Files>,
        abandoned: &CancellationToken,
    ) -> io::Result<()> {
        if self.is_prepared {
            return Ok(());
        }
        // Git may take long over a large draft. If the step ends meanwhile, it is left to itself.
        let stage = files.clone();
        let making = tokio::task::spawn_blocking(move || {
            draft_of(&stage)?.prepare_git(&stage.view, &stage.plan.contract.scope)
        });
        let git = abandoned.run_until_cancelled(making).await;
        let git = git.ok_or(io::ErrorKind::Interrupted)??;
        let git = git.unwrap_or_else(|error| {
            files
                .reporter
                .notice(format!("commands have no git repository: {error}"));
            None
        });
        if let Some(file) = policy_against_git(&files.view) {
            files.reporter.notice(format!(
                "commands do not get your .git, since its history holds what {file} denies"
            ));
        }
        let (stage, places) = (files.clone(), self.places.clone());
        let preparing = tokio::task::spawn_blocking(move || {
            let draft = draft_of(&stage)?;
            draft.withhold(&stage.view, &stage.plan.contract.scope)?;
            if let Some(links) = &places.beside {
                draft.link_beside(links)?;
            }
            match git {
                Some(git) => draft.place_git(git, &places.git_objects)?,
                // An earlier run's objects may hold files that this stage must not read.
                None => draft.keep_git_objects(&[])?,
            }
            draft.expect_commands()
        });
        preparing.await??;
        self.is_prepared = true;
        Ok(())
    }
}

fn draft_of(files: &Files) -> io::Result<&Draft> {
    let draft = files.draft.as_deref();
    draft.ok_or_else(|| io::Error::other("the run has no draft"))
}

impl ShellSetup {
    pub(super) fn new(
        host: &Host,
        plan: &Plan,
        rights: &ShellRights,
        view: &View,
        opened: &[View],
    ) -> Result<ShellSetup, Failure> {
        let sandbox = host.sandbox()?.clone();
        let variables = &plan.flags.variables;
        let is_set = |name: &String| host.env.iter().any(|(set, _)| set == name);
        if let Some(unset) = variables.iter().find(|name| !is_set(name)) {
            let refusal = Failure::refused(format!("--env names {unset}, which is not set"));
            return Err(refusal.hint("export it first"));
        }
        let grants = system::Grants {
            sandbox: &sandbox,
            network: rights.network.is_granted(),
            git: shows_real_git(view),
            variables,
            opened: &opened_folders(host, plan, opened),
        };
        let unprepared = |error| {
            Failure::refused(format!(
                "cannot prepare the shell's temporary folder: {error}"
            ))
        };
        let throwaway = private::temporary_folder().map_err(unprepared)?;
        let shown = system::for_commands(&host.env, &host.workspace, throwaway.path(), &grants);
        let Shown {
            policy,
            env,
            beside,
        } = shown.map_err(unprepared)?;
        let bash = host.workspace.env().which("bash");
        let bash = bash.filter(|bash| policy.shows(&real_path(bash)));
        Ok(ShellSetup {
            interpreter: bash.map_or("/bin/sh".into(), |bash| bash.to_string_lossy().into()),
            sandbox,
            throwaway,
            policy,
            env,
            beside,
            network: rights.network.clone(),
            field_of_hosts: (plan.contract.scope.network != Network::OnRequest)
                .then(|| format!("`{}` in the manifest", Clause::ScopeNetwork)),
            users_proxy: host.env.only(env::NETWORK),
        })
    }

    pub(super) fn shows(&self, path: &Path) -> bool {
        self.policy.shows(path)
    }

    pub(super) fn has_network(&self) -> bool {
        self.network.is_granted()
    }

    /// Starts the sandbox. No command may run in it until [`ShellSession::prepare_draft`] has ended.
    pub(super) async fn start(self: &Arc<Self>, files: &Arc<Files>) -> io::Result<ShellSession> {
        if self.policy.has_overlays()
            && let Some(caches) = draft_of(files)?.take_caches()
        {
            // The sandbox was tried on the temporary folder, and the store's disk may take no overlay.
            match self.start_with(files, Some(caches)).await {
                Ok(session) => return Ok(session),
                Err(error) => tracing::debug!(%error, "the draft keeps no package caches"),
            }
        }
        self.start_with(files, None).await
    }

    async fn start_with(
        self: &Arc<Self>,
        files: &Arc<Files>,
        caches: Option<DraftCaches>,
    ) -> io::Result<ShellSession> {
        let draft = draft_of(files)?;
        let (tree, mount) = draft.for_sandbox();
        let (setup, stage) = (self.clone(), files.clone());
        let showing = move || setup.show_draft(&stage.view, draft_of(&stage)?);
        let (mut policy, places) = tokio::task::spawn_blocking(showing).await??;
        let mut proxy = None;
        match &self.network {
            Network::Closed | Network::OnRequest => policy.network = NetworkReach::Nothing,
            Network::Open => policy.network = NetworkReach::Everything,
            Network::Hosts(hosts) => {
                let allowed = Allowed {
                    hosts: hosts.clone(),
                    base_urls: Vec::new(),
                    field: self.field_of_hosts.clone(),
                };
                proxy = Some(Proxy::start(allowed, &self.users_proxy)?);
            }
        }
        let mut env = self.env.clone();
        if !self.sandbox.has_mounts() {
            let folder = self.throwaway.path().join("python");
            draft.relocate_variables(&mut env, &folder)?;
            policy.rules.push(Access::Read(folder));
            // A new folder each time, since commands can put links in it.
            let links = tempfile::tempdir_in(self.throwaway.path())?.keep();
            system::rename_for_draft(&mut env, files.view.tree.workspace().root(), &tree, &links)?;
            policy.rules.push(Access::Write(links));
        }
        let mut written = vec![self.throwaway.path().into(), tree];
        if let Some(caches) = &caches {
            policy.keep_overlays_in(&caches.folder);
            written.push(caches.folder.clone());
        }
        let setup = SandboxSetup {
            policy,
            env,
            proxy,
            written,
            mount,
        };
        let sandbox = self.sandbox.start(setup).await?;
        Ok(ShellSession {
            sandbox,
            places,
            is_prepared: false,
            _caches: caches,
        })
    }

    /// Gives all the sandbox's rules, with those that show the draft.
    fn show_draft(&self, view: &View, draft: &Draft) -> io::Result<(SandboxPolicy, DraftPlaces)> {
        let mut policy = self.policy.clone();
        let (tree, _) = draft.for_sandbox();
        let root = view.tree.workspace().root();
        let workspace = self.sandbox.show_draft(&mut policy, &tree, root, true);
        private::make_folder(&draft.git_objects())?;
        let objects = real_path(&draft.git_objects());
        let git_objects = self
            .sandbox
            .show_read_only(&mut policy, &objects, GIT_OBJECTS);
        let mut beside = None;
        if !self.sandbox.has_mounts() {
            beside = Some(self.beside.clone());
        } else if shows_real_git(view) {
            policy.rules.extend(self.git_index(view, draft));
        }
        Ok((
            policy,
            DraftPlaces {
                workspace,
                git_objects,
                beside,
            },
        ))
    }

    /// A copy of the real index, with which git takes a file that is masked or hidden for
    /// unchanged, unless the user has changed it. If git fails, commands get the index as it is.
    fn git_index(&self, view: &View, draft: &Draft) -> Option<Access> {
        let workspace = view.tree.workspace();
        let copy = self.throwaway.path().join("index");
        let is_altered = |path: &Path| {
            draft.absence(path).is_some() || draft.is_masked(path) || path.starts_with("..")
        };
        let index = workspace.git().copy_index(&copy, is_altered).ok()??;
        let is_shown = index.starts_with(workspace.root()) || self.policy.shows(&index);
        is_shown.then_some(Access::Substitute {
            path: index,
            with: copy,
            writable: false,
        })
    }
}

/// The modules that the workspace's venv imports from elsewhere, and then the user's own choices,
/// which so win.
fn opened_folders(host: &Host, plan: &Plan, opened: &[View]) -> Vec<OpenedFolder> {
    let mut folders = Vec::new();
    for (folder, modules) in system::imported_from_outside(&host.workspace) {
        if host.why_not_readable(&folder, false).is_none()
            && !system::is_too_wide(&folder, &host.env)
            && let Ok(view) = opened::view_of(&folder, host, plan)
        {
            let only = Some(modules);
            folders.push(OpenedFolder { view, only });
        }
    }
    folders.extend(opened.iter().map(|view| OpenedFolder {
        view: view.clone(),
        only: None,
    }));
    folders
}

/// Whether the user has allowed `.git`, and no policy forbids that.
fn shows_real_git(view: &View) -> bool {
    view.rules.secrets.is_allowed(".git".as_ref(), true) && policy_against_git(view).is_none()
}

/// The file of the policy that keeps `.git` from commands although the user has allowed it.
fn policy_against_git(view: &View) -> Option<&'static str> {
    let is_allowed = view.rules.secrets.is_allowed(".git".as_ref(), true);
    match view.rules.may_read(".git".as_ref(), true) {
        Err(Barrier::DeniedBy(file)) if is_allowed => Some(file),
        _ => None,
    }
}
