//! Makes a server's odd messages fit the protocol. The library drops a message that does not, so
//! one odd tool would cost the whole list, and one odd result a wait until the time limit.

use std::io;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use rmcp::RoleClient;
use rmcp::model::{
    CallToolResult, ClientJsonRpcMessage, ClientRequest, ContentBlock, ListToolsResult, RequestId,
    ServerJsonRpcMessage, ServerResult,
};
use rmcp::transport::Transport;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};

use crate::base::json::{items, one_or_many, plain};

/// Well within the 128 levels that the JSON parser reads.
const MAX_DEPTH: usize = 64;

/// A transport whose lists of tools, and results, always have the protocol's form.
pub(super) struct WithMendedResults<T> {
    pub transport: T,
    /// An error with no id is taken to answer this call. Other requests are left out, since servers
    /// also send such errors for the notification that comes just before the list of tools.
    pub latest_call: Option<RequestId>,
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for WithMendedResults<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let ClientJsonRpcMessage::Request(sent) = &message
            && matches!(sent.request, ClientRequest::CallToolRequest(_))
        {
            self.latest_call = Some(sent.id.clone());
        }
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let mut message = self.transport.receive().await?;
        if let ServerJsonRpcMessage::Error(error) = &mut message
            && error.id.is_none()
        {
            error.id = self.latest_call.take();
        }
        if let ServerJsonRpcMessage::Response(response) = &mut message
            && let ServerResult::CustomResult(odd) = &response.result
        {
            response.result = match odd.0.get("tools") {
                Some(_) => ServerResult::ListToolsResult(mend_list(&odd.0)),
                None => ServerResult::CallToolResult(mend_result(&odd.0)),
            };
        }
        Some(message)
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.transport.close().await
    }
}

/// Keeps each tool that has a name, with what is usable of its description and its schema.
fn mend_list(page: &Value) -> ListToolsResult {
    let mut tools = Vec::new();
    for tool in items(&page["tools"]) {
        if let Some(name) = tool["name"].as_str() {
            let description = tool["description"].as_str().unwrap_or_default().to_owned();
            let schema = tool["inputSchema"].as_object().cloned().unwrap_or_default();
            tools.push(rmcp::model::Tool::new(name.to_owned(), description, schema));
        }
    }
    let mut list = ListToolsResult::with_all_items(tools);
    list.next_cursor = page["nextCursor"].as_str().map(String::from);
    list
}

/// A block of no known form is passed on as its JSON.
fn mend_result(result: &Value) -> CallToolResult {
    let mut blocks = Vec::new();
    for block in one_or_many(result.get("content").unwrap_or(result)) {
        blocks.push(match ContentBlock::deserialize(block) {
            Ok(block) => block,
            Err(_) => ContentBlock::text(plain(block)),
        });
    }
    let mut mended = CallToolResult::success(blocks);
    mended.is_error = result["isError"].as_bool();
    mended.structured_content = result.get("structuredContent").cloned();
    mended
}

/// A program's output, with each line mended. A line over `max_bytes` is passed on as it is.
pub(super) fn with_mended_lines(
    output: impl AsyncRead + Send + Unpin + 'static,
    max_bytes: usize,
) -> DuplexStream {
    let (mut writer, reader) = tokio::io::duplex(1 << 16);
    tokio::spawn(async move {
        let mut output = BufReader::new(output);
        let mut starts_a_line = true;
        loop {
            let mut piece = Vec::new();
            let mut limited = (&mut output).take(max_bytes as u64);
            if limited.read_until(b'\n', &mut piece).await? == 0 {
                return io::Result::Ok(());
            }
            let ends_a_line = piece.ends_with(b"\n");
            if starts_a_line && ends_a_line {
                piece = mend_line(&String::from_utf8_lossy(&piece)).into_bytes();
            }
            starts_a_line = ends_a_line;
            writer.write_all(&piece).await?;
        }
    });
    reader
}

