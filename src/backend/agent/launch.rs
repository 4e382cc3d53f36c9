//! An agent program's command line, files and sandbox, from its profile.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::login::users_copy;
use crate::backend::{base_url, credential, mcp_config};
use crate::base::private;
use crate::base::process::{Env, Launch, env};
use crate::config::{Host, Profile};
use crate::plan::Plan;
use crate::sandbox::{Access, Policy, system};
use crate::workspace::{RelPath, real_path};

/// The values of a profile's `{placeholders}`.
pub struct Placeholders(Vec<(&'static str, String)>);

impl Placeholders {
    pub fn new(plan: &Plan, host: &Host, folder: &Path) -> Placeholders {
        let path = |name: &str| folder.join(name).to_string_lossy().into_owned();
        Placeholders(vec![
            ("{relay}", host.program.to_string_lossy().into_owned()),
            ("{socket}", path("door/gate.sock")),
            ("{mcp_config}", path("door/mcp.json")),
            ("{home}", path("home")),
            ("{model}", plan.model.clone().unwrap_or_default()),
            (
                "{base_url}",
                base_url(&plan.profile, &host.env)
                    .unwrap_or_default()
                    .into(),
            ),
        ])
    }

    pub fn fill(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (name, value)| {
            text.replace(name, value)
        })
    }

    pub fn command(&self, profile: &Profile) -> Vec<String> {
        let optional = [
            ("{model}", &profile.model_args),
            ("{base_url}", &profile.base_url_args),
        ];
        let optional = optional
            .into_iter()
            .filter(|(name, _)| !self.fill(name).is_empty())
            .flat_map(|(_, args)| args);
        profile
            .command
            .iter()
            .chain(optional)
            .map(|word| self.fill(word))
            .collect()
    }
}

/// Fills `folder` with the program's home, an empty working folder, and its door to the gate.
pub fn prepare(
    program: &Path,
    plan: &Plan,
    host: &Host,
    folder: &Path,
) -> io::Result<(Policy, Launch)> {
    let (profile, placeholders) = (&plan.profile, Placeholders::new(plan, host, folder));
    let (mut policy, machine_env) = system::machine(&host.env, &host.workspace, folder)?;
    let passed = [
        host.env.only(env::NETWORK),
        host.env.only(&profile.pass_env),
    ];
    let mut env: Env = passed
        .iter()
        .chain([&machine_env])
        .flat_map(Env::iter)
        .collect();
    // Only the environment gets the key: any user can read a command line.
    let key = credential(profile, &host.env)
        .map(|key| key.value)
        .unwrap_or_default();
    for (name, value) in &profile.set_env {
        Some(placeholders.fill(value).replace("{key}", &key))
            .filter(|value| !value.is_empty())
            .into_iter()
            .for_each(|value| env.set(name, value));
    }
    env.set("YORI_MCP_CONFIG", placeholders.fill("{mcp_config}"));
    private::write(
        placeholders.fill("{mcp_config}").as_ref(),
        mcp_config(host, placeholders.fill("{socket}").as_ref()),
    )?;
    for (name, content) in &profile.files {
        let inner = RelPath::new(name).ok_or_else(|| {
            io::Error::other(format!(
                "the file {name} is not relative to the home folder"
            ))
        })?;
        private::write(
            &folder.join("home").join(inner),
            with_kept_settings(placeholders.fill(content), name, profile, &host.env),
        )?;
    }
    private::make_folder(&folder.join("work"))?;

    let args = placeholders.command(profile).split_off(1);
    let mut install = install_of(program, &host.env);
    let scripts = args
        .iter()
        .map(Path::new)
        .filter(|path| path.is_absolute() && path.is_file() && !path.starts_with(folder));
    install.extend(
        scripts
            .map(PathBuf::from)
            .chain(profile.install.iter().map(PathBuf::from))
            .chain([host.program.clone()]),
    );
    install.extend(
        ["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"]
            .iter()
            .filter_map(|name| env.get(name))
            .map(PathBuf::from),
    );
    install.retain(|path| !host.workspace.root().starts_with(real_path(path)));
    system::show(&mut policy, install, &host.env);
    policy.rules.extend([
        Access::Read(folder.join("door")),
        Access::Write(folder.join("work")),
    ]);
    policy.network = true;
    Ok((
        policy,
        Launch {
            program: real_path(program),
            args: args.into_iter().map(Into::into).collect(),
            env,
            folder: folder.join("work"),
        },
    ))
}

/// The program, the package that it is part of, and the same for its interpreter.
fn install_of(program: &Path, env: &Env) -> Vec<PathBuf> {
    let mut start = String::new();
    let _ = std::fs::File::open(program).and_then(|file| file.take(256).read_to_string(&mut start));
    let words = start
        .strip_prefix("#!")
        .and_then(|line| line.lines().next())
        .unwrap_or_default()
        .split_whitespace();
    let interpreter = words
        .filter(|word| !word.ends_with("/env") && !word.starts_with('-'))
        .take(1)
        .filter_map(|word| env.which(word));
    let mut paths = Vec::new();
    for file in [program.to_owned()]
        .into_iter()
        .chain(interpreter)
        .flat_map(|file| [real_path(&file), file])
    {
        let package = file
            .ancestors()
            .filter(|folder| folder.ends_with("node_modules") || folder.join("pyvenv.cfg").exists())
            .last();
        paths.push(package.unwrap_or(&file).to_owned());
    }
    paths
}

fn with_kept_settings(content: String, name: &str, profile: &Profile, env: &Env) -> String {
    let merge = || {
        let pointers = profile.keep_settings.get(name)?;
        let users: Value =
            serde_json::from_slice(&std::fs::read(users_copy(name, profile, env)?).ok()?).ok()?;
        let mut ours: Value = serde_json::from_str(&content).ok()?;
        for pointer in pointers {
            if let Some((place, value)) = ours.pointer_mut(pointer).zip(users.pointer(pointer)) {
                *place = value.clone();
            }
        }
        Some(ours.to_string())
    };
    merge().unwrap_or(content)
}
