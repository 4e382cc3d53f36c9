//! The checks of single values that manifests, configs and policies share.

use serde_json::Value;

use super::{Document, compile_schema};
use crate::base::json::items;
use crate::base::text::clip;
use crate::types::{Code, Diagnostic, HostRule};

impl Document {
    /// Each string of the list at a JSON pointer, with its own pointer.
    pub(crate) fn strings(&self, list: &str) -> Vec<(String, &str)> {
        let items = self.value.pointer(list).map(items).unwrap_or_default();
        let numbered = items.iter().enumerate();
        numbered
            .filter_map(|(index, item)| Some((format!("{list}/{index}"), item.as_str()?)))
            .collect()
    }

    /// A fault for each pattern of a list that `check` refuses.
    pub(crate) fn bad_patterns(
        &self,
        list: &str,
        check: impl Fn(&str) -> Result<(), String>,
    ) -> Vec<Diagnostic> {
        let help = "patterns are gitignore-style and relative to the workspace, such as `docs/**`";
        let mut faults = Vec::new();
        for (pointer, pattern) in self.strings(list) {
            if let Err(why) = check(pattern) {
                let fault = self.fault(Code::BadPattern, &pointer, format!("bad pattern: {why}"));
                faults.push(fault.help(help));
            }
        }
        faults
    }

    pub(crate) fn bad_hosts(&self, list: &str) -> Vec<Diagnostic> {
        let mut faults = Vec::new();
        for (pointer, host) in self.strings(list) {
            if let Err(help) = host.parse::<HostRule>() {
                let fault = self.fault(Code::BadPattern, &pointer, "this is not a host");
                faults.push(fault.help(help));
            }
        }
        faults
    }

    /// The fault of the JSON Schema that is written at a pointer, if it has one.
    pub(crate) fn bad_schema(
        &self,
        code: Code,
        pointer: &str,
        schema: &Value,
    ) -> Option<Diagnostic> {
        let error = compile_schema(schema).err()?;
        let reason = error.to_string();
        let message = format!("this is not a valid JSON Schema: {}", clip(&reason, 200));
        let fault = self.fault(
            code,
            &format!("{pointer}{}", error.instance_path()),
            message,
        );
        Some(fault.help("write it in draft 2020-12; a `$ref` may point only inside the schema"))
    }
}
