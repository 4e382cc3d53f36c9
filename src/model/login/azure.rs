//! Microsoft Entra's logins, in the order of the SDKs' `DefaultAzureCredential`.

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

/// An application that is registered in a tenant.
pub(super) struct Application {
    token_url: String,
    client: String,
    proof: ApplicationProof,
}

/// How an application proves who it is.
enum ApplicationProof {
    Secret(String),
    CertificateFile(String),
    /// Workload identity: a file holds another issuer's token.
    TokenFile(String),
}

pub(super) fn sources(env: &Env) -> Vec<CloudSource> {
    if let Some(application) = Application::in_variables(env) {
        // The variables choose the identity, so no other is tried.
        return vec![CloudSource::Azure(application)];
    }
    let mut sources = Vec::from_iter(managed_identity(env));
    let az = format!("account get-access-token --resource {RESOURCE} --query accessToken -o tsv");
    let azd = format!("auth token --scope {SCOPE}");
    for (program, args) in [("az", az), ("azd", azd)] {
        let args = Vec::from_iter(args.split(' '));
        sources.extend(KeyCommand::find(program, &args, env).map(CloudSource::Program));
    }
    sources
}

/// The identity of an App Service, a Function, a Container App or a virtual machine.
fn managed_identity(env: &Env) -> Option<CloudSource> {
    let pod_service = env.get("AZURE_POD_IDENTITY_AUTHORITY_HOST");
    let (service, version, header) = if let Some(url) = env.get("IDENTITY_ENDPOINT")
        && let Some(secret) = env.get("IDENTITY_HEADER")
    {
        (
            url.into(),
            "2019-08-01",
            ("x-identity-header", secret.into()),
        )
    } else if pod_service.is_some() || firmware_says("chassis_asset_tag", AZURE_TAG) {
        let host = pod_service
            .unwrap_or(METADATA_SERVICE)
            .trim_end_matches('/');
        let url = format!("{host}/metadata/identity/oauth2/token");
        (url, "2018-02-01", ("metadata", "true".into()))
    } else {
        return None;
    };
    let mut query = vec![("api-version", version), ("resource", RESOURCE)];
    query.extend(env.get("AZURE_CLIENT_ID").map(|id| ("client_id", id)));
    Some(CloudSource::Machine {
        identity: "a managed identity",
        // An address that does not parse is reported when it is asked.
        url: url::Url::parse_with_params(&service, query).map_or(service, String::from),
        header,
    })
}

impl Application {
    fn in_variables(env: &Env) -> Option<Application> {
        let variable = |name| env.get(name).map(String::from);
        let proof = variable("AZURE_CLIENT_SECRET")
            .map(ApplicationProof::Secret)
            .or(variable("AZURE_CLIENT_CERTIFICATE_PATH").map(ApplicationProof::CertificateFile))
            .or(variable("AZURE_FEDERATED_TOKEN_FILE").map(ApplicationProof::TokenFile))?;
        let tenant = env.get("AZURE_TENANT_ID")?;
        let authority = match env.get("AZURE_AUTHORITY_HOST") {
            Some(url) if url.contains("://") => url.into(),
            host => format!("https://{}", host.unwrap_or("login.microsoftonline.com")),
        };
        Some(Application {
            token_url: format!(
                "{}/{tenant}/oauth2/v2.0/token",
                authority.trim_end_matches('/')
            ),
            client: variable("AZURE_CLIENT_ID")?,
            proof,
        })
    }

    pub(super) async fn token(&self) -> Result<String, Failure> {
        const ASSERTION: &str = "client_assertion";
        let (field, proof) = match &self.proof {
            ApplicationProof::Secret(secret) => ("client_secret", secret.clone()),
            ApplicationProof::CertificateFile(file) => (ASSERTION, self.signed_with(file)?),
            ApplicationProof::TokenFile(file) => (ASSERTION, read_named(file)?),
        };
        let mut form = vec![
            ("grant_type", "client_credentials"),
            ("client_id", &self.client),
            ("scope", SCOPE),
        ];
        if field == ASSERTION {
            let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
            form.push(("client_assertion_type", kind));
        }
        form.push((field, &proof));
        let post = TokenRequest::form(&self.token_url, &form)?;
        post.field("access_token").await
    }

    /// An assertion that is signed with the certificate and the key in this file.
    fn signed_with(&self, file: &str) -> Result<String, Failure> {
        let pem = read_named(file)?;
        let certificate = CertificateDer::from_pem_slice(pem.as_bytes())
            .map_err(|_| Failure::refused(format!("{file} holds no certificate in PEM form")))?;
        let thumbprint = jwt::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, &certificate));
        let id = format!("{:032x}", fastrand::u128(..));
        let claims =
            json!({"aud": self.token_url, "iss": self.client, "sub": self.client, "jti": id});
        jwt::signed(json!({"x5t": thumbprint}), claims, &pem)
    }
}
