//! Google's Application Default Credentials.

use std::fmt;
use std::path::PathBuf;

use reqwest::Method;
use serde_json::{Value, json};

use super::cloud::{CloudSource, METADATA_SERVICE, firmware_says, read_named, read_optional};
use super::token_request::{TokenRequest, field_of};
use super::{KeyCommand, ini, jwt};
use crate::base::json::items;
use crate::base::process::Env;
use crate::types::Failure;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_SERVICE: &str = "https://oauth2.googleapis.com/token";
const JWT_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const EXCHANGE_GRANT: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
const PRINT_DEFAULT_TOKEN: [&str; 3] = ["auth", "application-default", "print-access-token"];
const PRINT_OWN_TOKEN: [&str; 2] = ["auth", "print-access-token"];

pub(super) struct CredentialsFile {
    path: String,
    account: Value,
}

pub(super) fn sources(env: &Env) -> Result<Vec<CloudSource>, Failure> {
    let gcloud = |args: &[&str]| KeyCommand::find("gcloud", args, env).map(CloudSource::Program);
    let sources = match credentials_file(env)? {
        // The file chooses the identity, so no other is tried. gcloud reads the same file, and
        // knows its rarer kinds.
        Some(file) => [
            Some(CloudSource::Google(file)),
            gcloud(&PRINT_DEFAULT_TOKEN),
            None,
        ],
        None => [
            machine(env),
            gcloud(&PRINT_DEFAULT_TOKEN),
            gcloud(&PRINT_OWN_TOKEN),
        ],
    };
    Ok(sources.into_iter().flatten().collect())
}

fn machine(env: &Env) -> Option<CloudSource> {
    let signs = ["GCE_METADATA_HOST", "K_SERVICE", "CLOUD_RUN_JOB"];
    let is_googles_machine =
        signs.iter().any(|name| env.get(name).is_some()) || firmware_says("product_name", "Google");
    if !is_googles_machine || env.get("NO_GCE_CHECK").is_some() {
        return None;
    }
    let service = match env.get("GCE_METADATA_HOST") {
        Some(host) => &format!("http://{host}"),
        None => METADATA_SERVICE,
    };
    Some(CloudSource::Machine {
        identity: "this machine's service account",
        url: format!("{service}/computeMetadata/v1/instance/service-accounts/default/token"),
        header: ("metadata-flavor", "Google".into()),
    })
}

/// The file that the variable names, or else the one that gcloud writes.
fn credentials_file(env: &Env) -> Result<Option<CredentialsFile>, Failure> {
    let gclouds =
        gcloud_folder(env).map(|folder| folder.join("application_default_credentials.json"));
    let path = match (env.get("GOOGLE_APPLICATION_CREDENTIALS"), gclouds) {
        (Some(named), _) => named.into(),
        (None, Some(path)) if read_optional(&path)?.is_some() => path.display().to_string(),
        _ => return Ok(None),
    };
    let account = serde_json::from_str(&read_named(&path)?)
        .map_err(|error| Failure::refused(format!("{path} is not JSON: {error}")))?;
    Ok(Some(CredentialsFile { path, account }))
}

/// A variable's value, or else a field of the credentials file.
fn setting(env: &Env, variable: &str, field: &str) -> Result<Option<String>, Failure> {
    if let Some(value) = env.get(variable) {
        return Ok(Some(value.into()));
    }
    let file = credentials_file(env)?;
    Ok(file.and_then(|file| file.account[field].as_str().map(String::from)))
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

impl CredentialsFile {
    pub(super) async fn token(&self) -> Result<String, Failure> {
        self.token_of(&self.account).await
    }

    /// `account` is the file's own, or one inside it that acts for that one.
    async fn token_of(&self, account: &Value) -> Result<String, Failure> {
        const IMPERSONATION: &str = "service_account_impersonation_url";
        let missing =
            |name: &str| Failure::refused(format!("{self} is incomplete: it has no `{name}`"));
        let text = |name: &str| account[name].as_str().ok_or_else(|| missing(name));
        let table = |name: &str| account.get(name).ok_or_else(|| missing(name));
        let service = text("token_uri")
            .or(text("token_url"))
            .unwrap_or(TOKEN_SERVICE);
        let ask = async |form: &[(&str, &str)]| {
            TokenRequest::form(service, form)?
                .field("access_token")
                .await
        };
        let token = match text("type")? {
            "authorized_user" | "external_account_authorized_user" => {
                let mut form = vec![("grant_type", "refresh_token")];
                for name in ["client_id", "client_secret", "refresh_token"] {
                    form.push((name, text(name)?));
                }
                ask(&form).await?
            }
            "service_account" => {
                let email = text("client_email")?;
                let claims = json!({"iss": email, "scope": SCOPE, "aud": TOKEN_SERVICE});
                let assertion = jwt::signed(json!({}), claims, text("private_key")?)?;
                ask(&[("grant_type", JWT_GRANT), ("assertion", &assertion)]).await?
            }
            // Workload identity federation: another issuer's token is exchanged for Google's.
            "external_account" => {
                text("token_url")?;
                let subject = self.subject_token(table("credential_source")?).await?;
                let form = [
                    ("grant_type", EXCHANGE_GRANT),
                    ("requested_token_type", ACCESS_TOKEN),
                    ("scope", SCOPE),
                    ("audience", text("audience")?),
                    ("subject_token_type", text("subject_token_type")?),
                    ("subject_token", &subject),
                ];
                ask(&form).await?
            }
            "impersonated_service_account" => {
                text(IMPERSONATION)?;
                Box::pin(self.token_of(table("source_credentials")?)).await?
            }
            _ => return Err(self.needs_gcloud()),
        };
        let Ok(url) = text(IMPERSONATION) else {
            return Ok(token);
        };
        let body = json!({"scope": [SCOPE], "delegates": items(&account["delegates"])});
        let bearer = format!("Bearer {token}");
        let post = TokenRequest::new(Method::POST, url, &[("authorization", &bearer)])?;
        let post = post.with_body("application/json", body.to_string());
        post.field("accessToken").await
    }

    /// Reads the other issuer's token from a file or an address. The kinds of source that have
    /// further fields, such as AWS's, are left to gcloud.
    async fn subject_token(&self, source: &Value) -> Result<String, Failure> {
        let is_known = |name: &String| ["file", "url", "headers", "format"].contains(&&**name);
        if !source
            .as_object()
            .is_some_and(|fields| fields.keys().all(is_known))
        {
            return Err(self.needs_gcloud());
        }
        let text = if let Some(file) = source["file"].as_str() {
            read_named(file)?
        } else {
            let mut headers = Vec::new();
            for (name, value) in source["headers"].as_object().into_iter().flatten() {
                headers.push((name.as_str(), value.as_str().unwrap_or_default()));
            }
            let url = source["url"].as_str().unwrap_or_default();
            TokenRequest::new(Method::GET, url, &headers)?
                .text()
                .await?
        };
        match source["format"]["subject_token_field_name"].as_str() {
            Some(name) => field_of(&text, name, &format!("the `credential_source` of {self}")),
            None => Ok(text),
        }
    }

    fn needs_gcloud(&self) -> Failure {
        Failure::refused(format!("{self} holds a kind of login that needs gcloud"))
    }
}

impl fmt::Display for CredentialsFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path)
    }
}
