//! Ending the processes of a sandbox, from the process that started them.

use std::io;

use rustix::process::{Pid, Signal, WaitOptions, getpid, getppid, kill_process, test_kill_process};

use super::ON_MACOS;
use crate::base::process::family::{children_in_proc, stop_descendants};

const MACOS_LAST_PID: i32 = 99_999;

/// All the processes that this one starts, and that those start in turn.
pub(super) enum Family {
    /// This is process 1 of a namespace, with which the kernel ends all the others.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    Namespace,
    /// Orphans become children of this process, so its descendants are the whole family.
    Descendants,
    /// macOS hands orphans to launchd. But its sandbox lets signals reach only what is inside.
    Signalable,
}

impl Family {
    /// Call it before anything is started.
    pub(super) fn adopt() -> io::Result<Family> {
        if ON_MACOS {
            // `end` signals every process that it can, so this must be sure.
            let is_walled = getppid().is_some_and(|parent| test_kill_process(parent).is_err());
            if !is_walled {
                return Err(io::Error::other("signals can leave the sandbox"));
            }
            return Ok(Family::Signalable);
        }
        #[cfg(target_os = "linux")]
        {
            use rustix::process::{DumpableBehavior, set_child_subreaper, set_dumpable_behavior};

            if getpid().is_init() {
                // No command can signal process 1. Now none can trace it or take its socket either.
                set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
                super::limits::cap_threads();
                return Ok(Family::Namespace);
            }
            set_child_subreaper(Some(getpid()))?;
        }
        Ok(Family::Descendants)
    }

    pub(super) fn end(&self) {
        match self {
            Family::Namespace => {}
            Family::Descendants => loop {
                kill_descendants(&[]);
                if rustix::process::wait(WaitOptions::empty()).is_err() {
                    break;
                }
                while let Ok(Some(_)) = rustix::process::wait(WaitOptions::NOHANG) {}
            },
            Family::Signalable => {
                // All are stopped first, so that none can start a process with an id that was passed.
                for signal in [Signal::STOP, Signal::KILL] {
                    for process in (2..=MACOS_LAST_PID).filter_map(Pid::from_raw) {
                        if process != getpid() {
                            let _ = kill_process(process, signal);
                        }
                    }
                }
            }
        }
    }
}

/// Kills each child of this process that is not `spared`, with all below it.
pub(super) fn kill_descendants(spared: &[Pid]) {
    let mut stopped = Vec::new();
    // A process that ends meanwhile leaves new children to this one, hence the repeated look.
    loop {
        let mut new = children_in_proc(getpid());
        new.retain(|child| !spared.contains(child) && !stopped.contains(child));
        if new.is_empty() {
            break;
        }
        stopped.extend(new.into_iter().flat_map(stop_descendants));
    }
    for process in stopped {
        let _ = kill_process(process, Signal::KILL);
    }
}

/// Collects every child that has ended, orphans included, and gives the status of `wanted`.
pub(super) fn reap(wanted: Option<Pid>) -> Option<i32> {
    let mut found = None;
    while let Ok(Some((child, status))) = rustix::process::wait(WaitOptions::NOHANG) {
        if Some(child) == wanted {
            found = Some(status.as_raw());
        }
    }
    found
}
