//! Whether a pass's tool calls would show it the same today.
//!
//! The calls are simply made again, so a search that found nothing counts like a file that was
//! read. What they show of files under review is left out, since a change there is reviewed itself.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use crate::base::text::sha256;
use crate::config::Host;
use crate::gate::{Dispatcher, Gate, SeenCall, Shared};
use crate::plan::Plan;
use crate::review::cache::Lookup;
use crate::run::stage::Stage;
use crate::types::PassId;

pub(crate) struct Lookups<'a> {
    stage: &'a Stage,
    under_review: &'a HashSet<String>,
    /// The hash of today's result, by tool and arguments.
    repeated: HashMap<String, Option<String>>,
}

impl<'a> Lookups<'a> {
    pub(crate) fn new(stage: &'a Stage, under_review: &'a HashSet<String>) -> Lookups<'a> {
        Lookups {
            stage,
            under_review,
            repeated: HashMap::new(),
        }
    }

    pub(crate) fn of(&self, call: &SeenCall) -> Lookup {
        Lookup {
            tool: call.tool.clone(),
            arguments: call.arguments.clone(),
            result: self.hash(&call.arguments, &call.result),
        }
    }

    pub(crate) fn show_the_same(
        &mut self,
        earlier: &[Lookup],
        plan: &Arc<Plan>,
        host: &Host,
    ) -> bool {
        for lookup in earlier {
            let call = format!("{} {}", lookup.tool, lookup.arguments);
            if !self.repeated.contains_key(&call) {
                let result = repeat(lookup, self.stage, plan, host);
                let hash = result.map(|text| self.hash(&lookup.arguments, &text));
                self.repeated.insert(call.clone(), hash);
            }
            if self.repeated[&call].as_ref() != Some(&lookup.result) {
                return false;
            }
        }
        true
    }

    fn hash(&self, arguments: &Value, result: &str) -> String {
        if let Some(given) = arguments["path"].as_str()
            && let Ok((path, _)) = self.stage.view.locate(given)
        {
            if self.under_review.contains(path.as_str()) {
                return String::new();
            }
            // One file's text may look like a search result.
            if self.stage.source_of(path.as_str()).is_some() {
                return sha256(result);
            }
        }
        let mut lines: Vec<_> = result.lines().collect();
        lines.retain(|line| *line != "--" && !is_about(self.under_review, line));
        sha256(lines.join("\n"))
    }
}

/// Whether a line of a listing or a search is about one of these files. It is then the path alone,
/// or starts like `path:12:` or `path-12-`.
fn is_about(files: &HashSet<String>, line: &str) -> bool {
    let ends_path = |(index, mark): (usize, &str)| {
        let number = line[index + 1..].split_once(mark).map(|(number, _)| number);
        number.is_some_and(|number| number.parse::<usize>().is_ok())
            && files.contains(&line[..index])
    };
    files.contains(line) || line.match_indices([':', '-']).any(ends_path)
}

/// Makes a call through a gate that records nothing. It has a thread and a runtime of its own,
/// since a stage is prepared both inside and outside the run's runtime.
fn repeat(lookup: &Lookup, stage: &Stage, plan: &Arc<Plan>, host: &Host) -> Option<String> {
    let shared = Arc::new(Shared::new(None, Arc::new(|_| {})));
    let gate = Gate::new(plan.clone(), host, stage.view.clone(), shared).ok()?;
    let dispatcher = Dispatcher::new(&gate.into(), &PassId::default(), None);
    let call = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .ok()?;
        let result = runtime.block_on(dispatcher.call(&lookup.tool, lookup.arguments.clone()));
        Some(result.text)
    };
    std::thread::scope(|scope| scope.spawn(call).join().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_about_a_file_only_if_it_names_exactly_that_one() {
        let files = ["a-b".to_owned()].into();
        for (line, expected) in [
            ("a-b", true),
            ("a-b:3:x", true),
            ("a-b-3-x", true),
            ("a-b-old:3:x", false),
            ("a-b-2.txt:3:x", false),
            ("c:3:a-b:3:x", false),
        ] {
            assert_eq!(is_about(&files, line), expected, "{line}");
        }
    }
}
