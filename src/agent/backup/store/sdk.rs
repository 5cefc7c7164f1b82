//! With `sdk_auth`, FoundationDB gets its keys from the AWS SDK's default chain. This looks in the same places.

use std::time::Duration;

use bytes::Bytes;
use reqsign_aws_core::{Credential, DefaultCredentialProvider};
use reqsign_core::{Context, Error, HttpSend, OsEnv, ProvideCredential, SigningCredential};
use tokio::sync::Mutex;

use super::{Connector, Options, public_roots_file};
use crate::fdb::backup::{Keys, Location};
use crate::protocol::backup::Source;
use crate::tls::{Bundle, Hidden};

pub const HELP: &str =
    "Give the pods a role, as by podTemplateSpec's serviceAccountName, or replace sdk_auth with credentialsSecretRef.";
const TIMEOUT: Duration = Duration::from_secs(10);

pub async fn keys() -> Result<Keys, String> {
    static LAST: Mutex<Option<Credential>> = Mutex::const_new(None);
    let mut last = LAST.lock().await;
    // Keys that never expire come from a variable or a file, which is cheap to read again and may have changed.
    let found = match last.take().filter(|last| last.expires_in.is_some() && last.is_valid()) {
        Some(last) => last,
        None => look_up().await?,
    };
    let Credential { access_key_id, secret_access_key, session_token, .. } = last.insert(found).clone();
    Ok(Keys { access_key: Hidden(access_key_id), secret: Hidden(secret_access_key), token: session_token.map(Hidden) })
}

async fn look_up() -> Result<Credential, String> {
    let context = Context::new()
        .with_env(OsEnv)
        .with_file_read(reqsign_file_read_tokio::TokioFileRead)
        .with_command_execute(reqsign_command_execute_tokio::TokioCommandExecute)
        .with_crypto(reqsign_crypto_rustcrypto::RustCryptoProvider)
        .with_http_send(Direct);
    match tokio::time::timeout(TIMEOUT, DefaultCredentialProvider::new().provide_credential(&context)).await {
        Ok(Ok(Some(found))) => Ok(found),
        Ok(Err(error)) => Err(format!("sdk_auth cannot get credentials: {error}")),
        Ok(Ok(None)) | Err(_) => Err("sdk_auth finds no credentials in this pod".into()),
    }
}

/// Calls a service of credentials with the image's public roots, no client certificate and, like the SDK, no proxy.
#[derive(Debug)]
struct Direct;

impl HttpSend for Direct {
    async fn http_send(&self, request: hyper::Request<Bytes>) -> Result<hyper::Response<Bytes>, Error> {
        send(request).await.map_err(|error| Error::unexpected(error.to_string()))
    }
}

async fn send(mut request: hyper::Request<Bytes>) -> Result<hyper::Response<Bytes>, crate::http::Error> {
    let url = request.uri().clone();
    let (authority, uses_tls) = (url.authority().ok_or("its URL has no host")?, url.scheme_str() != Some("http"));
    request.headers_mut().insert("host", authority.as_str().parse()?);
    *request.uri_mut() = url.path_and_query().map_or("/", |path| path.as_str()).parse()?;
    let roots = match uses_tls {
        true => Some(std::fs::read_to_string(public_roots_file().ok_or("the image has no public roots")?)?),
        false => None,
    };
    let port = authority.port_u16().unwrap_or(if uses_tls { 443 } else { 80 });
    let location = Location { host: authority.host().into(), port, ..Location::default() };
    let roots = roots.map(|roots| Source::default().of(roots));
    let connector = Connector::new(location, Options::direct(None), roots.as_ref(), &Bundle::default());
    Ok(connector.map_err(|problem| problem.cause)?.exchange(request).await.map_err(|problem| problem.cause)?)
}
