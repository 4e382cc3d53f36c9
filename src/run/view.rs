//! What a stage sees of the workspace.

use std::path::PathBuf;
use std::sync::Arc;

use super::{CompiledRun, RunSpec, inputs, linked};
use crate::capability::manifest::InputKind;
use crate::config::{Host, Policy};
use crate::draft::Draft;
use crate::plan::Plan;

use crate::types::{Failure, Scope};
use crate::workspace::{Protected, Rules, Secrets, Tree, View, real_path};

/// Refuses a workspace that would put the user's own files in the model's reach.
pub(super) fn check_workspace(host: &Host, allowed_secrets: &[String]) -> Result<(), Failure> {
    let root = host.workspace.root();
    let Some(fault) = host.why_not_readable(root, !allowed_secrets.is_empty()) else {
        return Ok(());
    };
    let refusal = Failure::refused(format!("the workspace, {}, {fault}", root.display()));
    Err(refusal.hint("go to a project's folder, or name one with -C DIR"))
}

pub(super) fn discover_secrets(spec: &RunSpec, host: &Host) -> Result<Arc<Secrets>, Failure> {
    let allowed = &spec.options.flags.allowed_secrets;
    let secrets = Secrets::discover(&host.workspace, host.keys(), allowed)?;
    if spec
        .capability
        .input_of_kind(InputKind::Orientation)
        .is_some()
    {
        // The prompt would wait for git's answer. A failure is kept, and is told there.
        let _ = secrets.uncommitted_files();
    }
    Ok(secrets.with_named(named_files(spec, host)).into())
}

/// The files that the user named. A manifest's default or a stage's `with` names none, since a
/// workspace could then uncover its private files.
fn named_files(spec: &RunSpec, host: &Host) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in inputs::of_kind(&spec.capability, InputKind::Files, &spec.inputs) {
        let file = real_path(&spec.folder.join(path));
        files.extend(file.strip_prefix(host.workspace.root()).map(PathBuf::from));
    }
    files
}

impl CompiledRun {
    /// The files on the new side of the selection. A draft takes the place of the workspace.
    pub(super) fn files_to_select_from(&self, draft: Option<&Arc<Draft>>) -> Result<Tree, Failure> {
        match (draft, &self.range) {
            (Some(draft), _) => draft.tree(),
            (None, Some(range)) => range.target_tree(&self.host.workspace),
            (None, None) => Tree::on_disk(&self.host.workspace),
        }
    }

    /// A tree as a plan's contract lets it be seen.
    pub(super) fn view(&self, plan: &Plan, tree: Tree) -> Result<View, Failure> {
        self.view_in_scope(&plan.contract.scope, plan, tree)
    }

    /// The same with another scope.
    pub(super) fn view_in_scope(
        &self,
        scope: &Scope,
        plan: &Plan,
        tree: Tree,
    ) -> Result<View, Failure> {
        let (workspace, secrets) = (&self.host.workspace, &self.secrets);
        let bad_pattern = |why| Failure::refused(format!("bad pattern: {why}"));
        let mut scope = linked::narrowed(scope, &tree).map_err(bad_pattern)?;
        let tree = Arc::new(tree);
        let view_of = |scope: &Scope| {
            let below = Policy::paths_below(workspace, &secrets.policy_folders)?;
            let mut rules = Rules::new(workspace, scope, secrets.clone()).map_err(bad_pattern)?;
            rules.encodings = self.host.encodings(&plan.flags.encodings)?;
            rules.policies = plan.flags.policies.iter().map(Policy::paths).collect();
            rules.policies.extend(below);
            rules.reads_a_commit = tree.is_stored();
            // A held run's protected paths are asked about when it is applied.
            if !plan.flags.consent && !self.spec.options.hold {
                rules.protected = Some(Protected::new(workspace, self.catalog.named_paths()));
            }
            Ok::<_, Failure>(View {
                tree: tree.clone(),
                rules: Arc::new(rules),
            })
        };
        let view = view_of(&scope)?;
        let Some(layer) = linked::without_rule_files(&scope, &view) else {
            return Ok(view);
        };
        scope.write.push(layer);
        view_of(&scope)
    }
}
