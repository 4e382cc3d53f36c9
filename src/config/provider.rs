//! Model providers as data: a wire format, a default address, and how the key is sent.

use std::collections::BTreeMap;

use reqwest::Url;
use serde::Deserialize;

use crate::base::process::Env;
use crate::config::{OpenAiApi, Profile, base_url};
use crate::model::{
    ApiAddress, Cloud, Credential, KeyCommand, KeySource, Login, Wire, complete_path, header_map,
};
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
    /// The variables, in order, that can hold an address in place of `default_url`'s host.
    #[serde(default)]
    default_host_env: Vec<String>,
    /// Other default URLs, by how the model's id starts.
    #[serde(default)]
    model_urls: BTreeMap<String, String>,
    /// What follows the base URL, unless that holds one of `whole_with` and so is complete.
    #[serde(default)]
    path: String,
    #[serde(default)]
    whole_with: Vec<String>,
    /// What each `{name}` in `default_url` and `path` stands for.
    #[serde(default)]
    parts: BTreeMap<String, AddressPart>,
    /// The header that holds the bare key. With none, the key is sent as a bearer token.
    key_header: Option<String>,
    /// Only a host with this in its name takes `key_header`.
    key_header_host: Option<String>,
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
struct AddressPart {
    env: Vec<String>,
    /// The cloud whose own files give it, if no variable does.
    cloud: Option<Cloud>,
    default: Option<String>,
    /// The values that have a default URL of their own.
    #[serde(default)]
    urls: BTreeMap<String, String>,
}

