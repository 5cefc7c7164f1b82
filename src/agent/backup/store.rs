//! Calls an S3 store as FoundationDB would, but says why a call failed. FoundationDB retries for minutes, and then
//! gives the same words for every cause.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use aws_sigv4::http_request::{self as signing, SignableBody, SignableRequest, SigningSettings};
use bytes::Bytes;
use openssl::pkey::PKey;
use openssl::ssl::{Ssl, SslContext, SslMethod, SslVerifyMode};
use openssl::x509::{X509, X509VerifyResult};
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use crate::fdb::backup::{Keys, Location};
use crate::http::{self, Method, StatusCode};
use crate::problem::{Problem, Reason, Step, cause_chain};
use crate::protocol::backup::{Source, Sourced};
use crate::tls::Bundle;

const TIMEOUT: Duration = Duration::from_secs(10);
/// OpenSSL's `X509_V_ERR_HOSTNAME_MISMATCH` and `X509_V_ERR_IP_ADDRESS_MISMATCH`.
const WRONG_NAME: [i32; 2] = [62, 64];
pub const ACCOUNT_FIELD: &str = "spec.blobStoreConfiguration.accountName";
pub const NAME_FIELD: &str = "spec.blobStoreConfiguration.backupName";

#[derive(Clone)]
pub struct Client {
    pub location: Location,
    keys: Sourced<Keys>,
    tls: Option<Sourced<SslContext>>,
    saw_wrong_name: Arc<AtomicBool>,
}

/// The body of an S3 error.
#[derive(Default, serde::Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ErrorDocument {
    code: String,
}

fn problem(reason: Reason, cause: impl std::fmt::Display) -> Problem {
    Problem::new(Step::CheckStore, reason, cause)
}

impl Client {
    /// `identity` is the client certificate: FoundationDB presents the database's, and some stores ask for one.
    pub fn new(
        location: Location,
        keys: Sourced<Keys>,
        roots: Option<&Sourced<String>>,
        identity: &Bundle,
    ) -> Result<Self, Problem> {
        let saw_wrong_name = Arc::new(AtomicBool::new(false));
        let context = |roots: &Sourced<String>| match tls_context(&roots.value, identity, saw_wrong_name.clone()) {
            Ok(context) => Ok(roots.source.clone().of(context)),
            Err(error) => {
                Err(roots.source.blame(problem(Reason::InvalidPem, format!("OpenSSL cannot use it: {error}"))))
            }
        };
        Ok(Self { location, keys, tls: roots.map(context).transpose()?, saw_wrong_name })
    }

    /// A certificate for another host name is only a warning, as FoundationDB does not check the name.
    pub fn name_warning(&self) -> Option<Problem> {
        self.saw_wrong_name.load(Ordering::Relaxed).then(|| {
            let cause = format!("the store's certificate is not for {}", self.location.host);
            problem(Reason::StoreNotVerified, cause).field(ACCOUNT_FIELD).help("Make sure that this is your store.")
        })
    }

    pub async fn has_backup(&self) -> Result<bool, Problem> {
        Ok(self.call(Method::GET, &self.location.index_path(), Vec::new()).await?.0.is_success())
    }

    pub async fn read_note(&self, file: &str) -> Result<Option<Bytes>, Problem> {
        let (status, body) = self.call(Method::GET, &self.location.note_path(file), Vec::new()).await?;
        Ok(status.is_success().then_some(body))
    }

    pub async fn write_note(&self, file: &str, content: &impl serde::Serialize) -> Result<(), Problem> {
        let content = serde_json::to_vec(content).unwrap_or_default();
        match self.call(Method::PUT, &self.location.note_path(file), content).await? {
            (status, _) if status.is_success() => Ok(()),
            (status, body) => Err(self.refusal(status, &body)),
        }
    }

    /// Creates the bucket if it is missing. FoundationDB's own code for this reads freed memory, and can crash.
    pub async fn ensure_bucket(&self) -> Result<(), Problem> {
        let path = Some(self.location.bucket_path()).filter(|path| !path.is_empty()).unwrap_or("/".into());
        if self.call(Method::HEAD, &path, Vec::new()).await?.0.is_success() {
            return Ok(());
        }
        let body = match self.location.region() {
            "us-east-1" => String::new(),
            region => format!(
                "<CreateBucketConfiguration><LocationConstraint>{region}</LocationConstraint></CreateBucketConfiguration>"
            ),
        };
        let made = self.call(Method::PUT, &path, body.into()).await;
        made.map(drop).map_err(|problem| {
            problem.help(format!("Bucket {} does not exist, and could not be made.", self.location.bucket))
        })
    }

