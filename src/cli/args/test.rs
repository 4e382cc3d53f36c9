//! The arguments of `test`.

use std::path::PathBuf;

use clap::{Args, value_parser};

use super::limits::PlanArgs;

#[derive(Args)]
#[command(next_help_heading = "Live cases")]
pub(crate) struct TestArgs {
    /// Run only this capability's cases
    #[arg(help_heading = None)]
    pub capability: Option<String>,
    /// Run the cases that have no script, on real models
    #[arg(long)]
    pub live: bool,
    /// Run only the case with this file name; repeatable
    #[arg(long, value_name = "NAME", requires = "live")]
    pub case: Vec<String>,
    /// How often each case runs on each backend
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    #[arg(requires = "live")]
    pub runs: u32,
    /// The share of its runs that each case must pass on each backend
    #[arg(long, value_name = "SHARE", default_value_t = 1.0, value_parser = share)]
    #[arg(requires = "live")]
    pub min_pass: f64,
    /// Also run each capability as it was at this revision, for comparison
    #[arg(long, value_name = "REV", requires = "live")]
    pub against: Option<String>,
    /// Play this script in place of a model, to see that a case can pass or fail
    #[arg(long, value_name = "FILE", requires = "live")]
    pub replay: Option<PathBuf>,
    #[command(flatten)]
    pub plan: PlanArgs,
}

fn share(text: &str) -> Result<f64, &'static str> {
    match text.parse() {
        Ok(share) if (0.0..=1.0).contains(&share) => Ok(share),
        _ => Err("give a number from 0 to 1, such as 0.8"),
    }
}
