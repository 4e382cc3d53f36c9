//! Holds each call to the limits on its tool.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use serde_json::Value;

use super::{Gate, Refusal};
use crate::base::text::{clip, count};
use crate::capability::limits::takes_any_arguments;
use crate::types::{Clause, Tool};

/// How often a run has called each tool under each capability's limit. All stages, steps and
/// backends of the run share it.
#[derive(Default)]
pub(super) struct CallCounts(Mutex<BTreeMap<(Tool, String), u64>>);

impl Gate {
    /// Gives the arguments with which the call is made, and counts it. A refused call is not counted.
    pub(super) fn admit(&self, tool: &Tool, given: &Value) -> Result<Value, Refusal> {
        let denied = |why| Refusal::Denied {
            clause: Clause::Limits,
            why,
        };
        let arguments = self.contract.admit(tool, given).map_err(denied)?;
        let limits = self.contract.limits_of(tool);
        // A server may put a default in the place of a missing argument, which no limit would check.
        if !takes_any_arguments(&limits) {
            let required = self.shared.servers.required_arguments(tool);
            let mut names = required.iter().filter_map(Value::as_str);
            if let Some(name) = names.find(|name| arguments.get(*name).is_none()) {
                return Err(denied(format!("`{}` is missing", clip(name, 100))));
            }
        }
        let mut counts = self.shared.call_counts.0.lock().expect("no holder panics");
        let mut counted = BTreeSet::new();
        for limit in limits {
            let Some(most) = limit.calls else { continue };
            let key = (tool.clone(), limit.set_by.clone());
            if counts.get(&key).copied().unwrap_or(0) >= most {
                return Err(denied(format!(
                    "this run has used its {} of `{tool}`",
                    count(most as usize, "call")
                )));
            }
            counted.insert(key);
        }
        for key in counted {
            *counts.entry(key).or_default() += 1;
        }
        Ok(arguments)
    }
}
