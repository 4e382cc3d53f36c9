//! `yori-code init`: chooses the default backend, and offers the hook that validates manifests.

mod hook;

use serde_json::json;

use super::doctor::check_backend;
use crate::backend;
use crate::base::text::escape_line;
use crate::cli::context::Context;
use crate::cli::output::{eprint, note, print, print_json, stderr_width};
use crate::cli::{CommandResult, ask, render};
use crate::config::{BackendSpec, Config, Host, save_default_backend};
use crate::types::{Failure, Status};

pub(crate) fn init(context: &Context, given: Option<String>, wants_hook: bool) -> CommandResult {
    let config = match context.config_file() {
        Some(file) => Config::load_with_any_default(&file)?,
        None => Config::default(),
    };
    let host = context.host_with(config)?;
    let can_ask = ask::can_ask(context);
    let mut notices = Vec::new();
    // The hook needs no backend, so `--hook` alone leaves the config as it is.
    let spec = match given {
        None if !wants_hook => Some(choose(&host, can_ask)?),
        given => given,
    };
    if let Some(spec) = &spec {
        notices = check(spec, &host)?;
        save(spec, context)?;
    }

    let offers_hook = can_ask && context.workspace.git_folder().is_some();
    let mut hook = None;
    if wants_hook
        || (offers_hook && ask::offer("Check this repository's manifests at each commit?"))
    {
        hook = Some(hook::install(context, &host, &mut notices)?);
    }
    if context.json {
        print_json(&json!({
            "status": Status::Ok,
            "backend": spec,
            "config": context.config_file(),
            "hook": hook,
            "notices": notices,
        }));
        return Ok(Status::Ok);
    }
    if let Some(hook) = hook {
        print(escape_line(&format!(
            "The hook is in {}.",
            context.shown(&hook)
        )));
    }
    for notice in notices {
        eprint(note(&notice));
    }
    print("`yori-code list` shows what you can run.");
    Ok(Status::Ok)
}

fn save(spec: &str, context: &Context) -> Result<(), Failure> {
    let file = context.config_file().ok_or_else(|| {
        Failure::refused("there is no folder for the config").hint("set HOME or XDG_CONFIG_HOME")
    })?;
    save_default_backend(&file, spec)?;
    let saved = format!(
        "Saved {spec} as the default backend, in {}.",
        file.display()
    );
    context.say(escape_line(&saved));
    Ok(())
}

/// Refuses what no run could use. One that only lacks its key or program for now gives a notice.
fn check(specs: &str, host: &Host) -> Result<Vec<String>, Failure> {
    let mut notices = Vec::new();
    for spec in &BackendSpec::list(specs) {
        if lacks_model(spec, host)? {
            let refusal = Failure::refused(format!("the backend `{spec}` has no default model"));
            return Err(refusal.hint(format!("name one: --backend {spec}:MODEL")));
        }
        if let Err(failure) = check_backend(spec, host) {
            notices.push(format!("{spec} is not ready yet: {failure}"));
        }
    }
    if host.env.get("YORI_BACKEND").is_some() {
        notices.push("YORI_BACKEND is set, and wins over the config".into());
    }
    Ok(notices)
}

fn lacks_model(spec: &BackendSpec, host: &Host) -> Result<bool, Failure> {
    let resolved = host.profiles.resolve(spec)?;
    let facts = backend::for_engine(&resolved.engine).facts(&resolved.profile);
    Ok(facts.needs_model && resolved.profile.model.is_none())
}

/// Each backend that could run now, with what was found of it. The present default comes first.
fn ready_backends(host: &Host) -> Vec<(String, String)> {
    let mut specs = host.profiles.specs();
    specs.sort_by_key(|spec| !host.default_backends.contains(spec));
    let mut ready = Vec::new();
    for spec in specs {
        if let Ok(found) = check_backend(&spec, host) {
            ready.push((spec.name, found));
        }
    }
    ready
}

fn choose(host: &Host, can_ask: bool) -> Result<String, Failure> {
    let ready = ready_backends(host);
    if ready.is_empty() {
        let hint = "set a key such as GEMINI_API_KEY, or install claude or codex; \
                    `yori-code doctor` says what each needs";
        return Err(Failure::refused("no backend is ready").hint(hint));
    }
    if !can_ask {
        let names: Vec<_> = ready.iter().map(|(name, _)| name.as_str()).collect();
        let hint = format!("pass --backend NAME; these are ready: {}", names.join(", "));
        return Err(Failure::refused("there is no terminal to ask on").hint(hint));
    }
    let mut rows = vec![render::heading(&["", "BACKEND", "FOUND"])];
    for (index, (name, found)) in ready.iter().enumerate() {
        rows.push(vec![
            (index + 1).to_string(),
            escape_line(name),
            escape_line(found),
        ]);
    }
    eprint(render::table(&rows, stderr_width()));
    let ask = |question| ask::line(question).ok_or_else(|| Failure::refused("there was no answer"));
    loop {
        let answer = ask("Which one should be the default? [1]")?;
        let spec = match answer.parse::<usize>() {
            _ if answer.is_empty() => ready[0].0.clone(),
            Ok(number) if (1..=ready.len()).contains(&number) => ready[number - 1].0.clone(),
            _ => answer,
        };
        match lacks_model(&spec.as_str().into(), host) {
            Ok(false) => return Ok(spec),
            Ok(true) => {
                let model = ask("Which model?")?;
                if !model.is_empty() {
                    return Ok(format!("{spec}:{model}"));
                }
            }
            Err(failure) => eprint(render::failure(&failure)),
        }
    }
}
