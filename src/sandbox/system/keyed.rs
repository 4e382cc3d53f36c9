//! Environments that a tool names after their project's path, as Poetry and hatch do. From a draft
//! at its own path, the tool would look for another name.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use base64::Engine;
use sha2::{Digest, Sha256};

use super::packages::link_entries;
use super::tools::TOOLS;
use crate::base::process::Env;

/// Points each such tool at links in `folder` that lead to its environments under the draft's name.
pub(crate) fn rename_for_draft(
    env: &mut Env,
    workspace: &Path,
    draft: &Path,
    folder: &Path,
) -> io::Result<()> {
    let (old, new) = (key_of(workspace), key_of(draft));
    for (name, tool) in &TOOLS.folders {
        if let (Some(variable), Some(depth)) = (&tool.variable, tool.keyed_depth)
            && let Some(original) = env.get(variable)
        {
            let links = folder.join(name);
            link_entries(original.as_ref(), &links, depth, Some((&old, &new)))?;
            env.set(variable, links);
        }
    }
    Ok(())
}

fn key_of(project: &Path) -> String {
    let hash = Sha256::digest(project.as_os_str().as_bytes());
    base64::engine::general_purpose::URL_SAFE.encode(&hash[..6])
}
