//! Carries out one capability that has a prompt, alone or as a stage of a workflow.

use std::mem::take;
use std::sync::Arc;

use serde_json::Value;

use super::estimate::Estimate;
use super::history::History;
use super::lifecycle::Run;
use super::open_findings::line_for_unanswered;
use super::output::{self, StageOutput};
use super::scheduler::{Connections, PassResult, Scheduler};
use super::{Cancellation, Prepared, RunSpec, cache, escalation, prepare, verdict};
use crate::base::text::count;
use crate::capability::catalog::Catalog;
use crate::capability::manifest::Output;
use crate::config::Host;
use crate::plan::Plan;
use crate::review::findings::{Report, sort};
use crate::review::selection::is_added_secret;
use crate::types::{Envelope, Failure};

/// Prepares a stage on another thread, and estimates its first requests.
pub(super) async fn prepare_to_run(
    mut spec: RunSpec,
    host: &Arc<Host>,
    catalog: &Arc<Catalog>,
    cancellation: &Cancellation,
) -> Result<(Prepared, Estimate), Failure> {
    spec.options.will_run = true;
    let (host, catalog) = (host.clone(), catalog.clone());
    let preparing = cancellation.or_blocking(move || {
        let prepared = prepare(spec, &host, &catalog)?;
        if let Some(on_stage) = &prepared.spec.options.on_stage {
            on_stage(&prepared);
        }
        let estimate = prepared.stage.estimate(&host)?;
        Ok((prepared, estimate))
    });
    preparing.await
}

/// Tells the user what they should know before a stage starts.
pub(super) fn announce(run: &Run, prepared: &Prepared) {
    let stage = &prepared.stage;
    for notice in prepared.notices() {
        run.notice(notice);
    }
    if prepared.open_findings.leaves_nothing_to_do() {
        run.notice("no finding is open, so no model was asked");
    } else if stage.selection.parts.is_empty() {
        run.notice("there is nothing to review, so no model was asked");
    }
    if let Some(notice) = stage.files_without_steps() {
        run.notice(notice);
    }
    if stage.capability.output == Output::Findings
        && run.host.state.is_some()
        && cache::memory_folder(run.host).is_none()
    {
        run.notice("reviews are not remembered, since the state folder lies inside the repository");
    }
}

/// Carries out the capability's stage and then the escalation, and judges how they went.
pub(super) async fn run_stages(
    run: &Run<'_>,
    prepared: &Prepared,
    connections: &Connections,
    envelope: &mut Envelope,
) -> Result<StageOutput, Failure> {
    let mark = run.mark();
    let scheduler = Scheduler::new(run, &prepared.stage, connections)?;
    let mut passes = scheduler.run_steps().await;
    let mut output = output::join(&scheduler, &mut passes).await;
    scheduler.settle().await;

    match &mut output {
        StageOutput::Value(answer) => account_for_findings(run, prepared, mark, answer),
        StageOutput::Findings(report) => {
            let mut history = History::load(prepared, run.host);
            complete_report(run, prepared, &passes, &mut history, report);
            if let Some(plan) = &prepared.escalation {
                passes.extend(escalate(run, prepared, plan, connections, report).await?);
            }
            if let Err(error) = history.save(report) {
                run.notice(format!("this review is not remembered: {error}"));
            }
            if let Some(threshold) = prepared.spec.options.fail_on {
                verdict::fail_on(threshold, report, envelope);
            }
        }
    }
    verdict::of_passes(passes, prepared, envelope);
    if let Some(failure) = run.ledger.overrun() {
        envelope.fail(failure);
    }
    Ok(output)
}

/// Adds the engine's own findings, and what is new, fixed, hidden and cached.
fn complete_report(
    run: &Run,
    prepared: &Prepared,
    passes: &[PassResult],
    history: &mut History,
    report: &mut Report,
) {
    let stage = &prepared.stage;
    report
        .findings
        .extend(stage.selection.added_secrets.clone());
    sort(&mut report.findings);
    let is_finished = passes.iter().all(|pass| pass.report.status.finished());
    history.compare(report, is_finished);

    let before = report.findings.len();
    report.findings = stage.baseline.hide_known(take(&mut report.findings));
    report.hidden = before - report.findings.len();
    // The model was told to leave out what is dismissed, so its silence proves no fix.
    report.fixed = stage.baseline.hide_known(take(&mut report.fixed));
    if prepared.spec.options.baseline.is_some() {
        let hidden = count(report.hidden, "known finding");
        run.notice(format!("the baseline hides {hidden}"));
    }
    if let Some(cache) = &stage.cache {
        report.cached = cache.settled_files(stage);
    }
}

/// Has the strong model judge the report's findings, and gives its passes.
async fn escalate(
    run: &Run<'_>,
    prepared: &Prepared,
    plan: &Arc<Plan>,
    connections: &Connections,
    report: &mut Report,
) -> Result<Vec<PassResult>, Failure> {
    // No model may reject a secret: it has not seen the value.
    let (secrets, suspects): (Vec<_>, _) = take(&mut report.findings)
        .into_iter()
        .partition(is_added_secret);
    report.findings = suspects;
    let mut stage = escalation::stage(&prepared.stage, plan, &report.findings);
    stage.schedule(
        run.host,
        prepared.spec.options.fresh,
        escalation::is_complete,
    )?;
    let scheduler = Scheduler::new(run, &stage, connections)?;
    let mut passes = scheduler.run_steps().await;
    scheduler.settle().await;
    escalation::apply(report, &mut passes);
    report.findings.extend(secrets);
    sort(&mut report.findings);
    Ok(passes)
}

/// Names the given findings that an answer passes over. A fixer's text gets a line for each, from
/// what has changed since the journal's `mark`.
fn account_for_findings(run: &Run, prepared: &Prepared, mark: usize, answer: &mut Value) {
    let unanswered = prepared.open_findings.unanswered(answer);
    if unanswered.is_empty() {
        return;
    }
    if let Value::String(text) = answer
        && prepared.plans.iter().any(|plan| plan.writes())
    {
        let changes = run.changes_since(mark);
        text.push('\n');
        for finding in &unanswered {
            text.push_str(&format!("\n- {}", line_for_unanswered(finding, &changes)));
        }
    }
    let ids: Vec<_> = unanswered.iter().map(|finding| &*finding.id).collect();
    let total = count(ids.len(), "finding");
    run.notice(format!(
        "the model said nothing of {total}: {}",
        ids.join(", ")
    ));
}
