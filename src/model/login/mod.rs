//! Keys, where they come from, and how a request carries one.

mod aws;
mod aws_profile;
mod aws_signature;
mod azure;
mod cloud;
mod command;
mod google;
mod ini;
mod jwt;
mod token_request;

use std::sync::Mutex;

use reqwest::Request;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};

use self::aws_signature::AwsKey;
pub(crate) use self::cloud::{Cloud, CloudLogin};
pub(crate) use self::command::KeyCommand;
use crate::types::Failure;

/// A key and the variable that it came from. It has no `Debug`, so that it cannot be printed.
#[derive(Clone)]
pub(crate) struct Credential {
    pub variable: String,
    pub value: String,
}

pub(crate) enum KeySource {
    Variable(Credential),
    Command(KeyCommand),
    Cloud(CloudLogin),
}

#[derive(Clone, PartialEq)]
pub(super) enum Key {
    /// It is sent as it is.
    Token(String),
    /// It signs each request.
    Aws(AwsKey),
}

impl Key {
    /// The parts that no message may quote.
    pub(super) fn secrets(&self) -> Vec<String> {
        match self {
            Key::Token(token) => vec![token.clone()],
            Key::Aws(key) => key.secrets(),
        }
    }

    fn fits_in_a_header(&self) -> bool {
        self.secrets().iter().all(|part| is_one_word(part))
    }
}

fn is_one_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Where a key comes from, and the one that is in use.
pub(crate) struct Login {
    pub source: KeySource,
    /// The header that holds the bare key. With none, the key is sent as a bearer token.
    pub header: Option<String>,
    /// The key to send. It is locked while one is fetched, so that all passes share that one.
    current: tokio::sync::Mutex<Option<Result<Key, Failure>>>,
    /// The secrets of every key that was fetched.
    fetched: Mutex<Vec<String>>,
}

impl Login {
    /// Fails if a variable's key could not be sent.
    pub(crate) fn new(source: KeySource, header: Option<String>) -> Result<Login, Failure> {
        if let KeySource::Variable(Credential { variable, value }) = &source
            && !is_one_word(value)
        {
            let message = format!("{variable} holds a space or another character that no key has");
            return Err(Failure::refused(message));
        }
        Ok(Login {
            source,
            header,
            current: Default::default(),
            fetched: Mutex::default(),
        })
    }

    /// Names the key in a message.
    pub(crate) fn name(&self) -> String {
        match &self.source {
            KeySource::Variable(key) => format!("the key in {}", key.variable),
            KeySource::Command(_) => "the key that `key_command` prints".into(),
            KeySource::Cloud(login) => login.to_string(),
        }
    }

    pub(super) async fn current(&self) -> Result<Key, Failure> {
        let mut current = self.current.lock().await;
        if let Some(key) = &*current {
            return key.clone();
        }
        let key = match &self.source {
            KeySource::Variable(key) => return Ok(Key::Token(key.value.clone())),
            KeySource::Command(command) => command.token().await,
            KeySource::Cloud(login) => Box::pin(login.key()).await,
        };
        if let Ok(key) = &key {
            let mut fetched = self.fetched.lock().expect("nothing panics with it");
            fetched.extend(key.secrets());
        }
        *current = Some(key.clone());
        key
    }

    /// Forgets a key that the server has refused. False if no other can be had.
    pub(super) async fn renew(&self, refused: &Key) -> bool {
        let mut current = self.current.lock().await;
        // Another pass may have renewed it already.
        if matches!(&*current, Some(Ok(key)) if key == refused) {
            *current = None;
        }
        !matches!(self.source, KeySource::Variable(_))
    }

    pub(crate) fn fetched_secrets(&self) -> Vec<String> {
        self.fetched.lock().expect("nothing panics with it").clone()
    }

    /// Adds a key from [`Login::current`] to a request that has its address and its body.
    pub(super) fn authorise(&self, request: &mut Request, key: &Key) {
        match (key, &self.header) {
            (Key::Aws(key), _) => key.sign_for_bedrock(request),
            (Key::Token(token), Some(name)) => {
                set_secret_header(request, name.parse().expect("it is a built-in's"), token);
            }
            (Key::Token(token), None) => {
                set_secret_header(request, AUTHORIZATION, &format!("Bearer {token}"));
            }
        }
    }
}

fn set_secret_header(request: &mut Request, name: HeaderName, text: &str) {
    let mut value = HeaderValue::try_from(text).expect("keys are checked to be printable");
    value.set_sensitive(true);
    request.headers_mut().insert(name, value);
}
