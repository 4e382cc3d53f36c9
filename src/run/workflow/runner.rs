//! Carries out a workflow's stages, round by round, and judges how it ended.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::preflight::in_stage;
use super::values::Values;
use super::{Confirm, rounds, stage_spec};
use crate::base::text::count;
use crate::capability::catalog::Catalog;
use crate::capability::manifest::{InputKind, Output, StageSpec, Workflow};
use crate::config::Host;
use crate::review::findings::Report;
use crate::run::execution::{announce, prepare_to_run, run_stages};
use crate::run::lifecycle::Run;
use crate::run::output::StageOutput;
use crate::run::scheduler::Connections;
use crate::run::{RunSpec, verdict};
use crate::types::{Envelope, Event, Failure, FailureKind, Skipped, StageReport, Status};

pub(crate) struct Runner<'a> {
    pub(super) run: &'a Run<'a>,
    pub(super) host: &'a Arc<Host>,
    pub(super) catalog: &'a Arc<Catalog>,
    /// The whole run's. It collects the stages that do work themselves.
    envelope: Envelope,
    /// How many of its stages the user has been shown.
    shown: usize,
    /// By the names of the workflow and its stage.
    skipped: BTreeMap<String, Vec<Skipped>>,
}

/// One workflow under way: the outermost, or one that a stage uses.
struct Level<'a> {
    spec: &'a RunSpec,
    workflow: &'a Workflow,
    values: Values,
    round: u32,
    /// How often each stage has started.
    times: HashMap<&'a str, u32>,
    entries: Vec<rounds::Entry>,
    /// Of the last stage that ran.
    output: StageOutput,
    /// The last one that finished.
    last_review: Option<Report>,
    /// Set while the last command, or the last inner workflow, is one that failed.
    failed: Option<Failure>,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(
        run: &'a Run<'a>,
        host: &'a Arc<Host>,
        catalog: &'a Arc<Catalog>,
        envelope: Envelope,
    ) -> Runner<'a> {
        Runner {
            run,
            host,
            catalog,
            envelope,
            shown: 0,
            skipped: BTreeMap::new(),
        }
    }

    pub(crate) async fn run_workflow(mut self, spec: &RunSpec) -> (Envelope, StageOutput) {
        let mut own = Envelope::default();
        let result = self.run_level(spec, &mut own).await;
        let output = result.unwrap_or_else(|failure| {
            own.fail(failure);
            StageOutput::default()
        });
        let mut envelope = self.envelope;
        envelope.usage = envelope.stages.iter().map(|stage| stage.usage).sum();
        envelope.rounds = own.rounds;
        if let Some(mut failure) = own.error {
            // A refusal becomes an error once something is done: exit 2 promises that nothing was.
            let has_begun = envelope.usage.tokens() > 0
                || envelope.stages.iter().any(|stage| stage.status.finished());
            if failure.status == Status::Refused && has_begun {
                failure.status = Status::Error;
            }
            envelope.fail(failure);
        }
        (envelope, output)
    }

    /// Runs one workflow. How it ended, its usage and its rounds go into `own`.
    fn run_level<'b>(
        &'b mut self,
        spec: &'b RunSpec,
        own: &'b mut Envelope,
    ) -> BoxFuture<'b, Result<StageOutput, Failure>> {
        Box::pin(async move {
            let workflow = spec.capability.workflow.as_ref().expect("it has stages");
            let mut level = Level {
                spec,
                workflow,
                values: Values::new(spec, self.host)?,
                round: 1,
                times: HashMap::new(),
                entries: Vec::new(),
                output: StageOutput::default(),
                last_review: None,
                failed: None,
            };
            if let Err(failure) = self.run_rounds(&mut level).await {
                // A stage that was stopped does not take the last review's findings with it.
                if !failure.status.finished()
                    && spec.capability.output == Output::Findings
                    && !matches!(level.output, StageOutput::Findings(_))
                    && let Some(review) = level.last_review.take()
                {
                    level.output = StageOutput::Findings(review);
                }
                own.fail(failure);
            }
            own.usage = level.entries.iter().map(|entry| entry.usage).sum();
            if workflow.rounds > 1 {
                own.rounds = rounds::summarise(&level.entries);
            }
            Ok(level.output)
        })
    }

    async fn run_rounds(&mut self, level: &mut Level<'_>) -> Result<(), Failure> {
        let workflow = level.workflow;
        for round in 1..=workflow.rounds {
            level.round = round;
            level.values.set_round(round);
            if self.run_in_order(level, &workflow.stages).await? {
                return verdict::all_reviewed(&self.envelope.skipped);
            }
        }
        if self.run_in_order(level, workflow.rechecked()).await? {
            return verdict::all_reviewed(&self.envelope.skipped);
        }
        if workflow.stages.iter().any(StageSpec::can_stop) {
            return Err(level.out_of_rounds());
        }
        level.failed.take().map_or(Ok(()), Err)
    }

    /// Gives true as soon as a `stop_when` is met.
    async fn run_in_order<'b>(
        &mut self,
        level: &mut Level<'b>,
        stages: &'b [StageSpec],
    ) -> Result<bool, Failure> {
        for stage in stages {
            if !level.values.lets_run(stage)? {
                continue;
            }
            self.run_stage(level, stage).await?;
            if level.values.stops_after(stage)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// An error ends the workflow: the stage did not finish, or the user did not let it start.
    async fn run_stage<'b>(
        &mut self,
        level: &mut Level<'b>,
        stage: &'b StageSpec,
    ) -> Result<(), Failure> {
        let run = self.run;
        let time = level.times.entry(&stage.name).or_default();
        *time += 1;
        let mut spec = stage_spec::of(level.spec, stage, *time);
        spec.inputs = level.values.inputs(stage)?;
        let label = spec.options.setting.label.clone().unwrap_or_default();
        // With no one to ask, the preflight has seen the user's `--yes`.
        if stage.confirm
            && let Some(confirm) = spec.options.confirm.clone()
        {
            self.ask(confirm, &label).await?;
        }
        let setting = &mut spec.options.setting;
        setting.secrets = Some(run.secrets.clone());
        let mark = run.mark();
        let files = level.spec.capability.input_of_kind(InputKind::Files);
        if files.is_none() || stage.names_its_files() {
            setting.named_at = mark;
            setting.changed_before.clear();
        }
        setting.changed = setting.changed_before.clone();
        setting.changed.extend(run.changes_since(setting.named_at));

        (run.sink)(&Event::StageStarted {
            stage: label.clone(),
            round: level.round,
        });
        let mut own = Envelope::default();
        let result = if stage.workflow().is_some() {
            self.run_level(&spec, &mut own).await
        } else if stage.is_command() {
            let words = level.values.words(stage)?;
            self.run_command(spec, words, &mut own).await
        } else {
            let name = format!("{}/{}", level.spec.capability.name, stage.name);
            self.run_capability(&name, spec, &mut own).await
        };
        level.output = result.unwrap_or_else(|failure| {
            own.fail(failure);
            StageOutput::default()
        });
        let report = StageReport {
            stage: label.clone(),
            round: level.round,
            status: own.status,
            usage: own.usage,
            output: level.output.to_value(),
            changes: run.changes_since(mark),
        };
        (run.sink)(&Event::StageFinished {
            report: report.clone(),
        });
        level.note(stage, &report);

        let mut failure = own.error;
        if stage.workflow().is_none() {
            failure = failure.map(|failure| in_stage(&label, failure));
            self.envelope.stages.push(report);
        }
        match failure {
            Some(failure) if !failure.status.finished() => return Err(failure),
            Some(failure) if failure.kind == FailureKind::Declined => return Err(failure),
            _ if stage.is_command() || stage.workflow().is_some() => level.failed = failure,
            _ => {}
        }
        Ok(())
    }

    /// Runs a capability that has a prompt, on the workspace as it is now.
    async fn run_capability(
        &mut self,
        name: &str,
        spec: RunSpec,
        own: &mut Envelope,
    ) -> Result<StageOutput, Failure> {
        let run = self.run;
        let (prepared, estimate) =
            prepare_to_run(spec, self.host, self.catalog, &run.cancellation).await?;
        announce(run, &prepared);
        estimate.check_fit(prepared.spec.options.flags.caps)?;
        estimate
            .confirm_size(&prepared.spec.options, &run.cancellation)
            .await?;
        run.ledger
            .expect_passes(prepared.spec.options.jobs().min(estimate.requests as usize));
        self.note_skipped(name, &prepared.stage.selection.skipped);
        let connections = Connections::open(&prepared.plans, self.host)?;
        let output = run_stages(run, &prepared, &connections, own).await;
        self.envelope.steps.append(&mut own.steps);
        output
    }

    /// The envelope lists what each stage left out the last time that it ran.
    fn note_skipped(&mut self, stage: &str, skipped: &[Skipped]) {
        self.skipped.insert(stage.into(), skipped.to_vec());
        let mut all: Vec<_> = self.skipped.values().flatten().cloned().collect();
        all.sort_by(|a, b| a.path.cmp(&b.path));
        all.dedup();
        self.envelope.skipped = all;
    }

    async fn ask(&mut self, confirm: Confirm, label: &str) -> Result<(), Failure> {
        let results = self.envelope.stages[self.shown..].to_vec();
        self.shown += results.len();
        let stage = label.to_owned();
        let asking = move || Ok(confirm(&stage, &results));
        if self.run.cancellation.or_blocking(asking).await? {
            return Ok(());
        }
        let message = format!("the stage `{label}` was declined, and did not start");
        Err(Failure::new(Status::Failed, message).of_kind(FailureKind::Declined))
    }
}

impl Level<'_> {
    fn note(&mut self, stage: &StageSpec, report: &StageReport) {
        self.values.set_result(stage, report);
        let findings = match &self.output {
            StageOutput::Findings(review) if report.status.finished() => {
                self.last_review = Some(review.clone());
                Some(review.findings.clone())
            }
            _ => None,
        };
        self.entries.push(rounds::Entry {
            round: self.round,
            stage: stage.name.clone(),
            usage: report.usage,
            findings,
        });
    }

    /// The failure of a workflow that never met a `stop_when`, with what is left.
    fn out_of_rounds(&self) -> Failure {
        let mut message = format!(
            "`{}` did not reach its goal in {}",
            self.spec.capability.name,
            count(self.workflow.rounds as usize, "round")
        );
        if let Some(Report { findings, .. }) = &self.last_review
            && !findings.is_empty()
        {
            message += &format!("; its last review has {}", count(findings.len(), "finding"));
        }
        if let Some(failure) = &self.failed {
            message += &format!("; {failure}");
        }
        Failure::new(Status::Failed, message)
    }
}
