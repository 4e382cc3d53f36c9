//! Claude Code's command line and environment. A deny list alone is not a contract: each of the
//! other flags closes a way round it, and `verify` tries them all.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::backend::{base_url, credential, mcp_config};
use crate::base::json::plain;
use crate::base::private;
use crate::base::process::{Env, Launch, env};
use crate::base::text::decode;
use crate::config::Host;
use crate::gate::COMMAND_SECONDS;
use crate::gate::serve::SERVER_NAME;
use crate::model::ToolSpec;
use crate::plan::Plan;

const LOGIN: &[&str] = &[
    "HOME",
    "TMPDIR",
    "CLAUDE_CONFIG_DIR",
    "ANTHROPIC_*",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_CLIENT_*",
    "CLAUDE_CODE_API_KEY_HELPER_TTL_MS",
    "CLAUDE_CODE_MAX_RETRIES",
    "CLAUDE_CODE_USE_*",
    "CLAUDE_CODE_SKIP_*",
];
/// A cloud's variables pass only when Claude Code is set to log in through it.
const CLOUDS: &[(&str, &[&str])] = &[
    ("CLAUDE_CODE_USE_BEDROCK", &["AWS_*"]),
    (
        "CLAUDE_CODE_USE_VERTEX",
        &[
            "CLOUD_ML_REGION",
            "VERTEX_REGION_*",
            "GOOGLE_APPLICATION_CREDENTIALS",
            "GOOGLE_CLOUD_PROJECT",
            "GCLOUD_PROJECT",
            "CLOUDSDK_CONFIG",
        ],
    ),
    (
        "CLAUDE_CODE_USE_FOUNDRY",
        &["AZURE_CLIENT_*", "AZURE_TENANT_ID"],
    ),
];
/// The only settings of the user's that come along. Any others could bring hooks back.
const LOGIN_SETTINGS: &[&str] = &[
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
    "forceLoginMethod",
    "forceLoginOrgUUID",
];

pub fn served_name(tool: &str) -> String {
    format!("mcp__{SERVER_NAME}__{tool}")
}

pub struct Limits {
    pub turns: u64,
    pub usd: Option<f64>,
}

pub fn arguments(plan: &Plan, tools: &[ToolSpec], folder: &Path, limits: &Limits) -> Vec<String> {
    let fixed = "-p --verbose --output-format stream-json --input-format stream-json --include-partial-messages --tools= \
                 --restricted --strict-mcp-config --permission-mode dontAsk --no-session-persistence --disable-slash-commands";
    let mut args: Vec<String> = plan
        .profile
        .command
        .iter()
        .skip(1)
        .cloned()
        .chain(fixed.split_whitespace().map(Into::into))
        .collect();
    let file = |name: &str| folder.join(name).to_string_lossy().into_owned();
    let forbidden: BTreeSet<_> = plan
        .withheld
        .keys()
        .map(|tool| tool.claude_name())
        .collect();
    let served: Vec<_> = tools.iter().map(|tool| served_name(&tool.name)).collect();
    let options = [
        ("--disallowedTools", Vec::from_iter(forbidden).join(",")),
        ("--allowedTools", served.join(",")),
        ("--mcp-config", file("mcp.json")),
        ("--settings", file("settings.json")),
        ("--system-prompt-file", file("system.md")),
        ("--max-turns", limits.turns.to_string()),
        (
            "--max-budget-usd",
            limits.usd.map(|usd| usd.to_string()).unwrap_or_default(),
        ),
        ("--model", plan.model.clone().unwrap_or_default()),
    ];
    args.extend(
        options
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .flat_map(|(flag, value)| [flag.into(), value]),
    );
    args
}

/// Writes the files that the arguments name. The program starts in an empty folder, so that no
/// hook, `.mcp.json` or `CLAUDE.md` of the workspace is in its sight.
pub fn prepare(
    program: &Path,
    args: Vec<String>,
    plan: &Plan,
    host: &Host,
    system: &str,
    folder: &Path,
) -> io::Result<Launch> {
    let (settings, env) = login(plan, &host.env);
    // With an empty file, Claude Code would use its own long prompt.
    private::write(
        &folder.join("system.md"),
        if system.is_empty() {
            "Answer the request."
        } else {
            system
        },
    )?;
    private::write(&folder.join("settings.json"), settings.to_string())?;
    private::write(
        &folder.join("mcp.json"),
        mcp_config(host, &folder.join("gate.sock")),
    )?;
    private::make_folder(&folder.join("empty"))?;
    Ok(Launch {
        program: program.into(),
        args: args.into_iter().map(Into::into).collect(),
        env,
        folder: folder.join("empty"),
    })
}

fn login(plan: &Plan, outer: &Env) -> (Value, Env) {
    let folder = outer
        .get("CLAUDE_CONFIG_DIR")
        .map(Into::into)
        .or(outer.home().map(|home| home.join(".claude")));
    let bytes = folder
        .and_then(|folder| std::fs::read(folder.join("settings.json")).ok())
        .unwrap_or_default();
    let mut settings: Map<String, Value> =
        serde_json::from_str(&decode(&bytes).0).unwrap_or_default();
    let from_settings = settings
        .get("env")
        .and_then(Value::as_object)
        .into_iter()
        .flatten()
        .map(|(name, value)| (name.clone(), plain(value)));
    let all: Env = from_settings
        .chain(
            outer
                .iter()
                .map(|(name, value)| (name.clone(), value.clone())),
        )
        .collect();

    let mut allowed = [env::BASIC, env::NETWORK, LOGIN].concat();
    allowed.extend(
        CLOUDS
            .iter()
            .filter(|(switch, _)| all.get(switch).is_some_and(|on| on != "0"))
            .flat_map(|(_, names)| *names),
    );
    allowed.extend(plan.profile.pass_env.iter().map(String::as_str));
    let mut env = all.only(&allowed);
    if let Some(url) = base_url(&plan.profile, outer) {
        env.set("ANTHROPIC_BASE_URL", url);
    }
    if let Some(key) = credential(&plan.profile, outer) {
        env.set("ANTHROPIC_API_KEY", key.value);
    }
    env.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    env.set("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
    env.set("ENABLE_TOOL_SEARCH", "false");
    env.set("MCP_TOOL_TIMEOUT", (COMMAND_SECONDS * 3000).to_string());
    settings.retain(|key, _| LOGIN_SETTINGS.contains(&key.as_str()));
    (json!(settings), env)
}
