//! Noticing a model that makes the same failing call again and again.

use std::collections::HashMap;

use serde_json::Value;

const TELL_AT: usize = 3;
pub(super) const STOP_AT: usize = 6;

/// How often each call has failed since the last one that could change its outcome.
#[derive(Default)]
pub(super) struct FailedCalls(HashMap<String, usize>);

#[derive(Debug, PartialEq)]
pub(super) enum Response {
    Nothing,
    Tell(String),
    Stop,
}

impl FailedCalls {
    /// A change or a command succeeded, so what failed before may work now.
    pub(super) fn note_progress(&mut self) {
        self.0.clear();
    }

    pub(super) fn note_failure(&mut self, tool: &str, arguments: &Value) -> Response {
        let mut arguments = arguments.clone();
        arguments.sort_all_objects();
        let times = self.0.entry(format!("{tool} {arguments}")).or_default();
        *times += 1;
        match *times {
            ..TELL_AT => Response::Nothing,
            STOP_AT.. => Response::Stop,
            _ => Response::Tell(format!(
                "[This same call has now failed {times} times. Do something else, or answer with \
                 what stops you. At {STOP_AT} times, your work is ended.]"
            )),
        }
    }
}
