//! A connection to an agent, for one request after another.

use bytes::Bytes;
use hyper::header::{CONTENT_LENGTH, HOST};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use ureq_proto::client::Call;
use ureq_proto::parser::try_parse_response;

use crate::http::{Error, MAX_BODY_BYTES, StatusCode};

/// A call stands open to every pod, and holds no more than this while it waits.
const MAX_HEAD_BYTES: usize = 1024;
const MAX_HEADERS: usize = 16;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

pub struct Connection(Box<dyn Stream>);

impl Connection {
    pub fn new(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Self {
        Self(Box::new(stream))
    }

    /// After an error, or if the call is cancelled, the connection must be dropped.
    pub async fn post(&mut self, path: &str, body: Bytes) -> Result<(StatusCode, Bytes), Error> {
        self.send(path, body).await?;
        let mut received = Vec::with_capacity(MAX_HEAD_BYTES);
        let (head_length, status, length) = loop {
            if let Some((head_length, head)) = try_parse_response::<MAX_HEADERS>(&received)? {
                // An agent always sends a length. Without one, an answer that was cut short could pass for a whole one.
                let length = head.headers().get(CONTENT_LENGTH).ok_or("the answer has no length")?.to_str()?;
                break (head_length, head.status(), length.parse::<usize>().map_err(|_| "invalid content-length")?);
            } else if received.len() >= MAX_HEAD_BYTES {
                return Err("the answer's head is too large".into());
            } else if self.0.read_buf(&mut received).await? == 0 {
                return Err("the connection closed before the answer".into());
            }
        };
        if length > MAX_BODY_BYTES {
            return Err("the answer is too large".into());
        }
        let mut body = vec![0; length];
        AsyncReadExt::chain(&received[head_length..], &mut self.0).read_exact(&mut body).await?;
        Ok((status, body.into()))
    }

    async fn send(&mut self, path: &str, body: Bytes) -> Result<(), Error> {
        let request = hyper::Request::post(path).header(HOST, "fdb-agent").header(CONTENT_LENGTH, body.len());
        let mut bytes = vec![0; MAX_HEAD_BYTES];
        let head_length = Call::new(request.body(())?)?.proceed().write(&mut bytes)?;
        bytes.splice(head_length.., body);
        self.0.write_all(&bytes).await?;
        Ok(self.0.flush().await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http;
    use crate::problem::cause_chain;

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

    /// A connection to a mock agent that expects the last release's exact request, answers with `rest` and hangs up.
    async fn answered_with(rest: &str) -> Connection {
        const REQUEST: &[u8] = b"POST /v1/report HTTP/1.1\r\nhost: fdb-agent\r\ncontent-length: 2\r\n\r\n{}";
        let ((ours, mut theirs), answer) = (tokio::io::duplex(1 << 16), format!("HTTP/1.1 200 OK\r\n{rest}"));
        tokio::spawn(async move {
            let mut request = [0; REQUEST.len()];
            theirs.read_exact(&mut request).await.unwrap();
            assert_eq!(request, REQUEST);
            let _ = theirs.write_all(answer.as_bytes()).await;
        });
        Connection::new(ours)
    }

    async fn ask(connection: &mut Connection) -> Result<Bytes, String> {
        let answer = connection.post("/v1/report", "{}".into()).await;
        answer.map(|(_, body)| body).map_err(|error| cause_chain(&*error))
    }

    #[tokio::test]
    async fn an_unsound_answer_is_an_error() {
        let endless = format!("x: {}", "y".repeat(MAX_HEAD_BYTES));
        let huge = format!("content-length: {}\r\n\r\n{}", MAX_BODY_BYTES + 1, "y".repeat(MAX_BODY_BYTES + 1));
        for (rest, error) in [
            ("", "closed before the answer"),
            ("content-length: 5\r\n\r\nabc", "early eof"),
            ("content-length: 18446744073709551615\r\n\r\n", "too large"),
            ("content-length: -1\r\n\r\n", "invalid content-length"),
            ("transfer-encoding: chunked\r\n\r\n0\r\n\r\n", "no length"),
            ("\r\nabc", "no length"),
            (&endless, "head is too large"),
            (&huge, "answer is too large"),
        ] {
            let found = ask(&mut answered_with(rest).await).await.unwrap_err();
            assert!(found.contains(error), "{found}");
        }
    }

    #[tokio::test]
    async fn an_answer_counts_despite_a_hang_up_and_what_follows_it_is_never_the_next_answer() {
        for surplus in ["", "bc", "HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\nb"] {
            let mut connection = answered_with(&format!("content-length: 1\r\n\r\na{surplus}")).await;
            assert_eq!(ask(&mut connection).await.unwrap(), "a");
            ask(&mut connection).await.unwrap_err();
        }
    }

    #[tokio::test]
    async fn a_call_that_is_given_up_closes_with_its_connection() {
        let (ours, mut theirs) = tokio::io::duplex(1 << 16);
        let mut connection = Connection::new(ours);
        tokio::time::timeout(std::time::Duration::from_millis(10), ask(&mut connection)).await.unwrap_err();
        drop(connection);
        assert!(futures::FutureExt::now_or_never(theirs.read_to_end(&mut Vec::new())).is_some());
    }
}
