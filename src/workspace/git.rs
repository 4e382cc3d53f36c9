//! Read-only questions to git. No call runs a program that the repository configures, and
//! none writes: only plumbing commands are used, with monitors, filters and fetching off.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use super::tree::Kind;
use crate::types::Failure;

#[derive(Clone, Debug)]
pub struct Git {
    root: PathBuf,
    is_submodule: bool,
}

/// A file as a commit or the index holds it.
#[derive(Clone, Debug)]
pub struct Blob {
    pub kind: Kind,
    pub id: String,
}

/// A path that may differ between a base and the index or the working tree.
pub struct Difference {
    pub path: PathBuf,
    pub old: Option<Blob>,
    pub deleted: bool,
    pub submodule: bool,
}

impl Git {
    pub fn new(root: &Path) -> Git {
        Git {
            root: root.to_owned(),
            is_submodule: false,
        }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.args([
            "--no-pager",
            "--no-replace-objects",
            "--no-optional-locks",
            "--literal-pathspecs",
        ]);
        command.args([
            "-c",
            "core.fsmonitor=false",
            "-c",
            "core.hooksPath=/dev/null",
        ]);
        command
            .args(args)
            .current_dir(&self.root)
            .stdin(Stdio::null());
        // A linked worktree's hook has GIT_DIR, with which git would take our folder for the top one.
        if super::repository_root(&self.root).is_some() {
            command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE");
        }
        if self.is_submodule {
            command.env_remove("GIT_INDEX_FILE");
        }
        command
            .env("GIT_NO_LAZY_FETCH", "1")
            .env("GIT_ALLOW_PROTOCOL", "none");
        command
    }

    fn run(&self, args: &[&str]) -> Result<Vec<u8>, Failure> {
        output(self.command(args))
    }

    fn line(&self, args: &[&str]) -> Result<String, Failure> {
        Ok(String::from_utf8_lossy(&self.run(args)?).trim().to_owned())
    }

    pub fn commit(&self, revision: &str) -> Result<String, Failure> {
        self.run(&["rev-parse", "--git-dir"])?;
        let name = format!("{revision}^{{commit}}");
        self.line(&["rev-parse", "--verify", "--quiet", "--end-of-options", &name]).map_err(|_| {
            Failure::refused(format!("git knows no commit `{revision}` here"))
                .hint("check the name, or fetch it with `git fetch`; in GitHub Actions, set `fetch-depth: 0`")
        })
    }

    pub fn merge_base(&self, revision: &str) -> Result<String, Failure> {
        self.line(&["merge-base", &self.commit(revision)?, "HEAD"]).map_err(|_| {
            Failure::refused(format!("`{revision}` and HEAD have no merge base in this clone")).hint(
                "fetch the whole history with `git fetch --unshallow`; in GitHub Actions, set `fetch-depth: 0`",
            )
        })
    }

    /// HEAD, or the empty tree before the first commit.
    pub fn head(&self) -> Result<String, Failure> {
        self.commit("HEAD")
            .or_else(|_| self.line(&["hash-object", "-t", "tree", "--stdin"]))
    }

    pub fn tracked(&self) -> Result<Vec<PathBuf>, Failure> {
        Ok(fields(&self.run(&["ls-files", "-z"])?)
            .map(to_path)
            .collect())
    }

    pub fn untracked(&self) -> Result<Vec<PathBuf>, Failure> {
        Ok(
            fields(&self.run(&["ls-files", "-z", "--others", "--exclude-standard"])?)
                .map(to_path)
                .collect(),
        )
    }

    pub fn index(&self) -> Result<Vec<(PathBuf, Blob)>, Failure> {
        let listing = self.run(&["ls-files", "-z", "--stage"])?;
        let entry = |(words, path): (Vec<&str>, PathBuf)| match words[..] {
            [mode, id, "0"] => Ok((path, blob(mode, id))),
            _ => Err(Failure::refused(format!(
                "{} has an unresolved merge conflict",
                path.display()
            ))
            .hint("resolve it and stage the result")),
        };
        entries(&listing).map(entry).collect()
    }

    pub fn tree(&self, commit: &str) -> Result<Vec<(PathBuf, Blob)>, Failure> {
        let listing = self.run(&["ls-tree", "-r", "-z", commit])?;
        let entry =
            |(words, path): (Vec<&str>, PathBuf)| Some((path, blob(words.first()?, words.get(2)?)));
        Ok(entries(&listing).filter_map(entry).collect())
    }

