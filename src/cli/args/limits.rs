//! The flags that set what a run may do and spend.

use std::path::PathBuf;

use clap::{Args, value_parser};

use super::backend::BackendArgs;
use crate::config::variable_name;
use crate::run::Options;
use crate::types::{Caps, HostRule, Network};
use crate::workspace::{Encodings, Patterns};

#[derive(Args)]
pub(crate) struct Consent {
    /// Consent to changing protected paths, and to what `undo` may not take back
    #[arg(long, help_heading = "Limits")]
    pub yes: bool,
}

#[derive(Args)]
pub(crate) struct PlanArgs {
    #[command(flatten)]
    pub backends: BackendArgs,
    /// Put files that match out of the model's reach; repeatable
    #[arg(long, value_name = "PATTERN", value_parser = pattern, help_heading = "Limits")]
    pub deny: Vec<String>,
    /// Read and write files that match in this encoding, such as '*.py=shift_jis'; repeatable
    #[arg(long, value_name = "PATTERN=NAME", value_parser = encoding, help_heading = "Limits")]
    pub encoding: Vec<(String, String)>,
    /// Let the model read secrets that match; repeatable
    #[arg(long, value_name = "PATTERN", help_heading = "Limits")]
    pub allow_secret: Vec<String>,
    /// Let the model and its commands read this folder too; repeatable
    #[arg(long, value_name = "DIR", help_heading = "Limits")]
    pub allow_dir: Vec<PathBuf>,
    /// Let commands reach this host, or '*' for all; repeatable
    #[arg(long, value_name = "HOST", value_parser = host, help_heading = "Limits")]
    pub allow_host: Vec<AllowedHost>,
    /// Pass this variable to the shell; repeatable
    #[arg(long, value_name = "NAME", value_parser = variable_name, help_heading = "Limits")]
    pub env: Vec<String>,
    /// Cap the run's requests to the model
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    #[arg(help_heading = "Limits")]
    pub max_turns: Option<u64>,
    /// Cap the run's input and output tokens
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=1 << 40))]
    #[arg(help_heading = "Limits")]
    pub max_tokens: Option<u64>,
    /// Cap the run's cost
    #[arg(long, value_name = "DOLLARS", value_parser = dollars, help_heading = "Limits")]
    pub max_usd: Option<f64>,
    /// Cap the run's time
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=1 << 30))]
    #[arg(help_heading = "Limits")]
    pub timeout: Option<u64>,
}

impl PlanArgs {
    pub(crate) fn options(self, consent: bool) -> Options {
        let mut options = self.backends.options(consent);
        options.flags.caps = Caps {
            usd_policy: None,
            turns: self.max_turns,
            tokens: self.max_tokens,
            usd: self.max_usd,
            seconds: self.timeout,
        };
        options.flags.deny = vec![self.deny];
        options.flags.encodings = self.encoding;
        options.flags.allowed_secrets = self.allow_secret;
        options.flags.allowed_folders = self.allow_dir;
        let named: Option<Vec<_>> = self.allow_host.into_iter().collect();
        options.flags.allowed_hosts = named.map_or(Network::Open, Network::of_hosts);
        options.flags.variables = self.env;
        options
    }
}

fn pattern(text: &str) -> Result<String, String> {
    Patterns::check(text)?;
    Ok(text.into())
}

fn encoding(text: &str) -> Result<(String, String), String> {
    let (pattern, name) = text
        .rsplit_once('=')
        .ok_or("give a pattern and a name, such as '*.py=shift_jis'")?;
    let declared = (pattern.into(), name.into());
    Encodings::new([&declared])?;
    Ok(declared)
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    match text.trim_start_matches('$').parse::<f64>() {
        Ok(amount) if amount.is_finite() && amount > 0.0 => Ok(amount),
        _ => Err("give an amount above zero, such as 0.50"),
    }
}

/// `None` stands for every host.
type AllowedHost = Option<HostRule>;

fn host(text: &str) -> Result<AllowedHost, String> {
    match text.trim() {
        "*" => Ok(None),
        name => name.parse().map(Some),
    }
}
