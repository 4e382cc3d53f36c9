//! Where AWS's credentials come from, in the order in which its SDKs look.

use std::time::Duration;

use reqwest::Method;
use serde_json::Value;

use super::aws_profile::{AwsProfile, AwsProfiles, named_profile};
use super::aws_signature::AwsKey;
use super::cloud::{CloudSource, METADATA_SERVICE, firmware_says, read_named};
use super::token_request::TokenRequest;
use super::{Key, KeyCommand, is_one_word};
use crate::base::process::Env;
use crate::types::Failure;

const EXPORT: [&str; 4] = ["configure", "export-credentials", "--format", "process"];
/// The fields of a profile whose login only the `aws` program can use.
const INTERACTIVE: [&str; 4] = [
    "sso_session",
    "sso_start_url",
    "login_session",
    "mfa_serial",
];
/// How many roles may lead to each other. Profiles can form a circle.
const MAX_ROLES: usize = 8;
/// How an EC2 machine shows itself: newer ones by their vendor, and older ones by their BIOS.
const EC2_MARKS: [(&str, &str); 2] = [("sys_vendor", "Amazon EC2"), ("bios_version", "amazon")];

#[derive(strum::Display)]
pub(super) enum AwsSource {
    /// Keys that variables or a profile hold, with words for where that is.
    #[strum(to_string = "{origin}")]
    Stored { key: AwsKey, origin: String },
    /// A program that prints keys as JSON: a profile's `credential_process`, or `aws` itself.
    #[strum(transparent)]
    Program(KeyCommand),
    #[strum(to_string = "{arn}")]
    Role { arn: String, terms: RoleTerms },
    #[strum(to_string = "this container's role")]
    Container(String),
    #[strum(to_string = "this machine's role")]
    Machine,
}

pub(super) struct RoleTerms {
    session_name: Option<String>,
    external_id: Option<String>,
    proof: RoleProof,
}

/// What entitles one to take a role.
enum RoleProof {
    /// A file holds another issuer's token.
    TokenFile(String),
    Keys(Box<AwsSource>),
}

impl AwsSource {
    pub(super) fn find(env: &Env) -> Result<Vec<CloudSource>, Failure> {
        let finder = SourceFinder {
            env,
            profiles: AwsProfiles::read(env)?,
            region: region(env)?,
        };
        let sources = finder.sources()?.into_iter();
        Ok(sources.map(CloudSource::Aws).collect())
    }

    pub(super) async fn key(&self, env: &Env) -> Result<AwsKey, Failure> {
        let fields = match self {
            AwsSource::Stored { key, .. } => return Ok(key.clone()),
            AwsSource::Program(command) => json_or_null(&command.output().await?),
            AwsSource::Role { arn, terms } => Box::pin(terms.assume(arn, env)).await?,
            AwsSource::Container(url) => json_or_null(&ask_container(url, env).await?),
            AwsSource::Machine => json_or_null(&ask_machine(env).await?),
        };
        let text = |name: &str| fields[name].as_str().map(String::from);
        let (Some(id), Some(secret)) = (text("AccessKeyId"), text("SecretAccessKey")) else {
            return Err(Failure::refused(format!("{self} gave no credentials")));
        };
        let session_token = text("SessionToken").or(text("Token"));
        Ok(AwsKey {
            id,
            secret,
            session_token: session_token.filter(|token| !token.is_empty()),
            region: region(env)?,
        })
    }
}

fn region(env: &Env) -> Result<String, Failure> {
    let region = AwsProfiles::read(env)?.region(env);
    let region = region.filter(|region| is_one_word(region));
    let missing = Failure::refused("there is no region in AWS_REGION or your AWS profile");
    region.ok_or(missing.hint("set AWS_REGION"))
}

/// An answer that is not JSON has no credentials, and is never quoted, since it may hold some.
fn json_or_null(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or(Value::Null)
}

struct SourceFinder<'a> {
    env: &'a Env,
    profiles: AwsProfiles,
    region: String,
}