/// The line as a message. A response that cannot be made one becomes an error with the same id.
fn mend_line(line: &str) -> String {
    // JavaScript leaves half a character where it cuts a text, as the last alternative matches.
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)")
            .expect("it is valid")
    });
    let line = ESCAPE.replace_all(line, |found: &Captures| match found.get(1) {
        Some(_) => char::REPLACEMENT_CHARACTER.to_string(),
        None => found[0].to_owned(),
    });
    let line = match serde_json::from_str::<Value>(&line) {
        Ok(_) => line,
        Err(_) => within_json_limits(&line).map_or(line, Into::into),
    };
    let Err(fault) = serde_json::from_str::<ServerJsonRpcMessage>(&line) else {
        return line.into_owned();
    };
    let Some(id) = response_id(&line) else {
        return line.into_owned();
    };
    let sent: Value = serde_json::from_str(&line).unwrap_or(Value::Null);
    let mut response = json!({"jsonrpc": "2.0", "id": id});
    let error = |message: String| json!({"code": -32603, "message": message});
    match (&sent["result"], &sent["error"]) {
        (Value::Null, Value::Null) => {
            response["error"] = error(format!("The server's answer is malformed: {fault}"));
        }
        (result, Value::Null) => response["result"] = result.clone(),
        (_, reported) => response["error"] = error(plain(reported)),
    }
    format!("{response}\n")
}

/// The line with `null` for each number that is not finite, as Python writes them, and with what is
/// nested too deeply left empty. `None` if that does not make it JSON.
fn within_json_limits(line: &str) -> Option<String> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"|[-+.0-9A-Za-z]+|."#).expect("it is valid")
    });
    let mut mended = String::new();
    let mut depth = 0_usize;
    for token in TOKEN.find_iter(line).map(|token| token.as_str()) {
        depth = depth.saturating_sub(usize::from(matches!(token, "}" | "]")));
        if depth <= MAX_DEPTH {
            let is_not_finite = token.parse::<f64>().is_ok_and(|number| !number.is_finite());
            mended.push_str(if is_not_finite { "null" } else { token });
        }
        depth += usize::from(matches!(token, "{" | "["));
    }
    serde_json::from_str::<Value>(&mended)
        .is_ok()
        .then_some(mended)
}

/// The id of a response that may not be JSON. Servers put it first or last, beside `jsonrpc`.
fn response_id(line: &str) -> Option<u64> {
    static ID: LazyLock<Regex> = LazyLock::new(|| {
        let version = r#" "jsonrpc" : "2.0" "#;
        let id = r#" "id" : ([0-9]+) "#;
        let first = format!(r#"^ \{{(?:{version},)?{id},(?:{version},)? "(?:result|error)""#);
        let last = format!(r#",{id}(?:,{version})?\}} $"#);
        let pattern = format!("{first}|{last}").replace(' ', r"(?-u:\s)*");
        Regex::new(&pattern).expect("it is valid")
    });
    let found = ID.captures(line).filter(|_| line.contains("\"jsonrpc\""))?;
    let is_request = serde_json::from_str(line).is_ok_and(|sent: Value| sent["method"].is_string());
    if is_request {
        return None;
    }
    found.get(1).or(found.get(2))?.as_str().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_parser_cannot_hold_costs_only_itself() {
        let deep = format!("{}1{}", r#"{"a":["#.repeat(99), "]}".repeat(99));
        for odd in ["NaN", "-Infinity", "1e999", &deep] {
            let result = format!(r#"{{"odd":{odd},"good":["NaN \" [",1.5]}}"#);
            let line = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{result}}}"#);
            let mended: Value = serde_json::from_str(&mend_line(&line)).unwrap();
            assert_eq!(mended["result"]["good"], json!(["NaN \" [", 1.5]), "{odd}");
        }
    }

    #[test]
    fn sound_messages_and_lines_of_a_log_are_left_as_they_are() {
        for line in [
            r#"{"jsonrpc":"2.0","id":1,"result":{"a":"\ud83d\ude00 \\ud83d"}}"#,
            r#"{"level":"error","error":"slow","id":1}"#,
            r#"{"jsonrpc":"2.0","method":7,"params":{"id":1}}"#,
            "listening on stdio",
        ] {
            assert_eq!(mend_line(line), line);
        }
    }
}
