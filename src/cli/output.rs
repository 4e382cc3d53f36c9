//! The only way to stdout and stderr.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::base::text::is_control_or_bidi;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

static LOST_OUTPUT: AtomicBool = AtomicBool::new(false);
static IN_ACTIONS: LazyLock<bool> = LazyLock::new(|| {
    super::context::environment()
        .get("GITHUB_ACTIONS")
        .is_some()
});

pub fn paint(style: Style, text: impl std::fmt::Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Prints a result. Text from users and models must have been made inert.
pub fn print(text: impl AsRef<str>) {
    print_raw(&defused(text.as_ref()));
}

/// For formats that escape their own text.
pub fn print_raw(text: &str) {
    let mut stdout = anstream::stdout().lock();
    let written = stdout
        .write_all(with_newline(text).as_bytes())
        .and_then(|()| stdout.flush());
    // A reader that has left has all that it wanted. A full disk is another matter.
    if let Some(error) = written
        .err()
        .filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
        && !LOST_OUTPUT.swap(true, Relaxed)
    {
        eprint(format!("error: cannot write the result: {error}"));
    }
}

pub fn print_json(value: &impl Serialize) {
    print_raw(&escape_json(
        serde_json::to_string_pretty(value).expect("results are JSON"),
    ));
}

/// Prints progress or a remark.
pub fn eprint(text: impl AsRef<str>) {
    let _ = anstream::stderr()
        .lock()
        .write_all(with_newline(&defused(text.as_ref())).as_bytes());
}

pub fn output_was_lost() -> bool {
    LOST_OUTPUT.load(Relaxed)
}

fn with_newline(text: &str) -> String {
    if text.is_empty() || text.ends_with('\n') {
        text.into()
    } else {
        format!("{text}\n")
    }
}

/// GitHub's runner obeys commands in any step's output.
fn defused(text: &str) -> String {
    if !*IN_ACTIONS {
        return text.into();
    }
    let line = |line: &str| {
        if line.trim_start().starts_with("::") {
            line.replacen("::", ": :", 1)
        } else {
            line.into()
        }
    };
    text.split_inclusive('\n').map(line).collect()
}

/// The same JSON, with escapes for what a terminal or a runner would obey.
pub fn escape_json(json: String) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.replace("##[", "#\\u0023[").chars() {
        if c != '\n' && is_control_or_bidi(c) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// The terminal's width, within what is pleasant to read.
pub fn width() -> usize {
    rustix::termios::tcgetwinsize(io::stdout())
        .ok()
        .map(|size| usize::from(size.ws_col))
        .filter(|columns| *columns > 0)
        .unwrap_or(80)
        .clamp(40, 120)
}
