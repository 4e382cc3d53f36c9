//! Whether a file on disk is what the index holds, judged by its content.
//!
//! Git goes by timestamps, which a copy or a `touch` changes, and does not look at all at a file
//! that is marked assume-unchanged or skip-worktree. It would also run the file's filter, which we
//! never do.

use std::collections::{BTreeMap, HashMap};
use std::fs::Metadata;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use encoding_rs::Encoding;
use regex::bytes::Regex;

use super::change::{Difference, Place};
use super::{Blob, Blobs, Git, LfsPointer, blob, entries, fields, output};
use crate::types::Failure;
use crate::workspace::Kind;

/// How many paths go on one command line.
const BATCH: usize = 200;
/// A larger file that is not stored byte for byte is taken for changed.
const MAX_CONVERTED_BYTES: u64 = 256 << 20;

/// What git does to a file's bytes on their way from the disk to the index.
#[derive(Clone, Debug, Default)]
pub(crate) struct Conversion {
    /// It runs a program, such as git-crypt. That is not done here.
    pub has_filter: bool,
    /// Git LFS takes the content, and git gets a pointer.
    pub uses_lfs: bool,
    crlf_to_lf: bool,
    /// The `ident` attribute.
    collapses_id: bool,
    /// The `working-tree-encoding` attribute.
    encoding: Option<&'static Encoding>,
}

impl Conversion {
    pub(crate) fn apply(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        // Git takes any text after `$Id:`, in which code could hide.
        static ID: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$Id: [0-9a-f]+ \$").expect("the pattern is valid"));
        static CRLF: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("\r\n").expect("the pattern is valid"));
        if let Some(encoding) = self.encoding
            && let (text, _, false) = encoding.decode(&bytes)
        {
            bytes = text.into_owned().into_bytes();
        }
        if self.crlf_to_lf && !bytes.contains(&0) {
            bytes = CRLF.replace_all(&bytes, b"\n").into_owned();
        }
        if self.collapses_id {
            bytes = ID.replace_all(&bytes, b"$$Id$$").into_owned();
        }
        bytes
    }
}

/// A file of the index whose content on disk must be looked at.
struct Suspect {
    path: PathBuf,
    indexed: Blob,
    on_disk: Metadata,
}

/// The settings that decide how files are checked out.
struct Settings(HashMap<String, String>);

impl Settings {
    fn is_on(&self, key: &str) -> Option<bool> {
        let value = self.0.get(key)?.to_ascii_lowercase();
        Some(!["false", "no", "off", "0"].contains(&value.as_str()))
    }

    fn has_filter(&self, name: &str) -> bool {
        ["clean", "process"]
            .iter()
            .any(|key| self.0.contains_key(&format!("filter.{name}.{key}")))
    }
}

impl Git {
    /// Corrects what `diff-index` says of the working tree. `index` is what `ls-files --stage -v` says.
    pub(super) fn compared_by_content(
        &self,
        reported: Vec<Difference>,
        index: &[u8],
    ) -> Result<Vec<Difference>, Failure> {
        let mut differences: BTreeMap<_, _> = reported
            .into_iter()
            .map(|difference| (difference.path.clone(), difference))
            .collect();
        let suspects = self.suspects(&mut differences, index);
        if !suspects.is_empty() {
            let settings = self.settings();
            let mut blobs = self.blobs()?;
            for batch in suspects.chunks(BATCH) {
                let places = self.places(batch, &settings, &mut blobs)?;
                for (suspect, place) in batch.iter().zip(places) {
                    let difference = differences
                        .get_mut(&suspect.path)
                        .expect("each suspect has an entry");
                    difference.new = Some(suspect.blob(&settings));
                    difference.place = place;
                }
            }
        }
        differences.retain(|_, difference| {
            !matches!(difference.place, Place::Stored)
                || difference.old_path.is_some()
                || difference.old != difference.new
        });
        Ok(differences.into_values().collect())
    }

