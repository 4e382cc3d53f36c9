//! `read_file`: numbered lines of a text file, or a picture.

use std::fmt::Write;
use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{CallContext, FileTool, ToolOutput};
use crate::base::text::clip;
use crate::gate::{Files, Refusal};
use crate::model::Image;
use crate::workspace::secrets::MASK_PREFIX;
use crate::workspace::{MAX_FILE_BYTES, ReadError, RelPath};

const MAX_LINES: usize = 2000;
const MAX_LINE_BYTES: usize = 4000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadFile {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

impl FileTool for ReadFile {
    const DESCRIPTION: &str = "Read a file's numbered lines, or see an image. Paths start at the workspace root. `offset` is the first line.";

    fn work(self, files: &Files, context: &CallContext) -> Result<ToolOutput, Refusal> {
        let max_bytes = files.reporter.max_result_bytes;
        if let Some(bytes) = context.attachments.get(&self.path) {
            return self.read_attachment(bytes, max_bytes);
        }
        let unreadable = |error| Refusal::unreadable(&self.path, error);
        let view = &files.view;
        let (path, bytes) = view.bytes(&self.path, MAX_FILE_BYTES).map_err(unreadable)?;
        if let Some(image) = Image::from_bytes(&bytes) {
            return picture(files, &path, &bytes, image);
        }
        let text = view.shown(&path, &bytes).map_err(unreadable)?;
        let (mut shown, lines) = self.numbered(&text, max_bytes)?;
        if files.plan.writes() {
            let total = text.lines().count();
            files
                .readings
                .note_reading(&context.pass, &path, lines, total);
        }
        if text.contains('\u{fffd}')
            && let Some(fault) = view.decode(&path, &bytes).fault()
        {
            let _ = write!(shown, "[This file {fault}. Only the user can do that.]");
            files.note_undecodable(&path, &fault);
        }
        if shown.contains(MASK_PREFIX) {
            let _ = write!(
                shown,
                "[{MASK_PREFIX}… stands for a secret. Leave it as it is, and the file keeps the real value.]"
            );
        }
        Ok(shown.into())
    }
}

impl ReadFile {
    fn read_attachment(&self, bytes: &[u8], max_bytes: usize) -> Result<ToolOutput, Refusal> {
        if let Some(image) = Image::from_bytes(bytes) {
            return Ok(showing(&self.path, image));
        }
        let (shown, _) = self.numbered(&String::from_utf8_lossy(bytes), max_bytes)?;
        Ok(shown.into())
    }

    /// As many of the lines that were asked for as fit, and which those are.
    fn numbered(
        &self,
        text: &str,
        max_bytes: usize,
    ) -> Result<(String, RangeInclusive<usize>), Refusal> {
        let first = self.offset.unwrap_or(1);
        let limit = self.limit.unwrap_or(MAX_LINES);
        let total = text.lines().count();
        if total == 0 {
            return Ok(("[The file is empty.]".into(), 1..=1));
        }
        if first > total {
            return Err(Refusal::Failed(format!("The file has only {total} lines.")));
        }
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
        if last < total && self.limit == Some(last + 1 - first) {
            let _ = write!(shown, "[The file has {total} lines.]");
        } else if last < total {
            let _ = write!(
                shown,
                "[Clipped: lines {first}-{last} of {total}. Read on with offset={}.]",
                last + 1
            );
        }
        Ok((shown, first..=last))
    }
}

fn picture(
    files: &Files,
    path: &RelPath,
    bytes: &[u8],
    image: Image,
) -> Result<ToolOutput, Refusal> {
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Refusal::unreadable(path.as_str(), ReadError::TooLarge));
    }
    // A picture's bytes are sent as they are. Without this check, a model could send any masked
    // file by writing a picture's first bytes before its text.
    let text = String::from_utf8_lossy(bytes);
    let masked = files.view.rules.secrets.mask_file(path.as_ref(), &text);
    if masked.text != text {
        return Err(Refusal::Failed(format!(
            "{path} is not shown: its bytes hold a secret, and a picture cannot be masked."
        )));
    }
    Ok(showing(path.as_str(), image))
}

fn showing(name: &str, image: Image) -> ToolOutput {
    ToolOutput {
        image: Some(image),
        ..format!("[{name} is a picture.]").into()
    }
}
