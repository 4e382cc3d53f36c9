//! What a path's names alone say of its content.

use std::borrow::Cow;
use std::path::Path;

use super::lists::{
    CLOUD_FOLDERS, CODE, CREDENTIAL_SETTINGS, PIPELINES, SAMPLES, SECRET_FILES, SECRET_FOLDERS,
    TEST_PATHS,
};

pub(crate) fn is_secret_path(path: &Path, is_dir: bool) -> bool {
    if SECRET_FOLDERS.has_part_of(path) {
        return true;
    }
    // A folder named `.env` is a Python environment, not a list of keys.
    if is_dir {
        return false;
    }
    // Editors leave copies such as `.env~` and `#.env#`.
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let original = match name.trim_matches(['~', '#']) {
        trimmed if trimmed == name => Cow::Borrowed(path),
        trimmed => path.with_file_name(trimmed).into(),
    };
    let is_listed = SECRET_FILES.has_end_of(&original)
        || (is_in_cloud_folder(path) && !CODE.has_end_of(path) && !PIPELINES.has_end_of(path));
    is_listed && !SAMPLES.has_end_of(path)
}

pub(crate) fn is_in_cloud_folder(path: &Path) -> bool {
    CLOUD_FOLDERS.has_part_of(path)
}

/// Whether the path is that of a test, an example, or their data.
pub(super) fn is_test_path(path: &Path) -> bool {
    TEST_PATHS.has_part_of(path)
}

/// Whether the file is of a kind that is meant to hold credentials.
pub(super) fn holds_credentials(path: &Path) -> bool {
    CREDENTIAL_SETTINGS.has_end_of(path) || is_secret_path(path, false)
}

/// Whether a secret file also holds settings that commands must obey, such as `ignore-scripts`.
pub(crate) fn holds_tool_settings(path: &Path) -> bool {
    path.ends_with(".npmrc")
}

pub(crate) fn is_git_path(path: &Path) -> bool {
    path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_secrets_and_of_their_harmless_neighbours() {
        for path in [
            ".env",
            "a/.ENV.local",
            "prod.env",
            ".env~",
            ".git/config",
            "x/id_rsa",
            "tls.key",
            ".aws/credentials",
            ".aws/sso/cache/a.json",
            ".azure/msal_token_cache.json",
            ".kube/prod.yaml",
        ] {
            assert!(is_secret_path(Path::new(path), false), "{path}");
        }
        for path in [
            ".env.example",
            "id_rsa.pub",
            ".gitignore",
            ".github/ci.yml",
            "env.py",
            ".env/lib/a.py",
            ".azure/pipelines/ci.yml",
            ".aws/task-definition.json",
        ] {
            assert!(!is_secret_path(Path::new(path), false), "{path}");
        }
    }
}
