//! What a workflow would do, for `--dry-run`.

use super::preflight::{self, PlannedStage, in_stage};
use crate::capability::catalog::Catalog;
use crate::config::Host;
use crate::run::{Prepared, RunSpec, prepare};
use crate::types::{Envelope, Failure};

pub(crate) struct Preview {
    pub envelope: Envelope,
    pub stages: Vec<StagePreview>,
}

pub(crate) struct StagePreview {
    pub planned: PlannedStage,
    /// On the workspace as it is now. `None` for a command, and if an input needs an earlier result.
    pub prepared: Option<Prepared>,
}

pub(crate) fn preview(spec: &RunSpec, host: &Host, catalog: &Catalog) -> Result<Preview, Failure> {
    let mut spec = spec.clone();
    super::take_up_earlier(&mut spec, host)?;
    let planned = preflight::compile(&spec, host, catalog)?;
    let envelope = super::envelope_of(&spec, &planned);
    let mut stages = Vec::new();
    let mut follows_writer = false;
    for planned in planned {
        let mut prepared = None;
        if planned.has_inputs && !planned.is_command {
            match prepare(planned.spec.clone(), host, catalog) {
                Ok(ready) => prepared = Some(ready),
                // An earlier stage may make what this one lacks.
                Err(_) if follows_writer => {}
                Err(failure) => return Err(in_stage(&planned.path, failure)),
            }
        }
        follows_writer |= planned.writes();
        stages.push(StagePreview { planned, prepared });
    }
    Ok(Preview { envelope, stages })
}
