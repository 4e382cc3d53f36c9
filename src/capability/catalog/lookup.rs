//! Deciding which file a name stands for, and loading it with the manifests that it extends.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Catalog, Directory, FoundCapability, ManifestFile, Origin};
use crate::capability::manifest::{self, Reserved};
use crate::types::{Code, Diagnostic, Failure};

const MAX_ANCESTORS: usize = 16;

/// A file that declares the name being looked up.
pub(super) type Candidate<'a> = (&'a Arc<Directory>, &'a ManifestFile);

/// Why a name could not be looked up.
pub(crate) enum LookupError {
    /// Nothing has the name. Holds the names that exist.
    Unknown(Vec<String>),
    Invalid(Vec<Diagnostic>),
    /// `extends` or `uses` goes round in a cycle, or on for too long. Holds the message.
    Cycle(String),
}

impl LookupError {
    /// The refusal of a name that the user gave. `unknown` words it from the names that exist.
    pub(super) fn into_failure(self, unknown: impl FnOnce(Vec<String>) -> Failure) -> Failure {
        match self {
            LookupError::Unknown(known) => unknown(known),
            LookupError::Invalid(faults) => faults.into(),
            LookupError::Cycle(message) => Failure::refused(message),
        }
    }
}

/// A manifest whose validation waits for one that it extends or uses.
#[derive(Clone)]
struct Descendant {
    file: String,
    name: String,
}

/// Looks names up in some of the catalog's directories.
pub(crate) struct Resolver<'a> {
    catalog: &'a Catalog,
    /// In order of precedence.
    pub(super) directories: Vec<&'a Arc<Directory>>,
    /// The chain of `extends` and `uses` that led here. The manifest being validated is the last.
    descendants: Vec<Descendant>,
}

impl Catalog {
    pub(super) fn resolver(&self, origins: &[Origin]) -> Resolver<'_> {
        Resolver {
            catalog: self,
            directories: self.directories_of(origins).collect(),
            descendants: Vec::new(),
        }
    }

    /// Where a manifest in this directory looks for names. A trusted one never looks in the
    /// workspace, and one named by its path looks beside itself first.
    pub(super) fn resolver_from<'a>(&'a self, directory: &'a Arc<Directory>) -> Resolver<'a> {
        if Origin::TRUSTED.contains(&directory.origin) {
            return self.resolver(Origin::TRUSTED);
        }
        let mut resolver = self.resolver(Origin::SEARCHED);
        if directory.origin == Origin::File {
            resolver.directories.insert(0, directory);
        }
        resolver
    }
}

impl<'a> Resolver<'a> {
    pub(crate) fn reserved(&self) -> &Reserved {
        &self.catalog.reserved
    }

    /// The names that its directories declare, sorted.
    pub(super) fn names(&self) -> Vec<String> {
        let mut names = BTreeSet::new();
        for directory in &self.directories {
            names.extend(directory.declared_names().keys().cloned());
        }
        names.into_iter().collect()
    }

    /// For each origin in turn, its files that declare a name. More than one is a collision.
    pub(super) fn candidates(&self, name: &str) -> impl Iterator<Item = Vec<Candidate<'a>>> {
        let by_origin = self.directories.chunk_by(|a, b| a.origin == b.origin);
        by_origin.map(move |directories| {
            let mut candidates = Vec::new();
            for &directory in directories {
                candidates.extend(
                    directory
                        .entries_named(name)
                        .map(|entry| (directory, entry)),
                );
            }
            // A broken file goes by its stem, which is only a guess at its name. So it does not
            // collide with a file that parses and declares that name.
            let parses = |(directory, entry): &Candidate| directory.document(entry).is_ok();
            if candidates.len() > 1 && candidates.iter().any(parses) {
                candidates.retain(parses);
            }
            candidates
        })
    }

    /// Loads the first manifest of this name.
    pub(crate) fn capability(&self, name: &str) -> Result<FoundCapability, LookupError> {
        let descendants = &self.descendants;
        let mut extends_own_name = false;
        for candidates in self.candidates(name) {
            let Some(&(directory, entry)) = candidates.first() else {
                continue;
            };
            let file = directory.shown(&entry.file);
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
            if let Some((directory, entry)) = candidates.get(1) {
                let fault = name_collision(directory, entry, name, &file);
                return Err(LookupError::Invalid(vec![fault]));
            }
            let faults = match self.load(directory, entry) {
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
        Err(LookupError::Unknown(self.names()))
    }

    /// Validates an entry. Only success is remembered, since a fault can depend on `descendants`.
    pub(super) fn load(
        &self,
        directory: &Arc<Directory>,
        entry: &ManifestFile,
    ) -> Result<FoundCapability, Vec<Diagnostic>> {
        let file = directory.shown(&entry.file);
        let capability = match entry.capability.get() {
            Some(capability) => capability,
            None => {
                let document = directory.document(entry).map_err(<[_]>::to_vec)?;
                let name = document.value["name"].as_str().unwrap_or(entry.stem());
                let mut resolver = self.catalog.resolver_from(directory);
                resolver.descendants.clone_from(&self.descendants);
                resolver.descendants.push(Descendant {
                    file: file.clone(),
                    name: name.to_owned(),
                });
                let capability = manifest::validate(document, &resolver)?;
                entry.capability.get_or_init(|| Arc::new(capability))
            }
        };
        Ok(FoundCapability {
            capability: capability.clone(),
            directory: directory.clone(),
            file,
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
pub(super) fn name_collision(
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