    /// Any status but a success or 404 becomes a problem.
    async fn call(&self, method: Method, path: &str, body: Vec<u8>) -> Result<(StatusCode, Bytes), Problem> {
        let request = self.sign(method, path, body).map_err(|_| {
            self.keys.source.blame(problem(Reason::CredentialsInvalid, "it holds characters that no request can carry"))
        })?;
        let answer = tokio::time::timeout(TIMEOUT, self.exchange(request)).await;
        match answer.map_err(|_| self.unreachable("it does not answer"))?? {
            (status, body) if status.is_success() || status == StatusCode::NOT_FOUND => Ok((status, body)),
            (status, body) => Err(self.refusal(status, &body)),
        }
    }

    fn sign(&self, method: Method, path: &str, body: Vec<u8>) -> Result<hyper::Request<Vec<u8>>, http::Error> {
        let Keys { access_key, secret, token } = self.keys.value.clone();
        let identity =
            aws_credential_types::Credentials::new(access_key.0, secret.0, token.map(|token| token.0), None, "orders")
                .into();
        let mut settings = SigningSettings::default();
        settings.payload_checksum_kind = signing::PayloadChecksumKind::XAmzSha256;
        let parameters =
            aws_sigv4::sign::v4::SigningParams::builder().identity(&identity).region(self.location.region()).name("s3");
        let parameters = parameters.time(SystemTime::now()).settings(settings).build()?.into();
        // As in FoundationDB, `host` has no port. The URL's own headers, as for encryption, are for object writes.
        let is_object_write = method == Method::PUT && path.contains("/fdb-operator/");
        let headers = Vec::from_iter(
            self.location.headers().filter(|_| is_object_write).chain([("host", self.location.host.as_str())]),
        );
        let signable =
            SignableRequest::new(method.as_str(), path, headers.iter().copied(), SignableBody::Bytes(&body))?;
        let (signature, _) = signing::sign(signable, &parameters)?.into_parts();
        let request = hyper::Request::builder().method(&method).uri(path).header("content-length", body.len());
        let request = headers
            .into_iter()
            .chain(signature.headers())
            .fold(request, |request, (name, value)| request.header(name, value));
        Ok(request.body(body)?)
    }

    async fn exchange(&self, request: hyper::Request<Vec<u8>>) -> Result<(StatusCode, Bytes), Problem> {
        let Location { host, port, .. } = &self.location;
        let stream = TcpStream::connect((host.as_str(), *port)).await.map_err(|error| self.unreachable(error))?;
        let answer = match &self.tls {
            None => http::send(stream, request).await,
            Some(tls) => http::send(self.shake_hands(tls, stream).await?, request).await,
        };
        let answer = answer.map_err(|error| self.unreachable(cause_chain(&*error)))?;
        Ok((answer.status(), answer.into_body()))
    }

    async fn shake_hands(&self, tls: &Sourced<SslContext>, stream: TcpStream) -> Result<SslStream<TcpStream>, Problem> {
        let host = &self.location.host;
        let prepare = || {
            let mut ssl = Ssl::new(&tls.value)?;
            match host.parse() {
                Ok(ip) => ssl.param_mut().set_ip(ip)?,
                Err(_) => ssl.set_hostname(host).and_then(|()| ssl.param_mut().set_host(host))?,
            }
            SslStream::new(ssl, stream)
        };
        let mut stream = prepare().map_err(|error| self.unreachable(error))?;
        let Err(error) = Pin::new(&mut stream).connect().await else { return Ok(stream) };
        let verdict = stream.ssl().verify_result();
        if verdict == X509VerifyResult::OK || WRONG_NAME.contains(&verdict.as_raw()) {
            let words = error.ssl_error().and_then(|stack| stack.errors().first()?.reason()).unwrap_or("it hung up");
            return Err(self
                .unreachable(format!("TLS failed: {words}"))
                .help("A store with no TLS needs secure_connection=0 in urlParameters."));
        }
        let cause =
            format!("the certificate of store {host} does not verify with these roots: {}", verdict.error_string());
        let help = "The Secret that spec.blobStoreConfiguration.caSecretRef names must hold the store's CA. Check the certificate's dates too.";
        Err(tls.source.blame(problem(Reason::StoreUntrusted, cause)).help(help))
    }

