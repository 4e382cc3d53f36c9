//! What a stage's sandbox shows: the machine's tools, the draft, its git and the network.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::base::private;
use crate::base::process::{Env, env};
use crate::config::Host;
use crate::draft::{Draft, GitObjects};
use crate::gate::{Files, opened};
use crate::plan::{Plan, ShellRights};
use crate::sandbox::proxy::{Allowed, Proxy};
use crate::sandbox::system::{OpenedFolder, Shown};
use crate::sandbox::{Access, Policy, Reach, RunningSandbox, Sandbox, Setup, system};
use crate::types::{Clause, Failure, Network};
use crate::workspace::{Barrier, View, real_path};

/// Where a sandbox with mounts has the objects of the throwaway repository.
const GIT_OBJECTS: &str = "/run/yori-code/git";

/// All that the sandbox has but the draft.
pub(super) struct Machine {
    pub interpreter: String,
    sandbox: Sandbox,
    /// Holds the commands' home and their temporary folders.
    throwaway: private::TemporaryFolder,
    policy: Policy,
    env: Env,
    /// See [`Shown::beside`].
    beside: Vec<(OsString, PathBuf)>,
    network: Network,
    /// See [`Allowed::field`].
    field_of_hosts: Option<String>,
    /// The variables that name the user's own proxy.
    users_proxy: Env,
}

pub(super) struct Session {
    pub sandbox: RunningSandbox,
    /// The draft's path in the sandbox.
    pub workspace: PathBuf,
}

impl Machine {
    pub(super) fn new(
        host: &Host,
        plan: &Plan,
        rights: &ShellRights,
        view: &View,
        opened: &[View],
    ) -> Result<Machine, Failure> {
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
        Ok(Machine {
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

    pub(super) async fn start(
        self: &Arc<Self>,
        files: &Arc<Files>,
        abandoned: &CancellationToken,
    ) -> io::Result<Session> {
        let (machine, files) = (self.clone(), files.clone());
        let draft = files
            .draft
            .clone()
            .ok_or_else(|| io::Error::other("the run has no draft"))?;
        let (tree, mount) = draft.for_sandbox();
        // Git may take long over a large draft. If the step ends meanwhile, it is left to itself.
        let (own, stage) = (draft.clone(), files.clone());
        let preparing = tokio::task::spawn_blocking(move || {
            own.prepare_git(&stage.view, &stage.plan.contract.scope)
        });
        let git = abandoned
            .run_until_cancelled(preparing)
            .await
            .ok_or(io::ErrorKind::Interrupted)??;
        let git = git.unwrap_or_else(|error| {
            files
                .reporter
                .notice(format!("commands have no git repository: {error}"));
            None
        });
        let relocated = draft.clone();
        let real_workspace = files.view.tree.workspace().root().to_owned();
        let showing = move || machine.show_draft(&files, &draft, git);
        let (mut policy, workspace) = tokio::task::spawn_blocking(showing).await??;
        let mut proxy = None;
        match &self.network {
            Network::Closed | Network::OnRequest => policy.network = Reach::Nothing,
            Network::Open => policy.network = Reach::Everything,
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
            relocated.relocate_variables(&mut env, &folder)?;
            policy.rules.push(Access::Read(folder));
            // A new folder each time, since commands can put links in it.
            let links = tempfile::tempdir_in(self.throwaway.path())?.keep();
            system::rename_for_draft(&mut env, &real_workspace, &tree, &links)?;
            policy.rules.push(Access::Write(links));
        }
        let setup = Setup {
            policy,
            env,
            proxy,
            written: vec![self.throwaway.path().into(), tree],
            mount,
        };
        let sandbox = self.sandbox.start(setup).await?;
        Ok(Session { sandbox, workspace })
    }

    /// Makes the draft ready for the stage's commands. Gives the rules that show it, and its path
    /// in the sandbox.
    fn show_draft(
        &self,
        files: &Files,
        draft: &Draft,
        git: Option<GitObjects>,
    ) -> io::Result<(Policy, PathBuf)> {
        let (view, scope) = (&files.view, &files.plan.contract.scope);
        if let Some(file) = policy_against_git(view) {
            files.reporter.notice(format!(
                "commands do not get your .git, since its history holds what {file} denies"
            ));
        }
        draft.withhold(view, scope)?;
        let mut policy = self.policy.clone();
        let (tree, _) = draft.for_sandbox();
        let workspace =
            self.sandbox
                .show_draft(&mut policy, &tree, view.tree.workspace().root(), true);

        if !self.sandbox.has_mounts() {
            draft.link_beside(&self.beside)?;
        }

        let objects = real_path(&draft.git_objects());
        let (objects_at, rule) = if self.sandbox.has_mounts() {
            let rule = Access::Substitute {
                path: GIT_OBJECTS.into(),
                with: objects,
                writable: false,
            };
            (GIT_OBJECTS.into(), rule)
        } else {
            (objects.clone(), Access::Read(objects))
        };
        if let Some(git) = git {
            draft.place_git(git, &objects_at)?;
            policy.rules.push(rule);
        }
        if shows_real_git(view) && self.sandbox.has_mounts() {
            policy.rules.extend(self.git_index(view, draft));
        }
        draft.expect_commands()?;
        Ok((policy, workspace))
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
