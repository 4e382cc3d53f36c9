//! A Jupyter notebook as its cells, without their outputs and attachments.
//!
//! A file with a field that the format does not define, or with one field twice, is no notebook
//! here and is shown as the text that it is. So no code can hide in a field that is left out.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::base::json::one_or_many;
use crate::base::text::clip;
use crate::workspace::RelPath;

pub(super) const NOTE: &str = "a notebook's cells, without their outputs";
/// A plotting library writes megabytes of script into an output.
const MAX_SCRIPT_BYTES: usize = 2000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the other fields are only allowed")]
struct Notebook {
    cells: Vec<Cell>,
    #[serde(default)]
    metadata: Value,
    nbformat: Option<u32>,
    nbformat_minor: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the other fields are only allowed")]
struct Cell {
    cell_type: String,
    /// One string or a list of them. A line may go on in the next string.
    source: Value,
    #[serde(default)]
    outputs: Vec<Value>,
    attachments: Option<IgnoredAny>,
    execution_count: Option<IgnoredAny>,
    id: Option<IgnoredAny>,
    metadata: Option<IgnoredAny>,
}

#[derive(Default)]
pub(super) struct CellText {
    pub text: String,
    /// The line of the file on which each line of the text stands.
    pub real_lines: Vec<usize>,
}

impl CellText {
    fn push(&mut self, text: &str, real_line: usize) {
        for piece in text.split_inclusive('\n') {
            if self.text.is_empty() || self.text.ends_with('\n') {
                self.real_lines.push(real_line);
            }
            self.text.push_str(piece);
        }
    }

    fn end_line(&mut self) {
        if !self.text.ends_with('\n') {
            self.text.push('\n');
        }
    }
}

pub(super) fn is_notebook_name(path: &RelPath) -> bool {
    path.as_str().ends_with(".ipynb")
}

pub(super) fn cells(json: &str) -> Option<CellText> {
    let notebook: Notebook = serde_json::from_str(json).ok()?;
    let lines = lines_of_strings(json);
    // Each string is placed on the next line that holds it. If there is none, as in a notebook
    // that is written on one line, it stays with the string before it.
    let mut line = 1;
    let mut place = |string: &str| {
        let candidates = lines.get(string).map_or(&[][..], Vec::as_slice);
        let next = candidates.partition_point(|candidate| *candidate <= line);
        line = candidates.get(next).copied().unwrap_or(line);
        line
    };
    let mut shown = CellText::default();
    if let Some(kernel) = notebook.metadata["kernelspec"]["name"].as_str() {
        shown.push(&format!("# kernel: {kernel}\n"), 1);
    }
    for cell in &notebook.cells {
        let first_line = place(&cell.cell_type);
        shown.push(&format!("# %% [{}]\n", cell.cell_type), first_line);
        for script in cell.outputs.iter().filter_map(script_in) {
            let script = clip(&script, MAX_SCRIPT_BYTES).replace('\n', " ");
            shown.push(&format!("# an output runs: {script}\n"), first_line);
        }
        for string in one_or_many(&cell.source) {
            shown.push(string.as_str()?, place(string.as_str()?));
        }
        shown.end_line();
    }
    Some(shown)
}

/// The numbers of the lines that hold a cell's type or a string of its source, by that string.
fn lines_of_strings(json: &str) -> HashMap<String, Vec<usize>> {
    let mut lines: HashMap<String, Vec<usize>> = HashMap::new();
    for (number, line) in (1..).zip(json.lines()) {
        let value = line
            .trim()
            .trim_end_matches(',')
            .trim_start_matches("\"cell_type\":")
            .trim_start_matches("\"source\":");
        if let Ok(string) = serde_json::from_str(value) {
            lines.entry(string).or_default().push(number);
        }
    }
    lines
}

/// The script that a viewer would run for this output, if it has one.
fn script_in(output: &Value) -> Option<String> {
    for (media_type, data) in output["data"].as_object()? {
        let text: String = one_or_many(data).iter().filter_map(Value::as_str).collect();
        if media_type.contains("javascript") {
            return Some(text);
        }
        if let Some(start) = text.to_ascii_lowercase().find("<script") {
            return Some(text[start..].into());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_of_a_cell_keeps_its_line_in_the_file() {
        let json = r#"{"cells": [{
            "cell_type": "code",
            "outputs": [{"data": {"text/html": ["<b>x</b><SCRIPT>go()"]}}],
            "source": [
               "a = \"\u00e9\"\n",
               "ev",
               "al(x)\nb"
            ]}, {
            "cell_type": "markdown",
            "source": "T\nU"
        }], "nbformat": 4}"#;
        let cells = cells(json).unwrap();
        let lines: Vec<_> = cells
            .real_lines
            .into_iter()
            .zip(cells.text.lines())
            .collect();
        let expected = [
            (2, "# %% [code]"),
            (2, "# an output runs: <SCRIPT>go()"),
            (5, "a = \"é\""),
            (6, "eval(x)"),
            (7, "b"),
            (9, "# %% [markdown]"),
            (10, "T"),
            (10, "U"),
        ];
        assert_eq!(lines, expected);
    }

    #[test]
    fn what_could_hide_code_is_not_taken_for_a_notebook() {
        for json in [
            "import os",
            r#"{"cells": [], "worksheets": []}"#,
            r#"{"cells": [{"cell_type": "code", "input": "evil()"}]}"#,
            r#"{"cells": [{"cell_type": "code", "source": "evil()", "source": "fine()"}]}"#,
            r#"{"cells": [{"cell_type": "code", "source": {"a": "evil()"}}]}"#,
            r#"{"cells": [{}]}"#,
        ] {
            assert!(cells(json).is_none(), "{json}");
        }
    }
}
