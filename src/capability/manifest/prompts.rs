//! Checks a manifest's templates and steps, and lays them over its parent's.

use std::collections::BTreeSet;

use super::raw::present;
use super::{Check, Declaration, InputKind};
use crate::capability::template;
use crate::document::{Document, pointer_to};
use crate::types::{Code, Diagnostic};

/// The one variable that is not an input: the user's locale, such as `ja_JP`, or "".
pub const LOCALE: &str = "locale";

impl Check<'_> {
    pub(super) fn prompts(&mut self, merged: &mut Declaration, inputs_are_complete: bool) {
        let manifest = self.manifest;
        let mut templates = vec![
            ("/prompt/system".to_owned(), manifest.prompt.system.as_ref()),
            ("/prompt/user".into(), manifest.prompt.user.as_ref()),
        ];
        merged.prompt.system.extend(manifest.prompt.system.clone());
        if let Some(user) = &manifest.prompt.user {
            merged.prompt.user = user.clone();
        }
        let mut own_steps = BTreeSet::new();
        for (index, step) in present(&manifest.steps) {
            if !own_steps.insert(&step.name) && !step.name.is_empty() {
                let message = format!("two steps are named `{}`", step.name);
                self.report(
                    Code::NameCollision,
                    &format!("/steps/{index}/name"),
                    message,
                    "rename one",
                );
            }
            match merged
                .steps
                .iter_mut()
                .find(|inherited| inherited.name == step.name)
            {
                Some(inherited) => *inherited = step.clone(),
                None => merged.steps.push(step.clone()),
            }
            templates.push((format!("/steps/{index}/prompt"), Some(&step.prompt)));
        }

        let written_inputs = self.document.value["inputs"]
            .as_object()
            .into_iter()
            .flat_map(|inputs| inputs.keys());
        let known: BTreeSet<&str> = merged
            .inputs
            .keys()
            .chain(written_inputs)
            .map(String::as_str)
            .chain([LOCALE])
            .collect();
        let known: Vec<_> = known.into_iter().collect();
        let faults_before = self.faults.len();
        for (pointer, text) in templates {
            let faults = text
                .map(|text| template::check(text, &known))
                .unwrap_or_default();
            for fault in faults
                .into_iter()
                .filter(|fault| inputs_are_complete || fault.code != Code::UnknownVariable)
            {
                self.faults.push(
                    self.document
                        .fault_in_string(fault.code, &pointer, fault.span, fault.message)
                        .help(fault.help),
                );
            }
        }
        if inputs_are_complete
            && self.faults.len() == faults_before
            && !merged.prompt.user.is_empty()
        {
            self.files_are_shown(merged);
        }
    }

    /// A review whose prompt leaves out the files would pass without having looked.
    fn files_are_shown(&mut self, merged: &Declaration) {
        let Some(files) = merged.input_of_kind(InputKind::Files) else {
            return;
        };
        let shows = |text: &String| template::variables(text).contains(files);
        let in_every_step =
            || !merged.steps.is_empty() && merged.steps.iter().all(|step| shows(&step.prompt));
        if !shows(&merged.prompt.user)
            && !merged.prompt.system.iter().any(shows)
            && !in_every_step()
        {
            let pointer = if self.manifest.prompt.user.is_some() {
                "/prompt/user".into()
            } else {
                pointer_to("/inputs", files)
            };
            let message = format!("the prompt never shows the selected files, `{files}`");
            self.faults.push(
                self.document
                    .fault_in_key(Code::UnusedFiles, &pointer, message)
                    .help(format!("put {{{{ {files} }}}} in `prompt.user`")),
            );
        }
    }
}

/// A warning for each input of a valid manifest that no prompt shows, as in `{topic}`.
pub fn unused_inputs(document: &Document, capability: &Declaration) -> Vec<Diagnostic> {
    let steps = capability.steps.iter().map(|step| &step.prompt);
    let mut texts = [&capability.prompt.user]
        .into_iter()
        .chain(&capability.prompt.system)
        .chain(steps);
    let mut unused: Vec<_> = document.value["inputs"]
        .as_object()
        .into_iter()
        .flat_map(|inputs| inputs.keys())
        .collect();
    while let Some(used) = texts
        .next()
        .filter(|_| !unused.is_empty())
        .map(|text| template::variables(text))
    {
        unused.retain(|name| !used.contains(*name));
    }
    let warning = |name: &String| {
        let fault = document.fault_in_key(
            Code::UnusedInput,
            &pointer_to("/inputs", name),
            format!("no prompt uses the input `{name}`"),
        );
        fault
            .help(format!("write {{{{ {name} }}}} in a prompt"))
            .warning()
    };
    unused.into_iter().map(warning).collect()
}
