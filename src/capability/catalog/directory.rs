//! A folder of manifests, personas and test cases, wherever it is.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use include_dir::{Dir, include_dir};
use serde::Serialize;

use crate::capability::manifest::is_manifest;
use crate::document::{self, Document, MAX_BYTES, has_manifest_extension};
use crate::types::{Code, Diagnostic, Source};
use crate::workspace::View;
use crate::workspace::secrets::holds_private_key;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/capabilities");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    User,
    BuiltIn,
    Workspace,
    /// Named on the command line.
    File,
}

enum Medium {
    Embedded,
    Disk,
    /// Read under the path and secret rules, since a workspace is not trusted.
    View(View),
}

pub struct Directory {
    pub origin: Origin,
    medium: Medium,
    folder: PathBuf,
    entries: OnceLock<Vec<Entry>>,
}

/// A TOML or YAML file on a directory.
pub struct Entry {
    pub file: String,
    document: OnceLock<Result<Document, Vec<Diagnostic>>>,
}

impl Entry {
    pub fn stem(&self) -> &str {
        self.file
            .rsplit_once('.')
            .map_or(&self.file, |(stem, _)| stem)
    }
}

impl Directory {
    fn new(origin: Origin, medium: Medium, folder: impl Into<PathBuf>) -> Directory {
        Directory {
            origin,
            medium,
            folder: folder.into(),
            entries: OnceLock::new(),
        }
    }

    pub fn built_in() -> Directory {
        Directory::new(Origin::BuiltIn, Medium::Embedded, "")
    }

    pub fn on_disk(origin: Origin, folder: &Path) -> Directory {
        Directory::new(origin, Medium::Disk, folder)
    }

    pub fn in_view(origin: Origin, view: &View, folder: impl Into<PathBuf>) -> Directory {
        Directory::new(origin, Medium::View(view.clone()), folder)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The name under which messages show a file of this directory.
    pub fn shown(&self, file: &str) -> String {
        let folder = if let Medium::Embedded = self.medium {
            Path::new("<built-in>")
        } else {
            &self.folder
        };
        folder.join(file).to_string_lossy().into_owned()
    }

    /// Sorted, and without the hidden files that editors leave.
    pub fn names_in(&self, subfolder: &str) -> Vec<String> {
        let folder = self.folder.join(subfolder);
        let mut names: Vec<String> = match &self.medium {
            Medium::Embedded => {
                let files = BUILT_IN
                    .get_dir(subfolder)
                    .or(subfolder.is_empty().then_some(&BUILT_IN))
                    .into_iter()
                    .flat_map(Dir::files);
                files
                    .filter_map(|file| Some(file.path().file_name()?.to_str()?.into()))
                    .collect()
            }
            Medium::Disk => std::fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(|entry| entry.file_name().into_string().ok())
                .collect(),
            Medium::View(view) => view
                .locate(folder)
                .map(|(folder, _)| view.tree.children(&folder))
                .unwrap_or_default(),
        };
        names.retain(|name| !name.starts_with('.'));
        names.sort();
        names
    }

    pub fn source(&self, file: &str) -> Result<Arc<Source>, Vec<Diagnostic>> {
        let (path, shown) = (self.folder.join(file), self.shown(file));
        let bytes = match &self.medium {
            Medium::Embedded => BUILT_IN
                .get_file(file)
                .map(|file| file.contents().to_vec())
                .unwrap_or_default(),
            Medium::Disk => document::read_file(&path, MAX_BYTES)?,
            Medium::View(view) => {
                let unreadable = |error| {
                    Diagnostic::of_file(Code::Unreadable, format!("this file {error}"), &shown)
                };
                view.bytes(&path, MAX_BYTES).map_err(unreadable)?.1
            }
        };
        let source = document::source(&shown, &bytes, MAX_BYTES)?;
        if holds_private_key(&source.text) {
            return Err(Diagnostic::of_file(
                Code::Unreadable,
                "this file holds a private key",
                &shown,
            )
            .into());
        }
        Ok(source)
    }

    pub fn entries(&self) -> &[Entry] {
        self.entries.get_or_init(|| {
            self.names_in("")
                .into_iter()
                .filter(|name| has_manifest_extension(name))
                .map(Entry::new)
                .collect()
        })
    }

    pub fn document<'a>(&self, entry: &'a Entry) -> &'a Result<Document, Vec<Diagnostic>> {
        entry
            .document
            .get_or_init(|| Document::parse(self.source(&entry.file)?))
    }

    /// The name that an entry declares. A file too broken to tell goes by its stem, and another
    /// tool's file has none.
    pub fn name_of<'a>(&self, entry: &'a Entry) -> Option<&'a str> {
        // Built-ins are named after their files, which spares parsing them all.
        if self.origin == Origin::BuiltIn {
            return Some(entry.stem());
        }
        match self.document(entry) {
            Ok(document) if !is_manifest(document) => None,
            Ok(document) => document.value["name"].as_str().or(Some(entry.stem())),
            Err(_) => Some(entry.stem()),
        }
    }
}

impl Entry {
    pub fn new(file: String) -> Entry {
        Entry {
            file,
            document: OnceLock::new(),
        }
    }
}
