//! A stage that runs a command, with no model.

use super::runner::Runner;
use crate::base::text::clip_middle;
use crate::gate::Gate;
use crate::run::output::StageOutput;
use crate::run::{RunSpec, prepare};
use crate::types::{Envelope, Failure, PassId, Status};

/// The step under which the command is recorded.
const STEP: &str = "run";
/// How much of a failed command's output its failure quotes.
const MAX_QUOTED_BYTES: usize = 2000;

impl Runner<'_> {
    /// A command that ran and did not exit with 0 fails `envelope` with the status `failed`.
    pub(super) async fn run_command(
        &self,
        spec: RunSpec,
        words: Vec<String>,
        envelope: &mut Envelope,
    ) -> Result<StageOutput, Failure> {
        let run = self.run;
        let pass = PassId {
            stage: spec.options.setting.label.clone(),
            step: STEP.into(),
            ..PassId::default()
        };
        let (host, catalog) = (self.host.clone(), self.catalog.clone());
        let preparing = run
            .cancellation
            .or_blocking(move || prepare(spec, &host, &catalog));
        let prepared = preparing.await?;
        for notice in prepared.notices() {
            run.notice(notice);
        }
        // Of a panel's profiles, the one that grants least decides.
        let plan = prepared.plans.iter().min_by_key(|plan| plan.granted.len());
        let plan = plan.expect("a run has a backend").clone();
        let view = prepared.stage.view.clone();
        let gate = Gate::new(plan, run.host, view, run.shared.clone())?.for_stage();
        let result = run.cancellation.or(gate.run_for_stage(&pass, words)).await;
        gate.settle().await;
        let ran = result?;
        if ran.is_cut {
            let stage = pass.stage.unwrap_or_default();
            run.notice(format!(
                "the stage `{stage}` printed so much that the middle of it is left out"
            ));
        }
        if !ran.succeeded {
            let quoted = clip_middle(&ran.output, MAX_QUOTED_BYTES);
            let message = format!("its command failed, with {}\n{quoted}", ran.ending);
            envelope.fail(Failure::new(Status::Failed, message.trim_end()));
        }
        // A later stage must be able to tell that the output breaks off at a limit.
        let output = if ran.was_killed {
            ran.into_text()
        } else {
            ran.output
        };
        Ok(StageOutput::Value(output.into()))
    }
}
