//! What the user opens the wall for: the flags and the config's settings, joined and checked.

use super::{CompiledRun, RunSpec};
use crate::config::Host;
use crate::sandbox::system;
use crate::types::{Clause, Failure, Network};

/// Adds the config's openings to the flags, and makes each opened folder a real path.
pub(super) fn complete(spec: &mut RunSpec, host: &Host) -> Result<(), Failure> {
    let (flags, settings) = (&mut spec.options.flags, &host.openings);
    flags
        .allowed_secrets
        .extend_from_slice(&settings.allow_secrets);
    flags.variables.extend_from_slice(&settings.env);
    let named = std::mem::take(&mut flags.allowed_folders);
    for given in named.iter().chain(&settings.allow_dirs) {
        let refusal =
            |why: &str| Failure::refused(format!("--allow-dir {}: {why}", given.display()));
        let folder = spec.folder.join(given).canonicalize();
        let folder = folder.map_err(|error| refusal(&error.to_string()))?;
        if !folder.is_dir() {
            return Err(refusal("it is not a folder"));
        }
        let mut fault = host.why_not_readable(&folder, false);
        let holds_our_files =
            crate::workspace::real_path(&std::env::temp_dir()).starts_with(&folder);
        if system::is_too_wide(&folder, &host.env) || holds_our_files {
            fault = fault.or(Some("holds the temporary files of other programs"));
        }
        if let Some(fault) = fault {
            return Err(refusal(&format!("it {fault}")).hint("name only the folder that is needed"));
        }
        if !folder.starts_with(host.workspace.root()) {
            flags.allowed_folders.push(folder);
        }
    }
    // A folder's own rules must follow those of any folder that holds it.
    flags.allowed_folders.sort();
    flags.allowed_folders.dedup();
    Ok(())
}

impl CompiledRun {
    /// Refuses an `--allow-host` that no stage's contract provides for.
    pub(super) fn check_allowed_hosts(&self) -> Result<(), Failure> {
        let asked = &self.spec.options.flags.allowed_hosts;
        let stages = self.stages();
        let mut plans = stages.iter().flat_map(|stage| stage.plans());
        if !asked.is_granted()
            || plans.any(|plan| provides_for(&plan.contract.scope.network, asked))
        {
            return Ok(());
        }
        let capability = &self.spec.capability;
        let refusal = Failure::refused(format!(
            "`{}` does not take this --allow-host (clause {}): its network is {}",
            capability.name,
            Clause::ScopeNetwork,
            capability.contract.scope.network
        ));
        Err(refusal.hint("its manifest needs `scope.network = \"on_request\"`, which `task` has"))
    }
}

fn provides_for(contract: &Network, asked: &Network) -> bool {
    match (contract, asked) {
        (Network::OnRequest | Network::Open, _) => true,
        (_, Network::Hosts(hosts)) => hosts.iter().all(|host| contract.covers(host)),
        _ => false,
    }
}
