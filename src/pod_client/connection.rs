//! A connection to an agent, for one request after another.
//!
//! One stands open to every pod, and hyper's client would add 16 kB to each. An agent always gives a length.

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::http::{Error, MAX_BODY_BYTES, StatusCode};

const MAX_HEAD_BYTES: usize = 4096;
const CUT_SHORT: &str = "the connection closed before the answer was whole";

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

pub struct Connection(Box<dyn Stream>);

struct Head {
    status: StatusCode,
    body: std::ops::Range<usize>,
}

impl Connection {
    pub fn new(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Self {
        Self(Box::new(stream))
    }

    /// After an error, or if it is not awaited to the end, the connection must be dropped.
    pub async fn post(&mut self, path: &str, body: Bytes) -> Result<(StatusCode, Bytes), Error> {
        let head = format!("POST {path} HTTP/1.1\r\nhost: fdb-agent\r\ncontent-length: {}\r\n\r\n", body.len());
        self.0.write_all(&[head.as_bytes(), &body].concat()).await?;
        self.0.flush().await?;
        let mut received = Vec::new();
        let Head { status, body } = loop {
            self.receive(&mut received).await?;
            if let Some(head) = parse_head(&received)? {
                break head;
            }
        };
        while received.len() < body.end {
            self.receive(&mut received).await?;
        }
        if received.len() > body.end {
            return Err("the answer is longer than it says".into());
        }
        Ok((status, Bytes::from(received).slice(body)))
    }

    async fn receive(&mut self, received: &mut Vec<u8>) -> Result<(), Error> {
        if self.0.read_buf(received).await? == 0 { Err(CUT_SHORT.into()) } else { Ok(()) }
    }
}

/// `None` until all of it is there.
fn parse_head(received: &[u8]) -> Result<Option<Head>, Error> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(start) = response.parse(received)? else {
        return if received.len() < MAX_HEAD_BYTES { Ok(None) } else { Err("the answer's head is too long".into()) };
    };
    let header = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let length: usize = str::from_utf8(header.ok_or("the answer has no length")?.value)?.parse()?;
    if length > MAX_BODY_BYTES {
        return Err("the answer is too long".into());
    }
    Ok(Some(Head { status: StatusCode::from_u16(response.code.unwrap_or_default())?, body: start..start + length }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http;

    #[tokio::test]
    async fn answers_of_any_size_follow_one_another_however_they_are_cut() {
        let (ours, theirs) = tokio::io::duplex(7);
        let echo = |request: http::Request| async {
            http::response(StatusCode::CONFLICT, http::read_body(request.into_body()).await.unwrap())
        };
        tokio::spawn(http::answer_until(theirs, echo, std::future::pending()));
        let mut connection = Connection::new(ours);
        for size in [3, 0, 20_000, 1] {
            let body = Bytes::from("x".repeat(size));
            assert_eq!(connection.post("/", body.clone()).await.unwrap(), (StatusCode::CONFLICT, body));
        }
    }

    #[tokio::test]
    async fn an_unsound_answer_is_an_error() {
        let endless = format!("x: {}", "y".repeat(MAX_HEAD_BYTES));
        for (rest, error) in [
            ("", CUT_SHORT),
            ("content-length: 5\r\n\r\nabc", CUT_SHORT),
            ("content-length: 1\r\n\r\nabc", "longer than it says"),
            ("content-length: 18446744073709551615\r\n\r\n", "too long"),
            ("content-length: -1\r\n\r\n", "invalid digit"),
            ("transfer-encoding: chunked\r\n\r\n0\r\n\r\n", "no length"),
            (&endless, "head is too long"),
        ] {
            let answer = std::io::Cursor::new(format!("HTTP/1.1 200 OK\r\n{rest}"));
            let mut connection = Connection::new(tokio::io::join(answer, tokio::io::sink()));
            let found = connection.post("/", Bytes::new()).await.unwrap_err().to_string();
            assert!(found.contains(error), "{found}");
        }
    }
}
