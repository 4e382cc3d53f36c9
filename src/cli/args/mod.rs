//! The command line's grammar, with a file for each group of flags. Nothing is looked up here.
//!
//! Doc comments on fields and variants are the text of `--help`. A group's struct has none, since
//! clap would take it for the description of every command that uses the group.

mod backend;
mod commands;
mod files;
mod findings;
mod held;
mod limits;
mod output;
mod pack;
mod steps;
mod test;

use std::path::PathBuf;

use clap::{Args, Parser};

pub(crate) use self::commands::{Command, ValidateArgs, VerifyArgs};
use self::files::FileArgs;
use self::findings::FindingArgs;
pub(crate) use self::held::ApplyArgs;
use self::limits::{Consent, PlanArgs};
pub(crate) use self::output::Format;
use self::output::OutputArgs;
pub(crate) use self::pack::PackCommand;
use self::steps::StepArgs;
pub(crate) use self::test::TestArgs;

const EXAMPLES: &str = "Examples:
  yori-code lense src/                       review a folder
  yori-code lense --staged --fail-on high    review what is about to be committed
  yori-code probe \"Where are retries set?\"   ask about the code
  yori-code task \"Fix the failing test\"      change it; `yori-code undo` takes that back
  yori-code explain task --backend codex     see what enforces each clause

`yori-code list` shows the capabilities here, and `yori-code NAME --help` the inputs of one.";

/// Run AI agents under a declared contract that every backend enforces
#[derive(Parser)]
#[command(name = "yori-code", version = env!("YORI_VERSION"), after_help = EXAMPLES)]
#[command(max_term_width = 100, arg_required_else_help = true)]
#[command(override_usage = "yori-code <CAPABILITY> [INPUTS] [OPTIONS]\n       \
                      yori-code <COMMAND> [OPTIONS]")]
pub(crate) struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "General")]
pub(crate) struct Global {
    /// The workspace [default: the git root, else the current folder]
    #[arg(short = 'C', value_name = "DIR", global = true)]
    pub workspace: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Take the workspace's manifests, personas, guidelines and baseline from this revision
    #[arg(long, value_name = "REV", global = true)]
    pub trust: Option<String>,
}

#[derive(Args)]
pub(crate) struct RunArgs {
    /// Take up an earlier run [default: this capability's last]; inputs left out are that run's
    #[arg(
        id = "continue",
        long = "continue",
        value_name = "RUN",
        require_equals = true
    )]
    #[arg(help_heading = "Inputs")]
    pub continues: Option<Option<String>>,
    /// Show the model a PNG, JPEG, GIF or WebP picture; repeatable
    #[arg(long, value_name = "FILE", help_heading = "Inputs")]
    pub attach: Vec<PathBuf>,
    /// Let the stage start at which that run waits, with the results that it showed
    #[arg(long, requires = "continue", help_heading = "Inputs")]
    pub confirm: bool,
    /// Leave the changes in the draft, for `show` and then `apply` or `discard`
    #[arg(long, help_heading = "Limits")]
    pub hold: bool,
    #[command(flatten)]
    pub plan: PlanArgs,
    #[command(flatten)]
    pub consent: Consent,
    #[command(flatten)]
    pub files: FileArgs,
    #[command(flatten)]
    pub steps: StepArgs,
    #[command(flatten)]
    pub findings: FindingArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub global: Global,
}
