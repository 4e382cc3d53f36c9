//! A capability's own command line, which exists only once its manifest has been found.

use std::ffi::OsString;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, CommandFactory, value_parser};
use serde_json::{Map, Value};

use super::args::{Cli, Global, RunArgs};
use crate::base::text::escape_line;
use crate::capability::manifest::{Capability, Input, InputKind, Output, Reserved, flag_name};
use crate::types::Failure;

/// Holds the words that are not flags, until they are shared out among steps and inputs.
const WORDS: &str = "positional words";

fn run_flags() -> Command {
    RunArgs::augment_args(Command::new("run"))
}

pub fn reserved() -> Reserved {
    let commands = Cli::command()
        .get_subcommands()
        .map(|command| command.get_name().to_owned())
        .chain(["help".into()])
        .collect();
    let flags = run_flags()
        .get_arguments()
        .filter_map(Arg::get_long)
        .chain(["help", "version"])
        .map(String::from)
        .collect();
    Reserved { commands, flags }
}

/// What can be known before the capability is: where to look for it, and its name.
pub struct Outline {
    pub global: Global,
    /// The places of the first two words that are neither flags nor their values.
    pub words: Vec<usize>,
}

pub fn outline(args: &[OsString]) -> Outline {
    let flags = run_flags();
    let takes_value = |name: &str| {
        flags.get_arguments().any(|flag| {
            flag.get_long() == name.strip_prefix("--").or(Some(""))
                && flag.get_action().takes_values()
        })
    };
    let mut outline = Outline {
        global: Global::default(),
        words: Vec::new(),
    };
    let mut rest = args
        .iter()
        .enumerate()
        .take_while(|(_, word)| *word != "--");
    while let Some((place, word)) = rest.next() {
        let text = word.to_string_lossy();
        let (name, attached) = match text.split_once('=').filter(|_| text.starts_with("--")) {
            Some((name, value)) => (name, Some(value.into())),
            None if text.starts_with("-C") && text.len() > 2 => {
                ("-C", Some(text[2..].trim_start_matches('=').into()))
            }
            None => (&*text, None),
        };
        let value: Option<OsString> = attached.or_else(|| {
            (name == "-C" || takes_value(name))
                .then(|| Some(rest.next()?.1.clone()))
                .flatten()
        });
        match name {
            "-C" => outline.global.workspace = value.map(Into::into),
            "--trust" => {
                outline.global.trust = value.map(|revision| revision.to_string_lossy().into())
            }
            "--json" => outline.global.json = true,
            "--format" => outline.global.json |= value.is_some_and(|format| format == "json"),
            _ if !name.starts_with('-') && outline.words.len() < 2 => outline.words.push(place),
            _ => {}
        }
    }
    outline
}

