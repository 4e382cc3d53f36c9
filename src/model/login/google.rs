//! Google's Application Default Credentials.

use std::collections::BTreeMap;
use std::path::PathBuf;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::cloud::{CloudSource, METADATA_SERVICE, firmware_says, read_named, read_optional};
use super::token_request::{field, oauth, request, send};
use super::{KeyCommand, ini, jwt};
use crate::base::process::Env;
use crate::types::Failure;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_SERVICE: &str = "https://oauth2.googleapis.com/token";
const PRINT_DEFAULT_TOKEN: [&str; 3] = ["auth", "application-default", "print-access-token"];
const PRINT_OWN_TOKEN: [&str; 2] = ["auth", "print-access-token"];

#[derive(strum::Display)]
pub(super) enum GoogleSource {
    #[strum(to_string = "{path}")]
    File { path: String, content: Value },
    #[strum(to_string = "this machine's service account")]
    Machine,
}

impl GoogleSource {
    pub(super) fn find(env: &Env) -> Result<Vec<CloudSource>, Failure> {
        let gcloud =
            |args: &[&str]| KeyCommand::find("gcloud", args, env).map(CloudSource::Program);
        let mut sources = Vec::new();
        if let Some(file) = credentials_file(env)? {
            // The file chooses the identity, so no other is tried. gcloud reads the same file, and
            // knows its rarer kinds.
            sources.push(CloudSource::Google(file));
            sources.extend(gcloud(&PRINT_DEFAULT_TOKEN));
            return Ok(sources);
        }
        let signs = ["GCE_METADATA_HOST", "K_SERVICE", "CLOUD_RUN_JOB"];
        let is_googles_machine = signs.iter().any(|name| env.get(name).is_some())
            || firmware_says("product_name", "Google");
        if is_googles_machine && env.get("NO_GCE_CHECK").is_none() {
            sources.push(CloudSource::Google(GoogleSource::Machine));
        }
        sources.extend(gcloud(&PRINT_DEFAULT_TOKEN));
        sources.extend(gcloud(&PRINT_OWN_TOKEN));
        Ok(sources)
    }

    pub(super) async fn token(&self, env: &Env) -> Result<String, Failure> {
        let GoogleSource::File { content, .. } = self else {
            let service = match env.get("GCE_METADATA_HOST") {
                Some(host) => &format!("http://{host}"),
                None => METADATA_SERVICE,
            };
            let path = "computeMetadata/v1/instance/service-accounts/default/token";
            let get = request(Method::GET, &format!("{service}/{path}"))?;
            let answer = send(get.header("metadata-flavor", "Google"), &[]).await?;
            return field(&answer, "access_token");
        };
        // The parser's own message is left out, since it can quote a value.
        let account = Account::deserialize(content)
            .map_err(|_| Failure::refused(format!("{self} is incomplete, or needs gcloud")))?;
        account.token().await
    }
}

/// The file that the variable names, or else the one that gcloud writes.
fn credentials_file(env: &Env) -> Result<Option<GoogleSource>, Failure> {
    let gclouds =
        gcloud_folder(env).map(|folder| folder.join("application_default_credentials.json"));
    let path = match (env.get("GOOGLE_APPLICATION_CREDENTIALS"), gclouds) {
        (Some(named), _) => named.into(),
        (None, Some(path)) if read_optional(&path)?.is_some() => path.display().to_string(),
        _ => return Ok(None),
    };
    let content = serde_json::from_str(&read_named(&path)?)
        .map_err(|error| Failure::refused(format!("{path} is not JSON: {error}")))?;
    Ok(Some(GoogleSource::File { path, content }))
}

/// A variable's value, or else a field of the credentials file.
fn setting(env: &Env, variable: &str, field: &str) -> Result<Option<String>, Failure> {
    if let Some(value) = env.get(variable) {
        return Ok(Some(value.into()));
    }
    Ok(match credentials_file(env)? {
        Some(GoogleSource::File { content, .. }) => content[field].as_str().map(String::from),
        _ => None,
    })
}

pub(super) fn project(env: &Env) -> Result<Option<String>, Failure> {
    match setting(env, "GCLOUD_PROJECT", "project_id")? {
        Some(project) => Ok(Some(project)),
        None => Ok(gcloud_project(env)?.or(setting(env, "GCLOUD_PROJECT", "quota_project_id")?)),
    }
}

fn gcloud_folder(env: &Env) -> Option<PathBuf> {
    match env.get("CLOUDSDK_CONFIG") {
        Some(folder) => Some(folder.into()),
        None => env.home().map(|home| home.join(".config/gcloud")),
    }
}

