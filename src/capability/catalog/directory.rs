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
use crate::workspace::View;
use crate::workspace::secrets::holds_private_key;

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

/// How a directory's files are read.
enum Storage {
    Embedded,
    Disk,
    /// Read under the path and secret rules, since a workspace is not trusted.
    View(View),
    /// A pack that is not yet written, by the paths inside it.
    Memory(BTreeMap<String, Vec<u8>>),
}

pub(crate) struct Directory {
    pub origin: Origin,
    storage: Storage,
    folder: PathBuf,
    /// Sorted by file name.
    entries: OnceLock<Vec<ManifestFile>>,
    declared_names: OnceLock<HashMap<String, Vec<usize>>>,
}

/// A TOML or YAML file in a directory, with what has been learnt of it so far.
pub(crate) struct ManifestFile {
    pub file: String,
    document: OnceLock<Result<Document, Vec<Diagnostic>>>,
    /// Set once the file has passed validation.
    pub(super) capability: OnceLock<Arc<Capability>>,
}

impl ManifestFile {
    pub(crate) fn new(file: String) -> ManifestFile {
        ManifestFile {
            file,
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
    fn new(origin: Origin, storage: Storage, folder: impl Into<PathBuf>) -> Directory {
        Directory {
            origin,
            storage,
            folder: folder.into(),
            entries: OnceLock::new(),
            declared_names: OnceLock::new(),
        }
    }

    pub(crate) fn built_in() -> Directory {
        Directory::new(Origin::BuiltIn, Storage::Embedded, "")
    }

    pub(crate) fn on_disk(origin: Origin, folder: &Path) -> Directory {
        Directory::new(origin, Storage::Disk, folder)
    }

    pub(crate) fn in_view(origin: Origin, view: &View, folder: impl Into<PathBuf>) -> Directory {
        Directory::new(origin, Storage::View(view.clone()), folder)
    }

    pub(super) fn in_memory(folder: PathBuf, files: BTreeMap<String, Vec<u8>>) -> Directory {
        Directory::new(Origin::Workspace, Storage::Memory(files), folder)
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// The name under which messages show a file of this directory.
    pub(crate) fn shown(&self, file: &str) -> String {
        let folder = match self.storage {
            Storage::Embedded => Path::new("<built-in>"),
            Storage::Disk | Storage::View(_) | Storage::Memory(_) => &self.folder,
        };
        folder.join(file).to_string_lossy().into_owned()
    }

    /// The file names in a subfolder, sorted, without the hidden files that editors leave.
    pub(crate) fn names_in(&self, subfolder: &str) -> Vec<String> {
        let folder = self.folder.join(subfolder);
        let mut names: Vec<_> = match &self.storage {
            Storage::Embedded => {
                let files = BUILT_IN.get_dir(subfolder).unwrap_or(&BUILT_IN).files();
                let inside = files.filter(|file| file.path().starts_with(subfolder));
                inside.map(|file| super::file_name(file.path())).collect()
            }
            Storage::Disk => {
                let entries = folder.read_dir().into_iter().flatten().flatten();
                entries
                    .map(|entry| super::file_name(&entry.path()))
                    .collect()
            }
            Storage::Memory(files) => {
                let paths = files.keys().map(Path::new);
                let inside = paths.filter(|path| path.parent() == Some(subfolder.as_ref()));
                inside.map(super::file_name).collect()
            }
            Storage::View(view) => match view.locate(folder) {
                Ok((folder, _)) => {
                    let children = view.tree.children(&folder);
                    children.into_iter().map(|(name, _)| name).collect()
                }
                Err(_) => Vec::new(),
            },
        };
        names.retain(|name| !name.starts_with('.'));
        names.sort();
        names
    }

    /// Fails if the folder or its personas exist and cannot be listed. Such a folder must not count
    /// as empty: a name would then stand for another manifest, which may grant more.
    pub(super) fn check_listable(&self) -> Result<(), Failure> {
        let own = match &self.storage {
            Storage::Embedded | Storage::Memory(_) => return Ok(()),
            Storage::Disk => self.folder.clone(),
            Storage::View(view) => view.tree.workspace().root().join(&self.folder),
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
        let path = self.folder.join(file);
        let shown = self.shown(file);
        let unreadable = |message: &str| Diagnostic::of_file(Code::Unreadable, message, &shown);
        let bytes = match &self.storage {
            Storage::Embedded => match BUILT_IN.get_file(file) {
                Some(file) => file.contents().to_vec(),
                None => Vec::new(),
            },
            Storage::Memory(files) => {
                let bytes = files.get(file).cloned();
                bytes.ok_or_else(|| unreadable("this file does not exist"))?
            }
            Storage::Disk => document::read_file(&path, MAX_BYTES)?,
            Storage::View(view) => {
                let read = view.bytes(&path, MAX_BYTES);
                read.map_err(|error| unreadable(&format!("this file {error}")))?
                    .1
            }
        };
        let source = document::source(&shown, &bytes, MAX_BYTES)?;
        if holds_private_key(&source.text) {
            return Err(unreadable("this file holds a private key").into());
        }
        Ok(source)
    }

    /// Whether a file has the name and the text of a built-in one.
    pub(super) fn is_copy_of_built_in(&self, file: &str) -> bool {
        match (Directory::built_in().source(file), self.source(file)) {
            (Ok(built_in), Ok(own)) => !built_in.text.is_empty() && built_in.text == own.text,
            _ => false,
        }
    }

    pub(crate) fn entries(&self) -> &[ManifestFile] {
        self.entries.get_or_init(|| {
            let mut names = self.names_in("");
            names.retain(|name| has_manifest_extension(name));
            names.into_iter().map(ManifestFile::new).collect()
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
        let parse = || Document::parse(self.source(&entry.file)?);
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

    pub(super) fn declares(&self, name: &str) -> bool {
        self.declared_names().contains_key(name)
    }

    pub(super) fn entries_named(&self, name: &str) -> impl Iterator<Item = &ManifestFile> {
        let positions = self.declared_names().get(name).into_iter().flatten();
        positions.map(|&position| &self.entries()[position])
    }
}
