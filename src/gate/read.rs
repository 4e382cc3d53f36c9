//! `read_file` and `list_dir`.

use std::fmt::Write;

use super::{Arguments, MAX_RESULT_BYTES, Refusal};
use crate::base::text::{clip, escape_line};
use crate::workspace::{Kind, ReadError, RelPath, View};

const MAX_LINES: usize = 2000;
const MAX_LINE_BYTES: usize = 4000;
const MAX_ENTRIES: usize = 500;

pub fn read_file(view: &View, arguments: &Arguments) -> Result<String, Refusal> {
    let path = arguments.text("path")?;
    let (first, limit) = (
        arguments.count("offset")?.unwrap_or(1),
        arguments.count("limit")?.unwrap_or(MAX_LINES),
    );
    let (_, text) = view
        .text(path)
        .map_err(|error| Refusal::unreadable(path, error))?;
    let total = text.lines().count();
    if total == 0 {
        return Ok("[The file is empty.]".into());
    } else if first > total {
        return Err(Refusal::Failed(format!("The file has only {total} lines.")));
    }
    // Asked for alone, a long line may take the whole result.
    let line_bytes = if limit == 1 {
        MAX_RESULT_BYTES
    } else {
        MAX_LINE_BYTES
    };
    let (mut shown, mut last) = (String::new(), first);
    for (number, line) in (first..).zip(text.lines().skip(first - 1).take(limit)) {
        if number > first && shown.len() + line.len().min(line_bytes) > MAX_RESULT_BYTES {
            break;
        }
        let note = if line.len() > line_bytes {
            format!(" [clipped: this line has {} bytes]", line.len())
        } else {
            String::new()
        };
        let _ = writeln!(shown, "{number}\t{}{note}", clip(line, line_bytes));
        last = number;
    }
    if last < total {
        let _ = write!(
            shown,
            "[Clipped: lines {first}-{last} of {total}. Read on with offset={}.]",
            last + 1
        );
    }
    Ok(shown)
}

pub fn list_dir(view: &View, arguments: &Arguments) -> Result<String, Refusal> {
    let given = arguments.optional_text("path")?.unwrap_or(".");
    let (folder, kind) = existing(view, given)?;
    if kind != Kind::Dir {
        return Err(Refusal::Failed(format!("{folder} is not a folder.")));
    }
    let mut entries = view
        .tree
        .entries(&folder, arguments.count("depth")?.unwrap_or(1));
    entries.retain(|(path, kind)| {
        view.rules
            .may_read(path.as_ref(), *kind == Kind::Dir)
            .is_ok()
    });
    let mut shown = String::new();
    let mut listed = 0;
    for (path, kind) in entries.iter().take(MAX_ENTRIES) {
        if shown.len() > MAX_RESULT_BYTES {
            break;
        }
        let mark = match kind {
            Kind::Dir | Kind::Submodule => "/",
            Kind::Link => " (link)",
            _ => "",
        };
        let _ = writeln!(shown, "{}{mark}", escape_line(path.as_str()));
        listed += 1;
    }
    if listed < entries.len() {
        let _ = write!(
            shown,
            "[Clipped: {listed} of {} entries. List a subfolder, or use less depth.]",
            entries.len()
        );
    }
    Ok(if entries.is_empty() {
        "[Nothing to list.]".into()
    } else {
        shown
    })
}

pub fn existing(view: &View, given: &str) -> Result<(RelPath, Kind), Refusal> {
    let (path, kind) = view
        .locate(given)
        .map_err(|barrier| Refusal::barred(given, barrier))?;
    Ok((
        path,
        kind.ok_or_else(|| Refusal::unreadable(given, ReadError::Missing))?,
    ))
}
