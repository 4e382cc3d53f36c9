//! From a manifest's document to a [`Capability`], or to all of its faults at once.

mod capability;
mod contract;
mod expressions;
mod inputs;
mod output;
mod prompts;
mod raw;
mod stages;
mod tools;
mod workflow;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde_json::Value;

pub(crate) use self::capability::{Capability, Declaration, Output, Persona};
pub(crate) use self::contract::command_words;
pub(crate) use self::inputs::flag_name;
use self::prompts::written_inputs;
pub(crate) use self::prompts::{LOCALE, unused_inputs};
use self::raw::Manifest;
pub(crate) use self::raw::{Input, InputKind, Mode, Step};
pub(crate) use self::workflow::{Action, FOLDER, ITEM, ROUND, STAGES, StageSpec, Workflow};
use crate::base::json::items;
use crate::capability::catalog::{LookupError, Resolver};
use crate::document::{self, Document, Schema};
use crate::types::{Code, Diagnostic, suggest};

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema::new(schema()));

pub(crate) fn schema() -> Value {
    document::schema_for::<Manifest>()
}

/// Names that the command line has taken.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reserved {
    pub commands: Vec<String>,
    pub flags: Vec<String>,
}

/// Whether a file is meant as a manifest. Other tools also keep a `capabilities/` folder.
pub(crate) fn is_manifest(document: &Document) -> bool {
    let has = |key: &str| document.value.get(key).is_some();
    ["contract", "prompt", "extends"].into_iter().any(has)
        || (has("description")
            && ["name", "contracts", "prompts", "inputs", "steps", "stages"]
                .into_iter()
                .any(has))
}

pub(crate) fn validate(
    document: &Document,
    resolver: &Resolver,
) -> Result<Capability, Vec<Diagnostic>> {
    check_version(document)?;
    let (manifest, faults) = SCHEMA.read::<Manifest>(document);
    let Some(manifest) = manifest else {
        return Err(faults);
    };
    let parent = manifest
        .extends
        .as_ref()
        .map(|name| (name, resolver.capability(name)));
    let mut checker = Checker {
        document,
        manifest: &manifest,
        resolver,
        faults,
        input_names: written_inputs(document),
        lacks_parent: false,
        is_workflow: document.value.get("stages").is_some(),
    };

    let mut merged = Declaration::default();
    match &parent {
        Some((_, Ok(found))) => {
            let parent = &found.capability;
            merged = parent.0.clone();
            merged.ancestors += 1;
            checker.is_workflow = parent.workflow.is_some();
            checker
                .input_names
                .extend(parent.inputs.keys().map(String::as_str));
        }
        Some((name, Err(error))) => {
            checker.report_lookup(Code::UnknownParent, "/extends", name, error);
        }
        None => {}
    }
    checker.input_names.sort_unstable();
    checker.input_names.dedup();
    checker.lacks_parent = document.value.get("extends").is_some() && merged.ancestors == 0;
    if checker.is_workflow && merged.workflow.is_none() {
        merged.budget = stages::WIDEST_BUDGET;
    }
    merged.name = manifest.name.clone().unwrap_or_default();
    merged.description = manifest.description.clone().unwrap_or_default();
    merged.source = Some(document.source.clone());
    merged.extends = manifest.extends.clone();
    merged.mode = manifest.mode.unwrap_or(merged.mode);
    merged.budget.turns = manifest.budget.turns.unwrap_or(merged.budget.turns);
    merged.budget.tokens = manifest.budget.tokens.unwrap_or(merged.budget.tokens);
    merged.budget.seconds = manifest.budget.seconds.unwrap_or(merged.budget.seconds);

    checker.name(&merged.name);
    checker.persona(&mut merged.persona);
    let outer_commands = merged.contract.scope.commands.clone();
    checker.contract(&mut merged.contract);
    checker.inputs(&mut merged.inputs);
    checker.command_tools(&mut merged, outer_commands.as_deref());
    checker.limits(&mut merged);
    if checker.is_workflow {
        checker.workflow(&mut merged);
    } else {
        checker.prompts(&mut merged);
        checker.output(&mut merged.output);
    }
    if !checker.lacks_parent {
        checker.foreign_fields();
        checker.scope_templates(&merged);
        checker.tool_names(&merged);
    }

    let mut faults = checker.faults;
    if faults.is_empty() {
        return Ok(Capability(merged));
    }
    // Show this file's faults first, from top to bottom, and then its parents'.
    faults.sort_by_key(|fault| (fault.file != document.source.name, fault.span.start));
    faults.dedup_by(|later, earlier| is_repeat(later, earlier));
    Err(faults)
}

