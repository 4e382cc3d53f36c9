//! The only way to stdout and stderr.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use terminal_size::{Width, terminal_size_of};

use super::context::environment;
use crate::base::text::{escape_controls, escape_line, is_control_or_bidi};

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const RED: Style = AnsiColor::Red.on_default();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default();
pub(crate) const CYAN: Style = AnsiColor::Cyan.on_default();

static LOST_OUTPUT: AtomicBool = AtomicBool::new(false);
static IN_ACTIONS: LazyLock<bool> = LazyLock::new(|| environment().get("GITHUB_ACTIONS").is_some());

pub(crate) fn paint(style: Style, text: impl std::fmt::Display) -> String {
    format!("{style}{text}{style:#}")
}

/// A remark for stderr, as one line.
pub(crate) fn note(message: &str) -> String {
    format!("{} {}", paint(YELLOW, "note:"), escape_line(message))
}

/// Prints a result. Control characters in text from users and models must be escaped already.
pub(crate) fn print(text: impl AsRef<str>) {
    print_raw(&without_runner_commands(text.as_ref()));
}

/// Prints a user's or a model's text, with its control characters spelled out. It then has no
/// colours to strip, which takes long in a large text.
pub(crate) fn print_escaped(text: &str) {
    let escaped = escape_controls(text);
    write_result(io::stdout().lock(), &without_runner_commands(&escaped));
}

/// Prints a result as it is, for formats that escape their own text.
pub(crate) fn print_raw(text: &str) {
    write_result(anstream::stdout().lock(), text);
}

/// Prints a file's content for another program. A terminal gets it with controls spelled out.
pub(crate) fn print_bytes(bytes: &[u8]) {
    if io::IsTerminal::is_terminal(&io::stdout()) {
        print_escaped(&String::from_utf8_lossy(bytes));
    } else {
        write_bytes(io::stdout().lock(), bytes);
    }
}

fn write_result(stdout: impl Write, text: &str) {
    write_bytes(stdout, with_newline(text).as_bytes());
}

fn write_bytes(mut stdout: impl Write, bytes: &[u8]) {
    let written = stdout.write_all(bytes).and_then(|()| stdout.flush());
    // Report the first failed write, such as on a full disk. A closed pipe is no failure: its
    // reader has all that it wanted.
    if let Err(error) = written
        && error.kind() != io::ErrorKind::BrokenPipe
        && !LOST_OUTPUT.swap(true, Relaxed)
    {
        eprint(format!("error: cannot write the result: {error}"));
    }
}

pub(crate) fn print_json(value: &impl Serialize) {
    print_raw(&escape_json(
        serde_json::to_string_pretty(value).expect("results are JSON"),
    ));
}

/// Prints progress or a remark.
pub(crate) fn eprint(text: impl AsRef<str>) {
    let _ = anstream::stderr()
        .lock()
        .write_all(with_newline(&without_runner_commands(text.as_ref())).as_bytes());
}

pub(crate) fn output_was_lost() -> bool {
    LOST_OUTPUT.load(Relaxed)
}

fn with_newline(text: &str) -> Cow<'_, str> {
    if text.is_empty() || text.ends_with('\n') {
        text.into()
    } else {
        format!("{text}\n").into()
    }
}

/// Breaks up the `::` at the start of a line, since GitHub's runner obeys it in any step's output.
fn without_runner_commands(text: &str) -> Cow<'_, str> {
    if !*IN_ACTIONS {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        if line.trim_start().starts_with("::") {
            safe.push_str(&line.replacen("::", ": :", 1));
        } else {
            safe.push_str(line);
        }
    }
    safe.into()
}

/// The same JSON, with escapes for what a terminal or a runner would obey.
pub(crate) fn escape_json(json: String) -> String {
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
pub(crate) fn width() -> usize {
    width_of(io::stdout())
}

pub(crate) fn stderr_width() -> usize {
    width_of(io::stderr())
}

fn width_of(stream: impl std::os::fd::AsFd) -> usize {
    match terminal_size_of(stream) {
        Some((Width(columns), _)) => usize::from(columns).clamp(40, 120),
        None => 80,
    }
}
