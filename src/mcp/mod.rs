//! Each capability as an MCP tool. A caller chooses the inputs; the contract, the backend and
//! consent are settled by the server's own command line.

mod past_runs;
mod tools;
mod watch;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
    SubscriptionFilter,
};
use rmcp::service::{
    NotificationContext, RequestContext, ServerInitializeError, SubscriptionContext,
};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Map, Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{RwLock, mpsc};
use tokio_util::sync::CancellationToken;

use self::past_runs::PastRunTool;
use self::tools::{EngineArguments, tool};
use self::watch::ManifestWatch;
use crate::authoring::pack;
use crate::capability::catalog::Catalog;
use crate::capability::manifest::Capability;
use crate::config::Host;
use crate::gate::serve::server_config;
use crate::review::FileSource;
use crate::run::{self, Caller, Cancellation, Options, RunSpec};
use crate::types::{Effect, Effects, Envelope, Event, Failure};

pub(crate) struct CapabilityServer {
    /// Called for each request, so that `init` or an edit to the config needs no restart.
    pub host: Box<dyn Fn() -> Result<Arc<Host>, Failure> + Send + Sync>,
    /// Called for each request, so that a file dropped in needs no restart.
    pub catalog: Box<dyn Fn() -> Result<Catalog, Failure> + Send + Sync>,
    /// The names of the capabilities to serve. Empty for all of them.
    pub served: Vec<String>,
    /// Where manifests may be dropped in.
    pub manifest_folders: Vec<PathBuf>,
    pub folder: PathBuf,
    pub options: Options,
    /// As they were when the user consented: a run could rewrite a manifest in the workspace.
    pub consented: Vec<Arc<Capability>>,
    pub stop: CancellationToken,
    pub session: Arc<McpSession>,
}

#[derive(Default)]
pub(crate) struct McpSession {
    /// Each call under way holds it.
    running: RwLock<()>,
    /// The ids of its runs.
    runs: Mutex<Vec<String>>,
}

impl CapabilityServer {
    /// Ends when the client leaves or `stop` fires, once all runs have been wound up.
    pub(crate) async fn serve_on(
        self,
        mut input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Result<(), Failure> {
        let stop = self.stop.clone();
        let session = self.session.clone();
        // The library waits five seconds for calls under way when the input ends, so pass the
        // input through here, and stop those calls at once.
        let left = stop.child_token();
        let server = CapabilityServer {
            stop: left.clone(),
            ..self
        };
        let (mut to_library, from_client) = tokio::io::duplex(1 << 16);
        tokio::spawn(async move {
            let _ = tokio::io::copy(&mut input, &mut to_library).await;
            left.cancel();
        });
        let failed = |why: String| Failure::error(format!("the MCP session failed: {why}"));
        let serving = async {
            let service = match server.serve((from_client, output)).await {
                Ok(service) => service,
                Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
                Err(error) => return Err(failed(error.to_string())),
            };
            service
                .waiting()
                .await
                .map_err(|error| failed(error.to_string()))?;
            Ok(())
        };
        let served = stop.run_until_cancelled(serving).await;
        stop.cancel();
        // Wait for the calls under way, each of which holds this lock for reading.
        let _idle = session.running.write().await;
        served.unwrap_or(Ok(()))
    }

    fn serves(&self, name: &str) -> bool {
        self.served.is_empty() || self.served.iter().any(|served| served == name)
    }

    fn runs(&self) -> std::sync::MutexGuard<'_, Vec<String>> {
        self.session.runs.lock().expect("no holder panics")
    }

