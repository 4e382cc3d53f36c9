//! One server, over its standard streams or HTTP: opening, listing and calling, each in bounded
//! time and memory.

use std::error::Error;
use std::time::Duration;

use reqwest::{StatusCode, redirect};
use rmcp::model::{
    CallToolRequestParams, ClientCapabilities, ClientConfig, Implementation, JsonObject,
    PaginatedRequestParams, ProtocolVersion, Tool,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::transport::{StreamableHttpClientTransport, Transport};
use rmcp::{RoleClient, ServiceError};
use tokio::sync::RwLock;
use tokio::time::timeout;

use super::mending::{WithMendedResults, with_mended_lines};
use super::process::{GRACE, ServerProcess};
use super::result_text::text_of;
use crate::base::text::clip;
use crate::config::{Host, Server};
use crate::model::{client_for, header_map};
use crate::types::Failure;
use crate::workspace::Secrets;

const MAX_MESSAGE_BYTES: usize = 8 << 20;
const MAX_PAGES: usize = 200;
const MAX_FAULT_BYTES: usize = 2000;

type HttpError = StreamableHttpError<reqwest::Error>;
type Client = RunningService<RoleClient, ClientConfig>;

pub(crate) struct ServerConnection {
    pub name: String,
    /// All that it listed when it started.
    pub tools: Vec<Tool>,
    /// Calls share it, and closing has it alone.
    client: RwLock<Client>,
    process: Option<ServerProcess>,
    seconds: u64,
}

pub(crate) enum CallError {
    /// The server answered with an error, in these words.
    Rejected(String),
    /// It was busy, or its answer too late or too large. The server may still take other calls.
    Unanswered(String),
    Gone(Failure),
}

impl ServerConnection {
    pub(crate) async fn open(
        name: &str,
        server: &Server,
        host: &Host,
        secrets: &Secrets,
    ) -> Result<ServerConnection, Failure> {
        let seconds = server.timeout_seconds;
        let mut process = None;
        let opening = connect(server, host, &mut process);
        let mut failure = match timeout(Duration::from_secs(seconds), opening).await {
            Ok(Ok((client, tools))) => {
                return Ok(ServerConnection {
                    name: name.into(),
                    tools,
                    client: RwLock::new(client),
                    process,
                    seconds,
                });
            }
            Ok(Err(failure)) => failure,
            Err(_) => Failure::refused(format!("did not list its tools within {seconds} s")).hint(
                format!("check that it speaks MCP, or raise `timeout_seconds` in [servers.{name}]"),
            ),
        };
        let message = describe(name, &failure.message, process.as_ref()).await;
        failure.message = clip(&secrets.mask(&message), MAX_FAULT_BYTES).into();
        Err(failure)
    }

    pub(crate) fn tool_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.tools.iter().map(|tool| tool.name.as_ref())
    }

    pub(crate) async fn call(
        &self,
        tool: &str,
        arguments: JsonObject,
    ) -> Result<String, CallError> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let client = self.client.read().await;
        let calling = timeout(Duration::from_secs(self.seconds), client.call_tool(request));
        let why = match calling.await {
            Ok(Ok(result)) if result.is_error == Some(true) => {
                return Err(CallError::Rejected(text_of(&result)));
            }
            Ok(Ok(result)) => return Ok(text_of(&result)),
            Ok(Err(ServiceError::McpError(error))) => {
                return Err(CallError::Rejected(error.message.into()));
            }
            // The library passes over an event that is no message, and then sees the stream end.
            Ok(Err(ServiceError::TransportClosed))
                if self.process.is_none() && !client.is_transport_closed() =>
            {
                "ended its answer with no usable result".into()
            }
            Ok(Err(error)) => match RequestFault::from(error) {
                gone @ RequestFault::Gone(_) => {
                    let message =
                        describe(&self.name, &gone.to_string(), self.process.as_ref()).await;
                    let hint = "`yori-code doctor` tries the server by itself";
                    return Err(CallError::Gone(Failure::error(message).hint(hint)));
                }
                fault => fault.to_string(),
            },
            Err(_) => format!(
                "did not answer within {} s, its `timeout_seconds`",
                self.seconds
            ),
        };
        Err(CallError::Unanswered(
            describe(&self.name, &why, None).await,
        ))
    }

    /// Closes a program's input, or ends an HTTP session.
    pub(crate) async fn close(&self) {
        let closing = async { self.client.write().await.close().await };
        let _ = timeout(GRACE, closing).await;
    }
}

