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
    names: Vec<&'static str>,
    /// The entries with a `*` in them.
    patterns: GlobSet,
    /// The entries with a folder in them, such as `.docker/config.json`, as folder and name.
    path_endings: Vec<(&'static str, &'static str)>,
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
            let path_endings = self.entries().filter_map(|entry| entry.split_once('/'));
            let names = self.entries().filter(|entry| !entry.contains('/'));
            let (patterns, names): (Vec<_>, _) = names.partition(|name| name.contains('*'));
            let glob = |name: &str| Glob::new(&name.to_lowercase()).expect("the entry is valid");
            let patterns = GlobSet::new(patterns.into_iter().map(glob));
            CompiledList {
                names,
                patterns: patterns.expect("the entries are valid"),
                path_endings: path_endings.collect(),
            }
        })
    }

    pub(super) fn has(&self, name: impl AsRef<OsStr>) -> bool {
        let (name, list) = (name.as_ref(), self.compiled());
        list.names
            .iter()
            .any(|listed| name.eq_ignore_ascii_case(listed))
            || (!list.patterns.is_empty() && list.patterns.is_match(name.to_ascii_lowercase()))
    }

    /// Whether the list has the file or folder at the end of the path.
    pub(super) fn has_end_of(&self, path: &Path) -> bool {
        let Some(name) = path.file_name() else {
            return false;
        };
        let is_ending = |(folder, file): &(&str, &str)| {
            let above = || path.parent().and_then(Path::file_name).unwrap_or_default();
            name.eq_ignore_ascii_case(file) && above().eq_ignore_ascii_case(folder)
        };
        self.has(name) || self.compiled().path_endings.iter().any(is_ending)
    }

    pub(super) fn has_part_of(&self, path: &Path) -> bool {
        path.iter().any(|name| self.has(name))
    }
}
