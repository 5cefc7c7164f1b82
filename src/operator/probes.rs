//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::net::TcpListener;

use crate::backup::tracking::Jobs;
use crate::cluster;
use crate::exposition::Exposition;
use crate::http::{self, Request, Response, StatusCode};

/// Bad TLS files do not make the operator unready: it must keep running to report them.
pub async fn serve(listener: TcpListener, is_ready: Arc<AtomicBool>, metrics: Arc<Metrics>) {
    http::accept_forever(listener, |stream| {
        let (is_ready, metrics) = (is_ready.clone(), metrics.clone());
        http::answer(stream, move |request| {
            std::future::ready(route(&request, is_ready.load(Ordering::Relaxed), &metrics))
        })
    })
    .await;
}

fn route(request: &Request, is_ready: bool, metrics: &Metrics) -> Response {
    match request.uri().path() {
        "/readyz" if !is_ready => http::response(StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
        "/healthz" | "/readyz" => http::response(StatusCode::OK, "ok\n"),
        "/metrics" => {
            let mut response = http::response(StatusCode::OK, metrics.render());
            let format =
                hyper::header::HeaderValue::from_static("application/openmetrics-text; version=1.0.0; charset=utf-8");
            response.headers_mut().insert(hyper::header::CONTENT_TYPE, format);
            response
        }
        _ => http::response(StatusCode::NOT_FOUND, "not found\n"),
    }
}

#[derive(Default)]
pub struct Metrics {
    pub clusters: Arc<cluster::metrics::Metrics>,
    pub jobs: Arc<Jobs>,
    pub is_leader: AtomicBool,
}

impl Metrics {
    fn render(&self) -> String {
        let (mut exposition, is_leader) = (Exposition::default(), self.is_leader.load(Ordering::Relaxed));
        let version = [("version", env!("CARGO_PKG_VERSION"))];
        exposition.unlabelled().with(&version).gauge("fdb_operator_leader", "1 on the replica that acts", is_leader);
        self.clusters.expose(&mut exposition);
        self.jobs.metrics.expose(&mut exposition);
        exposition.render()
    }
}
