//! The profiles in `~/.aws/config` and `~/.aws/credentials`.

use std::collections::BTreeMap;

use super::cloud::read_optional;
use super::ini;
use crate::base::process::Env;
use crate::types::Failure;

pub(super) type AwsProfile = BTreeMap<String, String>;

#[derive(Default)]
pub(super) struct AwsProfiles(BTreeMap<String, AwsProfile>);

impl AwsProfiles {
    pub(super) fn read(env: &Env) -> Result<AwsProfiles, Failure> {
        let mut profiles = AwsProfiles::default();
        // The second file wins, and has no `profile` before its names.
        for (variable, default, prefix) in [
            ("AWS_CONFIG_FILE", "~/.aws/config", "profile "),
            ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", ""),
        ] {
            let path = env.expand_home(env.get(variable).unwrap_or(default));
            // With no home folder, the `~` would name a folder of the workspace.
            if !path.starts_with('~')
                && let Some(text) = read_optional(path.as_ref())?
            {
                profiles.add(&text, prefix);
            }
        }
        Ok(profiles)
    }

    fn add(&mut self, text: &str, prefix: &str) {
        for (heading, settings) in ini::sections(text) {
            let name = match heading {
                "default" => Some("default"),
                heading => heading.strip_prefix(prefix),
            };
            if let Some(name) = name {
                let name = name.trim().trim_matches(['"', '\'']);
                self.0.entry(name.into()).or_default().extend(settings);
            }
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&AwsProfile> {
        self.0.get(name)
    }

    pub(super) fn region(&self, env: &Env) -> Option<String> {
        let given = env.get("AWS_REGION").or(env.get("AWS_DEFAULT_REGION"));
        let in_profile = || self.get(named_profile(env))?.get("region").cloned();
        given.map(String::from).or_else(in_profile)
    }
}

pub(super) fn named_profile(env: &Env) -> &str {
    let named = env.get("AWS_PROFILE").or(env.get("AWS_DEFAULT_PROFILE"));
    named.unwrap_or("default")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_files_are_read_as_people_write_them() {
        let mut profiles = AwsProfiles::default();
        let config = "# mine\r\n[default]\r\n  Region=eu-west-1\r\n[profile \"a b\"] ; work\n\
            s3 =\n  region = nested\nrole_arn: arn:a=b\n[sso-session default]\nregion = other\n";
        profiles.add(config, "profile ");
        profiles.add("[a b]\naws_session_token = abc==\n; region = no\n", "");
        assert_eq!(profiles.region(&Env::default()).unwrap(), "eu-west-1");
        assert_eq!(
            format!("{:?}", profiles.get("a b").unwrap()),
            r#"{"aws_session_token": "abc==", "role_arn": "arn:a=b"}"#
        );
    }
}
