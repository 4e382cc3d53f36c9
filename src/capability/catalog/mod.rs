//! Finding capabilities and personas: the user's first, then the built-ins, then the workspace's.
//! So a workspace can add names, but never take one over.

mod audit;
mod directory;
mod personas;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

pub use self::audit::Audit;
use self::directory::Entry;
pub use self::directory::{Directory, Origin};
use crate::base::parallel;
use crate::capability::manifest::{self, Capability, LookupError, Persona, Reserved, Resolver};
use crate::document::{Document, MAX_BYTES, has_manifest_extension};
use crate::types::{Code, Diagnostic, Failure, suggest};
use crate::workspace::View;

pub const WORKSPACE_FOLDERS: [&str; 2] = ["capabilities", ".yori/capabilities"];
const MAX_ANCESTORS: usize = 16;

pub struct Catalog {
    directories: Vec<Directory>,
    /// For each directory, its entries by the name that they declare.
    indexes: Vec<OnceLock<HashMap<String, Vec<usize>>>>,
    reserved: Reserved,
    workspace: View,
    valid: Mutex<HashMap<String, Arc<Capability>>>,
}

#[derive(Clone)]
pub struct Found {
    pub capability: Arc<Capability>,
    pub origin: Origin,
    pub file: String,
    /// Its place in [`Catalog::directories`].
    pub directory: usize,
}

impl Catalog {
    /// With no `user` folder, the result depends on the workspace alone.
    pub fn new(user: Option<&Path>, workspace: View, reserved: Reserved) -> Catalog {
        let mut catalog = Catalog {
            directories: Vec::new(),
            indexes: Vec::new(),
            reserved,
            workspace: workspace.clone(),
            valid: Mutex::default(),
        };
        let in_workspace = WORKSPACE_FOLDERS
            .map(|folder| Directory::in_view(Origin::Workspace, &workspace, folder));
        let user = user.map(|folder| Directory::on_disk(Origin::User, folder));
        for directory in user
            .into_iter()
            .chain([Directory::built_in()])
            .chain(in_workspace)
        {
            catalog.add(directory);
        }
        catalog
    }

    fn add(&mut self, directory: Directory) -> usize {
        self.directories.push(directory);
        self.indexes.push(OnceLock::new());
        self.directories.len() - 1
    }

    pub fn directories(&self) -> &[Directory] {
        &self.directories
    }

    /// Whether a command-line argument is a manifest's path and not a name.
    pub fn is_path(argument: &str) -> bool {
        argument.contains('/') || has_manifest_extension(argument)
    }

    /// The directory of a folder that the user named. Inside the workspace, its rules still hold.
    fn directory_at(&mut self, folder: &Path) -> usize {
        let directory = match self.workspace.tree.resolve(folder) {
            Some(inside) => Directory::in_view(Origin::File, &self.workspace, inside.as_str()),
            None => Directory::on_disk(Origin::File, folder),
        };
        let known = self
            .directories
            .iter()
            .position(|other| other.origin == Origin::File && other.folder() == directory.folder());
        known.unwrap_or_else(|| self.add(directory))
    }

    /// Loads a manifest that the user chose on purpose. What lies beside it comes first.
    pub fn open(&mut self, path: &Path) -> Result<Found, Failure> {
        let directory = self.directory_at(path.parent().unwrap_or(path));
        Ok(self.load(
            directory,
            &Entry::new(
                path.file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into_owned(),
            ),
            &[],
        )?)
    }

    pub fn find(&self, name: &str) -> Result<Found, Failure> {
        self.find_on(name, &self.order(None))
    }

    /// What a test case on this directory means by a name: its neighbour, even if that is replaced.
    pub fn find_beside(&self, directory: usize, name: &str) -> Result<Found, Failure> {
        if self.index(directory).contains_key(name) {
            self.find_on(name, &[directory])
        } else {
            self.find(name)
        }
    }

    fn find_on(&self, name: &str, directories: &[usize]) -> Result<Found, Failure> {
        self.look_up(name, directories, &[])
            .map_err(|miss| match miss {
                LookupError::Invalid(faults) => faults.into(),
                LookupError::Cycle(message) => Failure::refused(message),
                LookupError::Unknown(known) => {
                    let mut files = self.directories.iter().flat_map(|directory| {
                        directory
                            .entries()
                            .iter()
                            .map(move |entry| (directory, entry))
                    });
                    let hint = match files.find(|(_, entry)| entry.stem() == name).map(
                        |(directory, entry)| {
                            (directory.shown(&entry.file), directory.name_of(entry))
                        },
                    ) {
                        Some((file, Some(other))) => format!("{file} declares the name `{other}`"),
                        Some((file, None)) => {
                            format!("{file} is not a manifest: it has no `contract` or `prompt`")
                        }
                        None => suggest(name, known.iter().chain(&self.reserved.commands)),
                    };
                    Failure::refused(format!("there is no capability or command `{name}`"))
                        .hint(hint)
                }
            })
    }

