//! The stand-in model of a test.

use std::io::{Read, Write};
use std::sync::Mutex;

use serde_json::{Value, json};
use yori_code::testing::{Request, StandIn, respond, sse};

use super::strict::Strict;
use super::{Turn, World};

/// The variables that point each reseller's profile at a stand-in, with the reseller's own path.
const RESELLER_URLS: [(&str, &str); 5] = [
    ("OPENROUTER_BASE_URL", "/api/v1"),
    ("AZURE_OPENAI_ENDPOINT", "/"),
    ("ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "/anthropic"),
    ("GOOGLE_VERTEX_BASE_URL", ""),
    ("ANTHROPIC_VERTEX_BASE_URL", "/v1"),
];

pub enum Answer {
    Turn(Turn),
    Events(Vec<Value>),
    Status(u16, Value),
    /// Pieces of a whole HTTP response, each sent by itself.
    Raw(Vec<Vec<u8>>),
    Stall,
}

impl From<Turn> for Answer {
    fn from(turn: Turn) -> Answer {
        Answer::Turn(turn)
    }
}

impl Answer {
    pub fn raw(status: u16, headers: &str, body: &str) -> Answer {
        Answer::Raw(vec![
            format!("HTTP/1.1 {status} Status\r\nconnection: close\r\n{headers}\r\n{body}").into(),
        ])
    }
}

/// Whether the request only asks a local server for its window.
fn is_about_the_window(request: &Request) -> bool {
    ["/props", "/api/show", "/api/generate", "/api/ps"].contains(&request.path.as_str())
}

pub struct Model(StandIn);

impl Model {
    pub fn requests(&self) -> Vec<Request> {
        self.0
            .requests()
            .into_iter()
            .filter(|request| request.api().is_some())
            .collect()
    }

    /// All that it was sent.
    pub fn seen(&self) -> String {
        self.0
            .requests()
            .iter()
            .filter(|request| !is_about_the_window(request))
            .map(|request| request.body.to_string())
            .collect()
    }

    pub fn url(&self) -> String {
        self.0.url()
    }
}

impl World {
    /// Starts a model that rejects what the real API would, and points every backend at it.
    pub fn model<A: Into<Answer>>(
        &mut self,
        answer: impl Fn(&Request) -> A + Send + Sync + 'static,
    ) -> Model {
        // Its window is as large as a hosted model's.
        let running = json!({"models": [{"name": "local:latest", "context_length": 1 << 20}]});
        self.server(vec![("/api/ps", running)], answer)
    }

    /// [`World::model`], with this JSON at each of these further paths.
    pub fn server<A: Into<Answer>>(
        &mut self,
        pages: Vec<(&'static str, Value)>,
        answer: impl Fn(&Request) -> A + Send + Sync + 'static,
    ) -> Model {
        let strict = Mutex::new(Strict::default());
        let stand_in = StandIn::start(move |request, stream| {
            let fault = strict.lock().unwrap().check(request).err();
            let answer = match fault {
                Some(fault) => Answer::Status(
                    400,
                    json!({"error": {"message": format!("strict stand-in: {fault}")}}),
                ),
                None if request.api().is_none() => {
                    match pages.iter().find(|(path, _)| *path == request.path) {
                        Some((_, page)) => Answer::Status(200, page.clone()),
                        None => Answer::Status(404, json!({})),
                    }
                }
                None => answer(request).into(),
            };
            match answer {
                Answer::Turn(turn) => request.reply(&turn, stream),
                Answer::Events(events) => respond(stream, 200, "text/event-stream", &sse(&events)),
                Answer::Status(status, body) => {
                    respond(stream, status, "application/json", &body.to_string())
                }
                Answer::Raw(pieces) => pieces.iter().try_for_each(|piece| {
                    std::thread::sleep(std::time::Duration::from_millis(1));
                    stream.write_all(piece)
                }),
                Answer::Stall => stream.read(&mut [0]).map(drop),
            }
        });
        let stand_in = stand_in.unwrap();
        for (name, value) in stand_in.variables() {
            self.set(name, value);
        }
        for (name, path) in RESELLER_URLS {
            self.set(name, stand_in.url() + path);
        }
        Model(stand_in)
    }

    /// Logs in to every reseller, with a `gcloud` of our own, and adds the profiles `responses`
    /// and `azure-chat`. Gives the name of each backend that speaks an API.
    pub fn with_every_api(&mut self) -> [&'static str; 11] {
        for name in [
            "OPENROUTER_API_KEY",
            "AZURE_OPENAI_API_KEY",
            "AWS_BEARER_TOKEN_BEDROCK",
        ] {
            self.set(name, format!("dummy-{}", name.to_lowercase()));
        }
        self.set("GOOGLE_CLOUD_PROJECT", "shop");
        self.set("NO_GCE_CHECK", "true");
        self.program("gcloud", "echo dummy-access-token");
        self.config(
            "backends.responses = { kind = 'openai', api = 'responses' }\n\
             backends.azure-chat = { kind = 'azure', api = 'chat', model = 'deployed' }",
        );
        [
            "gemini",
            "sdk",
            "responses",
            "openai",
            "ollama:local",
            "openrouter",
            "azure",
            "azure-chat",
            "bedrock",
            "vertex",
            "vertex-claude",
        ]
    }

    /// Every step gets these turns. The last one repeats.
    pub fn script(&mut self, turns: Vec<Turn>) -> Model {
        self.model(move |request| turns[request.turn().min(turns.len() - 1)].clone())
    }
}
