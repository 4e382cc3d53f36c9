//! `yori-code mcp`.

use crate::capability::catalog::WORKSPACE_FOLDERS;
use crate::cli::context::Context;
use crate::cli::{CommandResult, interruptible};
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
    let host = context.host()?;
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
    let for_host = context.clone();
    let folder = context.folder.clone();
    let mut manifest_folders =
        Vec::from(WORKSPACE_FOLDERS.map(|name| context.workspace.root().join(name)));
    manifest_folders.extend(context.users_capabilities());
    // The lock file in it changes with each pack.
    manifest_folders.push(context.workspace.root().join(".yori"));
    interruptible(|stop| {
        let server = CapabilityServer {
            host: Box::new(move || for_host.host()),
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
