//! Ubuntu's AppArmor keeps a program from using a user namespace until it has a profile.

use std::path::Path;

use crate::workspace::real_path;

/// Holds `1` while the restriction is on.
pub(crate) const SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
/// What bubblewrap says when the restriction stops it, by the step that it had reached.
const SYMPTOMS: &[&str] = &["uid map", "RTM_NEWADDR", "RTM_NEWLINK", "namespace"];
const PROFILE_FILE: &str = "/etc/apparmor.d/yori-code-bwrap";

/// The command that lets `program` work, if the restriction explains its `complaint`.
pub(crate) fn remedy(switch: &Path, program: &Path, complaint: &str) -> Option<String> {
    let is_on = std::fs::read_to_string(switch).ok()?.trim() == "1";
    if !is_on || !SYMPTOMS.iter().any(|text| complaint.contains(text)) {
        return None;
    }
    // AppArmor knows a program by its path with no links.
    let profile = format!(
        "abi <abi/4.0>, profile yori-code-bwrap \"{}\" flags=(unconfined) {{ userns, }}",
        real_path(program).display()
    );
    Some(format!(
        "AppArmor keeps bubblewrap from using a user namespace; give it a profile with \
         `echo '{}' | sudo tee {PROFILE_FILE} && sudo apparmor_parser -r {PROFILE_FILE}`",
        profile.replace('\'', r"'\''")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remedy_names_the_real_program_and_comes_only_when_apparmor_is_the_cause() {
        let folder = tempfile::tempdir().unwrap();
        let [switch, link, real] = ["switch", "link", "bwrap"].map(|name| folder.path().join(name));
        std::fs::write(&real, "").unwrap();
        std::os::unix::fs::symlink(&real, &link).unwrap();
        let denied = "bwrap: setting up uid map: Permission denied";
        assert_eq!(remedy(&switch, &link, denied), None);
        std::fs::write(&switch, "0\n").unwrap();
        assert_eq!(remedy(&switch, &link, denied), None);

        std::fs::write(&switch, "1\n").unwrap();
        assert_eq!(remedy(&switch, &link, "bwrap: Unknown option"), None);
        let loopback = "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted";
        for complaint in [denied, loopback] {
            let remedy = remedy(&switch, &link, complaint).unwrap();
            assert!(remedy.contains("/bwrap\" flags=(unconfined) { userns, }' | sudo tee"));
            assert!(remedy.contains("sudo apparmor_parser -r /etc/apparmor.d/"));
        }
    }
}
