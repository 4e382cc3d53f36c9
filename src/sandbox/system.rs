//! What of the machine a sandboxed program sees: the system, and the usual toolchains.

use std::io;
use std::path::{Path, PathBuf};

use super::{Access, Policy};
use crate::base::private;
use crate::base::process::{Env, env};
use crate::workspace::secrets::is_secret_path;
use crate::workspace::{Workspace, real_path};

const FOLDERS: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/System/Library",
    "/Library/Developer",
    "/Library/Frameworks",
    "/opt/homebrew",
];
/// The entries of /etc that are shown, by the start of their names. The rest can hold keys, which
/// root could read.
const SETTINGS: &[&str] = &[
    "alternatives",
    "ca-certificates",
    "fonts",
    "gai.conf",
    "host.conf",
    "hosts",
    "java",
    "ld.so.",
    "locale",
    "localtime",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "protocols",
    "python",
    "resolv.conf",
    "services",
    "timezone",
];
const SETTINGS_FILES: &[&str] = &[
    "/etc/passwd",
    "/etc/group",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
];
/// A variable that locates a toolchain, and its default below the home folder.
const TOOLCHAINS: &[(&str, &str)] = &[
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    ("PIPX_HOME", ".local/share/pipx"),
    ("UV_TOOL_DIR", ".local/share/uv/tools"),
    ("NVM_DIR", ".nvm"),
    ("VOLTA_HOME", ".volta"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("RBENV_ROOT", ".rbenv"),
    ("GOMODCACHE", "go/pkg/mod"),
    ("GOROOT", ""),
    ("JAVA_HOME", ""),
    ("VIRTUAL_ENV", ""),
];

/// The system's programs, libraries and harmless settings, read-only.
pub fn base() -> Vec<Access> {
    let mut paths: Vec<_> = FOLDERS
        .iter()
        .chain(SETTINGS_FILES)
        .map(PathBuf::from)
        .collect();
    for entry in std::fs::read_dir("/etc").into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if SETTINGS.iter().any(|start| name.starts_with(start)) {
            paths.push(entry.path());
        }
    }
    paths.retain(|path| path.exists());
    paths.into_iter().map(Access::Read).collect()
}

/// Shows paths read-only, but none that holds the home folder.
pub fn show(policy: &mut Policy, mut paths: Vec<PathBuf>, env: &Env) {
    let home = env.home().map(|home| real_path(&home));
    let too_wide = |path: &Path| {
        let real = real_path(path);
        real.parent().is_none()
            || real == Path::new("/tmp")
            || home.as_ref().is_some_and(|home| home.starts_with(&real))
    };
    paths.retain(|path| path.is_absolute() && path.exists() && !too_wide(path));
    paths.sort();
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    // Skip what is shown already, since a link there could not be mounted on.
    paths.retain(|path| !policy.shows(path));
    policy.rules.extend(paths.into_iter().map(Access::Read));
}

/// The system and the toolchains, with a home and a temporary folder below `throwaway`. It shows
/// nothing of the workspace, and of the real home folder only the toolchains.
pub fn machine(outer: &Env, workspace: &Workspace, throwaway: &Path) -> io::Result<(Policy, Env)> {
    let home = throwaway.join("home");
    let temporary = throwaway.join("tmp");
    private::make_folder(&home)?;
    private::make_folder(&temporary)?;
    let (mut tools, mut env) = toolchains(outer, &home)?;
    env.set("TMPDIR", &temporary);
    tools.retain(|path| !real_path(path).starts_with(workspace.root()));
    let mut policy = Policy {
        rules: base(),
        network: false,
    };
    let mut secrets = Vec::new();
    if let Some(real_home) = outer.home() {
        policy.conceal(&real_path(&real_home));
        secrets = secrets_in_tools(&tools, &real_home);
    }
    show(&mut policy, tools, outer);
    for rule in secrets {
        if policy.shows(rule.path()) {
            policy.rules.push(rule);
        }
    }
    for folder in workspace.own_folders() {
        policy.conceal(folder);
    }
    policy.conceal(workspace.root());
    policy
        .rules
        .extend([Access::Write(home), Access::Write(temporary)]);
    Ok((policy, env))
}

