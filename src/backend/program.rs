//! What the backends that start another program share.

use std::io;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::{Map, Value, json};

use crate::base::file::read_text_if_present;
use crate::base::process::Env;
use crate::config::{Host, Profile};
use crate::gate::serve::SERVER_NAME;
use crate::types::Failure;

/// For `explain`: how granted tools reach a program.
pub(crate) const TOOLS_SERVED: &str = "served by the gate over MCP, as server `yori`";

/// Finds the program of a profile's `command`.
pub(crate) fn find(profile: &Profile, env: &Env) -> Result<PathBuf, Failure> {
    let Some(name) = profile.command.first() else {
        return Err(Failure::refused("no command is set")
            .hint("set `command` in this backend's profile, in config.toml"));
    };
    if let Some(program) = env.which(&env.expand_home(name)) {
        return Ok(program);
    }
    let missing = Failure::refused(format!("`{name}` is not on PATH"));
    let package = match name.as_str() {
        "claude" => "@anthropic-ai/claude-code",
        "codex" => "@openai/codex",
        "gemini" => "@google/gemini-cli",
        "opencode" => "opencode-ai",
        "copilot" => "@github/copilot",
        "qwen" => "@qwen-code/qwen-code",
        _ => return Err(missing.hint("install it, or give its absolute path in `command`")),
    };
    Err(missing.hint(format!("install it with `npm install -g {package}`")))
}

pub(crate) fn cannot_start(error: io::Error) -> Failure {
    Failure::error(format!("cannot start the agent program: {error}"))
}

/// How a program reaches the gate, in the form that most of them read.
pub(crate) fn mcp_config(host: &Host, socket: &Path) -> String {
    let server = json!({"type": "stdio", "command": host.program, "args": ["relay", socket]});
    json!({"mcpServers": {SERVER_NAME: server}}).to_string()
}

/// A settings file of the user's, which is empty if they have none. Several programs allow
/// comments and trailing commas in theirs.
pub(crate) fn read_users_json(path: &Path) -> io::Result<Map<String, Value>> {
    let Some(mut text) = read_text_if_present(path)? else {
        return Ok(Map::new());
    };
    for (extra, kept) in [(r"//[^\n]*|/\*.*?\*/", "$1"), (r",\s*([}\]])", "$1$2")] {
        let string_or_extra = Regex::new(&format!(r#"(?s)("(?:[^"\\]|\\.)*")|{extra}"#));
        text = string_or_extra
            .expect("it is valid")
            .replace_all(&text, kept)
            .into();
    }
    if text.trim().is_empty() {
        return Ok(Map::new());
    }
    let faulty = |error| io::Error::other(format!("{} is not JSON: {error}", path.display()));
    serde_json::from_str(&text).map_err(faulty)
}
