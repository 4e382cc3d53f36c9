//! An agent program's command line, files and sandbox, from its profile.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::login::{inside_home, users_copy};
use crate::backend::program::{mcp_config, read_users_json};
use crate::base::json::plain;
use crate::base::private;
use crate::base::process::{Env, Launch, env};
use crate::config::{Host, Profile};
use crate::plan::Plan;
use crate::sandbox::{Access, SandboxPolicy, system};
use crate::workspace::real_path;

/// The values of a profile's `{placeholders}`.
pub(crate) struct Placeholders(Vec<(&'static str, String)>);

impl Placeholders {
    pub(crate) fn new(plan: &Plan, host: &Host, folder: &Path) -> Placeholders {
        let path = |name: &str| folder.join(name).to_string_lossy().into_owned();
        let base_url = plan.profile.given_url(&host.env).unwrap_or_default();
        let effort = plan.profile.effort.map(|effort| effort.to_string());
        let mut model = plan.model.as_ref();
        if !base_url.is_empty() {
            model = model.or(plan.profile.for_agent.with_base_url.model.as_ref());
        }
        Placeholders(vec![
            ("{relay}", host.program.to_string_lossy().into_owned()),
            ("{socket}", path("door/gate.sock")),
            ("{mcp_config}", path("door/mcp.json")),
            ("{prompt_file}", path("door/prompt.md")),
            ("{home}", path("home")),
            ("{model}", model.cloned().unwrap_or_default()),
            ("{effort}", effort.unwrap_or_default()),
            ("{base_url}", base_url.into()),
        ])
    }

    pub(crate) fn fill(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (name, value) in &self.0 {
            text = text.replace(name, value);
        }
        text
    }

    fn has(&self, placeholder: &str) -> bool {
        !self.fill(placeholder).is_empty()
    }

    pub(crate) fn command(&self, profile: &Profile) -> Vec<String> {
        let settings = &profile.for_agent;
        let mut words = profile.command.clone();
        if self.has("{model}") {
            words.extend_from_slice(match &settings.with_base_url.model_args {
                Some(args) if self.has("{base_url}") => args,
                _ => &settings.model_args,
            });
        }
        if self.has("{effort}") {
            words.extend_from_slice(&settings.effort_args);
        }
        if self.has("{base_url}") {
            words.extend_from_slice(&settings.base_url_args);
        }
        words.iter().map(|word| self.fill(word)).collect()
    }
}

/// Fills `folder` with the program's home, an empty working folder, and `door`, which holds the
/// gate's socket and the prompt.
pub(crate) fn prepare(
    program: &Path,
    plan: &Plan,
    host: &Host,
    prompt: &str,
    folder: &Path,
) -> io::Result<(SandboxPolicy, Launch)> {
    let profile = &plan.profile;
    let placeholders = Placeholders::new(plan, host, folder);
    let (mut policy, machine_env) = system::for_agent(&host.workspace, folder)?;
    let env = environment(profile, &placeholders, &host.env, &machine_env);
    write_files(profile, &placeholders, host, folder)?;
    private::write(placeholders.fill("{prompt_file}").as_ref(), prompt)?;
    let args = placeholders.command(profile).split_off(1);

    let mut visible = install_of(program, host.workspace.env());
    for path in args.iter().map(Path::new) {
        // An argument may be the script that the program runs.
        if path.is_absolute() && path.is_file() && !path.starts_with(folder) {
            visible.push(path.into());
        }
    }
    visible.extend(profile.for_agent.install.iter().map(PathBuf::from));
    visible.push(host.program.clone());
    for name in ["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"] {
        if let Some(path) = env.get(name) {
            visible.push(path.into());
        }
    }
    visible.retain(|path| !host.workspace.root().starts_with(real_path(path)));
    system::show(&mut policy, visible, &host.env);
    policy.rules.push(Access::Read(folder.join("door")));
    // macOS grants a socket only by its own path.
    policy
        .rules
        .push(Access::Read(folder.join("door/gate.sock")));
    policy.rules.push(Access::Write(folder.join("work")));

    let launch = Launch {
        program: real_path(program),
        args: args.into_iter().map(Into::into).collect(),
        env,
        folder: folder.join("work"),
    };
    Ok((policy, launch))
}

fn environment(profile: &Profile, placeholders: &Placeholders, outer: &Env, machine: &Env) -> Env {
    let layers = [
        &outer.only(env::NETWORK),
        &outer.only(&profile.pass_env),
        machine,
    ];
    let mut env: Env = layers.into_iter().flat_map(Env::iter).collect();
    // Fill in the key only here, since any user can read a command line.
    let key = profile.key(outer).map(|key| key.value).unwrap_or_default();
    let mut to_set = profile.for_agent.set_env.clone();
    if placeholders.has("{base_url}") {
        to_set.extend(profile.for_agent.with_base_url.set_env.clone());
    }
    for (name, value) in &to_set {
        let value = placeholders.fill(value).replace("{key}", &key);
        if !value.is_empty() {
            env.set(name, value);
        }
    }
    env.set("YORI_MCP_CONFIG", placeholders.fill("{mcp_config}"));
    env
}

fn write_files(
    profile: &Profile,
    placeholders: &Placeholders,
    host: &Host,
    folder: &Path,
) -> io::Result<()> {
    let config = mcp_config(host, placeholders.fill("{socket}").as_ref());
    private::write(placeholders.fill("{mcp_config}").as_ref(), config)?;
    let mut files = profile.for_agent.files.clone();
    for name in profile.for_agent.keep_settings.keys() {
        files.entry(name.clone()).or_insert("{}".into());
    }
    for (name, content) in &files {
        let inner = inside_home(name)?;
        let content = placeholders.fill(content);
        let content = with_kept_settings(content, name, profile, &host.env)?;
        private::write(&folder.join("home").join(inner), content)?;
    }
    private::make_folder(&folder.join("work"))
}

/// The program, the package that it is part of, and the same for its interpreter.
fn install_of(program: &Path, env: &Env) -> Vec<PathBuf> {
    let is_package = |folder: &&Path| {
        let marks = ["pyvenv.cfg", "conda-meta"];
        folder.ends_with("node_modules") || marks.iter().any(|mark| folder.join(mark).exists())
    };
    let mut programs = vec![program.to_owned()];
    programs.extend(interpreter_of(program, env));
    let mut paths = Vec::new();
    for program in programs {
        for file in [real_path(&program), program] {
            let outermost_package = file.ancestors().filter(is_package).last();
            paths.push(outermost_package.unwrap_or(&file).to_owned());
        }
    }
    paths
}

/// The program that a script's `#!` line names.
fn interpreter_of(program: &Path, env: &Env) -> Option<PathBuf> {
    let mut start = Vec::new();
    let file = std::fs::File::open(program).ok()?;
    file.take(256).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
    let line = start.strip_prefix("#!")?.lines().next()?;
    let name = line
        .split_whitespace()
        .find(|word| !word.ends_with("/env") && !word.starts_with('-'))?;
    env.which(name)
}

/// A JSON file's content with the user's own values for `keep_settings`, if there are any.
fn with_kept_settings(
    content: String,
    name: &str,
    profile: &Profile,
    env: &Env,
) -> io::Result<String> {
    let settings = &profile.for_agent;
    let (Some(pointers), Some(users_file)) = (
        settings.keep_settings.get(name),
        users_copy(name, profile, env),
    ) else {
        return Ok(content);
    };
    let users = Value::Object(read_users_json(&users_file)?);
    let yields =
        |value: &Value| profile.key(env).is_some() && settings.yield_to_key.contains(&plain(value));
    let mut ours: Value = serde_json::from_str(&content).map_err(|error| {
        io::Error::other(format!(
            "{name} in the profile's `files` is not JSON: {error}"
        ))
    })?;
    for pointer in pointers {
        if let Some(value) = users.pointer(pointer)
            && !yields(value)
        {
            set_at(&mut ours, pointer, value.clone());
        }
    }
    Ok(ours.to_string())
}

/// Makes any object on the way that is not there yet.
fn set_at(mut setting: &mut Value, pointer: &str, value: Value) {
    if let Some(present) = setting.pointer_mut(pointer) {
        *present = value;
        return;
    }
    for name in pointer.split('/').skip(1) {
        if !setting.is_object() {
            *setting = Value::Object(Default::default());
        }
        setting = &mut setting[name.replace("~1", "/").replace("~0", "~")];
    }
    *setting = value;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interpreter_is_found_wherever_the_scripts_start_is_cut() {
        let script = tempfile::NamedTempFile::new().unwrap();
        for padding in ["", " "] {
            let text = format!("#!/bin/sh\n#{padding}{}", "é".repeat(200));
            std::fs::write(&script, text).unwrap();
            let found = interpreter_of(script.path(), &Env::default());
            assert_eq!(found, Some("/bin/sh".into()));
        }
    }
}
