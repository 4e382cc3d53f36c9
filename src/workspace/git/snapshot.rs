//! The working tree as one more stored tree.
//!
//! A snapshot is a private copy of the index, brought up to date with the files on disk. Git then
//! does its own conversion of line endings and encodings, and the repository gains nothing. It is
//! private because it holds the edited secret files too.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::bytes::Regex;

use super::{Git, SUBMODULE_MODE, bytes_of, change, entries, fields, lfs, to_path};
use crate::base::private::{self, TemporaryFolder};
use crate::types::Failure;
use crate::workspace::Kind;

/// A repository may have told git to take a file for unchanged on little evidence, or to keep the
/// index in several files.
const SETTINGS: [&str; 6] = [
    "core.checkStat=default",
    "core.trustCtime=true",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "core.looseCompression=0",
];

/// Where a snapshot lies, and the settings under which git works on it.
pub(super) struct SnapshotStore {
    folder: TemporaryFolder,
    /// The keys of all configured filters. Each is blanked, so that git runs none.
    filter_keys: Vec<String>,
}

impl SnapshotStore {
    pub(super) fn apply_to(&self, command: &mut std::process::Command) {
        for setting in SETTINGS {
            command.args(["-c", setting]);
        }
        // `-c` cannot take a filter whose name holds a `=`, and `--config-env` can.
        for key in &self.filter_keys {
            command.arg(format!("--config-env={key}=YORI_EMPTY"));
        }
        command
            .env("YORI_EMPTY", "")
            .env("GIT_INDEX_FILE", self.folder.path().join("index"))
            .env("GIT_OBJECT_DIRECTORY", self.folder.path().join("objects"));
    }
}

pub(crate) struct Snapshot {
    /// Its index is the snapshot.
    pub git: Git,
    /// The changed files that git would store through a filter, and so maybe encrypted. They are
    /// held as they are on disk.
    pub filtered: HashSet<PathBuf>,
    /// Files behind a filter with the old size and a new time. Only running the filter could tell
    /// whether they changed, so they are held as the index has them.
    pub touched: Vec<PathBuf>,
    /// Tracked files that cannot be read. They too are held as the index has them.
    pub unreadable: Vec<PathBuf>,
    /// Those that are checked out, each with its path.
    pub submodules: Vec<(PathBuf, Git)>,
}

/// Content to hold in place of what is on disk.
pub(crate) struct Replacement {
    pub path: PathBuf,
    /// `None` removes the file.
    pub bytes: Option<Vec<u8>>,
    pub is_executable: bool,
}

/// The attributes under which git would not store a file's content as it is.
struct FileAttributes {
    /// The name of a filter that is configured.
    filter: Option<String>,
    has_ident: bool,
}

impl Git {
    /// The tracked files below this folder as they are on disk, with `replacements` laid over them.
    pub(crate) fn snapshot(&self, replacements: Vec<Replacement>) -> Result<Snapshot, Failure> {
        let (store, prefix) = self.new_store()?;
        let git = Git {
            snapshot: Some(Arc::new(store)),
            ..self.clone()
        };
        let listing = git.run(&["ls-files", "-z", "--stage", "-v"])?;
        git.clear_marks(&listing, &prefix)?;
        let submodules = entries(&listing).filter(|(words, _)| words[1] == SUBMODULE_MODE);
        let mut snapshot = Snapshot {
            git: git.clone(),
            filtered: HashSet::new(),
            touched: Vec::new(),
            unreadable: Vec::new(),
            submodules: self.checked_out(submodules.map(|(_, path)| path).collect()),
        };
        // `git add -u` would do most of this, but it runs `git status` in each submodule, and with
        // it the submodule's filters.
        let listing = git.run(&[&["diff-files"], &change::RAW_FORMAT[..]].concat())?;
        let mut suspects = BTreeMap::new();
        for difference in change::parse(&listing) {
            suspects.insert(difference.path, difference.new);
        }
        let paths: Vec<_> = suspects.keys().cloned().collect();
        let (mut as_on_disk, mut replaced) = (Vec::new(), Vec::new());
        for ((path, blob), attributes) in suspects.into_iter().zip(git.attributes(&paths)?) {
            let is_executable = blob.as_ref().is_some_and(|blob| blob.is_executable);
            let form = match blob {
                None => Ok(StoredForm::Bytes(None)),
                Some(blob) if blob.kind != Kind::File => Ok(StoredForm::OnDisk),
                Some(_) => self.stored_form(&path, &attributes, &mut snapshot),
            };
            match form {
                Ok(StoredForm::Indexed) => {}
                Ok(StoredForm::OnDisk) => as_on_disk.push(path),
                Ok(StoredForm::Bytes(bytes)) => replaced.push(Replacement {
                    path,
                    bytes,
                    is_executable,
                }),
                Err(_) => snapshot.unreadable.push(path),
            }
        }
        let update = ["update-index", "--add", "--remove", "-z", "--stdin"];
        let paths = as_on_disk.iter().map(|path| bytes_of(path));
        if git.run_on(&update, paths).is_err() {
            // Git gives up at a file that it cannot convert, such as one that is not in its
            // `working-tree-encoding`. Such a file is held as it is.
            for path in as_on_disk {
                if let Err(failure) = git.run_on(&update, [bytes_of(&path)]) {
                    replaced.push(self.as_it_is(path).map_err(|_| failure)?);
                }
            }
        }
        replaced.extend(replacements);
        git.replace(&replaced, &prefix)?;
        Ok(snapshot)
    }

