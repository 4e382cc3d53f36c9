//! `yori-code pack`.

use serde_json::{Value, json};

use super::validate::widened_in_words;
use crate::authoring::pack::{self, LOCK_FILE, PackChange, PackLock, PackSource, split_reference};
use crate::base::text::{escape_controls, escape_line};
use crate::capability::catalog::{Catalog, PACKS_FOLDER};
use crate::cli::args::PackCommand;
use crate::cli::context::Context;
use crate::cli::output::{print, print_json};
use crate::cli::render::{self, heading, table};
use crate::cli::{CommandResult, ask, reserved};
use crate::document::spell_out_invisible;
use crate::types::{Failure, Level, Status};
use crate::workspace::View;

pub(crate) fn pack(context: &Context, command: PackCommand) -> CommandResult {
    let view = context.workspace.basic_view()?;
    // Each change starts from the workspace as the one before it has left it.
    let catalog = || Catalog::new(None, view.clone(), reserved());
    let mut reports = Vec::new();
    match command {
        PackCommand::List => return list(context, &context.trusted_view()?),
        PackCommand::Add { source, name } => {
            let source = PackSource::parse(&source, &context.folder, context.workspace.root())?;
            let name = name.unwrap_or_else(|| source.name().into());
            let change = PackChange::add(&catalog(), &name, source)?;
            reports.push(settle(context, change, true)?);
        }
        PackCommand::Update { pack, yes } => {
            let packs = match pack {
                Some(pack) => vec![pack],
                None => PackLock::read(&view)?.packs.into_keys().collect(),
            };
            if packs.is_empty() {
                context.say(NO_PACKS);
            }
            for pack in &packs {
                let (name, reference) = split_reference(pack);
                let change = PackChange::update(&catalog(), name, reference)?;
                reports.push(settle(context, change, yes)?);
            }
        }
        PackCommand::Remove { name, yes } => {
            let change = PackChange::remove(&catalog(), &name)?;
            reports.push(settle(context, change, yes)?);
        }
    }
    let is_done = reports.iter().all(|change| change.applied);
    let status = if is_done { Status::Ok } else { Status::Refused };
    if context.json {
        print_json(&json!({"status": status, "packs": reports}));
    }
    Ok(status)
}

const NO_PACKS: &str = "This workspace has no packs. Add one with `yori-code pack add URL`.";

/// Shows the change, and makes it if it is sound and has the consent that it needs.
fn settle(context: &Context, mut change: PackChange, yes: bool) -> Result<PackChange, Failure> {
    let name = change.name.clone();
    context.say(details(&change));
    let has_errors = change
        .diagnostics
        .iter()
        .any(|fault| fault.level == Level::Error);
    if has_errors && change.commit.is_some() {
        context.say(format!(
            "Nothing was changed, since `{name}` would bring these errors."
        ));
        return Ok(change);
    }
    let concern = if !change.widened.is_empty() {
        Some("grants more")
    } else if !change.edited.is_empty() {
        Some("drops your edits")
    } else if has_errors {
        Some("breaks other capabilities")
    } else {
        None
    };
    if let Some(concern) = concern
        && !yes
        && !(ask::can_ask(context) && ask::confirm(&format!("This {concern}. Go on?")))
    {
        context.say(format!(
            "`{name}` stays as it was: the change {concern}. Pass --yes to accept that."
        ));
        return Ok(change);
    }
    change.install(&context.workspace)?;
    let to_commit = format!("Commit {PACKS_FOLDER} and {LOCK_FILE}.");
    context.say(match (&change.old_commit, &change.commit) {
        (_, None) => format!("Removed `{name}`."),
        (None, Some(new)) => format!("Added `{name}` at {}. {to_commit}", short(new)),
        (Some(old), Some(new)) if old == new && change.diff.is_empty() => {
            format!("`{name}` is up to date, at {}.", short(new))
        }
        (Some(old), Some(new)) => format!(
            "Updated `{name}` from {} to {}. {to_commit}",
            short(old),
            short(new)
        ),
    });
    Ok(change)
}

fn details(change: &PackChange) -> String {
    let mut text = escape_controls(&spell_out_invisible(&change.diff));
    if !text.is_empty() {
        text.push('\n');
    }
    text += &render::diagnostics(&change.diagnostics);
    text.extend(change.widened.iter().map(widened_in_words));
    for name in &change.removed {
        text += &format!("{name} is removed.\n");
    }
    for file in &change.edited {
        text += &format!("{} has edits that would be lost.\n", escape_line(file));
    }
    text
}

fn short(commit: &str) -> String {
    escape_line(&commit[..commit.floor_char_boundary(12)])
}

fn list(context: &Context, view: &View) -> CommandResult {
    let usable = Catalog::new(None, view.clone(), reserved()).usable();
    let mut rows = vec![heading(&["NAME", "URL", "REF", "COMMIT", "CAPABILITIES"])];
    let faults = pack::faults(view);
    let mut listed: Vec<Value> = Vec::new();
    for (name, pack) in PackLock::read(view)?.packs {
        let folder = format!("{PACKS_FOLDER}/{name}/");
        let own = usable
            .iter()
            .filter(|found| found.file.starts_with(&folder));
        let capabilities: Vec<_> = own.map(|found| found.capability.name.as_str()).collect();
        let is_edited = faults.iter().any(|fault| fault.file.starts_with(&folder));
        listed.push(json!({
            "name": name,
            "url": pack.url,
            "ref": pack.reference,
            "commit": pack.commit,
            "edited": is_edited,
            "capabilities": capabilities,
        }));
        rows.push(vec![
            name,
            escape_line(&pack.url),
            escape_line(pack.reference.as_deref().unwrap_or("-")),
            short(&pack.commit) + if is_edited { ", edited" } else { "" },
            capabilities.join(", "),
        ]);
    }
    if context.json {
        print_json(&listed);
    } else if listed.is_empty() {
        print(NO_PACKS);
    } else {
        print(table(&rows, usize::MAX));
    }
    Ok(Status::Ok)
}
