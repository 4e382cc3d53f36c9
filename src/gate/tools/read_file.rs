//! `read_file`: numbered lines of a text file.

use std::fmt::Write;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{CallContext, Handler};
use crate::base::text::clip;
use crate::gate::{Gate, Refusal};
use crate::plan::Plan;
use crate::types::PassId;
use crate::workspace::MAX_FILE_BYTES;
use crate::workspace::secrets::MASK_PREFIX;

const MAX_LINES: usize = 2000;
const MAX_LINE_BYTES: usize = 4000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadFile {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

impl Handler for ReadFile {
    fn description(_: &Plan) -> String {
        "Read a text file, with line numbers. Paths start at the workspace root. `offset` is the first line.".into()
    }

    async fn run(self, context: CallContext) -> Result<String, Refusal> {
        context
            .gate
            .off_thread(move |gate| self.read(gate, &context.pass))
            .await
    }
}

impl ReadFile {
    fn read(&self, gate: &Gate, pass: &PassId) -> Result<String, Refusal> {
        let first = self.offset.unwrap_or(1);
        let limit = self.limit.unwrap_or(MAX_LINES);
        let unreadable = |error| Refusal::unreadable(&self.path, error);
        let view = &gate.view;
        let (path, bytes) = view.bytes(&self.path, MAX_FILE_BYTES).map_err(unreadable)?;
        let text = view.shown(&path, &bytes).map_err(unreadable)?;
        let total = text.lines().count();
        if total == 0 {
            gate.note_reading(pass, &path, &bytes, 1..=1, total)?;
            return Ok("[The file is empty.]".into());
        }
        if first > total {
            return Err(Refusal::Failed(format!("The file has only {total} lines.")));
        }
        let max_bytes = gate.max_result_bytes();
        // A long line that is asked for alone may take the whole result.
        let line_bytes = if limit == 1 {
            max_bytes
        } else {
            MAX_LINE_BYTES.min(max_bytes)
        };
        let mut shown = String::new();
        let mut last = first;
        for (number, line) in (first..).zip(text.lines().skip(first - 1).take(limit)) {
            if number > first && shown.len() + line.len().min(line_bytes) > max_bytes {
                break;
            }
            let _ = write!(shown, "{number}\t{}", clip(line, line_bytes));
            if line.len() > line_bytes {
                let _ = write!(shown, " [clipped: this line has {} bytes]", line.len());
            }
            shown.push('\n');
            last = number;
        }
        gate.note_reading(pass, &path, &bytes, first..=last, total)?;
        if text.contains('\u{fffd}')
            && let Some(fault) = view.decode(&path, &bytes).fault()
        {
            let _ = writeln!(shown, "[This file {fault}. Only the user can do that.]");
            gate.note_undecodable(&path, &fault);
        }
        if shown.contains(MASK_PREFIX) {
            let _ = writeln!(
                shown,
                "[{MASK_PREFIX}… stands for a secret. Leave it as it is, and the file keeps the real value.]"
            );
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
}
