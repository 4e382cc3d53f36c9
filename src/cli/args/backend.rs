//! The flags that choose who does the work.

use clap::Args;

use crate::config::BackendSpec;
use crate::model::Effort;
use crate::plan::Flags;
use crate::run::Options;
use crate::types::{Tool, suggest_tool};

#[derive(Args)]
#[command(next_help_heading = "Backend")]
pub(crate) struct BackendArgs {
    /// gemini, sdk, openai, ollama, openrouter, azure, bedrock, vertex, vertex-claude,
    /// claude-code, noir, codex, gemini-cli, opencode, copilot, qwen, agent, or a profile; several make a panel
    #[arg(long, value_name = "NAME[:MODEL]", value_delimiter = ',')]
    pub backend: Vec<BackendSpec>,
    /// The model's id
    #[arg(long)]
    pub model: Option<String>,
    /// How hard the model thinks [default: the model's own]
    #[arg(long, value_enum)]
    pub effort: Option<Effort>,
    /// Use this persona in place of the backend's and the capability's
    #[arg(long, value_name = "NAME")]
    pub persona: Option<String>,
    /// Take a tool away; repeatable
    #[arg(long, value_name = "TOOL", value_delimiter = ',', value_parser = tool)]
    #[arg(help_heading = "Limits")]
    pub forbid: Vec<Tool>,
}

impl BackendArgs {
    pub(crate) fn options(self, consent: bool) -> Options {
        let flags = Flags {
            forbid: self.forbid.into_iter().collect(),
            consent,
            ..Flags::default()
        };
        Options {
            backends: self.backend,
            model: self.model,
            effort: self.effort,
            persona: self.persona,
            flags,
            ..Options::default()
        }
    }
}

fn tool(name: &str) -> Result<Tool, String> {
    Tool::parse_or_command(name).ok_or_else(|| suggest_tool(name))
}
