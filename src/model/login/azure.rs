//! Microsoft Entra's logins, in the order of the SDKs' `DefaultAzureCredential`.

use reqwest::{Method, Url};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;

use super::cloud::{CloudSource, METADATA_SERVICE, firmware_says, read_named};
use super::token_request::{faulty, field, oauth, request, send};
use super::{KeyCommand, jwt};
use crate::base::process::Env;
use crate::types::Failure;

const RESOURCE: &str = "https://cognitiveservices.azure.com";
const SCOPE: &str = "https://cognitiveservices.azure.com/.default";
/// The asset tag of every Azure machine.
const AZURE_TAG: &str = "7783-7084-3265-9085-8269-3286-77";

#[derive(strum::Display)]
pub(super) enum AzureSource {
    /// An application that is registered in a tenant.
    #[strum(to_string = "AZURE_CLIENT_ID")]
    Application {
        tenant: String,
        client: String,
        proof: Proof,
    },
    /// The identity of an App Service, a Function, a Container App or a virtual machine.
    #[strum(to_string = "a managed identity")]
    Managed {
        url: String,
        api_version: &'static str,
        header: (&'static str, String),
    },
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
        let pod_service = env.get("AZURE_POD_IDENTITY_AUTHORITY_HOST");
        if let Some(url) = variable("IDENTITY_ENDPOINT")
            && let Some(secret) = variable("IDENTITY_HEADER")
        {
            sources.push(CloudSource::Azure(AzureSource::Managed {
                url,
                api_version: "2019-08-01",
                header: ("x-identity-header", secret),
            }));
        } else if pod_service.is_some() || firmware_says("chassis_asset_tag", AZURE_TAG) {
            let service = pod_service
                .unwrap_or(METADATA_SERVICE)
                .trim_end_matches('/');
            sources.push(CloudSource::Azure(AzureSource::Managed {
                url: format!("{service}/metadata/identity/oauth2/token"),
                api_version: "2018-02-01",
                header: ("metadata", "true".into()),
            }));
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
        match self {
            AzureSource::Application {
                tenant,
                client,
                proof,
            } => application_token(tenant, client, proof, env).await,
            AzureSource::Managed {
                url,
                api_version,
                header: (name, value),
            } => {
                let mut query = vec![("api-version", *api_version), ("resource", RESOURCE)];
                query.extend(env.get("AZURE_CLIENT_ID").map(|id| ("client_id", id)));
                let url = Url::parse_with_params(url, query).map_err(faulty)?;
                let get = request(Method::GET, url.as_str())?.header(*name, value);
                field(
                    &send(get, std::slice::from_ref(value)).await?,
                    "access_token",
                )
            }
        }
    }
}

async fn application_token(
    tenant: &str,
    client: &str,
    proof: &Proof,
    env: &Env,
) -> Result<String, Failure> {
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
    oauth(&url, &form).await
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
