//! The files that a run's flags name: replay scripts and baselines.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::base::atomic::{self, Readers};
use crate::base::text::decode;
use crate::cli::context::Context;
use crate::cli::output::escape_json;
use crate::config::source_in;
use crate::document::{self, Document};
use crate::model::script::Script;
use crate::review::baseline::Baseline;
use crate::run::Outcome;
use crate::types::Failure;

/// Programs write these files, so they may be longer than a manifest.
const MAX_BYTES: u64 = 32 << 20;

pub(crate) fn read_script(path: &Path) -> Result<Script, Failure> {
    let source = document::read_source(path, MAX_BYTES)?;
    // What `--record` writes can be far past YAML's limits. Only a fault needs the located tree.
    Ok(serde_json::from_str(&source.text).or_else(|_| Document::parse(source)?.typed())?)
}

pub(crate) fn read_baseline(
    context: &Context,
    given: &Path,
    notices: &mut Vec<String>,
) -> Result<Option<Baseline>, Failure> {
    let path = context.path(given);
    let name = given.to_string_lossy();
    let view = context.trusted_view()?;
    let source = match view.tree.resolve(&path) {
        Some(_) => source_in(&view, &path, &name, MAX_BYTES)?,
        None => Some(document::read_source(&path, MAX_BYTES)?),
    };
    match (source, &context.trust) {
        (Some(source), _) => Baseline::parse(&name, &source.text).map(Some),
        (None, Some(revision)) => {
            notices.push(format!(
                "{name} is not in {revision}, so no finding is hidden"
            ));
            Ok(None)
        }
        (None, None) => Err(Failure::refused(format!(
            "the baseline {name} does not exist"
        ))),
    }
}

/// Checked before the run, so that its result is not lost to a typo.
pub(crate) fn destination(
    context: &Context,
    given: &Option<PathBuf>,
) -> Result<Option<PathBuf>, Failure> {
    let Some(path) = given.as_ref().map(|given| context.path(given)) else {
        return Ok(None);
    };
    let refusal =
        |why: String| Failure::refused(format!("cannot write {}: {why}", context.shown(&path)));
    // A link in the workspace may have come with it, and must not steer a write to a secret or
    // out of the workspace.
    let view = context.workspace.basic_view()?;
    if view.tree.resolve(path.parent().unwrap_or(&path)).is_some()
        && path.is_symlink()
        && let Err(barrier) = view.locate(&path)
    {
        return Err(refusal(format!("it is a link to what {barrier}")));
    }
    if !is_stream(&path) {
        atomic::check_writable(&last_link_target(&path))
            .map_err(|error| refusal(error.to_string()))?;
    }
    Ok(Some(path))
}

/// Whether the path leads to a device or a pipe, such as `/dev/stdout`.
fn is_stream(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// Follows links also to a file that does not exist yet.
fn last_link_target(path: &Path) -> PathBuf {
    const MAX_LINKS: usize = 40;
    let next = |link: &PathBuf| Some(link.with_file_name("").join(link.read_link().ok()?));
    let hops = std::iter::successors(Some(path.to_owned()), next);
    hops.take(MAX_LINKS).last().unwrap_or_default()
}

/// Writes to what the path leads to. A link or a device stays what it is.
fn write_through(path: &Path, text: &str) -> std::io::Result<()> {
    if is_stream(path) {
        std::fs::write(path, text)
    } else {
        atomic::replace(&last_link_target(path), text, Readers::Default)
    }
}

/// Where `--record` and `--write-baseline` write.
pub(crate) struct Destinations {
    pub script: Option<PathBuf>,
    pub baseline: Option<PathBuf>,
}

impl Destinations {
    /// A file that cannot be written fails the run. One that did not finish gives no baseline.
    pub(crate) fn save(&self, outcome: &mut Outcome) {
        let envelope = &mut outcome.envelope;
        let mut files = Vec::new();
        if let Some(path) = &self.script
            && let Some(script) = &outcome.script
        {
            files.push((path, script_text(path, json!(script))));
        }
        if let Some(path) = &self.baseline
            && let Some(report) = &outcome.report
        {
            if envelope.status.finished() {
                let mut baseline = Baseline::new(&report.findings);
                if !is_stream(path) {
                    baseline.extend(dismissals_in(path));
                }
                files.push((path, format!("{:#}\n", json!(baseline))));
            } else if let Some(failure) = &mut envelope.error {
                failure.message.push_str("; the baseline was not written");
            }
        }
        for (path, text) in files {
            if let Err(error) = write_through(path, &text) {
                envelope.fail(Failure::cannot_write(path.display(), &error));
            }
        }
    }
}

/// What was dismissed in a baseline that is about to be replaced. People wrote those reasons.
fn dismissals_in(path: &Path) -> Baseline {
    let bytes = document::read_file(path, MAX_BYTES).unwrap_or_default();
    let old = Baseline::parse("", &decode(&bytes).0);
    old.unwrap_or_default().dismissals()
}

/// JSON is also YAML, so it serves for every name but `.toml`.
fn script_text(path: &Path, script: Value) -> String {
    fn without_nulls(value: Value) -> Value {
        match value {
            Value::Object(fields) => fields
                .into_iter()
                .filter(|(_, field)| !field.is_null())
                .map(|(key, field)| (key, without_nulls(field)))
                .collect(),
            Value::Array(items) => items
                .into_iter()
                .filter(|item| !item.is_null())
                .map(without_nulls)
                .collect(),
            other => other,
        }
    }
    if path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
    {
        toml::to_string(&without_nulls(script)).expect("only null has no TOML form")
    } else {
        escape_json(format!("{script:#}\n"))
    }
}
