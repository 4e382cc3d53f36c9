//! Has git make the objects of a throwaway repository, in folders that are named after what they hold.

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{BlobSource, GIT_FOLDER, StartingFile, repository_files, write_repository};
use crate::base::private;
use crate::base::text::sha256;
use crate::draft::Draft;
use crate::draft::folder::remove_all;
use crate::workspace::git::Refs;

pub(super) struct ObjectMaker<'a> {
    pub draft: &'a Draft,
    pub refs: &'a Refs,
}

impl ObjectMaker<'_> {
    /// The empty repository in which git makes objects.
    fn repository(&self) -> PathBuf {
        self.draft.slot.path.join(GIT_FOLDER).join("empty")
    }

    pub(super) fn begin(&self) -> io::Result<()> {
        private::make_folder(&self.draft.git_objects())?;
        remove_all(&self.repository())?;
        let no_refs = Refs {
            is_sha256: self.refs.is_sha256,
            ..Refs::default()
        };
        write_repository(&self.repository(), repository_files(&no_refs, ""))
    }

    /// Gives the name of the folder that `key` describes, after `fill` has made it if need be.
    fn folder(&self, key: &[u8], fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<String> {
        let name = format!("{}-{}", &sha256(key)[..32], u8::from(self.refs.is_sha256));
        let path = self.draft.git_objects().join(&name);
        if !path.exists() {
            let unfinished = tempfile::tempdir_in(self.draft.git_objects())?;
            private::make_folder(&unfinished.path().join("pack"))?;
            fill(unfinished.path())?;
            // Two groups with no files have the same name.
            if let Err(error) = std::fs::rename(&unfinished, &path)
                && !path.exists()
            {
                return Err(error);
            }
        }
        Ok(name)
    }

    pub(super) fn commits(&self) -> io::Result<String> {
        self.folder(format!("{:?}", self.refs).as_bytes(), |folder| {
            if self.refs.head.is_none() && self.refs.tags.is_empty() {
                return Ok(());
            }
            let git = self.draft.origin.view.tree.workspace().git();
            let pack = git.pack_of_commits(self.refs);
            let pack = pack.map_err(|failure| io::Error::other(failure.message))?;
            self.git(folder, &["index-pack", "--stdin"], |input| {
                input.write_all(&pack)
            })?;
            Ok(())
        })
    }

    /// The folder also has the file `marks`, with the id of each file's object on a line.
    pub(super) fn blobs(&self, group: &[&StartingFile]) -> io::Result<String> {
        let mut key = Vec::new();
        for file in group {
            key.extend(file.path.as_os_str().as_bytes());
            key.extend(file.mode.as_bytes());
            match &file.blob {
                BlobSource::Kept(extent) => key.extend(
                    [extent.offset, extent.length]
                        .map(u64::to_le_bytes)
                        .as_flattened(),
                ),
                BlobSource::LinkTarget(target) => key.extend(target),
            }
            key.push(0);
        }
        self.folder(&key, |folder| {
            let marks = format!("--export-marks={}", folder.join("marks").display());
            self.git(
                folder,
                &["fast-import", "--quiet", "--depth=0", &marks],
                |input| {
                    for (number, file) in (1..).zip(group) {
                        self.draft
                            .origin
                            .check_cancelled()
                            .map_err(io::Error::other)?;
                        let bytes = match &file.blob {
                            BlobSource::Kept(extent) => self.draft.contents.read(*extent)?,
                            BlobSource::LinkTarget(target) => target.clone(),
                        };
                        write!(input, "blob\nmark :{number}\ndata {}\n", bytes.len())?;
                        input.write_all(&bytes)?;
                    }
                    Ok(())
                },
            )?;
            Ok(())
        })
    }

    /// Makes the index and its trees, and a commit like HEAD that has those trees.
    pub(super) fn tree(
        &self,
        groups: &[Vec<&StartingFile>],
        blobs: &[String],
    ) -> io::Result<String> {
        self.folder(
            format!("{blobs:?}{:?}", self.refs.head).as_bytes(),
            |folder| {
                let mut entries = Vec::new();
                for (group, name) in groups
                    .iter()
                    .zip(blobs)
                    .filter(|(group, _)| !group.is_empty())
                {
                    let marks =
                        std::fs::read_to_string(self.draft.git_objects().join(name).join("marks"))?;
                    for (file, line) in group.iter().zip(marks.lines()) {
                        let id = line.split_once(' ').unwrap_or_default().1;
                        entries.push((
                            file.path.as_os_str().as_bytes(),
                            format!("{} {id}\t", file.mode),
                        ));
                    }
                }
                // Git is far quicker if each entry goes at the end of its index.
                entries.sort_unstable();
                self.git(folder, &["update-index", "-z", "--index-info"], |input| {
                    entries.iter().try_for_each(|(path, start)| {
                        input.write_all(&[start.as_bytes(), path, b"\0"].concat())
                    })
                })?;
                let tree = self.git(folder, &["write-tree", "--missing-ok"], |_| Ok(()))?;
                let mut replacement = String::new();
                if let Some(rest) = self
                    .refs
                    .head_commit
                    .splitn(2, |byte| *byte == b'\n')
                    .nth(1)
                {
                    let hashing = [
                        "hash-object",
                        "-w",
                        "-t",
                        "commit",
                        "--literally",
                        "--stdin",
                    ];
                    replacement = self.git(folder, &hashing, |input| {
                        writeln!(input, "tree {tree}")?;
                        input.write_all(rest)
                    })?;
                }
                // A commit that replaces itself would break git.
                if self.refs.head.as_ref() == Some(&replacement) {
                    replacement.clear();
                }
                private::write(&folder.join("replacement"), replacement)
            },
        )
    }

    pub(super) fn remove_all_but(&self, names: &[String]) -> io::Result<()> {
        let names: HashSet<_> = names.iter().map(std::ffi::OsString::from).collect();
        for entry in self.draft.git_objects().read_dir()? {
            let entry = entry?;
            if !names.contains(&entry.file_name()) {
                remove_all(&entry.path())?;
            }
        }
        Ok(())
    }

    /// Runs git with none of the user's config, and gives what it printed.
    fn git(
        &self,
        objects: &Path,
        arguments: &[&str],
        feed: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<String> {
        let env = self.draft.origin.view.tree.workspace().env();
        let program = env
            .which("git")
            .ok_or_else(|| io::Error::other("git is not on PATH"))?;
        let mut command = Command::new(program);
        for setting in [
            "core.compression=0",
            "core.fsync=none",
            "fastimport.unpackLimit=0",
        ] {
            command.args(["-c", setting]);
        }
        let mut child = command
            .args(arguments)
            .env_clear()
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_DIR", self.repository())
            .env("GIT_OBJECT_DIRECTORY", objects)
            .env("GIT_INDEX_FILE", objects.join("index"))
            .current_dir(objects)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let mut input =
            BufWriter::with_capacity(64 << 10, child.stdin.take().expect("it is piped"));
        let fed = feed(&mut input).and_then(|()| input.flush());
        drop(input);
        let output = child.wait_with_output()?;
        if !output.status.success() {
            return Err(io::Error::other(format!(
                "`git {}` ended with {}",
                arguments[0], output.status
            )));
        }
        fed.map(|()| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}
