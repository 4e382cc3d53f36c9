//! Stdin, which is read only for `-`: as a file, or as text of a string input.

use std::io::{IsTerminal, Read};

use serde_json::Value;

use crate::base::json::items;
use crate::base::text::without_colours;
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
        // A coloured `git diff` is a diff too. Bytes that are not UTF-8 are decoded later.
        spec.stdin = Some(match String::from_utf8(read()?) {
            Ok(text) => without_colours(&text).into_owned().into(),
            Err(error) => error.into_bytes(),
        });
        return Ok(spec);
    };
    let is_alone = text == "-";
    let mut piped = String::new();
    if is_alone || !std::io::stdin().is_terminal() {
        let bytes = read()?;
        let encodings = host.encodings(&spec.options.flags.encodings)?;
        let decoded = encodings.decode("<stdin>".as_ref(), &bytes);
        if let Some(fault) = decoded.fault() {
            spec.notices.push(format!("<stdin> {fault}"));
        }
        piped = without_colours(&decoded.text).replace("\r\n", "\n");
    }
    if !is_alone && piped.trim().is_empty() {
        return Err(Failure::refused("`-` asks for stdin, which is empty")
            .hint("pipe the text in, or put a dash that is text inside the quotes"));
    }
    let padded = format!(" {text} ");
    let (before, after) = match padded.strip_suffix(" - ") {
        Some(before) => (before, ""),
        None => padded.split_once(" - ").expect("a word is a dash"),
    };
    let pieces = [before.trim(), &piped, after.trim()];
    *text = Vec::from_iter(pieces.into_iter().filter(|piece| !piece.is_empty())).join("\n\n");
    spec.piped_text = Some(piped);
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
