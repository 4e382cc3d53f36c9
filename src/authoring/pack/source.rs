//! Where a pack comes from, as the user writes it: `URL` or `URL@REF`.

use std::path::Path;

use crate::types::Failure;
use crate::workspace::Secrets;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PackSource {
    /// Anything that `git clone` takes. A relative path starts at the workspace's root.
    pub url: String,
    /// A branch, a tag or a commit. `None` is the repository's default branch.
    pub reference: Option<String>,
}

impl PackSource {
    /// `folder` is where the user typed it, and `root` is the workspace.
    pub(crate) fn parse(given: &str, folder: &Path, root: &Path) -> Result<PackSource, Failure> {
        // An `@` before the path belongs to a login, as in `git@host:team/packs`.
        let path_start = match given.split_once("://") {
            Some((scheme, rest)) => {
                scheme.len() + "://".len() + rest.find('/').unwrap_or(rest.len())
            }
            None if folder.join(given).exists() => given.len(),
            None => given.find([':', '/']).unwrap_or(0),
        };
        let (host, path) = given.split_at(path_start);
        if let Some((login, _)) = host.rsplit_once('@')
            && let Some((scheme, user)) = login.split_once("://")
            && (user.contains(':') || Secrets::default().mask(user) != user)
        {
            let message = format!(
                "this {scheme} URL holds a password or token, and the lock file is committed"
            );
            return Err(Failure::refused(message).hint("leave it out; git's own logins are used"));
        }
        let (path, reference) = split_reference(path);
        let mut url = format!("{host}{path}");
        if folder != root && folder.join(&url).exists() {
            url = folder.join(&url).to_string_lossy().into();
        }
        Ok(PackSource { url, reference })
    }

    /// The repository's name.
    pub(crate) fn name(&self) -> &str {
        let url = self.url.trim_end_matches('/').trim_end_matches(".git");
        let mut names = url.trim_end_matches('/').rsplit(['/', ':']);
        names.next().unwrap_or_default()
    }
}

/// Splits `TEXT@REF`.
pub(crate) fn split_reference(text: &str) -> (&str, Option<String>) {
    match text.rsplit_once('@') {
        Some((start, reference)) if !start.ends_with('/') => (start, Some(reference.into())),
        _ => (text, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(given: &str) -> Result<PackSource, Failure> {
        PackSource::parse(given, "/w".as_ref(), "/w".as_ref())
    }

    #[test]
    fn a_login_is_told_from_a_reference() {
        for (url, reference) in [
            ("git@host.test:team/kit.git", None),
            ("git@host.test:kit.git", Some("v1")),
            ("ssh://git@host.test:22/team/kit", Some("release/1")),
            ("https://me@host.test/@team/kit/", None),
            ("../kit", Some("3f2a9c1")),
        ] {
            let given = reference.map_or(url.into(), |reference| format!("{url}@{reference}"));
            let source = parse(&given).unwrap();
            assert_eq!(
                (&*source.url, source.reference.as_deref(), source.name()),
                (url, reference, "kit")
            );
        }
    }

    #[test]
    fn a_password_is_refused_and_not_repeated() {
        let message = parse("https://me:hunter2@host.test/kit")
            .unwrap_err()
            .message;
        assert!(message.contains("password") && !message.contains("hunter2"));
    }
}