    fn unreachable(&self, why: impl std::fmt::Display) -> Problem {
        let cause = format!("store {}:{} cannot be reached: {why}", self.location.host, self.location.port);
        Source::field(ACCOUNT_FIELD).blame(problem(Reason::StoreUnreachable, cause)).help("It is tried again. Check the host and port, that the store runs, and that network policies let the agents out.")
    }

    /// Only the S3 error code is quoted: the rest of the body can hold the access key, and differs each time.
    fn refusal(&self, status: StatusCode, body: &[u8]) -> Problem {
        // A proxy may answer with no XML at all, and then only the HTTP status is quoted.
        let ErrorDocument { code } = quick_xml::de::from_reader(body).unwrap_or_default();
        let words = format!("{} {code:.64}", status.as_u16());
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            return self.unreachable(format!("it answers {}", words.trim()));
        }
        let cause = format!("store {} refuses the request: {}", self.location.host, words.trim());
        let refused = problem(Reason::StoreRefused, cause);
        if matches!(status.as_u16(), 401 | 403) || code.contains("Token") {
            return self.keys.source.blame(refused).help(format!(
                "Check the keys, and that they may list, read, write and delete in bucket {}.",
                self.location.bucket
            ));
        }
        refused
            .field("spec.blobStoreConfiguration")
            .help("Check the bucket, the port, and region= and secure_connection= in urlParameters.")
    }
}

fn tls_context(
    roots: &str,
    identity: &Bundle,
    saw_wrong_name: Arc<AtomicBool>,
) -> Result<SslContext, openssl::error::ErrorStack> {
    let mut context = SslContext::builder(SslMethod::tls_client())?;
    for root in X509::stack_from_pem(roots.as_bytes())? {
        context.cert_store_mut().add_cert(root)?;
    }
    context.set_verify_callback(SslVerifyMode::PEER, move |is_valid, chain| {
        let is_of_name = !is_valid && WRONG_NAME.contains(&chain.error().as_raw());
        saw_wrong_name.fetch_or(is_of_name, Ordering::Relaxed);
        is_valid || is_of_name
    });
    let mut chain = X509::stack_from_pem(identity.certificate.as_bytes())?.into_iter();
    if let Some(leaf) = chain.next() {
        context.set_certificate(&leaf)?;
        chain.try_for_each(|link| context.add_extra_chain_cert(link))?;
        context.set_private_key(&*PKey::private_key_from_pem(identity.key.0.as_bytes())?)?;
    }
    Ok(context.build())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_quotes_only_the_code_and_blames_the_keys_for_a_bad_token() {
        let keys = Source::secret("db", "keys", "token").of(Keys::default());
        let location = Location { host: "s3".into(), ..Location::default() };
        let client = Client::new(location, keys, None, &Bundle::default()).unwrap();
        let expired = br#"<?xml version="1.0" encoding="UTF-8"?>
            <Error xmlns="urn:s3"><Message>AKIA &amp; more</Message><Code>ExpiredToken</Code><Token-0>x</Token-0></Error>"#;
        for (body, words, blames_keys) in [
            (&expired[..], "400 ExpiredToken", true),
            (
                b"<Error><!-- <Code>Token</Code> --><Code><![CDATA[InvalidRegion]]></Code></Error>",
                "400 InvalidRegion",
                false,
            ),
            (b"<html><body>Bad request<hr></body></html>", "400", false),
            (b"<Error><Code>\xff", "400", false),
            (b"", "400", false),
            ("<a>".repeat(100_000).as_bytes(), "400", false),
        ] {
            let problem = client.refusal(StatusCode::BAD_REQUEST, body);
            assert_eq!(problem.cause, format!("store s3 refuses the request: {words}"));
            assert_eq!(problem.object.is_some(), blames_keys, "{words}");
        }
    }
}
