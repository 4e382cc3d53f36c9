//! `yori-code completions`.

use clap::CommandFactory;

use crate::capability::catalog::{Found, Origin};
use crate::cli::args::Cli;
use crate::cli::context::Context;
use crate::cli::output::print_raw;
use crate::cli::{CommandResult, invocation};
use crate::types::Status;

/// A shell runs this script, so of a workspace only its checked names go into it.
pub fn completions(context: &Context, shell: clap_complete::Shell) -> CommandResult {
    let usable = context.catalog()?.usable();
    let command_of = |found: &Found| match invocation::command_for(&found.capability) {
        command if found.origin != Origin::Workspace => command,
        command => command
            .about(None)
            .mut_args(|flag| match flag.get_help_heading() {
                None | Some("Inputs") => flag.help(None).value_parser(clap::value_parser!(String)),
                _ => flag,
            }),
    };
    // The flags that every subcommand inherits may not be declared twice.
    let cli = Cli::command().mut_args(|flag| flag.global(false));
    let mut command = cli.subcommands(usable.iter().map(command_of));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "yori-code", &mut script);
    // In its bash script, clap_complete spells a hyphenated program's name in two ways.
    print_raw(&String::from_utf8_lossy(&script).replace("yori__subcmd__code", "yori__code"));
    Ok(Status::Ok)
}
