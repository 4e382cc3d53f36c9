//! `yori-code doctor`. It asks no model, so it cannot tell whether a key or a login is good. It
//! does start each of the user's servers, to list its tools.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;

use crate::backend::{self, Readiness};
use crate::base::private;
use crate::base::text::{count, escape_line};
use crate::cli::context::Context;
use crate::cli::output::{GREEN, YELLOW, eprint, paint, print, print_json, width};
use crate::cli::{CommandResult, interruptible, render};
use crate::config::{Host, Server};
use crate::gate::servers::list_tools;
use crate::sandbox::Sandbox;
use crate::types::{Failure, Status};
use crate::workspace::Secrets;

pub(crate) fn doctor(context: &Context) -> CommandResult {
    let loaded = context.host();
    let host = loaded
        .clone()
        .or_else(|_| context.host_with(Default::default()))?;
    let config = context
        .config_file()
        .map_or("none: HOME is not set".into(), |file| {
            format!(
                "{}{}",
                file.display(),
                if file.exists() {
                    ""
                } else {
                    " (not there yet)"
                }
            )
        });
    let no_git =
        || Failure::refused("not on PATH").hint("install git, for --staged, --diff and --trust");
    let mut checks = vec![
        (
            "config".to_owned(),
            loaded.as_ref().map(|_| config).map_err(Failure::clone),
        ),
        ("state".into(), state(&host)),
        (
            "sandbox".into(),
            host.sandbox()
                .map(|_| format!("{} refused a forbidden write", Sandbox::NAME)),
        ),
        ("layer".into(), layer(&host)),
        (
            "git".into(),
            host.env
                .which("git")
                .map(|git| git.display().to_string())
                .ok_or_else(no_git),
        ),
    ];
    for name in host.profiles.names() {
        checks.push((name.into(), check_backend(name, &host)));
    }
    checks.extend(check_servers(&host)?);
    let status = if loaded.is_ok() {
        Status::Ok
    } else {
        Status::Refused
    };
    if context.json {
        let check = |(name, result): &(String, Result<String, Failure>)| match result {
            Ok(detail) => json!({"name": name, "ready": true, "detail": detail, "fix": null}),
            Err(failure) => {
                json!({"name": name, "ready": false, "detail": failure.message, "fix": failure.hint})
            }
        };
        print_json(
            &json!({"status": status, "default_backend": host.default_backend, "checks": checks.iter().map(check).collect::<Vec<_>>()}),
        );
        return Ok(status);
    }
    let mut rows = vec![["CHECK", "READY", "DETAIL"].map(String::from).into()];
    for (name, result) in checks {
        let (mark, detail) = match result {
            Ok(detail) => (paint(GREEN, "yes"), detail),
            Err(failure) if name == "sandbox" => (paint(YELLOW, "no"), failure.message),
            Err(failure) => (
                paint(YELLOW, "no"),
                failure
                    .hint
                    .iter()
                    .fold(failure.message.clone(), |why, fix| format!("{why}; {fix}")),
            ),
        };
        rows.push(vec![escape_line(&name), mark, escape_line(&detail)]);
    }
    print(format!(
        "{}\nThe default backend is {}.",
        render::table(&rows, width()),
        escape_line(&host.default_backend)
    ));
    // This remedy may be a long command, which could not be pasted once the table had wrapped it.
    if let Err(Failure {
        hint: Some(remedy), ..
    }) = host.sandbox()
    {
        print(format!("\nFor the sandbox: {}", escape_line(&remedy)));
    }
    if let Err(failure) = loaded {
        eprint(render::failure(&failure));
    }
    Ok(status)
}

/// For a server that needs no key. It only connects.
fn listens(url: &str) -> Result<String, Failure> {
    let parsed = reqwest::Url::parse(url)
        .map_err(|error| Failure::refused(format!("its URL is bad: {error}")))?;
    let connects =
        |address| std::net::TcpStream::connect_timeout(address, Duration::from_secs(1)).is_ok();
    let origin = parsed.origin().ascii_serialization();
    if parsed
        .socket_addrs(|| None)
        .unwrap_or_default()
        .iter()
        .any(connects)
    {
        Ok(format!("a server listens at {origin}"))
    } else {
        Err(Failure::refused(format!("no server listens at {origin}"))
            .hint("start it, or set its address"))
    }
}

fn layer(host: &Host) -> Result<String, Failure> {
    if host.sandbox().is_ok_and(Sandbox::has_layer) {
        return Ok("commands run on a copy-on-write layer".into());
    }
    let missing = Failure::refused("commands are read-only without --yes");
    Err(missing.hint("the layer needs Linux 5.11, and TMPDIR on a disk outside the workspace"))
}

fn state(host: &Host) -> Result<String, Failure> {
    let store = host.store()?;
    let writable =
        private::make_folder(store.folder()).and_then(|()| tempfile::tempfile_in(store.folder()));
    let unwritable = |error| {
        Failure::refused(format!("cannot be written: {error}"))
            .hint("point XDG_STATE_HOME at a writable folder")
    };
    writable
        .map(|_| store.folder().display().to_string())
        .map_err(unwritable)
}

/// What was found of a backend that is ready.
pub(super) fn check_backend(name: &str, host: &Host) -> Result<String, Failure> {
    let resolved = host.profiles.resolve(name)?;
    let backend = backend::of(&resolved.engine);
    match backend.readiness(&resolved.profile, host)? {
        Readiness::Scripted => Ok("scripted".into()),
        Readiness::Key { variable } => Ok(format!("key in {variable}")),
        Readiness::Server { url, .. } => listens(&url),
        Readiness::Program(program) => {
            let mut found = program.display().to_string();
            if let Some(version) =
                interruptible(|_| backend.version(&program, host.workspace.env()))?
            {
                found = format!("{found}, {version}");
            }
            Ok(format!("{found}; its login is not checked"))
        }
    }
}

/// A check's name, and what it found.
type Check = (String, Result<String, Failure>);

fn check_servers(host: &Host) -> Result<Vec<Check>, Failure> {
    if host.servers.is_empty() {
        return Ok(Vec::new());
    }
    let secrets = &Secrets::discover(&host.workspace, host.keys(), &[])?;
    let checking = host.servers.iter().map(|(name, server)| async move {
        let tools = list_tools(name, server, host, secrets).await;
        let detail = tools.map(|tools| describe_tools(&tools, server));
        (format!("servers.{name}"), detail)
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
