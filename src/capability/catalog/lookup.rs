//! Deciding which file a name stands for, and loading it with the manifests that it extends.

use std::sync::Arc;

use super::{Catalog, Directory, FoundCapability, ManifestFile, Origin};
use crate::capability::manifest::{self, Capability, LookupError, Persona, Reserved, Resolver};
use crate::types::{Code, Diagnostic};

const MAX_ANCESTORS: usize = 16;

/// A file that declares the name being looked up.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<'a> {
    pub directory: usize,
    pub entry: &'a ManifestFile,
}

/// A manifest whose validation waits for one that it extends or uses.
#[derive(Clone)]
pub(crate) struct Descendant {
    file: String,
    name: String,
}

/// Answers the validator's questions about one manifest's parent and persona.
pub(crate) struct CatalogResolver<'a> {
    pub catalog: &'a Catalog,
    pub directories: Vec<usize>,
    /// The chain of `extends` and `uses` that led here. The manifest being validated is the last.
    pub descendants: Vec<Descendant>,
}

impl Resolver for CatalogResolver<'_> {
    fn reserved(&self) -> &Reserved {
        &self.catalog.reserved
    }

    fn capability(&self, name: &str) -> Result<Arc<Capability>, LookupError> {
        let found = self
            .catalog
            .look_up(name, &self.directories, &self.descendants)?;
        Ok(found.capability)
    }

    fn persona(&self, name: &str) -> Result<Persona, LookupError> {
        self.catalog.persona_in(name, &self.directories)
    }
}

impl Catalog {
    pub(super) fn directories_of(&self, origins: &[Origin]) -> Vec<usize> {
        (0..self.directories.len())
            .filter(|&index| origins.contains(&self.directories[index].origin))
            .collect()
    }

    /// Where a name that the user gave is looked for.
    pub(super) fn search_order(&self) -> Vec<usize> {
        self.directories_of(&[Origin::User, Origin::BuiltIn, Origin::Workspace])
    }

    /// The directories that a workspace cannot change.
    pub(super) fn trusted_search_order(&self) -> Vec<usize> {
        self.directories_of(&[Origin::User, Origin::BuiltIn])
    }

    /// Where a manifest in this directory looks for names. A trusted one never looks in the
    /// workspace, and one named by its path looks beside itself first.
    pub(super) fn search_order_from(&self, directory: usize) -> Vec<usize> {
        match self.directories[directory].origin {
            Origin::User | Origin::BuiltIn => self.trusted_search_order(),
            Origin::Workspace => self.search_order(),
            Origin::File => [vec![directory], self.search_order()].concat(),
        }
    }

    /// The names that these directories declare, sorted.
    pub(super) fn names_in(&self, directories: &[usize]) -> Vec<String> {
        let mut names = Vec::new();
        for &index in directories {
            names.extend(self.directories[index].declared_names().keys().cloned());
        }
        names.sort();
        names.dedup();
        names
    }

