//! A policy as a `sandbox-exec` profile.
//!
//! It has no mounts, so what would be substituted is hidden.

use std::ffi::OsString;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use super::{Access, Policy, Reach};
use crate::workspace::real_path;

/// The kernel's values are allowed by name, since `kern.procargs2` holds the environment of any
/// process of the user's.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata ipc-posix-sem ipc-posix-shm)
(allow signal (target same-sandbox))
(deny process-info*)
(allow process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.")
  (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax" "kern.boottime" "kern.hostname" "kern.maxfiles" "kern.maxfilesperproc"
    "kern.maxproc" "kern.ngroups" "kern.secure_kernel" "kern.usrstack64" "kern.version"
    "sysctl.proc_cputype" "sysctl.proc_translated" "vm.loadavg"))
(allow system-socket (socket-domain AF_UNIX))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.bsd.dirhelper"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write* (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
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

pub(crate) fn arguments(policy: &Policy) -> Vec<OsString> {
    let mut profile = BASE.to_owned();
    match &policy.network {
        Reach::Nothing => {}
        Reach::LocalPorts(ports) => {
            profile.push_str(PROXIED);
            for port in ports {
                profile.push_str(&format!(
                    "(allow network-outbound (remote tcp \"localhost:{port}\"))\n"
                ));
            }
        }
        Reach::Everything => profile.push_str(NETWORK),
    }
    let mut args = Vec::new();
    for (number, rule) in policy.rules.iter().enumerate() {
        let (path, verdicts): (_, &[&str]) = match rule {
            Access::Read(path) if is_socket(path) => (path, &["allow network-outbound"]),
            Access::Read(path) => (path, &["allow file-read*", "deny file-write*"]),
            Access::Write(path) => (
                path,
                &[
                    "allow file-read* file-write*",
                    "allow network-bind network-outbound",
                ],
            ),
            Access::HideFile(path) | Access::HideFolder(path) | Access::Substitute { path, .. } => {
                (
                    path,
                    &["deny network-outbound", "deny file-read* file-write*"],
                )
            }
            Access::Link { .. } | Access::Rebuild(_) | Access::Overlay { .. } => continue,
        };
        // Paths go in as parameters, so that none can end a string in the profile.
        let mut parameter = OsString::from(format!("-DP{number}="));
        parameter.push(real_path(path));
        args.push(parameter);
        let place = format!("(param \"P{number}\")");
        for verdict in verdicts {
            profile.push_str(&format!("({verdict} (subpath {place}))\n"));
        }
        if let Access::Write(_) = rule {
            // Like a mount point, the folder itself cannot be renamed.
            profile.push_str(&format!("(deny file-write-unlink (literal {place}))\n"));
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
        let args = arguments(&Policy {
            rules,
            network: Reach::Nothing,
        });
        assert_eq!(args[..3], ["-DP0=/w\")", "-DP1=/w\")/.env", "-p"]);
        let profile = args[3].to_str().unwrap();
        assert!(profile.ends_with("(deny file-read* file-write* (subpath (param \"P1\")))\n"));
        assert!(!profile.contains("remote ip") && !profile.contains("/w"));
    }

    #[test]
    fn behind_a_proxy_only_its_port_is_granted() {
        let args = arguments(&Policy {
            rules: Vec::new(),
            network: Reach::LocalPorts(vec![8123]),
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
        let args = arguments(&Policy {
            rules: vec![Access::Read(folder.path().into()), Access::Read(socket)],
            network: Reach::Nothing,
        });
        let profile = args[3].to_str().unwrap();
        assert_eq!(
            network_lines(profile),
            ["(allow network-outbound (subpath (param \"P1\")))"]
        );
        assert_eq!(profile.matches("sysctl-read").count(), 1);
        assert!(
            profile.contains("(allow sysctl-read (sysctl-name") && !profile.contains("kern.proc")
        );
        assert_eq!(profile.matches('(').count(), profile.matches(')').count());
    }
}
