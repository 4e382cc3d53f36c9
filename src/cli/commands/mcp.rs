//! `yori-code mcp`.

use crate::cli::context::Context;
use crate::cli::{CommandResult, interruptible};
use crate::mcp::Server;
use crate::run::Options;
use crate::types::Status;

pub fn mcp(context: Context, options: Options, consented: &[String]) -> CommandResult {
    let (host, catalog, folder) = (context.host()?, context.catalog()?, context.folder.clone());
    options
        .members(&host)
        .into_iter()
        .try_for_each(|spec| host.profiles.resolve(spec).map(drop))?;
    let consented = consented
        .iter()
        .map(|name| catalog.find(name).map(|found| found.capability))
        .collect::<Result<_, _>>()?;
    interruptible(|stop| {
        let server = Server {
            host,
            catalog: Box::new(move || context.catalog()),
            folder,
            options,
            consented,
            stop,
            running: Default::default(),
        };
        server.serve_on(tokio::io::stdin(), tokio::io::stdout())
    })?;
    Ok(Status::Ok)
}