    /// The files of one origin that declare a name. More than one is a collision.
    pub(super) fn candidates(
        &self,
        name: &str,
        origin: Origin,
        directories: &[usize],
    ) -> Vec<Candidate<'_>> {
        let mut candidates = Vec::new();
        for &directory in directories {
            if self.directories[directory].origin == origin {
                for entry in self.directories[directory].entries_named(name) {
                    candidates.push(Candidate { directory, entry });
                }
            }
        }
        // A broken file goes by its stem, which is only a guess at its name. So it does not collide
        // with a file that parses and declares that name.
        let parses = |candidate: &Candidate| {
            let directory = &self.directories[candidate.directory];
            directory.document(candidate.entry).is_ok()
        };
        if candidates.len() > 1 && candidates.iter().any(parses) {
            candidates.retain(parses);
        }
        candidates
    }

    /// Loads the first manifest of this name in `directories`.
    pub(super) fn look_up(
        &self,
        name: &str,
        directories: &[usize],
        descendants: &[Descendant],
    ) -> Result<FoundCapability, LookupError> {
        let mut extends_own_name = false;
        for &index in directories {
            let candidates = self.candidates(name, self.directories[index].origin, directories);
            let Some(first) = candidates.first() else {
                continue;
            };
            let file = self.directories[first.directory].shown(&first.entry.file);
            // Pass over the manifest that is asking: it may extend the one that it replaces.
            if descendants.last().is_some_and(|child| child.file == file) {
                extends_own_name = true;
                continue;
            }
            if descendants.iter().any(|waiting| waiting.file == file) {
                return Err(cycle(descendants, name));
            }
            if descendants.len() > MAX_ANCESTORS {
                return Err(too_deep());
            }
            if let Some(second) = candidates.get(1) {
                let directory = &self.directories[second.directory];
                let fault = name_collision(directory, second.entry, name, &file);
                return Err(LookupError::Invalid(vec![fault]));
            }
            let faults = match self.load(first.directory, first.entry, descendants) {
                // A manifest that was validated earlier comes from memory, so its own chain was not
                // walked this time. Add that chain to the count.
                Ok(found) if descendants.len() + found.capability.ancestors > MAX_ANCESTORS => {
                    return Err(too_deep());
                }
                Ok(found) => return Ok(found),
                Err(faults) => faults,
            };
            // Hand a cycle down the chain, so that it is shown in the manifest first asked for.
            if !descendants.is_empty()
                && let Some(fault) = faults
                    .iter()
                    .find(|fault| matches!(fault.code, Code::ExtendsCycle | Code::UsesCycle))
            {
                return Err(LookupError::Cycle(fault.message.clone()));
            }
            return Err(LookupError::Invalid(faults));
        }
        if extends_own_name {
            return Err(cycle(descendants, name));
        }
        Err(LookupError::Unknown(self.names_in(directories)))
    }

    /// Validates an entry. Only success is remembered, since a fault can depend on `descendants`.
    pub(super) fn load(
        &self,
        index: usize,
        entry: &ManifestFile,
        descendants: &[Descendant],
    ) -> Result<FoundCapability, Vec<Diagnostic>> {
        let directory = &self.directories[index];
        let file = directory.shown(&entry.file);
        let capability = match entry.capability.get() {
            Some(capability) => capability,
            None => {
                let document = directory.document(entry).map_err(<[_]>::to_vec)?;
                let name = document.value["name"].as_str().unwrap_or(entry.stem());
                let mut descendants = descendants.to_vec();
                descendants.push(Descendant {
                    file: file.clone(),
                    name: name.to_owned(),
                });
                let resolver = CatalogResolver {
                    catalog: self,
                    directories: self.search_order_from(index),
                    descendants,
                };
                let capability = manifest::validate(document, &resolver)?;
                entry.capability.get_or_init(|| Arc::new(capability))
            }
        };
        Ok(FoundCapability {
            capability: capability.clone(),
            origin: directory.origin,
            file,
            directory: index,
        })
    }
}

fn cycle(descendants: &[Descendant], name: &str) -> LookupError {
    let mut names: Vec<&str> = descendants.iter().map(|one| one.name.as_str()).collect();
    names.push(name);
    let chain = names.join(" → ");
    LookupError::Cycle(format!(
        "these manifests build on each other in a cycle: {chain}"
    ))
}

fn too_deep() -> LookupError {
    LookupError::Cycle(format!(
        "this builds on a chain of more than the limit of {MAX_ANCESTORS} manifests"
    ))
}

/// The fault of an entry whose name `other_file` has taken.
pub(crate) fn name_collision(
    directory: &Directory,
    entry: &ManifestFile,
    name: &str,
    other_file: &str,
) -> Diagnostic {
    let message = format!("the name `{name}` is taken by {other_file}");
    let fault = match directory.document(entry) {
        Ok(document) => document.fault(Code::NameCollision, "/name", message),
        Err(_) => Diagnostic::of_file(Code::NameCollision, message, &directory.shown(&entry.file)),
    };
    fault.help(format!(
        "choose another name; to build on that one, add `extends = \"{name}\"`"
    ))
}
