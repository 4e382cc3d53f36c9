//! A `findings` input: the open findings of past reviews, or those that a workflow hands over.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::Value;

use super::baseline::Baseline;
use super::findings::{Finding, Report, Severity};
use crate::base::text::{count, escape_line};
use crate::state::record::Record;
use crate::state::store::Store;
use crate::state::undo::History;
use crate::types::{Change, Failure, Start, suggest};
use crate::workspace::View;

#[derive(Default)]
pub(crate) struct OpenFindings {
    pub findings: Vec<Finding>,
    /// The runs that they come from. Empty if a workflow handed them over.
    pub reviews: Vec<Start>,
    pub notices: Vec<String>,
}

#[derive(Clone)]
struct PastReview {
    start: Start,
    had_anything_to_look_at: bool,
    /// Those of all its stages, once each. One that a later stage saw fixed is not among them.
    open: Vec<Finding>,
    /// The ids of the findings that it has as open or as fixed.
    known: HashSet<String>,
}

impl OpenFindings {
    /// `given` is the input's value, and `ids` picks some of the findings. What is dismissed in
    /// `trusted`, or lies outside `view`, is left out.
    pub(crate) fn find(
        given: &Value,
        ids: &[&str],
        store: Result<Store, Failure>,
        trusted: &View,
        view: &View,
    ) -> Result<OpenFindings, Failure> {
        let mut open = OpenFindings::default();
        if let Ok(handed) = Vec::deserialize(given) {
            open.findings = handed;
        } else {
            open.look_up(given.as_str(), ids, &store?)?;
            let baseline = Baseline::in_workspace(trusted)?;
            open.findings
                .retain(|finding| !baseline.has_dismissed(finding));
            if let [review] = &open.reviews[..] {
                let total = count(open.findings.len(), "open finding");
                open.notices
                    .push(format!("the review {} has {total}", review.run_id));
            }
        }
        open.keep_only(ids)?;
        if view.rules.narrows_reading() {
            open.leave_out("outside this contract's scope", |finding| {
                view.rules.may_read(finding.file.as_ref(), false).is_err()
            });
        }
        Ok(open)
    }

    /// Takes the findings of the named run. By default, each id comes from the last review that
    /// knows it, and with no ids all come from the last review that had anything to look at.
    fn look_up(&mut self, run: Option<&str>, ids: &[&str], store: &Store) -> Result<(), Failure> {
        if let Some(id) = run {
            let record = Record::read(&store.find_run(id)?)?;
            let review = PastReview::new(&record).ok_or_else(|| {
                let (id, name) = (&record.start.run_id, &record.start.capability);
                Failure::refused(format!(
                    "run {id} of `{name}` has no findings as its output"
                ))
                .hint("name a review; `yori-code runs` lists the runs")
            })?;
            self.add(review);
            return Ok(());
        }
        let mut reviews = finished_reviews(store);
        let Some(last) = reviews.next() else {
            return Err(Failure::refused("this workspace has no finished review")
                .hint("run a review first"));
        };
        let mut reviews = std::iter::once(last.clone()).chain(reviews);
        if ids.is_empty() {
            let review = reviews.find(|review| review.had_anything_to_look_at);
            self.add(review.unwrap_or(last));
            return Ok(());
        }
        let mut wanted = ids.to_vec();
        while !wanted.is_empty()
            && let Some(mut review) = reviews.next()
        {
            // Leave out what a later review has settled.
            review
                .open
                .retain(|open| wanted.contains(&&*open.id) || !ids.contains(&&*open.id));
            if wanted
                .extract_if(.., |id| review.known.contains(*id))
                .count()
                > 0
            {
                self.add(review);
            }
        }
        Ok(())
    }

    fn add(&mut self, review: PastReview) {
        for open in review.open {
            if self.findings.iter().all(|known| known.id != open.id) {
                self.findings.push(open);
            }
        }
        self.reviews.push(review.start);
    }

    /// With no ids, all are kept.
    fn keep_only(&mut self, ids: &[&str]) -> Result<(), Failure> {
        let known = Vec::from_iter(self.findings.iter().map(|open| open.id.as_str()));
        if let Some(unknown) = ids.iter().find(|id| !known.contains(id)) {
            let refusal = Failure::refused(format!("there is no open finding `{unknown}`"));
            return Err(refusal.hint(suggest(unknown, &known)));
        }
        if !ids.is_empty() {
            self.findings
                .retain(|finding| ids.contains(&finding.id.as_str()));
        }
        Ok(())
    }

