//! What a path's names say of its content. Case is ignored, because some file systems ignore it.

use std::path::Path;

use crate::workspace::path::has_extension;

/// All in these folders is secret.
const FOLDERS: &[&str] = &[".git", ".ssh", ".gnupg", ".kube", ".env.d"];
/// These hold a cloud's logins in a home folder, and pipelines and templates in a project.
const CLOUD_FOLDERS: &[&str] = &[".aws", ".azure"];
const NAMES: &[&str] = &[
    ".env",
    ".envrc",
    ".netrc",
    "_netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".htpasswd",
    ".git-credentials",
    ".dockercfg",
    ".dev.vars",
    ".vault-token",
    ".vault_pass",
    ".vault_pass.txt",
    ".vault-password",
    ".vault_password",
    ".credentials.json",
    ".bash_history",
    ".zsh_history",
    ".psql_history",
    ".mysql_history",
    ".mylogin.cnf",
    ".s3cfg",
    ".boto",
    ".terraformrc",
    "credentials.json",
    "credentials.toml",
    "credentials.tfrc.json",
    "application_default_credentials.json",
    "kubeconfig",
];
const STARTS: &[&str] = &[
    ".env.",
    ".env-",
    ".env_",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
];
const ENDINGS: &[&str] = &[
    ".env",
    ".key",
    ".p12",
    ".pfx",
    ".ppk",
    ".jks",
    ".keystore",
    ".kdbx",
    ".keytab",
    ".kubeconfig",
    ".tfstate",
    ".tfstate.backup",
    "_accesskeys.csv",
];
const SAMPLES: &[&str] = &[".example", ".sample", ".template", ".dist", ".pub"];
/// A folder, and a name that is secret directly in it.
const PAIRS: &[(&str, &str)] = &[
    (".docker", "config.json"),
    (".codex", "auth.json"),
    ("gh", "hosts.yml"),
    (".gem", "credentials"),
];

/// Files that a project may well commit, and that often hold a credential among their settings.
const SETTINGS_FILES: &[&str] = &[
    ".condarc",
    ".ftpconfig",
    ".my.cnf",
    ".pg_service.conf",
    ".sentryclirc",
    ".yarnrc",
    ".yarnrc.yml",
    "auth.json",
    "auth.toml",
    "bunfig.toml",
    "credentials",
    "credentials.yaml",
    "credentials.yml",
    "gradle.properties",
    "key.properties",
    "keystore.properties",
    "local.properties",
    "local.settings.json",
    "nuget.config",
    "rclone.conf",
    "secrets.json",
    "secrets.toml",
    "secrets.yaml",
    "secrets.yml",
    "settings.xml",
    "sftp.json",
    "wp-config.php",
];
const DEPENDENCY_FOLDERS: &[&str] = &[
    "node_modules",
    "site-packages",
    "target",
    "vendor",
    "bower_components",
    "Pods",
    "__pycache__",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".pnpm-store",
    ".yarn",
];
/// The tools of these files fill a `target` or a `vendor` beside them.
const PACKAGE_FILES: &[&str] = &[
    "Cargo.toml",
    "Gemfile",
    "build.sbt",
    "composer.json",
    "deps.edn",
    "go.mod",
    "package.json",
    "pom.xml",
    "project.clj",
    "pyproject.toml",
    "requirements.txt",
    "setup.py",
];
const BUILD_FOLDERS: &[&str] = &[
    "build",
    "coverage",
    "dist",
    "lib",
    "out",
    ".cache",
    ".next",
    ".nuxt",
    ".output",
    ".svelte-kit",
];
const CODE_EXTENSIONS: &[&str] = &[
    "bicep", "c", "cc", "cjs", "cpp", "cs", "css", "dart", "ex", "exs", "go", "h", "html", "java",
    "js", "jsx", "kt", "lua", "map", "mjs", "php", "py", "rb", "rs", "swift", "tf", "ts", "tsx",
];

fn lower_case(path: &Path) -> String {
    path.to_string_lossy().to_ascii_lowercase()
}

pub(crate) fn is_secret_path(path: &Path, is_dir: bool) -> bool {
    let lower = lower_case(path);
    let mut names = lower.rsplit('/');
    let name = names.next().unwrap_or_default();
    let folder = names.next().unwrap_or_default();
    if lower.split('/').any(|name| FOLDERS.contains(&name)) {
        return true;
    }
    // A folder named `.env` is a Python environment, not a list of keys.
    if is_dir || is_sample(name) {
        return false;
    }
    // Editors leave copies such as `.env~` and `#.env#`.
    let name = name.trim_matches(['~', '#']);
    NAMES.contains(&name)
        || PAIRS.contains(&(folder, name))
        || STARTS.iter().any(|start| name.starts_with(start))
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || (is_in_cloud_folder(path) && !is_pipeline(path, name))
}

pub(crate) fn is_in_cloud_folder(path: &Path) -> bool {
    path.iter().any(|name| {
        CLOUD_FOLDERS
            .iter()
            .any(|folder| name.eq_ignore_ascii_case(folder))
    })
}

/// Whether a file in a cloud's folder is of a kind that its login tools never write.
fn is_pipeline(path: &Path, name: &str) -> bool {
    let is_task_definition = name.contains("task-def") && name.ends_with(".json");
    is_task_definition || is_code(path) || has_extension(path, &["yml", "yaml", "sh", "ps1", "md"])
}

pub(crate) fn is_sample(name: &str) -> bool {
    SAMPLES.iter().any(|sample| name.ends_with(sample))
}

/// Whether the file's secret settings are masked even if git does not ignore it.
pub(crate) fn holds_credentials(path: &Path) -> bool {
    let name = lower_case(path.file_name().unwrap_or_default().as_ref());
    SETTINGS_FILES.contains(&name.as_str())
        || name.ends_with(".tfvars")
        || name.ends_with(".tfvars.json")
        || path.ends_with(".bundle/config")
        || is_secret_path(path, false)
}

/// Whether a secret file also holds settings that commands must obey, such as `ignore-scripts`.
pub(crate) fn holds_tool_settings(path: &Path) -> bool {
    path.ends_with(".npmrc")
}

pub(super) fn is_named_like_dependency(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    DEPENDENCY_FOLDERS.iter().any(|folder| name == *folder)
}

/// Whether a folder on disk has a dependency folder's name, but no tool that would fill it.
pub(super) fn is_namesake(folder: &Path) -> bool {
    let has_tool = || {
        let mut entries = folder.read_dir().into_iter().flatten().flatten();
        PACKAGE_FILES
            .iter()
            .any(|name| folder.with_file_name(name).exists())
            || entries.any(|entry| {
                entry.file_name() == "CACHEDIR.TAG" || has_extension(&entry.path(), &["dist-info"])
            })
    };
    (folder.ends_with("target") || folder.ends_with("vendor")) && !has_tool()
}

pub(crate) fn is_in_build_output(path: &Path) -> bool {
    path.iter()
        .any(|name| BUILD_FOLDERS.iter().any(|folder| name == *folder))
}

pub(crate) fn is_code(path: &Path) -> bool {
    has_extension(path, CODE_EXTENSIONS)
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