/// The project of gcloud's active configuration.
fn gcloud_project(env: &Env) -> Result<Option<String>, Failure> {
    if let Some(project) = env.get("CLOUDSDK_CORE_PROJECT") {
        return Ok(Some(project.into()));
    }
    let Some(folder) = gcloud_folder(env) else {
        return Ok(None);
    };
    let active = read_optional(&folder.join("active_config"))?;
    let name = env.get("CLOUDSDK_ACTIVE_CONFIG_NAME").or(active.as_deref());
    let file = format!("configurations/config_{}", name.unwrap_or("default").trim());
    let text = read_optional(&folder.join(file))?.unwrap_or_default();
    let core = ini::sections(&text)
        .into_iter()
        .find(|(heading, _)| *heading == "core");
    Ok(core.and_then(|(_, mut settings)| settings.remove("project")))
}

/// Names the project that pays for the quota, if the login has one.
pub(super) fn quota_header(env: &Env) -> Result<Vec<(String, String)>, Failure> {
    let project = setting(env, "GOOGLE_CLOUD_QUOTA_PROJECT", "quota_project_id")?;
    let header = project.map(|project| ("x-goog-user-project".into(), project));
    Ok(Vec::from_iter(header))
}

/// What a credentials file holds.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Account {
    #[serde(rename = "authorized_user", alias = "external_account_authorized_user")]
    User {
        client_id: String,
        client_secret: String,
        refresh_token: String,
        #[serde(alias = "token_url")]
        token_uri: Option<String>,
    },
    #[serde(rename = "service_account")]
    Service {
        client_email: String,
        private_key: String,
        token_uri: Option<String>,
    },
    /// Workload identity federation: another issuer's token is exchanged for Google's.
    #[serde(rename = "external_account")]
    External {
        audience: String,
        subject_token_type: String,
        token_url: String,
        credential_source: SubjectToken,
        service_account_impersonation_url: Option<String>,
    },
    #[serde(rename = "impersonated_service_account")]
    Impersonated {
        source_credentials: Box<Account>,
        service_account_impersonation_url: String,
        #[serde(default)]
        delegates: Vec<String>,
    },
}

impl Account {
    async fn token(&self) -> Result<String, Failure> {
        match self {
            Account::User {
                client_id,
                client_secret,
                refresh_token,
                token_uri,
            } => {
                let form = [
                    ("grant_type", "refresh_token"),
                    ("client_id", client_id),
                    ("client_secret", client_secret),
                    ("refresh_token", refresh_token),
                ];
                oauth(token_uri.as_deref().unwrap_or(TOKEN_SERVICE), &form).await
            }
            Account::Service {
                client_email,
                private_key,
                token_uri,
            } => {
                let claims = json!({"iss": client_email, "scope": SCOPE, "aud": TOKEN_SERVICE});
                let assertion = jwt::signed(json!({}), claims, private_key)?;
                let form = [
                    ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
                    ("assertion", &assertion),
                ];
                oauth(token_uri.as_deref().unwrap_or(TOKEN_SERVICE), &form).await
            }
            Account::External {
                audience,
                subject_token_type,
                token_url,
                credential_source,
                service_account_impersonation_url,
            } => {
                let subject = credential_source.read().await?;
                let form = [
                    (
                        "grant_type",
                        "urn:ietf:params:oauth:grant-type:token-exchange",
                    ),
                    (
                        "requested_token_type",
                        "urn:ietf:params:oauth:token-type:access_token",
                    ),
                    ("scope", SCOPE),
                    ("audience", audience),
                    ("subject_token_type", subject_token_type),
                    ("subject_token", &subject),
                ];
                let token = oauth(token_url, &form).await?;
                match service_account_impersonation_url {
                    Some(url) => impersonate(url, &token, &[]).await,
                    None => Ok(token),
                }
            }
            Account::Impersonated {
                source_credentials,
                service_account_impersonation_url,
                delegates,
            } => {
                let token = Box::pin(source_credentials.token()).await?;
                impersonate(service_account_impersonation_url, &token, delegates).await
            }
        }
    }
}

async fn impersonate(url: &str, token: &str, delegates: &[String]) -> Result<String, Failure> {
    let body = json!({"scope": [SCOPE], "delegates": delegates}).to_string();
    let post = request(Method::POST, url)?.bearer_auth(token).body(body);
    let post = post.header("content-type", "application/json");
    field(&send(post, &[token.into()]).await?, "accessToken")
}

/// Where the other issuer's token is. The kinds with further fields are left to gcloud.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SubjectToken {
    file: Option<PathBuf>,
    #[serde(default)]
    url: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    format: Value,
}

impl SubjectToken {
    async fn read(&self) -> Result<String, Failure> {
        let text = if let Some(file) = &self.file {
            read_named(file)?
        } else {
            let mut get = request(Method::GET, &self.url)?;
            for (name, value) in &self.headers {
                get = get.header(name, value);
            }
            send(get, &Vec::from_iter(self.headers.values().cloned())).await?
        };
        match self.format["subject_token_field_name"].as_str() {
            Some(name) => field(&text, name),
            None => Ok(text),
        }
    }
}
