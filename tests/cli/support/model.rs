//! The stand-in model of a test.

use std::io::{Read, Write};
use std::sync::Mutex;

use serde_json::{Value, json};
use yori_code::testing::{Request, StandIn, respond, sse};

use super::strict::Strict;
use super::{Turn, World};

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
        let strict = Mutex::new(Strict::default());
        let stand_in = StandIn::start(move |request, stream| {
            let fault = strict.lock().unwrap().check(request).err();
            let answer = match fault {
                Some(fault) => Answer::Status(
                    400,
                    json!({"error": {"message": format!("strict stand-in: {fault}")}}),
                ),
                None if request.api().is_none() => Answer::Status(404, json!({})),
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
        Model(stand_in)
    }

    /// Every step gets these turns. The last one repeats.
    pub fn script(&mut self, turns: Vec<Turn>) -> Model {
        self.model(move |request| turns[request.turn().min(turns.len() - 1)].clone())
    }
}
