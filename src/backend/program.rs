//! What the backends that start another program share.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::base::process::Env;
use crate::config::{Host, Profile, home};
use crate::gate::serve::SERVER_NAME;
use crate::types::Failure;

/// The most that a program may print, in all or as one event.
pub(crate) const MAX_OUTPUT_BYTES: usize = 16 << 20;
/// For `explain`: how granted tools reach a program.
pub(crate) const TOOLS_SERVED: &str = "served by the gate over MCP, as server `yori`";

/// Finds the program of a profile's `command`.
pub(crate) fn find(profile: &Profile, env: &Env) -> Result<PathBuf, Failure> {
    let Some(name) = profile.command.first() else {
        return Err(Failure::refused("no command is set")
            .hint("set `command` in this backend's profile, in config.toml"));
    };
    if let Some(program) = env.which(&home::expand(name, env)) {
        return Ok(program);
    }
    let missing = Failure::refused(format!("`{name}` is not on PATH"));
    let package = match name.as_str() {
        "claude" => "@anthropic-ai/claude-code",
        "codex" => "@openai/codex",
        "gemini" => "@google/gemini-cli",
        _ => return Err(missing.hint("install it, or give its absolute path in `command`")),
    };
    Err(missing.hint(format!("install it with `npm install -g {package}`")))
}

pub(crate) fn cannot_start(error: std::io::Error) -> Failure {
    Failure::error(format!("cannot start the agent program: {error}"))
}

/// How a program reaches the gate, in the form that most of them read.
pub(crate) fn mcp_config(host: &Host, socket: &Path) -> String {
    let server = json!({"type": "stdio", "command": host.program, "args": ["relay", socket]});
    json!({"mcpServers": {SERVER_NAME: server}}).to_string()
}
