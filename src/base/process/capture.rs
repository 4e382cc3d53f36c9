//! Reading a child's output in bounded memory.

use tokio::io::{AsyncRead, AsyncReadExt};

/// The start and the end of a stream, however long it is.
pub(crate) struct Capture {
    limit: usize,
    head: Vec<u8>,
    tail: Vec<u8>,
    total: usize,
}

impl Capture {
    pub(crate) fn new(limit: usize) -> Capture {
        Capture {
            limit,
            head: Vec::new(),
            tail: Vec::new(),
            total: 0,
        }
    }

    /// Reads to the end. What was read stays here if the future is dropped.
    pub(crate) async fn drain(&mut self, mut stream: impl AsyncRead + Unpin) {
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

    pub(crate) fn is_cut(&self) -> bool {
        self.head.len() + self.tail.len() < self.total
    }

    /// A word that the gap cuts in two is left out too, since half a secret would not be masked.
    pub(crate) fn text(&self) -> String {
        let (mut head, mut tail) = (&self.head[..], &self.tail[..]);
        if !self.is_cut() {
            return String::from_utf8_lossy(&[head, tail].concat()).into_owned();
        }
        let word_length = |bytes: &mut dyn Iterator<Item = &u8>| {
            bytes
                .take(self.limit / 8)
                .take_while(|byte| !byte.is_ascii_whitespace())
                .count()
        };
        head = &head[..head.len() - word_length(&mut head.iter().rev())];
        tail = &tail[word_length(&mut tail.iter())..];
        let missing = self.total - head.len() - tail.len();
        let [head, tail] = [head, tail].map(String::from_utf8_lossy);
        format!("{head}\n[… {missing} bytes left out …]\n{tail}")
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
