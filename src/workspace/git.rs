//! Read-only questions to git. Outside [`branch`], no call runs a program that the repository configures, and
//! none writes to the repository: only plumbing commands are used, with monitors, filters and fetching off.

mod branch;
mod change;
mod history;
mod index;
mod lfs;
mod refs;
mod snapshot;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::sync::Arc;

pub(crate) use self::branch::StoredFile;
pub(crate) use self::change::{Difference, Target};
pub(crate) use self::history::{Commit, Renames};
pub(crate) use self::lfs::is_lfs_pointer;
pub(crate) use self::refs::Refs;
use self::snapshot::SnapshotStore;
pub(crate) use self::snapshot::{Replacement, Snapshot};
use super::MAX_FILE_BYTES;
use super::tree::Kind;
use crate::base::process::Env;
use crate::types::Failure;

const SUBMODULE_MODE: &str = "160000";
/// An index of our own is one file, and has every path.
const OWN_INDEX: [&str; 4] = [
    "-c",
    "core.splitIndex=false",
    "-c",
    "core.sparseCheckout=false",
];

#[derive(Clone)]
pub(crate) struct Git {
    root: PathBuf,
    env: Arc<Env>,
    is_submodule: bool,
    /// Set if its index is a [`Snapshot`] of the working tree.
    snapshot: Option<Arc<SnapshotStore>>,
    /// A new file that takes the place of its index.
    index_file: Option<PathBuf>,
}

/// A file as a commit or the index holds it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Blob {
    pub kind: Kind,
    pub is_executable: bool,
    pub id: String,
}

impl Git {
    pub(crate) fn new(root: &Path, env: Arc<Env>) -> Git {
        Git {
            root: root.to_owned(),
            env,
            is_submodule: false,
            snapshot: None,
            index_file: None,
        }
    }

    fn with_index(&self, file: PathBuf) -> Git {
        Git {
            index_file: Some(file),
            ..self.clone()
        }
    }

    fn command(&self, args: &[&str]) -> Command {
        tracing::debug!(?args, root = ?self.root, "running git");
        // If there is no git, name one that cannot start, so that the system does not look further.
        let program = self.env.which("git");
        let mut command = Command::new(program.unwrap_or_else(|| "/dev/null/git".into()));
        command.env_clear().envs(self.env.iter());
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
        // Let git find the repository itself. A linked worktree's hook sets GIT_DIR, with which
        // git would take our folder for the top one.
        if super::repository_root(&self.root).is_some() {
            command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE");
        }
        if self.is_submodule {
            command.env_remove("GIT_INDEX_FILE");
        }
        if let Some(snapshot) = &self.snapshot {
            snapshot.apply_to(&mut command);
        }
        if let Some(file) = &self.index_file {
            command.env("GIT_INDEX_FILE", file).args(OWN_INDEX);
        }
        command
            .args(args)
            .current_dir(&self.root)
            .stdin(Stdio::null())
            .env("GIT_NO_LAZY_FETCH", "1")
            .env("GIT_ALLOW_PROTOCOL", "none");
        command
    }

    pub(super) fn run(&self, args: &[&str]) -> Result<Vec<u8>, Failure> {
        let ended = self.command(args).output().map_err(cannot_start)?;
        // Git also answers "no" by failing, but with another code than this one.
        let is_fatal = ended.status.code() == Some(128);
        match stdout_of(ended) {
            Err(failure) if is_fatal => Err(self.with_partial_clone_hint(failure)),
            result => result,
        }
    }

    /// A partial clone fetches old content when it is needed. We never let git fetch, since that
    /// runs programs that the repository configures.
    pub(crate) fn with_partial_clone_hint(&self, failure: Failure) -> Failure {
        const HINT: &str = "this is a partial clone, and yori-code never fetches. Get what it \
            lacks with `git fetch --refetch --no-filter`, or clone without `--filter`";
        let keys = r"^(remote\..*\.promisor|extensions\.partialclone)$";
        match output(self.command(&["config", "--get-regexp", keys])) {
            Ok(_) => failure.hint(HINT),
            Err(_) => failure,
        }
    }

