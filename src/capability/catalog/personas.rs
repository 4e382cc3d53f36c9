//! Personas: Markdown files in `personas/` beside the manifests.

use super::{Catalog, Directory, LookupError, Origin, Resolver};
use crate::capability::manifest::Persona;
use crate::types::{Code, Diagnostic, Failure, suggest};

impl Catalog {
    /// Finds a persona by name. With `trusted_only`, as for a backend's persona, it may not come
    /// from the workspace.
    pub(crate) fn persona(&self, name: &str, trusted_only: bool) -> Result<Persona, Failure> {
        let mut resolver = self.resolver(Origin::TRUSTED);
        if !trusted_only {
            resolver.directories = self.directories.iter().collect();
        }
        let unknown = |known| {
            Failure::refused(format!("there is no persona `{name}`")).hint(suggest(name, known))
        };
        let found = resolver.persona(name);
        found.map_err(|error| error.into_failure(unknown))
    }
}

impl Resolver<'_> {
    pub(crate) fn persona(&self, name: &str) -> Result<Persona, LookupError> {
        let mut known = Vec::new();
        for directory in &self.directories {
            let files = directory.persona_files();
            if let Some(file) = files.iter().find(|file| persona_name(file) == Some(name)) {
                return directory.persona(file).map_err(LookupError::Invalid);
            }
            known.extend(
                files
                    .iter()
                    .filter_map(|file| persona_name(file))
                    .map(String::from),
            );
        }
        Err(LookupError::Unknown(known))
    }
}

/// The persona that a file of a directory holds: `noir` for `personas/noir.md`.
pub(super) fn persona_name(file: &str) -> Option<&str> {
    file.strip_prefix("personas/")?.strip_suffix(".md")
}

impl Directory {
    pub(super) fn persona_files(&self) -> Vec<String> {
        let mut files = self.files_in("personas");
        files.retain(|file| persona_name(file).is_some());
        files
    }

    pub(super) fn persona(&self, file: &str) -> Result<Persona, Vec<Diagnostic>> {
        let source = self.source(file)?;
        let text = source.text.trim();
        if text.is_empty() {
            let message = "this persona is empty";
            return Err(Diagnostic::of_file(Code::BadValue, message, &source.name).into());
        }
        Ok(Persona {
            name: persona_name(file).unwrap_or(file).into(),
            text: text.into(),
        })
    }
}
