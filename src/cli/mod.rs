//! The command line: the only code that reads settings or prints.

mod args;
mod commands;
mod context;
mod invocation;
mod output;
mod progress;
mod render;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use self::args::{Cli, Command};
use self::context::Context;
pub use self::invocation::reserved;
use crate::authoring::schemas;
use crate::gate::serve::relay;
use crate::types::{Envelope, Failure, Status};

/// How a command ends. A failure has not been shown yet.
type CommandResult = Result<Status, Failure>;

pub fn main() -> ExitCode {
    let mut args: Vec<OsString> = std::env::args_os().skip(1).collect();
    let outline = invocation::outline(&args);
    let word = |place: &usize| args[*place].to_string_lossy().into_owned();
    let (first, second) = (
        outline.words.first().map(word),
        outline.words.get(1).map(word),
    );
    let capability = match first.as_deref() {
        Some("run") => second,
        Some(name) if !reserved().commands.iter().any(|command| command == name) => first.clone(),
        _ => None,
    };
    let ending = match &capability {
        Some(name) => {
            let names = if first.as_deref() == Some("run") {
                2
            } else {
                1
            };
            outline.words[..names]
                .iter()
                .rev()
                .for_each(|place| drop(args.remove(*place)));
            Context::new(&outline.global)
                .and_then(|context| commands::run::run(&context, name, args))
        }
        None => Cli::try_parse_from([OsString::from("yori-code")].into_iter().chain(args))
            .map_or_else(usage, dispatch),
    };
    let mut status = ending.unwrap_or_else(|failure| {
        let status = failure.status;
        if outline.global.json {
            output::print_json(&Envelope::of_failure(capability.as_deref(), failure))
        } else {
            output::eprint(render::failure(&failure))
        }
        status
    });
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
        Command::List => list::list(&context()?),
        Command::Describe { capability } => describe::describe(&context()?, &capability),
        Command::Validate { paths, hook } => validate::validate(&context()?, &paths, hook),
        Command::Explain {
            capability,
            plan,
            consent,
        } => explain::explain(&context()?, &capability, &plan.options(consent.yes)),
        Command::Verify {
            capability,
            all,
            backends,
            consent,
        } => verify::verify(
            &context()?,
            capability.as_deref(),
            all,
            backends.options(consent.yes),
        ),
        Command::Runs => runs::runs(&context()?),
        Command::Show { run } => show::show(&context()?, run.as_deref()),
        Command::Undo { run, force } => undo::undo(&context()?, run.as_deref(), force),
        Command::New { name, yaml } => new::new(&context()?, &name, yaml),
        Command::Test { capability } => test::test(&context()?, capability.as_deref()),
        Command::Import { files } => import::import(&context()?, &files),
        Command::Mcp { plan, yes } => mcp::mcp(context()?, plan.options(false), &yes),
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

/// Help and the version are results. Anything else from the parser is a refusal.
fn usage(error: clap::Error) -> CommandResult {
    if !error.use_stderr() {
        output::print(error.render().ansi().to_string());
        return Ok(Status::Ok);
    }
    let text = error.render().to_string();
    if error.kind() == clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        output::eprint(text);
        return Err(Failure::refused("name a capability or a command"));
    }
    let mut paragraphs = text
        .trim_start_matches("error: ")
        .split("\n\n")
        .map(|paragraph| paragraph.split_whitespace().collect::<Vec<_>>().join(" "));
    let message = paragraphs.next().unwrap_or_default();
    let tip = paragraphs.find_map(|paragraph| paragraph.strip_prefix("tip: ").map(String::from));
    Err(Failure::refused(message).hint(tip.unwrap_or("see --help".into())))
}

/// Runs work that Ctrl-C, SIGTERM or a closed terminal asks to stop. A second signal ends the process.
fn interruptible<T, F: Future<Output = Result<T, Failure>>>(
    work: impl FnOnce(CancellationToken) -> F,
) -> Result<T, Failure> {
    let cannot_start = |error| Failure::error(format!("cannot start: {error}"));
    // One thread, since Linux ends a child with the thread that started it.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(cannot_start)?;
    let result = runtime.block_on(async {
        let interrupted = CancellationToken::new();
        for kind in [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::hangup(),
        ] {
            let (mut signals, interrupted) =
                (signal(kind).map_err(cannot_start)?, interrupted.clone());
            tokio::spawn(async move {
                signals.recv().await;
                interrupted.cancel();
                signals.recv().await;
                std::process::exit(Status::Interrupted.exit_code().into());
            });
        }
        // Handled, a write past `ulimit -f` is an error that we can report.
        let _oversized = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()));
        work(interrupted).await
    });
    // A read that was abandoned must not keep the process alive.
    runtime.shutdown_background();
    result
}