impl SourceFinder<'_> {
    /// The sources to try, in order. If variables or a profile choose an identity, no source of
    /// another identity is among them.
    fn sources(&self) -> Result<Vec<AwsSource>, Failure> {
        if let Some(source) = self
            .keys_in_variables()
            .or_else(|| self.role_in_variables())
        {
            return Ok(vec![source]);
        }
        // The `aws` program knows every kind of profile, and holds the sessions of SSO and MFA.
        let aws = KeyCommand::find("aws", &EXPORT, self.env).map(AwsSource::Program);
        let sources = match self.in_profile(named_profile(self.env), 0) {
            Ok(Some(role @ AwsSource::Role { .. })) => [aws, Some(role)],
            Ok(Some(source)) => [Some(source), None],
            Ok(None) => [self.container().or_else(|| self.machine()), aws],
            Err(_) if aws.is_some() => [aws, None],
            Err(failure) => return Err(failure),
        };
        Ok(sources.into_iter().flatten().collect())
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.env.get(name).map(String::from)
    }

    fn keys_in_variables(&self) -> Option<AwsSource> {
        let setting = |name: &str| self.variable(&name.to_uppercase());
        self.stored_keys(setting, "AWS_ACCESS_KEY_ID".into())
    }

    /// `setting` gives the value of a profile's field, or of the variable of the same name.
    fn stored_keys(
        &self,
        setting: impl Fn(&str) -> Option<String>,
        origin: String,
    ) -> Option<AwsSource> {
        let key = AwsKey {
            id: setting("aws_access_key_id")?,
            secret: setting("aws_secret_access_key")?,
            session_token: setting("aws_session_token"),
            region: self.region.clone(),
        };
        Some(AwsSource::Stored { key, origin })
    }

    fn role_in_variables(&self) -> Option<AwsSource> {
        let arn = self.variable("AWS_ROLE_ARN")?;
        let terms = RoleTerms {
            session_name: self.variable("AWS_ROLE_SESSION_NAME"),
            external_id: None,
            proof: RoleProof::TokenFile(self.variable("AWS_WEB_IDENTITY_TOKEN_FILE")?),
        };
        Some(AwsSource::Role { arn, terms })
    }

    fn container(&self) -> Option<AwsSource> {
        let url = match self.env.get("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") {
            Some(path) => format!("http://169.254.170.2{path}"),
            None => self.variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")?,
        };
        Some(AwsSource::Container(url))
    }

    fn machine(&self) -> Option<AwsSource> {
        let switch = self.env.get("AWS_EC2_METADATA_DISABLED");
        if switch.is_some_and(|switch| switch.eq_ignore_ascii_case("true")) {
            return None;
        }
        let is_ec2 = self.env.get("AWS_EC2_METADATA_SERVICE_ENDPOINT").is_some()
            || EC2_MARKS
                .iter()
                .any(|(field, mark)| firmware_says(field, mark));
        is_ec2.then_some(AwsSource::Machine)
    }

    /// `None` if the profile says nothing of credentials. `depth` counts the roles that led to it.
    fn in_profile(&self, name: &str, depth: usize) -> Result<Option<AwsSource>, Failure> {
        let fault = |what: &str| Failure::refused(format!("the AWS profile `{name}` {what}"));
        let Some(profile) = self.profiles.get(name) else {
            if name == "default" {
                return Ok(None);
            }
            return Err(fault("does not exist").hint("check AWS_PROFILE and ~/.aws/config"));
        };
        let needs_aws = || fault("needs the `aws` program").hint("install AWS CLI 2, and log in");
        // The SDKs take a role of SSO before any keys that are left over in the profile.
        if profile.contains_key("sso_account_id") || profile.contains_key("sso_role_name") {
            return Err(needs_aws());
        }
        let setting = |field: &str| profile.get(field).cloned();
        let stored = self.stored_keys(setting, format!("the profile `{name}`"));
        // The source of a role gives its own keys if it has any, so a profile can be its own source.
        if depth > 0 && stored.is_some() {
            return Ok(stored);
        }
        let is_interactive = INTERACTIVE.iter().any(|name| profile.contains_key(*name));
        if let Some(arn) = setting("role_arn") {
            if is_interactive {
                return Err(needs_aws());
            }
            let Some(proof) = self.proof_in_profile(profile, depth)? else {
                return Err(fault("has a role, but no credentials to take it with"));
            };
            let terms = RoleTerms {
                session_name: setting("role_session_name"),
                external_id: setting("external_id"),
                proof,
            };
            return Ok(Some(AwsSource::Role { arn, terms }));
        }
        if stored.is_some() {
            return Ok(stored);
        }
        if let Some(line) = profile.get("credential_process") {
            let words = shlex::split(line).unwrap_or_default();
            let found = words.split_first();
            let command =
                found.and_then(|(program, args)| KeyCommand::find(program, args, self.env));
            let command = command.ok_or_else(|| fault("names a process that is not installed"))?;
            return Ok(Some(AwsSource::Program(command)));
        }
        if is_interactive {
            return Err(needs_aws());
        }
        Ok(None)
    }

    fn proof_in_profile(
        &self,
        profile: &AwsProfile,
        depth: usize,
    ) -> Result<Option<RoleProof>, Failure> {
        if let Some(file) = profile.get("web_identity_token_file") {
            return Ok(Some(RoleProof::TokenFile(file.clone())));
        }
        let named_source = profile.get("credential_source").map(String::as_str);
        let source = match (profile.get("source_profile"), named_source) {
            (Some(name), _) if depth < MAX_ROLES => self.in_profile(name, depth + 1)?,
            (_, Some("Environment")) => self.keys_in_variables(),
            (_, Some("EcsContainer")) => self.container(),
            (_, Some("Ec2InstanceMetadata")) => self.machine(),
            _ => None,
        };
        Ok(source.map(|source| RoleProof::Keys(source.into())))
    }
}

