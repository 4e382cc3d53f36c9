//! `yori-code completions`.

use clap::{Command, CommandFactory, value_parser};

use crate::capability::catalog::{Found, Origin};
use crate::cli::args::Cli;
use crate::cli::context::Context;
use crate::cli::output::print_raw;
use crate::cli::{CommandResult, invocation};
use crate::types::Status;

pub fn completions(context: &Context, shell: clap_complete::Shell) -> CommandResult {
    let usable = context.catalog()?.usable();
    // Make the global flags local: each capability declares them itself, and clap refuses a repeat.
    let cli = Cli::command().mut_args(|flag| flag.global(false));
    let mut command = cli.subcommands(usable.iter().map(subcommand));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "yori-code", &mut script);
    // Mend the bash script, in which clap_complete spells a hyphenated program's name in two ways.
    print_raw(&String::from_utf8_lossy(&script).replace("yori__subcmd__code", "yori__code"));
    Ok(Status::Ok)
}

/// A capability's parser. A workspace's descriptions and choices are left out, since a shell runs
/// the script and only the names have been checked.
fn subcommand(found: &Found) -> Command {
    let command = invocation::command_for(&found.capability);
    if found.origin != Origin::Workspace {
        return command;
    }
    command
        .about(None)
        .mut_args(|flag| match flag.get_help_heading() {
            None | Some("Inputs") => flag.help(None).value_parser(value_parser!(String)),
            _ => flag,
        })
}
