//! The command line's grammar. Nothing is looked up here.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};

use crate::authoring::schemas::NAMES;
use crate::review::findings::Severity;
use crate::types::{Tool, suggest};

const EXAMPLES: &str = "Examples:
  yori-code lense src/                       review a folder
  yori-code lense --staged --fail-on high    review what is about to be committed
  yori-code probe \"Where are retries set?\"   ask about the code
  yori-code task \"Fix the failing test\"      change it; `yori-code undo` takes that back
  yori-code explain task --backend codex     see what enforces each clause

`yori-code list` shows the capabilities here, and `yori-code NAME --help` the inputs of one.";

/// Run AI agents under a declared contract that every backend enforces
#[derive(Parser)]
#[command(name = "yori-code", version, after_help = EXAMPLES, max_term_width = 100, arg_required_else_help = true)]
#[command(
    override_usage = "yori-code <CAPABILITY> [INPUTS] [OPTIONS]\n       yori-code <COMMAND> [OPTIONS]"
)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "General")]
pub struct Global {
    /// The workspace [default: the git root, else the current folder]
    #[arg(short = 'C', value_name = "DIR", global = true)]
    pub workspace: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Take the workspace's manifests, personas and the baseline from this revision
    #[arg(long, value_name = "REV", global = true)]
    pub trust: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a capability by its name, or a manifest by its path
    Run {
        capability: String,
        /// Its inputs and the run's options; see `yori-code run CAPABILITY --help`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        inputs: Vec<String>,
    },
    /// List the capabilities here
    List,
    /// Show a capability's contract, inputs and steps, with `extends` applied
    Describe { capability: String },
    /// Check manifests and personas [default: all in the workspace]
    Validate {
        paths: Vec<PathBuf>,
        /// Check the whole workspace if paths are given or a manifest's deletion is staged
        #[arg(long, hide = true)]
        hook: bool,
    },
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
        #[command(flatten)]
        consent: Consent,
    },
    /// Try the walls for real, with a scripted model; no key, no cost
    #[command(
        after_help = "Examples:\n  yori-code verify --all\n  yori-code verify task --backend claude-code"
    )]
    Verify {
        /// [default: three contracts that between them use every clause]
        capability: Option<String>,
        /// Try every backend that is installed
        #[arg(long, conflicts_with = "backend")]
        all: bool,
        #[command(flatten)]
        backends: BackendArgs,
        #[command(flatten)]
        consent: Consent,
    },
    /// List this workspace's runs, newest first
    Runs,
    /// Show a run: its calls, its answer and a diff [default: the last]
    Show { run: Option<String> },
    /// Take back a run's changes [default: the last that are not yet undone]
    Undo {
        run: Option<String>,
        /// Also replace files that changed since; their content is saved first
        #[arg(long)]
        force: bool,
    },
    /// Start a capability: a read-only manifest and a test case
    #[command(after_help = "Example:\n  yori-code new onboard && yori-code test onboard")]
    New {
        name: String,
        /// Write YAML instead of TOML
        #[arg(long)]
        yaml: bool,
    },
    /// Run the cases in tests/ beside the manifests, offline
    Test { capability: Option<String> },
    /// Turn Claude Code subagent files into manifests
    #[command(after_help = "Example:\n  yori-code import .claude/agents/*.md")]
    Import {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Serve each capability as an MCP tool, over stdio
    #[command(after_help = "Example:\n  claude mcp add yori -- yori-code mcp --backend gemini")]
    Mcp {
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
pub struct Consent {
    /// Consent to what `undo` may not take back: a shell that writes, or has the network
    #[arg(long, help_heading = "Limits")]
    pub yes: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Backend")]
pub struct BackendArgs {
    /// gemini, sdk, openai, ollama, claude-code, noir, codex, gemini-cli, agent, or a profile; several make a panel
    #[arg(long, value_name = "NAME[:MODEL]", value_delimiter = ',')]
    pub backend: Vec<String>,
    /// The model's id
    #[arg(long)]
    pub model: Option<String>,
    /// Use this persona in place of the backend's and the capability's
    #[arg(long, value_name = "NAME")]
    pub persona: Option<String>,
    /// Take a tool away; repeatable
    #[arg(long, value_name = "TOOL", value_delimiter = ',', value_parser = tool, help_heading = "Limits")]
    pub forbid: Vec<Tool>,
}

#[derive(Args)]
pub struct PlanArgs {
    #[command(flatten)]
    pub backends: BackendArgs,
    /// Let the model read secrets that match; repeatable
    #[arg(long, value_name = "PATTERN", help_heading = "Limits")]
    pub allow_secret: Vec<String>,
    /// Cap the run's requests to the model
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), help_heading = "Limits")]
    pub max_turns: Option<u64>,
    /// Cap the run's input and output tokens
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=1 << 40), help_heading = "Limits")]
    pub max_tokens: Option<u64>,
    /// Cap the run's cost
    #[arg(long, value_name = "DOLLARS", value_parser = dollars, help_heading = "Limits")]
    pub max_usd: Option<f64>,
    /// Cap the run's time
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=1 << 30), help_heading = "Limits")]
    pub timeout: Option<u64>,
}

#[derive(Args)]
pub struct RunArgs {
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

#[derive(Args)]
#[command(next_help_heading = "Files")]
pub struct FileArgs {
    /// Take the staged changes; the tools read the index too
    #[arg(long)]
    pub staged: bool,
    /// Take the changes since the merge base with REV
    #[arg(long, value_name = "REV")]
    pub diff: Option<String>,
    /// Leave out files that match; repeatable
    #[arg(long, value_name = "PATTERN")]
    pub exclude: Vec<String>,
}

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

#[derive(Args)]
#[command(next_help_heading = "Findings")]
pub struct FindingArgs {
    /// Exit 1 if a finding is this severe, and 3 if source goes unreviewed
    #[arg(long, value_name = "SEVERITY", value_parser = severity(), ignore_case = true)]
    pub fail_on: Option<Severity>,
    /// Have a stronger backend confirm, regrade or reject each finding
    #[arg(long, value_name = "NAME[:MODEL]")]
    pub escalate: Option<String>,
    /// Hide the findings that this file knows
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Save the findings as known
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    pub write_baseline: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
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
pub enum Format {
    #[default]
    Human,
    Json,
    Sarif,
    Github,
    Markdown,
}

fn tool(name: &str) -> Result<Tool, String> {
    Tool::named(name).ok_or_else(|| suggest(name, Tool::all().map(Tool::name)))
}

fn severity() -> impl TypedValueParser<Value = Severity> {
    let named = |name: String| {
        Severity::ALL
            .into_iter()
            .find(|severity| severity.to_string().eq_ignore_ascii_case(&name))
            .unwrap_or_default()
    };
    PossibleValuesParser::new(Severity::ALL.map(|severity| severity.to_string())).map(named)
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    text.trim_start_matches('$')
        .parse()
        .ok()
        .filter(|amount: &f64| amount.is_finite() && *amount > 0.0)
        .ok_or("give an amount above zero, such as 0.50")
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(step, backend)| (step.into(), backend.into()))
        .ok_or("write it as STEP=BACKEND")
}
