//! The identity of a pass: one conversation with a model.

use std::fmt;

/// Shown as `stage/step#part@backend`, without the pieces that its run has only one of.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PassId {
    /// Set in a workflow.
    pub stage: Option<String>,
    pub step: String,
    /// Counted from 1.
    pub part: Option<usize>,
    pub backend: Option<String>,
}

impl PassId {
    /// The keys under which a replay script can hold this pass's turns, the most specific first.
    pub(crate) fn script_keys(&self) -> [String; 3] {
        // A stage is handed only its own part of a script.
        let in_stage = PassId {
            stage: None,
            ..self.clone()
        };
        let on_any_backend = PassId {
            backend: None,
            ..in_stage.clone()
        };
        [
            in_stage.to_string(),
            on_any_backend.to_string(),
            self.step.clone(),
        ]
    }
}

impl fmt::Display for PassId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(stage) = &self.stage {
            write!(f, "{stage}/")?;
        }
        f.write_str(&self.step)?;
        if let Some(part) = self.part {
            write!(f, "#{part}")?;
        }
        if let Some(backend) = &self.backend {
            write!(f, "@{backend}")?;
        }
        Ok(())
    }
}
