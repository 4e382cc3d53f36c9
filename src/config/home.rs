//! Paths in the user's config that begin with `~/`.

use crate::base::process::Env;

const PREFIX: &str = "~/";

/// The path with the home folder in place of `~`. With no home folder, it stays as it is.
pub(crate) fn expand(path: &str, env: &Env) -> String {
    match (path.strip_prefix(PREFIX), env.home()) {
        (Some(rest), Some(home)) => home.join(rest).to_string_lossy().into_owned(),
        _ => path.into(),
    }
}

/// A path inside the home folder, without its `~/` if it has one.
pub(crate) fn relative(path: &str) -> &str {
    path.trim_start_matches(PREFIX)
}