    fn as_it_is(&self, path: PathBuf) -> io::Result<Replacement> {
        let file = self.root.join(&path);
        let metadata = file.symlink_metadata()?;
        if !metadata.is_file() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Ok(Replacement {
            path,
            bytes: Some(std::fs::read(file)?),
            is_executable: metadata.mode() & 0o100 != 0,
        })
    }

    /// Copies the index. Also gives this folder's path from the top of the repository.
    fn new_store(&self) -> Result<(SnapshotStore, PathBuf), Failure> {
        let listing = self.run(&[
            "rev-parse",
            "--git-path",
            "index",
            "--git-path",
            "objects",
            "--show-prefix",
        ])?;
        let mut lines = listing.split(|byte| *byte == b'\n').map(to_path);
        let [index, objects, prefix] = [(); 3].map(|()| lines.next().unwrap_or_default());
        let copy = || -> io::Result<TemporaryFolder> {
            let folder = private::temporary_folder()?;
            let objects = self.root.join(objects).canonicalize()?;
            let alternates = folder.path().join("objects/info/alternates");
            private::write(&alternates, bytes_of(&objects))?;
            // Until something is staged, there is no index.
            let index = self.root.join(index);
            if index.exists() {
                copy_with_time(&index, &folder.path().join("index"))?;
            }
            Ok(folder)
        };
        // Git exits 1 if no filter is configured.
        let keys = self.run(&["config", "-z", "--name-only", "--get-regexp", r"^filter\."]);
        let keys = keys.unwrap_or_default();
        let store = SnapshotStore {
            folder: copy().map_err(cannot_store)?,
            filter_keys: fields(&keys)
                .map(|key| String::from_utf8_lossy(key).into_owned())
                .collect(),
        };
        Ok((store, prefix))
    }

    /// Git does not look at a file that is marked assume-unchanged or skip-worktree. Entering it
    /// again takes the mark away. A file that a sparse checkout leaves out keeps its mark.
    fn clear_marks(&self, index: &[u8], prefix: &Path) -> Result<(), Failure> {
        let mut records = Vec::new();
        for (words, path) in entries(index) {
            let is_on_disk = || self.root.join(&path).symlink_metadata().is_ok();
            if words[0] == "h" || (["s", "S"].contains(&words[0]) && is_on_disk()) {
                records.push(index_record(words[1], words[2], &prefix.join(path)));
            }
        }
        self.run_on(&INDEX_INFO, &records).map(drop)
    }

    fn attributes(&self, paths: &[PathBuf]) -> Result<Vec<FileAttributes>, Failure> {
        let args = ["check-attr", "-z", "--stdin", "filter", "ident"];
        let listing = self.run_on(&args, paths.iter().map(|path| bytes_of(path)))?;
        let listing = String::from_utf8_lossy(&listing);
        let configured = &self.store().filter_keys;
        let mut all = Vec::new();
        // Each answer has three fields: the path, the attribute and its value.
        for [_, _, filter, _, _, ident] in Vec::from_iter(listing.split('\0')).as_chunks().0 {
            let keys = ["clean", "process"].map(|key| format!("filter.{filter}.{key}"));
            let is_configured = keys.iter().any(|key| configured.contains(key));
            all.push(FileAttributes {
                filter: is_configured.then(|| filter.to_string()),
                has_ident: *ident == "set",
            });
        }
        if all.len() != paths.len() {
            let message = "git did not give the attributes of each file";
            return Err(Failure::refused(message));
        }
        Ok(all)
    }

