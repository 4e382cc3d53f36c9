//! What the user sees while a run goes on.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::output::{YELLOW, eprint, escape_json, paint, print_raw};
use crate::base::text::escape_line;
use crate::types::{CallReport, Event, Sink};

/// Events as JSON lines.
pub fn stream(on_stdout: bool) -> Sink {
    Arc::new(move |event| {
        let line = escape_json(serde_json::json!(event).to_string());
        if on_stdout {
            print_raw(&line)
        } else {
            eprint(line)
        }
    })
}

/// On a terminal, a live line for each step. Elsewhere, only notices and retries.
pub fn display() -> Sink {
    let live = std::io::stderr().is_terminal().then(MultiProgress::new);
    let bars: Mutex<HashMap<String, ProgressBar>> = Mutex::default();
    let counts = Mutex::new((0, 0));
    Arc::new(move |event| {
        let remark = match event {
            Event::Notice { message } => Some(format!(
                "{} {}",
                paint(YELLOW, "note:"),
                escape_line(message)
            )),
            Event::Retry { .. } if live.is_none() => event.progress_line(),
            _ => None,
        };
        let Some(live) = &live else {
            return remark.into_iter().for_each(eprint);
        };
        remark
            .into_iter()
            .for_each(|remark| live.suspend(|| eprint(remark)));
        let (mut bars, mut counts) = (
            bars.lock().expect("no display panics"),
            counts.lock().expect("no display panics"),
        );
        match event {
            Event::RunStarted(start) => counts.1 = start.steps,
            Event::StepStarted { step } => {
                counts.0 += 1;
                let style =
                    ProgressStyle::with_template("{spinner} {prefix} {elapsed:>3} {wide_msg}")
                        .expect("the template is valid");
                let bar = live.add(
                    ProgressBar::new_spinner()
                        .with_style(style)
                        .with_prefix(format!("[{}/{}]", counts.0, counts.1.max(counts.0))),
                );
                bar.set_message(escape_line(step));
                bar.enable_steady_tick(Duration::from_millis(100));
                bars.insert(step.clone(), bar);
            }
            Event::ToolCall(CallReport { step, .. }) | Event::Retry { step, .. } => {
                bars.get(step)
                    .zip(event.progress_line())
                    .into_iter()
                    .for_each(|(bar, line)| bar.set_message(line));
            }
            Event::StepFinished { step, .. } => {
                bars.remove(step)
                    .iter()
                    .for_each(ProgressBar::finish_and_clear);
            }
            _ => {}
        }
    })
}
