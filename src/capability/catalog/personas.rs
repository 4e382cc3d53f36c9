//! Personas: Markdown files in `personas/` beside the manifests.

use super::{Catalog, Directory, Origin};
use crate::capability::manifest::{LookupError, Persona};
use crate::types::{Code, Diagnostic, Failure, suggest};

impl Catalog {
    /// Finds a persona by name. With `trusted_only`, as for a backend's persona, it may not come
    /// from the workspace.
    pub(crate) fn persona(&self, name: &str, trusted_only: bool) -> Result<Persona, Failure> {
        let directories = if trusted_only {
            self.trusted_search_order()
        } else {
            [self.search_order(), self.directories_of(&[Origin::File])].concat()
        };
        match self.persona_in(name, &directories) {
            Ok(persona) => Ok(persona),
            Err(LookupError::Invalid(faults)) => Err(faults.into()),
            Err(LookupError::Cycle(message)) => Err(Failure::refused(message)),
            Err(LookupError::Unknown(known)) => {
                let message = format!("there is no persona `{name}`");
                Err(Failure::refused(message).hint(suggest(name, known)))
            }
        }
    }

    pub(super) fn persona_in(
        &self,
        name: &str,
        directories: &[usize],
    ) -> Result<Persona, LookupError> {
        let mut known = Vec::new();
        for &index in directories {
            let directory = &self.directories[index];
            if has_persona(directory, name) {
                return read_persona(directory, name).map_err(LookupError::Invalid);
            }
            known.extend(persona_names(directory));
        }
        Err(LookupError::Unknown(known))
    }
}

pub(crate) fn persona_file(name: &str) -> String {
    format!("personas/{name}.md")
}

pub(crate) fn persona_names(directory: &Directory) -> Vec<String> {
    let files = directory.names_in("personas");
    let names = files.iter().filter_map(|file| file.strip_suffix(".md"));
    names.map(String::from).collect()
}

pub(crate) fn has_persona(directory: &Directory, name: &str) -> bool {
    persona_names(directory).iter().any(|known| known == name)
}

pub(crate) fn read_persona(directory: &Directory, name: &str) -> Result<Persona, Vec<Diagnostic>> {
    let source = directory.source(&persona_file(name))?;
    let text = source.text.trim();
    if text.is_empty() {
        let message = "this persona is empty";
        return Err(Diagnostic::of_file(Code::BadValue, message, &source.name).into());
    }
    Ok(Persona {
        name: name.into(),
        text: text.into(),
    })
}
