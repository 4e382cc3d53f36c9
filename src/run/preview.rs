//! What a run would do, for `--dry-run`.

use super::compile::{Work, in_stage};
use super::executor::StageCall;
use super::prepare::prepare;
use super::{CompiledRun, CompiledStage, PreparedStage};
use crate::types::{Envelope, Failure};

pub(crate) struct StagePreview<'a> {
    pub stage: &'a CompiledStage,
    /// On the workspace as it is now. `None` for a command, and if an input needs an earlier result.
    pub prepared: Option<PreparedStage>,
}

/// The envelope as far as it is known, and the stages that do work.
pub(crate) fn preview(run: &CompiledRun) -> Result<(Envelope, Vec<StagePreview<'_>>), Failure> {
    run.check()?;
    let mut envelope = run.envelope();
    let mut previews = Vec::new();
    let mut follows_a_writer = false;
    for stage in run.stages() {
        let mut prepared = None;
        if let (Work::Model(model), Some(arguments)) = (&stage.work, &stage.arguments) {
            let mut call = StageCall::new(stage.label.clone(), arguments.clone());
            if let Some(earlier) = &run.earlier
                && !stage.label.is_root()
            {
                call.changed = earlier.changes();
            }
            match prepare(run, model, call, None) {
                Ok(ready) => {
                    envelope.skipped.extend(ready.selection.skipped.clone());
                    prepared = Some(ready);
                }
                // An earlier stage may make what this one lacks.
                Err(_) if follows_a_writer => {}
                Err(failure) => return Err(in_stage(&stage.label, failure)),
            }
        }
        follows_a_writer |= stage.writes();
        previews.push(StagePreview { stage, prepared });
    }
    Ok((envelope, previews))
}
