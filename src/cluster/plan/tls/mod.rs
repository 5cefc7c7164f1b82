//! From the source of certificates to `<cluster>-tls-active`.

mod cert_manager;
mod hand_wired;
mod issuer;
pub mod mounts;
mod requests;
mod rotate;
mod rules;
mod source;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::Pass;
use crate::api::status::TlsStatus;
use crate::api::support;
use crate::cluster::desired::{ClientSpec, SERVER};
use crate::cluster::member::Member;
use crate::cluster::record::{Record, TlsSource};
use crate::fdb::admin_pool::Target;
use crate::protocol::{Listeners, RootChange, ServedTls};
use crate::tls::issue::Request;
use crate::tls::rotation::Phase;
use crate::tls::{Accepted, Bundle};

#[derive(Default)]
pub struct TlsState {
    /// Whether processes have what they need of TLS, as far as the operator can tell.
    pub can_start: bool,
    /// `<cluster>-tls-active`, if it works.
    pub active: Option<Accepted>,
    /// Every running process has loaded it.
    pub is_loaded: bool,
    /// The latest certificate issued to each application, by holder.
    pub issued: BTreeMap<String, Accepted>,
    pub root_change: Option<RootChange>,
    admin: Option<Bundle>,
    served: Option<ServedTls>,
    rotation: Option<Phase>,
}

impl TlsState {
    /// How `fdb-admin` reaches the database, unless it lacks the files to.
    pub fn admin_target(&self, record: &Record) -> Option<Target> {
        let tls = if record.tls.in_use() { Some(self.admin.clone()?) } else { None };
        Some(Target { version: record.running_version, connection_string: record.connection_string.clone()?, tls })
    }
}

pub fn plan(pass: &mut Pass) -> TlsState {
    let tls = &pass.record.tls;
    requests::record_rotation(pass);
    name_unused_settings(pass);
    let mut state = TlsState { can_start: !tls.in_use(), ..TlsState::default() };
    if tls.is_hand_wired() {
        mounts::judge(pass);
        mounts::hasten(pass);
        hand_wired::plan(pass, &mut state);
    } else if tls.is_managed() {
        let extra_roots = source::extra_roots(pass);
        let mut issued = match (&tls.source, &extra_roots) {
            (TlsSource::Operator, Some(roots)) => issuer::plan(pass, roots),
            (TlsSource::CertManager { issuer_ref }, Some(roots)) => cert_manager::plan(pass, issuer_ref, roots),
            (TlsSource::Secret { secret_ref, password_ref }, Some(roots)) => {
                source::users(pass, secret_ref, password_ref.as_ref(), roots)
                    .map(|files| (SERVER.into(), files))
                    .into_iter()
                    .collect()
            }
            _ => BTreeMap::new(),
        };
        let target = issued.remove(SERVER);
        state.issued = issued;
        rotate::plan(pass, target.as_ref(), &mut state);
        rules::adopt_for_managed(pass, target.as_ref(), &state);
    }
    issuer::delete_unwanted(pass);
    cert_manager::delete_unwanted(pass);
    pass.plan.tls = Some(status(pass, &state));
    state
}

/// Everyone who is issued a certificate, with what it should say.
fn holders(pass: &Pass) -> Vec<(String, Request)> {
    let (tls, names) = (&pass.desired.tls, pass.names);
    let request = |common_name: &str| Request {
        subject: tls.subject(),
        key: tls.key,
        ..Request::leaf(common_name, tls.lifetime)
    };
    let server = Request {
        dns_names: vec![names.dns_name("*", &pass.record.dns_domain)],
        ..request(tls.profile.common_name.as_ref().unwrap_or(&names.with(SERVER)))
    };
    let client = |client: &ClientSpec| (client.holder.clone(), request(&client.common_name));
    std::iter::once((SERVER.into(), server)).chain(tls.clients.iter().map(client)).collect()
}

fn name_unused_settings(pass: &mut Pass) {
    let (tls, Some(spec)) = (&pass.record.tls, &pass.desired.spec.tls) else { return };
    if tls.in_use() && !tls.source.can_issue() && spec.certificate.is_some() {
        pass.problem(support::ignored(
            "tls.certificate",
            "it is ignored, as this cluster's certificates are not issued for it",
        ));
    }
    if tls.is_hand_wired() && spec.ca_bundle_ref.is_some() {
        pass.problem(support::ignored("tls.caBundleRef", "it is ignored, as hand-wired pods read FDB_TLS_CA_FILE"));
    }
}

/// The members whose processes may not have loaded `digest`.
fn lagging(pass: &Pass, digest: impl Fn(&Member) -> Option<String>) -> Vec<String> {
    let lags = |member: &&Member| match member.report() {
        None => member.is_out_of_sight(),
        Some(report) => {
            let loaded = report.running().filter_map(|running| running.tls.as_ref());
            report.start.is_some()
                && report.tls.iter().chain(loaded).any(|files| Some(&files.digest) != digest(member).as_ref())
        }
    };
    pass.members.iter().filter(lags).map(|member| member.id.clone()).collect()
}

fn status(pass: &Pass, state: &TlsState) -> TlsStatus {
    let tls = &pass.record.tls;
    let mode = match tls.transport.listeners {
        Listeners::Tls => "Mutual",
        Listeners::Plain => "Off",
        Listeners::Both => "Both",
    };
    let held = pass.members.iter().filter_map(|member| member.report()?.tls.as_ref()).chain(&state.served);
    let mut keys: Vec<String> =
        held.filter(|_| !tls.source.can_issue()).map(|files| files.key_fingerprint.clone()).collect();
    keys.sort();
    keys.dedup();
    TlsStatus {
        mode: mode.into(),
        source: tls.in_use().then(|| <&str>::from(&tls.source).into()),
        serial: state.served.as_ref().map(|served| served.serial.clone()),
        expires: state.served.as_ref().map(|served| Time(served.expires)),
        rotation: state.rotation.map(|phase| phase.to_string()),
        clients: None,
        pod_client: pass.snapshot.operator.key.as_ref().map(|_| pass.snapshot.operator.kind.to_string()),
        key_fingerprints: (!keys.is_empty()).then_some(keys),
    }
}
