//! `yori-code doctor`. It asks no model, so it cannot tell whether a key or a login is good. It
//! does start each of the user's servers, to list its tools.

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::json;

use crate::backend::{self, Readiness};
use crate::base::private;
use crate::base::text::{count, escape_line};
use crate::cli::context::Context;
use crate::cli::output::{GREEN, YELLOW, eprint, paint, print, print_json, width};
use crate::cli::{CommandResult, interruptible, render};
use crate::config::{BackendSpec, Engine, Host, Server};
use crate::gate::servers::list_tools;
use crate::sandbox::Sandbox;
use crate::types::{Failure, Status};
use crate::workspace::Secrets;

const SANDBOX: &str = "sandbox";

#[derive(Serialize)]
struct Checkup {
    name: String,
    ready: bool,
    /// What was found, or what is missing.
    detail: String,
    fix: Option<String>,
}

impl Checkup {
    fn new(name: &str, found: Result<String, Failure>) -> Checkup {
        let ready = found.is_ok();
        let (detail, fix) = match found {
            Ok(detail) => (detail, None),
            Err(failure) => (failure.message, failure.hint),
        };
        Checkup {
            name: name.into(),
            ready,
            detail,
            fix,
        }
    }
}

pub(crate) fn doctor(context: &Context) -> CommandResult {
    let (host, config) = match context.host() {
        Ok(host) => (host, Ok(config_file(context))),
        Err(failure) => (context.host_with(Default::default())?, Err(failure)),
    };
    let mut checks = vec![
        Checkup::new("config", config.clone()),
        Checkup::new("state", state(&host)),
        sandbox(&host),
        Checkup::new("overlay", Ok(overlay(&host).into())),
        Checkup::new("git", git(&host)),
    ];
    for spec in host.profiles.specs() {
        checks.push(Checkup::new(&spec.name, check_backend(&spec, &host)));
    }
    checks.extend(check_servers(&host)?);

    let status = if config.is_ok() {
        Status::Ok
    } else {
        Status::Refused
    };
    if context.json {
        let default = BackendSpec::join(&host.default_backends);
        print_json(&json!({"status": status, "default_backend": default, "checks": checks}));
    } else {
        print_table(&checks, &host);
        if let Err(failure) = config {
            eprint(render::failure(&failure));
        }
    }
    Ok(status)
}

fn print_table(checks: &[Checkup], host: &Host) {
    let mut rows = vec![render::heading(&["CHECK", "READY", "DETAIL"])];
    let mut footer = format!(
        "The default backend is {}.",
        escape_line(&BackendSpec::join(&host.default_backends))
    );
    for check in checks {
        let mut detail = check.detail.clone();
        match &check.fix {
            // This remedy may be a long command, which could not be pasted once it was wrapped.
            Some(fix) if check.name == SANDBOX => {
                footer += &format!("\n\nFor the sandbox: {}", escape_line(fix));
            }
            Some(fix) => detail += &format!("; {fix}"),
            None => {}
        }
        let mark = if check.ready {
            paint(GREEN, "yes")
        } else {
            paint(YELLOW, "no")
        };
        rows.push(vec![escape_line(&check.name), mark, escape_line(&detail)]);
    }
    print(format!("{}\n{footer}", render::table(&rows, width())));
}

fn config_file(context: &Context) -> String {
    match context.config_file() {
        Some(file) if file.exists() => file.display().to_string(),
        Some(file) => format!("{} (not there yet)", file.display()),
        None => "none: HOME is not set".into(),
    }
}

fn git(host: &Host) -> Result<String, Failure> {
    match host.workspace.env().which("git") {
        Some(git) => Ok(git.display().to_string()),
        None => {
            Err(Failure::refused("not on PATH")
                .hint("install git, for --staged, --diff and --trust"))
        }
    }
}

