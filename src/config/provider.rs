//! Model providers as data: a wire format, a default address, and how the key is sent.

use std::collections::BTreeMap;

use reqwest::Url;
use serde::Deserialize;

use crate::base::process::{Env, Launch};
use crate::config::{OpenAiApi, Profile, base_url, home};
use crate::model::{Address, Credential, KeySource, Login, Wire, complete_path};
use crate::types::Failure;

/// A built-in profile's `provider` table.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Provider {
    wire: Wire,
    /// The wire for each value that a profile's `api` may have.
    #[serde(default)]
    apis: BTreeMap<OpenAiApi, Wire>,
    /// The base URL, unless the profile or its variable gives one.
    pub default_url: Option<String>,
    /// What follows the base URL, unless that holds one of `whole_with` and so is complete.
    #[serde(default)]
    path: String,
    #[serde(default)]
    whole_with: Vec<String>,
    /// What each `{name}` in `default_url` and `path` stands for.
    #[serde(default)]
    places: BTreeMap<String, Place>,
    /// The header that holds the bare key. With none, the key is sent as a bearer token.
    key_header: Option<String>,
    /// The variables whose key is a bearer token in spite of `key_header`.
    #[serde(default)]
    bearer_env: Vec<String>,
    key_only: Option<KeyOnly>,
    #[serde(default)]
    hosting: Hosting,
}

/// A part of an address that the user's variables give, such as a region.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Place {
    env: Vec<String>,
    default: Option<String>,
    /// The values that have a default URL of their own.
    #[serde(default)]
    urls: BTreeMap<String, String>,
}

/// A way in that needs only a key. It is taken when a place, such as the project, is not set.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyOnly {
    env: String,
    header: String,
    url: String,
    path: String,
}

/// Who runs the server.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Hosting {
    /// The provider does, perhaps behind a gateway.
    #[default]
    Provider,
    /// The provider does at the default host. Any other server may need no key, may truncate
    /// prompts, and speaks `wire`, unless it is below one of the `partners` and knows all of chat.
    Anyone { wire: Wire, partners: Vec<String> },
    /// The user does. It needs no key, may truncate prompts, and may be given as a bare host.
    User { port: u16 },
}

impl Provider {
    /// Fails if the address is not whole, or if the server needs a key and there is none.
    pub(crate) fn address(&self, profile: &Profile, env: &Env) -> Result<Address, Failure> {
        let (base_url, login) = match (self.base_url(profile, env), &self.key_only) {
            (Ok(url), _) => (url, self.login(profile, env)?),
            (Err(failure), Some(key_only)) => key_only.way_in(profile, env).ok_or(failure)?,
            (Err(failure), None) => return Err(failure),
        };
        Ok(Address {
            wire: self.wire(profile, env)?,
            base_url,
            login,
            headers: profile.headers.clone(),
            may_truncate: self.is_users_own() || self.other_host(profile, env).is_some(),
        })
    }

    /// Whether the user runs the server, wherever it is.
    pub(crate) fn is_users_own(&self) -> bool {
        matches!(self.hosting, Hosting::User { .. })
    }

    /// The variables that can hold a part of the address.
    pub(crate) fn place_variables(&self) -> impl Iterator<Item = &String> {
        self.places.values().flat_map(|place| &place.env)
    }

    /// The profile's `api`, or its default where that depends on the address.
    pub(crate) fn api(&self, profile: &Profile, env: &Env) -> Option<OpenAiApi> {
        let default = match (&self.hosting, self.other_host(profile, env)) {
            (_, Some(_)) => Some(OpenAiApi::Chat),
            (Hosting::Anyone { .. }, None) => Some(OpenAiApi::Responses),
            _ => None,
        };
        let named = profile.given_url(env).and_then(api_named_in);
        profile
            .api
            .or(named.filter(|api| self.apis.contains_key(api)))
            .or(default)
    }

    pub(crate) fn wire(&self, profile: &Profile, env: &Env) -> Result<Wire, Failure> {
        let Some(api) = self.api(profile, env) else {
            return Ok(self.wire);
        };
        if api == OpenAiApi::Chat
            && let Hosting::Anyone { wire, partners } = &self.hosting
            && let Some(host) = self.other_host(profile, env)
            && !partners.iter().any(|domain| is_within(&host, domain))
        {
            return Ok(*wire);
        }
        self.apis.get(&api).copied().ok_or_else(|| {
            Failure::refused("this kind of backend has no choice of `api`")
                .hint("take `api` out of its profile, or use kind = \"openai\"")
        })
    }

