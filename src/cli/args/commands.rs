//! The commands, and the arguments of each.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::TestArgs;
use super::backend::BackendArgs;
use super::held::ApplyArgs;
use super::limits::{Consent, PlanArgs};
use super::pack::PackCommand;
use crate::authoring::schemas::NAMES;
use crate::config::BackendSpec;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a capability by its name, or a manifest by its path
    Run {
        capability: String,
        /// Its inputs and the run's options; see `yori-code run CAPABILITY --help`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        inputs: Vec<String>,
    },
    /// Choose a default backend that is ready, and set up the commit hook
    #[command(
        after_help = "Examples:\n  yori-code init\n  yori-code init --backend claude-code --hook"
    )]
    Init {
        /// Save this backend without asking
        #[arg(long, value_name = "NAME[:MODEL]")]
        backend: Option<String>,
        /// Set up the hook that validates manifests; without --backend, do only that
        #[arg(long)]
        hook: bool,
    },
    /// List the capabilities here
    List,
    /// Show a capability's contract, inputs and steps, with `extends` applied
    Describe { capability: String },
    /// Check manifests and personas [default: all in the workspace]
    Validate(ValidateArgs),
    /// Print a JSON Schema
    Schema {
        #[arg(default_value = "manifest", value_parser = NAMES)]
        name: String,
    },
    /// Show what enforces each clause on a backend; no model is asked
    #[command(after_help = "Example:\n  yori-code explain lense --backend claude-code")]
    Explain {
        capability: String,
        #[command(flatten)]
        plan: PlanArgs,
        /// Give a workflow's stage its own backend; repeatable
        #[arg(long, value_name = "STAGE=BACKEND", value_delimiter = ',', value_parser = super::steps::assignment)]
        #[arg(help_heading = "Backend")]
        assign: Vec<(String, BackendSpec)>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Try the walls for real, with a scripted model; no key, no cost
    #[command(after_help = "Examples:\n  yori-code verify --all\n  \
                      yori-code verify task --backend claude-code")]
    Verify(VerifyArgs),
    /// List this workspace's runs, newest first
    #[command(after_help = "Example:\n  yori-code runs --all --since 7d --json")]
    Runs {
        /// List those of all workspaces, with their cost and denials
        #[arg(long)]
        all: bool,
        /// Only since this date or time, in UTC unless it has an offset, or for a span such as 7d
        #[arg(long, value_name = "DATE")]
        since: Option<String>,
    },
    /// Show a run: its calls, its answer and a diff [default: the last]
    Show { run: Option<String> },
    /// Apply a held run's changes, or make them a branch or a patch [default: the last held]
    #[command(
        after_help = "Examples:\n  yori-code task \"Fix the failing test\" --hold\n  \
                      yori-code apply --only src/\n  yori-code apply --branch fix-test"
    )]
    Apply(ApplyArgs),
    /// Drop a held run's changes [default: the last held]
    Discard { run: Option<String> },
    /// Take back a run's changes [default: the last that are not yet undone]
    Undo {
        run: Option<String>,
        /// Take back only the changes of this file or folder; repeatable
        #[arg(long, value_name = "PATH")]
        only: Vec<PathBuf>,
        /// Also replace files in which you have changed the same lines; their content is saved first
        #[arg(long)]
        force: bool,
    },
    /// Record in .yori/baseline.json that a finding is mistaken or accepted
    #[command(
        after_help = "Example:\n  yori-code dismiss 3f2a9c1e --reason 'Only admins reach this'"
    )]
    Dismiss {
        /// The finding's id, as a review shows it
        id: String,
        /// Why; later reviews are told
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Share capabilities between repositories
    #[command(after_help = "Example:\n  yori-code pack add git@example.com:team/kit.git@v1")]
    Pack {
        #[command(subcommand)]
        command: PackCommand,
    },
    /// Start a capability: a read-only manifest and a test case
    #[command(after_help = "Example:\n  yori-code new onboard && yori-code test onboard")]
    New {
        name: String,
        /// Write YAML instead of TOML
        #[arg(long)]
        yaml: bool,
    },
    /// Run the cases in tests/ beside the manifests: offline, or with --live on real models
    #[command(
        after_help = "Example:\n  yori-code test lense --live --backend sdk,openai --max-usd 1"
    )]
    Test(TestArgs),
    /// Turn subagents, slash commands, skills and Copilot agents into manifests
    #[command(after_help = "Example:\n  yori-code import .claude/agents/*.md")]
    Import {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Serve capabilities as MCP tools, over stdio
    #[command(
        after_help = "Example:\n  claude mcp add yori -- yori-code mcp lense probe --backend claude-code"
    )]
    Mcp {
        /// The capabilities to serve [default: all]
        #[arg(value_name = "CAPABILITY")]
        capabilities: Vec<String>,
        #[command(flatten)]
        plan: PlanArgs,
        /// Consent to this capability's irreversible effects; repeatable
        #[arg(long, value_name = "CAPABILITY")]
        yes: Vec<String>,
    },
    /// Show which backends, keys and sandbox are ready, and how to fix the others
    Doctor,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(yori-code completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Joins stdio to the gate's socket; agent programs start it
    #[command(hide = true)]
    Relay { socket: PathBuf },
}

#[derive(Args)]
pub(crate) struct ValidateArgs {
    pub paths: Vec<PathBuf>,
    /// Also list what each of the workspace's capabilities newly may do since this commit, and fail if any may do more
    #[arg(long, value_name = "REV")]
    pub against: Option<String>,
    /// Check the manifests as they are staged for the next commit
    #[arg(long, conflicts_with = "paths")]
    pub staged: bool,
    /// Check the whole workspace if paths are given or a manifest's deletion is staged
    #[arg(long, hide = true)]
    pub hook: bool,
}

#[derive(Args)]
pub(crate) struct VerifyArgs {
    /// [default: three contracts that between them use every clause]
    pub capability: Option<String>,
    /// Try every backend that is installed
    #[arg(long, conflicts_with = "backend")]
    pub all: bool,
    #[command(flatten)]
    pub backends: BackendArgs,
    #[command(flatten)]
    pub consent: Consent,
}
