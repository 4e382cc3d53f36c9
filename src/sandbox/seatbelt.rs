//! A policy as a `sandbox-exec` profile.
//!
//! It has no mounts, so what would be substituted is hidden.

use std::ffi::OsString;

use super::{Access, Policy};
use crate::workspace::real_path;

const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm)
(allow signal (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write* (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"#;
const NETWORK: &str = r#"(allow system-socket)
(allow network* (local ip) (remote ip))
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
"#;

pub fn arguments(policy: &Policy) -> Vec<OsString> {
    let mut profile = format!("{BASE}{}", if policy.network { NETWORK } else { "" });
    let mut args = Vec::new();
    for (number, rule) in policy.rules.iter().enumerate() {
        let (path, verdicts): (_, &[&str]) = match rule {
            Access::Read(path) => (path, &["allow file-read*", "deny file-write*"]),
            Access::Write(path) => (path, &["allow file-read* file-write*"]),
            Access::HideFile(path) | Access::HideFolder(path) | Access::Substitute { path, .. } => {
                (path, &["deny file-read* file-write*"])
            }
            Access::Link { .. } | Access::Rebuild(_) => continue,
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
            if policy.network {
                profile.push_str(&format!("(allow network-outbound (subpath {place}))\n"));
            }
        }
    }
    args.extend(["-p".into(), profile.into(), "--".into()]);
    args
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
            network: false,
        });
        assert_eq!(args[..3], ["-DP0=/w\")", "-DP1=/w\")/.env", "-p"]);
        let profile = args[3].to_str().unwrap();
        assert!(profile.ends_with("(deny file-read* file-write* (subpath (param \"P1\")))\n"));
        assert!(!profile.contains("network") && !profile.contains("/w"));
    }
}
