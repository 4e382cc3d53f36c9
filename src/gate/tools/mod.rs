//! Our own tools, one to a file. A file holds the tool's arguments, its description and its work.

mod arguments;
pub(super) mod command;
mod create_file;
mod delete_file;
mod edit_file;
mod entries;
mod grep_simple;
mod list_dir;
mod move_file;
mod output;
mod read_file;
mod read_git;
mod shell_exec;
mod write_file;

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub(crate) use self::output::ToolOutput;
use self::shell_exec::ShellExec;
use super::shell::{JudgedCommand, Shell, ShellCommand};
use super::{Files, Refusal};
use crate::model::ToolSpec;
use crate::plan::Plan;
use crate::types::{OwnTool, PassId, Tool};

/// Files outside the workspace that the reading tools take all the same: the bytes of each by its
/// name, such as `<stdin>`.
pub(crate) type Attachments = BTreeMap<String, Vec<u8>>;

/// What a tool works with.
pub(super) struct CallContext {
    pub files: Arc<Files>,
    /// Set if the plan grants a shell.
    pub shell: Option<Arc<Shell>>,
    pub pass: PassId,
    pub attachments: Arc<Attachments>,
    /// Fires when the caller no longer waits for the result.
    pub abandoned: CancellationToken,
}

impl CallContext {
    pub(super) fn shell(&self) -> &Shell {
        self.shell.as_ref().expect("a granted shell is prepared")
    }

    pub(super) async fn run_command(
        &self,
        command: ShellCommand,
    ) -> Result<JudgedCommand, Refusal> {
        self.shell()
            .run(&self.files, &self.pass, command, &self.abandoned)
            .await
    }
}

/// A tool that works on files, on another thread. The type that implements it holds the arguments
/// of one call, and the schema that the model gets is derived from it.
trait FileTool: DeserializeOwned + JsonSchema {
    /// What the model is told of the tool. Every request pays for these words.
    const DESCRIPTION: &str;

    fn work(self, files: &Files, context: &CallContext) -> Result<ToolOutput, Refusal>;
}

/// A [`FileTool`] with its type erased.
struct AnyFileTool {
    description: &'static str,
    schema: fn() -> Value,
    call: fn(Value, &CallContext) -> Result<ToolOutput, Refusal>,
}

fn erase<T: FileTool>() -> AnyFileTool {
    AnyFileTool {
        description: T::DESCRIPTION,
        schema: arguments::schema::<T>,
        call: |given, context| arguments::parse::<T>(given)?.work(&context.files, context),
    }
}

/// `None` for the shell.
fn file_tool(tool: OwnTool) -> Option<AnyFileTool> {
    Some(match tool {
        OwnTool::ReadFile => erase::<read_file::ReadFile>(),
        OwnTool::ListDir => erase::<list_dir::ListDir>(),
        OwnTool::GrepSimple => erase::<grep_simple::GrepSimple>(),
        OwnTool::ReadGit => erase::<read_git::ReadGit>(),
        OwnTool::EditFile => erase::<edit_file::EditFile>(),
        OwnTool::CreateFile => erase::<create_file::CreateFile>(),
        OwnTool::WriteFile => erase::<write_file::WriteFile>(),
        OwnTool::DeleteFile => erase::<delete_file::DeleteFile>(),
        OwnTool::MoveFile => erase::<move_file::MoveFile>(),
        OwnTool::ShellExec => return None,
    })
}

/// The granted tools that are no server's, as the model is told of them.
pub(crate) fn declarations(plan: &Plan) -> Vec<ToolSpec> {
    let declare = |tool: OwnTool| {
        let (mut description, schema) = match file_tool(tool) {
            Some(tool) => (tool.description.into(), (tool.schema)()),
            None => (
                ShellExec::description(plan),
                arguments::schema::<ShellExec>(),
            ),
        };
        if tool == OwnTool::ReadGit && plan.shell.is_some() {
            description += " The shell's git is a throwaway, with no old content.";
        }
        if matches!(tool, OwnTool::ReadFile | OwnTool::ShellExec) {
            for folder in &plan.flags.allowed_folders {
                description += &format!(" {} can be read too.", folder.display());
            }
        }
        ToolSpec {
            name: <&str>::from(tool).into(),
            description,
            schema,
        }
    };
    let mut declarations = Vec::new();
    for tool in &plan.granted {
        let mut declared = match tool {
            Tool::Own(own) => declare(*own),
            Tool::Command(_) => command::declaration(tool, &plan.contract.tools[tool]),
            Tool::Server(_) => continue,
        };
        declared.schema = plan.contract.narrowed_schema(tool, &declared.schema);
        declarations.push(declared);
    }
    declarations
}

pub(super) async fn call(
    tool: OwnTool,
    arguments: Value,
    context: CallContext,
) -> Result<ToolOutput, Refusal> {
    let Some(tool) = file_tool(tool) else {
        return arguments::parse::<ShellExec>(arguments)?.run(context).await;
    };
    let files = context.files.clone();
    let work = move |files: &Files| {
        let output = (tool.call)(arguments, &context);
        if let Some(draft) = &files.draft {
            draft.keep_edits();
        }
        output
    };
    files.off_thread(work).await
}
