//! Finding capabilities and personas: the user's first, then the built-ins, then the workspace's.
//! So a workspace can add names, but never take one over.

mod audit;
mod personas;
mod shelf;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

pub use self::audit::Audit;
use self::shelf::Entry;
pub use self::shelf::{Origin, Shelf};
use crate::diagnostic::{Code, Diagnostic, suggest};
use crate::document::{Document, MAX_BYTES, has_manifest_extension};
use crate::manifest::{self, Capability, Miss, Persona, Reserved, Surroundings};
use crate::outcome::Failure;
use crate::parallel;
use crate::workspace::View;

pub const WORKSPACE_FOLDERS: [&str; 2] = ["capabilities", ".yori/capabilities"];
const MAX_ANCESTORS: usize = 16;

pub struct Catalog {
    shelves: Vec<Shelf>,
    /// For each shelf, its entries by the name that they declare.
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
    /// Its place in [`Catalog::shelves`].
    pub shelf: usize,
}

impl Catalog {
    /// With no `user` folder, the result depends on the workspace alone.
    pub fn new(user: Option<&Path>, workspace: View, reserved: Reserved) -> Catalog {
        let mut catalog = Catalog {
            shelves: Vec::new(),
            indexes: Vec::new(),
            reserved,
            workspace: workspace.clone(),
            valid: Mutex::default(),
        };
        let in_workspace =
            WORKSPACE_FOLDERS.map(|folder| Shelf::in_view(Origin::Workspace, &workspace, folder));
        let user = user.map(|folder| Shelf::on_disk(Origin::User, folder));
        for shelf in user.into_iter().chain([Shelf::built_in()]).chain(in_workspace) {
            catalog.add(shelf);
        }
        catalog
    }

    fn add(&mut self, shelf: Shelf) -> usize {
        self.shelves.push(shelf);
        self.indexes.push(OnceLock::new());
        self.shelves.len() - 1
    }

    pub fn shelves(&self) -> &[Shelf] {
        &self.shelves
    }

    /// Whether a command-line argument is a manifest's path and not a name.
    pub fn is_path(argument: &str) -> bool {
        argument.contains('/') || has_manifest_extension(argument)
    }

    /// The shelf of a folder that the user named. Inside the workspace, its rules still hold.
    fn shelf_at(&mut self, folder: &Path) -> usize {
        let shelf = match self.workspace.tree.resolve(folder) {
            Some(inside) => Shelf::in_view(Origin::File, &self.workspace, inside.as_str()),
            None => Shelf::on_disk(Origin::File, folder),
        };
        let known = self
            .shelves
            .iter()
            .position(|other| other.origin == Origin::File && other.folder() == shelf.folder());
        known.unwrap_or_else(|| self.add(shelf))
    }

    /// Loads a manifest that the user chose on purpose. What lies beside it comes first.
    pub fn open(&mut self, path: &Path) -> Result<Found, Failure> {
        let shelf = self.shelf_at(path.parent().unwrap_or(path));
        Ok(self.load(
            shelf,
            &Entry::new(path.file_name().unwrap_or_default().to_string_lossy().into_owned()),
            &[],
        )?)
    }

    pub fn find(&self, name: &str) -> Result<Found, Failure> {
        self.find_on(name, &self.order(None))
    }

    /// What a test case on this shelf means by a name: its neighbour, even if that is replaced.
    pub fn find_beside(&self, shelf: usize, name: &str) -> Result<Found, Failure> {
        if self.index(shelf).contains_key(name) { self.find_on(name, &[shelf]) } else { self.find(name) }
    }

    fn find_on(&self, name: &str, shelves: &[usize]) -> Result<Found, Failure> {
        self.look_up(name, shelves, &[]).map_err(|miss| match miss {
            Miss::Invalid(faults) => faults.into(),
            Miss::Cycle(message) => Failure::refused(message),
            Miss::Unknown(known) => {
                let mut files = self
                    .shelves
                    .iter()
                    .flat_map(|shelf| shelf.entries().iter().map(move |entry| (shelf, entry)));
                let hint = match files
                    .find(|(_, entry)| entry.stem() == name)
                    .map(|(shelf, entry)| (shelf.shown(&entry.file), shelf.name_of(entry)))
                {
                    Some((file, Some(other))) => format!("{file} declares the name `{other}`"),
                    Some((file, None)) => {
                        format!("{file} is not a manifest: it has no `contract` or `prompt`")
                    }
                    None => suggest(name, known.iter().chain(&self.reserved.commands)),
                };
                Failure::refused(format!("there is no capability or command `{name}`")).hint(hint)
            }
        })
    }

