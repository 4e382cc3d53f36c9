//! `yori-code mcp`.

use crate::capability::catalog::WORKSPACE_FOLDERS;
use crate::cli::context::Context;
use crate::cli::{CommandResult, interruptible};
use crate::mcp::Server;
use crate::run::Options;
use crate::types::Status;

pub(crate) fn mcp(context: Context, mut options: Options, consents: &[String]) -> CommandResult {
    options.trust.clone_from(&context.trust);
    let host = context.host()?;
    for spec in options.members(&host) {
        host.profiles.resolve(spec)?;
    }
    let catalog = context.catalog()?;
    let mut consented = Vec::new();
    for name in consents {
        consented.push(catalog.find(name)?.capability);
    }
    let folder = context.folder.clone();
    let mut manifest_folders =
        Vec::from(WORKSPACE_FOLDERS.map(|name| context.workspace.root().join(name)));
    manifest_folders.extend(context.users_capabilities());
    interruptible(|stop| {
        let server = Server {
            host,
            catalog: Box::new(move || context.catalog()),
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
