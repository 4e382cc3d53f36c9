//! What the argument parser found wrong, in the words of our other refusals.

use std::error::Error as _;

use clap::error::{ContextKind, ContextValue, ErrorKind};

use super::{CommandResult, output};
use crate::types::{Failure, Status, suggest};

/// Help and the version are results. Anything else from the parser is a refusal.
pub(super) fn usage(error: clap::Error) -> CommandResult {
    if !error.use_stderr() {
        output::print(error.render().ansi().to_string());
        return Ok(Status::Ok);
    }
    if error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        output::eprint(error.render().to_string());
    }
    Err(Failure::refused(message_of(&error)).hint(hint_for(&error)))
}

fn message_of(error: &clap::Error) -> String {
    let detail = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let argument = detail(ContextKind::InvalidArg);
    let value = detail(ContextKind::InvalidValue);
    let other = detail(ContextKind::PriorArg);
    match error.kind() {
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand | ErrorKind::MissingSubcommand => {
            "name a capability or a command".into()
        }
        ErrorKind::UnknownArgument => format!("unexpected argument `{argument}`"),
        ErrorKind::MissingRequiredArgument => format!("`{argument}` is required"),
        ErrorKind::ArgumentConflict if other == argument => format!("`{argument}` is given twice"),
        ErrorKind::ArgumentConflict => format!("`{argument}` cannot be used with `{other}`"),
        ErrorKind::InvalidValue if value.is_empty() => format!("`{argument}` needs a value"),
        ErrorKind::InvalidValue | ErrorKind::ValueValidation => {
            format!("`{argument}` cannot be `{value}`")
        }
        ErrorKind::TooManyValues => format!("`{argument}` takes no value"),
        other => other.to_string(),
    }
}

fn hint_for(error: &clap::Error) -> String {
    if let Some(why) = error.source() {
        return why.to_string();
    }
    if let Some(flag) = error.get(ContextKind::SuggestedArg) {
        return format!("did you mean `{flag}`?");
    }
    if let Some(ContextValue::Strings(choices)) = error.get(ContextKind::ValidValue)
        && let Some(ContextValue::String(given)) = error.get(ContextKind::InvalidValue)
        && !choices.is_empty()
    {
        return suggest(given, choices);
    }
    match error.get(ContextKind::Suggested) {
        Some(tip) => tip.to_string(),
        None => "see --help".into(),
    }
}