    /// A workspace file that looks as if it replaced this capability, and does not.
    pub fn shadowed_file(&self, found: &Found) -> Option<String> {
        let later = self.shelves[found.shelf + 1..]
            .iter()
            .filter(|shelf| shelf.origin == Origin::Workspace && found.origin != Origin::Workspace);
        let mut namesakes = later
            .flat_map(|shelf| shelf.entries().iter().map(move |entry| (shelf, entry)))
            .filter(|(_, entry)| entry.stem() == found.capability.name);
        namesakes
            .find(|(shelf, entry)| !self.is_built_in(shelf, &entry.file))
            .map(|(shelf, entry)| shelf.shown(&entry.file))
    }

    fn is_built_in(&self, shelf: &Shelf, file: &str) -> bool {
        let text = |shelf: &Shelf| {
            shelf.source(file).ok().map(|source| source.text.clone()).filter(|text| !text.is_empty())
        };
        text(&Shelf::built_in()).is_some_and(|built_in| Some(built_in) == text(shelf))
    }

    /// What each name stands for, where that is valid.
    pub fn usable(&self) -> Vec<Found> {
        self.names_on(&self.order(None)).iter().filter_map(|name| self.find(name).ok()).collect()
    }

    /// Validates a manifest's text, before it is a file.
    pub fn check_text(&self, file: &str, text: &str) -> Result<Capability, Vec<Diagnostic>> {
        let source = crate::document::source(file, text.as_bytes(), MAX_BYTES)?;
        let around = Around { catalog: self, shelves: self.order(None), chain: Vec::new() };
        manifest::validate(&Document::parse(source)?, &around)
    }

    pub fn is_taken(&self, name: &str) -> bool {
        self.order(None).iter().any(|shelf| self.index(*shelf).contains_key(name))
    }

    fn names_on(&self, shelves: &[usize]) -> Vec<String> {
        let mut names: Vec<_> = shelves.iter().flat_map(|shelf| self.index(*shelf).keys().cloned()).collect();
        names.sort();
        names.dedup();
        names
    }

    /// Where a manifest on `asker` looks for names. A trusted one never looks in the workspace.
    fn order(&self, asker: Option<usize>) -> Vec<usize> {
        let origin = asker.map(|shelf| self.shelves[shelf].origin);
        let trusted = matches!(origin, Some(Origin::User | Origin::BuiltIn));
        let in_reach = |shelf: &usize| match self.shelves[*shelf].origin {
            Origin::User | Origin::BuiltIn => true,
            Origin::Workspace => !trusted,
            Origin::File => false,
        };
        asker
            .filter(|_| origin == Some(Origin::File))
            .into_iter()
            .chain((0..self.shelves.len()).filter(in_reach))
            .collect()
    }

    fn index(&self, shelf: usize) -> &HashMap<String, Vec<usize>> {
        self.indexes[shelf].get_or_init(|| {
            let mut index: HashMap<String, Vec<usize>> = HashMap::new();
            let shelf = &self.shelves[shelf];
            for (place, name) in
                parallel::map(shelf.entries(), |entry| shelf.name_of(entry).map(String::from))
                    .into_iter()
                    .enumerate()
            {
                name.into_iter().for_each(|name| index.entry(name).or_default().push(place));
            }
            index
        })
    }

    /// The entries of one origin that go by a name.
    fn claimants(&self, name: &str, origin: Origin, shelves: &[usize]) -> Vec<(usize, &Entry)> {
        let of_origin = shelves.iter().filter(|shelf| self.shelves[**shelf].origin == origin);
        let entries = |&shelf: &usize| {
            self.index(shelf)
                .get(name)
                .into_iter()
                .flatten()
                .map(move |place| (shelf, &self.shelves[shelf].entries()[*place]))
        };
        let mut claimants: Vec<_> = of_origin.flat_map(entries).collect();
        // A file that does not parse never stops one that does.
        let parses = |(shelf, entry): &(usize, &Entry)| self.shelves[*shelf].document(entry).is_ok();
        if claimants.len() > 1 && claimants.iter().any(parses) {
            claimants.retain(parses);
        }
        claimants
    }

