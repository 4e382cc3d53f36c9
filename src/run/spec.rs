//! What a caller asks of a run.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::Continue;
use super::workflow::{Confirm, OnStage, Setting};
use crate::capability::manifest::{Capability, Mode};
use crate::config::Host;
use crate::model::Effort;
use crate::model::script::Script;
use crate::plan::Flags;
use crate::review::baseline::Baseline;
use crate::review::findings::Severity;
use crate::review::selection::Range;
use crate::types::{Failure, Start};

const DEFAULT_JOBS: usize = 8;

#[derive(Clone)]
pub(crate) struct RunSpec {
    pub capability: Arc<Capability>,
    /// By input name. Defaults fill the gaps.
    pub inputs: Map<String, Value>,
    /// What the paths of a `files` input are relative to.
    pub folder: PathBuf,
    /// The text for `-`.
    pub stdin: Option<Vec<u8>>,
    /// Empty for all of them.
    pub steps: Vec<String>,
    pub options: Options,
}

#[derive(Clone, Default)]
pub(crate) struct Options {
    /// `NAME[:MODEL]` for each member of the panel. Empty for the host's default.
    pub backends: Vec<String>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub persona: Option<String>,
    /// Unset for a preview, whose planning asks no local server for its window.
    pub will_run: bool,
    pub continues: Option<Continue>,
    pub flags: Flags,
    /// Scripted turns in place of every backend's model.
    pub script: Option<Script>,
    pub diff: Option<String>,
    /// The revision that the workspace's guidelines come from.
    pub trust: Option<String>,
    /// Puts a question to the user. `None` without a terminal.
    pub ask: Option<fn(&str) -> bool>,
    pub exclude: Vec<String>,
    /// Replaces the capability's mode.
    pub mode: Option<Mode>,
    /// Ask the model even where the cache has an answer.
    pub fresh: bool,
    pub jobs: Option<usize>,
    /// Steps, each with its own backend.
    pub assign: Vec<(String, String)>,
    pub escalate: Option<String>,
    pub fail_on: Option<Severity>,
    pub baseline: Option<Baseline>,
    /// The findings will become a baseline, so only dismissed ones are hidden.
    pub writes_baseline: bool,
    /// What the caller has to tell the user along with the result.
    pub notices: Vec<String>,
    /// Asks before a stage that has `confirm`. Without it, such a stage needs consent.
    pub confirm: Option<Confirm>,
    /// Is shown each stage with its prompts, before it runs.
    pub on_stage: Option<OnStage>,
    pub setting: Setting,
}

impl RunSpec {
    pub(crate) fn mode(&self) -> Mode {
        self.options.mode.unwrap_or(self.capability.mode)
    }

    /// What a record's first event says of any run. The flags that select a change are kept
    /// among the inputs.
    pub(super) fn start(&self, mut inputs: Map<String, Value>) -> Start {
        let flags = &self.options.flags;
        if let Some(revision) = &self.options.diff {
            inputs.insert("--diff".into(), revision.clone().into());
        }
        if flags.staged {
            inputs.insert("--staged".into(), true.into());
        }
        Start {
            capability: self.capability.name.clone(),
            inputs: inputs.into(),
            encodings: flags.encodings.clone(),
            allowed_secrets: flags.allowed_secrets.clone(),
            ..Start::default()
        }
    }
}

impl Options {
    /// `NAME[:MODEL]` for each member of the panel.
    pub(crate) fn members<'a>(&'a self, host: &'a Host) -> Vec<&'a str> {
        let given = if self.backends.is_empty() {
            std::slice::from_ref(&host.default_backend)
        } else {
            &self.backends
        };
        given
            .iter()
            .flat_map(|specs| specs.split(','))
            .map(str::trim)
            .collect()
    }

    /// The change that `--staged` and `--diff` select, if any.
    pub(super) fn range(&self, host: &Host) -> Result<Option<Range>, Failure> {
        Range::resolve(
            &host.workspace.git(),
            self.flags.staged,
            self.diff.as_deref(),
        )
    }

    /// How many passes may run at once.
    pub(crate) fn jobs(&self) -> usize {
        self.jobs.unwrap_or(DEFAULT_JOBS)
    }
}
