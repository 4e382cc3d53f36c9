//! Says in a run's record who ran what.

use super::RunSpec;
use crate::base::text::sha256;
use crate::config::Host;
use crate::types::{Attribution, HashedFile, Network};

/// The part that follows from the request.
pub(super) fn for_request(spec: &RunSpec) -> Attribution {
    let flags = &spec.options.flags;
    let mut consents = Vec::new();
    if flags.consent {
        consents.push("--yes".to_owned());
    }
    for (flag, values) in [
        ("--allow-secret", &flags.allowed_secrets),
        ("--env", &flags.variables),
    ] {
        consents.extend(values.iter().map(|value| format!("{flag} {value}")));
    }
    for folder in &flags.allowed_folders {
        consents.push(format!("--allow-dir {}", folder.display()));
    }
    match &flags.allowed_hosts {
        Network::Hosts(hosts) => {
            consents.extend(hosts.iter().map(|host| format!("--allow-host {host}")));
        }
        Network::Open => consents.push("--allow-host *".into()),
        Network::Closed | Network::OnRequest => {}
    }
    let manifest = spec.capability.source.as_ref().map(|source| HashedFile {
        file: source.name.clone(),
        sha256: sha256(&source.text),
    });
    let policies = flags.policies.iter().map(|policy| HashedFile {
        file: policy.file.into(),
        sha256: policy.sha256.clone(),
    });
    Attribution {
        manifest,
        policies: policies.collect(),
        consents,
        ..Attribution::default()
    }
}

/// Adds the part that follows from the machine.
pub(super) fn with_machine(attribution: Attribution, host: &Host) -> Attribution {
    let workspace = &host.workspace;
    let head = || {
        workspace
            .git_folder()
            .and_then(|_| workspace.git().commit("HEAD").ok())
    };
    Attribution {
        user: Some(user_name(host)),
        machine: Some(rustix::system::uname().nodename().to_string_lossy().into()),
        commit: attribution.commit.or_else(head),
        version: Some(env!("CARGO_PKG_VERSION").into()),
        ..attribution
    }
}

/// The account's name. macOS and directory services keep it out of `/etc/passwd`.
fn user_name(host: &Host) -> String {
    let id = rustix::process::getuid().as_raw().to_string();
    let accounts = std::fs::read_to_string("/etc/passwd").unwrap_or_default();
    let account = accounts
        .lines()
        .find(|line| line.split(':').nth(2) == Some(&id));
    let name = account.and_then(|line| line.split(':').next());
    name.or(host.env.get("USER")).unwrap_or(&id).into()
}
