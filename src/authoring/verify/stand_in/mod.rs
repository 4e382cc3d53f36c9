//! A scripted model on loopback. It speaks just enough HTTP and each provider's format for real
//! agent programs to take it for their model.

mod api;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use serde_json::Value;

pub(crate) use self::api::OWN;
pub use self::api::{Api, sse};

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub path: String,
    /// With lower-case names.
    pub headers: Vec<(String, String)>,
    /// A string, if it is not JSON.
    pub body: Value,
    /// The body's length as it was sent.
    pub bytes: usize,
}

/// Dropping it stops the server.
pub struct StandIn {
    address: SocketAddr,
    requests: Arc<Mutex<Vec<Request>>>,
    stopped: Arc<AtomicBool>,
}

impl StandIn {
    /// `answer` writes the whole HTTP response to each request.
    pub fn start(
        answer: impl Fn(&Request, &mut TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<StandIn> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let stand_in = StandIn {
            address: listener.local_addr()?,
            requests: Arc::default(),
            stopped: Arc::default(),
        };
        let requests = stand_in.requests.clone();
        let stopped = stand_in.stopped.clone();
        let answer = Arc::new(answer);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                if stopped.load(Relaxed) {
                    break;
                }
                let requests = requests.clone();
                let answer = answer.clone();
                std::thread::spawn(move || {
                    let request = read_request(&stream)?;
                    requests
                        .lock()
                        .expect("nothing panics with it")
                        .push(request.clone());
                    stream.set_nodelay(true)?;
                    answer(&request, &mut stream)
                });
            }
        });
        Ok(stand_in)
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The variables that point each maker's clients here, with dummy keys.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let urls = [
            ("GOOGLE_GEMINI_BASE_URL", ""),
            ("ANTHROPIC_BASE_URL", ""),
            ("OPENAI_BASE_URL", "/v1"),
            ("OLLAMA_HOST", ""),
        ];
        let keys = ["GEMINI_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY"]
            .map(|name| (name, format!("dummy-{}", name.to_lowercase())));
        urls.map(|(name, path)| (name, format!("{}{path}", self.url())))
            .into_iter()
            .chain(keys)
            .collect()
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests
            .lock()
            .expect("nothing panics with it")
            .clone()
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.stopped.store(true, Relaxed);
        let _ = TcpStream::connect(self.address);
    }
}

fn read_request(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1));
    let mut request = Request {
        path: path.ok_or(io::ErrorKind::InvalidData)?.into(),
        ..Request::default()
    };
    for (name, value) in head[1..].iter().filter_map(|line| line.split_once(':')) {
        request
            .headers
            .push((name.to_lowercase(), value.trim().into()));
    }
    if let Some(Ok(length @ 1..)) = request.header("content-length").map(str::parse) {
        let mut body = vec![0; length];
        reader.read_exact(&mut body)?;
        let text = String::from_utf8_lossy(&body);
        request.body = serde_json::from_str(&text).unwrap_or_else(|_| text.into());
        request.bytes = length;
    }
    Ok(request)
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(own, _)| own == name)
            .map(|(_, value)| value.as_str())
    }
}

pub fn respond(
    stream: &mut TcpStream,
    status: u16,
    content_type: &str,
    body: &str,
) -> io::Result<()> {
    let head = format!(
        "HTTP/1.1 {status} Status\r\ncontent-type: {content_type}\r\n\
         content-length: {}\r\nconnection: close\r\n\r\n",
        body.len()
    );
    stream.write_all([&head, body].concat().as_bytes())
}
