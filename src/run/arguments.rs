//! What a stage is given each time that it runs.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::inputs;
use crate::capability::manifest::{Capability, InputKind};
use crate::capability::scope_inputs::{InputPaths, OF_WORKFLOW};
use crate::types::Failure;
use crate::workspace::{RelPath, Tree, Workspace};

#[derive(Clone, Default)]
pub(crate) struct Arguments {
    /// Its inputs, with the defaults filled in.
    pub(super) inputs: Map<String, Value>,
    /// The inputs of the workflows around it, from the innermost.
    pub(super) outer_inputs: Vec<Map<String, Value>>,
    /// A command has these in place of inputs.
    pub words: Vec<String>,
    /// The paths of the inputs that the stage's scope names.
    pub(super) paths: InputPaths,
    /// Where the paths among its inputs start.
    pub(super) folder: PathBuf,
}

impl Arguments {
    /// `workflow` has the arguments of the workflow that the stage belongs to.
    pub(super) fn new(
        capability: &Capability,
        given: &Map<String, Value>,
        workflow: &Arguments,
        folder: &Path,
        workspace: &Workspace,
    ) -> Result<Arguments, Failure> {
        let mut arguments = Arguments {
            inputs: inputs::complete(capability, given)?,
            outer_inputs: workflow.inputs_by_level(),
            folder: folder.into(),
            ..Arguments::default()
        };
        for name in capability.contract.scope.inputs() {
            let paths = match name.strip_prefix(OF_WORKFLOW) {
                Some(outer) => workflow.paths[outer].clone(),
                None => arguments.paths_of(name, capability, workspace)?,
            };
            arguments.paths.insert(name.into(), paths);
        }
        Ok(arguments)
    }

    /// Its own inputs, and then those of the workflows around it.
    pub(super) fn inputs_by_level(&self) -> Vec<Map<String, Value>> {
        [std::slice::from_ref(&self.inputs), &self.outer_inputs].concat()
    }

    /// The paths that an input puts into a scope. An empty text gives none. A `files` input with no
    /// path gives the current folder, since that is what it selects.
    fn paths_of(
        &self,
        input: &str,
        capability: &Capability,
        workspace: &Workspace,
    ) -> Result<Vec<RelPath>, Failure> {
        let mut given = inputs::strings(&self.inputs[input]);
        given.retain(|path| !path.is_empty());
        if given.is_empty() && capability.inputs[input].kind == InputKind::Files {
            given.push(".");
        }
        let tree = Tree::on_disk(workspace)?;
        let resolve = |path: &str| {
            tree.resolve(self.folder.join(path)).ok_or_else(|| {
                Failure::refused(format!(
                    "the input `{input}` is {path}, which is outside the workspace"
                ))
            })
        };
        given.into_iter().map(resolve).collect()
    }
}
