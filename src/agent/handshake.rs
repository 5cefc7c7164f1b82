//! One TLS handshake with an fdbserver.

use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use openssl::pkey::PKey;
use openssl::ssl::{ErrorCode, Ssl, SslContext, SslMethod};
use openssl::x509::X509;

use crate::http::Error;
use crate::tls::{Bundle, Certificate};

pub const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Handshake {
    /// What the server presented, its leaf first. Nothing of it has been verified.
    pub chain: Vec<Certificate>,
    /// The TLS alert with which the server then rejected our certificate, if it did.
    pub refusal: Option<String>,
}

pub fn shake_hands(stream: TcpStream, identity: &Bundle) -> Result<Handshake, Error> {
    let mut context = SslContext::builder(SslMethod::tls_client())?;
    let mut chain = X509::stack_from_pem(identity.certificate.as_bytes())?.into_iter();
    context.set_certificate(&*chain.next().ok_or("there is no certificate")?)?;
    chain.try_for_each(|link| context.add_extra_chain_cert(link))?;
    context.set_private_key(&*PKey::private_key_from_pem(identity.key.0.as_bytes())?)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    let mut stream = Ssl::new(&context.build())?.connect(stream)?;
    // In TLS 1.3 the client finishes first. Hanging up before the server has would count as a failure.
    stream.get_ref().set_read_timeout(Some(Duration::from_secs(1)))?;
    let refusal = stream.ssl_read(&mut [0]).err().filter(|error| error.code() == ErrorCode::SSL);
    let refusal = refusal.and_then(|error| error.ssl_error()?.errors().first()?.reason().map(String::from));
    let links = stream.ssl().peer_cert_chain().into_iter().flatten();
    let chain = links.map(|link| Certificate::new(link.to_owned())).collect::<Result<_, _>>()?;
    let _ = stream.shutdown();
    Ok(Handshake { chain, refusal })
}

/// The serial that the process at `address` presents. A failed handshake locks this pod's address out for a
/// while, so call it only once the process is known to trust `identity`.
pub fn served_serial(address: SocketAddr, identity: &Bundle) -> Result<String, Error> {
    let handshake = shake_hands(TcpStream::connect_timeout(&address, TIMEOUT)?, identity)?;
    Ok(handshake.chain.into_iter().next().ok_or("it presented no certificate")?.serial)
}