/// Rules that hide the secrets directly in those tool folders that lie in the home folder.
fn secrets_in_tools(tools: &[PathBuf], home: &Path) -> Vec<Access> {
    let mut rules = Vec::new();
    for folder in tools.iter().filter(|folder| folder.starts_with(home)) {
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let path = entry.path();
            let is_dir = path.is_dir();
            if path.is_symlink() || !is_secret_path(entry.file_name().as_ref(), is_dir) {
                continue;
            }
            if is_dir {
                rules.push(Access::HideFolder(path));
            } else {
                rules.push(Access::HideFile(path));
            }
        }
    }
    rules
}

/// The folder that a variable names, or else its default below the home folder, if it exists.
fn locate(outer: &Env, variable: &str, default: &str) -> Option<PathBuf> {
    let folder = match outer.get(variable) {
        Some(folder) => PathBuf::from(folder),
        None if default.is_empty() => return None,
        None => outer.home()?.join(default),
    };
    folder.is_dir().then_some(folder)
}

/// The paths that the user's toolchains need, and the variables that lead to them.
fn toolchains(outer: &Env, home: &Path) -> io::Result<(Vec<PathBuf>, Env)> {
    let mut env = outer.only(env::BASIC);
    env.set(
        "PATH",
        std::env::join_paths(outer.search_path()).map_err(io::Error::other)?,
    );
    env.set("HOME", home);
    let mut paths = Vec::new();
    for folder in outer.search_path() {
        // Add the folders beside `bin`, where programs look for their libraries.
        if folder.ends_with("bin")
            && let Some(prefix) = folder.parent()
        {
            for name in ["lib", "lib64", "libexec", "include", "pyvenv.cfg"] {
                paths.push(prefix.join(name));
            }
        }
        paths.push(folder);
    }
    for (variable, default) in TOOLCHAINS {
        if let Some(folder) = locate(outer, variable, default) {
            env.set(*variable, &folder);
            paths.push(folder);
        }
    }
    if let Some(base) = locate(outer, "PYTHONUSERBASE", ".local") {
        env.set("PYTHONUSERBASE", &base);
        paths.push(base.join("lib"));
    }
    if let Some(toolchain) = outer.get("RUSTUP_TOOLCHAIN") {
        env.set("RUSTUP_TOOLCHAIN", toolchain);
    }
    if let Some(cargo) = locate(outer, "CARGO_HOME", ".cargo") {
        paths.extend(borrow_cargo_home(&cargo, &home.join(".cargo"))?);
    }
    Ok((paths, env))
}

/// Makes a throwaway home for Cargo, and returns the real folders that it links to. Cargo needs a
/// home that it can lock, its downloads, and the table that says where they came from. The rest
/// of its home can hold tokens.
fn borrow_cargo_home(real: &Path, throwaway: &Path) -> io::Result<Vec<PathBuf>> {
    std::fs::create_dir_all(throwaway)?;
    let config = std::fs::read_to_string(real.join("config.toml")).unwrap_or_default();
    std::fs::write(throwaway.join("config.toml"), cargo_sources(&config))?;
    let mut linked = Vec::new();
    for name in ["registry", "git"] {
        let downloads = real.join(name);
        if downloads.is_dir() {
            std::os::unix::fs::symlink(&downloads, throwaway.join(name))?;
            linked.push(downloads);
        }
    }
    Ok(linked)
}

/// The sources and registries of a Cargo config, without tokens and logins.
fn cargo_sources(config: &str) -> String {
    let mut config: toml::Table = config.parse().unwrap_or_default();
    config.retain(|key, _| key == "source" || key == "registries");
    let has_login = |value: &toml::Value| value.as_str().is_some_and(|url| url.contains('@'));
    for (_, section) in &mut config {
        let Some(section) = section.as_table_mut() else {
            continue;
        };
        for (_, source) in section {
            if let Some(source) = source.as_table_mut() {
                source.retain(|key, value| key != "token" && !has_login(value));
            }
        }
    }
    config.to_string()
}
