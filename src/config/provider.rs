//! Model providers as data: a wire format, a default address, and how the key is sent.

use reqwest::Url;
use serde::Deserialize;

use crate::base::process::Env;
use crate::config::Profile;
use crate::model::{Address, Credential, Login, Wire};
use crate::types::Failure;

/// A built-in profile's `provider` table.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub wire: Wire,
    /// The base URL, unless the profile or its variable gives one.
    pub default_url: String,
    /// The header that holds the bare key. With none, the key is sent as a bearer token.
    key_header: Option<String>,
    /// The variables whose key is a bearer token in spite of `key_header`.
    #[serde(default)]
    bearer_env: Vec<String>,
    #[serde(default)]
    hosting: Hosting,
}

/// Who runs the server.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Hosting {
    /// The provider does, perhaps behind a gateway.
    #[default]
    Provider,
    /// The provider does at the default address. Any other server may need no key, and may
    /// truncate prompts.
    Anyone,
    /// The user does. It needs no key, may truncate prompts, and may be given as a bare host.
    User { port: u16, path: String },
}

impl Provider {
    /// Fails if the server needs a key and there is none.
    pub fn address(&self, profile: &Profile, env: &Env) -> Result<Address, Failure> {
        let given_url = profile.given_url(env);
        let key = profile.key(env);
        let needs_key = match self.hosting {
            Hosting::Provider => given_url.is_none() || !profile.key_env.is_empty(),
            Hosting::Anyone => given_url.is_none(),
            Hosting::User { .. } => false,
        };
        if needs_key && key.is_none() {
            return Err(missing_key(profile));
        }
        let url = given_url.unwrap_or(&self.default_url);
        let (base_url, may_truncate) = match &self.hosting {
            Hosting::Provider => (url.into(), false),
            Hosting::Anyone => (url.into(), host_of(url) != host_of(&self.default_url)),
            Hosting::User { port, path } => (complete_url(url, *port, path), true),
        };
        Ok(Address {
            base_url,
            login: key.map(|key| self.login(key)),
            may_truncate,
        })
    }

    fn login(&self, key: Credential) -> Login {
        let header = if self.bearer_env.contains(&key.variable) {
            None
        } else {
            self.key_header.clone()
        };
        Login { key, header }
    }
}

fn missing_key(profile: &Profile) -> Failure {
    let mut variables = profile.key_env.clone();
    variables.sort();
    let first = variables
        .first()
        .map_or("`key_env` in the profile", String::as_str);
    Failure::refused(format!("there is no API key in {}", variables.join(" or ")))
        .hint(format!("set {first}"))
}

fn host_of(url: &str) -> Option<String> {
    Url::parse(url).ok()?.host_str().map(String::from)
}

/// Adds the scheme, port and path that an address such as `OLLAMA_HOST` leaves out.
fn complete_url(given: &str, port: u16, path: &str) -> String {
    let host = given.trim_end_matches('/').trim_end_matches(path);
    let after_ipv6 = host.rsplit_once(']').map_or(host, |(_, rest)| rest);
    if host.contains("://") {
        format!("{host}{path}")
    } else if after_ipv6.contains(':') {
        format!("http://{host}{path}")
    } else {
        format!("http://{host}:{port}{path}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_host_becomes_a_url() {
        for (given, expected) in [
            ("box", "http://box:11434/v1"),
            ("box:80", "http://box:80/v1"),
            ("[::1]", "http://[::1]:11434/v1"),
            ("[::1]:80", "http://[::1]:80/v1"),
            ("https://box/", "https://box/v1"),
            ("http://box:80/v1/", "http://box:80/v1"),
        ] {
            assert_eq!(complete_url(given, 11434, "/v1"), expected);
        }
    }
}
