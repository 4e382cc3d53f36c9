//! `yori-code runs`.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use serde::Serialize;

use crate::base::text::escape_line;
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{eprint, print, print_json};
use crate::cli::render::{cut, heading, table};
use crate::run::RunChanges;
use crate::state::record::Record;
use crate::state::store::{RunFolder, Store};
use crate::types::{Attribution, Denial, Failure, Status, Usage, Verdict};

#[derive(Serialize)]
struct ListedRun {
    run_id: String,
    /// Where the workspace was last seen. Null for a store of the first release.
    workspace: Option<String>,
    started: String,
    capability: String,
    status: String,
    about: Option<String>,
    backend: Option<String>,
    usage: Option<Usage>,
    changes: usize,
    held: bool,
    undone: bool,
    denied: Vec<Denial>,
    /// Why a policy did not let it begin.
    refusal: Option<String>,
    #[serde(flatten)]
    attribution: Attribution,
    #[serde(skip)]
    mark: String,
    #[serde(skip)]
    input: String,
}

pub(crate) fn runs(context: &Context, all: bool, since: Option<&str>) -> CommandResult {
    let since = since
        .map(|since| parse_since(since, Timestamp::now()))
        .transpose()?;
    let host = context.host_with(Default::default())?;
    let stores = match &host.state {
        Some(state) if all => Store::all(state),
        _ => vec![host.store()?],
    };
    // An id starts with the time, so older records need not be read.
    let earliest_id = since.map(|since| since.strftime("%Y%m%d-%H%M%S").to_string());
    let mut listed = Vec::new();
    for store in &stores {
        for run in store.runs() {
            if earliest_id
                .as_ref()
                .is_some_and(|earliest| run.id < *earliest)
            {
                break;
            }
            match ListedRun::read(store, &run) {
                Ok(run) => listed.push(run),
                Err(failure) => warn(&failure),
            }
        }
    }
    listed.sort_by(|a, b| b.run_id.cmp(&a.run_id));
    if context.json {
        print_json(&listed);
    } else if listed.is_empty() {
        print(if all || since.is_some() {
            "There are no such runs."
        } else {
            "This workspace has no runs."
        });
    } else {
        print(in_table(&listed, all));
    }
    Ok(Status::Ok)
}

fn warn(failure: &Failure) {
    eprint(format!("warning: {}", escape_line(&failure.message)));
}

fn parse_since(given: &str, now: Timestamp) -> Result<Timestamp, Failure> {
    let moment = if let Ok(span) = given.parse::<Span>() {
        now.to_zoned_datetime(TimeZone::UTC)
            .checked_sub(span.abs())
            .map(|zoned| zoned.timestamp())
    } else {
        let in_utc = || TimeZone::UTC.to_timestamp(given.parse::<DateTime>()?);
        given.parse().or_else(|_| in_utc())
    };
    moment.map_err(|_| {
        Failure::refused(format!("--since cannot read `{given}` as a time"))
            .hint("write it as 2027-01-04, 2027-01-04T09:00+01:00 or 7d")
    })
}

impl ListedRun {
    fn read(store: &Store, run: &RunFolder) -> Result<ListedRun, Failure> {
        let record = Record::read(run)?;
        let changed = RunChanges::read(run).unwrap_or_else(|failure| {
            warn(&failure);
            RunChanges::default()
        });
        // A killed run has no envelope, so take the denials from the calls.
        let denied = record
            .calls
            .iter()
            .filter(|call| call.verdict == Verdict::Denied);
        let (start, outcome) = (&record.start, record.outcome.as_ref());
        let error = outcome.and_then(|envelope| envelope.error.as_ref());
        let refusal = error.filter(|_| record.never_began());
        Ok(ListedRun {
            run_id: run.id.clone(),
            workspace: Some(store.root().to_string_lossy().into_owned())
                .filter(|root| !root.is_empty()),
            started: start.started.clone(),
            capability: start.capability.clone(),
            status: record.state(run),
            about: start.about.clone(),
            backend: outcome.and_then(|envelope| envelope.backend.clone()),
            usage: outcome.map(|envelope| envelope.usage),
            changes: changed.set.list().len(),
            held: changed.held,
            undone: changed.undone,
            denied: denied.map(Denial::from).collect(),
            refusal: refusal.map(|failure| failure.message.clone()),
            attribution: record.attribution(run),
            mark: changed.mark(),
            input: record.input_text(),
        })
    }
}

fn in_table(runs: &[ListedRun], all: bool) -> String {
    let last_titles: &[&str] = if all {
        &["USD", "DENIED", "WORKSPACE"]
    } else {
        &["INPUT"]
    };
    let mut rows = vec![heading(
        &[&["RUN", "CAPABILITY", "STATUS", "CHANGES"], last_titles].concat(),
    )];
    for run in runs {
        let mut row = vec![
            run.run_id.clone(),
            escape_line(&run.capability),
            run.status.clone(),
            format!("{}{}", run.changes, run.mark),
        ];
        if all {
            let usd = run.usage.and_then(|usage| usage.usd);
            row.extend([
                usd.map_or("?".into(), |usd| format!("{usd:.2}")),
                run.denied.len().to_string(),
                escape_line(run.workspace.as_deref().unwrap_or("?")),
            ]);
        } else {
            row.push(cut(&escape_line(run.input.trim()), 22));
        }
        rows.push(row);
    }
    let mut text = table(&rows, usize::MAX).trim_end().to_owned();
    for run in runs.iter().filter(|_| all) {
        for denial in &run.denied {
            let call = escape_line(&format!("{} {}", denial.tool, cut(&denial.target, 80)));
            text += &format!(
                "\ndenied in {}: {call} (clause: {})",
                run.run_id, denial.clause
            );
        }
        if let Some(refusal) = &run.refusal {
            text += &format!("\ndenied in {}: {}", run.run_id, escape_line(refusal));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn since_takes_a_date_a_time_or_a_span() {
        let now = "2027-01-10T12:00:00Z".parse().unwrap();
        for (given, moment) in [
            ("2027-01-04", "2027-01-04T00:00:00Z"),
            ("2027-01-04 09:30", "2027-01-04T09:30:00Z"),
            ("2027-01-04T09:00+01:00", "2027-01-04T08:00:00Z"),
            ("7d", "2027-01-03T12:00:00Z"),
            ("1 week ago", "2027-01-03T12:00:00Z"),
        ] {
            assert_eq!(parse_since(given, now).unwrap().to_string(), moment);
        }
        assert!(parse_since("04/01/2027", now).is_err());
    }
}
