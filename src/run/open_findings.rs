//! A `findings` input: the open findings of a past review, or those that a workflow hands over.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{RunSpec, inputs, past_run};
use crate::base::text::{count, escape_line};
use crate::capability::catalog::Catalog;
use crate::capability::manifest::InputKind;
use crate::config::Host;
use crate::review::baseline::Baseline;
use crate::review::findings::{Finding, Report};
use crate::state::record::Record;
use crate::state::store::{RunFolder, Store};
use crate::state::undo::History;
use crate::types::{Change, Failure, suggest};
use crate::workspace::View;

#[derive(Default)]
pub(crate) struct OpenFindings {
    pub findings: Vec<Finding>,
    /// The id of the review's run, unless a workflow handed them over.
    pub review: Option<String>,
    pub notices: Vec<String>,
}

/// `given` is the value of the `findings` input, and `inputs` holds all values.
pub(crate) fn find(
    given: &Value,
    inputs: &Map<String, Value>,
    spec: &RunSpec,
    host: &Host,
    catalog: &Catalog,
    view: &View,
) -> Result<OpenFindings, Failure> {
    let mut open = OpenFindings::default();
    let ids = spec.capability.input_of_kind(InputKind::Ids);
    let ids = ids
        .map(|name| inputs::strings(&inputs[name]))
        .unwrap_or_default();
    if let Ok(handed) = Vec::deserialize(given) {
        open.findings = handed;
    } else {
        let (run, record, report) = choose(given.as_str(), &ids, &host.store()?)?;
        past_run::check_secrets(&run, &record, &spec.options.flags.allowed_secrets)?;
        let baseline = Baseline::of_workspace(catalog.trusted_view())?;
        open.findings = report.findings;
        open.findings
            .retain(|finding| !baseline.has_dismissed(finding));
        let total = count(open.findings.len(), "open finding");
        open.notices
            .push(format!("the review {} has {total}", run.id));
        open.review = Some(run.id);
    }
    keep_only(&ids, &mut open.findings)?;
    if view.rules.narrows_reading() {
        let is_hidden =
            |finding: &mut Finding| view.rules.may_read(finding.file.as_ref(), false).is_err();
        let hidden = open.findings.extract_if(.., is_hidden).count();
        if hidden > 0 {
            let hidden = count(hidden, "finding");
            open.notices.push(format!(
                "left out, as outside this contract's scope: {hidden}"
            ));
        }
    }
    Ok(open)
}

/// Of a workflow, its last review.
fn report_of(record: &Record) -> Option<Report> {
    record
        .outcome
        .as_ref()?
        .outputs()
        .find_map(|output| Report::deserialize(output).ok())
}

/// By default, the last review that finished and had anything to look at. One whose run was undone
/// saw files that are gone. With `ids`, it is the last that knows the first of them, as open or fixed.
fn choose(
    given: Option<&str>,
    ids: &[&str],
    store: &Store,
) -> Result<(RunFolder, Record, Report), Failure> {
    if let Some(id) = given {
        let (run, record) = past_run::read(id, store)?;
        let Some(report) = report_of(&record) else {
            let message = format!(
                "run {} of `{}` has no findings as its output",
                run.id, record.start.capability
            );
            return Err(
                Failure::refused(message).hint("name a review; `yori-code runs` lists the runs")
            );
        };
        return Ok((run, record, report));
    }
    let mut reviews = store.runs().into_iter().filter_map(|run| {
        let record = Record::read(&run).ok()?;
        let report = report_of(&record)?;
        let is_undone = History::of(&run).is_ok_and(|history| history.undone);
        (record.outcome.as_ref()?.status.finished() && !is_undone).then_some((run, record, report))
    });
    let is_wanted = |(_, record, report): &(RunFolder, Record, Report)| match ids.first() {
        Some(id) => report
            .findings
            .iter()
            .chain(&report.fixed)
            .any(|finding| finding.id == *id),
        None => {
            let had_passes = record
                .outcome
                .as_ref()
                .is_some_and(|outcome| !outcome.steps.is_empty());
            had_passes || *report != Report::default()
        }
    };
    let none =
        || Failure::refused("this workspace has no finished review").hint("run a review first");
    // If no review is the wanted one, the last stands in for it.
    let last = reviews.next().ok_or_else(none)?;
    if is_wanted(&last) {
        return Ok(last);
    }
    Ok(reviews.find(is_wanted).unwrap_or(last))
}

/// With no ids, all are kept.
fn keep_only(ids: &[&str], findings: &mut Vec<Finding>) -> Result<(), Failure> {
    let known: Vec<_> = findings.iter().map(|finding| finding.id.as_str()).collect();
    if let Some(unknown) = ids.iter().find(|id| !known.contains(id)) {
        let refusal = Failure::refused(format!("the review has no open finding `{unknown}`"));
        return Err(refusal.hint(suggest(unknown, &known)));
    }
    if !ids.is_empty() {
        findings.retain(|finding| ids.contains(&finding.id.as_str()));
    }
    Ok(())
}

impl OpenFindings {
    /// A past review has left nothing open, so no model need be asked.
    pub(crate) fn leaves_nothing_to_do(&self) -> bool {
        self.review.is_some() && self.findings.is_empty()
    }

    /// The findings whose ids an answer does not mention.
    pub(crate) fn unanswered(&self, answer: &Value) -> Vec<&Finding> {
        if answer.is_null() || self.findings.is_empty() {
            return Vec::new();
        }
        let text = answer.to_string();
        let findings = self.findings.iter();
        findings
            .filter(|finding| !text.contains(&finding.id))
            .collect()
    }
}

/// The line that a fixer's answer lacks for a finding. It says only what the engine saw.
pub(crate) fn line_for_unanswered(finding: &Finding, changes: &[Change]) -> String {
    let (id, file) = (&finding.id, &finding.file);
    let outcome = if changes.iter().any(|change| change.path == *file) {
        format!("not known to be fixed. The model changed {file}, but said nothing of this")
    } else {
        format!("not fixed. The model left {file} as it was, and gave no reason")
    };
    escape_line(&format!("{id}: {outcome} ({}).", finding.title))
}