    /// The host, if anyone may run the server and the provider does not.
    fn other_host(&self, profile: &Profile, env: &Env) -> Option<String> {
        let Hosting::Anyone { .. } = self.hosting else {
            return None;
        };
        let host = host_of(profile.given_url(env)?)?;
        let own = host_of(self.default_url.as_ref()?)?;
        if is_within(&host, &own) {
            None
        } else {
            Some(host)
        }
    }

    fn base_url(&self, profile: &Profile, env: &Env) -> Result<Url, Failure> {
        let text = match (profile.given_url(env), &self.hosting) {
            (Some(given), Hosting::User { port }) => base_url::of_bare_host(given, *port),
            (Some(given), _) => given.into(),
            (None, _) => self.default_url(profile, env)?,
        };
        let mut url = base_url::parse(&text)?;
        let is_whole = |sign: &String| url.path().contains(sign);
        if !self.whole_with.iter().any(is_whole) {
            complete_path(&mut url, &self.fill(&self.path, env)?);
        }
        Ok(url)
    }

    fn default_url(&self, profile: &Profile, env: &Env) -> Result<String, Failure> {
        for place in self.places.values() {
            if let Some(url) = place.value(env).and_then(|value| place.urls.get(value)) {
                return Ok(url.clone());
            }
        }
        let Some(template) = &self.default_url else {
            let variable = profile.base_url_env.as_deref().unwrap_or_default();
            return Err(
                Failure::refused(format!("there is no address in {variable}"))
                    .hint(format!("set {variable}, or `base_url` in the profile")),
            );
        };
        self.fill(template, env)
    }

    fn fill(&self, template: &str, env: &Env) -> Result<String, Failure> {
        let mut filled = template.to_owned();
        for (name, place) in &self.places {
            let placeholder = format!("{{{name}}}");
            if !template.contains(&placeholder) {
                continue;
            }
            let variables = place.env.join(" or ");
            let Some(value) = place.value(env) else {
                let refusal = Failure::refused(format!("there is no {name} in {variables}"));
                return Err(refusal.hint(format!("set {}", place.env[0])));
            };
            let fits = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
            if !value.chars().all(fits) {
                return Err(Failure::refused(format!(
                    "the {name} in {variables} holds a character that no {name} has"
                )));
            }
            filled = filled.replace(&placeholder, value);
        }
        Ok(filled)
    }

    fn login(&self, profile: &Profile, env: &Env) -> Result<Option<Login>, Failure> {
        if let Some(key) = profile.key(env) {
            let header = if self.bearer_env.contains(&key.variable) {
                None
            } else {
                self.key_header.clone()
            };
            let source = KeySource::Variable(key);
            return Ok(Some(Login { source, header }));
        }
        if let [program, args @ ..] = &profile.key_command[..] {
            return Ok(Some(Login {
                source: KeySource::Command(key_command(program, args, env)?),
                header: None,
            }));
        }
        let is_default = profile.given_url(env).is_none();
        let needs_key = match self.hosting {
            Hosting::Provider => is_default || !profile.key_env.is_empty(),
            Hosting::Anyone { .. } => is_default,
            Hosting::User { .. } => false,
        };
        if needs_key {
            return Err(missing_key(profile));
        }
        Ok(None)
    }
}

impl Place {
    fn value<'a>(&'a self, env: &'a Env) -> Option<&'a str> {
        let given = self.env.iter().find_map(|variable| env.get(variable));
        given.or(self.default.as_deref())
    }
}

impl KeyOnly {
    fn way_in(&self, profile: &Profile, env: &Env) -> Option<(Url, Option<Login>)> {
        let key = Credential {
            variable: self.env.clone(),
            value: env.get(&self.env)?.into(),
        };
        let mut url = base_url::parse(profile.given_url(env).unwrap_or(&self.url)).ok()?;
        complete_path(&mut url, &self.path);
        let login = Login {
            source: KeySource::Variable(key),
            header: Some(self.header.clone()),
        };
        Some((url, Some(login)))
    }
}

/// The command is the user's own, so it gets all their variables. It runs outside the workspace,
/// where no file of the workspace can steer it.
fn key_command(program: &str, args: &[String], env: &Env) -> Result<Launch, Failure> {
    let found = env.which(&home::expand(program, env)).ok_or_else(|| {
        Failure::refused(format!("the key command `{program}` is not on PATH"))
            .hint("install it, or set `key_command` or `key_env` in the profile")
    })?;
    let home = env.home().filter(|home| home.is_dir());
    Ok(Launch {
        program: found,
        args: args.iter().map(Into::into).collect(),
        env: env.clone(),
        folder: home.unwrap_or_else(|| "/".into()),
    })
}

