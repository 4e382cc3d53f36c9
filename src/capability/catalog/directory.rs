//! A folder of manifests, personas and test cases, wherever it is.

use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use include_dir::{Dir, include_dir};
use serde::Serialize;

use super::MIN_FILES_FOR_THREADS;
use crate::base::parallel;
use crate::capability::manifest::{Capability, is_manifest};
use crate::document::{self, Document, MAX_BYTES, has_manifest_extension};
use crate::types::{Code, Diagnostic, Failure, Source};
use crate::workspace::secrets::holds_private_key;
use crate::workspace::{Kind, ReadError, RelPath, View};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/capabilities");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Origin {
    User,
    BuiltIn,
    Workspace,
    /// Named on the command line.
    File,
}

impl Origin {
    /// Those that a workspace cannot change.
    pub(super) const TRUSTED: &[Origin] = &[Origin::User, Origin::BuiltIn];
    /// Where a name that the user gave is looked for.
    pub(super) const SEARCHED: &[Origin] = &[Origin::User, Origin::BuiltIn, Origin::Workspace];
}

/// How a directory's files are read.
pub(super) enum FileStorage {
    Disk,
    /// Read under the path and secret rules, since a workspace is not trusted.
    View(View),
    /// The built-ins, or a pack that is not yet written, by the paths inside the folder.
    Memory(BTreeMap<String, Vec<u8>>),
}

pub(crate) struct Directory {
    pub origin: Origin,
    storage: FileStorage,
    folder: PathBuf,
    /// Sorted by file name.
    entries: OnceLock<Vec<ManifestFile>>,
    declared_names: OnceLock<HashMap<String, Vec<usize>>>,
}

/// A TOML or YAML file in a directory, with what has been learnt of it so far.
pub(crate) struct ManifestFile {
    pub file: String,
    /// Its path, if the listing showed it to be a regular file. There is then no link to resolve.
    resolved: Option<RelPath>,
    document: OnceLock<Result<Document, Vec<Diagnostic>>>,
    /// Set once the file has passed validation.
    pub(super) capability: OnceLock<Arc<Capability>>,
}

impl ManifestFile {
    pub(crate) fn new(file: String) -> ManifestFile {
        ManifestFile {
            file,
            resolved: None,
            document: OnceLock::new(),
            capability: OnceLock::new(),
        }
    }

    pub(crate) fn stem(&self) -> &str {
        self.file
            .rsplit_once('.')
            .map_or(&self.file, |(stem, _)| stem)
    }
}

impl Directory {
    pub(super) fn new(
        origin: Origin,
        storage: FileStorage,
        folder: impl Into<PathBuf>,
    ) -> Arc<Self> {
        Arc::new(Directory {
            origin,
            storage,
            folder: folder.into(),
            entries: OnceLock::new(),
            declared_names: OnceLock::new(),
        })
    }