impl RoleTerms {
    /// Asks the Security Token Service for the role's credentials, and gives their fields.
    async fn assume(&self, arn: &str, env: &Env) -> Result<Value, Failure> {
        let variables = ["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"];
        let service = match variables.iter().find_map(|name| env.get(name)) {
            Some(url) => url.into(),
            None => format!("https://sts.{}.amazonaws.com/", region(env)?),
        };
        let session_name = self.session_name.as_deref().unwrap_or("yori-code");
        let mut form = vec![
            ("Version", "2011-06-15"),
            ("RoleArn", arn),
            ("RoleSessionName", session_name),
        ];
        let post = match &self.proof {
            RoleProof::TokenFile(file) => {
                let token = read_named(file)?;
                form.push(("Action", "AssumeRoleWithWebIdentity"));
                form.push(("WebIdentityToken", &token));
                TokenRequest::form(&service, &form)?
            }
            RoleProof::Keys(source) => {
                let key = source.key(env).await?;
                if !Key::Aws(key.clone()).fits_in_a_header() {
                    let message = format!("{source} gave a character that no key has");
                    return Err(Failure::refused(message));
                }
                form.push(("Action", "AssumeRole"));
                form.extend(self.external_id.as_deref().map(|id| ("ExternalId", id)));
                let mut post = TokenRequest::form(&service, &form)?;
                key.sign(&mut post.request, "sts", jiff::Timestamp::now());
                post.secrets.extend(key.secrets());
                post
            }
        };
        let answer = post.text().await?;
        let answer = roxmltree::Document::parse(&answer)
            .map_err(|_| Failure::refused("AWS's token service did not answer in XML"))?;
        let fields = answer.descendants().filter(roxmltree::Node::is_element);
        Ok(fields
            .map(|field| (field.tag_name().name(), field.text().map(str::trim)))
            .collect())
    }
}

async fn ask_container(url: &str, env: &Env) -> Result<String, Failure> {
    let token = match env.get("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
        Some(file) => Some(read_named(file)?),
        None => env
            .get("AWS_CONTAINER_AUTHORIZATION_TOKEN")
            .map(String::from),
    };
    let header = token.as_deref().map(|token| ("authorization", token));
    TokenRequest::new(Method::GET, url, header.as_slice())?
        .text()
        .await
}

async fn ask_machine(env: &Env) -> Result<String, Failure> {
    let service = env.get("AWS_EC2_METADATA_SERVICE_ENDPOINT");
    let service = service.unwrap_or(METADATA_SERVICE).trim_end_matches('/');
    // In a container, the answer to this request for a session may never arrive. The service may
    // still take requests without one.
    let lifetime = ("x-aws-ec2-metadata-token-ttl-seconds", "60");
    let url = format!("{service}/latest/api/token");
    let mut opening = TokenRequest::new(Method::PUT, &url, &[lifetime])?;
    *opening.request.timeout_mut() = Some(Duration::from_secs(5));
    let session = opening.text().await.ok();
    let header = session
        .as_deref()
        .map(|id| ("x-aws-ec2-metadata-token", id));
    let ask = async |role: &str| {
        let url = format!("{service}/latest/meta-data/iam/security-credentials/{role}");
        TokenRequest::new(Method::GET, &url, header.as_slice())?
            .text()
            .await
    };
    let role = ask("").await?;
    ask(role.trim()).await
}
