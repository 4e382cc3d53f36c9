//! Names the flag that would open the wall at which a command seems to have failed.

use std::path::Path;

use super::setup::ShellSetup;
use crate::base::text::escape_line;
use crate::gate::Files;
use crate::gate::walls::mentions;
use crate::sandbox::system;
use crate::types::Network;
use crate::workspace::real_path;

const MAX_NAMED_LINKS: usize = 3;

/// Where the draft has a path of its own, a command that names the workspace finds nothing there.
pub(super) fn for_real_path(files: &Files, draft: &Path, text: &str) -> Option<String> {
    let root = files.view.tree.workspace().root();
    let path = root.to_string_lossy();
    let is_in_name = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    let is_named = text.match_indices(&*path).any(|(start, _)| {
        !text[..start].ends_with(is_in_name) && !text[start + path.len()..].starts_with(is_in_name)
    });
    (is_named && draft != root).then(|| {
        escape_line(&format!(
            "commands start in a copy of the workspace and cannot read {path} itself, so they must name its files by relative paths"
        ))
    })
}

/// `text` is a failed command with what it printed. The same words go to the model and the user.
pub(super) fn after_failure(setup: &ShellSetup, files: &Files, text: &str) -> Vec<String> {
    let mut hints = Vec::new();
    if let Some(draft) = &files.draft {
        let root = files.view.tree.workspace().root();
        for link in draft.links().iter().filter(|link| mentions(text, link)) {
            let target = real_path(&root.join(link));
            if target.starts_with(root) || setup.shows(&target) || !target.exists() {
                continue;
            }
            let folder = target.ancestors().find(|place| place.is_dir());
            let folder = folder.unwrap_or(&target).to_string_lossy();
            hints.push(escape_line(&format!(
                "{} is a link that leads out of the workspace; --allow-dir {} opens its folder",
                link.display(),
                shlex::try_quote(&folder).unwrap_or_default()
            )));
        }
        hints.truncate(MAX_NAMED_LINKS);
    }
    let is_on_request = files.plan.contract.scope.network == Network::OnRequest;
    if is_on_request && !setup.has_network() && system::says_it_is_offline(text) {
        hints.push("commands have no network; --allow-host HOST opens it for one run".into());
    }
    hints
}