    pub(super) fn built_in() -> Arc<Self> {
        let mut files = BTreeMap::new();
        for file in BUILT_IN.files().chain(BUILT_IN.dirs().flat_map(Dir::files)) {
            files.insert(file.path().display().to_string(), file.contents().into());
        }
        Directory::new(Origin::BuiltIn, FileStorage::Memory(files), "<built-in>")
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// The name under which messages show a file of this directory.
    pub(crate) fn shown(&self, file: &str) -> String {
        self.folder.join(file).to_string_lossy().into_owned()
    }

    /// The paths of a subfolder's files, sorted, without the hidden files that editors leave.
    pub(crate) fn files_in(&self, subfolder: &str) -> Vec<String> {
        let path = |entry: &ManifestFile| format!("{subfolder}/{}", entry.file);
        self.list(subfolder).iter().map(path).collect()
    }

    fn list(&self, subfolder: &str) -> Vec<ManifestFile> {
        let folder = self.folder.join(subfolder);
        let named = |path: &Path| ManifestFile::new(super::file_name(path));
        let mut entries = Vec::new();
        match &self.storage {
            FileStorage::Disk => {
                let listed = folder.read_dir().into_iter().flatten().flatten();
                entries.extend(listed.map(|entry| named(&entry.path())));
            }
            FileStorage::Memory(files) => {
                let paths = files.keys().map(Path::new);
                let inside = paths.filter(|path| path.parent() == Some(subfolder.as_ref()));
                entries.extend(inside.map(named));
            }
            FileStorage::View(view) => {
                let Ok((folder, _)) = view.locate(folder) else {
                    return entries;
                };
                for (name, kind) in view.tree.children(&folder) {
                    let path = Path::new(folder.as_str()).join(&name);
                    let mut entry = ManifestFile::new(name);
                    if kind == Kind::File {
                        entry.resolved = RelPath::new(path);
                    }
                    entries.push(entry);
                }
            }
        }
        entries.retain(|entry| !entry.file.starts_with('.'));
        entries.sort_by(|a, b| a.file.cmp(&b.file));
        entries
    }

    /// Fails if the folder or its personas exist and cannot be listed. Such a folder must not count
    /// as empty: a name would then stand for another manifest, which may grant more.
    pub(super) fn check_listable(&self) -> Result<(), Failure> {
        let own = match &self.storage {
            FileStorage::Memory(_) => return Ok(()),
            FileStorage::Disk => self.folder.clone(),
            FileStorage::View(view) => view.tree.workspace().root().join(&self.folder),
        };
        for folder in [&own, &own.join("personas")] {
            if let Err(error) = folder.read_dir()
                && !matches!(error.kind(), NotFound | NotADirectory)
            {
                let folder = folder.display();
                return Err(Failure::refused(format!("cannot list {folder}: {error}")));
            }
        }
        Ok(())
    }

    pub(crate) fn source(&self, file: &str) -> Result<Arc<Source>, Vec<Diagnostic>> {
        self.read(&ManifestFile::new(file.into()))
    }

    fn read(&self, entry: &ManifestFile) -> Result<Arc<Source>, Vec<Diagnostic>> {
        let path = self.folder.join(&entry.file);
        let shown = self.shown(&entry.file);
        let unreadable = |message: &str| Diagnostic::of_file(Code::Unreadable, message, &shown);
        let read = match (&self.storage, &entry.resolved) {
            (FileStorage::Memory(files), _) => {
                files.get(&entry.file).cloned().ok_or(ReadError::Missing)
            }
            (FileStorage::Disk, _) => Ok(document::read_file(&path, MAX_BYTES)?),
            (FileStorage::View(view), Some(path))
                if view.rules.may_read(path.as_ref(), false).is_ok() =>
            {
                view.tree.read(path, MAX_BYTES + 1).map_err(ReadError::Io)
            }
            (FileStorage::View(view), _) => view.bytes(&path, MAX_BYTES).map(|(_, bytes)| bytes),
        };
        let bytes = read.map_err(|error| unreadable(&format!("this file {error}")))?;
        let source = document::source(&shown, &bytes, MAX_BYTES)?;
        if holds_private_key(&source.text) {
            return Err(unreadable("this file holds a private key").into());
        }
        Ok(source)
    }

    /// Whether a file has the name and the text of a built-in one.
    pub(super) fn is_copy_of_built_in(&self, file: &str) -> bool {
        let both = BUILT_IN.get_file(file).zip(self.source(file).ok());
        both.is_some_and(|(built_in, own)| built_in.contents() == own.text.as_bytes())
    }

    /// The entries that have been loaded, by name or because another builds on them.
    pub(crate) fn loaded(&self) -> impl Iterator<Item = &ManifestFile> {
        let listed = self.entries.get().into_iter().flatten();
        listed.filter(|entry| entry.capability.get().is_some())
    }

    pub(crate) fn entries(&self) -> &[ManifestFile] {
        self.entries.get_or_init(|| {
            let mut entries = self.list("");
            entries.retain(|entry| has_manifest_extension(&entry.file));
            entries
        })
    }

    pub(super) fn entry(&self, file: &str) -> Option<&ManifestFile> {
        let entries = self.entries();
        let position = entries.binary_search_by(|entry| entry.file.as_str().cmp(file));
        Some(&entries[position.ok()?])
    }

    /// Reads and parses an entry, once.
    pub(crate) fn document<'a>(
        &self,
        entry: &'a ManifestFile,
    ) -> Result<&'a Document, &'a [Diagnostic]> {
        let parse = || Document::parse(self.read(entry)?);
        let parsed = entry.document.get_or_init(parse);
        parsed.as_ref().map_err(Vec::as_slice)
    }

    /// The name that an entry declares. A file too broken to tell goes by its stem, and another
    /// tool's file has none.
    pub(crate) fn name_of<'a>(&self, entry: &'a ManifestFile) -> Option<&'a str> {
        // Built-ins are named after their files, which spares parsing them all.
        if self.origin == Origin::BuiltIn {
            return Some(entry.stem());
        }
        match self.document(entry) {
            Ok(document) if !is_manifest(document) => None,
            Ok(document) => Some(document.value["name"].as_str().unwrap_or(entry.stem())),
            Err(_) => Some(entry.stem()),
        }
    }

    /// Each declared name, with the positions in [`Directory::entries`] of the files that use it.
    pub(super) fn declared_names(&self) -> &HashMap<String, Vec<usize>> {
        if let Some(index) = self.declared_names.get() {
            return index;
        }
        // Parse outside `get_or_init`. A rayon thread takes up other jobs while it waits, and
        // would deadlock if one of them asked for this index too.
        let names = parallel::map(self.entries(), MIN_FILES_FOR_THREADS, |entry| {
            self.name_of(entry)
        });
        let mut index: HashMap<String, Vec<usize>> = HashMap::new();
        for (position, name) in names.into_iter().enumerate() {
            if let Some(name) = name {
                index.entry(name.to_owned()).or_default().push(position);
            }
        }
        self.declared_names.get_or_init(|| index)
    }

    pub(crate) fn declares(&self, name: &str) -> bool {
        self.declared_names().contains_key(name)
    }

    pub(super) fn entries_named(&self, name: &str) -> impl Iterator<Item = &ManifestFile> {
        let positions = self.declared_names().get(name).into_iter().flatten();
        positions.map(|&position| &self.entries()[position])
    }
}