/// Refuses a manifest for a newer yori-code, whose other faults would only mislead.
fn check_version(document: &Document) -> Result<(), Vec<Diagnostic>> {
    const OWN: &str = env!("CARGO_PKG_VERSION");
    let numbers = |version: &str| -> Vec<u64> {
        version
            .split(['.', '-'])
            .map_while(|number| number.parse().ok())
            .collect()
    };
    match document.value["min_version"].as_str() {
        Some(needed) if numbers(needed) > numbers(OWN) => {
            let message = format!("this manifest needs yori-code {needed}, and this is {OWN}");
            let fault = document.fault(Code::NewerVersion, "/min_version", message);
            Err(fault.help("upgrade yori-code").into())
        }
        _ => Ok(()),
    }
}

/// Whether two faults say the same of one place. Missing fields differ, though they share the
/// place of their table.
fn is_repeat(a: &Diagnostic, b: &Diagnostic) -> bool {
    a.file == b.file && a.span == b.span && a.code == b.code && a.code != Code::MissingField
}

/// The checks that a schema cannot make. Each lays its part of the manifest over the parent's.
struct Checker<'a> {
    document: &'a Document,
    manifest: &'a Manifest,
    resolver: &'a Resolver<'a>,
    faults: Vec<Diagnostic>,
    /// The parent's too. A faulty input counts, so that its uses are not reported as well.
    input_names: Vec<&'a str>,
    /// `extends` names no valid capability, so whatever it might define cannot be judged.
    lacks_parent: bool,
    /// It has stages, or its parent has.
    is_workflow: bool,
}

impl Checker<'_> {
    fn report(
        &mut self,
        code: Code,
        pointer: &str,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.faults
            .push(self.document.fault(code, pointer, message).help(help));
    }

    /// Reports a fault in the key at a pointer, and not in its value.
    fn report_key(&mut self, code: Code, pointer: &str, message: String, help: impl Into<String>) {
        let fault = self.document.fault_in_key(code, pointer, message);
        self.faults.push(fault.help(help));
    }

    fn name(&mut self, name: &String) {
        if self.resolver.reserved().commands.contains(name) {
            let message = format!("`{name}` is a command of yori-code");
            self.report(Code::NameCollision, "/name", message, "choose another name");
        }
    }

    /// Checks that no two of the steps, or of the stages, have one name.
    fn repeated_names(&mut self, list: &str) {
        let mut seen = BTreeSet::new();
        for (index, item) in items(&self.document.value[list]).iter().enumerate() {
            if let Some(name) = item["name"].as_str()
                && !name.is_empty()
                && !seen.insert(name)
            {
                let pointer = format!("/{list}/{index}/name");
                let message = format!("two {list} are named `{name}`");
                self.report(Code::NameCollision, &pointer, message, "rename one");
            }
        }
    }

    fn persona(&mut self, persona: &mut Option<Persona>) {
        let Some(name) = &self.manifest.persona else {
            return;
        };
        match self.resolver.persona(name) {
            Ok(found) => *persona = Some(found),
            Err(error) => self.report_lookup(Code::UnknownPersona, "/persona", name, &error),
        }
    }

    fn report_lookup(&mut self, code: Code, pointer: &str, name: &str, error: &LookupError) {
        let what = if code == Code::UnknownPersona {
            "persona"
        } else {
            "capability"
        };
        match error {
            LookupError::Unknown(known) => {
                let message = format!("there is no {what} `{name}`");
                self.report(code, pointer, message, suggest(name, known));
            }
            LookupError::Invalid(faults) => {
                let message = format!("the {what} `{name}` is not valid");
                self.report(code, pointer, message, "fix its own faults first");
                self.faults.extend_from_slice(faults);
            }
            LookupError::Cycle(message) => {
                let help = "let one of them stand on its own";
                let code = match code {
                    Code::UnknownParent => Code::ExtendsCycle,
                    _ => Code::UsesCycle,
                };
                self.report(code, pointer, message, help);
            }
        }
    }
}
