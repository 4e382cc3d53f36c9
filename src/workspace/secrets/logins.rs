//! Taking the credentials out of a package manager's settings, so that commands can have the rest.
//!
//! These settings are read by no model, so what only might be a credential goes too.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::is_secret_name;

/// What stands in a URL's path where a token was.
const REMOVED: &str = "TOKEN_REMOVED";

/// The lines of a file such as `.npmrc` that are settings, with no credential in them.
pub(crate) fn without_credentials(text: &str) -> String {
    let mut kept = String::new();
    for line in text.lines() {
        // A line such as `//host/:_authToken=…` is part of the login to one registry.
        let is_login_or_comment = line.trim_start().starts_with(['/', '#', ';']);
        if let Some((name, _)) = line.split_once('=')
            && !is_login_or_comment
            && !is_secret_name(name.rsplit(':').next().unwrap_or(name))
        {
            kept.push_str(line);
        }
        kept.push('\n');
    }
    without_logins(&kept)
}

/// Takes the login, the query and any token in the path out of each web address. Any other URL
/// loses only its password, since its user, as in `ssh://git@`, is no secret.
pub(crate) fn without_logins(text: &str) -> String {
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        let web = r#"(?<scheme>https?://)(?:[^/\s"<]*@)?(?<host>[^/?\s"'<,|]*)(?<path>[^?\s"'<,|]*)(?:\?[^\s"'<,|]*)?"#;
        let other = r"(?<user>://[^/:@\s]*):[^/\s]*@";
        Regex::new(&format!("{web}|{other}")).expect("it is valid")
    });
    if !text.contains("://") {
        return text.into();
    }
    let clean = |url: &Captures| {
        if let Some(user) = url.name("user") {
            return format!("{}@", user.as_str());
        }
        let names = url["path"].split('/');
        let names = names.map(|name| if is_token(name) { REMOVED } else { name });
        format!(
            "{}{}{}",
            &url["scheme"],
            &url["host"],
            Vec::from_iter(names).join("/")
        )
    };
    URL.replace_all(text, clean).into_owned()
}

/// Whether a name in a path has a long piece that is neither words nor a number. Registries such
/// as Cloudsmith and Gemfury put a token there.
fn is_token(name: &str) -> bool {
    const SHORTEST: usize = 8;
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = "^(?:[A-Z]?[a-z]{2,20}(?:[A-Z][a-z]{2,20})*|[A-Z]{2,12})?[0-9]{0,8}$";
        Regex::new(pattern).expect("it is valid")
    });
    let mut pieces = name.split(|c: char| !c.is_ascii_alphanumeric());
    pieces.any(|piece| piece.len() >= SHORTEST && !WORDS.is_match(piece))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_loses_its_credentials_and_keeps_its_address() {
        for (url, clean) in [
            (
                "ssh://git@a.test/i ssh://u:x@a.test",
                "ssh://git@a.test/i ssh://u@a.test",
            ),
            (
                "https://x@a.test,https://y@b.test/?k=1",
                "https://a.test,https://b.test/",
            ),
            (
                "https://a.test/qXzLpWnRtVbKsJdH/shop/simple/",
                "https://a.test/TOKEN_REMOVED/shop/simple/",
            ),
            (
                "https://a.test/priv/9f8a7b6c5d4e3f2a",
                "https://a.test/priv/TOKEN_REMOVED",
            ),
            (
                "https://a.test/123e4567-e89b-12d3-a456-426614174000/",
                "https://a.test/TOKEN_REMOVED/",
            ),
        ] {
            assert_eq!(without_logins(url), clean);
        }
        for url in [
            "https://github.com/rust-lang/crates.io-index",
            "sparse+https://a1b2c3d4e5.test/artifactory/api/cargo/maven2-releases/index/",
            "https://a.test/OurCompany/_packaging/InternalFeed/pypi/manylinux2014/cu118",
            "https://a.test/api/v4/projects/12345678/packages/npm/",
        ] {
            assert_eq!(without_logins(url), url);
        }
    }

    #[test]
    fn an_npmrc_keeps_only_its_settings() {
        let npmrc = "ignore-scripts=true\n@a:registry=https://a.test/k3y9x7q2m5z8w1/\n\
                     //a.test/k3y9x7q2m5z8w1/:username=me\n_auth=x\n# old=x\n";
        assert_eq!(
            without_credentials(npmrc).trim_end(),
            "ignore-scripts=true\n@a:registry=https://a.test/TOKEN_REMOVED/"
        );
    }
}
