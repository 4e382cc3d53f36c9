//! A Jupyter notebook as its cells, without their outputs and attachments.
//!
//! A file with anything that the format does not define is no notebook here, and is shown as the
//! text that it is. So nothing can hide in a field that is left out.

use serde_json::Value;

use crate::base::json::one_or_many;
use crate::base::text::clip;
use crate::workspace::RelPath;

pub(crate) const NOTE: &str = "a notebook's cells, without their outputs";
/// A plotting library writes megabytes of script into an output.
const MAX_SCRIPT_BYTES: usize = 2000;

#[derive(Default)]
pub(crate) struct Cells {
    pub text: String,
    /// The line of the file on which each line of the text stands.
    pub real_lines: Vec<usize>,
}

pub(crate) fn has_its_name(path: &RelPath) -> bool {
    path.as_str().ends_with(".ipynb")
}

pub(crate) fn cells(json: &str) -> Option<Cells> {
    let notebook: Value = serde_json::from_str(json).ok()?;
    let string_lines = lines_of_strings(json);
    // The counts differ if a key is there twice, and readers differ in which one they take.
    if string_lines.len() != count_strings(&notebook) {
        return None;
    }
    let mut reader = Reader {
        string_lines,
        next: 0,
        cells: Cells::default(),
    };
    for (key, value) in notebook.as_object()? {
        let line = reader.take_string();
        match key.as_str() {
            "cells" => {
                for cell in value.as_array()? {
                    reader.cell(cell)?;
                }
            }
            "metadata" => {
                if let Some(kernel) = value["kernelspec"]["name"].as_str() {
                    reader.push(line, &format!("# kernel: {kernel}"));
                }
                reader.next += count_strings(value);
            }
            "nbformat" | "nbformat_minor" if value.is_number() => {}
            _ => return None,
        }
    }
    Some(reader.cells)
}

/// Goes through the parsed notebook in the file's order, so that it knows each string's line.
struct Reader {
    string_lines: Vec<usize>,
    /// How many strings, keys included, come before the next value.
    next: usize,
    cells: Cells,
}

impl Reader {
    /// The line of the next string.
    fn take_string(&mut self) -> usize {
        self.next += 1;
        self.string_lines[self.next - 1]
    }

    fn push(&mut self, line: usize, text: &str) {
        for piece in text.split('\n') {
            self.cells.text.push_str(piece);
            self.cells.text.push('\n');
            self.cells.real_lines.push(line);
        }
    }

    fn cell(&mut self, cell: &Value) -> Option<()> {
        let first_line = *self.string_lines.get(self.next)?;
        self.push(
            first_line,
            &format!("# %% [{}]", cell["cell_type"].as_str()?),
        );
        for (key, value) in cell.as_object()? {
            let line = self.take_string();
            match key.as_str() {
                "source" => {
                    self.source(value)?;
                    continue;
                }
                "outputs" => {
                    for script in value.as_array()?.iter().filter_map(script_in) {
                        let script = script.replace('\n', " ");
                        self.push(
                            line,
                            &format!("# an output runs: {}", clip(&script, MAX_SCRIPT_BYTES)),
                        );
                    }
                }
                "attachments" | "cell_type" | "execution_count" | "id" | "metadata" => {}
                _ => return None,
            }
            self.next += count_strings(value);
        }
        Some(())
    }

    /// A source is one string or a list of them, and a line may go on in the next string.
    fn source(&mut self, source: &Value) -> Option<()> {
        let mut unfinished: Option<(usize, String)> = None;
        for string in one_or_many(source) {
            let line = self.take_string();
            for piece in string.as_str()?.split_inclusive('\n') {
                let (first, mut text) = unfinished.take().unwrap_or((line, String::new()));
                text.push_str(piece);
                match text.strip_suffix('\n') {
                    Some(whole) => self.push(first, whole),
                    None => unfinished = Some((first, text)),
                }
            }
        }
        if let Some((first, text)) = unfinished {
            self.push(first, &text);
        }
        Some(())
    }
}

/// The script that a viewer would run for this output, if it has one.
fn script_in(output: &Value) -> Option<String> {
    for (media_type, data) in output["data"].as_object()? {
        if !media_type.contains("javascript") && !media_type.contains("html") {
            continue;
        }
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

/// The line of each string in valid JSON, keys included.
fn lines_of_strings(json: &str) -> Vec<usize> {
    let mut lines = Vec::new();
    let mut line = 1;
    let mut in_string = false;
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\n' => line += 1,
            b'\\' => {
                bytes.next();
            }
            b'"' if in_string => in_string = false,
            b'"' => {
                in_string = true;
                lines.push(line);
            }
            _ => {}
        }
    }
    lines
}

fn count_strings(value: &Value) -> usize {
    match value {
        Value::String(_) => 1,
        Value::Array(items) => items.iter().map(count_strings).sum(),
        Value::Object(fields) => fields.len() + fields.values().map(count_strings).sum::<usize>(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_of_a_cell_keeps_its_line_in_the_file() {
        let json = r#"{"cells": [
            {"cell_type": "code", "outputs": [{"data": {"image/png": "AAAA"}}],
             "source": [
               "a = \"1\"\n",
               "ev", "al(x)\nb"]},
            {"source": "T\nU", "cell_type": "markdown"},
            {"cell_type": "code", "source": [],
             "outputs": [{"data": {"text/html": ["<b>x</b><SCRIPT>go()"]}}]}
        ], "nbformat": 4}"#;
        let cells = cells(json).unwrap();
        let lines: Vec<_> = cells
            .real_lines
            .into_iter()
            .zip(cells.text.lines())
            .collect();
        let expected = [
            (2, "# %% [code]"),
            (4, "a = \"1\""),
            (5, "eval(x)"),
            (5, "b"),
            (6, "# %% [markdown]"),
            (6, "T"),
            (6, "U"),
            (7, "# %% [code]"),
            (8, "# an output runs: <SCRIPT>go()"),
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