    /// What to hold for a regular file whose size or times are not those in the index.
    fn stored_form(
        &self,
        path: &Path,
        attributes: &FileAttributes,
        snapshot: &mut Snapshot,
    ) -> io::Result<StoredForm> {
        // Git takes out any text between `$Id:` and `$`, so code could hide there.
        static ODD_ID: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?-u)\$Id:[^$\n]*[^$\n0-9a-f ][^$\n]*\$").expect("the pattern is valid")
        });
        let on_disk = self.root.join(path);
        let metadata = on_disk.symlink_metadata()?;
        if !metadata.is_file() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let file = File::open(&on_disk)?;
        match attributes.filter.as_deref() {
            Some("lfs") => return Ok(StoredForm::Bytes(Some(lfs::pointer_to(file)?))),
            Some(_) => {
                let time = format!("{}:{}", metadata.mtime(), metadata.mtime_nsec());
                match self.recorded_size_and_time(path) {
                    Some((size, _)) if size != metadata.len() => {
                        snapshot.filtered.insert(path.into());
                    }
                    Some((_, recorded)) if recorded == time => return Ok(StoredForm::Indexed),
                    _ => {
                        snapshot.touched.push(path.into());
                        return Ok(StoredForm::Indexed);
                    }
                }
            }
            None => {}
        }
        if attributes.has_ident {
            let bytes = std::fs::read(&on_disk)?;
            if ODD_ID.is_match(&bytes) {
                return Ok(StoredForm::Bytes(Some(bytes)));
            }
        }
        Ok(StoredForm::OnDisk)
    }

    /// What a file had when git last ran its filter. `None` if git does not know.
    fn recorded_size_and_time(&self, path: &Path) -> Option<(u64, String)> {
        let listing = self.line(&["ls-files", "--debug", "--", path.to_str()?]);
        let listing = listing.ok()?;
        let field = |name| listing.rsplit_once(name)?.1.split_whitespace().next();
        let size = field("size: ")?.parse().ok().filter(|size| *size > 0)?;
        Some((size, field("mtime: ")?.into()))
    }

    fn replace(&self, replacements: &[Replacement], prefix: &Path) -> Result<(), Failure> {
        let mut files = String::new();
        for (number, replacement) in replacements.iter().enumerate() {
            let file = self.store().folder.path().join(number.to_string());
            let bytes = replacement.bytes.as_deref().unwrap_or_default();
            private::write(&file, bytes).map_err(cannot_store)?;
            files += &format!("{}\n", file.display());
        }
        let args = ["hash-object", "-w", "--no-filters", "--stdin-paths"];
        let ids = self.run_with_input(&args, files.as_bytes())?;
        let mut records = Vec::new();
        for (replacement, id) in replacements
            .iter()
            .zip(String::from_utf8_lossy(&ids).lines())
        {
            let mode = match replacement {
                Replacement { bytes: None, .. } => "0",
                _ if replacement.is_executable => "100755",
                _ => "100644",
            };
            records.push(index_record(mode, id, &prefix.join(&replacement.path)));
        }
        self.run_on(&INDEX_INFO, &records).map(drop)
    }

    fn store(&self) -> &SnapshotStore {
        self.snapshot.as_ref().expect("only a snapshot is written")
    }
}

enum StoredForm {
    /// What the index has.
    Indexed,
    /// What git makes of the file, with no filter.
    OnDisk,
    /// `None` removes it.
    Bytes(Option<Vec<u8>>),
}

pub(super) const INDEX_INFO: [&str; 3] = ["update-index", "-z", "--index-info"];

/// A record for [`INDEX_INFO`]. The path starts at the top of the repository.
pub(super) fn index_record(mode: &str, id: &str, path: &Path) -> Vec<u8> {
    [format!("{mode} {id}\t").as_bytes(), bytes_of(path)].concat()
}

/// By the index's time, git knows which files may have changed in the tick in which it was written.
pub(super) fn copy_with_time(from: &Path, to: &Path) -> io::Result<()> {
    std::fs::copy(from, to)?;
    File::open(to)?.set_modified(from.metadata()?.modified()?)
}

fn cannot_store(error: io::Error) -> Failure {
    Failure::refused(format!("cannot compare the working tree: {error}"))
        .hint("set TMPDIR to a folder that can be written")
}
