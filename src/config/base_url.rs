//! Turns an address, as people write it, into a base URL.

use std::net::Ipv6Addr;

use reqwest::Url;

use crate::types::Failure;

pub(crate) fn parse(text: &str) -> Result<Url, Failure> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(Failure::refused(
            "the base URL must start with http:// or https://, and then name a host",
        )),
    }
}

/// Reads an address as Ollama reads `OLLAMA_HOST`: it may be quoted, and may leave out any of its
/// scheme, host and port. With a scheme, the default port is the scheme's.
pub(crate) fn from_bare_host(given: &str, default_port: u16) -> String {
    let given = given.trim().trim_matches(['"', '\'']).trim();
    let (scheme, rest, default_port) = match given.split_once("://") {
        Some((scheme @ "https", rest)) => (scheme, rest, 443),
        Some((scheme, rest)) => (scheme, rest, 80),
        None if given == "ollama.com" => ("https", given, 443),
        None => ("http", given, default_port),
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (user, place) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let is_ipv6 = |text: &str| text.trim_matches(['[', ']']).parse::<Ipv6Addr>().is_ok();
    let (host, port) = match place.rsplit_once(':') {
        Some(pair) if !is_ipv6(place) => pair,
        _ => (place, ""),
    };
    let host = match host.trim_matches(['[', ']']) {
        // A server that listens on every address is reached on this machine.
        "" | "0.0.0.0" => "127.0.0.1".into(),
        "::" => "[::1]".into(),
        address if is_ipv6(address) => format!("[{address}]"),
        name => name.into(),
    };
    let port = port.parse().unwrap_or(default_port);
    format!("{scheme}://{user}{host}:{port}/{path}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::complete_path;

    #[test]
    fn each_form_of_ollama_host_becomes_a_url() {
        for (given, expected) in [
            ("box", "http://box:11434/v1"),
            ("box:81", "http://box:81/v1"),
            (":81", "http://127.0.0.1:81/v1"),
            ("0.0.0.0", "http://127.0.0.1:11434/v1"),
            ("box:66000", "http://box:11434/v1"),
            (" \"box:81\" ", "http://box:81/v1"),
            ("' box '", "http://box:11434/v1"),
            ("::1", "http://[::1]:11434/v1"),
            ("[::]", "http://[::1]:11434/v1"),
            ("[::1]:81", "http://[::1]:81/v1"),
            ("box/ollama", "http://box:11434/ollama/v1"),
            ("http://box", "http://box/v1"),
            ("http://:81", "http://127.0.0.1:81/v1"),
            ("https://me:word@box/", "https://me:word@box/v1"),
            ("http://box:81/v1/", "http://box:81/v1"),
            ("ollama.com", "https://ollama.com/v1"),
        ] {
            let mut url = parse(&from_bare_host(given, 11434)).unwrap();
            complete_path(&mut url, "/v1");
            assert_eq!(url.as_str(), expected, "{given}");
        }
    }
}
