//! Holds each call to the limits on its tool.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use serde_json::{Map, Value};

use super::{Gate, Refusal};
use crate::base::text::{clip, count};
use crate::capability::limits::takes_any_arguments;
use crate::types::{Clause, Contract, Failure, Tool};

/// How often a run has called each tool under each capability's limit. All stages, steps and
/// backends of the run share it.
#[derive(Default)]
pub(crate) struct CallCounts(Mutex<BTreeMap<(Tool, String), u64>>);

/// The limits that one gate holds a model's calls to.
pub(super) struct CallLimits {
    /// The plan's, with the inputs filled in.
    contract: Contract,
    counts: Arc<CallCounts>,
}

impl Gate {
    /// Readies it for a model's calls. `inputs` has the stage's own, then its workflow's, and so on.
    pub(crate) fn with_limits(
        mut self,
        inputs: &[Map<String, Value>],
        counts: &Arc<CallCounts>,
    ) -> Result<Gate, Failure> {
        let mut contract = self.plan.contract.clone();
        contract.fill_limits(inputs).map_err(Failure::error)?;
        let counts = counts.clone();
        self.limits = Some(CallLimits { contract, counts });
        Ok(self)
    }
}

impl CallLimits {
    /// Gives the arguments with which the call is made, and counts it. A refused call is not counted.
    /// `required` has the arguments that the tool's server requires.
    pub(super) fn admit(
        &self,
        tool: &Tool,
        given: &Value,
        required: &[Value],
    ) -> Result<Value, Refusal> {
        let denied = |why| Refusal::Denied {
            clause: Clause::Limits,
            why,
        };
        let arguments = self.contract.admit(tool, given).map_err(denied)?;
        let limits = self.contract.limits_of(tool);
        // A server may put a default in the place of a missing argument, which no limit would check.
        if !takes_any_arguments(&limits) {
            let mut names = required.iter().filter_map(Value::as_str);
            if let Some(name) = names.find(|name| arguments.get(*name).is_none()) {
                return Err(denied(format!("`{}` is missing", clip(name, 100))));
            }
        }
        let mut counts = self.counts.0.lock().expect("no holder panics");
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
