//! Claude Code's command line and environment. A deny list alone is not a contract: each of the
//! other flags closes a way round it, and `verify` tries them all.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::backend::program::{mcp_config, read_users_json};
use crate::base::json::plain;
use crate::base::private;
use crate::base::process::{Env, Launch, env};
use crate::config::Host;
use crate::gate::serve::SERVER_NAME;
use crate::model::ToolSpec;
use crate::plan::Plan;
use crate::types::Tool;

const FIXED_ARGUMENTS: &str = "-p --verbose --output-format stream-json --input-format stream-json \
    --include-partial-messages --tools= --restricted --strict-mcp-config \
    --permission-mode dontAsk --no-session-persistence --disable-slash-commands";
/// The variables that Claude Code logs in with.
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
/// What a company's gateway needs: plain requests, and the system's certificates.
const GATEWAY: &[&str] = &[
    "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
    "CLAUDE_CODE_CERT_STORE",
];
const AWS: &[&str] = &["AWS_*"];
const GOOGLE: &[&str] = &[
    "CLOUD_ML_REGION",
    "VERTEX_REGION_*",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_CLOUD_*",
    "GCLOUD_PROJECT",
    "GCE_METADATA_*",
    "CLOUDSDK_*",
];
const AZURE: &[&str] = &[
    "AZURE_CLIENT_*",
    "AZURE_TENANT_ID",
    "AZURE_AUTHORITY_HOST",
    "AZURE_CONFIG_DIR",
    "AZURE_FEDERATED_TOKEN_FILE",
    "AZURE_POD_IDENTITY_AUTHORITY_HOST",
    "AZURE_TOKEN_CREDENTIALS",
    "IDENTITY_*",
    "MSI_*",
];
/// A cloud's variables pass only when Claude Code is set to log in through it.
const CLOUDS: &[(&str, &[&str])] = &[
    ("CLAUDE_CODE_USE_BEDROCK", AWS),
    ("CLAUDE_CODE_USE_MANTLE", AWS),
    ("CLAUDE_CODE_USE_ANTHROPIC_AWS", AWS),
    ("CLAUDE_CODE_USE_VERTEX", GOOGLE),
    ("CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", GOOGLE),
    ("CLAUDE_CODE_USE_FOUNDRY", AZURE),
];
/// The only settings of the user's that come along. Any others could bring hooks back.
const LOGIN_SETTINGS: &[&str] = &[
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
    "forceLoginMethod",
    "forceLoginOrgUUID",
    "modelOverrides",
];

pub(crate) fn served_name(tool: &str) -> String {
    format!("mcp__{SERVER_NAME}__{tool}")
}

/// Claude Code's own tools that match these, as `--disallowedTools` takes them.
pub(crate) fn own_names<'a>(tools: impl Iterator<Item = &'a Tool>) -> String {
    let own = tools.filter_map(Tool::own);
    let names: BTreeSet<_> = own.map(|tool| tool.claude_name()).collect();
    Vec::from_iter(names).join(",")
}

pub(crate) fn arguments(
    plan: &Plan,
    tools: &[ToolSpec],
    folder: &Path,
    max_turns: u64,
    max_usd: Option<f64>,
) -> Vec<String> {
    let mut args: Vec<String> = plan.profile.command.iter().skip(1).cloned().collect();
    args.extend(FIXED_ARGUMENTS.split_whitespace().map(String::from));
    let file = |name: &str| folder.join(name).to_string_lossy().into_owned();
    let served: Vec<_> = tools.iter().map(|tool| served_name(&tool.name)).collect();
    let effort = plan.profile.effort.map(|effort| effort.to_string());
    let options = [
        ("--disallowedTools", own_names(plan.withheld.keys())),
        ("--allowedTools", served.join(",")),
        ("--mcp-config", file("mcp.json")),
        ("--settings", file("settings.json")),
        ("--system-prompt-file", file("system.md")),
        ("--max-turns", max_turns.to_string()),
        (
            "--max-budget-usd",
            max_usd.map(|usd| usd.to_string()).unwrap_or_default(),
        ),
        ("--model", plan.model.clone().unwrap_or_default()),
        ("--effort", effort.unwrap_or_default()),
    ];
    for (flag, value) in options {
        if !value.is_empty() {
            args.extend([flag.into(), value]);
        }
    }
    args
}

/// Writes the files that the arguments name. The program starts in an empty folder, so that no
/// hook, `.mcp.json` or `CLAUDE.md` of the workspace is in its sight.
pub(crate) fn prepare(
    program: &Path,
    args: Vec<String>,
    plan: &Plan,
    host: &Host,
    system: &str,
    folder: &Path,
) -> io::Result<Launch> {
    let (settings, env) = login(plan, host.workspace.env())?;
    // Never leave the file empty, or Claude Code uses its own long prompt.
    let system = if system.is_empty() {
        "Answer the request."
    } else {
        system
    };
    private::write(&folder.join("system.md"), system)?;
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

/// The user's own `settings.json`, which is empty if they have none. One that cannot be read is an
/// error, since it may name the gateway to which their code must go.
fn users_settings(outer: &Env) -> io::Result<Map<String, Value>> {
    let folder = match (outer.get("CLAUDE_CONFIG_DIR"), outer.home()) {
        (Some(folder), _) => folder.into(),
        (None, Some(home)) => home.join(".claude"),
        (None, None) => return Ok(Map::new()),
    };
    read_users_json(&folder.join("settings.json"))
}

/// The settings and variables that let the program log in as the user, and no others of theirs.
fn login(plan: &Plan, outer: &Env) -> io::Result<(Value, Env)> {
    let mut settings = users_settings(outer)?;
    let mut all = Env::default();
    if let Some(Value::Object(variables)) = settings.get("env") {
        for (name, value) in variables {
            all.set(name, plain(value));
        }
    }
    for (name, value) in outer.iter() {
        all.set(name, value);
    }

    let mut allowed = [env::BASIC, env::NETWORK, LOGIN, GATEWAY].concat();
    for (switch, names) in CLOUDS {
        if all.get(switch).is_some_and(|on| on != "0") {
            allowed.extend_from_slice(names);
        }
    }
    allowed.extend(plan.profile.pass_env.iter().map(String::as_str));
    let mut env = all.only(&allowed);
    if let Some(url) = plan.profile.given_url(outer) {
        env.set("ANTHROPIC_BASE_URL", url);
    }
    if let Some(key) = plan.profile.key(outer) {
        env.set("ANTHROPIC_API_KEY", key.value);
    }
    env.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    env.set("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
    // The API refuses a cache mark of an hour after ours on the shared block, which lasts minutes.
    env.set("FORCE_PROMPT_CACHING_5M", "1");
    // Without this, its default model gives up at the third overload.
    env.set("CLAUDE_CODE_RETRY_WATCHDOG", "1");
    env.set("ENABLE_TOOL_SEARCH", "false");
    // A call may take as long as the budget allows, which is ours to watch. This is a day.
    env.set("MCP_TOOL_TIMEOUT", "86400000");
    settings.retain(|key, _| LOGIN_SETTINGS.contains(&key.as_str()));
    Ok((json!(settings), env))
}
