//! Finding capabilities and personas: the user's first, then the built-ins, then the workspace's.
//! So a workspace can add names, but never take one over.

mod audit;
mod directory;
mod lookup;
mod personas;
mod submodules;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use self::audit::{Audit, NamedPath};
pub(crate) use self::directory::{Directory, Origin};
use self::directory::{ManifestFile, Storage};
use self::lookup::CatalogResolver;
use crate::capability::manifest::{self, Capability, LookupError, Reserved};
use crate::document::{self, Document, MAX_BYTES, has_manifest_extension};
use crate::types::{Diagnostic, Failure, suggest};
use crate::workspace::{Kind, View};

pub(crate) const WORKSPACE_FOLDERS: [&str; 2] = ["capabilities", ".yori/capabilities"];
/// Each folder in it holds the manifests of one pack.
pub(crate) const PACKS_FOLDER: &str = ".yori/packs";

const MIN_FILES_FOR_THREADS: usize = 64;

pub(crate) struct Catalog {
    /// In order of precedence. Other code refers to a directory by its index here.
    directories: Vec<Directory>,
    reserved: Reserved,
    workspace: View,
    /// The manifests that were named by their path.
    opened: Vec<PathBuf>,
}

/// A valid capability, and where it came from.
#[derive(Clone)]
pub(crate) struct FoundCapability {
    pub capability: Arc<Capability>,
    pub origin: Origin,
    pub file: String,
    /// Its index in [`Catalog::directories`].
    pub directory: usize,
}

impl Catalog {
    /// With no `user` folder, the result depends on the workspace alone.
    pub(crate) fn new(user: Option<&Path>, workspace: View, reserved: Reserved) -> Catalog {
        let mut directories = Vec::new();
        if let Some(folder) = user {
            directories.push(Directory::new(Origin::User, Storage::Disk, folder));
        }
        directories.push(Directory::built_in());
        let packs = pack_names(&workspace).into_iter();
        let packs = packs.map(|name| format!("{PACKS_FOLDER}/{name}"));
        for folder in WORKSPACE_FOLDERS.map(String::from).into_iter().chain(packs) {
            let storage = Storage::View(workspace.clone());
            directories.push(Directory::new(Origin::Workspace, storage, folder));
        }
        Catalog {
            directories,
            reserved,
            workspace,
            opened: Vec::new(),
        }
    }

    /// The catalog as it would be if the pack had these files, by their path inside it.
    pub(crate) fn with_pack(&self, name: &str, files: BTreeMap<String, Vec<u8>>) -> Catalog {
        let mut catalog = Catalog::new(None, self.workspace.clone(), self.reserved.clone());
        let folder = Path::new(PACKS_FOLDER).join(name);
        catalog.directories.retain(|old| old.folder() != folder);
        let pack = Directory::new(Origin::Workspace, Storage::Memory(files), folder);
        catalog.directories.push(pack);
        catalog
    }

    /// Fails if a folder of manifests is there and cannot be listed.
    pub(crate) fn check_folders(&self) -> Result<(), Failure> {
        self.directories
            .iter()
            .try_for_each(Directory::check_listable)
    }

    pub(crate) fn directories(&self) -> &[Directory] {
        &self.directories
    }

    /// The workspace as far as it is trusted with rules: on disk, or at `--trust`.
    pub(crate) fn trusted_view(&self) -> &View {
        &self.workspace
    }

    /// Whether a command-line argument is a manifest's path and not a name.
    pub(crate) fn is_path(argument: &str) -> bool {
        argument.contains('/') || has_manifest_extension(argument)
    }

    /// Loads a manifest that the user named by its path. Its parent and its persona are looked
    /// for beside it first.
    pub(crate) fn open(&mut self, path: &Path) -> Result<FoundCapability, Failure> {
        self.opened.push(path.into());
        let directory = self.add_named_folder(path.parent().unwrap_or(path));
        Ok(self.load(directory, &ManifestFile::new(file_name(path)), &[])?)
    }

    /// The manifests that were named by their path, with the parents and personas beside them.
    pub(crate) fn named_paths(&self) -> Vec<PathBuf> {
        let mut paths = self.opened.clone();
        for index in self.directories_of(&[Origin::File]) {
            let directory = &self.directories[index];
            paths.push(directory.folder().join("personas"));
            for entry in directory.loaded() {
                paths.push(directory.folder().join(&entry.file));
            }
        }
        paths
    }

    pub(crate) fn find(&self, name: &str) -> Result<FoundCapability, Failure> {
        self.check_folders()?;
        self.find_in(name, &self.search_order())
    }