    /// The files that git has not compared by content. Each gets an entry in `differences`.
    fn suspects(
        &self,
        differences: &mut BTreeMap<PathBuf, Difference>,
        index: &[u8],
    ) -> Vec<Suspect> {
        let mut suspects = Vec::new();
        for (words, path) in entries(index) {
            let [tag, mode, id, _] = words[..] else {
                continue;
            };
            let indexed = blob(mode, id);
            let is_marked = ["h", "s", "S"].contains(&tag);
            // Git gives no id for a file whose timestamps have changed. But while it looks for
            // renames, it fills in one for each added file.
            let is_dirty = differences.get(&path).is_some_and(|difference| {
                let is_added = difference.old.is_none() || difference.old_path.is_some();
                let new = difference.new.as_ref();
                new.is_some_and(|new| {
                    new.kind != Kind::Submodule && (is_added || new.id != indexed.id)
                })
            });
            if !is_dirty && (!is_marked || indexed.kind == Kind::Submodule) {
                continue;
            }
            let on_disk = self.root.join(&path).symlink_metadata().ok();
            // A sparse checkout leaves the file out, and the index speaks for it.
            if on_disk.is_none() && tag.eq_ignore_ascii_case("s") {
                continue;
            }
            let difference = differences
                .entry(path.clone())
                .or_insert_with(|| Difference {
                    path: path.clone(),
                    old_path: None,
                    old: Some(indexed.clone()),
                    new: None,
                    place: Place::Stored,
                });
            match on_disk {
                Some(on_disk) => suspects.push(Suspect {
                    path,
                    indexed,
                    on_disk,
                }),
                None => difference.new = None,
            }
        }
        // A file with a merge conflict is in the index several times.
        suspects.dedup_by(|later, kept| later.path == kept.path);
        suspects
    }

    fn settings(&self) -> Settings {
        let keys = r"^(core\.(autocrlf|filemode|symlinks)|filter\..*)$";
        let listing = self
            .run(&["config", "-z", "--get-regexp", keys])
            .unwrap_or_default();
        let mut settings = HashMap::new();
        for setting in fields(&listing).map(String::from_utf8_lossy) {
            let (key, value) = setting.split_once('\n').unwrap_or((&setting, "true"));
            settings.insert(key.to_owned(), value.to_owned());
        }
        Settings(settings)
    }