async fn describe(name: &str, fault: &str, process: Option<&ServerProcess>) -> String {
    let last_words = match process {
        Some(process) => process.last_words().await,
        None => String::new(),
    };
    format!("the server `{name}` {fault}{last_words}")
}

/// A failure's message continues "the server NAME …". `process` is filled as soon as there is one,
/// so that it can be asked what went wrong.
async fn connect(
    server: &Server,
    host: &Host,
    process: &mut Option<ServerProcess>,
) -> Result<(Client, Vec<Tool>), Failure> {
    let client = if let Some(url) = &server.url {
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        let greeting = greet(over_http(url, server, host)?, lifecycle).await;
        greeting.map_err(|error| http_failure(&error, server))?
    } else {
        // Try the handshake first, since many older programs hang or exit on any other first request.
        let streams = over_streams(server, host, process)?;
        let mut greeting = greet(streams, ClientLifecycleMode::Initialize).await;
        if let Err(error) = &greeting
            && let ClientInitializeError::JsonRpcError(_) = **error
        {
            let lifecycle = ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::LATEST],
            };
            greeting = greet(over_streams(server, host, process)?, lifecycle).await;
        }
        greeting.map_err(|_| {
            Failure::refused("did not start as an MCP server")
                .hint("check its `command`, and that `pass_env` names all that it needs")
        })?
    };
    let tools = list_tools(&client).await?;
    Ok((client, tools))
}

async fn greet(
    transport: impl Transport<RoleClient> + 'static,
    lifecycle: ClientLifecycleMode,
) -> Result<Client, Box<ClientInitializeError>> {
    let identity = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
    // With no capabilities, a server can ask neither the model nor the user anything.
    let client = ClientConfig::new(ClientCapabilities::default(), identity)
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
    let transport = WithMendedResults {
        transport,
        latest_call: None,
    };
    Ok(client.serve_with_lifecycle(transport, lifecycle).await?)
}

async fn list_tools(client: &Client) -> Result<Vec<Tool>, Failure> {
    let mut tools = Vec::new();
    let mut cursor = None;
    for _ in 0..MAX_PAGES {
        let request = PaginatedRequestParams::default().with_cursor(cursor.clone());
        let page = client.list_tools(Some(request)).await;
        let page = page.map_err(|error| Failure::refused(RequestFault::from(error).to_string()))?;
        tools.extend(page.tools);
        // Some servers end the list with an empty cursor, or with the last one again.
        let next = page.next_cursor;
        cursor = next.filter(|next| !next.is_empty() && Some(next) != cursor.as_ref());
        if cursor.is_none() {
            return Ok(tools);
        }
    }
    Err(Failure::refused(format!(
        "lists more than {MAX_PAGES} pages of tools"
    )))
}

/// Starts the program, in place of any that `process` holds.
fn over_streams(
    server: &Server,
    host: &Host,
    process: &mut Option<ServerProcess>,
) -> Result<impl Transport<RoleClient> + use<>, Failure> {
    *process = None;
    let (started, output, input) = ServerProcess::start(server, host)?;
    *process = Some(started);
    let output = with_mended_lines(output, MAX_MESSAGE_BYTES);
    Ok(AsyncRwTransport::new_client(output, input).with_max_line_length(MAX_MESSAGE_BYTES))
}

