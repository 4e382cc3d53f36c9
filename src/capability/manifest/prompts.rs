//! Checks a manifest's templates and steps, and lays them over its parent's.

use super::raw::present;
use super::{Checker, Declaration, InputKind, Step};
use crate::capability::template;
use crate::document::{Document, pointer_to};
use crate::types::{Code, Diagnostic};
use crate::workspace::Patterns;

/// The one variable that is not an input: the user's locale, such as `ja_JP`, or "".
pub(crate) const LOCALE: &str = "locale";

impl Checker<'_> {
    pub(super) fn prompts(&mut self, merged: &mut Declaration) {
        let prompt = &self.manifest.prompt;
        merged.prompt.system.extend(prompt.system.clone());
        if let Some(user) = &prompt.user {
            merged.prompt.user = user.clone();
        }
        let has_files = self.lacks_parent || merged.input_of_kind(InputKind::Files).is_some();
        self.steps(&mut merged.steps, has_files);

        let faults_before = self.faults.len();
        self.templates();
        let templates_are_valid = self.faults.len() == faults_before;
        if !self.lacks_parent && templates_are_valid && !merged.prompt.user.is_empty() {
            self.files_are_shown(merged);
        }
    }

    /// Adds the manifest's steps. One with an inherited step's name replaces that step.
    fn steps(&mut self, steps: &mut Vec<Step>, has_files: bool) {
        self.repeated_names("steps");
        for (pointer, step) in present("/steps", &self.manifest.steps) {
            let pointer = format!("{pointer}/paths");
            if !step.paths.is_empty() && !has_files {
                let message = "`paths` chooses among the selected files, and there are none";
                let help = "add an input with `type = \"files\"`";
                self.report(Code::BadPattern, &pointer, message, help);
            }
            let faults = self.document.bad_patterns(&pointer, Patterns::check);
            self.faults.extend(faults);
            match steps.iter_mut().find(|other| other.name == step.name) {
                Some(inherited) => *inherited = step.clone(),
                None => steps.push(step.clone()),
            }
        }
    }

    fn templates(&mut self) {
        let known = [&self.input_names[..], &[LOCALE]].concat();
        let manifest = self.manifest;
        let mut check = |pointer: &str, text: &str| {
            let mut faults = template::check(text, &known);
            faults.retain(|fault| !self.lacks_parent || fault.code != Code::UnknownVariable);
            self.report_in_string(pointer, faults);
        };
        if let Some(system) = &manifest.prompt.system {
            check("/prompt/system", system);
        }
        if let Some(user) = &manifest.prompt.user {
            check("/prompt/user", user);
        }
        for (pointer, step) in present("/steps", &manifest.steps) {
            check(&format!("{pointer}/prompt"), &step.prompt);
        }
    }

    /// Checks that the prompts show the selected files. A review that left them out would pass
    /// without having looked.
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
            let help = format!("put {{{{ {files} }}}} in `prompt.user`");
            self.report_key(Code::UnusedFiles, &pointer, message, help);
        }
    }
}

/// The names of the inputs that this document declares, valid or not.
pub(super) fn written_inputs(document: &Document) -> Vec<&str> {
    match document.value["inputs"].as_object() {
        Some(inputs) => inputs.keys().map(String::as_str).collect(),
        None => Vec::new(),
    }
}

/// A warning for each input of a valid manifest that no prompt uses. That catches a slip such as
/// `{topic}` for `{{ topic }}`.
pub(crate) fn unused_inputs(document: &Document, capability: &Declaration) -> Vec<Diagnostic> {
    let mut templates = vec![&capability.prompt.user];
    templates.extend(&capability.prompt.system);
    templates.extend(capability.steps.iter().map(|step| &step.prompt));
    let (contract, workflow) = (&capability.contract, capability.workflow.as_ref());
    let user = if workflow.is_some() {
        "stage"
    } else {
        "prompt"
    };

    let mut warnings = Vec::new();
    for name in written_inputs(document) {
        let kind = capability.inputs[name].kind;
        // The engine itself reads two kinds, to narrow the findings.
        if matches!(kind, InputKind::Ids | InputKind::Severity)
            || templates
                .iter()
                .any(|text| template::variables(text).contains(name))
            || workflow.is_some_and(|workflow| workflow.reads(name, kind))
            || contract.scope.inputs().any(|input| input == name)
            || contract.inputs_of_limits().contains(name)
        {
            continue;
        }
        let message = format!("no {user} uses the input `{name}`");
        let help = format!("write {{{{ {name} }}}} in a {user}");
        let fault = document.fault_in_key(Code::UnusedInput, &pointer_to("/inputs", name), message);
        warnings.push(fault.help(help).warning());
    }
    warnings
}
