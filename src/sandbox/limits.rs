//! What one command may use. The limits stop a runaway, and are far above what a build needs.
//!
//! They are watched, not set: a limit on address space would break Java, Go and Node, and an
//! ordinary user often has no control group. The watch reads `/proc`, so macOS has only the disk's.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const MEMORY_GIB: u64 = 8;
const PROCESSES: usize = 2048;
const THREADS: u64 = 16_384;
const DISK_GIB: u64 = 16;
const INTERVAL: Duration = Duration::from_millis(100);

/// The limits in words, for `explain`.
pub(crate) fn in_words() -> String {
    format!("{MEMORY_GIB} GiB of memory, {PROCESSES} processes, {DISK_GIB} GiB of disk")
}

/// Bounds a fork bomb between two looks. Call it only inside a new user namespace, where the
/// user's other programs do not count.
pub(super) fn cap_threads() {
    let limit = getrlimit(Resource::Nproc)
        .current
        .unwrap_or(THREADS)
        .min(THREADS);
    let _ = setrlimit(
        Resource::Nproc,
        Rlimit {
            current: Some(limit),
            maximum: Some(limit),
        },
    );
}

/// Ends when the sandbox with this process id passes a limit, and names that limit. `folder`
/// holds all that it writes to disk.
pub(crate) async fn passed(sandbox: u32, folder: &Path) -> String {
    let used_before = used_bytes(folder);
    loop {
        tokio::time::sleep(INTERVAL).await;
        let processes = descendants(sandbox);
        if processes.len() > PROCESSES {
            return format!("{PROCESSES} processes");
        }
        if memory_bytes(&processes) > MEMORY_GIB << 30 {
            return format!("{MEMORY_GIB} GiB of memory");
        }
        // The folder is measured only once its whole disk has grown that much, since that is slow.
        let growth = used_bytes(folder).saturating_sub(used_before);
        if growth > DISK_GIB << 30 && crate::base::private::size_of(folder) > DISK_GIB << 30 {
            return format!("{DISK_GIB} GiB of disk");
        }
    }
}

/// The folders in `/proc` of a process and all below it, parents first.
fn descendants(id: u32) -> Vec<PathBuf> {
    let folder = |id: &str| Path::new("/proc").join(id);
    let mut found = vec![folder(&id.to_string())];
    let mut next = 0;
    while next < found.len() && found.len() <= PROCESSES {
        for thread in found[next]
            .join("task")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
        {
            let children =
                std::fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            found.extend(children.split_whitespace().map(folder));
        }
        next += 1;
    }
    found
}

/// The processes' own memory, and the files in the sandbox's `/tmp` and `/dev`, which lie in memory.
fn memory_bytes(processes: &[PathBuf]) -> u64 {
    let mut bytes = 0;
    for process in processes {
        let status = std::fs::read_to_string(process.join("status")).unwrap_or_default();
        for line in status
            .lines()
            .filter(|line| line.starts_with("RssAnon:") || line.starts_with("RssShmem:"))
        {
            let kib = line
                .split_whitespace()
                .nth(1)
                .and_then(|number| number.parse::<u64>().ok());
            bytes += kib.unwrap_or(0) << 10;
        }
    }
    if let Some(innermost) = processes.last() {
        for folder in ["tmp", "dev"] {
            let inside = innermost.join("root").join(folder);
            // Until the sandbox is set up, its processes still see this machine's own folders.
            if device_of(&inside) != device_of(&Path::new("/").join(folder)) {
                bytes += used_bytes(&inside);
            }
        }
    }
    bytes
}

fn device_of(path: &Path) -> Option<u64> {
    path.metadata()
        .ok()
        .map(|metadata| std::os::unix::fs::MetadataExt::dev(&metadata))
}

/// How much of the path's file system is in use.
fn used_bytes(path: &Path) -> u64 {
    rustix::fs::statvfs(path).map_or(0, |system| {
        (system.f_blocks - system.f_bfree) * system.f_frsize
    })
}
