//! Where an API is, and the headers that the user adds to its requests.

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::{Login, Wire};
use crate::types::Failure;

/// Where an API is, what it speaks, and how to log in to it.
pub(crate) struct ApiAddress {
    pub wire: Wire,
    pub base_url: Url,
    pub login: Option<Login>,
    /// The user's own. Each replaces ours of the same name.
    pub headers: HeaderMap,
    /// The server may drop part of a prompt and still answer 200.
    pub may_truncate: bool,
}

/// Adds as much of `path` as the URL does not end with already, since people paste base URLs
/// with and without their `/v1`, and often whole.
pub(crate) fn complete_path(url: &mut Url, path: &str) {
    let own = url.path().trim_end_matches('/');
    let mut cuts = path
        .match_indices('/')
        .map(|(at, _)| at)
        .chain([path.len()]);
    let overlap = cuts.rfind(|cut| own.ends_with(&path[..*cut]));
    let whole = format!("{own}{}", &path[overlap.unwrap_or(0)..]);
    url.set_path(&whole);
}

/// A later header replaces an earlier one of the same name. The values are marked as secret.
pub(crate) fn header_map(
    headers: &[(impl AsRef<str>, impl AsRef<str>)],
) -> Result<HeaderMap, Failure> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let name = HeaderName::try_from(name.as_ref()).map_err(|_| {
            Failure::refused("a header's name holds a character that HTTP does not allow")
                .hint("write each as \"x-name\" = \"value\"")
        })?;
        let mut value = HeaderValue::try_from(value.as_ref().trim()).map_err(|_| {
            Failure::refused(format!("the header `{name}` holds a control character"))
        })?;
        value.set_sensitive(true);
        map.insert(name, value);
    }
    Ok(map)
}
