//! A connection to an agent, for one request after another.

use bytes::Bytes;
use hyper::header::{CONTENT_LENGTH, HOST};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::http::{self, Error, StatusCode};

/// A connection stands open to every pod, so its buffer must not grow to the size of the largest report.
/// This also limits the head of an answer.
const READ_BUFFER_BYTES: usize = 1024;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

/// Only the stream is kept between requests, as a hyper client holds more memory once it has been used many times.
pub struct Connection(Box<dyn Stream>);

impl Connection {
    pub fn new(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Self {
        Self(Box::new(stream))
    }

    /// After an error, or if the call is cancelled, the connection must be dropped.
    pub async fn post(&mut self, path: &str, body: Bytes) -> Result<(StatusCode, Bytes), Error> {
        let request = hyper::Request::post(path).header(HOST, "fdb-agent").body(body)?;
        let answer = http::send(&mut self.0, request, Some(READ_BUFFER_BYTES)).await?;
        // An agent always sends a length. Without one, an answer that was cut short could pass for a whole one.
        answer.headers().get(CONTENT_LENGTH).ok_or("the answer has no length")?;
        Ok((answer.status(), answer.into_body()))
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::http::MAX_BODY_BYTES;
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
        let endless = format!("x: {}", "y".repeat(READ_BUFFER_BYTES));
        let huge = format!("content-length: {}\r\n\r\n{}", MAX_BODY_BYTES + 1, "y".repeat(MAX_BODY_BYTES + 1));
        for (rest, error) in [
            ("", "closed before message completed"),
            ("content-length: 5\r\n\r\nabc", "end of file before message length reached"),
            ("content-length: 18446744073709551615\r\n\r\n", "too large"),
            ("content-length: -1\r\n\r\n", "invalid content-length"),
            ("transfer-encoding: chunked\r\n\r\n0\r\n\r\n", "no length"),
            ("\r\nabc", "no length"),
            (&endless, "head is too large"),
            (&huge, "length limit exceeded"),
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
