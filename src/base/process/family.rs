//! Finding the processes that a child has started. Linux tells in /proc. macOS has none, so its
//! `pgrep` and `lsof` are asked.

use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

const HAS_PROC: bool = cfg!(target_os = "linux");

/// Lists a process and its descendants, also those that left the process group. Each is stopped
/// before its children are read, so that it cannot fork.
pub(crate) fn stop_descendants(leader: Pid) -> Vec<Pid> {
    let mut found = vec![leader];
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        next += 1;
        let _ = kill_process(parent, Signal::STOP);
        if HAS_PROC {
            found.extend(children_in_proc(parent));
        } else {
            found.extend(children_by_pgrep(parent));
        }
    }
    found
}

/// The processes whose current folder is in `folder`.
pub(crate) fn working_in(folder: &Path) -> Vec<Pid> {
    if HAS_PROC {
        working_in_by_proc(folder)
    } else {
        working_in_by_lsof(folder)
    }
}

/// None on macOS.
pub(crate) fn children_in_proc(parent: Pid) -> Vec<Pid> {
    let mut found = Vec::new();
    let threads = std::fs::read_dir(format!("/proc/{}/task", parent.as_raw_nonzero()));
    for thread in threads.into_iter().flatten().flatten() {
        let children = std::fs::read_to_string(thread.path().join("children"));
        found.extend(parse_pids(&children.unwrap_or_default()));
    }
    found
}

fn working_in_by_proc(folder: &Path) -> Vec<Pid> {
    let mut found = Vec::new();
    for process in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Ok(current) = process.path().join("cwd").read_link()
            && current.starts_with(folder)
        {
            found.extend(parse_pids(&process.file_name().to_string_lossy()));
        }
    }
    found
}

fn children_by_pgrep(parent: Pid) -> Vec<Pid> {
    listed_by(Command::new("pgrep").args(["-P", &parent.as_raw_nonzero().to_string()]))
}

fn working_in_by_lsof(folder: &Path) -> Vec<Pid> {
    let mut lsof = Command::new("lsof");
    listed_by(lsof.args(["-t", "-a", "-d", "cwd", "+D"]).arg(folder))
}

/// The ids that one of the system's own programs prints.
fn listed_by(command: &mut Command) -> Vec<Pid> {
    command.env_clear().env("PATH", "/usr/bin:/usr/sbin");
    match command.stdin(Stdio::null()).output() {
        Ok(output) => parse_pids(&String::from_utf8_lossy(&output.stdout)),
        Err(_) => Vec::new(),
    }
}

fn parse_pids(text: &str) -> Vec<Pid> {
    text.split_whitespace()
        .filter_map(|word| Pid::from_raw(word.parse().ok()?))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    #[ignore = "needs pgrep and lsof"]
    fn a_child_is_found_without_proc() {
        let folder = tempfile::tempdir().unwrap();
        let inner = folder.path().canonicalize().unwrap().join("inner");
        std::fs::create_dir(&inner).unwrap();
        let mut parent = Command::new("/bin/sh")
            .args(["-c", "/bin/sh -c 'cd \"$0\"; echo $$; read line' \"$0\"; :"])
            .arg(&inner)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        let mut output = BufReader::new(parent.stdout.take().unwrap());
        output.read_line(&mut line).unwrap();
        let child = parse_pids(&line);

        assert_eq!(child.len(), 1);
        assert_eq!(children_by_pgrep(Pid::from_child(&parent)), child);
        assert_eq!(working_in_by_lsof(inner.parent().unwrap()), child);
        parent.wait().unwrap();
    }
}
