//! The signed claims with which a service account proves who it is.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::types::Failure;

const LIFETIME_SECONDS: i64 = 600;

/// A JSON Web Token that is valid from now, signed by the RSA key in `pem`.
pub(super) fn signed(mut header: Value, mut claims: Value, pem: &str) -> Result<String, Failure> {
    let unusable = || Failure::refused("the login holds no unencrypted RSA key in PEM form");
    let key = match PrivateKeyDer::from_pem_slice(pem.as_bytes()) {
        Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()),
        Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()),
        _ => return Err(unusable()),
    };
    let key = key.map_err(|_| unusable())?;

    let now = jiff::Timestamp::now().as_second();
    header["alg"] = json!("RS256");
    header["typ"] = json!("JWT");
    claims["iat"] = json!(now);
    claims["exp"] = json!(now + LIFETIME_SECONDS);
    let message = format!(
        "{}.{}",
        encode(header.to_string()),
        encode(claims.to_string())
    );
    let mut signature = vec![0; key.public().modulus_len()];
    let random = SystemRandom::new();
    key.sign(
        &RSA_PKCS1_SHA256,
        &random,
        message.as_bytes(),
        &mut signature,
    )
    .map_err(|_| unusable())?;
    Ok(format!("{message}.{}", encode(signature)))
}

/// Base64 as a token spells it.
pub(super) fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
