//! Servers whose messages do not quite follow the protocol.

use yori_code::testing::{StandIn, respond};

use crate::support::*;

const HELLO: &str = r#""result":{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"s","version":"1"}}"#;
const TOOLS: &str = r#""result":{"nextCursor":"again","tools":[{"name":"get"},{"name":"other","inputSchema":7,"annotations":[]},{"inputSchema":{}},null]}"#;
/// What the server sends after a message's id, and what the model is then told.
const RESULTS: [(&str, &str); 4] = [
    (
        r#""result":{"content":[{"type":"text","text":"one"},{"type":"table","rows":2}]}"#,
        "one\n{\"type\":\"table\"",
    ),
    (r#""result":{"content":"bare"}"#, "bare"),
    (r#""result":[1,2]"#, "1\n2"),
    (
        r#""result":{"content":[{"type":"text","text":oops}]}"#,
        "Error: ",
    ),
];
const RESULTS_ON_STDIO: [(&str, &str); 5] = [
    (
        r#""result":{"content":[{"type":"text","text":"good"}],"structuredContent":{"a":NaN}}"#,
        "good",
    ),
    // The first line is no message, and the second is an error that has no id.
    (
        "\"cut\n{\"jsonrpc\":\"2.0\",\"id\":null,\"error\":{\"code\":1,\"message\":\"lost\"}",
        "Error: lost",
    ),
    (
        r#""result":{"content":[{"type":"text","text":"cut \ud83d"}]}"#,
        "cut \u{fffd}",
    ),
    (
        r#""result":{"content":[{"type":"text","text":"both"}]},"error":null"#,
        "both",
    ),
    (r#""error":"no such page""#, "Error: no such page"),
];

fn assert_each_call_is_answered(world: &mut World, server: &str, results: &[(&str, &str)]) {
    world.config(&format!("[servers.odd]\n{server}\nread_only = ['get']"));
    world.capability("ask", "requires = ['odd.get']");
    let calls: Vec<_> = (0..results.len())
        .map(|case| ("odd.get", json!({"case": case})))
        .collect();
    let (envelope, told) = world.calls("ask", &calls);
    assert_ok(&envelope);
    assert_lacks(&envelope, "did not answer within");
    assert_eq!(told.len(), results.len());
    for (told, (_, expected)) in told.iter().zip(results) {
        assert!(told.starts_with(expected), "{told}");
    }
}

#[test]
fn a_programs_odd_tool_or_result_neither_refuses_the_run_nor_stalls_it() {
    let results = [&RESULTS[..], &RESULTS_ON_STDIO].concat();
    let mut cases =
        format!("*'\"initialize\"'*) body='{HELLO}' ;;\n*tools/list*) body='{TOOLS}' ;;\n");
    for (case, (body, _)) in results.iter().enumerate() {
        cases += &format!("*'\"case\":{case}'*) body='{body}' ;;\n");
    }
    let mut world = World::new();
    world.program(
        "odd",
        &format!(
            r#"while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $line in {cases} esac
  [ -z "$id" ] || printf '{{"jsonrpc":"2.0","id":%s,%s}}\n' "$id" "$body"
done"#
        ),
    );
    assert_each_call_is_answered(&mut world, "command = ['odd']", &results);
}

#[test]
fn an_odd_tool_or_result_over_http_neither_refuses_the_run_nor_ends_it() {
    for is_stream in [false, true] {
        let server = StandIn::start(move |request, stream| {
            let (id, case) = (
                &request.body["id"],
                &request.body["params"]["arguments"]["case"],
            );
            let body = match request.body["method"].as_str() {
                None => return respond(stream, 405, "text/plain", ""),
                Some(_) if id.is_null() => return respond(stream, 202, "text/plain", ""),
                Some("initialize") => HELLO,
                Some("tools/list") => TOOLS,
                Some("tools/call") => RESULTS[case.as_u64().unwrap() as usize].0,
                Some(_) => r#""error":{"code":-32601,"message":"no"}"#,
            };
            let message = format!(r#"{{"jsonrpc":"2.0","id":{id},{body}}}"#);
            if is_stream {
                return respond(
                    stream,
                    200,
                    "text/event-stream",
                    &format!("data: {message}\n\n"),
                );
            }
            respond(stream, 200, "application/json", &message)
        });
        let server = server.unwrap();
        let settings = format!("url = '{}'\ntimeout_seconds = 30", server.url());
        assert_each_call_is_answered(&mut World::new(), &settings, &RESULTS);
    }
}
