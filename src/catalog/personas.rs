//! Personas: Markdown files in `personas/` beside the manifests.

use super::{Catalog, Origin, Shelf};
use crate::diagnostic::{Code, Diagnostic, suggest};
use crate::manifest::{Miss, Persona};
use crate::outcome::Failure;

impl Catalog {
    /// A persona that the user named. A backend's may not come from the workspace.
    pub fn persona(&self, name: &str, trusted_only: bool) -> Result<Persona, Failure> {
        let built_in = self.shelves.iter().position(|shelf| shelf.origin == Origin::BuiltIn);
        let mut shelves = self.order(built_in.filter(|_| trusted_only));
        shelves.extend(
            (0..self.shelves.len())
                .filter(|shelf| !trusted_only && self.shelves[*shelf].origin == Origin::File),
        );
        self.persona_on(name, &shelves).map_err(|miss| match miss {
            Miss::Invalid(faults) => faults.into(),
            Miss::Cycle(message) => Failure::refused(message),
            Miss::Unknown(known) => {
                Failure::refused(format!("there is no persona `{name}`")).hint(suggest(name, known))
            }
        })
    }

    pub(super) fn persona_on(&self, name: &str, shelves: &[usize]) -> Result<Persona, Miss> {
        let mut known = Vec::new();
        for shelf in shelves.iter().map(|shelf| &self.shelves[*shelf]) {
            let names = persona_names(shelf);
            if names.iter().any(|known| known == name) {
                return read_persona(shelf, name).map_err(Miss::Invalid);
            }
            known.extend(names);
        }
        Err(Miss::Unknown(known))
    }
}

pub fn persona_names(shelf: &Shelf) -> Vec<String> {
    shelf.names_in("personas").iter().filter_map(|file| Some(file.strip_suffix(".md")?.into())).collect()
}

pub fn read_persona(shelf: &Shelf, name: &str) -> Result<Persona, Vec<Diagnostic>> {
    let source = shelf.source(&format!("personas/{name}.md"))?;
    if source.text.trim().is_empty() {
        return Err(Diagnostic::of_file(Code::BadValue, "this persona is empty", &source.name).into());
    }
    Ok(Persona { name: name.into(), text: source.text.trim().into() })
}
