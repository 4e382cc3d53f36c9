//! A capability's own command line, which exists only once its manifest has been found.

use std::sync::LazyLock;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, CommandFactory, value_parser};
use serde_json::{Map, Value};
use strum::VariantNames;

use super::args::{Cli, RunArgs};
use crate::base::text::escape_line;
use crate::capability::manifest::{Capability, Input, InputKind, Reserved, flag_name};
use crate::review::findings::Severity;
use crate::types::Failure;

/// The id of the argument that holds all words that are not flags, until they are shared out
/// among steps and inputs.
const WORDS: &str = "positional words";

/// The flags that every run has.
pub(crate) fn run_flags() -> &'static Command {
    static FLAGS: LazyLock<Command> = LazyLock::new(|| RunArgs::augment_args(Command::new("run")));
    &FLAGS
}

pub(crate) fn reserved_commands() -> &'static [String] {
    static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| {
        let cli = Cli::command();
        let names = cli.get_subcommands().map(Command::get_name);
        names.chain(["help"]).map(String::from).collect()
    });
    &NAMES
}

/// The names that no capability or input may have.
pub(crate) fn reserved() -> Reserved {
    let flags = run_flags().get_arguments().filter_map(Arg::get_long);
    Reserved {
        commands: reserved_commands().to_vec(),
        flags: flags.chain(["help", "version"]).map(String::from).collect(),
    }
}

/// The parser for a capability's inputs and the run's flags.
pub(crate) fn command_for(capability: &Capability) -> Command {
    let mut command = Command::new(capability.name.clone())
        .no_binary_name(true)
        .max_term_width(100)
        .args_override_self(true);
    for (name, input) in given_inputs(capability) {
        command = command.arg(input_flag(name, input));
    }
    let contract = format!("Contract: {}.", capability.contract.summary());
    RunArgs::augment_args(command.arg(words_argument(capability)))
        .mut_args(|flag| hide_if_useless(flag, capability))
        .about(escape_line(&capability.description))
        .override_usage(usage_line(capability))
        .after_help(escape_line(&contract))
}

fn usage_line(capability: &Capability) -> String {
    let mut usage = format!("yori-code {}", capability.name);
    if !capability.steps.is_empty() {
        usage.push_str(" [STEP]...");
    }
    for (name, input) in positional_inputs(capability) {
        let shown = name.to_uppercase();
        let argument = if input.is_required() {
            format!(" <{shown}>")
        } else if input.kind == InputKind::Files {
            format!(" [{shown}]...")
        } else {
            format!(" [{shown}]")
        };
        usage.push_str(&argument);
    }
    usage + " [OPTIONS]"
}

fn words_argument(capability: &Capability) -> Arg {
    let mut help = Vec::new();
    if !capability.steps.is_empty() {
        help.push(format!(
            "STEP: run only these, of {}",
            step_names(capability)
        ));
    }
    for (name, input) in positional_inputs(capability) {
        let mut line = format!("{}: {}", name.to_uppercase(), input_help(input));
        if input.kind == InputKind::Files {
            line.push_str("; `-` reads stdin [default: the current folder]");
        }
        help.push(line);
    }
    Arg::new(WORDS)
        .value_name("ARGUMENT")
        .num_args(1..)
        .action(ArgAction::Append)
        .allow_negative_numbers(true)
        .value_parser(value_parser!(String))
        .hide(help.is_empty())
        .help(help.join("\n"))
}

/// The names of the steps, with commas between them.
pub(crate) fn step_names(capability: &Capability) -> String {
    let names: Vec<_> = capability
        .steps
        .iter()
        .map(|step| step.name.as_str())
        .collect();
    names.join(", ")
}

/// An input's flag. A positional input has a hidden one, so that it can also be given by name.
fn input_flag(name: &str, input: &Input) -> Arg {
    let flag = Arg::new(id_of(name))
        .long(flag_name(name))
        .value_name(name.to_uppercase())
        .help(input_help(input))
        .hide(input.is_positional())
        .help_heading("Inputs");
    match input.kind {
        InputKind::Boolean => flag
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .value_parser(["true", "false"]),
        InputKind::Choice => {
            let choices: Vec<_> = input.choices.iter().flatten().cloned().collect();
            flag.value_parser(choices)
        }
        InputKind::Severity => flag.value_parser(Severity::VARIANTS.to_vec()),
        InputKind::Files => flag.action(ArgAction::Append),
        InputKind::Ids => flag
            .value_name("ID")
            .action(ArgAction::Append)
            .value_delimiter(','),
        _ => flag.allow_negative_numbers(true),
    }
}

