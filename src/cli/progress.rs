//! What the user sees while a run goes on.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::output::{eprint, escape_json, note, print_raw};
use crate::base::text::escape_line;
use crate::types::{CallReport, Event, Sink};

/// Events as JSON lines.
pub fn stream(on_stdout: bool) -> Sink {
    Arc::new(move |event| {
        let line = escape_json(serde_json::json!(event).to_string());
        if on_stdout {
            print_raw(&line);
        } else {
            eprint(line);
        }
    })
}

/// On a terminal, a live line for each step. Elsewhere, only notices and retries.
pub fn display() -> Sink {
    if !std::io::stderr().is_terminal() {
        return Arc::new(print_remark);
    }
    let spinners = Mutex::new(Spinners::default());
    Arc::new(move |event| spinners.lock().expect("no display panics").update(event))
}

fn print_remark(event: &Event) {
    match event {
        Event::Notice { message } => eprint(note(message)),
        Event::Retry { .. } => eprint(event.progress_line().unwrap_or_default()),
        _ => {}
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
        match event {
            Event::Notice { message } => self.area.suspend(|| eprint(note(message))),
            Event::RunStarted(start) => self.planned = start.steps,
            Event::StepStarted { step } => self.start(step),
            Event::ToolCall(CallReport { step, .. }) | Event::Retry { step, .. } => {
                if let Some(spinner) = self.by_step.get(step)
                    && let Some(line) = event.progress_line()
                {
                    spinner.set_message(line);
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
