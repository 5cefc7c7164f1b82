//! One call to one agent.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::connection::Connection;
use crate::http::{self, StatusCode};
use crate::problem::cause_chain;
use crate::protocol::Report;
use crate::tls::pinned::Identity;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const TIMED_OUT: &str = "the call timed out";

type Answered = (Connection, (StatusCode, Bytes));

/// Who we are to a cluster's agents, and who they must be.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Credentials {
    /// Tried in order. The later identities reach agents that have not learnt of the first yet.
    pub identities: Vec<Identity>,
    pub agent_keys: BTreeSet<String>,
}

impl Credentials {
    pub async fn call(
        &self,
        address: SocketAddr,
        path: &str,
        body: &impl Serialize,
        deadline: Duration,
    ) -> Result<Report, String> {
        self.ask(address, path, body, deadline).await
    }

    pub async fn ask<T: serde::de::DeserializeOwned>(
        &self,
        address: SocketAddr,
        path: &str,
        body: &impl Serialize,
        deadline: Duration,
    ) -> Result<T, String> {
        self.ask_on(&mut None, address, path, body, deadline).await
    }

    /// Reuses the connection in `kept`, and leaves one there. Handshakes would be most of what a settled cluster costs.
    pub async fn ask_on<T: serde::de::DeserializeOwned>(
        &self,
        kept: &mut Option<Connection>,
        address: SocketAddr,
        path: &str,
        body: &impl Serialize,
        deadline: Duration,
    ) -> Result<T, String> {
        let body = Bytes::from(serde_json::to_vec(body).map_err(|error| error.to_string())?);
        let mut answered = None;
        if let Some(mut connection) = kept.take() {
            // If the agent has closed the connection, dial again: every call is safe to repeat.
            let answer = timeout(deadline, connection.post(path, body.clone())).await.map_err(|_| TIMED_OUT)?;
            answered = answer.ok().map(|answer| (connection, answer));
        }
        let (connection, (status, bytes)) = match answered {
            Some(answered) => answered,
            // Boxed, so that the future of a long poll does not keep the memory that a handshake takes.
            None => Box::pin(self.dial(address, path, body, deadline)).await?,
        };
        *kept = Some(connection);
        match status {
            StatusCode::OK => {
                serde_json::from_slice(&bytes).map_err(|error| format!("its report does not parse: {error}"))
            }
            _ => Err(format!("it refused: {}", String::from_utf8_lossy(&bytes))),
        }
    }

    /// Makes the whole request with each identity in turn, as an agent's rejection of one arrives only with its answer.
    async fn dial(&self, address: SocketAddr, path: &str, body: Bytes, deadline: Duration) -> Result<Answered, String> {
        let mut first_error = None;
        for identity in &self.identities {
            let connected = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await;
            // A lost node gives these errors by turns. One message for both keeps it one problem.
            let stream = match connected.unwrap_or_else(|_| Err(ErrorKind::TimedOut.into())) {
                Err(error) if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::HostUnreachable) => {
                    return Err("its address cannot be reached".into());
                }
                connected => connected.map_err(|error| error.to_string())?,
            };
            match timeout(deadline, self.exchange(identity, stream, path, body.clone())).await.map_err(|_| TIMED_OUT)? {
                Ok(answered) => return Ok(answered),
                Err(error) => first_error.get_or_insert_with(|| format!("TLS failed: {}", cause_chain(&*error))),
            };
        }
        Err(first_error.unwrap_or_else(|| "the operator has no identity".into()))
    }

    async fn exchange(
        &self,
        identity: &Identity,
        stream: TcpStream,
        path: &str,
        body: Bytes,
    ) -> Result<Answered, http::Error> {
        stream.set_nodelay(true)?;
        let name = stream.peer_addr()?.ip().into();
        let stream = TlsConnector::from(identity.client(&self.agent_keys)?).connect(name, stream).await?;
        let mut connection = Connection::new(stream);
        let answer = connection.post(path, body).await?;
        Ok((connection, answer))
    }
}
