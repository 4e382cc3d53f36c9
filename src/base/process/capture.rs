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
            self.push(&buffer[..length]);
        }
    }

    fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len();
        let half = self.limit / 2;
        let room = half - self.head.len();
        let (head, tail) = bytes.split_at(bytes.len().min(room));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(half);
        self.tail.drain(..excess);
    }

    pub fn text(&self) -> String {
        let mut bytes = self.head.clone();
        let missing = self.total - self.head.len() - self.tail.len();
        if missing > 0 {
            bytes.extend(format!("\n[… {missing} bytes left out …]\n").bytes());
        }
        bytes.extend(&self.tail);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ends_are_kept_however_the_stream_is_cut_up() {
        for (stream, expected) in [
            ("", ""),
            ("abcd", "abcd"),
            ("aéb", "aéb"),
            ("abcdefg", "ab\n[… 3 bytes left out …]\nfg"),
        ] {
            for size in [1, 3, 100] {
                let mut capture = Capture::new(4);
                for chunk in stream.as_bytes().chunks(size) {
                    capture.push(chunk);
                }
                assert_eq!(capture.text(), expected, "in chunks of {size}");
            }
        }
    }
}