/// A way in that needs only a key. It is taken when no variable sets a part of the address.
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
    pub(crate) fn address(&self, profile: &Profile, env: &Env) -> Result<ApiAddress, Failure> {
        let key_only = self.key_only.as_ref();
        let key_only = key_only.filter(|_| self.lacks_a_variable(profile, env));
        let key_only = key_only.and_then(|way| Some((way, env.get(&way.env)?)));
        let (base_url, login) = match key_only {
            Some((way, key)) => way.way_in(key, profile, env)?,
            None => {
                let url = self.base_url(profile, env)?;
                let login = self.login(profile, &url, env)?;
                (url, login)
            }
        };
        let mut headers = match login.as_ref().map(|login| &login.source) {
            Some(KeySource::Cloud(login)) => login.headers()?,
            _ => Vec::new(),
        };
        headers.extend(profile.headers(env));
        Ok(ApiAddress {
            wire: self.wire(profile, env)?,
            base_url,
            login,
            headers: header_map(&headers)?,
            may_truncate: self.is_users_own() || self.other_host(profile, env).is_some(),
        })
    }

    /// Whether the user runs the server, wherever it is.
    pub(crate) fn is_users_own(&self) -> bool {
        matches!(self.hosting, Hosting::User { .. })
    }

    /// The variables that can hold a part of the address.
    pub(crate) fn address_variables(&self) -> impl Iterator<Item = &String> {
        self.parts.values().flat_map(|part| &part.env)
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
            .for_api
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
        (!is_within(&host, &own)).then_some(host)
    }

    /// Whether the address needs a part that no variable sets and that has no default.
    fn lacks_a_variable(&self, profile: &Profile, env: &Env) -> bool {
        let is_unset = |part: &AddressPart| part.given(env).is_none() && part.default.is_none();
        let is_whole = profile.given_url(env).is_some_and(|url| self.is_whole(url));
        !is_whole && self.parts.values().any(is_unset)
    }

    fn is_whole(&self, path: &str) -> bool {
        self.whole_with.iter().any(|sign| path.contains(sign))
    }

    fn base_url(&self, profile: &Profile, env: &Env) -> Result<Url, Failure> {
        let text = match (profile.given_url(env), &self.hosting) {
            (Some(given), Hosting::User { port }) => base_url::from_bare_host(given, *port),
            (Some(given), _) => given.into(),
            (None, _) => self.default_url(profile, env)?,
        };
        let mut url = base_url::parse(&text)?;
        if !self.is_whole(url.path()) {
            complete_path(&mut url, &self.fill(&self.path, env)?);
        }
        Ok(url)
    }

    fn default_url(&self, profile: &Profile, env: &Env) -> Result<String, Failure> {
        for part in self.parts.values().filter(|part| !part.urls.is_empty()) {
            if let Some(url) = part.value(env)?.and_then(|value| part.urls.get(&value)) {
                return Ok(url.clone());
            }
        }
        let model = profile.model.as_deref().unwrap_or_default();
        let mut by_model = self.model_urls.iter();
        let by_model = by_model.find(|(start, _)| model.starts_with(*start));
        if by_model.is_none()
            && let Some(given) = self.default_host_env.iter().find_map(|name| env.get(name))
            && let Some(default) = &self.default_url
        {
            let mut url = base_url::parse(given)?;
            let path = default.splitn(4, '/').nth(3).unwrap_or_default();
            complete_path(&mut url, &format!("/{path}"));
            return Ok(url.into());
        }
        let Some(template) = by_model.map(|(_, url)| url).or(self.default_url.as_ref()) else {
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
        for (name, part) in &self.parts {
            let placeholder = format!("{{{name}}}");
            if !template.contains(&placeholder) {
                continue;
            }
            let variables = part.env.join(" or ");
            let Some(value) = part.value(env)? else {
                let refusal = Failure::refused(format!("there is no {name} in {variables}"));
                return Err(refusal.hint(format!("set {}", part.env[0])));
            };
            let fits = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
            if !value.chars().all(fits) {
                return Err(Failure::refused(format!(
                    "the {name} in {variables} holds a character that no {name} has"
                )));
            }
            filled = filled.replace(&placeholder, &value);
        }
        Ok(filled)
    }

    fn login(&self, profile: &Profile, url: &Url, env: &Env) -> Result<Option<Login>, Failure> {
        let login = |source, header| Login::new(source, header).map(Some);
        if let Some(key) = profile.key(env) {
            let host = url.host_str().unwrap_or_default();
            let is_other_host = self
                .key_header_host
                .as_ref()
                .is_some_and(|name| !host.contains(name));
            let is_bearer = is_other_host || self.bearer_env.contains(&key.variable);
            let header = self.key_header.clone().filter(|_| !is_bearer);
            return login(KeySource::Variable(key), header);
        }
        if let [program, args @ ..] = &profile.for_api.key_command[..] {
            let Some(command) = KeyCommand::find(&env.expand_home(program), args, env) else {
                return Err(Failure::refused(format!(
                    "the key command `{program}` is not on PATH"
                ))
                .hint("install it, or set `key_command` or `key_env` in the profile"));
            };
            return login(KeySource::Command(command), None);
        }
        if let Some(cloud) = profile.for_api.cloud_login {
            let found = cloud.find_login(env)?;
            let found = found.ok_or_else(|| missing_login(cloud, profile))?;
            return login(KeySource::Cloud(found), None);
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

impl AddressPart {
    fn given<'a>(&self, env: &'a Env) -> Option<&'a str> {
        self.env.iter().find_map(|variable| env.get(variable))
    }

    fn value(&self, env: &Env) -> Result<Option<String>, Failure> {
        match (self.given(env), self.cloud) {
            (Some(given), _) => Ok(Some(given.into())),
            (None, Some(cloud)) => cloud.address_part(env),
            (None, None) => Ok(self.default.clone()),
        }
    }
}

impl KeyOnly {
    fn way_in(
        &self,
        key: &str,
        profile: &Profile,
        env: &Env,
    ) -> Result<(Url, Option<Login>), Failure> {
        let key = Credential {
            variable: self.env.clone(),
            value: key.into(),
        };
        let mut url = base_url::parse(profile.given_url(env).unwrap_or(&self.url))?;
        complete_path(&mut url, &self.path);
        let login = Login::new(KeySource::Variable(key), Some(self.header.clone()))?;
        Ok((url, Some(login)))
    }
}

fn missing_login(cloud: Cloud, profile: &Profile) -> Failure {
    let (message, hint) = (format!("there is no {cloud} login"), cloud.how_to_log_in());
    if profile.key_env.is_empty() {
        return Failure::refused(message).hint(hint);
    }
    let no_key = missing_key(profile);
    Failure::refused(format!("{}, and {message}", no_key.message))
        .hint(format!("{}, or {hint}", no_key.hint.unwrap_or_default()))
}

fn missing_key(profile: &Profile) -> Failure {
    let mut variables = profile.key_env.clone();
    variables.sort();
    let usual = variables.iter().find(|name| name.ends_with("API_KEY"));
    let hint = usual
        .or(variables.first())
        .map_or("`key_env` in the profile", String::as_str);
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
mod tests;
