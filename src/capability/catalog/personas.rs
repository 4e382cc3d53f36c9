//! Personas: Markdown files in `personas/` beside the manifests.

use super::{Catalog, Directory, Origin};
use crate::capability::manifest::{LookupError, Persona};
use crate::types::{Code, Diagnostic, Failure, suggest};

impl Catalog {
    /// A persona that the user named. A backend's may not come from the workspace.
    pub fn persona(&self, name: &str, trusted_only: bool) -> Result<Persona, Failure> {
        let built_in = self
            .directories
            .iter()
            .position(|directory| directory.origin == Origin::BuiltIn);
        let mut directories = self.order(built_in.filter(|_| trusted_only));
        directories.extend((0..self.directories.len()).filter(|directory| {
            !trusted_only && self.directories[*directory].origin == Origin::File
        }));
        self.persona_on(name, &directories)
            .map_err(|miss| match miss {
                LookupError::Invalid(faults) => faults.into(),
                LookupError::Cycle(message) => Failure::refused(message),
                LookupError::Unknown(known) => {
                    Failure::refused(format!("there is no persona `{name}`"))
                        .hint(suggest(name, known))
                }
            })
    }

    pub(super) fn persona_on(
        &self,
        name: &str,
        directories: &[usize],
    ) -> Result<Persona, LookupError> {
        let mut known = Vec::new();
        for directory in directories
            .iter()
            .map(|directory| &self.directories[*directory])
        {
            let names = persona_names(directory);
            if names.iter().any(|known| known == name) {
                return read_persona(directory, name).map_err(LookupError::Invalid);
            }
            known.extend(names);
        }
        Err(LookupError::Unknown(known))
    }
}

pub fn persona_names(directory: &Directory) -> Vec<String> {
    directory
        .names_in("personas")
        .iter()
        .filter_map(|file| Some(file.strip_suffix(".md")?.into()))
        .collect()
}

pub fn read_persona(directory: &Directory, name: &str) -> Result<Persona, Vec<Diagnostic>> {
    let source = directory.source(&format!("personas/{name}.md"))?;
    if source.text.trim().is_empty() {
        return Err(
            Diagnostic::of_file(Code::BadValue, "this persona is empty", &source.name).into(),
        );
    }
    Ok(Persona {
        name: name.into(),
        text: source.text.trim().into(),
    })
}
