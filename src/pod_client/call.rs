//! One call to one agent.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use serde::Serialize;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::http::{self, Method, StatusCode};
use crate::problem::cause_chain;
use crate::protocol::Report;
use crate::tls::pinned::Identity;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// Who we are to a cluster's agents, and who they must be.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Credentials {
    /// Tried in order. The later ones reach agents that have not learnt of the first yet.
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
        let body = serde_json::to_vec(body).map_err(|error| error.to_string())?;
        let mut first_error = None;
        for identity in &self.identities {
            let connected = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await;
            // A lost node gives each of these in turn, and is one problem.
            let stream = match connected.unwrap_or_else(|_| Err(ErrorKind::TimedOut.into())) {
                Err(error) if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::HostUnreachable) => {
                    return Err("its address cannot be reached".into());
                }
                connected => connected.map_err(|error| error.to_string())?,
            };
            match timeout(deadline, self.exchange(identity, stream, path, body.clone()))
                .await
                .map_err(|_| "the call timed out")?
            {
                Ok((StatusCode::OK, bytes)) => {
                    return serde_json::from_slice(&bytes)
                        .map_err(|error| format!("its report does not parse: {error}"));
                }
                Ok((_, bytes)) => return Err(format!("it refused: {}", String::from_utf8_lossy(&bytes))),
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
        body: Vec<u8>,
    ) -> Result<(StatusCode, bytes::Bytes), http::Error> {
        stream.set_nodelay(true)?;
        let name = stream.peer_addr()?.ip().into();
        let stream = TlsConnector::from(identity.client(&self.agent_keys)?).connect(name, stream).await?;
        http::ask(stream, Method::POST, path, body).await
    }
}