    /// Renames stay a deletion and an addition, so that moving a file cannot exempt it.
    pub fn differences(&self, base: &str, staged: bool) -> Result<Vec<Difference>, Failure> {
        let mut args = vec![
            "diff-index",
            "--raw",
            "-z",
            "--no-renames",
            "--relative",
            "--ignore-submodules=dirty",
        ];
        args.extend(staged.then_some("--cached"));
        args.extend([base, "--"]);
        let mut command = self.command(&args);
        self.switch_filters_off(&mut command);
        let listing = output(command)?;
        let fields: Vec<_> = fields(&listing).collect();
        let difference = |pair: &[&[u8]]| {
            let words: Vec<_> = str::from_utf8(pair[0])
                .ok()?
                .trim_start_matches(':')
                .split(' ')
                .collect();
            let [old_mode, new_mode, old_id, _, status] = words[..] else {
                return None;
            };
            Some(Difference {
                path: to_path(pair[1]),
                old: (old_mode != "000000").then(|| blob(old_mode, old_id)),
                deleted: status == "D",
                submodule: new_mode == "160000",
            })
        };
        Ok(fields.chunks_exact(2).filter_map(difference).collect())
    }

    /// Submodules with edits that are not committed. Git could tell, but would run their filters.
    pub fn edited_submodules(&self) -> Result<Vec<PathBuf>, Failure> {
        let is_edited = |path: &PathBuf| {
            let inner = Git {
                root: self.root.join(path),
                is_submodule: true,
            };
            inner.root.join(".git").exists()
                && !inner
                    .head()
                    .and_then(|head| inner.differences(&head, false))
                    .is_ok_and(|edits| edits.is_empty())
        };
        let listing = self.run(&["ls-files", "-z", "--stage"])?;
        Ok(entries(&listing)
            .filter(|(words, _)| words.first() == Some(&"160000"))
            .map(|(_, path)| path)
            .filter(is_edited)
            .collect())
    }

    /// Git runs a file's clean filter whenever timestamps cannot tell if it changed.
    fn switch_filters_off(&self, command: &mut Command) {
        let keys = self
            .run(&["config", "-z", "--name-only", "--get-regexp", r"^filter\."])
            .unwrap_or_default();
        for (number, key) in fields(&keys).enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{number}"), to_path(key));
            command.env(format!("GIT_CONFIG_VALUE_{number}"), "");
            command.env("GIT_CONFIG_COUNT", (number + 1).to_string());
        }
    }

    pub fn blobs(&self) -> Result<Blobs, Failure> {
        let mut command = self.command(&["cat-file", "--batch"]);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command.spawn().map_err(cannot_start)?;
        let replies = BufReader::new(child.stdout.take().expect("stdout is piped"));
        Ok(Blobs { child, replies })
    }
}

/// One `git cat-file` that serves many reads.
#[derive(Debug)]
pub struct Blobs {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Blobs {
    /// At most `limit` bytes of the blob.
    pub fn read(&mut self, id: &str, limit: u64) -> io::Result<Vec<u8>> {
        writeln!(self.child.stdin.as_mut().expect("stdin is piped"), "{id}")?;
        let mut header = String::new();
        self.replies.read_line(&mut header)?;
        let size = header
            .split_whitespace()
            .nth(2)
            .and_then(|size| size.parse::<u64>().ok());
        let size =
            size.ok_or_else(|| io::Error::other(format!("git does not have the object {id}")))?;
        let mut bytes = Vec::new();
        self.replies
            .by_ref()
            .take(size.min(limit))
            .read_to_end(&mut bytes)?;
        io::copy(
            &mut self.replies.by_ref().take(size + 1 - bytes.len() as u64),
            &mut io::sink(),
        )?;
        Ok(bytes)
    }
}

impl Drop for Blobs {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn output(mut command: Command) -> Result<Vec<u8>, Failure> {
    let output = command.output().map_err(cannot_start)?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(Failure::refused(format!(
        "git failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    )))
}

fn cannot_start(error: io::Error) -> Failure {
    Failure::refused(format!("cannot start git: {error}")).hint("install git")
}

fn fields(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing
        .split(|byte| *byte == 0)
        .filter(|field| !field.is_empty())
}

fn entries(listing: &[u8]) -> impl Iterator<Item = (Vec<&str>, PathBuf)> {
    fields(listing).filter_map(|entry| {
        let tab = entry.iter().position(|byte| *byte == b'\t')?;
        Some((
            str::from_utf8(&entry[..tab]).ok()?.split(' ').collect(),
            to_path(&entry[tab + 1..]),
        ))
    })
}

fn to_path(bytes: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

fn blob(mode: &str, id: &str) -> Blob {
    let kind = match mode {
        "120000" => Kind::Link,
        "160000" => Kind::Submodule,
        _ => Kind::File,
    };
    Blob {
        kind,
        id: id.to_owned(),
    }
}
