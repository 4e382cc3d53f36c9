//! The folders that the user has opened with `--allow-dir`. Each is seen as a workspace of its own,
//! so the same rules keep its secrets.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::tools::{self, CallContext, ToolOutput};
use super::{Files, Refusal};
use crate::config::{Host, Policy};
use crate::plan::Plan;
use crate::types::{Failure, OwnTool, Scope};
use crate::workspace::{Rules, Secrets, Tree, View, real_path};

/// A folder outside the workspace, under the rules for secrets, the plan's `scope.deny`, and the
/// policies that would hold for a run there.
pub(super) fn view_of(folder: &Path, host: &Host, plan: &Plan) -> Result<View, Failure> {
    let workspace = host.workspace.neighbour(folder)?;
    // `--allow-secret .env` is about the workspace. Only a whole path uncovers a secret here.
    let mut allowed = plan.flags.allowed_secrets.clone();
    allowed.retain(|pattern| Path::new(pattern).starts_with(folder));
    let secrets = Secrets::discover(&workspace, host.keys(), &allowed)?;
    let scope = Scope {
        deny: plan.contract.scope.deny.clone(),
        ..Scope::default()
    };
    let mut policies = Policy::paths_below(&workspace, &secrets.policy_folders)?;
    let above = Policy::load_all(&host.policy_files, &workspace, &[])?;
    policies.extend(above.iter().map(Policy::paths));
    let mut rules = Rules::new(&workspace, &scope, secrets.into()).map_err(Failure::refused)?;
    rules.policies = policies;
    Ok(View {
        rules: rules.into(),
        tree: Tree::on_disk(&workspace)?.into(),
    })
}

/// Carries out a call that writes nothing, in the opened folder that its path leads into, or else
/// in the workspace.
pub(super) async fn call(
    opened: &[View],
    tool: OwnTool,
    mut arguments: Value,
    mut context: CallContext,
) -> Result<ToolOutput, Refusal> {
    let takes_a_path = matches!(
        tool,
        OwnTool::ReadFile | OwnTool::ListDir | OwnTool::GrepSimple
    );
    let files = context.files.clone();
    let found = match arguments["path"].as_str() {
        Some(given) if takes_a_path => locate(opened, files.view.tree.workspace().root(), given),
        _ => None,
    };
    let Some((view, path)) = found else {
        return tools::call(tool, arguments, context).await;
    };
    arguments["path"] = path.into();
    context.files = Arc::new(Files {
        plan: files.plan.clone(),
        view: view.clone(),
        draft: None,
        reporter: files.reporter.clone(),
        // What is read here says nothing of the workspace's file of the same name.
        readings: Arc::default(),
    });
    let mut output = tools::call(tool, arguments, context).await?;
    output.files.clear();
    if tool != OwnTool::ReadFile {
        let folder = view.tree.workspace().root().display();
        output.text = format!("[Paths start from {folder}.]\n{}", output.text);
    }
    Ok(output)
}

/// The opened folder that holds a path, and the path within it.
fn locate<'a>(opened: &'a [View], workspace: &Path, given: &str) -> Option<(&'a View, String)> {
    opened.first()?;
    let path = real_path(&workspace.join(given));
    if path.starts_with(workspace) {
        return None;
    }
    opened.iter().find_map(|view| {
        let inside = path.strip_prefix(view.tree.workspace().root()).ok()?;
        Some((view, format!("./{}", inside.display())))
    })
}
