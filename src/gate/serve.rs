//! A step's tools over MCP, on a Unix socket. Agent programs start `relay` to reach it.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::BoxFuture;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::net::UnixListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::model::{ToolResult, ToolSpec};

pub(crate) const SERVER_NAME: &str = "yori";

/// Takes a tool's name and its arguments.
pub(crate) type CallHandler =
    Arc<dyn Fn(String, Value) -> BoxFuture<'static, ToolResult> + Send + Sync>;

/// Dropping it closes the socket and abandons the calls under way.
pub(crate) struct ToolServer {
    _accepting: JoinSet<()>,
    _stop: tokio_util::sync::DropGuard,
    was_reached: Arc<AtomicBool>,
}

#[derive(Clone)]
struct ToolService {
    tools: Vec<Tool>,
    handler: CallHandler,
    stop: CancellationToken,
}

impl ToolServer {
    pub(crate) fn listen(
        socket: &Path,
        tools: &[ToolSpec],
        handler: CallHandler,
    ) -> io::Result<ToolServer> {
        let listener = UnixListener::bind(socket)?;
        let tool = |spec: &ToolSpec| {
            Tool::new(
                spec.name.clone(),
                spec.description.clone(),
                spec.schema.as_object().cloned().unwrap_or_default(),
            )
        };
        let stop = CancellationToken::new();
        let service = ToolService {
            tools: tools.iter().map(tool).collect(),
            handler,
            stop: stop.clone(),
        };
        let was_reached = Arc::new(AtomicBool::new(false));
        let reached = was_reached.clone();
        let mut accepting = JoinSet::new();
        accepting.spawn(async move {
            let mut clients = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                reached.store(true, Relaxed);
                let service = service.clone();
                clients.spawn(async move {
                    if let Ok(running) = service.serve(stream).await {
                        let _ = running.waiting().await;
                    }
                });
            }
        });
        Ok(ToolServer {
            _accepting: accepting,
            _stop: stop.drop_guard(),
            was_reached,
        })
    }

    /// Whether any client has connected.
    pub(crate) fn was_reached(&self) -> bool {
        self.was_reached.load(Relaxed)
    }
}

impl ServerHandler for ToolService {
    fn get_info(&self) -> ServerConfig {
        server_config(SERVER_NAME)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let result = tokio::select! {
            biased;
            () = self.stop.cancelled() => return Err(ErrorData::internal_error("the step has ended", None)),
            () = context.ct.cancelled() => return Err(ErrorData::internal_error("the call was cancelled", None)),
            result = (self.handler)(call.name.into(), call.arguments.unwrap_or_default().into()) => result,
        };
        let mut content = vec![ContentBlock::text(result.text.as_str())];
        if let Some(image) = result.image {
            content.push(ContentBlock::image(&*image.base64, image.media_type));
        }
        Ok(if result.is_error {
            CallToolResult::error(content)
        } else {
            CallToolResult::success(content)
        }
        .into())
    }
}

pub(crate) fn server_config(name: &str) -> ServerConfig {
    let capabilities = ServerCapabilities::builder().enable_tools().build();
    ServerConfig::new(capabilities)
        .with_server_info(Implementation::new(name, env!("CARGO_PKG_VERSION")))
}

/// Joins two streams to the socket until either side ends.
pub(crate) fn relay(
    socket: &Path,
    mut input: impl Read + Send + 'static,
    mut output: impl Write,
) -> io::Result<()> {
    let mut from_gate = std::os::unix::net::UnixStream::connect(socket)?;
    let mut to_gate = from_gate.try_clone()?;
    std::thread::spawn(move || {
        let _ = pump(&mut input, &mut to_gate);
        let _ = to_gate.shutdown(std::net::Shutdown::Write);
    });
    pump(&mut from_gate, &mut output)
}

/// Not `io::copy`: its `splice` holds a pipe's lock while it waits, which stalls the reader.
fn pump(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..length])?;
        to.flush()?;
    }
    Ok(())
}
