//! Checks the templates and conditions of a manifest's stages, and the stages that they name.

use serde_json::json;
use strum::VariantNames;

use super::prompts::LOCALE;
use super::raw::{self, present};
use super::workflow::{FOLDER, ITEM, ROUND, STAGES, Workflow};
use super::{Checker, Output};
use crate::capability::expression::{self, Mention, Reference};
use crate::capability::template::{self, TemplateFault};
use crate::document::{Document, pointer_to};
use crate::review::findings::{Finding, Report, Severity};
use crate::types::{Code, suggest};

/// Any other status ends the workflow, so no template sees it.
const STATUSES: [&str; 3] = ["ok", "failed", "skipped"];
const RESULT_FIELDS: [&str; 4] = ["status", "output", "changes", "items"];

/// What one template or condition can see.
struct VisibleNames<'a> {
    variables: &'a [&'a str],
    workflow: &'a Workflow,
    /// The names of all stages, faulty ones too, in order.
    order: &'a [String],
    /// How many of them can have run.
    earlier: usize,
}

impl Checker<'_> {
    pub(super) fn expressions(&mut self, workflow: &Workflow, order: &[String]) {
        let mut variables = self.input_names.clone();
        variables.extend([FOLDER, LOCALE, ROUND, STAGES]);
        for (pointer, stage) in present("/stages", &self.manifest.stages) {
            let place = order
                .iter()
                .position(|name| *name == stage.name)
                .unwrap_or(0);
            let repeats = workflow.rounds > 1 || place < workflow.rechecked().len();
            let visible_after = |earlier| VisibleNames {
                variables: &variables,
                workflow,
                order,
                earlier: if repeats { order.len() } else { earlier },
            };
            let mut for_templates = variables.clone();
            if stage.for_each.is_some() {
                for_templates.push(ITEM);
            }
            for (pointer, text) in templates_in(self.document, stage, &pointer) {
                let visible = VisibleNames {
                    variables: &for_templates,
                    ..visible_after(place)
                };
                let faults = visible.faults_in(text);
                self.report_in_string(&pointer, faults);
            }
            for (field, condition, earlier) in [
                ("for_each", &stage.for_each, place),
                ("when", &stage.when, place),
                ("stop_when", &stage.stop_when, place + 1),
            ] {
                if let Some(condition) = condition {
                    let visible = visible_after(earlier);
                    let faults = expression::check(condition, |text| visible.faults_in(text));
                    self.report_in_string(&format!("{pointer}/{field}"), faults);
                }
            }
        }
    }

    pub(super) fn report_in_string(&mut self, pointer: &str, faults: Vec<TemplateFault>) {
        for fault in faults {
            let located =
                self.document
                    .fault_in_string(fault.code, pointer, fault.span, fault.message);
            self.faults.push(located.help(fault.help));
        }
    }
}

/// Each template of a stage, with its pointer.
fn templates_in<'a>(
    document: &'a Document,
    stage: &'a raw::Stage,
    pointer: &str,
) -> Vec<(String, &'a str)> {
    let mut templates = document.strings(&format!("{pointer}/run"));
    for (name, value) in &stage.with {
        let pointer = pointer_to(&format!("{pointer}/with"), name);
        templates.extend(document.strings(&pointer));
        templates.extend(value.as_str().map(|text| (pointer, text)));
    }
    templates
}

impl VisibleNames<'_> {
    fn faults_in(&self, text: &str) -> Vec<TemplateFault> {
        let mut faults = template::check(text, self.variables);
        if faults
            .iter()
            .any(|fault| fault.code != Code::UnknownVariable)
        {
            return faults;
        }
        for Mention { path, compared, .. } in expression::mentions(text, STAGES) {
            faults.extend(self.fault_of(&path));
            if matches!(&path[..], [_, field] if field.name == "status") {
                faults.extend(not_among(compared, &STATUSES, "status of a stage"));
            }
        }
        for mention in expression::mentions(text, "at_least") {
            faults.extend(not_among(mention.argument, Severity::VARIANTS, "severity"));
        }
        faults
    }

    /// `path` holds what follows `stages`, such as `review`, `output` and `findings`.
    fn fault_of(&self, path: &[Reference]) -> Option<TemplateFault> {
        let fault = |code, at: &Reference, message, help: &str| {
            Some(TemplateFault::new(code, &at.span, message, help))
        };
        let stage = path.first()?;
        let name = &stage.name;
        let Some(place) = self.order.iter().position(|known| known == name) else {
            let with_hyphen = self
                .order
                .iter()
                .find(|known| known.starts_with(&format!("{name}-")));
            let help = match with_hyphen {
                Some(known) => format!("a `-` would subtract, so write stages['{known}']"),
                None => suggest(name, self.order),
            };
            let message = format!("there is no stage `{name}`");
            return fault(Code::UnknownStage, stage, message, &help);
        };
        if place >= self.earlier {
            let message = format!("the stage `{name}` cannot have run at this point");
            let help = "put it before this stage, or set `rounds` above 1";
            return fault(Code::StageOrder, stage, message, help);
        }
        let field = path.get(1)?;
        if !RESULT_FIELDS.contains(&field.name.as_str()) {
            let message = format!("a stage has no `{}`", field.name);
            let help = suggest(&field.name, RESULT_FIELDS);
            return fault(Code::UnknownVariable, field, message, &help);
        }
        let spec = self
            .workflow
            .stages
            .iter()
            .find(|spec| spec.name == *name)?;
        if field.name == "items" && spec.for_each.is_none() {
            let message = format!("the stage `{name}` has no `items`");
            let help = "only one with `for_each` has them";
            return fault(Code::UnknownVariable, field, message, help);
        }
        let key = path.get(2)?;
        let keys = keys_of(spec.output())?;
        if field.name != "output" || keys.contains(&key.name) {
            return None;
        }
        let help = if keys.is_empty() {
            "its output is text".into()
        } else {
            suggest(&key.name, &keys)
        };
        let message = format!("the output of `{name}` has no `{}`", key.name);
        fault(Code::UnknownVariable, key, message, &help)
    }
}

/// The fault of a text in quotes that is none of the choices, such as a misspelt status.
fn not_among(literal: Option<Reference>, choices: &[&str], what: &str) -> Option<TemplateFault> {
    let Reference { name, span } = literal?;
    if choices.contains(&name.as_str()) {
        return None;
    }
    let (message, help) = (format!("`{name}` is not a {what}"), suggest(&name, choices));
    Some(TemplateFault::new(Code::BadValue, &span, message, &help))
}

/// The fields that an output can have, where they are known.
fn keys_of(output: &Output) -> Option<Vec<String>> {
    match output {
        Output::Text => Some(Vec::new()),
        Output::Findings => {
            // `rejected` is left out while it is empty.
            let full = json!(Report {
                rejected: vec![Finding::default()],
                ..Report::default()
            });
            Some(full.as_object()?.keys().cloned().collect())
        }
        Output::Json { .. } => None,
    }
}
