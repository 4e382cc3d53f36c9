//! The names under which a contract's limits appear in plans, denials and run records.

use serde::{Deserialize, Serialize};

/// What grants or denies something: a field of the contract, a flag, or a rule that always holds.
/// Run records store these names, so a variant stays for as long as a record may hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Clause {
    Requires,
    Allows,
    Forbids,
    /// The contract does not name the tool.
    #[serde(rename = "not granted")]
    NotGranted,
    Reversible,
    PersonaRequired,
    Budget,
    /// The limits on a tool's arguments and on its number of calls.
    Limits,

    Scope,
    #[serde(rename = "scope.read")]
    ScopeRead,
    #[serde(rename = "scope.write")]
    ScopeWrite,
    #[serde(rename = "scope.deny")]
    ScopeDeny,
    #[serde(rename = "scope.commands")]
    ScopeCommands,
    #[serde(rename = "scope.network")]
    ScopeNetwork,
    #[serde(rename = "scope.scratch")]
    ScopeScratch,

    Workspace,
    Secrets,
    Protected,
    /// A rule of a policy file.
    Policy,
    Shell,
    #[serde(rename = "shell limits")]
    ShellLimits,
    /// The machine has no sandbox that works.
    Sandbox,

    /// The servers that the user's config defines.
    Servers,
    #[serde(rename = "backend.forbids")]
    BackendForbids,
    #[serde(rename = "backend.hosts")]
    BackendHosts,
    #[serde(rename = "--forbid")]
    ForbidFlag,
    #[serde(rename = "--staged")]
    StagedFlag,
    #[serde(rename = "--diff")]
    DiffFlag,
}

/// The name that it is stored under.
impl std::fmt::Display for Clause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