    /// A workspace file that looks as if it replaced this capability, and does not.
    pub fn shadowed_file(&self, found: &Found) -> Option<String> {
        let later = self.directories[found.directory + 1..]
            .iter()
            .filter(|directory| {
                directory.origin == Origin::Workspace && found.origin != Origin::Workspace
            });
        let mut namesakes = later
            .flat_map(|directory| {
                directory
                    .entries()
                    .iter()
                    .map(move |entry| (directory, entry))
            })
            .filter(|(_, entry)| entry.stem() == found.capability.name);
        namesakes
            .find(|(directory, entry)| !self.is_built_in(directory, &entry.file))
            .map(|(directory, entry)| directory.shown(&entry.file))
    }

    fn is_built_in(&self, directory: &Directory, file: &str) -> bool {
        let text = |directory: &Directory| {
            directory
                .source(file)
                .ok()
                .map(|source| source.text.clone())
                .filter(|text| !text.is_empty())
        };
        text(&Directory::built_in()).is_some_and(|built_in| Some(built_in) == text(directory))
    }

    /// What each name stands for, where that is valid.
    pub fn usable(&self) -> Vec<Found> {
        self.names_on(&self.order(None))
            .iter()
            .filter_map(|name| self.find(name).ok())
            .collect()
    }

    /// Validates a manifest's text, before it is a file.
    pub fn check_text(&self, file: &str, text: &str) -> Result<Capability, Vec<Diagnostic>> {
        let source = crate::document::source(file, text.as_bytes(), MAX_BYTES)?;
        let resolver = CatalogResolver {
            catalog: self,
            directories: self.order(None),
            chain: Vec::new(),
        };
        manifest::validate(&Document::parse(source)?, &resolver)
    }

    pub fn is_taken(&self, name: &str) -> bool {
        self.order(None)
            .iter()
            .any(|directory| self.index(*directory).contains_key(name))
    }

    fn names_on(&self, directories: &[usize]) -> Vec<String> {
        let mut names: Vec<_> = directories
            .iter()
            .flat_map(|directory| self.index(*directory).keys().cloned())
            .collect();
        names.sort();
        names.dedup();
        names
    }

    /// Where a manifest on `asker` looks for names. A trusted one never looks in the workspace.
    fn order(&self, asker: Option<usize>) -> Vec<usize> {
        let origin = asker.map(|directory| self.directories[directory].origin);
        let trusted = matches!(origin, Some(Origin::User | Origin::BuiltIn));
        let in_reach = |directory: &usize| match self.directories[*directory].origin {
            Origin::User | Origin::BuiltIn => true,
            Origin::Workspace => !trusted,
            Origin::File => false,
        };
        asker
            .filter(|_| origin == Some(Origin::File))
            .into_iter()
            .chain((0..self.directories.len()).filter(in_reach))
            .collect()
    }

    fn index(&self, directory: usize) -> &HashMap<String, Vec<usize>> {
        self.indexes[directory].get_or_init(|| {
            let mut index: HashMap<String, Vec<usize>> = HashMap::new();
            let directory = &self.directories[directory];
            for (place, name) in parallel::map(directory.entries(), |entry| {
                directory.name_of(entry).map(String::from)
            })
            .into_iter()
            .enumerate()
            {
                name.into_iter()
                    .for_each(|name| index.entry(name).or_default().push(place));
            }
            index
        })
    }

    /// The entries of one origin that go by a name.
    fn claimants(&self, name: &str, origin: Origin, directories: &[usize]) -> Vec<(usize, &Entry)> {
        let of_origin = directories
            .iter()
            .filter(|directory| self.directories[**directory].origin == origin);
        let entries = |&directory: &usize| {
            self.index(directory)
                .get(name)
                .into_iter()
                .flatten()
                .map(move |place| (directory, &self.directories[directory].entries()[*place]))
        };
        let mut claimants: Vec<_> = of_origin.flat_map(entries).collect();
        // A file that does not parse never stops one that does.
        let parses = |(directory, entry): &(usize, &Entry)| {
            self.directories[*directory].document(entry).is_ok()
        };
        if claimants.len() > 1 && claimants.iter().any(parses) {
            claimants.retain(parses);
        }
        claimants
    }

