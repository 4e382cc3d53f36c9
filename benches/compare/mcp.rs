//! A client of `yori-code mcp`, which times its calls.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use super::bench::{Bench, ms_since};

pub struct Client {
    server: Child,
    answers: BufReader<ChildStdout>,
}

impl Client {
    /// Starts a server, and lists its tools.
    pub fn start(bench: &Bench) -> Client {
        let mut command = bench.command("yori-code mcp");
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let answers = BufReader::new(server.stdout.take().unwrap());
        let mut client = Client { server, answers };
        let own = json!({"name": "bench", "version": "1"});
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": own});
        client.ask("initialize", &hello);
        client.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        assert!(client.ask("tools/list", &json!({}))["tools"].is_array());
        client
    }

    /// Gives the milliseconds. The result must hold `expected`, so that no failure is timed.
    pub fn call(&mut self, tool: &str, arguments: &Value, expected: &str) -> f64 {
        let start = Instant::now();
        let result = self.ask("tools/call", &json!({"name": tool, "arguments": arguments}));
        let ms = ms_since(start);
        let is_right = result["isError"] != true && result.to_string().contains(expected);
        assert!(is_right, "{tool}: {result}");
        ms
    }

    fn ask(&mut self, method: &str, params: &Value) -> Value {
        self.send(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        for line in (&mut self.answers).lines() {
            let mut message: Value = serde_json::from_str(&line.unwrap()).unwrap();
            if message["id"] == 1 {
                return message["result"].take();
            }
        }
        panic!("the server ended before it answered {method}");
    }

    fn send(&mut self, message: &Value) {
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }
}

impl Drop for Client {
    /// Waiting closes the server's input, at which it exits.
    fn drop(&mut self) {
        self.server.wait().unwrap();
    }
}
