//! The tools, one to a file. A file holds the tool's arguments, its effects and its work, and
//! registers itself with [`register!`].

mod arguments;
mod create_file;
mod delete_file;
mod edit_file;
mod entries;
mod grep_simple;
mod list_dir;
mod move_file;
mod read_file;
mod read_git;
mod shell_exec;
mod write_file;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Gate, Refusal};
use crate::model::ToolSpec;
use crate::plan::Plan;
use crate::types::{PassId, Tool, ToolInfo};

/// What a tool works with.
pub(crate) struct CallContext {
    pub gate: Arc<Gate>,
    pub pass: PassId,
    /// Fires when the caller no longer waits for the result.
    pub abandoned: CancellationToken,
}

/// A tool. The type that implements it holds the arguments of one call, and the schema that the
/// model gets is derived from it.
trait Handler: DeserializeOwned + JsonSchema + Send + 'static {
    const INFO: ToolInfo;

    /// What the model is told of the tool. Every request pays for these words.
    fn description(plan: &Plan) -> String;

    /// Does the work, and gives the text for the model.
    fn run(self, context: CallContext) -> impl Future<Output = Result<String, Refusal>> + Send;
}

/// A [`Handler`] with its type erased.
struct Registered {
    name: &'static str,
    description: fn(&Plan) -> String,
    schema: fn() -> Value,
    call: fn(Value, CallContext) -> BoxFuture<'static, Result<String, Refusal>>,
}

inventory::collect!(Registered);

impl Registered {
    const fn of<H: Handler>() -> Registered {
        Registered {
            name: H::INFO.name,
            description: H::description,
            schema: arguments::schema::<H>,
            call: |given, context| {
                Box::pin(async { arguments::parse::<H>(given)?.run(context).await })
            },
        }
    }

    fn find(tool: Tool) -> &'static Registered {
        inventory::iter::<Registered>()
            .find(|registered| registered.name == tool.name())
            .expect("a tool's facts and its handler are registered together")
    }
}

/// Makes a [`Handler`] known to contracts and to the gate.
macro_rules! register {
    ($handler:ty) => {
        inventory::submit!(<$handler as Handler>::INFO);
        inventory::submit!(super::Registered::of::<$handler>());
    };
}
use register;

/// The granted tools of our own, as the model is told of them.
pub(crate) fn declarations(plan: &Plan) -> Vec<ToolSpec> {
    let declare = |tool: &Tool| {
        let registered = Registered::find(*tool);
        ToolSpec {
            name: tool.name().into(),
            description: (registered.description)(plan),
            schema: (registered.schema)(),
        }
    };
    let own = plan.granted.iter().filter(|tool| tool.server().is_none());
    own.map(declare).collect()
}

pub(crate) async fn call(
    tool: Tool,
    arguments: Value,
    context: CallContext,
) -> Result<String, Refusal> {
    (Registered::find(tool).call)(arguments, context).await
}