    /// `chain` holds the files and names of the manifests that are waiting for this one.
    fn look_up(
        &self,
        name: &str,
        directories: &[usize],
        chain: &[(String, String)],
    ) -> Result<Found, LookupError> {
        let cycle = || {
            let names: Vec<_> = chain
                .iter()
                .map(|(_, name)| name.as_str())
                .chain([name])
                .collect();
            LookupError::Cycle(format!(
                "`extends` goes round in a cycle, or too deep: {}",
                names.join(" → ")
            ))
        };
        let mut names_itself = false;
        for origin in directories
            .iter()
            .map(|directory| self.directories[*directory].origin)
        {
            let claimants = self.claimants(name, origin, directories);
            let Some(&(directory, entry)) = claimants.first() else {
                continue;
            };
            let file = self.directories[directory].shown(&entry.file);
            // A manifest may extend the one that it replaces.
            if chain.last().is_some_and(|(child, _)| *child == file) {
                names_itself = true;
                continue;
            } else if chain.len() > MAX_ANCESTORS
                || chain.iter().any(|(waiting, _)| *waiting == file)
            {
                return Err(cycle());
            } else if let Some(&(other_directory, other)) = claimants.get(1) {
                return Err(LookupError::Invalid(vec![self.collision(
                    other_directory,
                    other,
                    name,
                    &file,
                )]));
            }
            return self.load(directory, entry, chain).map_err(|faults| {
                match faults
                    .iter()
                    .find(|fault| fault.code == Code::ExtendsCycle && !chain.is_empty())
                {
                    Some(fault) => LookupError::Cycle(fault.message.clone()),
                    None => LookupError::Invalid(faults),
                }
            });
        }
        Err(if names_itself {
            cycle()
        } else {
            LookupError::Unknown(self.names_on(directories))
        })
    }

    fn collision(
        &self,
        directory: usize,
        entry: &Entry,
        name: &str,
        other_file: &str,
    ) -> Diagnostic {
        let message = format!("the name `{name}` is taken by {other_file}");
        let fault = match self.directories[directory].document(entry) {
            Ok(document) => document.fault(Code::NameCollision, "/name", message),
            Err(_) => Diagnostic::of_file(
                Code::NameCollision,
                message,
                &self.directories[directory].shown(&entry.file),
            ),
        };
        fault.help(format!(
            "choose another name; to build on that one, add `extends = \"{name}\"`"
        ))
    }

    fn load(
        &self,
        directory: usize,
        entry: &Entry,
        chain: &[(String, String)],
    ) -> Result<Found, Vec<Diagnostic>> {
        let (origin, file) = (
            self.directories[directory].origin,
            self.directories[directory].shown(&entry.file),
        );
        let key = format!("{directory}:{file}");
        let known = self
            .valid
            .lock()
            .expect("no lookup panics")
            .get(&key)
            .cloned();
        let capability = match known {
            Some(capability) => capability,
            None => {
                let document = self.directories[directory]
                    .document(entry)
                    .as_ref()
                    .map_err(Clone::clone)?;
                let own = (
                    file.clone(),
                    document.value["name"]
                        .as_str()
                        .unwrap_or(entry.stem())
                        .to_owned(),
                );
                let resolver = CatalogResolver {
                    catalog: self,
                    directories: self.order(Some(directory)),
                    chain: [chain, &[own]].concat(),
                };
                let capability = Arc::new(manifest::validate(document, &resolver)?);
                self.valid
                    .lock()
                    .expect("no lookup panics")
                    .insert(key, capability.clone());
                capability
            }
        };
        Ok(Found {
            capability,
            origin,
            file,
            directory,
        })
    }
}

struct CatalogResolver<'a> {
    catalog: &'a Catalog,
    directories: Vec<usize>,
    chain: Vec<(String, String)>,
}

impl Resolver for CatalogResolver<'_> {
    fn reserved(&self) -> &Reserved {
        &self.catalog.reserved
    }

    fn parent(&self, name: &str) -> Result<Arc<Capability>, LookupError> {
        self.catalog
            .look_up(name, &self.directories, &self.chain)
            .map(|found| found.capability)
    }

    fn persona(&self, name: &str) -> Result<Persona, LookupError> {
        self.catalog.persona_on(name, &self.directories)
    }
}