fn missing_key(profile: &Profile) -> Failure {
    let mut variables = profile.key_env.clone();
    variables.sort();
    let hint = match variables.iter().find(|name| name.ends_with("API_KEY")) {
        Some(usual) => usual,
        None => variables
            .first()
            .map_or("`key_env` in the profile", String::as_str),
    };
    Failure::refused(format!("there is no API key in {}", variables.join(" or ")))
        .hint(format!("set {hint}"))
}

/// The API that a URL's path is for. Azure serves only chat below a deployment's own path.
fn api_named_in(url: &str) -> Option<OpenAiApi> {
    let url = Url::parse(url).ok()?;
    let path = url.path().trim_end_matches('/');
    if path.ends_with("/responses") {
        Some(OpenAiApi::Responses)
    } else if path.ends_with("/chat/completions") || path.contains("/deployments/") {
        Some(OpenAiApi::Chat)
    } else {
        None
    }
}

fn host_of(url: &str) -> Option<String> {
    Url::parse(url).ok()?.host_str().map(String::from)
}

fn is_within(host: &str, domain: &str) -> bool {
    host == domain || host.ends_with(&format!(".{domain}"))
}

#[cfg(test)]
mod tests {
    use crate::config::{Engine, Profiles};

    /// The wire and base URL of a built-in profile with these variables.
    fn address(name: &str, variables: &str) -> String {
        let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
        let mut resolved = Profiles::default().resolve(name).unwrap();
        resolved.profile.key_command = vec!["true".into()];
        let Engine::Api(provider) = resolved.engine else {
            panic!("{name} is not an API");
        };
        match provider.address(&resolved.profile, &pairs.collect()) {
            Ok(address) => format!("{:?} {}", address.wire, address.base_url),
            Err(failure) => failure.message,
        }
    }

    #[test]
    fn the_makers_variables_give_the_makers_addresses() {
        for (name, variables, expected) in [
            ("openai", "", "responses https://api.openai.com/v1"),
            (
                "openai",
                "OPENAI_BASE_URL=https://eu.api.openai.com/v1",
                "responses https://eu.api.openai.com/v1",
            ),
            (
                "openai",
                "OPENAI_BASE_URL=https://a.openai.azure.com/openai/v1",
                "chat https://a.openai.azure.com/openai/v1",
            ),
            (
                "openai",
                "OPENAI_BASE_URL=https://a.example/v1",
                "plain-chat https://a.example/v1",
            ),
            (
                "openrouter",
                "",
                "openrouter-chat https://openrouter.ai/api/v1",
            ),
            ("azure", "", "there is no address in AZURE_OPENAI_ENDPOINT"),
            (
                "azure",
                "AZURE_OPENAI_ENDPOINT=https://a.openai.azure.com/",
                "responses https://a.openai.azure.com/openai/v1",
            ),
            (
                "bedrock",
                "AWS_DEFAULT_REGION=eu-west-1",
                "bedrock-anthropic https://bedrock-mantle.eu-west-1.api.aws/anthropic",
            ),
            (
                "bedrock",
                "AWS_REGION=a/b",
                "the region in AWS_REGION or AWS_DEFAULT_REGION holds a character that no region has",
            ),
            (
                "vertex",
                "GOOGLE_CLOUD_PROJECT=p GOOGLE_API_KEY=k",
                "vertex-gemini https://aiplatform.googleapis.com/v1beta1/projects/p/locations/global",
            ),
            (
                "vertex",
                "GOOGLE_CLOUD_PROJECT=p GOOGLE_CLOUD_LOCATION=eu",
                "vertex-gemini https://aiplatform.eu.rep.googleapis.com/v1beta1/projects/p/locations/eu",
            ),
            (
                "vertex",
                "GOOGLE_API_KEY=k",
                "vertex-gemini https://aiplatform.googleapis.com/v1beta1",
            ),
            (
                "vertex-claude",
                "ANTHROPIC_VERTEX_PROJECT_ID=p CLOUD_ML_REGION=us-east5",
                "vertex-anthropic https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5",
            ),
        ] {
            assert_eq!(address(name, variables), expected);
        }
    }
}
