//! Stdin, which is read only for `-`: as a file, or as text of a string input.

use std::io::{IsTerminal, Read};

use serde_json::Value;

use crate::base::json::items;
use crate::config::Host;
use crate::run::RunSpec;
use crate::types::Failure;
use crate::workspace::MAX_FILE_BYTES;

/// Gives stdin to the input that asks for it. `has_dash` tells that `-` was a word of the command
/// line, so that a dash inside quotes stays text.
pub(crate) fn take(mut spec: RunSpec, has_dash: bool, host: &Host) -> Result<RunSpec, Failure> {
    let mut takers = names_where(&spec, |value| {
        value == "-" || items(value).iter().any(|path| path == "-")
    });
    if takers.is_empty() && has_dash {
        takers = names_where(&spec, |value| {
            value
                .as_str()
                .is_some_and(|text| text.split(' ').any(|word| word == "-"))
        });
    }
    let value = match &takers[..] {
        [] => return Ok(spec),
        [name] => &mut spec.inputs[name],
        _ => return Err(Failure::refused("only one input can be `-`")),
    };
    let Value::String(text) = value else {
        spec.stdin = Some(read()?);
        return Ok(spec);
    };
    // Between other words the dash may be a minus, so there it stays and nothing need be piped.
    let is_between = text != "-" && !text.starts_with("- ") && !text.ends_with(" -");
    if is_between && std::io::stdin().is_terminal() {
        return Ok(spec);
    }
    let bytes = read()?;
    let encodings = host.encodings(&spec.options.flags.encodings)?;
    let decoded = encodings.decode("<stdin>".as_ref(), &bytes);
    if let Some(fault) = decoded.fault() {
        spec.notices.push(format!("<stdin> {fault}"));
    }
    let piped = decoded.text.replace("\r\n", "\n");
    if text == "-" {
        *text = piped;
    } else if piped.trim().is_empty() {
        if !is_between {
            let refusal = Failure::refused("`-` asks for stdin, which is empty");
            return Err(
                refusal.hint("pipe the text in, or put a dash that is text inside the quotes")
            );
        }
    } else if let Some(before) = text.strip_suffix(" -") {
        *text = format!("{before}\n\n{piped}");
    } else if let Some(after) = text.strip_prefix("- ") {
        *text = format!("{}\n\n{after}", piped.trim_end());
    } else {
        *text = format!("{text}\n\n{piped}");
    }
    Ok(spec)
}

fn names_where(spec: &RunSpec, is_taker: impl Fn(&Value) -> bool) -> Vec<String> {
    let takers = spec.inputs.iter().filter(|(_, value)| is_taker(value));
    takers.map(|(name, _)| name.clone()).collect()
}

fn read() -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    std::io::stdin()
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Failure::refused(format!("cannot read stdin: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Failure::refused(format!(
            "stdin has more than the limit of {} MiB",
            MAX_FILE_BYTES >> 20
        )));
    }
    Ok(bytes)
}
