//! Each capability as an MCP tool. A caller chooses the inputs; the contract, the backend and
//! consent are settled by the server's own command line.

mod tools;

use std::path::PathBuf;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Map, Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{RwLock, mpsc};
use tokio_util::sync::CancellationToken;

use self::tools::{EngineArguments, tool};
use crate::capability::catalog::Catalog;
use crate::capability::manifest::Capability;
use crate::config::Host;
use crate::gate::serve::server_config;
use crate::run::{self, Caller, Cancellation, Options, RunSpec};
use crate::types::{Envelope, Event, Failure};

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

    fn spec_for(
        &self,
        capability: Arc<Capability>,
        mut inputs: Map<String, Value>,
    ) -> Result<RunSpec, Failure> {
        let chosen = EngineArguments::take(&capability, &mut inputs)?;
        let mut options = self.options.clone();
        options.flags.consent = self.consented.contains(&capability);
        options.flags.staged = chosen.staged.unwrap_or(false);
        options.diff = chosen.diff;
        Ok(RunSpec {
            capability,
            inputs,
            folder: self.folder.clone(),
            stdin: None,
            steps: chosen.steps.unwrap_or_default(),
            options,
        })
    }

    /// Carries out a run, reports its progress, and stops it if the caller cancels.
    async fn run(
        &self,
        spec: RunSpec,
        catalog: &Arc<Catalog>,
        context: &RequestContext<RoleServer>,
    ) -> Envelope {
        // `None` marks the end, since the run's sink may outlive it.
        let (sender, mut lines) = mpsc::unbounded_channel();
        let from_run = sender.clone();
        let sink = Arc::new(move |event: &Event| {
            if let Some(line) = event.progress_line() {
                let _ = from_run.send(Some(line));
            }
        });
        let interrupted = self.stop.child_token();
        let cancellation = Cancellation::new(interrupted.clone(), spec.options.flags.caps.seconds);
        let caller = Caller {
            sink,
            cancellation,
            wants_script: false,
        };
        let running = async {
            let outcome = Box::pin(run::execute(spec, &self.host, catalog, caller)).await;
            let _ = sender.send(None);
            outcome.envelope
        };
        let reporting = async {
            let mut progress = 0.0;
            while let Some(Some(line)) = lines.recv().await {
                progress += 1.0;
                if let Some(token) = context.meta.get_progress_token() {
                    let notification =
                        ProgressNotificationParam::new(token, progress).with_message(line);
                    let _ = context.peer.notify_progress(notification).await;
                }
            }
        };
        let watching = async {
            if context.ct.run_until_cancelled(reporting).await.is_none() {
                interrupted.cancel();
            }
        };
        tokio::join!(running, watching).0
    }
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
        let invalid = |failure: Failure| ErrorData::invalid_params(failure.message, None);
        let catalog = (self.catalog)().map_err(invalid)?;
        let found = catalog.find(&call.name).map_err(invalid)?;
        let envelope = match self.spec_for(found.capability, call.arguments.unwrap_or_default()) {
            Ok(spec) => self.run(spec, &catalog.into(), &context).await,
            Err(failure) => Envelope::of_failure(Some(&call.name), failure),
        };
        let mut result = CallToolResult::structured(json!(envelope));
        result.is_error = Some(!envelope.status.finished());
        Ok(result.into())
    }
}