fn sandbox(host: &Host) -> Checkup {
    let sandbox = match host.sandbox() {
        Ok(sandbox) => sandbox,
        Err(failure) => return Checkup::new(SANDBOX, Err(failure)),
    };
    let facts = sandbox.facts();
    let mut detail = format!("{} refused a forbidden write", facts.name);
    let mut fix = None;
    if let Some(fault) = &sandbox.without_bubblewrap {
        detail += &format!("; it is used since {}", fault.message);
        fix.clone_from(&fault.hint);
    } else if host.env.get("YORI_SANDBOX").is_some() {
        detail += "; YORI_SANDBOX chose it";
    } else if host.wall_choice.is_some() {
        detail += "; `sandbox` in your config chose it";
    }
    for shortcoming in facts.shortcomings {
        detail = format!("{}. {shortcoming}", detail.trim_end_matches('.'));
    }
    Checkup {
        fix,
        ..Checkup::new(SANDBOX, Ok(detail))
    }
}

fn overlay(host: &Host) -> &'static str {
    if host.sandbox().is_ok_and(Sandbox::has_layer) {
        "drafts share big dependency folders"
    } else {
        "not needed: with none, a draft copies dependency folders"
    }
}

fn state(host: &Host) -> Result<String, Failure> {
    let store = host.store()?;
    let folder = store.folder();
    if let Err(error) = private::make_folder(folder).and_then(|()| tempfile::tempfile_in(folder)) {
        let unwritable = Failure::refused(format!("cannot be written: {error}"));
        return Err(unwritable.hint("point XDG_STATE_HOME at a writable folder"));
    }
    Ok(folder.display().to_string())
}

/// What was found of a backend that is ready.
pub(super) fn check_backend(spec: &BackendSpec, host: &Host) -> Result<String, Failure> {
    let resolved = host.profiles.resolve(spec)?;
    let backend = backend::for_engine(&resolved.engine);
    match backend.readiness(&resolved.profile, host)? {
        Readiness::Found(found) => Ok(found),
        Readiness::Server { url, .. } => {
            let origin = url.origin().ascii_serialization();
            if backend::listens(&url) {
                return Ok(format!("a server listens at {origin}"));
            }
            Err(Failure::refused(format!("no server listens at {origin}"))
                .hint("start it, or set its address"))
        }
        Readiness::Program(program) => {
            let mut found = program.display().to_string();
            if let Engine::ClaudeCode = resolved.engine {
                let version =
                    interruptible(|_| backend::claude_version(&program, host.workspace.env()))?;
                found = format!("{found}, {version}");
            }
            Ok(format!("{found}; its login is not checked"))
        }
    }
}

fn check_servers(host: &Host) -> Result<Vec<Checkup>, Failure> {
    if host.servers.is_empty() {
        return Ok(Vec::new());
    }
    let secrets = &Secrets::discover(&host.workspace, host.keys(), &[])?;
    let checking = host.servers.iter().map(|(name, server)| async move {
        let tools = list_tools(name, server, host, secrets).await;
        let detail = tools.map(|tools| describe_tools(&tools, server));
        Checkup::new(&format!("servers.{name}"), detail)
    });
    interruptible(|interrupted| async move {
        let checks = interrupted.run_until_cancelled(join_all(checking)).await;
        checks.ok_or_else(Failure::interrupted)
    })
}

fn describe_tools(tools: &[String], server: &Server) -> String {
    let (reading, others): (Vec<_>, Vec<_>) = tools
        .iter()
        .cloned()
        .partition(|tool| server.read_only.contains(tool));
    let mut missing = server.read_only.clone();
    missing.retain(|tool| !tools.contains(tool));
    let mut parts = vec![count(tools.len(), "tool")];
    for (label, names) in [
        ("read-only", reading),
        ("beyond undo", others),
        ("in `read_only`, but not there", missing),
    ] {
        if !names.is_empty() {
            parts.push(format!("{label}: {}", names.join(", ")));
        }
    }
    parts.join("; ")
}