    /// `severity` is the value of a `severity` input.
    pub(crate) fn keep_at_least(&mut self, severity: &Value) {
        let least = Severity::deserialize(severity).expect("the input was checked");
        self.leave_out(&format!("below {least}"), |finding| {
            finding.severity < least
        });
    }

    fn leave_out(&mut self, why: &str, is_left_out: impl FnMut(&mut Finding) -> bool) {
        let total = self.findings.extract_if(.., is_left_out).count();
        if total > 0 {
            let total = count(total, "finding");
            self.notices.push(format!("left out, as {why}: {total}"));
        }
    }

    /// A past review has left nothing open, so no model need be asked.
    pub(crate) fn leaves_nothing_to_do(&self) -> bool {
        !self.reviews.is_empty() && self.findings.is_empty()
    }

    /// A notice that names the findings whose ids an answer does not mention. `changes` is set for
    /// a stage that could write, and its text then gets a line for each of them.
    pub(crate) fn account_for(
        &self,
        answer: &mut Value,
        changes: Option<&[Change]>,
    ) -> Option<String> {
        if answer.is_null() || self.findings.is_empty() {
            return None;
        }
        let said = answer.to_string();
        let mut unanswered: Vec<_> = self.findings.iter().collect();
        unanswered.retain(|finding| !said.contains(&finding.id));
        if unanswered.is_empty() {
            return None;
        }
        if let (Value::String(text), Some(changes)) = (answer, changes) {
            text.push('\n');
            for finding in &unanswered {
                text.push_str(&format!("\n- {}", line_for_unanswered(finding, changes)));
            }
        }
        let ids: Vec<_> = unanswered.iter().map(|finding| &*finding.id).collect();
        let total = count(ids.len(), "finding");
        Some(format!(
            "the model said nothing of {total}: {}",
            ids.join(", ")
        ))
    }
}

impl PastReview {
    /// `None` if the run reported no findings as its output, and neither did any of its stages.
    fn new(record: &Record) -> Option<PastReview> {
        let outcome = record.outcome.as_ref()?;
        // The latest report of each stage, the last first.
        let mut reports = Vec::from_iter(Report::deserialize(&outcome.output));
        let mut seen = HashSet::new();
        for stage in outcome.stages.iter().rev() {
            // A record calls a stage's second time `review:2`.
            let names = stage.stage.split('/').map(|name| name.split(':').next());
            if seen.insert(Vec::from_iter(names)) {
                reports.extend(Report::deserialize(&stage.output));
            }
        }
        let (mut open, mut known) = (Vec::new(), HashSet::new());
        for Report {
            findings, fixed, ..
        } in &reports
        {
            open.extend(
                findings
                    .iter()
                    .filter(|own| !known.contains(&own.id))
                    .cloned(),
            );
            known.extend(findings.iter().chain(fixed).map(|own| own.id.clone()));
        }
        let has_content = reports.iter().any(|report| *report != Report::default());
        (!reports.is_empty()).then(|| PastReview {
            start: record.start.clone(),
            had_anything_to_look_at: has_content || !outcome.steps.is_empty(),
            open,
            known,
        })
    }
}

/// The newest first. A review whose run was undone saw files that are gone, and is left out.
fn finished_reviews(store: &Store) -> impl Iterator<Item = PastReview> {
    store.runs().into_iter().filter_map(|run| {
        let record = Record::read(&run).ok()?;
        let is_finished = record.outcome.as_ref()?.status.finished();
        let is_undone = History::of(&run).is_ok_and(|history| history.undone);
        PastReview::new(&record).filter(|_| is_finished && !is_undone)
    })
}

/// The line that a fixer's answer lacks for a finding. It says only what the engine saw.
fn line_for_unanswered(finding: &Finding, changes: &[Change]) -> String {
    let (id, file) = (&finding.id, &finding.file);
    let outcome = if changes.iter().any(|change| change.path == *file) {
        format!("not known to be fixed. The model changed {file}, but said nothing of this")
    } else {
        format!("not fixed. The model left {file} as it was, and gave no reason")
    };
    escape_line(&format!("{id}: {outcome} ({}).", finding.title))
}