fn input_help(input: &Input) -> String {
    match &input.default {
        Some(default) if default != "" => {
            escape_line(&format!("{} [default: {default}]", input.description))
        }
        _ => escape_line(&input.description),
    }
}

/// Hides a flag from `--help` if its group does not apply to this capability.
fn hide_if_useless(flag: Arg, capability: &Capability) -> Arg {
    let takes_files = capability.input_of_kind(InputKind::Files).is_some();
    let applies = match flag.get_help_heading() {
        Some("Files") => takes_files,
        Some("Findings") => capability.has_review(),
        Some("Steps") => {
            takes_files || !capability.steps.is_empty() || capability.workflow.is_some()
        }
        _ => true,
    };
    if applies { flag } else { flag.hide(true) }
}

fn given_inputs(capability: &Capability) -> impl Iterator<Item = (&String, &Input)> {
    capability
        .inputs
        .iter()
        .filter(|(_, input)| input.is_given_by_caller())
}

fn positional_inputs(capability: &Capability) -> impl Iterator<Item = (&String, &Input)> {
    capability
        .inputs
        .iter()
        .filter(|(_, input)| input.is_positional())
}

/// An input's id in the parser. The prefix keeps it apart from the ids of our own flags.
fn id_of(input: &str) -> String {
    format!("input {input}")
}

fn values_of(matches: &ArgMatches, id: &str) -> Vec<String> {
    let values = matches.get_many::<String>(id).unwrap_or_default();
    values.cloned().collect()
}

/// The steps that were named, and the inputs.
pub(crate) fn inputs_from(
    matches: &ArgMatches,
    capability: &Capability,
) -> Result<(Vec<String>, Map<String, Value>), Failure> {
    let mut words = values_of(matches, WORDS);
    let steps = take_steps(&mut words, matches, capability);
    let last_positional = positional_inputs(capability).last().map(|(name, _)| name);
    let see_help = format!("see `yori-code {} --help`", capability.name);
    let mut inputs = Map::new();
    for (name, input) in given_inputs(capability) {
        let mut given = values_of(matches, &id_of(name));
        if input.is_positional() && !words.is_empty() {
            if input.kind == InputKind::Files {
                given.append(&mut words);
            } else if !given.is_empty() {
                // It was given as a flag, so the words are for later inputs.
            } else if input.kind == InputKind::String && Some(name) == last_positional {
                // Join all remaining words, so that a question needs no quotes.
                given.push(std::mem::take(&mut words).join(" "));
            } else {
                given.push(words.remove(0));
            }
        }
        if !given.is_empty() {
            inputs.insert(name.clone(), typed(input, given));
        } else if input.is_required() && !matches.contains_id("continue") {
            let hint = if input.is_positional() {
                format!("give it as an argument; {see_help}")
            } else {
                format!("give it with --{}; {see_help}", flag_name(name))
            };
            return Err(Failure::refused(format!("the input `{name}` is missing")).hint(hint));
        }
    }
    if let Some(extra) = words.first() {
        return Err(Failure::refused(format!("unexpected argument `{extra}`")).hint(see_help));
    }
    Ok((steps, inputs))
}

/// Takes the leading words that name steps, but leaves a word for each required argument.
fn take_steps(
    words: &mut Vec<String>,
    matches: &ArgMatches,
    capability: &Capability,
) -> Vec<String> {
    let needed = positional_inputs(capability)
        .filter(|(name, input)| input.is_required() && !matches.contains_id(&id_of(name)))
        .count();
    let is_step = |word: &&String| capability.steps.iter().any(|step| step.name == **word);
    let leading = words.iter().take_while(is_step).count();
    let spare = words.len().saturating_sub(needed);
    words.drain(..leading.min(spare)).collect()
}

/// Converts words to the input's type. One that does not parse stays text, and the run then says
/// what it expects.
fn typed(input: &Input, mut given: Vec<String>) -> Value {
    match input.kind {
        InputKind::Files | InputKind::Ids => given.into(),
        InputKind::Boolean => (given[0] == "true").into(),
        InputKind::Integer => match given[0].parse::<i64>() {
            Ok(number) => number.into(),
            Err(_) => given.remove(0).into(),
        },
        _ => given.remove(0).into(),
    }
}
