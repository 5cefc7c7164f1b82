//! Reaches a store by the way that FoundationDB takes: through its proxy, with its roots and its client certificate.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use openssl::error::ErrorStack;
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::ssl::{Ssl, SslContext, SslMethod, SslVerifyMode};
use openssl::x509::verify::X509CheckFlags;
use openssl::x509::{X509, X509VerifyResult};
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use super::{ACCOUNT_FIELD, Options, problem};
use crate::fdb::backup::Location;
use crate::http::{self, Method};
use crate::problem::{Problem, Reason, cause_chain};
use crate::protocol::backup::Sourced;
use crate::tls::Bundle;

/// OpenSSL's `X509_V_ERR_HOSTNAME_MISMATCH` and `X509_V_ERR_IP_ADDRESS_MISMATCH`.
const WRONG_NAME: [i32; 2] = [62, 64];
const PUBLIC_ROOTS: [&str; 3] =
    ["/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/cert.pem"];

pub fn public_roots_file() -> Option<&'static str> {
    PUBLIC_ROOTS.into_iter().find(|path| std::path::Path::new(path).exists())
}

#[derive(Clone)]
pub struct Connector {
    location: Location,
    options: Options,
    tls: Option<Sourced<SslContext>>,
    /// The names in the store's certificates that stood for its host, as those spell them.
    seen_names: Arc<Mutex<BTreeSet<String>>>,
}

impl Connector {
    pub fn new(
        location: Location,
        options: Options,
        roots: Option<&Sourced<String>>,
        identity: &Bundle,
    ) -> Result<Self, Problem> {
        let context = |roots: &Sourced<String>| match tls_context(&roots.value, identity) {
            Ok(context) => Ok(roots.source.clone().of(context)),
            Err(error) => {
                Err(roots.source.blame(problem(Reason::InvalidPem, format!("OpenSSL cannot use it: {error}"))))
            }
        };
        Ok(Self { location, options, tls: roots.map(context).transpose()?, seen_names: Arc::default() })
    }

    pub fn seen_names(&self) -> BTreeSet<String> {
        self.seen_names.lock().map(|names| names.clone()).unwrap_or_default()
    }

    pub async fn exchange(&self, mut request: hyper::Request<Bytes>) -> Result<hyper::Response<Bytes>, Problem> {
        let address = format!("{}:{}", self.location.host, self.location.port);
        let first_hop = self.options.proxy.as_ref().or(self.options.address.as_ref()).unwrap_or(&address);
        let mut stream = TcpStream::connect(first_hop).await.map_err(|error| self.unreachable(error))?;
        let answer = match &self.tls {
            Some(tls) => {
                if self.options.proxy.is_some() {
                    tunnel(&mut stream, &address).await.map_err(|error| self.unreachable(cause_chain(&*error)))?;
                }
                http::send(self.shake_hands(tls, stream).await?, request).await
            }
            None => {
                if self.options.proxy.is_some() {
                    let whole = format!("http://{address}{}", request.uri());
                    *request.uri_mut() = whole.parse().map_err(|error| self.unreachable(error))?;
                }
                http::send(stream, request).await
            }
        };
        answer.map_err(|error| self.unreachable(cause_chain(&*error)))
    }

    async fn shake_hands(&self, tls: &Sourced<SslContext>, stream: TcpStream) -> Result<SslStream<TcpStream>, Problem> {
        let host = &self.location.host;
        let prepare = || {
            let mut ssl = Ssl::new(&tls.value)?;
            ssl.param_mut().set_hostflags(X509CheckFlags::NO_PARTIAL_WILDCARDS);
            match host.parse() {
                Ok(ip) => ssl.param_mut().set_ip(ip)?,
                Err(_) if self.options.sends_server_name => {
                    ssl.set_hostname(host).and_then(|()| ssl.param_mut().set_host(host))?
                }
                Err(_) => ssl.param_mut().set_host(host)?,
            }
            SslStream::new(ssl, stream)
        };
        let mut stream = prepare().map_err(|error| self.unreachable(error))?;
        let Err(error) = Pin::new(&mut stream).connect().await else {
            self.note_names(stream.ssl().peer_certificate());
            return Ok(stream);
        };
        let verdict = stream.ssl().verify_result();
        if verdict == X509VerifyResult::OK {
            let words = error.ssl_error().and_then(|stack| stack.errors().first()?.reason()).unwrap_or("it hung up");
            return Err(self
                .unreachable(format!("TLS failed: {words}"))
                .help("A store with no TLS needs secure_connection=0 in urlParameters."));
        }
        if WRONG_NAME.contains(&verdict.as_raw()) {
            let cause = format!("the store's certificate is not for {host}, so nothing was sent to it");
            let mut help = "Use a host name that the certificate has, or give the store one for this name.".to_owned();
            if !self.options.sends_server_name {
                help += " Here FoundationDB sends no server name (SNI), so it gets the store's default certificate.";
            }
            return Err(problem(Reason::StoreUntrusted, cause).field(ACCOUNT_FIELD).help(help));
        }
        let cause =
            format!("the certificate of store {host} does not verify with these roots: {}", verdict.error_string());
        let help = "The Secret that spec.blobStoreConfiguration.caSecretRef names must hold the store's CA. Check the certificate's dates too.";
        Err(tls.source.blame(problem(Reason::StoreUntrusted, cause)).help(help))
    }

    /// OpenSSL ignores case in a name, and FoundationDB's peer rules do not.
    fn note_names(&self, certificate: Option<X509>) {
        let Some((certificate, mut seen)) = certificate.zip(self.seen_names.lock().ok()) else { return };
        let (alternatives, wanted) = (certificate.subject_alt_names(), self.location.certificate_names());
        let common = certificate.subject_name().entries_by_nid(Nid::COMMONNAME).flat_map(|one| one.data().to_string());
        let names = alternatives.iter().flatten().filter_map(|one| one.dnsname().map(String::from)).chain(common);
        seen.extend(names.filter(|name| wanted.contains(&name.to_ascii_lowercase())));
    }

    pub fn unreachable(&self, why: impl std::fmt::Display) -> Problem {
        let way = if self.options.proxy.is_some() { " through the pod's proxy" } else { "" };
        let cause = format!("store {}:{} cannot be reached{way}: {why}", self.location.host, self.location.port);
        problem(Reason::StoreUnreachable, cause).field(ACCOUNT_FIELD).help("It is tried again. Check the host and port, that the store runs, and that network policies let the agents out.")
    }
}

async fn tunnel(proxy: &mut TcpStream, address: &str) -> Result<(), http::Error> {
    let request = hyper::Request::builder().method(Method::CONNECT).uri(address).header("host", address);
    match http::send(proxy, request.body(Bytes::new())?).await?.status() {
        status if status.is_success() => Ok(()),
        status => Err(format!("the proxy answers {}", status.as_u16()).into()),
    }
}

fn tls_context(roots: &str, identity: &Bundle) -> Result<SslContext, ErrorStack> {
    let mut context = SslContext::builder(SslMethod::tls_client())?;
    for root in X509::stack_from_pem(roots.as_bytes())? {
        context.cert_store_mut().add_cert(root)?;
    }
    context.set_verify(SslVerifyMode::PEER);
    let mut chain = X509::stack_from_pem(identity.certificate.as_bytes())?.into_iter();
    if let Some(leaf) = chain.next() {
        context.set_certificate(&leaf)?;
        chain.try_for_each(|link| context.add_extra_chain_cert(link))?;
        context.set_private_key(&*PKey::private_key_from_pem(identity.key.0.as_bytes())?)?;
    }
    Ok(context.build())
}
