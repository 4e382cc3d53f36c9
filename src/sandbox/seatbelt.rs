//! A policy as a `sandbox-exec` profile.
//!
//! It has no mounts, so what would be substituted is hidden.

use std::ffi::OsString;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use super::{Access, NetworkReach, SandboxPolicy};
use crate::workspace::real_path;

/// - Only folders and links can be found outside the shown paths. Tools look for their settings in
///   every parent folder, and stop at a file that they can find but not open.
/// - The kernel's values are allowed by name, since `kern.procargs2` holds the environment of any
///   process of the user's.
/// - The two `fcntl` commands change a file through a descriptor that is open only for reading, and
///   `(deny default)` does not cover them.
/// - `xcrun`'s cache says which program each of Xcode's tools is, also outside the sandbox. So it is
///   only read, and a variable gives commands one of their own.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork ipc-posix-sem ipc-posix-shm)
(allow file-read-metadata (vnode-type DIRECTORY) (vnode-type SYMLINK) (subpath "/dev"))
(deny system-fcntl (fcntl-command 80 110))
(allow signal (target same-sandbox))
(deny process-info*)
(allow process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.")
  (sysctl-name-prefix "kern.os") (sysctl-name-prefix "kern.proc.pid.")
  (sysctl-name-prefix "kern.proc.pgrp.") (sysctl-name-prefix "net.routetable.")
  (sysctl-name "kern.argmax" "kern.boottime" "kern.hostname" "kern.maxfiles" "kern.maxfilesperproc"
    "kern.maxproc" "kern.ngroups" "kern.secure_kernel" "kern.usrstack64" "kern.version"
    "sysctl.proc_cputype" "sysctl.proc_translated" "vm.loadavg"))
(allow system-socket (socket-domain AF_UNIX))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.PowerManagement.control")
  (global-name "com.apple.cfprefsd.daemon") (global-name "com.apple.cfprefsd.agent"))
(allow user-preference-read (preference-domain "kCFPreferencesAnyApplication"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-read-metadata (regex #"^/private/var/folders/[^/]+/[^/]+/T/xcrun_db"))
(allow file-read* file-write* (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx")
  (require-all (regex #"^/dev/ttys[0-9]+") (extension "com.apple.sandbox.pty")))
"#;
const NETWORK: &str = r#"(allow system-socket)
(allow network* (local ip) (remote ip))
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
"#;

/// Names are not looked up, since a lookup carries data out. Certificates still have to be checked.
const PROXIED: &str = r#"(allow system-socket (socket-domain AF_INET) (socket-domain AF_INET6))
(allow mach-lookup (global-name "com.apple.trustd.agent"))
"#;

const LOOPBACK: &str = r#"(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"#;

pub(crate) fn arguments(policy: &SandboxPolicy) -> Vec<OsString> {
    let mut profile = BASE.to_owned();
    match &policy.network {
        NetworkReach::Nothing => {}
        NetworkReach::LocalPorts(ports) => {
            profile.push_str(PROXIED);
            for port in ports {
                profile.push_str(&format!(
                    "(allow network-outbound (remote tcp \"localhost:{port}\"))\n"
                ));
            }
        }
        NetworkReach::Loopback => profile.extend([PROXIED, LOOPBACK]),
        NetworkReach::Everything => profile.push_str(NETWORK),
    }
    let mut args = Vec::new();
    for (number, rule) in policy.rules.iter().enumerate() {
        // A rule for one operation wins over any for `file-read*`, so metadata is named each time.
        let (path, verdicts): (_, &[&str]) = match rule {
            Access::Read(path) if is_socket(path) => {
                (path, &["allow file-read-metadata network-outbound"])
            }
            Access::Read(path) => (
                path,
                &["allow file-read* file-read-metadata", "deny file-write*"],
            ),
            Access::Write(path) => (
                path,
                &[
                    "allow file-read* file-read-metadata file-write*",
                    "allow network-bind network-outbound",
                ],
            ),
            Access::HideFile(path) | Access::HideFolder(path) | Access::Substitute { path, .. } => {
                (
                    path,
                    &["deny network-outbound", "deny file-read* file-write*"],
                )
            }
            Access::Overlay { .. } => continue,
        };
        // Paths go in as parameters, so that none can end a string in the profile.
        let mut parameter = OsString::from(format!("-DP{number}="));
        parameter.push(real_path(path));
        args.push(parameter);
        let place = format!("(param \"P{number}\")");
        for verdict in verdicts {
            profile.push_str(&format!("({verdict} (subpath {place}))\n"));
        }
        match rule {
            Access::Read(_) => {}
            // Like a mount point, the folder itself cannot be renamed.
            Access::Write(_) => {
                profile.push_str(&format!("(deny file-write-unlink (literal {place}))\n"));
            }
            // Its folders stay, since a shown path may lie below them.
            _ => profile.push_str(&format!(
                "(deny file-read-metadata (require-all (subpath {place}) (vnode-type REGULAR-FILE)))\n"
            )),
        }
    }
    args.extend(["-p".into(), profile.into(), "--".into()]);
    args
}

fn is_socket(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|found| found.file_type().is_socket())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_follows_the_folder_that_it_is_in_and_paths_stay_out_of_the_profile() {
        let rules = vec![
            Access::Write("/w\")".into()),
            Access::HideFile("/w\")/.env".into()),
        ];
        let args = arguments(&SandboxPolicy {
            rules,
            ..SandboxPolicy::default()
        });
        assert_eq!(args[..3], ["-DP0=/w\")", "-DP1=/w\")/.env", "-p"]);
        let profile = args[3].to_str().unwrap();
        assert!(profile.ends_with(
            "(deny file-read* file-write* (subpath (param \"P1\")))\n\
             (deny file-read-metadata (require-all (subpath (param \"P1\")) (vnode-type REGULAR-FILE)))\n"
        ));
        assert!(!profile.contains("remote ip") && !profile.contains("/w"));
    }

    #[test]
    fn behind_a_proxy_only_its_port_is_granted() {
        let args = arguments(&SandboxPolicy {
            network: NetworkReach::LocalPorts(vec![8123]),
            ..SandboxPolicy::default()
        });
        let profile = args[1].to_str().unwrap();
        assert_eq!(
            network_lines(profile),
            ["(allow network-outbound (remote tcp \"localhost:8123\"))"]
        );
    }

    fn network_lines(profile: &str) -> Vec<&str> {
        profile
            .lines()
            .filter(|line| line.contains("network"))
            .collect()
    }

    #[test]
    fn a_socket_is_granted_by_its_path_and_no_other_process_can_be_read() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("gate.sock");
        let _listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
        let args = arguments(&SandboxPolicy {
            rules: vec![Access::Read(folder.path().into()), Access::Read(socket)],
            ..SandboxPolicy::default()
        });
        let profile = args[3].to_str().unwrap();
        assert_eq!(
            network_lines(profile),
            ["(allow file-read-metadata network-outbound (subpath (param \"P1\")))"]
        );
        assert_eq!(profile.matches("sysctl-read").count(), 1);
        assert!(
            profile.contains("(allow sysctl-read (sysctl-name")
                && !profile.contains("kern.procargs")
        );
        assert_eq!(profile.matches('(').count(), profile.matches(')').count());
    }
}
