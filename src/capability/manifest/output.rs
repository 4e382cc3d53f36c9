//! Checks a manifest's output and lays it over its parent's.

use serde_json::Value;

use super::raw::OutputKind;
use super::{Checker, Output};
use crate::types::Code;

impl Checker<'_> {
    pub(super) fn output(&mut self, output: &mut Output) {
        let Some(own) = &self.manifest.output else {
            return;
        };
        let inherits_json = matches!(output, Output::Json { .. });
        let is_json = match own.kind {
            Some(kind) => kind == OutputKind::Json,
            None => inherits_json,
        };
        if let Some(schema) = &own.schema {
            if is_json {
                let schema = Value::Object(schema.clone());
                let code = Code::BadOutputSchema;
                let fault = self.document.bad_schema(code, "/output/schema", &schema);
                self.faults.extend(fault);
                *output = Output::Json { schema };
            } else {
                let message = "only JSON output has a schema";
                let help = "set `kind` to \"json\"";
                self.report(Code::BadOutputSchema, "/output/schema", message, help);
            }
            return;
        }
        // A schema of the wrong type is not in `own`, but has been reported already.
        let schema_is_written = self.document.value.pointer("/output/schema").is_some();
        match own.kind {
            Some(OutputKind::Text) => *output = Output::Text,
            Some(OutputKind::Findings) => *output = Output::Findings,
            Some(OutputKind::Json) if !inherits_json && !schema_is_written => {
                let message = "JSON output needs a schema";
                let help = "add `output.schema`";
                self.report(Code::BadOutputSchema, "/output/kind", message, help);
            }
            Some(OutputKind::Json) | None => {}
        }
    }
}
