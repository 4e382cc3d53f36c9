//! Each capability as an MCP tool. A caller chooses the inputs; the contract, the backend and
//! consent are settled by the server's own command line.

use std::path::PathBuf;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Map, Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{RwLock, mpsc};
use tokio_util::sync::CancellationToken;

use crate::authoring::schemas;
use crate::capability::catalog::Catalog;
use crate::capability::manifest::{Capability, InputKind, Output};
use crate::config::Host;
use crate::gate::moved_to;
use crate::gate::serve::server_config;
use crate::review::findings::Report;
use crate::run::{self, Caller, Options, RunSpec};
use crate::types::{Effect, Effects, Envelope, Event, Failure};

pub struct Server {
    pub host: Arc<Host>,
    /// Called for each request, so that a file dropped in needs no restart.
    pub catalog: Box<dyn Fn() -> Result<Catalog, Failure> + Send + Sync>,
    pub folder: PathBuf,
    pub options: Options,
    /// As they were when the user consented: a run could rewrite a manifest in the workspace.
    pub consented: Vec<Arc<Capability>>,
    pub stop: CancellationToken,
    /// Each run under way holds it.
    pub running: Arc<RwLock<()>>,
}

impl Server {
    /// Ends when the client leaves or `stop` fires, once all runs have been wound up.
    pub async fn serve_on(
        self,
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Result<(), Failure> {
        let (stop, running) = (self.stop.clone(), self.running.clone());
        let serving = async {
            match self.serve((input, output)).await {
                Ok(service) => service
                    .waiting()
                    .await
                    .map(drop)
                    .map_err(|error| error.to_string()),
                Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(error) => Err(error.to_string()),
            }
        };
        let served = stop.run_until_cancelled(serving).await;
        stop.cancel();
        drop(running.write().await);
        served
            .unwrap_or(Ok(()))
            .map_err(|why| Failure::error(format!("the MCP session failed: {why}")))
    }

    fn request(
        &self,
        capability: Arc<Capability>,
        mut inputs: Map<String, Value>,
    ) -> Result<RunSpec, Failure> {
        let mut options = self.options.clone();
        options.flags.consent = self.consented.contains(&capability);
        let mut take = |name: &str| {
            engine_arguments(&capability)
                .contains_key(name)
                .then(|| inputs.shift_remove(name))
                .flatten()
                .unwrap_or_default()
        };
        let (staged, diff, steps): (Option<bool>, _, Option<_>) =
            serde_json::from_value(json!([take("staged"), take("diff"), take("steps")])).map_err(
                |error| {
                    Failure::refused(format!(
                        "`staged`, `diff` or `steps` has the wrong type: {error}"
                    ))
                },
            )?;
        (options.flags.staged, options.diff) = (staged.unwrap_or(false), diff);
        Ok(RunSpec {
            capability,
            inputs,
            folder: self.folder.clone(),
            stdin: None,
            steps: steps.unwrap_or_default(),
            options,
        })
    }
}

/// What a caller may choose besides the capability's own inputs.
fn engine_arguments(capability: &Capability) -> Map<String, Value> {
    let mut arguments = Map::new();
    if capability.input_of_kind(InputKind::Files).is_some() {
        arguments.insert(
            "staged".into(),
            json!({"type": "boolean", "description": "Take the staged changes"}),
        );
        arguments.insert("diff".into(), json!({"type": "string", "description": "Take the changes since the merge base with this revision"}));
    }
    if capability.steps.len() > 1 {
        let names: Vec<_> = capability.steps.iter().map(|step| &step.name).collect();
        arguments.insert("steps".into(), json!({"type": "array", "items": {"type": "string", "enum": names}, "description": "Default: all"}));
    }
    arguments
}

fn tool(capability: &Capability) -> Tool {
    let object = |schema: Value| schema.as_object().cloned().unwrap_or_default();
    let contract = &capability.contract;
    let mut input = capability.input_schema();
    engine_arguments(capability)
        .into_iter()
        .for_each(|(name, schema)| input["properties"][name] = schema);
    let answer = match &capability.output {
        Output::Text => json!({"type": "string"}),
        Output::Findings => schemas::of_output::<Report>(),
        Output::Json { schema } => moved_to(schema, "/properties/output/anyOf/0"),
    };
    let mut output = schemas::of_output::<Envelope>();
    output["properties"]["output"] = json!({"anyOf": [answer, {"type": "null"}]});
    let online = contract.scope.network && contract.grantable().can(Effect::Run);
    let read_only = !online && !contract.grantable().writes();
    let hints = ToolAnnotations::new()
        .read_only(read_only)
        .destructive(!read_only && !contract.reversible)
        .open_world(online);
    let description = format!(
        "{}\nContract, enforced: {}.",
        capability.description,
        contract.summary()
    );
    Tool::new(capability.name.clone(), description, object(input))
        .with_raw_output_schema(object(output).into())
        .with_annotations(hints)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        server_config("yori-code")
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let catalog =
            (self.catalog)().map_err(|failure| ErrorData::internal_error(failure.message, None))?;
        Ok(ListToolsResult::with_all_items(
            catalog
                .usable()
                .iter()
                .map(|found| tool(&found.capability))
                .collect(),
        ))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let _running = self.running.read().await;
        let found =
            (self.catalog)().and_then(|catalog| Ok((catalog.find(&call.name)?, Arc::new(catalog))));
        let (found, catalog) =
            found.map_err(|failure| ErrorData::invalid_params(failure.message, None))?;
        let envelope = match self.request(found.capability, call.arguments.unwrap_or_default()) {
            Err(failure) => Envelope::of_failure(Some(&call.name), failure),
            Ok(request) => {
                let (sender, mut lines) = mpsc::unbounded_channel();
                let last = sender.clone();
                let sink = Arc::new(move |event: &Event| {
                    drop(event.progress_line().map(|line| sender.send(Some(line))));
                });
                let interrupted = self.stop.child_token();
                let caller = Caller {
                    sink,
                    interrupted: interrupted.clone(),
                    wants_script: false,
                };
                let running = async {
                    let (envelope, _) =
                        Box::pin(run::execute(request, &self.host, &catalog, caller)).await;
                    let _ = last.send(None);
                    envelope
                };
                let reporting = async {
                    let mut progress = 0.0;
                    while let Some(line) = lines.recv().await.flatten() {
                        progress += 1.0;
                        let Some(token) = context.meta.get_progress_token() else {
                            continue;
                        };
                        let _ = context
                            .peer
                            .notify_progress(
                                ProgressNotificationParam::new(token, progress).with_message(line),
                            )
                            .await;
                    }
                };
                let watching = async {
                    if context.ct.run_until_cancelled(reporting).await.is_none() {
                        interrupted.cancel();
                    }
                };
                tokio::join!(running, watching).0
            }
        };
        let mut result = CallToolResult::structured(json!(envelope));
        result.is_error = Some(!envelope.status.finished());
        Ok(result.into())
    }
}
