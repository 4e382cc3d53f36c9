//! Keys, and how a request carries one.

use reqwest::header::HeaderValue;

use crate::types::Failure;

/// A key and the variable that it came from. It has no `Debug`, so that it cannot be printed.
#[derive(Clone)]
pub struct Credential {
    pub variable: String,
    pub value: String,
}

#[derive(Clone)]
pub struct Login {
    pub key: Credential,
    /// The header that holds the bare key. With none, the key is sent as a bearer token.
    pub header: Option<String>,
}

impl Login {
    /// The name and value of the header that carries the key.
    pub(super) fn to_header(&self) -> Result<(String, HeaderValue), Failure> {
        let Credential { variable, value } = &self.key;
        if !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Failure::refused(format!(
                "{variable} holds a space or another character that no key has"
            )));
        }
        let (name, text) = match &self.header {
            Some(name) => (name.clone(), value.clone()),
            None => ("authorization".into(), format!("Bearer {value}")),
        };
        let mut value = HeaderValue::try_from(text).expect("the key is printable");
        value.set_sensitive(true);
        Ok((name, value))
    }
}
