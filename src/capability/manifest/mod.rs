//! From a manifest's document to a [`Capability`], or to all of its faults at once.

mod capability;
mod contract;
mod inputs;
mod prompts;
mod raw;

use std::sync::{Arc, LazyLock};

use serde_json::Value;

pub use self::capability::{Capability, Declaration, Output, Persona};
pub use self::inputs::flag_name;
pub use self::prompts::{LOCALE, unused_inputs};
pub use self::raw::{Input, InputKind, Mode, Step};
use self::raw::{Manifest, OutputKind};
use crate::base::text::clip;
use crate::document::{self, Document, Schema};
use crate::types::{Code, Diagnostic, suggest};

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema::new(schema()));

pub fn schema() -> Value {
    document::schema_for::<Manifest>()
}

/// Names that the command line has taken.
#[derive(Clone, Debug, Default)]
pub struct Reserved {
    pub commands: Vec<String>,
    pub flags: Vec<String>,
}

/// Why a name could not be looked up.
pub enum LookupError {
    /// With the names that exist.
    Unknown(Vec<String>),
    Invalid(Vec<Diagnostic>),
    /// With a message that names the way round.
    Cycle(String),
}

/// What a manifest can refer to.
pub trait Resolver {
    fn reserved(&self) -> &Reserved;
    fn parent(&self, name: &str) -> Result<Arc<Capability>, LookupError>;
    fn persona(&self, name: &str) -> Result<Persona, LookupError>;
}

/// Whether a file is meant as a manifest. Other tools also keep a `capabilities/` folder.
pub fn is_manifest(document: &Document) -> bool {
    let has = |key: &str| document.value.get(key).is_some();
    ["contract", "prompt", "extends"].into_iter().any(has)
        || (has("description")
            && ["name", "contracts", "prompts", "inputs", "steps"]
                .into_iter()
                .any(has))
}

pub fn validate(
    document: &Document,
    resolver: &dyn Resolver,
) -> Result<Capability, Vec<Diagnostic>> {
    let (manifest, faults) = SCHEMA.read::<Manifest>(document);
    let Some(manifest) = manifest else {
        return Err(faults);
    };
    let mut check = Check {
        document,
        manifest: &manifest,
        faults,
    };

    let parent = manifest.extends.as_ref().and_then(|name| {
        resolver
            .parent(name)
            .map_err(|miss| check.miss(Code::UnknownParent, "/extends", "capability", name, miss))
            .ok()
    });
    // Without its parent, a child's variables and tools cannot be judged.
    let complete = parent.is_some() || document.value.get("extends").is_none();
    let mut merged = parent.map(|parent| parent.0.clone()).unwrap_or_default();
    merged.name = manifest.name.clone().unwrap_or_default();
    merged.description = manifest.description.clone().unwrap_or_default();
    merged.extends = manifest.extends.clone();
    merged.mode = manifest.mode.unwrap_or(merged.mode);
    merged.budget.turns = manifest.budget.turns.unwrap_or(merged.budget.turns);
    merged.budget.tokens = manifest.budget.tokens.unwrap_or(merged.budget.tokens);
    merged.budget.seconds = manifest.budget.seconds.unwrap_or(merged.budget.seconds);

    if resolver.reserved().commands.contains(&merged.name) {
        check.report(
            Code::NameCollision,
            "/name",
            format!("`{}` is a command of yori-code", merged.name),
            "choose another name",
        );
    }
    if let Some(name) = &manifest.persona {
        let persona = resolver.persona(name);
        merged.persona = persona
            .map_err(|miss| check.miss(Code::UnknownPersona, "/persona", "persona", name, miss))
            .ok();
    }
    check.contract(&mut merged.contract);
    check.inputs(&mut merged.inputs, resolver.reserved());
    check.prompts(&mut merged, complete);
    check.output(&mut merged.output);

    check
        .faults
        .sort_by_key(|fault| (fault.file != document.source.name, fault.span.start));
    check.faults.dedup_by(|later, earlier| {
        (&later.file, &later.span, later.code) == (&earlier.file, &earlier.span, earlier.code)
            && later.code != Code::MissingField
    });
    if check.faults.is_empty() {
        Ok(Capability(merged))
    } else {
        Err(check.faults)
    }
}

/// The checks that a schema cannot make. Each lays its part of the manifest over the parent's.
struct Check<'a> {
    document: &'a Document,
    manifest: &'a Manifest,
    faults: Vec<Diagnostic>,
}

impl Check<'_> {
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

    fn miss(&mut self, code: Code, pointer: &str, what: &str, name: &str, miss: LookupError) {
        match miss {
            LookupError::Unknown(known) => {
                self.report(
                    code,
                    pointer,
                    format!("there is no {what} `{name}`"),
                    suggest(name, known),
                );
            }
            LookupError::Invalid(faults) => {
                self.report(
                    code,
                    pointer,
                    format!("the {what} `{name}` is not valid"),
                    "fix its own faults first",
                );
                self.faults.extend(faults);
            }
            LookupError::Cycle(message) => {
                self.report(
                    Code::ExtendsCycle,
                    pointer,
                    message,
                    "let one of them stand on its own",
                );
            }
        }
    }

    fn output(&mut self, output: &mut Output) {
        let Some(own) = &self.manifest.output else {
            return;
        };
        let inherited_json = matches!(output, Output::Json { .. });
        let schema_written = self.document.value.pointer("/output/schema").is_some();
        match (
            own.kind.or(inherited_json.then_some(OutputKind::Json)),
            &own.schema,
        ) {
            (Some(OutputKind::Json), Some(schema)) => {
                let schema = Value::Object(schema.clone());
                if let Err(error) = document::compile_schema(&schema) {
                    let pointer = format!("/output/schema{}", error.instance_path());
                    let message = format!(
                        "this is not a valid JSON Schema: {}",
                        clip(&error.to_string(), 200)
                    );
                    self.report(
                        Code::BadOutputSchema,
                        &pointer,
                        message,
                        "write it in draft 2020-12; a `$ref` may point only inside the schema",
                    );
                }
                *output = Output::Json { schema };
            }
            (Some(OutputKind::Json), None) if !inherited_json && !schema_written => {
                self.report(
                    Code::BadOutputSchema,
                    "/output/kind",
                    "JSON output needs a schema",
                    "add `output.schema`",
                );
            }
            (Some(OutputKind::Json) | None, None) => {}
            (_, Some(_)) => self.report(
                Code::BadOutputSchema,
                "/output/schema",
                "only JSON output has a schema",
                "set `kind` to \"json\"",
            ),
            (Some(OutputKind::Text), None) => *output = Output::Text,
            (Some(OutputKind::Findings), None) => *output = Output::Findings,
        }
    }
}
