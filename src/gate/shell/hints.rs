//! Names the flag that would open the wall at which a command seems to have failed.

use super::setup::Machine;
use crate::base::text::escape_line;
use crate::gate::Files;
use crate::gate::walls::mentions;
use crate::sandbox::system;
use crate::types::Network;
use crate::workspace::real_path;

const MAX_NAMED_LINKS: usize = 3;

/// `text` is a failed command with what it printed. The same words go to the model and the user.
pub(super) fn after_failure(machine: &Machine, files: &Files, text: &str) -> Vec<String> {
    let mut hints = Vec::new();
    if let Some(draft) = &files.draft {
        let root = files.view.tree.workspace().root();
        for link in draft.links().iter().filter(|link| mentions(text, link)) {
            let target = real_path(&root.join(link));
            if target.starts_with(root) || machine.shows(&target) || !target.exists() {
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
    if is_on_request && !machine.has_network() && system::says_it_is_offline(text) {
        hints.push("commands have no network; --allow-host HOST opens it for one run".into());
    }
    hints
}
