//! The flags that say how steps run.

use clap::{Args, value_parser};

use crate::capability::manifest::Mode;
use crate::config::BackendSpec;

#[derive(Args)]
#[command(next_help_heading = "Steps")]
pub(crate) struct StepArgs {
    /// Run only this step; repeatable
    #[arg(long, value_name = "NAME")]
    pub step: Vec<String>,
    /// Give each step its own pass, all at once
    #[arg(long, conflicts_with = "chain")]
    pub parallel: bool,
    /// Run the steps in order, and give each the results so far
    #[arg(long)]
    pub chain: bool,
    /// Give a step, or a workflow's stage, its own backend; repeatable
    #[arg(long, value_name = "STEP=BACKEND", value_delimiter = ',', value_parser = assignment)]
    pub assign: Vec<(String, BackendSpec)>,
    /// How many steps run at once [default: 8]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=256))]
    pub jobs: Option<u16>,
}

impl StepArgs {
    pub(crate) fn mode(&self) -> Option<Mode> {
        if self.chain {
            Some(Mode::Chain)
        } else if self.parallel {
            Some(Mode::Parallel)
        } else {
            None
        }
    }
}

pub(crate) fn assignment(text: &str) -> Result<(String, BackendSpec), &'static str> {
    text.split_once('=')
        .map(|(step, backend)| (step.into(), backend.into()))
        .ok_or("write it as STEP=BACKEND")
}
