//! Who ran what, and under which rules.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A record of an earlier release has none of this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Attribution {
    pub user: Option<String>,
    pub machine: Option<String>,
    /// The workspace's last commit when the run began.
    pub commit: Option<String>,
    /// That of yori-code.
    pub version: Option<String>,
    /// Null for `undo`.
    pub manifest: Option<HashedFile>,
    pub policies: Vec<HashedFile>,
    /// What the user allowed, as flags, such as `--yes` and `--allow-secret .env`.
    pub consents: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct HashedFile {
    pub file: String,
    /// Of its text, with LF line ends.
    pub sha256: String,
}
