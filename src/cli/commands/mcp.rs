//! `yori-code mcp`.

use std::sync::{Arc, Mutex};

use crate::capability::catalog::WORKSPACE_FOLDERS;
use crate::cli::context::Context;
use crate::cli::{CommandResult, interruptible};
use crate::config::Host;
use crate::mcp::CapabilityServer;
use crate::run::Options;
use crate::types::{Failure, Status, Tools, suggest_tool_among};

pub(crate) fn mcp(
    context: Context,
    served: Vec<String>,
    mut options: Options,
    consents: &[String],
) -> CommandResult {
    options.trust.clone_from(&context.trust);
    let current_host = current_host(context.clone());
    let host = current_host()?;
    for spec in options.members(&host) {
        host.profiles.resolve(spec)?;
    }
    let catalog = context.catalog()?;
    for name in &served {
        catalog.find(name)?;
    }
    let mut defined = Tools::new();
    for found in catalog.usable() {
        defined.extend(found.capability.command_tools());
    }
    let mut forbidden = options.flags.forbid.iter();
    if let Some(tool) = forbidden.find(|tool| tool.is_command() && !defined.contains(tool)) {
        let refusal = Failure::refused(format!("--forbid: there is no tool `{tool}`"));
        return Err(refusal.hint(suggest_tool_among(tool.name(), &defined)));
    }
    let mut consented = Vec::new();
    for name in consents {
        if !served.is_empty() && !served.contains(name) {
            let refusal = Failure::refused(format!("--yes names `{name}`, which is not served"));
            return Err(refusal.hint("add it to the capabilities after `mcp`"));
        }
        consented.push(catalog.find(name)?.capability);
    }
    let folder = context.folder.clone();
    let mut manifest_folders =
        Vec::from(WORKSPACE_FOLDERS.map(|name| context.workspace.root().join(name)));
    manifest_folders.extend(context.users_capabilities());
    interruptible(|stop| {
        let server = CapabilityServer {
            host: Box::new(current_host),
            catalog: Box::new(move || context.catalog()),
            served,
            manifest_folders,
            folder,
            options,
            consented,
            stop,
            session: Default::default(),
        };
        server.serve_on(tokio::io::stdin(), tokio::io::stdout())
    })?;
    Ok(Status::Ok)
}

/// Gives the same host until the config changes, since a host remembers its trial of the sandbox.
fn current_host(context: Context) -> impl Fn() -> Result<Arc<Host>, Failure> {
    let last = Mutex::new(None);
    move || {
        let config = context
            .config_file()
            .and_then(|file| std::fs::read(file).ok());
        let mut last = last.lock().expect("no holder panics");
        if let Some((known, host)) = &*last
            && *known == config
        {
            return Ok(Arc::clone(host));
        }
        let host = context.host()?;
        *last = Some((config, Arc::clone(&host)));
        Ok(host)
    }
}
