//! `yori-code completions`.

use clap::{Command, CommandFactory, value_parser};
use clap_complete::Shell;

use crate::capability::catalog::{FoundCapability, Origin};
use crate::capability::manifest::InputKind;
use crate::cli::args::Cli;
use crate::cli::context::Context;
use crate::cli::output::print_raw;
use crate::cli::{CommandResult, invocation};
use crate::config::Profiles;
use crate::types::Status;

pub(crate) fn completions(context: &Context, shell: Shell) -> CommandResult {
    let usable = context.catalog()?.usable();
    // Make the global flags local: each capability declares them itself, and clap refuses a repeat.
    let cli = Cli::command().mut_args(|flag| flag.global(false));
    // A fault in the config must not break the start of every shell.
    let specs = context.host().map(|host| host.profiles.specs());
    let specs = specs.unwrap_or_else(|_| Profiles::default().specs());
    let mut backends = Vec::from_iter(specs.into_iter().map(|spec| spec.name));
    backends.retain(|name| {
        name.chars()
            .all(|c| c.is_alphanumeric() || "-_.".contains(c))
    });
    let capabilities = Vec::from_iter(usable.iter().map(|found| found.capability.name.clone()));
    let with_names = |command: Command| {
        command.mut_args(|flag| match flag.get_id().as_str() {
            // Zsh would take the colon of `NAME[:MODEL]` for its own syntax.
            "backend" | "escalate" => flag.value_parser(backends.clone()).value_name("BACKEND"),
            "capability" => flag.value_parser(capabilities.clone()),
            _ => flag,
        })
    };
    let mut command = cli.mut_subcommands(with_names);
    for found in &usable {
        command = command.subcommand(with_steps(with_names(subcommand(found)), found, shell));
    }
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "yori-code", &mut script);
    // clap_complete spells a hyphenated program's name in two ways in the bash script, which then
    // completes nothing after the first word.
    let script = String::from_utf8_lossy(&script).replace("yori__subcmd__code", "yori__code");
    // With the second colon, zsh would offer no flag after a capability's first word.
    print_raw(&script.replace("'*::positional", "'*:positional"));
    Ok(Status::Ok)
}

fn with_steps(command: Command, found: &FoundCapability, shell: Shell) -> Command {
    let steps = Vec::from_iter(found.capability.steps.iter().map(|step| step.name.clone()));
    if steps.is_empty() {
        return command;
    }
    // Only bash still offers files for a word that has a list of values.
    let as_words =
        shell == Shell::Bash || found.capability.input_of_kind(InputKind::Files).is_none();
    command.mut_args(|argument| {
        if argument.get_long() == Some("step") || (argument.is_positional() && as_words) {
            argument.value_parser(steps.clone()).hide(false)
        } else {
            argument
        }
    })
}

/// A capability's parser. A workspace's descriptions and choices are left out, since a shell runs
/// the script and only the names have been checked.
fn subcommand(found: &FoundCapability) -> Command {
    let command = invocation::command_for(&found.capability);
    if found.directory.origin != Origin::Workspace {
        return command;
    }
    command
        .about(None)
        .mut_args(|flag| match flag.get_help_heading() {
            None | Some("Inputs") => flag.help(None).value_parser(value_parser!(String)),
            _ => flag,
        })
}
