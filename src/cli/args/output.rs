//! The flags that say how a run is shown, scripted and recorded.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct OutputArgs {
    /// All but human and json are for findings
    #[arg(long, value_enum, default_value_t, hide_default_value = true)]
    pub format: Format,
    /// Stream events as JSON lines: on stdout, or on stderr if another format has that
    #[arg(long)]
    pub events: bool,
    /// Show the prompts and a token estimate, and send nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Play scripted model turns in place of a model
    #[arg(long, value_name = "FILE")]
    pub replay: Option<PathBuf>,
    /// Save the model's turns as a script for --replay
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Human,
    Json,
    Sarif,
    Github,
    Markdown,
    Rdjson,
    Gitlab,
}