    /// With no input there is nothing to do, and git is not started.
    fn run_with_input(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>, Failure> {
        if input.is_empty() {
            return Ok(Vec::new());
        }
        output(self.command_with_input(args, input)?)
    }

    fn command_with_input(&self, args: &[&str], input: &[u8]) -> Result<Command, Failure> {
        let mut file = tempfile::tempfile().map_err(cannot_start)?;
        file.write_all(input)
            .and_then(|()| file.rewind())
            .map_err(cannot_start)?;
        let mut command = self.command(args);
        command.stdin(file);
        Ok(command)
    }

    /// Gives git the records on its standard input, each ended by a NUL.
    fn run_on(
        &self,
        args: &[&str],
        records: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Vec<u8>, Failure> {
        let mut input = Vec::new();
        for record in records {
            input.extend(record.as_ref());
            input.push(0);
        }
        self.run_with_input(args, &input)
    }

    fn line(&self, args: &[&str]) -> Result<String, Failure> {
        self.run(args).map(trimmed)
    }

    /// The folder whose hooks the user's own git runs.
    pub(crate) fn hooks_folder(&self) -> Result<PathBuf, Failure> {
        // `command` overrides the setting, so take the value before that one.
        let values = self.line(&["config", "--path", "--get-all", "core.hooksPath"])?;
        let folder = match values.lines().nth_back(1) {
            Some(folder) => Path::new(&self.line(&["rev-parse", "--show-toplevel"])?).join(folder),
            None => Path::new(&self.line(&["rev-parse", "--git-common-dir"])?).join("hooks"),
        };
        Ok(self.root.join(folder))
    }

    pub(crate) fn configured_path(&self, key: &str) -> Option<PathBuf> {
        self.line(&["config", "--path", "--get", key])
            .ok()
            .map(PathBuf::from)
    }

    /// The files that git stores in another form than the working tree has, as git-crypt does.
    /// Git LFS only moves content, and a filter that writes nothing back only strips it.
    pub(crate) fn encrypted_files(&self) -> Result<Vec<PathBuf>, Failure> {
        let keys = r"^filter\..*\.(smudge|process)$";
        let smudges = self.run(&["config", "-z", "--get-regexp", keys]);
        let mut pathspecs = Vec::new();
        for setting in fields(&smudges.unwrap_or_default()) {
            let setting = String::from_utf8_lossy(setting);
            let (key, command) = setting.split_once('\n').unwrap_or_default();
            let name_and_key = key.trim_start_matches("filter.");
            let (name, _) = name_and_key.rsplit_once('.').unwrap_or_default();
            if name != "lfs" && !["", "cat"].contains(&command.trim()) {
                pathspecs.push(format!(":(attr:filter={name})"));
            }
        }
        if pathspecs.is_empty() {
            return Ok(Vec::new());
        }
        let mut args = vec![
            "--no-literal-pathspecs",
            "ls-files",
            "-z",
            "--cached",
            "--others",
            "--",
        ];
        args.extend(pathspecs.iter().map(String::as_str));
        let mut files = self.paths(&args)?;
        // What git stores just as it is on disk is not encrypted, whatever an attribute says.
        let index: HashMap<_, _> = self.index().unwrap_or_default().into_iter().collect();
        let mut blobs = self.blobs();
        files.retain(|path| {
            let stored = index
                .get(path)
                .and_then(|blob| blobs.read(&blob.id, MAX_FILE_BYTES).ok());
            let file = self.root.join(path);
            stored.is_none() || !file.is_file() || stored != std::fs::read(file).ok()
        });
        Ok(files)
    }

    /// The id of the commit that a revision names.
    pub(crate) fn commit(&self, revision: &str) -> Result<String, Failure> {
        const HINT: &str = "check the name, or fetch it with `git fetch`; \
                            in GitHub Actions, set `fetch-depth: 0`";
        let name = format!("{revision}^{{commit}}");
        let id = self.line(&[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &name,
        ]);
        id.or_else(|_| {
            // Outside a repository, fail with git's own words.
            self.run(&["rev-parse", "--git-dir"])?;
            Err(Failure::refused(format!("git knows no commit `{revision}` here")).hint(HINT))
        })
    }

    /// The ids of both ends of `A...B`: the merge base of the two, and B.
    pub(crate) fn since_fork(&self, start: &str, end: &str) -> Result<(String, String), Failure> {
        const HINT: &str = "fetch the whole history with `git fetch --unshallow`; \
                            in GitHub Actions, set `fetch-depth: 0`";
        // Git prints B, then A, and then each merge base after a `^`.
        let range = format!("{start}...{end}^{{commit}}");
        let ids = self.line(&["rev-parse", "--revs-only", "--end-of-options", &range]);
        // Git takes an empty A for HEAD, so an unset variable in `--diff "$BASE"` would review nothing.
        if !start.is_empty()
            && let [end, _, base, ..] = Vec::from_iter(ids.unwrap_or_default().lines())[..]
            && let Some(base) = base.strip_prefix('^')
        {
            return Ok((base.into(), end.into()));
        }
        // Name the revision that git does not know, if that is the cause.
        self.commit(start)?;
        self.commit(end)?;
        let message = format!("`{start}` and {end} have no merge base in this clone");
        Err(Failure::refused(message).hint(HINT))
    }

    /// The ids of both ends of `A..B`, or `None` for a single revision. As in git, an end that is
    /// left out is HEAD, and `A...B` starts at the merge base.
    pub(crate) fn range_ends(&self, text: &str) -> Result<Option<(String, String)>, Failure> {
        let Some((start, rest)) = text.split_once("..") else {
            return Ok(None);
        };
        let end = rest.strip_prefix('.').unwrap_or(rest);
        let [start, end] = [start, end].map(|name| if name.is_empty() { "HEAD" } else { name });
        if rest.starts_with('.') {
            return self.since_fork(start, end).map(Some);
        }
        Ok(Some((self.commit(start)?, self.commit(end)?)))
    }

    /// HEAD, or the empty tree before the first commit.
    pub(crate) fn head(&self) -> Result<String, Failure> {
        self.commit("HEAD").or_else(|_| self.empty_tree())
    }

    fn paths(&self, args: &[&str]) -> Result<Vec<PathBuf>, Failure> {
        let listing = self.run(args)?;
        Ok(fields(&listing).map(to_path).collect())
    }

    pub(crate) fn tracked(&self) -> Result<Vec<PathBuf>, Failure> {
        self.paths(&["ls-files", "-z"])
    }

    pub(crate) fn untracked(&self) -> Result<Vec<PathBuf>, Failure> {
        self.paths(&["ls-files", "-z", "--others", "--exclude-standard"])
    }

    pub(crate) fn index(&self) -> Result<Vec<(PathBuf, Blob)>, Failure> {
        let listing = self.run(&["ls-files", "-z", "--stage"])?;
        let mut files = Vec::new();
        for (words, path) in entries(&listing) {
            let [mode, id, "0"] = words[..] else {
                let message = format!("{} has an unresolved merge conflict", path.display());
                return Err(Failure::refused(message).hint("resolve it and stage the result"));
            };
            files.push((path, blob(mode, id)));
        }
        Ok(files)
    }

    pub(crate) fn tree(&self, commit: &str) -> Result<Vec<(PathBuf, Blob)>, Failure> {
        let listing = self.run(&["ls-tree", "-r", "-z", commit])?;
        let mut files = Vec::new();
        for (words, path) in entries(&listing) {
            if let [mode, _, id] = words[..] {
                files.push((path, blob(mode, id)));
            }
        }
        Ok(files)
    }

    pub(crate) fn blobs(&self) -> BlobReader {
        BlobReader {
            command: self.command(&["cat-file", "--batch"]).into(),
            running: None,
        }
    }
}

/// One `git cat-file` that serves many reads. It starts at the first.
#[derive(Debug)]
pub(crate) struct BlobReader {
    command: Box<Command>,
    running: Option<(Child, BufReader<ChildStdout>)>,
}

impl BlobReader {
    /// At most `limit` bytes of the blob.
    pub(crate) fn read(&mut self, id: &str, limit: u64) -> io::Result<Vec<u8>> {
        let (child, replies) = match &mut self.running {
            Some(running) => running,
            none => {
                let piped = self.command.stdin(Stdio::piped()).stdout(Stdio::piped());
                let mut child = piped.stderr(Stdio::null()).spawn()?;
                let replies = BufReader::new(child.stdout.take().expect("stdout is piped"));
                none.insert((child, replies))
            }
        };
        writeln!(child.stdin.as_mut().expect("stdin is piped"), "{id}")?;
        let mut header = String::new();
        replies.read_line(&mut header)?;
        let size = header.split_whitespace().nth(2);
        let Some(Ok(size)) = size.map(str::parse::<u64>) else {
            return Err(io::Error::other(format!(
                "git does not have the object {id}"
            )));
        };
        let mut bytes = Vec::new();
        replies.take(size.min(limit)).read_to_end(&mut bytes)?;
        // Skip the rest of the blob and its closing newline, to reach the next reply.
        let mut rest = replies.take(size + 1 - bytes.len() as u64);
        io::copy(&mut rest, &mut io::sink())?;
        Ok(bytes)
    }
}

impl Drop for BlobReader {
    fn drop(&mut self) {
        if let Some((child, _)) = &mut self.running {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

fn output(mut command: Command) -> Result<Vec<u8>, Failure> {
    stdout_of(command.output().map_err(cannot_start)?)
}

fn stdout_of(output: Output) -> Result<Vec<u8>, Failure> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let words = trimmed(output.stderr);
    Err(Failure::refused(format!("git failed: {words}")))
}

fn trimmed(output: Vec<u8>) -> String {
    String::from_utf8_lossy(&output).trim().into()
}

fn cannot_start(error: io::Error) -> Failure {
    let message = match error.kind() {
        io::ErrorKind::NotADirectory => {
            "cannot start git: it is not on PATH, outside the workspace".into()
        }
        _ => format!("cannot start git: {error}"),
    };
    Failure::refused(message).hint("install git")
}

fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

fn fields(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing
        .split(|byte| *byte == 0)
        .filter(|field| !field.is_empty())
}

/// Splits each record of a listing into the words before its tab and the path after it.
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
    OsStr::from_bytes(bytes).into()
}

fn blob(mode: &str, id: &str) -> Blob {
    let kind = match mode {
        "120000" => Kind::Link,
        SUBMODULE_MODE => Kind::Submodule,
        _ => Kind::File,
    };
    Blob {
        kind,
        is_executable: mode == "100755",
        id: id.to_owned(),
    }
}