    fn spec_for(
        &self,
        capability: Arc<Capability>,
        mut inputs: Map<String, Value>,
    ) -> Result<RunSpec, Failure> {
        let chosen = EngineArguments::take(&capability, &mut inputs)?;
        let mut options = self.options.clone();
        // `--forbid` may name a tool that only another of the served capabilities defines.
        let defined = capability.command_tools();
        options
            .flags
            .forbid
            .retain(|tool| !tool.is_command() || defined.contains(tool));
        options.hold = chosen.hold.unwrap_or(false);
        options.flags.consent = self.consented.contains(&capability);
        options.flags.source = FileSource::from_flags(chosen.staged.unwrap_or(false), chosen.diff);
        Ok(RunSpec {
            inputs,
            steps: chosen.steps.unwrap_or_default(),
            ..RunSpec::new(capability, self.folder.clone(), options)
        })
    }

    /// Carries out a run, reports its progress, and stops it if the caller cancels.
    async fn run(
        &self,
        mut spec: RunSpec,
        host: &Arc<Host>,
        catalog: &Arc<Catalog>,
        context: &RequestContext<RoleServer>,
    ) -> Envelope {
        spec.notices.extend(pack::notice_of_edits(catalog));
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
            ..Caller::silent(interrupted.clone())
        };
        let running = async {
            let outcome = Box::pin(run::execute(spec, host, catalog, caller)).await;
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
        let envelope = tokio::join!(running, watching).0;
        self.runs().extend(envelope.run_id.clone());
        envelope
    }
}

impl ServerHandler for CapabilityServer {
    fn get_info(&self) -> ServerConfig {
        let mut config = server_config("yori-code");
        config.capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_tool_list_changed()
            .build();
        config
    }

    /// A client that began with `initialize` is told of changes without asking.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut watch = ManifestWatch::new(&self.manifest_folders);
        tokio::spawn(async move {
            loop {
                watch.changed().await;
                if context.peer.notify_tool_list_changed().await.is_err() {
                    return;
                }
            }
        });
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut watch = ManifestWatch::new(&self.manifest_folders);
        loop {
            tokio::select! {
                () = watch.changed() => {
                    // It fails if the client subscribed to something else.
                    let _ = context.sink().notify_tool_list_changed().await;
                }
                () = context.cancelled() => return Ok(()),
                () = self.stop.cancelled() => return Ok(()),
            }
        }
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let faulty = |failure: Failure| ErrorData::internal_error(failure.message, None);
        let catalog = (self.catalog)().map_err(faulty)?;
        catalog.check_folders().map_err(faulty)?;
        let mut tools = Vec::new();
        let mut can_change_files = false;
        for found in catalog.usable() {
            if self.serves(&found.capability.name) {
                tools.push(tool(&found.capability));
                let grantable = found.capability.contract.grantable();
                can_change_files |= grantable.writes() || grantable.can(Effect::Run);
            }
        }
        if can_change_files {
            tools.extend(PastRunTool::all());
        }
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let _running = self.session.running.read().await;
        let arguments = call.arguments.unwrap_or_default();
        let outcome = if let Ok(tool) = call.name.parse() {
            let runs = self.runs().clone();
            let caller = Caller::silent(self.stop.child_token());
            async { PastRunTool::call(tool, arguments, &runs, &(self.host)()?, caller).await }.await
        } else {
            let invalid = |failure: Failure| ErrorData::invalid_params(failure.message, None);
            if !self.serves(&call.name) {
                let served = self.served.join(", ");
                return Err(invalid(Failure::refused(format!(
                    "this server serves only {served}"
                ))));
            }
            let catalog = (self.catalog)().map_err(invalid)?;
            let found = catalog.find(&call.name).map_err(invalid)?;
            match (self.spec_for(found.capability, arguments), (self.host)()) {
                (Ok(spec), Ok(host)) => Ok(self.run(spec, &host, &catalog.into(), &context).await),
                (Err(failure), _) | (_, Err(failure)) => Err(failure),
            }
        };
        let envelope =
            outcome.unwrap_or_else(|failure| Envelope::of_failure(Some(&call.name), failure));
        let mut result = CallToolResult::structured(json!(envelope));
        result.is_error = Some(!envelope.status.finished());
        Ok(result.into())
    }
}
