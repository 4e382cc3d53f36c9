//! What a caller asks of a run.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::{Continue, Picture};
use crate::capability::manifest::{Capability, Mode};
use crate::config::{BackendSpec, Host};
use crate::model::Effort;
use crate::model::script::Script;
use crate::plan::Flags;
use crate::review::ReviewOptions;

const DEFAULT_JOBS: usize = 8;

#[derive(Clone)]
pub(crate) struct RunSpec {
    pub capability: Arc<Capability>,
    /// By input name. Defaults fill the gaps.
    pub inputs: Map<String, Value>,
    /// The user's current folder, which the paths of a `files` input are relative to.
    pub folder: PathBuf,
    /// The text for `-`.
    pub stdin: Option<Vec<u8>>,
    /// The text that `-` put into a string input.
    pub piped_text: Option<String>,
    /// Empty for all of them.
    pub steps: Vec<String>,
    pub options: Options,
    /// What the caller has to tell the user along with the result.
    pub notices: Vec<String>,
}

/// The flags of a run.
#[derive(Clone, Default)]
pub(crate) struct Options {
    /// The members of the panel. Empty for the host's default.
    pub backends: Vec<BackendSpec>,
    pub model: Option<String>,
    /// Steps or stages, each with its own backend.
    pub assign: Vec<(String, BackendSpec)>,
    /// The backend that judges the findings of the others.
    pub escalate: Option<BackendSpec>,
    pub effort: Option<Effort>,
    pub persona: Option<String>,
    /// Scripted turns in place of every backend's model.
    pub script: Option<Script>,
    /// Replaces the capability's mode.
    pub mode: Option<Mode>,
    pub jobs: Option<usize>,
    pub flags: Flags,
    pub exclude: Vec<String>,
    pub pictures: Vec<Picture>,
    /// The revision that the workspace's guidelines come from.
    pub trust: Option<String>,
    pub continues: Option<Continue>,
    /// Approves the stage at which the continued run waits.
    pub confirm: bool,
    /// Leave the changes in the draft.
    pub hold: bool,
    pub review: ReviewOptions,
}

impl RunSpec {
    /// A request with no inputs yet.
    pub(crate) fn new(capability: Arc<Capability>, folder: PathBuf, options: Options) -> RunSpec {
        RunSpec {
            capability,
            inputs: Map::new(),
            folder,
            stdin: None,
            piped_text: None,
            steps: Vec::new(),
            options,
            notices: Vec::new(),
        }
    }
}

impl Options {
    /// The members of the panel.
    pub(crate) fn members<'a>(&'a self, host: &'a Host) -> &'a [BackendSpec] {
        if self.backends.is_empty() {
            &host.default_backends
        } else {
            &self.backends
        }
    }

    /// How many passes may run at once.
    pub(crate) fn jobs(&self) -> usize {
        self.jobs.unwrap_or(DEFAULT_JOBS)
    }
}
