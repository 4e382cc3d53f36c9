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
/// By the start of their names. The rest of /etc can hold keys, which root could read.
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

pub fn base() -> Vec<Access> {
    let settings = std::fs::read_dir("/etc")
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let named = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        SETTINGS.iter().any(|start| name.starts_with(start))
    };
    let paths = FOLDERS
        .iter()
        .chain(SETTINGS_FILES)
        .map(PathBuf::from)
        .chain(settings.filter(named));
    paths
        .filter(|path| path.exists())
        .map(Access::Read)
        .collect()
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
    // Below a folder that is shown already, a link could not be mounted on.
    paths.retain(|path| !policy.shows(path));
    policy.rules.extend(paths.into_iter().map(Access::Read));
}

/// The system and the toolchains, with a home and a temporary folder below `throwaway`. It shows
/// nothing of the workspace, and of the real home folder only the toolchains.
pub fn machine(outer: &Env, workspace: &Workspace, throwaway: &Path) -> io::Result<(Policy, Env)> {
    let (home, temporary) = (throwaway.join("home"), throwaway.join("tmp"));
    [&home, &temporary]
        .into_iter()
        .try_for_each(|folder| private::make_folder(folder))?;
    let (mut tools, mut env) = toolchains(outer, &home)?;
    env.set("TMPDIR", &temporary);
    tools.retain(|path| !real_path(path).starts_with(workspace.root()));
    let mut policy = Policy {
        rules: base(),
        network: false,
    };
    outer
        .home()
        .iter()
        .for_each(|home| policy.conceal(&real_path(home)));
    let own_tools = tools
        .iter()
        .filter(|folder| outer.home().is_some_and(|home| folder.starts_with(home)));
    let entries = own_tools
        .flat_map(std::fs::read_dir)
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let secrets: Vec<_> = entries
        .filter(|path| {
            !path.is_symlink()
                && is_secret_path(path.file_name().unwrap_or_default().as_ref(), path.is_dir())
        })
        .collect();
    show(&mut policy, tools, outer);
    for secret in secrets {
        let hide = if secret.is_dir() {
            Access::HideFolder
        } else {
            Access::HideFile
        };
        policy
            .rules
            .extend(policy.shows(&secret).then(|| hide(secret)));
    }
    workspace
        .own_folders()
        .iter()
        .for_each(|folder| policy.conceal(folder));
    policy.conceal(workspace.root());
    policy
        .rules
        .extend([Access::Write(home), Access::Write(temporary)]);
    Ok((policy, env))
}

fn toolchains(outer: &Env, home: &Path) -> io::Result<(Vec<PathBuf>, Env)> {
    let located = |variable: &str, default: &str| {
        let default = || {
            outer
                .home()
                .filter(|_| !default.is_empty())
                .map(|home| home.join(default))
        };
        outer
            .get(variable)
            .map(PathBuf::from)
            .or_else(default)
            .filter(|folder| folder.is_dir())
    };
    let mut env = outer.only(env::BASIC);
    env.set(
        "PATH",
        std::env::join_paths(outer.search_path()).map_err(io::Error::other)?,
    );
    env.set("HOME", home);
    let mut paths = Vec::new();
    for folder in outer.search_path() {
        // Programs look for their libraries beside their own folder.
        let prefix = folder.parent().filter(|_| folder.ends_with("bin"));
        paths.extend(prefix.iter().flat_map(|prefix| {
            ["lib", "lib64", "libexec", "include", "pyvenv.cfg"].map(|name| prefix.join(name))
        }));
        paths.push(folder);
    }
    for (variable, default) in TOOLCHAINS {
        if let Some(folder) = located(variable, default) {
            env.set(*variable, &folder);
            paths.push(folder);
        }
    }
    if let Some(base) = located("PYTHONUSERBASE", ".local") {
        env.set("PYTHONUSERBASE", &base);
        paths.push(base.join("lib"));
    }
    if let Some(toolchain) = outer.get("RUSTUP_TOOLCHAIN") {
        env.set("RUSTUP_TOOLCHAIN", toolchain);
    }
    if let Some(cargo) = located("CARGO_HOME", ".cargo") {
        paths.extend(borrow_cargo_home(&cargo, &home.join(".cargo"))?);
    }
    Ok((paths, env))
}

/// Cargo needs a home that it can lock, its downloads, and the table that says where they came
/// from. The rest of its home can hold tokens.
fn borrow_cargo_home(real: &Path, throwaway: &Path) -> io::Result<Vec<PathBuf>> {
    std::fs::create_dir_all(throwaway)?;
    let config = std::fs::read_to_string(real.join("config.toml")).unwrap_or_default();
    let mut config: toml::Table = config.parse().unwrap_or_default();
    config.retain(|key, _| key == "source" || key == "registries");
    for (_, table) in config
        .iter_mut()
        .filter_map(|(_, tables)| tables.as_table_mut())
        .flatten()
    {
        if let Some(table) = table.as_table_mut() {
            let has_login =
                |value: &toml::Value| value.as_str().is_some_and(|url| url.contains('@'));
            table.retain(|key, value| key != "token" && !has_login(value));
        }
    }
    std::fs::write(throwaway.join("config.toml"), config.to_string())?;
    let downloads = ["registry", "git"]
        .into_iter()
        .filter(|name| real.join(name).is_dir());
    let link = |name| {
        std::os::unix::fs::symlink(real.join(name), throwaway.join(name)).map(|()| real.join(name))
    };
    downloads.map(link).collect()
}
