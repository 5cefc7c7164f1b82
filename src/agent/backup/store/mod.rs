//! Calls an S3 store as FoundationDB would, but says why a call failed. FoundationDB retries for minutes, and then
//! gives the same words for every cause.

mod connection;
mod listing;
mod sdk;

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use aws_sigv4::http_request::{self as signing, SignableBody, SignableRequest, SigningSettings};
use bytes::Bytes;
use openssl::hash::{MessageDigest, hash};

use crate::fdb::Version;
use crate::fdb::backup::{Keys, Location};
use crate::http::{self, Method, StatusCode};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::backup::Sourced;
use crate::protocol::option_value;
use crate::tls::Bundle;
use connection::Connector;
pub use connection::public_roots_file;

const TIMEOUT: Duration = Duration::from_secs(10);
/// The pauses before a call is tried again, if the store is busy. S3 answers 503 while it adapts to a load.
const RETRY_PAUSES: [Duration; 3] = [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(2)];
pub const ACCOUNT_FIELD: &str = "spec.blobStoreConfiguration.accountName";
pub const NAME_FIELD: &str = "spec.blobStoreConfiguration.backupName";

/// What FoundationDB's calls depend on, apart from the URL.
#[derive(Clone, Default)]
pub struct Options {
    /// As `host:port`.
    proxy: Option<String>,
    /// Where to connect in place of the store's own address, as `host:port`.
    address: Option<String>,
    sends_server_name: bool,
    /// The value of `x-amz-server-side-encryption`.
    encryption_type: Option<String>,
}

impl Options {
    /// For a caller that is not beside FoundationDB, and so need not call as that does.
    pub fn direct(address: Option<String>) -> Self {
        Self { address, sends_server_name: true, ..Self::default() }
    }

    pub fn new(version: Version, arguments: &[String]) -> Self {
        // FoundationDB takes the first of these for every store, with TLS or without, and ignores `NO_PROXY`.
        let proxy = ["HTTP_PROXY", "HTTPS_PROXY"].into_iter().find_map(|name| std::env::var(name).ok());
        let proxy = proxy.map(|url| url.trim_start_matches("http://").trim_end_matches('/').to_owned());
        let has_sni = match version.protocol() {
            (7, 3) => version.patch >= 78,
            (7, 4) => version.patch >= 6,
            series => series > (7, 4),
        };
        Self {
            sends_server_name: has_sni && proxy.is_none(),
            proxy,
            address: None,
            encryption_type: option_value(arguments, "knob_blobstore_encryption_type").map(String::from),
        }
    }
}