    /// Finds the capability that a test case names. The manifest in the case's own directory wins,
    /// even if another replaces it elsewhere.
    pub(crate) fn find_beside(
        &self,
        directory: usize,
        name: &str,
    ) -> Result<FoundCapability, Failure> {
        if self.directories[directory].declares(name) {
            self.find_in(name, &[directory])
        } else {
            self.find(name)
        }
    }

    /// Every valid capability, sorted by name.
    pub(crate) fn usable(&self) -> Vec<FoundCapability> {
        let order = self.search_order();
        let names = self.names_in(&order);
        names
            .iter()
            .filter_map(|name| self.find_in(name, &order).ok())
            .collect()
    }

    pub(crate) fn is_taken(&self, name: &str) -> bool {
        self.search_order()
            .into_iter()
            .any(|index| self.directories[index].declares(name))
    }

    /// Validates a manifest's text, before it is a file.
    pub(crate) fn check_text(&self, file: &str, text: &str) -> Result<Capability, Vec<Diagnostic>> {
        let source = document::source(file, text.as_bytes(), MAX_BYTES)?;
        let resolver = CatalogResolver {
            catalog: self,
            directories: self.search_order(),
            descendants: Vec::new(),
        };
        manifest::validate(&Document::parse(source)?, &resolver)
    }

    /// A workspace file that looks as if it replaced this capability, and does not.
    pub(crate) fn shadowed_file(&self, found: &FoundCapability) -> Option<String> {
        if found.origin == Origin::Workspace {
            return None;
        }
        for directory in &self.directories[found.directory + 1..] {
            if directory.origin != Origin::Workspace {
                continue;
            }
            for entry in directory.entries() {
                if entry.stem() == found.capability.name
                    && !directory.is_copy_of_built_in(&entry.file)
                {
                    return Some(directory.shown(&entry.file));
                }
            }
        }
        None
    }

    /// Adds a folder that the user named, unless it was added before, and returns its index.
    /// A folder inside the workspace is read under the workspace's rules.
    fn add_named_folder(&mut self, folder: &Path) -> usize {
        let inside = self.workspace.tree.resolve(folder);
        let (storage, folder) = match &inside {
            Some(inside) => (Storage::View(self.workspace.clone()), inside.as_ref()),
            None => (Storage::Disk, folder),
        };
        if let Some(index) = self.index_of(Origin::File, folder) {
            return index;
        }
        let directory = Directory::new(Origin::File, storage, folder);
        self.directories.push(directory);
        self.directories.len() - 1
    }

    fn index_of(&self, origin: Origin, folder: &Path) -> Option<usize> {
        self.directories
            .iter()
            .position(|directory| directory.origin == origin && directory.folder() == folder)
    }

    fn find_in(&self, name: &str, directories: &[usize]) -> Result<FoundCapability, Failure> {
        match self.look_up(name, directories, &[]) {
            Ok(found) => Ok(found),
            Err(LookupError::Invalid(faults)) => Err(faults.into()),
            Err(LookupError::Cycle(message)) => Err(Failure::refused(message)),
            Err(LookupError::Unknown(known)) => {
                let message = format!("there is no capability or command `{name}`");
                Err(Failure::refused(message).hint(self.hint_for_unknown(name, &known)))
            }
        }
    }

    /// Says why a file of this name does not count, if there is one. Otherwise suggests a name.
    fn hint_for_unknown(&self, name: &str, known: &[String]) -> String {
        for directory in &self.directories {
            let entries = directory.entries();
            let Some(entry) = entries.iter().find(|entry| entry.stem() == name) else {
                continue;
            };
            let file = directory.shown(&entry.file);
            return match directory.name_of(entry) {
                Some(other) => format!("{file} declares the name `{other}`"),
                None => format!("{file} is not a manifest: it has no `contract` or `prompt`"),
            };
        }
        self.hint_for_submodule()
            .unwrap_or_else(|| suggest(name, known.iter().chain(&self.reserved.commands)))
    }
}

/// The names of the workspace's packs, sorted.
pub(crate) fn pack_names(workspace: &View) -> Vec<String> {
    let Ok((folder, _)) = workspace.locate(PACKS_FOLDER) else {
        return Vec::new();
    };
    let mut children = workspace.tree.children(&folder);
    children.retain(|(name, kind)| *kind != Kind::File && !name.starts_with('.'));
    children.into_iter().map(|(name, _)| name).collect()
}

fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::TestFolder;

    #[test]
    fn every_built_in_meets_the_schema() {
        let folder = TestFolder::new();
        let catalog = folder.catalog();
        let built_in = Directory::built_in();
        assert!(!built_in.entries().is_empty());
        for entry in built_in.entries() {
            let source = built_in.source(&entry.file).unwrap();
            let checked = catalog.check_text(&entry.file, &source.text);
            assert!(checked.is_ok(), "{:?}", checked.err());
        }
    }
}
