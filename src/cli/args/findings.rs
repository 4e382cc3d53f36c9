//! The flags that say what is done with findings.

use std::path::PathBuf;

use clap::Args;

use crate::config::BackendSpec;
use crate::review::findings::Severity;

#[derive(Args)]
#[command(next_help_heading = "Findings")]
pub(crate) struct FindingArgs {
    /// Exit 1 if a finding is this severe, and 3 if source goes unreviewed
    #[arg(long, value_name = "SEVERITY", value_enum, ignore_case = true)]
    pub fail_on: Option<Severity>,
    /// Show low findings whole, and not one line each
    #[arg(long)]
    pub all: bool,
    /// Have a stronger backend confirm, regrade or reject each finding
    #[arg(long, value_name = "NAME[:MODEL]")]
    pub escalate: Option<BackendSpec>,
    /// Ask the model again, whatever the cache holds
    #[arg(long)]
    pub fresh: bool,
    /// Hide the findings that this file knows
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Save the findings as known
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    pub write_baseline: Option<PathBuf>,
}
