//! The command line: the only code that reads settings or prints.

mod args;
mod ask;
mod commands;
mod context;
mod invocation;
mod logging;
mod outline;
mod output;
mod progress;
mod render;
mod signals;
mod usage;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

use self::args::{Cli, Command};
use self::context::Context;
pub(crate) use self::invocation::reserved;
use self::outline::Outline;
use self::signals::interruptible;
use self::usage::usage;
use crate::authoring::schemas;
use crate::gate::serve::relay;
use crate::sandbox;
use crate::types::{Envelope, Failure, Status};

/// How a command ends. A failure has not been shown yet.
type CommandResult = Result<Status, Failure>;

/// The status of a command that looks for faults.
fn verdict(has_passed: bool) -> Status {
    if has_passed {
        Status::Ok
    } else {
        Status::Failed
    }
}

pub fn main() -> ExitCode {
    let args: Vec<OsString> = std::env::args_os().skip(1).collect();
    if let Some(result) = sandbox::run_as_helper(&args, context::environment()) {
        let code = result.unwrap_or_else(|error| {
            output::eprint(error.to_string());
            127
        });
        return code.into();
    }
    logging::init(context::environment());
    let outline = Outline::scan(args);
    let result = match &outline.capability {
        Some(name) => Context::new(&outline.global)
            .and_then(|context| commands::run::run(&context, name, outline.args)),
        None => {
            let program = OsString::from("yori-code");
            match Cli::try_parse_from(std::iter::once(program).chain(outline.args)) {
                Ok(cli) => dispatch(cli),
                Err(error) => usage(error),
            }
        }
    };
    let mut status = match result {
        Ok(status) => status,
        Err(failure) => {
            let status = failure.status;
            if outline.global.json {
                output::print_json(&Envelope::of_failure(
                    outline.capability.as_deref(),
                    failure,
                ));
            } else {
                output::eprint(render::failure(&failure));
            }
            status
        }
    };
    if output::output_was_lost() {
        status = status.max(Status::Error);
    }
    status.exit_code().into()
}

fn dispatch(cli: Cli) -> CommandResult {
    use commands::*;
    let context = || Context::new(&cli.global);
    match cli.command {
        Command::Run { capability, inputs } => run::run(
            &context()?,
            &capability,
            inputs.into_iter().map(Into::into).collect(),
        ),
        Command::Init { backend, hook } => init::init(&context()?, backend, hook),
        Command::List => list::list(&context()?),
        Command::Describe { capability } => describe::describe(&context()?, &capability),
        Command::Validate(args) => validate::validate(&context()?, &args),
        Command::Explain {
            capability,
            plan,
            assign,
            consent,
        } => {
            let mut options = plan.options(consent.yes);
            options.assign = assign;
            explain::explain(&context()?, &capability, options)
        }
        Command::Verify(args) => verify::verify(&context()?, args),
        Command::Runs { all, since } => runs::runs(&context()?, all, since.as_deref()),
        Command::Pack { command } => pack::pack(&context()?, command),
        Command::Show { run } => show::show(&context()?, run.as_deref()),
        Command::Apply(args) => apply::apply(&context()?, args),
        Command::Discard { run } => apply::discard(&context()?, run.as_deref()),
        Command::Undo { run, only, force } => undo::undo(&context()?, run, &only, force),
        Command::Dismiss { id, reason } => dismiss::dismiss(&context()?, &id, &reason),
        Command::New { name, yaml } => new::new(&context()?, &name, yaml),
        Command::Test(args) => test::test(&context()?, args),
        Command::Import { files } => import::import(&context()?, &files),
        Command::Mcp {
            capabilities,
            plan,
            yes,
        } => mcp::mcp(context()?, capabilities, plan.options(false), &yes),
        Command::Doctor => doctor::doctor(&context()?),
        Command::Completions { shell } => completions::completions(&context()?, shell),
        Command::Schema { name } => {
            output::print_json(&schemas::named(&name));
            Ok(Status::Ok)
        }
        Command::Relay { socket } => {
            let relayed = relay(&socket, std::io::stdin(), std::io::stdout());
            relayed
                .map(|()| Status::Ok)
                .map_err(|error| Failure::error(format!("the relay failed: {error}")))
        }
    }
}
