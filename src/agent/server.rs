//! The agent's two ports: mutual TLS for the operator, and plain HTTP for the kubelet's readiness probe.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use serde::de::DeserializeOwned;
use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::supervisor::{Event, Handle};
use crate::http::{self, Method, Request, Response, StatusCode};
use crate::problem::Problem;
use crate::protocol::{COMMAND_PATH, REPORT_PATH, WATCH_SECONDS, Watch};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn bind(ip: IpAddr, port: u16) -> Result<TcpListener, Problem> {
    TcpListener::bind((ip, port)).await.map_err(|error| super::failed(&format!("port {port} cannot be opened"), &error))
}

pub async fn serve_operator(listener: TcpListener, handle: Handle) {
    serve_pinned(listener, handle.server_config.clone(), move |request| route(request, handle.clone())).await;
}

/// Nobody is admitted while there is no `config`.
pub async fn serve_pinned<F: Future<Output = Response> + Send + 'static>(
    listener: TcpListener,
    config: watch::Receiver<Option<Arc<ServerConfig>>>,
    route: impl Fn(Request) -> F + Clone + Send + Sync + 'static,
) {
    http::accept_forever(listener, |stream| {
        let (mut admitted, route) = (config.clone(), route.clone());
        let config = admitted.borrow_and_update().clone();
        async move {
            let Some(config) = config else { return };
            match timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(config).accept(stream)).await {
                // Hang up when the admitted keys change, so that the client must pass a new handshake.
                Ok(Ok(stream)) => http::answer_until(stream, route, async { drop(admitted.changed().await) }).await,
                Ok(Err(error)) => tracing::debug!(%error, "refused a connection"),
                Err(_) => tracing::debug!("a connection did not shake hands in time"),
            }
        }
    })
    .await;
}

pub async fn serve_readiness(listener: TcpListener, is_ready: impl Fn() -> bool) {
    http::accept_forever(listener, |stream| {
        let status = if is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        http::answer(stream, move |_| async move { http::response(status, "") })
    })
    .await;
}

async fn route(request: Request, mut handle: Handle) -> Response {
    let handled = match (request.method(), request.uri().path()) {
        (&Method::POST, REPORT_PATH) => wait_for_news(request, &mut handle).await,
        (&Method::POST, COMMAND_PATH) => obey(request, &handle).await,
        _ => Err((StatusCode::NOT_FOUND, "this agent has no such call".into())),
    };
    match handled {
        Ok(()) => {
            let mut report = handle.report.borrow().clone();
            report.figures = report.database.as_ref().and_then(|_| handle.figures.borrow().clone());
            http::response(StatusCode::OK, serde_json::to_vec(&report).unwrap_or_default())
        }
        Err((status, why)) => http::response(status, why),
    }
}

pub type Refusal = (StatusCode, String);

pub async fn parse<T: DeserializeOwned>(request: Request) -> Result<T, Refusal> {
    let bytes =
        http::read_body(request.into_body()).await.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
    // serde's own message can quote the body, which can hold a key.
    serde_json::from_slice(&bytes).map_err(|_| (StatusCode::BAD_REQUEST, "this agent cannot parse the request".into()))
}

async fn wait_for_news(request: Request, handle: &mut Handle) -> Result<(), Refusal> {
    let Watch { seen, poll_database, changed_at } = parse(request).await?;
    let _ = handle.events.send(Event::Watched { poll_database, changed_at }).await;
    let news = handle.report.wait_for(|report| seen != Some((report.boot.clone(), report.revision)));
    let _ = timeout(Duration::from_secs(WATCH_SECONDS), news).await;
    Ok(())
}

async fn obey(request: Request, handle: &Handle) -> Result<(), Refusal> {
    let (answer, answered) = oneshot::channel();
    let _ = handle.events.send(Event::Command(Box::new(parse(request).await?), answer)).await;
    let outcome = answered.await.unwrap_or_else(|_| Err("the agent is shutting down".into()));
    outcome.map_err(|why| (StatusCode::CONFLICT, why))
}