pub fn command_for(capability: &Capability) -> Command {
    let mut command = Command::new(capability.name.clone())
        .no_binary_name(true)
        .max_term_width(100)
        .args_override_self(true);
    let (mut usage, mut arguments) = (format!("yori-code {}", capability.name), Vec::new());
    if !capability.steps.is_empty() {
        usage.push_str(" [STEP]...");
        let names: Vec<_> = capability
            .steps
            .iter()
            .map(|step| step.name.as_str())
            .collect();
        arguments.push(format!("STEP: run only these, of {}", names.join(", ")));
    }
    for (name, input) in &capability.inputs {
        let default = input
            .default
            .as_ref()
            .filter(|default| *default != "")
            .map(|default| format!(" [default: {default}]"));
        let help = escape_line(&format!(
            "{}{}",
            input.description,
            default.unwrap_or_default()
        ));
        let shown = name.to_uppercase();
        if input.is_positional() {
            let dots = if input.kind == InputKind::Files {
                "..."
            } else {
                ""
            };
            usage.push_str(&if input.is_required() {
                format!(" <{shown}>")
            } else {
                format!(" [{shown}]{dots}")
            });
            arguments.push(format!(
                "{shown}: {help}{}",
                if dots.is_empty() {
                    ""
                } else {
                    "; `-` reads stdin [default: the current folder]"
                }
            ));
        }
        // An argument can also be given by name.
        let flag = Arg::new(id_of(name))
            .long(flag_name(name))
            .value_name(shown)
            .help(help)
            .hide(input.is_positional())
            .help_heading("Inputs");
        command = command.arg(match input.kind {
            InputKind::Boolean => flag
                .num_args(0..=1)
                .require_equals(true)
                .default_missing_value("true")
                .value_parser(["true", "false"]),
            InputKind::Choice => {
                flag.value_parser(input.choices.iter().flatten().cloned().collect::<Vec<_>>())
            }
            InputKind::Files => flag.action(ArgAction::Append),
            InputKind::String | InputKind::Integer | InputKind::Run => {
                flag.allow_negative_numbers(true)
            }
        });
    }
    let words = Arg::new(WORDS)
        .value_name("ARGUMENT")
        .num_args(1..)
        .action(ArgAction::Append)
        .allow_negative_numbers(true)
        .value_parser(value_parser!(String));
    let command = RunArgs::augment_args(
        command.arg(words.hide(arguments.is_empty()).help(arguments.join("\n"))),
    );
    let useless = |flag: &Arg| match flag.get_help_heading() {
        Some("Files") => capability.input_of_kind(InputKind::Files).is_none(),
        Some("Findings") => capability.output != Output::Findings,
        Some("Steps") => {
            capability.steps.is_empty() && capability.input_of_kind(InputKind::Files).is_none()
        }
        _ => false,
    };
    let command = command.mut_args(|flag| {
        if useless(&flag) {
            flag.hide(true)
        } else {
            flag
        }
    });
    let contract = format!("Contract: {}.", capability.contract.summary());
    command
        .about(escape_line(&capability.description))
        .override_usage(format!("{usage} [OPTIONS]"))
        .after_help(escape_line(&contract))
}

/// Apart from the ids of our own flags.
fn id_of(input: &str) -> String {
    format!("input {input}")
}

/// The steps that were named, and the inputs.
pub fn inputs_from(
    matches: &ArgMatches,
    capability: &Capability,
) -> Result<(Vec<String>, Map<String, Value>), Failure> {
    let values = |id: &str| {
        matches
            .get_many::<String>(id)
            .into_iter()
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
    };
    let mut words = values(WORDS);
    let needed = capability
        .inputs
        .iter()
        .filter(|(name, input)| {
            input.is_positional() && input.is_required() && values(&id_of(name)).is_empty()
        })
        .count();
    let is_step = |word: &&String| capability.steps.iter().any(|step| step.name == **word);
    let steps = words
        .drain(
            ..words
                .iter()
                .take_while(is_step)
                .count()
                .min(words.len().saturating_sub(needed)),
        )
        .collect();
    let last = capability
        .inputs
        .iter()
        .rfind(|(_, input)| input.is_positional())
        .map(|(name, _)| name);
    let mut inputs = Map::new();
    for (name, input) in &capability.inputs {
        let mut given = values(&id_of(name));
        match input.kind {
            _ if !input.is_positional() || words.is_empty() => {}
            InputKind::Files => given.append(&mut words),
            _ if !given.is_empty() => {}
            // So that a question needs no quotes.
            InputKind::String if Some(name) == last => {
                given.push(std::mem::take(&mut words).join(" "))
            }
            _ => given.push(words.remove(0)),
        }
        if !given.is_empty() {
            inputs.insert(name.clone(), typed(input, given));
        } else if input.is_required() {
            let how = if input.is_positional() {
                "as an argument".into()
            } else {
                format!("with --{}", flag_name(name))
            };
            return Err(
                Failure::refused(format!("the input `{name}` is missing")).hint(format!(
                    "give it {how}; see `yori-code {} --help`",
                    capability.name
                )),
            );
        }
    }
    match words.first() {
        Some(extra) => Err(Failure::refused(format!("unexpected argument `{extra}`"))
            .hint(format!("see `yori-code {} --help`", capability.name))),
        None => Ok((steps, inputs)),
    }
}

/// A value that does not parse stays text, and the executor says what it expects.
fn typed(input: &Input, mut given: Vec<String>) -> Value {
    match input.kind {
        InputKind::Files => given.into(),
        InputKind::Boolean => (given[0] == "true").into(),
        InputKind::Integer => given[0]
            .parse::<i64>()
            .map_or_else(|_| given.remove(0).into(), Value::from),
        InputKind::String | InputKind::Choice | InputKind::Run => given.remove(0).into(),
    }
}
