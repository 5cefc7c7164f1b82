//! One line of JSON each way on a connection.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use fdb_operator::fdb::Coordinator;
use fdb_operator::tls::environment::{CA_FILE, CERTIFICATE_FILE, KEY_FILE};
use openssl::ssl::{Ssl, SslContext, SslFiletype, SslMethod, SslVerifyMode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Result;

pub const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// A process's entry in status.
    Heartbeat(Value),
    Read,
    Write(Stored),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stored {
    pub version: u64,
    pub configuration: Option<Value>,
    pub keys: BTreeMap<String, String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Reply {
    pub stored: Stored,
    pub processes: BTreeMap<String, Value>,
}

pub fn tls() -> Result<Ssl> {
    let mut context = SslContext::builder(SslMethod::tls())?;
    context.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
    context.set_ca_file(std::env::var(CA_FILE)?)?;
    if let (Ok(certificate), Ok(key)) = (std::env::var(CERTIFICATE_FILE), std::env::var(KEY_FILE)) {
        context.set_certificate_chain_file(certificate)?;
        context.set_private_key_file(key, SslFiletype::PEM)?;
    }
    Ok(Ssl::new(&context.build())?)
}

pub fn send(stream: &mut impl Write, message: &impl Serialize) -> Result<()> {
    Ok(stream.write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes())?)
}

pub fn receive<T: serde::de::DeserializeOwned>(stream: &mut impl Read) -> Result<T> {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

pub fn call(coordinator: &Coordinator, request: &Request) -> Result<Reply> {
    fn exchange(mut stream: impl Read + Write, request: &Request) -> Result<Reply> {
        send(&mut stream, request)?;
        receive(&mut stream)
    }
    let address = (coordinator.host.as_str(), coordinator.port).to_socket_addrs()?.next().ok_or("no address")?;
    let stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    if coordinator.tls { exchange(tls()?.connect(stream)?, request) } else { exchange(stream, request) }
}
