//! The login that a cloud's own SDK would find on this machine.

use std::fmt;
use std::path::Path;

use reqwest::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::aws::AwsSource;
use super::aws_profile::AwsProfiles;
use super::azure::{self, Application};
use super::google::{self, CredentialsFile};
use super::token_request::TokenRequest;
use super::{Key, KeyCommand};
use crate::base::file::read_text_if_present;
use crate::base::process::Env;
use crate::types::Failure;

/// A cloud whose usual login can stand in for a key.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cloud {
    #[strum(to_string = "AWS")]
    Aws,
    #[strum(to_string = "Google Cloud")]
    Google,
    Azure,
}

impl Cloud {
    /// Looks for a login in variables, files and programs. Nothing is run and nothing is sent.
    pub(crate) fn find_login(self, env: &Env) -> Result<Option<CloudLogin>, Failure> {
        let sources = match self {
            Cloud::Aws => AwsSource::find(env)?,
            Cloud::Google => google::sources(env)?,
            Cloud::Azure => azure::sources(env),
        };
        if sources.is_empty() {
            return Ok(None);
        }
        Ok(Some(CloudLogin {
            cloud: self,
            sources,
            env: env.clone(),
        }))
    }

    /// The part of an address that the cloud's own files give: AWS's region, or Google's project.
    pub(crate) fn address_part(self, env: &Env) -> Result<Option<String>, Failure> {
        match self {
            Cloud::Aws => Ok(AwsProfiles::read(env)?.region(env)),
            Cloud::Google => google::project(env),
            Cloud::Azure => Ok(None),
        }
    }

    pub(crate) fn how_to_log_in(self) -> &'static str {
        match self {
            Cloud::Aws => "run `aws configure` or `aws sso login`",
            Cloud::Google => "run `gcloud auth application-default login`",
            Cloud::Azure => "run `az login`",
        }
    }
}

/// One place from which a cloud's key can come.
#[derive(strum::Display)]
pub(super) enum CloudSource {
    #[strum(transparent)]
    Aws(AwsSource),
    #[strum(transparent)]
    Google(CredentialsFile),
    #[strum(to_string = "AZURE_CLIENT_ID")]
    Azure(Application),
    /// The service that gives a machine of Google's or Azure's a token of its own.
    #[strum(to_string = "{identity}")]
    Machine {
        identity: &'static str,
        url: String,
        header: (&'static str, String),
    },
    /// The cloud's own program, which prints a token.
    #[strum(transparent)]
    Program(KeyCommand),
}

impl CloudSource {
    async fn key(&self, env: &Env) -> Result<Key, Failure> {
        let token = match self {
            CloudSource::Aws(source) => return source.key(env).await.map(Key::Aws),
            CloudSource::Program(command) => return command.token().await,
            CloudSource::Google(file) => file.token().await,
            CloudSource::Azure(application) => application.token().await,
            CloudSource::Machine { url, header, .. } => {
                let get = TokenRequest::new(Method::GET, url, &[(header.0, &header.1)])?;
                get.field("access_token").await
            }
        };
        token.map(Key::Token)
    }
}

pub(crate) struct CloudLogin {
    cloud: Cloud,
    /// Never empty. The first that gives a key is used.
    sources: Vec<CloudSource>,
    env: Env,
}

impl CloudLogin {
    /// The headers that go with its key.
    pub(crate) fn headers(&self) -> Result<Vec<(String, String)>, Failure> {
        match self.cloud {
            Cloud::Google => google::quota_header(&self.env),
            Cloud::Aws | Cloud::Azure => Ok(Vec::new()),
        }
    }

    pub(super) async fn key(&self) -> Result<Key, Failure> {
        let mut faults = Vec::new();
        for source in &self.sources {
            match source.key(&self.env).await {
                Ok(key) if key.fits_in_a_header() => return Ok(key),
                Ok(_) => faults.push(format!("{source} gave a character that no key has")),
                Err(failure) => faults.push(failure.message),
            }
        }
        let message = format!("cannot log in to {}: {}", self.cloud, faults.join("; "));
        Err(Failure::refused(message).hint(self.cloud.how_to_log_in()))
    }
}

impl fmt::Display for CloudLogin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names: Vec<_> = self.sources.iter().map(ToString::to_string).collect();
        names.dedup();
        write!(f, "the {} login from {}", self.cloud, names.join(" or "))
    }
}

/// Where each cloud's machines ask for their own identity.
pub(super) const METADATA_SERVICE: &str = "http://169.254.169.254";

/// Whether this field of the machine's firmware holds a cloud's mark. Only such a machine is asked
/// for its identity, since on any other the request would hang, or reach a stranger.
pub(super) fn firmware_says(field: &str, mark: &str) -> bool {
    let text = std::fs::read_to_string(Path::new("/sys/class/dmi/id").join(field));
    text.is_ok_and(|text| text.contains(mark))
}

/// Reads a login file that may not exist.
pub(super) fn read_optional(path: &Path) -> Result<Option<String>, Failure> {
    read_text_if_present(path).map_err(|error| Failure::refused(error.to_string()))
}

/// Reads a login file that a setting names, without the line break at its end.
pub(super) fn read_named(path: impl AsRef<Path>) -> Result<String, Failure> {
    let path = path.as_ref();
    let missing = || Failure::refused(format!("there is no login file {}", path.display()));
    Ok(read_optional(path)?.ok_or_else(missing)?.trim().into())
}
