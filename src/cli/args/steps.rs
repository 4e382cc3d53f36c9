//! The flags that say how steps run.

use clap::{Args, value_parser};

#[derive(Args)]
#[command(next_help_heading = "Steps")]
pub struct StepArgs {
    /// Run the steps in order, and give each the results so far
    #[arg(long)]
    pub chain: bool,
    /// Give a step its own backend; repeatable
    #[arg(long, value_name = "STEP=BACKEND", value_delimiter = ',', value_parser = assignment)]
    pub assign: Vec<(String, String)>,
    /// How many steps run at once [default: 8]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=256))]
    pub jobs: Option<u16>,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(step, backend)| (step.into(), backend.into()))
        .ok_or("write it as STEP=BACKEND")
}