fn over_http(
    url: &str,
    server: &Server,
    host: &Host,
) -> Result<StreamableHttpClientTransport<reqwest::Client>, Failure> {
    let mut config = StreamableHttpClientTransportConfig::with_uri(url)
        .max_sse_event_size(MAX_MESSAGE_BYTES)
        .max_json_response_size(MAX_MESSAGE_BYTES);
    if let Some(variable) = server.key_variables().first() {
        let missing = || Failure::refused("has no key").hint(format!("set {variable}"));
        config = config.auth_header(server.key(&host.env).ok_or_else(missing)?);
    }
    let headers = header_map(&server.filled_headers(&host.env)?)
        .map_err(|failure| Failure::refused(format!("cannot be called: {failure}")))?;
    for (name, value) in &headers {
        config.custom_headers.insert(name.clone(), value.clone());
    }
    let address = url.parse().expect("the config's URLs are checked");
    let client = client_for(&address, redirect::Policy::custom(within_origin));
    let client = client.map_err(|failure| Failure {
        message: format!("cannot be reached: {failure}"),
        ..failure
    })?;
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

/// Follows a redirect such as that from `/mcp` to `/mcp/`, but none that takes the key elsewhere.
fn within_origin(attempt: redirect::Attempt) -> redirect::Action {
    let keeps_the_request = [
        StatusCode::TEMPORARY_REDIRECT,
        StatusCode::PERMANENT_REDIRECT,
    ];
    match attempt.previous() {
        [first]
            if first.origin() == attempt.url().origin()
                && keeps_the_request.contains(&attempt.status()) =>
        {
            attempt.follow()
        }
        _ => attempt.stop(),
    }
}

fn http_failure(error: &ClientInitializeError, server: &Server) -> Failure {
    let origin = server.origin().unwrap_or_default();
    if error.is_authorization_required() {
        return Failure::refused(format!("at {origin} wants a valid key")).hint(
            "name the variable that holds it in `key_env`, and check its value; \
                   for an OAuth login, use command = [\"npx\", \"mcp-remote\", URL]",
        );
    }
    let cause = match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => {
            return http_failure(fallback, server);
        }
        ClientInitializeError::TransportError { error, .. } => innermost(error),
        other => innermost(other),
    };
    // What follows may be a whole web page.
    let cause = cause.split(['<', '\n']).next().unwrap_or_default();
    let cause = cause.trim_end_matches([':', ' ']);
    Failure::refused(format!(
        "at {origin} did not answer as an MCP server: {cause}"
    ))
    .hint(
        "check its `url` and its key, and that it is running; \
           for the older SSE transport, use command = [\"npx\", \"mcp-remote\", URL]",
    )
}

/// Why a request got no result, in words that continue "the server NAME …".
#[derive(Debug, thiserror::Error)]
enum RequestFault {
    /// The connection is lost. After any other fault, a later call may succeed.
    #[error("stopped answering{0}")]
    Gone(String),
    /// A rate limit, or the server's own error.
    #[error("is busy or has failed for now (HTTP {0})")]
    Busy(u16),
    #[error("sent more than {} MiB at once", MAX_MESSAGE_BYTES >> 20)]
    TooLarge,
    #[error("gave an answer that cannot be used: {0}")]
    Unusable(String),
}

impl From<ServiceError> for RequestFault {
    fn from(error: ServiceError) -> RequestFault {
        match error {
            ServiceError::TransportClosed => Self::Gone(String::new()),
            ServiceError::ResponseTooLarge { .. } => Self::TooLarge,
            ServiceError::TransportSend(sending) => match sending.error.downcast_ref() {
                Some(HttpError::HttpStatus(answer)) => Self::Busy(answer.status),
                Some(HttpError::ResponseBodyTooLarge { .. }) => Self::TooLarge,
                Some(
                    HttpError::UnexpectedServerResponse(_) | HttpError::UnexpectedContentType(_),
                ) => Self::Unusable(innermost(&sending)),
                _ => Self::Gone(format!(": {}", innermost(&sending))),
            },
            other => Self::Unusable(other.to_string()),
        }
    }
}

/// The innermost cause, which names the fault and not the URL.
fn innermost(mut error: &(dyn Error + 'static)) -> String {
    loop {
        // This variant does not give its content as its source.
        if let Some(HttpError::Client(inner)) = error.downcast_ref() {
            error = inner;
        }
        match error.source() {
            Some(source) => error = source,
            None => return error.to_string(),
        }
    }
}
