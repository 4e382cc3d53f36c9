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

pub(crate) use self::audit::Audit;
pub(crate) use self::directory::{Directory, Origin};
use self::directory::{FileStorage, ManifestFile};
pub(crate) use self::lookup::{LookupError, Resolver};
use crate::capability::manifest::{self, Capability, Reserved};
use crate::document::{self, Document, MAX_BYTES, has_manifest_extension};
use crate::types::{Diagnostic, Failure, suggest};
use crate::workspace::{Kind, View};

pub(crate) const WORKSPACE_FOLDERS: [&str; 2] = ["capabilities", ".yori/capabilities"];
/// Each folder in it holds the manifests of one pack.
pub(crate) const PACKS_FOLDER: &str = ".yori/packs";

const MIN_FILES_FOR_THREADS: usize = 64;

pub(crate) struct Catalog {
    /// In order of precedence.
    directories: Vec<Arc<Directory>>,
    reserved: Reserved,
    workspace: View,
    /// The manifests that were named by their path.
    opened: Vec<PathBuf>,
}

/// A valid capability, and where it came from.
#[derive(Clone)]
pub(crate) struct FoundCapability {
    pub capability: Arc<Capability>,
    pub directory: Arc<Directory>,
    pub file: String,
}

impl Catalog {
    /// With no `user` folder, the result depends on the workspace alone.
    pub(crate) fn new(user: Option<&Path>, workspace: View, reserved: Reserved) -> Catalog {
        let mut directories = Vec::new();
        if let Some(folder) = user {
            directories.push(Directory::new(Origin::User, FileStorage::Disk, folder));
        }
        directories.push(Directory::built_in());
        let packs = pack_names(&workspace).into_iter();
        let packs = packs.map(|name| format!("{PACKS_FOLDER}/{name}"));
        for folder in WORKSPACE_FOLDERS.map(String::from).into_iter().chain(packs) {
            let storage = FileStorage::View(workspace.clone());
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
        let pack = Directory::new(Origin::Workspace, FileStorage::Memory(files), folder);
        catalog.directories.push(pack);
        catalog
    }

    /// Fails if a folder of manifests is there and cannot be listed.
    pub(crate) fn check_folders(&self) -> Result<(), Failure> {
        self.directories
            .iter()
            .try_for_each(|directory| directory.check_listable())
    }

    pub(crate) fn directories(&self) -> &[Arc<Directory>] {
        &self.directories
    }

    fn directories_of(&self, origins: &[Origin]) -> impl Iterator<Item = &Arc<Directory>> {
        let all = self.directories.iter();
        all.filter(|directory| origins.contains(&directory.origin))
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
        let entry = ManifestFile::new(file_name(path));
        Ok(self.resolver_from(&directory).load(&directory, &entry)?)
    }

    /// The manifests that were named by their path, with the parents and personas beside them.
    pub(crate) fn named_paths(&self) -> Vec<PathBuf> {
        let mut paths = self.opened.clone();
        for directory in self.directories_of(&[Origin::File]) {
            paths.push(directory.folder().join("personas"));
            for entry in directory.loaded() {
                paths.push(directory.folder().join(&entry.file));
            }
        }
        paths
    }

    pub(crate) fn find(&self, name: &str) -> Result<FoundCapability, Failure> {
        self.check_folders()?;
        self.find_with(&self.resolver(Origin::SEARCHED), name)
    }

    /// Finds the capability that a test case names. The manifest in the case's own directory wins,
    /// even if another replaces it elsewhere.
    pub(crate) fn find_beside(
        &self,
        directory: &Arc<Directory>,
        name: &str,
    ) -> Result<FoundCapability, Failure> {
        if !directory.declares(name) {
            return self.find(name);
        }
        let mut resolver = self.resolver(Origin::SEARCHED);
        resolver.directories = vec![directory];
        self.find_with(&resolver, name)
    }

    /// Every valid capability, sorted by name.
    pub(crate) fn usable(&self) -> Vec<FoundCapability> {
        let resolver = self.resolver(Origin::SEARCHED);
        let names = resolver.names().into_iter();
        names.flat_map(|name| resolver.capability(&name)).collect()
    }

    pub(crate) fn is_taken(&self, name: &str) -> bool {
        self.directories_of(Origin::SEARCHED)
            .any(|directory| directory.declares(name))
    }

    /// Validates a manifest's text, before it is a file.
    pub(crate) fn check_text(&self, file: &str, text: &str) -> Result<Capability, Vec<Diagnostic>> {
        let source = document::source(file, text.as_bytes(), MAX_BYTES)?;
        let resolver = self.resolver(Origin::SEARCHED);
        manifest::validate(&Document::parse(source)?, &resolver)
    }

    /// A workspace file that looks as if it replaced this capability, and does not.
    pub(crate) fn shadowed_file(&self, found: &FoundCapability) -> Option<String> {
        if !Origin::TRUSTED.contains(&found.directory.origin) {
            return None;
        }
        for directory in self.directories_of(&[Origin::Workspace]) {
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

    /// Adds a folder that the user named, unless it was added before.
    /// A folder inside the workspace is read under the workspace's rules.
    fn add_named_folder(&mut self, folder: &Path) -> Arc<Directory> {
        let inside = self.workspace.tree.resolve(folder);
        let (storage, folder) = match &inside {
            Some(inside) => (FileStorage::View(self.workspace.clone()), inside.as_ref()),
            None => (FileStorage::Disk, folder),
        };
        self.directory_at(Origin::File, folder).unwrap_or_else(|| {
            let directory = Directory::new(Origin::File, storage, folder);
            self.directories.push(directory.clone());
            directory
        })
    }

    fn directory_at(&self, origin: Origin, folder: &Path) -> Option<Arc<Directory>> {
        self.directories_of(&[origin])
            .find(|directory| directory.folder() == folder)
            .cloned()
    }

    fn find_with(&self, resolver: &Resolver, name: &str) -> Result<FoundCapability, Failure> {
        let unknown = |known: Vec<String>| {
            Failure::refused(format!("there is no capability or command `{name}`"))
                .hint(self.hint_for_unknown(name, &known))
        };
        let found = resolver.capability(name);
        found.map_err(|error| error.into_failure(unknown))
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
