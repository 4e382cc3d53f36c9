//! `yori-code mcp`.

use crate::capability::catalog::WORKSPACE_FOLDERS;
use crate::cli::context::Context;
use crate::cli::{CommandResult, interruptible};
use crate::mcp::Server;
use crate::run::Options;
use crate::types::Status;

pub(crate) fn mcp(context: Context, mut options: Options, consented: &[String]) -> CommandResult {
    options.trust.clone_from(&context.trust);
    let (host, catalog, folder) = (context.host()?, context.catalog()?, context.folder.clone());
    options
        .members(&host)
        .into_iter()
        .try_for_each(|spec| host.profiles.resolve(spec).map(drop))?;
    let consented = consented
        .iter()
        .map(|name| catalog.find(name).map(|found| found.capability))
        .collect::<Result<_, _>>()?;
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