    fn run_on<'a>(
        &self,
        args: &[&str],
        files: impl IntoIterator<Item = &'a Suspect>,
    ) -> Result<Vec<u8>, Failure> {
        let mut command = self.command(args);
        command
            .arg("--")
            .args(files.into_iter().map(|file| &file.path));
        output(command)
    }

    /// Where each suspect's content is.
    fn places(
        &self,
        suspects: &[Suspect],
        settings: &Settings,
        blobs: &mut Blobs,
    ) -> Result<Vec<Place>, Failure> {
        let files = || suspects.iter().filter(|suspect| suspect.on_disk.is_file());
        // This fails if a file cannot be read. They are then compared one by one.
        let ids = self
            .run_on(&["hash-object", "--no-filters"], files())
            .unwrap_or_default();
        let ids = String::from_utf8_lossy(&ids);
        let ids: HashMap<_, _> = files().map(|file| &file.path).zip(ids.lines()).collect();
        let is_exact =
            |suspect: &Suspect| ids.get(&suspect.path) == Some(&suspect.indexed.id.as_str());
        if suspects.iter().all(is_exact) {
            return Ok(vec![Place::Stored; suspects.len()]);
        }
        let mut places = Vec::new();
        for (suspect, attributes) in suspects.iter().zip(self.attributes(suspects)?) {
            if is_exact(suspect) {
                places.push(Place::Stored);
            } else {
                places.push(self.place(suspect, &attributes, settings, blobs));
            }
        }
        Ok(places)
    }

    fn place(
        &self,
        suspect: &Suspect,
        attributes: &Attributes,
        settings: &Settings,
        blobs: &mut Blobs,
    ) -> Place {
        let file = self.root.join(&suspect.path);
        let Ok(stored) = blobs.read(&suspect.indexed.id, MAX_CONVERTED_BYTES) else {
            return Place::Edited(Conversion::default());
        };
        let conversion = attributes.conversion(settings, &stored);
        let is_same = if suspect.on_disk.is_symlink() {
            file.read_link()
                .is_ok_and(|target| target.into_os_string().into_vec() == stored)
        } else if !suspect.on_disk.is_file() {
            false
        } else if let Some(pointer) = LfsPointer::parse(&stored) {
            pointer.stands_for(&file).unwrap_or(false)
        } else if conversion.has_filter {
            return self.place_behind_filter(suspect, conversion);
        } else {
            suspect.on_disk.len() < MAX_CONVERTED_BYTES
                && std::fs::read(file)
                    .is_ok_and(|bytes| bytes == stored || conversion.apply(bytes) == stored)
        };
        if is_same {
            Place::Stored
        } else {
            Place::Edited(conversion)
        }
    }

    /// Goes by the size and the time that the file had when git last ran its filter.
    fn place_behind_filter(&self, suspect: &Suspect, conversion: Conversion) -> Place {
        let listing = self
            .run_on(&["ls-files", "--debug"], [suspect])
            .unwrap_or_default();
        let listing = String::from_utf8_lossy(&listing);
        let recorded = |name: &str| {
            listing
                .rsplit_once(name)
                .and_then(|(_, rest)| rest.split_whitespace().next())
        };
        let on_disk = &suspect.on_disk;
        let time = format!("{}:{}", on_disk.mtime(), on_disk.mtime_nsec());
        match recorded("size: ").and_then(|size| size.parse::<u64>().ok()) {
            // Git writes 0 for a size that it does not know.
            None | Some(0) => Place::Touched,
            Some(size) if size != on_disk.len() => Place::Edited(conversion),
            Some(_) if recorded("mtime: ") == Some(&time) => Place::Stored,
            Some(_) => Place::Touched,
        }
    }

    fn attributes(&self, suspects: &[Suspect]) -> Result<Vec<Attributes>, Failure> {
        const NAMES: [&str; 5] = ["filter", "text", "eol", "ident", "working-tree-encoding"];
        let listing = self.run_on(&[&["check-attr", "-z"][..], &NAMES].concat(), suspects)?;
        // Each answer has three fields: the path, the attribute and its value.
        let values = listing.split(|byte| *byte == 0).skip(2).step_by(3);
        let values: Vec<_> = values
            .map(|value| String::from_utf8_lossy(value).into_owned())
            .collect();
        let mut attributes = Vec::new();
        for values in values.as_chunks().0 {
            let [filter, text, eol, ident, encoding] = values.clone();
            attributes.push(Attributes {
                filter,
                text,
                eol,
                ident,
                encoding,
            });
        }
        if attributes.len() != suspects.len() {
            return Err(Failure::refused(
                "git did not give the attributes of each file",
            ));
        }
        Ok(attributes)
    }
}

/// As `check-attr` words them: `set`, `unset`, `unspecified`, or a value.
struct Attributes {
    filter: String,
    text: String,
    eol: String,
    ident: String,
    encoding: String,
}

impl Attributes {
    fn conversion(&self, settings: &Settings, stored: &[u8]) -> Conversion {
        // Where git only guesses that a file is text, it keeps the CRLF of one that has some.
        let may_guess = !stored.contains(&b'\r');
        let crlf_to_lf = match self.text.as_str() {
            "set" => true,
            "unset" => false,
            "auto" => may_guess,
            _ if self.eol == "lf" || self.eol == "crlf" => true,
            _ => may_guess && settings.is_on("core.autocrlf") == Some(true),
        };
        Conversion {
            has_filter: self.filter != "lfs" && settings.has_filter(&self.filter),
            uses_lfs: self.filter == "lfs" && settings.has_filter("lfs"),
            crlf_to_lf,
            collapses_id: self.ident == "set",
            encoding: Encoding::for_label(self.encoding.trim_end_matches("-BOM").as_bytes()),
        }
    }
}

impl Suspect {
    /// The file's kind and mode as git would store them, with the id that the index has.
    fn blob(&self, settings: &Settings) -> Blob {
        let mut blob = self.indexed.clone();
        let is_link_as_file =
            blob.kind == Kind::Link && settings.is_on("core.symlinks") == Some(false);
        if !is_link_as_file {
            blob.kind = Kind::of(self.on_disk.file_type());
        }
        if settings.is_on("core.filemode") != Some(false) {
            blob.is_executable = blob.kind == Kind::File && self.on_disk.mode() & 0o100 != 0;
        }
        blob
    }
}