#[derive(Clone)]
pub struct Client {
    pub location: Location,
    /// `None` with `sdk_auth`, whose keys expire and so are looked up for each call.
    keys: Sourced<Option<Keys>>,
    connector: Connector,
    encryption_type: Option<String>,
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
        options: Options,
        keys: Sourced<Option<Keys>>,
        roots: Option<&Sourced<String>>,
        identity: &Bundle,
    ) -> Result<Self, Problem> {
        let encryption_type = options.encryption_type.clone();
        Ok(Self {
            connector: Connector::new(location.clone(), options, roots, identity)?,
            location,
            keys,
            encryption_type,
        })
    }

    /// A client for another backup in the same bucket.
    pub fn at(&self, location: Location) -> Self {
        Self { location, ..self.clone() }
    }

    /// The names for which FoundationDB may accept a certificate as this store's.
    pub fn certificate_names(&self) -> BTreeSet<String> {
        let names = self.location.certificate_names().into_iter().chain(self.connector.seen_names());
        names.filter(|_| self.location.uses_tls()).collect()
    }

    pub async fn has_backup(&self) -> Result<bool, Problem> {
        Ok(self.read(&self.location.index_path()).await?.is_some())
    }

    pub async fn read_note(&self, file: &str) -> Result<Option<Bytes>, Problem> {
        self.read(&self.location.note_path(file)).await
    }

    /// `None` if there is no such file.
    pub async fn read(&self, path: &str) -> Result<Option<Bytes>, Problem> {
        let (status, body) = self.call(Method::GET, path, Vec::new()).await?;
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
        let path = self.bucket_path();
        if self.call(Method::HEAD, &path, Vec::new()).await?.0.is_success() {
            return Ok(());
        }
        let body = match self.location.region().as_str() {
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

    fn bucket_path(&self) -> String {
        Some(self.location.bucket_path()).filter(|path| !path.is_empty()).unwrap_or("/".into())
    }

    /// Any status but a success or 404 becomes a problem.
    async fn call(&self, method: Method, path: &str, body: Vec<u8>) -> Result<(StatusCode, Bytes), Problem> {
        let unusable = |cause: String| self.keys.source.blame(problem(Reason::CredentialsInvalid, cause));
        let keys = match self.keys.value.clone() {
            Some(keys) => keys,
            None => sdk::keys().await.map_err(|cause| unusable(cause).help(sdk::HELP))?,
        };
        let (body, mut pauses) = (Bytes::from(body), RETRY_PAUSES.into_iter());
        loop {
            let request = self.sign(&keys, &method, path, body.clone());
            let request = request.map_err(|_| unusable("it holds characters that no request can carry".into()))?;
            let answer = tokio::time::timeout(TIMEOUT, self.connector.exchange(request)).await;
            let (head, body) = answer.map_err(|_| self.connector.unreachable("it does not answer"))??.into_parts();
            match (head.status.as_u16(), pauses.next()) {
                (200..300 | 404, _) => return Ok((head.status, body)),
                (429 | 500 | 502 | 503, Some(pause)) => tokio::time::sleep(pause).await,
                _ => return Err(self.refusal(head.status, &body)),
            }
        }
    }

    fn sign(
        &self,
        keys: &Keys,
        method: &Method,
        path: &str,
        body: Bytes,
    ) -> Result<hyper::Request<Bytes>, http::Error> {
        let Keys { access_key, secret, token } = keys.clone();
        let identity =
            aws_credential_types::Credentials::new(access_key.0, secret.0, token.map(|token| token.0), None, "orders")
                .into();
        let mut settings = SigningSettings::default();
        settings.payload_checksum_kind = signing::PayloadChecksumKind::XAmzSha256;
        // S3 signs a path as it is sent, unlike Amazon's other services.
        settings.percent_encoding_mode = signing::PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = signing::UriPathNormalizationMode::Disabled;
        let region = self.location.region();
        let parameters = aws_sigv4::sign::v4::SigningParams::builder().identity(&identity).region(&region).name("s3");
        let parameters = parameters.time(SystemTime::now()).settings(settings).build()?.into();

        let mut headers = self.location.headers();
        // As in FoundationDB, `host` has no port.
        headers.insert("host".into(), self.location.host.clone());
        if method == Method::PUT && path != self.bucket_path() {
            // A bucket with Object Lock refuses a file without it.
            headers.insert("content-md5".into(), openssl::base64::encode_block(&hash(MessageDigest::md5(), &body)?));
            headers.extend(self.encryption_type.clone().map(|kind| ("x-amz-server-side-encryption".into(), kind)));
        }
        let headers = headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let signable = SignableRequest::new(method.as_str(), path, headers.clone(), SignableBody::Bytes(&body))?;
        let (signature, _) = signing::sign(signable, &parameters)?.into_parts();
        let request = hyper::Request::builder().method(method).uri(path).header("content-length", body.len());
        let request =
            headers.chain(signature.headers()).fold(request, |request, (name, value)| request.header(name, value));
        Ok(request.body(body)?)
    }

    /// Only the S3 error code is quoted: the rest of the body can hold the access key, and differs each time.
    fn refusal(&self, status: StatusCode, body: &[u8]) -> Problem {
        // A proxy may answer with no XML at all, and then only the HTTP status is quoted.
        let ErrorDocument { code } = quick_xml::de::from_reader(body).unwrap_or_default();
        let words = format!("{} {code:.64}", status.as_u16());
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            return self.connector.unreachable(format!("it answers {}", words.trim()));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fdb::backup::Account;
    use crate::protocol::backup::Source;

    #[test]
    fn a_refusal_quotes_only_the_code_and_blames_the_keys_for_a_bad_token() {
        let keys = Source::secret("db", "keys", "token").of(Some(Keys::default()));
        let location = Location { host: "s3".into(), ..Location::default() };
        let client = Client::new(location, Options::default(), keys, None, &Bundle::default()).unwrap();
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

    #[tokio::test]
    async fn a_busy_store_is_tried_again_and_every_call_has_foundationdbs_headers() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let account = Account::parse(&listener.local_addr().unwrap().to_string()).unwrap();
        let parameters =
            ["sc=0", "header=x-team:a", "header=X-Team:b"].map(|text| Location::parse_parameter(text).unwrap());
        let location = Location::new(&account, "bucket", "db", parameters.into());
        let options = Options::new("7.3.79".parse().unwrap(), &["--knob_blobstore_encryption_type=aws:kms".into()]);
        let keys = Source::default().of(Some(Keys::default()));
        let client = Client::new(location, Options { proxy: None, ..options }, keys, None, &Bundle::default()).unwrap();
        let seen = std::sync::Mutex::new(Vec::new());
        let store = async {
            for status in [StatusCode::SERVICE_UNAVAILABLE, StatusCode::OK, StatusCode::NOT_FOUND] {
                http::answer(listener.accept().await.unwrap().0, |request| {
                    let header = |name| request.headers().get(name).map_or("-", |value| value.to_str().unwrap());
                    seen.lock()
                        .unwrap()
                        .push(["x-team", "content-md5", "x-amz-server-side-encryption"].map(header).join(" "));
                    async move { http::response(status, "") }
                })
                .await;
            }
        };
        let calls = async { (client.write_note("note", &1).await, client.has_backup().await) };
        assert_eq!(tokio::join!(store, calls).1, (Ok(()), Ok(false)));
        let write = "b,a xMpCOKC5I4INzFCab3WEmw== aws:kms";
        assert_eq!(seen.into_inner().unwrap(), [write, write, "b,a - -"]);
    }
}
