//! What the commands of one sandbox may use together. The limits stop a runaway, and are far above what a build needs.
//!
//! They are watched, not set: a limit on address space would break Java, Go and Node, and an
//! ordinary user often has no control group. The watch reads `/proc`, so macOS has only the disk's.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};

use crate::base::private::size_of;
use crate::base::process::family::children_in_proc;

/// What a sandbox is ended at.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    memory_bytes: u64,
    processes: usize,
    disk_bytes: u64,
}

pub(crate) const LIMITS: Limits = Limits {
    memory_bytes: 8 << 30,
    processes: 2048,
    disk_bytes: 16 << 30,
};
const THREADS: u64 = 16_384;
const INTERVAL: Duration = Duration::from_millis(100);

/// One of the limits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ResourceLimit {
    Memory,
    Processes,
    Disk,
}

impl Limits {
    pub(crate) fn in_words(&self, limit: ResourceLimit) -> String {
        match limit {
            ResourceLimit::Memory => format!("{} GiB of memory", self.memory_bytes >> 30),
            ResourceLimit::Processes => format!("{} processes", self.processes),
            ResourceLimit::Disk => format!("{} GiB of disk", self.disk_bytes >> 30),
        }
    }

    /// Ends when the sandbox with this process id passes a limit. `written` holds all the folders
    /// that it writes.
    pub(super) async fn passed_by(&self, sandbox: u32, written: &[PathBuf]) -> ResourceLimit {
        let mut least_used: Vec<_> = written.iter().map(|folder| used_bytes(folder)).collect();
        loop {
            tokio::time::sleep(INTERVAL).await;
            let processes = descendants(sandbox, self.processes);
            if processes.len() > self.processes {
                return ResourceLimit::Processes;
            }
            if memory_bytes(&processes) > self.memory_bytes {
                return ResourceLimit::Memory;
            }
            let mut growth = 0;
            for (folder, least) in written.iter().zip(&mut least_used) {
                let used = used_bytes(folder);
                *least = used.min(*least);
                growth = growth.max(used - *least);
            }
            // The folders are measured only once a whole disk has grown that much, since that is slow.
            let size = || written.iter().map(|folder| size_of(folder)).sum::<u64>();
            if growth > self.disk_bytes && size() > self.disk_bytes {
                return ResourceLimit::Disk;
            }
        }
    }
}

/// Stops a fork bomb that would outrun the periodic check. Call it only inside a new user
/// namespace, where the user's other programs do not count.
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

/// The folders in `/proc` of a process and all below it, parents first. The search ends once
/// there are more than `most`.
fn descendants(id: u32, most: usize) -> Vec<PathBuf> {
    let mut found = Vec::from_iter(Pid::from_raw(id as i32));
    let mut next = 0;
    while next < found.len() && found.len() <= most {
        found.extend(children_in_proc(found[next]));
        next += 1;
    }
    let folder = |process: &Pid| format!("/proc/{process}").into();
    found.iter().map(folder).collect()
}

/// The processes' own memory, and the files in the sandbox's `/dev/shm`, which lie in memory.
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
        let dev = innermost.join("root/dev");
        // Until the sandbox is set up, its processes still see this machine's own.
        if device_of(&dev) != device_of(Path::new("/dev")) {
            bytes += used_bytes(&dev);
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

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::base::process::Launch;

    const SMALL: Limits = Limits {
        memory_bytes: 24 << 20,
        processes: 8,
        disk_bytes: 2 << 20,
    };

    /// The limit that ends a script which never ends by itself.
    async fn limit_of(limits: Limits, script: &str) -> ResourceLimit {
        let folder = tempfile::tempdir().unwrap();
        let launch = Launch {
            program: "/bin/sh".into(),
            args: vec!["-c".into(), script.into()],
            env: [("PATH", "/usr/bin:/bin")].into_iter().collect(),
            folder: folder.path().into(),
        };
        let process = launch.spawn().unwrap();
        limits
            .passed_by(process.child.id().unwrap(), &[folder.path().into()])
            .await
    }

    #[tokio::test]
    async fn each_runaway_meets_its_own_limit() {
        for (script, limit) in [
            (
                "x=$(head -c 30000000 /dev/zero | tr '\\0' x); sleep 200; echo $x",
                ResourceLimit::Memory,
            ),
            (
                "for n in $(seq 9); do sleep 200 & done; wait",
                ResourceLimit::Processes,
            ),
            (
                "while sleep 0.1; do head -c 1000000 /dev/urandom >> file; done",
                ResourceLimit::Disk,
            ),
        ] {
            assert_eq!(limit_of(SMALL, script).await, limit, "{script}");
        }
    }

    #[tokio::test]
    #[ignore = "needs bubblewrap"]
    async fn files_in_the_sandboxs_shared_memory_count_as_memory() {
        let script = "exec bwrap --unshare-user --dev-bind / / --dev /dev \
                      sh -c 'head -c 30000000 /dev/zero > /dev/shm/file; sleep 200'";
        assert_eq!(limit_of(SMALL, script).await, ResourceLimit::Memory);
    }
}
