//! `yori-code completions`.

use clap::CommandFactory;

use crate::catalog::Origin;
use crate::cli::args::Cli;
use crate::cli::context::Context;
use crate::cli::output::say_as_is;
use crate::cli::{Ending, invocation};
use crate::outcome::Status;

/// A shell runs this script, so no text from a workspace goes into it.
pub fn completions(context: &Context, shell: clap_complete::Shell) -> Ending {
    let trusted = context.catalog()?.usable().into_iter().filter(|found| found.origin != Origin::Workspace);
    // The flags that every subcommand inherits may not be declared twice.
    let cli = Cli::command().mut_args(|flag| flag.global(false));
    let mut command = cli.subcommands(trusted.map(|found| invocation::command_for(&found.capability)));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "yori-code", &mut script);
    // In its bash script, clap_complete spells a hyphenated program's name in two ways.
    say_as_is(&String::from_utf8_lossy(&script).replace("yori__subcmd__code", "yori__code"));
    Ok(Status::Ok)
}
