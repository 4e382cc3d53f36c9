//! A first look at the command line. A capability's flags come from its manifest, so its name and
//! the flags that say where to find it are read before the rest can be parsed.

use std::ffi::OsString;

use super::args::Global;
use super::invocation::{reserved_commands, run_flags};

pub(crate) struct Outline {
    pub global: Global,
    /// The capability to run, unless the line names a command.
    pub capability: Option<String>,
    /// The arguments, without the capability's name and the `run` before it.
    pub args: Vec<OsString>,
}

impl Outline {
    pub(crate) fn scan(mut args: Vec<OsString>) -> Outline {
        let (global, positions) = global_flags_and_words(&args);
        let capability = match positions[..] {
            [first, second, ..] if args[first] == "run" => {
                let name = args.remove(second);
                args.remove(first);
                Some(name)
            }
            [first, second, ..] if args[first] == "help" && !is_command(&args[second]) => {
                args[first] = "--help".into();
                Some(args.remove(second))
            }
            [first, ..] if !is_command(&args[first]) => Some(args.remove(first)),
            _ => None,
        };
        Outline {
            global,
            capability: capability.map(|name| name.to_string_lossy().into_owned()),
            args,
        }
    }
}

fn is_command(word: &OsString) -> bool {
    reserved_commands()
        .iter()
        .any(|command| word == command.as_str())
}

/// Reads the global flags, and finds the positions of the words that are neither flags nor their
/// values. It stops at `--`.
fn global_flags_and_words(args: &[OsString]) -> (Global, Vec<usize>) {
    let flags = run_flags();
    let takes_value = |name: &str| {
        let Some(long) = name.strip_prefix("--") else {
            return name == "-C";
        };
        // The value of a flag such as `--continue[=RUN]` is never the next word.
        let mut known = flags
            .get_arguments()
            .filter(|flag| !flag.is_require_equals_set());
        known.any(|flag| flag.get_long() == Some(long) && flag.get_action().takes_values())
    };
    let mut global = Global::default();
    let mut positions = Vec::new();
    let mut rest = args.iter().take_while(|word| *word != "--").enumerate();
    while let Some((position, word)) = rest.next() {
        let word = word.to_string_lossy();
        let (name, attached) = split_flag(&word);
        let mut value = attached.map(OsString::from);
        if value.is_none() && takes_value(name) {
            value = rest.next().map(|(_, next)| next.clone());
        }
        match name {
            "-C" => global.workspace = value.map(Into::into),
            "--trust" => global.trust = value.map(|revision| revision.to_string_lossy().into()),
            "--json" => global.json = true,
            "--format" => global.json |= value.is_some_and(|format| format == "json"),
            _ if !name.starts_with('-') => positions.push(position),
            _ => {}
        }
    }
    (global, positions)
}

/// Splits `--name=value`, `-Cvalue` and `-C=value`. Any other word has no value attached.
fn split_flag(word: &str) -> (&str, Option<&str>) {
    if word.starts_with("--")
        && let Some((name, value)) = word.split_once('=')
    {
        return (name, Some(value));
    }
    match word.strip_prefix("-C") {
        Some(value) if !value.is_empty() => ("-C", Some(value.trim_start_matches('='))),
        _ => (word, None),
    }
}
