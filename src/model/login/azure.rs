//! Microsoft Entra's logins, in the order of the SDKs' `DefaultAzureCredential`.

use std::fmt;

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;

use super::cloud::{CloudSource, METADATA_SERVICE, firmware_says, read_named};
use super::token_request::TokenRequest;
use super::{KeyCommand, jwt};
use crate::base::process::Env;
use crate::types::Failure;

const RESOURCE: &str = "https://cognitiveservices.azure.com";
const SCOPE: &str = "https://cognitiveservices.azure.com/.default";
/// The asset tag of every Azure machine.
const AZURE_TAG: &str = "7783-7084-3265-9085-8269-3286-77";

pub(super) enum AzureSource {
    /// An application that is registered in a tenant.
    Application {
        tenant: String,
        client: String,
        proof: Proof,
    },
    /// The managed identity of an App Service, a Function or a Container App.
    Service { url: String, secret: String },
    /// The managed identity of a virtual machine.
    Machine,
}

/// How an application proves who it is.
pub(super) enum Proof {
    Secret(String),
    CertificateFile(String),
    /// Workload identity: a file holds another issuer's token.
    TokenFile(String),
}

impl AzureSource {
    pub(super) fn find(env: &Env) -> Vec<CloudSource> {
        let variable = |name| env.get(name).map(String::from);
        let proof = variable("AZURE_CLIENT_SECRET")
            .map(Proof::Secret)
            .or(variable("AZURE_CLIENT_CERTIFICATE_PATH").map(Proof::CertificateFile))
            .or(variable("AZURE_FEDERATED_TOKEN_FILE").map(Proof::TokenFile));
        if let Some(proof) = proof
            && let Some(tenant) = variable("AZURE_TENANT_ID")
            && let Some(client) = variable("AZURE_CLIENT_ID")
        {
            // The variables choose the identity, so no other is tried.
            return vec![CloudSource::Azure(AzureSource::Application {
                tenant,
                client,
                proof,
            })];
        }
        let mut sources = Vec::new();
        if let Some(url) = variable("IDENTITY_ENDPOINT")
            && let Some(secret) = variable("IDENTITY_HEADER")
        {
            sources.push(CloudSource::Azure(AzureSource::Service { url, secret }));
        } else if env.get("AZURE_POD_IDENTITY_AUTHORITY_HOST").is_some()
            || firmware_says("chassis_asset_tag", AZURE_TAG)
        {
            sources.push(CloudSource::Azure(AzureSource::Machine));
        }
        let az =
            format!("account get-access-token --resource {RESOURCE} --query accessToken -o tsv");
        let azd = format!("auth token --scope {SCOPE}");
        for (program, args) in [("az", az), ("azd", azd)] {
            let args = Vec::from_iter(args.split(' '));
            sources.extend(KeyCommand::find(program, &args, env).map(CloudSource::Program));
        }
        sources
    }

    pub(super) async fn token(&self, env: &Env) -> Result<String, Failure> {
        let request = match self {
            AzureSource::Application {
                tenant,
                client,
                proof,
            } => application_request(tenant, client, proof, env)?,
            AzureSource::Service { url, secret } => managed_request(url, "2019-08-01", env)?
                .header("x-identity-header", secret)?
                .withholding(secret),
            AzureSource::Machine => {
                let service = env.get("AZURE_POD_IDENTITY_AUTHORITY_HOST");
                let service = service.unwrap_or(METADATA_SERVICE).trim_end_matches('/');
                let url = format!("{service}/metadata/identity/oauth2/token");
                managed_request(&url, "2018-02-01", env)?.header("metadata", "true")?
            }
        };
        request.field("access_token").await
    }
}

impl fmt::Display for AzureSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            AzureSource::Application { .. } => "AZURE_CLIENT_ID",
            AzureSource::Service { .. } | AzureSource::Machine => "a managed identity",
        })
    }
}

fn managed_request(url: &str, version: &str, env: &Env) -> Result<TokenRequest, Failure> {
    let request = TokenRequest::get(url)?
        .query("api-version", version)
        .query("resource", RESOURCE);
    Ok(match env.get("AZURE_CLIENT_ID") {
        Some(client) => request.query("client_id", client),
        None => request,
    })
}

fn application_request(
    tenant: &str,
    client: &str,
    proof: &Proof,
    env: &Env,
) -> Result<TokenRequest, Failure> {
    let authority = env.get("AZURE_AUTHORITY_HOST");
    let authority = authority.unwrap_or("login.microsoftonline.com");
    let scheme = if authority.contains("://") {
        ""
    } else {
        "https://"
    };
    let authority = authority.trim_end_matches('/');
    let url = format!("{scheme}{authority}/{tenant}/oauth2/v2.0/token");
    let secret = match proof {
        Proof::Secret(secret) => secret.clone(),
        Proof::CertificateFile(file) => certificate_assertion(file, client, &url)?,
        Proof::TokenFile(file) => read_named(file)?,
    };
    let mut form = vec![
        ("grant_type", "client_credentials"),
        ("client_id", client),
        ("scope", SCOPE),
    ];
    if let Proof::Secret(_) = proof {
        form.push(("client_secret", &secret));
    } else {
        let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
        form.extend([
            ("client_assertion_type", kind),
            ("client_assertion", &secret),
        ]);
    }
    Ok(TokenRequest::post_form(&url, &form)?.withholding(&secret))
}

fn certificate_assertion(file: &str, client: &str, url: &str) -> Result<String, Failure> {
    let pem = read_named(file)?;
    let certificate = CertificateDer::from_pem_slice(pem.as_bytes())
        .map_err(|_| Failure::refused(format!("{file} holds no certificate in PEM form")))?;
    let thumbprint = jwt::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, &certificate));
    let id = format!("{:032x}", fastrand::u128(..));
    let claims = json!({"aud": url, "iss": client, "sub": client, "jti": id});
    jwt::signed(json!({"x5t": thumbprint}), claims, &pem)
}
