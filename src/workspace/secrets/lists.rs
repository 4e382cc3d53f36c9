//! The lists of names in `lists.txt`.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::OnceLock;

use globset::{Glob, GlobSet};

pub(super) static SECRET_FILES: NameList = NameList::new("secret files");
pub(super) static SECRET_FOLDERS: NameList = NameList::new("secret folders");
pub(super) static CLOUD_FOLDERS: NameList = NameList::new("cloud folders");
pub(super) static PIPELINES: NameList = NameList::new("pipelines");
pub(super) static SAMPLES: NameList = NameList::new("samples");
pub(super) static CREDENTIAL_SETTINGS: NameList = NameList::new("credential settings");
pub(super) static TEST_PATHS: NameList = NameList::new("test paths");
pub(super) static PACKAGE_FOLDERS: NameList = NameList::new("package folders");
pub(super) static PACKAGE_FOLDER_MARKS: NameList = NameList::new("package folder marks");
pub(super) static IGNORED_PACKAGE_FOLDERS: NameList = NameList::new("ignored package folders");
pub(super) static BUILD_FOLDERS: NameList = NameList::new("build folders");
pub(super) static BUILD_FOLDER_MARKS: NameList = NameList::new("build folder marks");
pub(super) static CODE: NameList = NameList::new("code");
pub(super) static PROGRAMS: NameList = NameList::new("programs");
pub(super) static BUILD_FILES: NameList = NameList::new("build files");
pub(super) static BUILD_SETTINGS: NameList = NameList::new("build settings");
pub(super) static SECRET_NAMES: NameList = NameList::new("secret names");
pub(super) static POSSIBLE_SECRET_NAMES: NameList = NameList::new("possible secret names");

pub(super) struct NameList {
    heading: &'static str,
    compiled: OnceLock<CompiledList>,
}

struct CompiledList {
    names: GlobSet,
    /// The entries with a folder in them, such as `.docker/config.json`.
    path_endings: Vec<&'static str>,
}

impl NameList {
    const fn new(heading: &'static str) -> NameList {
        NameList {
            heading,
            compiled: OnceLock::new(),
        }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &'static str> + use<> {
        let (_, rest) = include_str!("lists.txt")
            .split_once(&format!("[{}]\n", self.heading))
            .expect("each list has its heading");
        let lines = rest.lines().take_while(|line| !line.is_empty());
        lines.flat_map(str::split_whitespace)
    }

    fn compiled(&self) -> &CompiledList {
        self.compiled.get_or_init(|| {
            let (path_endings, names): (Vec<_>, Vec<_>) =
                self.entries().partition(|entry| entry.contains('/'));
            let glob = |name: &str| Glob::new(&name.to_lowercase()).expect("the entry is valid");
            let names = GlobSet::new(names.into_iter().map(glob));
            CompiledList {
                names: names.expect("the entries are valid"),
                path_endings,
            }
        })
    }

    pub(super) fn has(&self, name: impl AsRef<OsStr>) -> bool {
        let name = name.as_ref().to_ascii_lowercase();
        self.compiled().names.is_match(name)
    }

    /// Whether the list has the file or folder at the end of the path.
    pub(super) fn has_end_of(&self, path: &Path) -> bool {
        let is_ending =
            |ending: &&str| Path::new(&path.as_os_str().to_ascii_lowercase()).ends_with(ending);
        path.file_name().is_some_and(|name| self.has(name))
            || self.compiled().path_endings.iter().any(is_ending)
    }

    pub(super) fn has_part_of(&self, path: &Path) -> bool {
        path.iter().any(|name| self.has(name))
    }
}
