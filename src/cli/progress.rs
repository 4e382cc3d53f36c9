//! What the user sees while a run goes on.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use serde_json::Value;

use super::output::{
    BOLD, DIM, GREEN, RED, YELLOW, eprint, escape_json, note, paint, print_raw, stderr_width,
};
use super::render::calls::call_details;
use super::render::{cut, stages, wrap};
use crate::base::text::{clip, escape_controls, escape_line};
use crate::types::{CallReport, Event, Sink, Verdict, target_of};

/// A longer remark is clipped.
const MAX_REMARK_BYTES: usize = 1000;
/// The most lines of an edit, or of a failing command's output, that follow a call.
const MAX_DETAIL_LINES: usize = 12;
/// The columns that a call's line keeps free for how it ended.
const ENDING_WIDTH: usize = 24;

/// Events as JSON lines.
pub(crate) fn stream(on_stdout: bool) -> Sink {
    Arc::new(move |event| {
        let line = escape_json(serde_json::json!(event).to_string());
        if on_stdout {
            print_raw(&line);
        } else {
            eprint(line);
        }
    })
}

/// On a terminal, a live line for each pass, below a lasting line for each call and remark.
/// Elsewhere, only notices, retries and how each stage and item ended.
pub(crate) fn display() -> Sink {
    if !std::io::stderr().is_terminal() {
        return Arc::new(|event| eprint(lasting_line(event).unwrap_or_default()));
    }
    let spinners = Mutex::new(Spinners::default());
    Arc::new(move |event| spinners.lock().expect("no display panics").update(event))
}

/// The line for an event that is shown with or without a terminal.
fn lasting_line(event: &Event) -> Option<String> {
    Some(match event {
        Event::Notice { message } => note(message),
        Event::StageFinished { report } => paint(DIM, stages::ending(report)),
        Event::Retry { .. } | Event::Copying { .. } => paint(DIM, event.progress_line()?),
        Event::ItemFinished { .. } => paint(BOLD, event.progress_line()?),
        _ => return None,
    })
}

/// What a call is about. For a search, the pattern says more than the place.
fn subject(arguments: &Value) -> String {
    match (arguments["pattern"].as_str(), arguments["path"].as_str()) {
        (Some(pattern), Some(path)) => format!("{pattern} in {path}"),
        _ => target_of(arguments).into(),
    }
}

#[derive(Default)]
struct Spinners {
    area: MultiProgress,
    by_step: HashMap<String, ProgressBar>,
    started: usize,
    planned: usize,
}

impl Spinners {
    fn update(&mut self, event: &Event) {
        if let Some(line) = lasting_line(event) {
            self.keep(&line);
        }
        match event {
            Event::RunStarted(start) => self.planned = start.steps,
            Event::StageStarted { .. } => {
                self.keep(&paint(BOLD, event.progress_line().unwrap_or_default()));
            }
            Event::StepStarted { step } => self.start(step),
            Event::Remark { step, text } => self.remark(step, text),
            Event::ToolStarted {
                step,
                tool,
                arguments,
            } => {
                let call = format!("{}{tool} {}", self.label(step), subject(arguments));
                self.show_live(step, &call);
            }
            Event::ToolCall(call) => {
                self.show_live(&call.step, &call.step);
                self.keep(&self.call_line(call));
                for line in call_details(call, MAX_DETAIL_LINES, stderr_width()) {
                    self.keep(&line);
                }
            }
            Event::StepFinished { step, .. } => {
                if let Some(spinner) = self.by_step.remove(step) {
                    spinner.finish_and_clear();
                }
            }
            _ => {}
        }
    }

    /// Prints a line that stays, above the live ones.
    fn keep(&self, line: &str) {
        self.area.suspend(|| eprint(line));
    }

    fn show_live(&self, step: &str, text: &str) {
        if let Some(spinner) = self.by_step.get(step) {
            spinner.set_message(escape_line(text));
        }
    }

    /// Names the pass, if the run has several.
    fn label(&self, step: &str) -> String {
        if self.planned.max(self.started) > 1 {
            format!("[{}] ", escape_line(step))
        } else {
            String::new()
        }
    }

    /// Each line follows a bar, so that none can pass for a call or for a question of ours.
    fn remark(&self, step: &str, text: &str) {
        let text = escape_controls(&clip(text, MAX_REMARK_BYTES)).replace('\t', " ");
        for line in wrap(&(self.label(step) + &text), stderr_width() - 2) {
            self.keep(&format!("{} {line}", paint(DIM, "│")));
        }
    }

    fn call_line(&self, call: &CallReport) -> String {
        let (mark, colour, ending) = match (call.verdict, call.exit) {
            (Verdict::Denied, _) => ("✗", YELLOW, format!("denied ({})", call.clause)),
            (Verdict::Failed, _) => ("✗", RED, "failed".into()),
            (Verdict::Done, None) => ("✓", GREEN, String::new()),
            (Verdict::Done, Some(exit)) if call.succeeded() => ("✓", GREEN, exit.to_string()),
            (Verdict::Done, Some(exit)) => ("✗", RED, exit.to_string()),
        };
        let name = self.label(&call.step) + &escape_line(&call.tool);
        let room = stderr_width().saturating_sub(name.len() + ENDING_WIDTH);
        let target = cut(
            &escape_line(&subject(&call.arguments)),
            room.max(ENDING_WIDTH),
        );
        let mark = paint(colour, mark);
        let name = paint(BOLD, name);
        format!(
            "{mark} {name} {target}  {}",
            paint(colour, escape_line(&ending))
        )
    }

    fn start(&mut self, step: &str) {
        self.started += 1;
        let total = self.planned.max(self.started);
        let style = ProgressStyle::with_template("{spinner} {prefix} {elapsed:>3} {wide_msg}")
            .expect("the template is valid");
        let spinner = ProgressBar::new_spinner()
            .with_style(style)
            .with_prefix(format!("[{}/{total}]", self.started));
        let spinner = self.area.add(spinner);
        spinner.set_message(escape_line(step));
        spinner.enable_steady_tick(Duration::from_millis(100));
        self.by_step.insert(step.to_owned(), spinner);
    }
}