    /// `chain` holds the files and names of the manifests that are waiting for this one.
    fn look_up(&self, name: &str, shelves: &[usize], chain: &[(String, String)]) -> Result<Found, Miss> {
        let cycle = || {
            let names: Vec<_> = chain.iter().map(|(_, name)| name.as_str()).chain([name]).collect();
            Miss::Cycle(format!("`extends` goes round in a cycle, or too deep: {}", names.join(" → ")))
        };
        let mut names_itself = false;
        for origin in shelves.iter().map(|shelf| self.shelves[*shelf].origin) {
            let claimants = self.claimants(name, origin, shelves);
            let Some(&(shelf, entry)) = claimants.first() else { continue };
            let file = self.shelves[shelf].shown(&entry.file);
            // A manifest may extend the one that it replaces.
            if chain.last().is_some_and(|(child, _)| *child == file) {
                names_itself = true;
                continue;
            } else if chain.len() > MAX_ANCESTORS || chain.iter().any(|(waiting, _)| *waiting == file) {
                return Err(cycle());
            } else if let Some(&(other_shelf, other)) = claimants.get(1) {
                return Err(Miss::Invalid(vec![self.collision(other_shelf, other, name, &file)]));
            }
            return self.load(shelf, entry, chain).map_err(|faults| {
                match faults.iter().find(|fault| fault.code == Code::ExtendsCycle && !chain.is_empty()) {
                    Some(fault) => Miss::Cycle(fault.message.clone()),
                    None => Miss::Invalid(faults),
                }
            });
        }
        Err(if names_itself { cycle() } else { Miss::Unknown(self.names_on(shelves)) })
    }

    fn collision(&self, shelf: usize, entry: &Entry, name: &str, other_file: &str) -> Diagnostic {
        let message = format!("the name `{name}` is taken by {other_file}");
        let fault = match self.shelves[shelf].document(entry) {
            Ok(document) => document.fault(Code::NameCollision, "/name", message),
            Err(_) => {
                Diagnostic::of_file(Code::NameCollision, message, &self.shelves[shelf].shown(&entry.file))
            }
        };
        fault.help(format!("choose another name; to build on that one, add `extends = \"{name}\"`"))
    }

    fn load(
        &self,
        shelf: usize,
        entry: &Entry,
        chain: &[(String, String)],
    ) -> Result<Found, Vec<Diagnostic>> {
        let (origin, file) = (self.shelves[shelf].origin, self.shelves[shelf].shown(&entry.file));
        let key = format!("{shelf}:{file}");
        let known = self.valid.lock().expect("no lookup panics").get(&key).cloned();
        let capability = match known {
            Some(capability) => capability,
            None => {
                let document = self.shelves[shelf].document(entry).as_ref().map_err(Clone::clone)?;
                let own = (file.clone(), document.value["name"].as_str().unwrap_or(entry.stem()).to_owned());
                let around = Around {
                    catalog: self,
                    shelves: self.order(Some(shelf)),
                    chain: [chain, &[own]].concat(),
                };
                let capability = Arc::new(manifest::validate(document, &around)?);
                self.valid.lock().expect("no lookup panics").insert(key, capability.clone());
                capability
            }
        };
        Ok(Found { capability, origin, file, shelf })
    }
}

struct Around<'a> {
    catalog: &'a Catalog,
    shelves: Vec<usize>,
    chain: Vec<(String, String)>,
}

impl Surroundings for Around<'_> {
    fn reserved(&self) -> &Reserved {
        &self.catalog.reserved
    }

    fn parent(&self, name: &str) -> Result<Arc<Capability>, Miss> {
        self.catalog.look_up(name, &self.shelves, &self.chain).map(|found| found.capability)
    }

    fn persona(&self, name: &str) -> Result<Persona, Miss> {
        self.catalog.persona_on(name, &self.shelves)
    }
}
