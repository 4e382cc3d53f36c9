//! Reading a child's output in bounded memory.

use tokio::io::{AsyncRead, AsyncReadExt};

/// The start and the end of a stream, however long it is.
pub struct Capture {
    limit: usize,
    head: Vec<u8>,
    tail: Vec<u8>,
    total: usize,
}

impl Capture {
    pub fn new(limit: usize) -> Capture {
        Capture {
            limit,
            head: Vec::new(),
            tail: Vec::new(),
            total: 0,
        }
    }

    /// Reads to the end. What was read stays here if the future is dropped.
    pub async fn drain(&mut self, mut stream: impl AsyncRead + Unpin) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = stream.read(&mut buffer).await {
            self.total += length;
            let (head, tail) =
                buffer[..length].split_at(length.min(self.limit / 2 - self.head.len()));
            self.head.extend(head);
            self.tail.extend(tail);
            self.tail
                .drain(..self.tail.len().saturating_sub(self.limit / 2));
        }
    }

    pub fn text(&self) -> String {
        let gap = match self.total - self.head.len() - self.tail.len() {
            0 => String::new(),
            missing => format!("\n[… {missing} bytes left out …]\n"),
        };
        String::from_utf8_lossy(&[&self.head[..], gap.as_bytes(), &self.tail].concat()).into_owned()
    }
}
