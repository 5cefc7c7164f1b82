//! Takes certificates from their source to Secret `<cluster>-tls-active`, which has the files that the servers use.

mod cert_manager;
pub mod client_roots;
pub mod clients;
pub mod hand_wired;
mod issuer;
pub mod mounts;
mod requests;
pub mod rewiring;
mod rotate;
pub mod rules;
mod source;
mod unrevoked;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::api::status::{ClientStatus, RefusedStatus, TlsStatus};
use crate::api::support;
use crate::cluster::desired::{ClientSpec, SERVER};
use crate::cluster::member::Member;
use crate::cluster::plan::{Facts, Output};
use crate::cluster::record::{Record, TlsSource};
use crate::fdb::admin_pool::Target;
use crate::protocol::{Listeners, RootChange, ServedTls};
use crate::tls::issue::Request;
use crate::tls::rotation::Phase;
use crate::tls::{Accepted, Bundle, Roots};

#[derive(Default)]
pub struct TlsState {
    /// Whether processes have what they need of TLS, as far as the operator can tell.
    pub can_start: bool,
    /// The source, the peer rules and the operator's own files all pass, so a new database may be built on them.
    pub is_sound: bool,
    /// New peer rules are about to be recorded.
    pub changes_peer_rules: bool,
    /// `<cluster>-tls-active` without the clients' roots, if it works.
    pub active: Option<Accepted>,
    client_roots: Roots,
    /// Every running process has loaded `active`, and no agent could start one on older files.
    pub is_loaded: bool,
    /// The same, but for the pods whose agents do not answer.
    is_loaded_in_sight: bool,
    /// The latest certificate issued to each application, by holder.
    pub issued: BTreeMap<String, Accepted>,
    pub root_change: Option<RootChange>,
    /// The roots of this cluster's servers and applications, present and next, without those that it merely trusts.
    pub own_roots: Roots,
    admin: Option<Bundle>,
    served: Option<ServedTls>,
    rotation: Option<Phase>,
}

impl TlsState {
    /// The identity, with the roots that it needs to trust the servers and that they need to admit it.
    fn as_admitted(&self, identity: &Bundle) -> Option<Bundle> {
        let issuer = identity.leaf().map(|leaf| leaf.issuer);
        let own = self.client_roots.0.iter().filter(|root| Some(&root.subject) == issuer.as_ref());
        let ca = own.fold(self.active.as_ref()?.bundle.ca.clone(), |ca, root| ca + &root.pem);
        Some(Bundle { ca, ..identity.clone() })
    }

    pub fn is_changing(&self) -> bool {
        self.rotation.is_some()
    }

    /// How `fdb-admin` reaches the database. `None` while there is no connection string or TLS file to use.
    pub fn admin_target(&self, facts: &Facts, record: &Record) -> Option<Target> {
        let tls = if record.tls.in_use() { Some(self.admin.clone()?) } else { None };
        let connection_string = facts.snapshot.admin_connection_string(record)?;
        Some(Target { version: record.running_version, connection_string, tls })
    }
}

pub fn plan(facts: &Facts, out: &mut Output) -> TlsState {
    let tls = &facts.record.tls;
    requests::record_rotation(facts, out);
    name_unused_settings(facts, out);
    let mut state = TlsState { can_start: !tls.in_use(), is_sound: !tls.in_use(), ..TlsState::default() };
    if tls.is_hand_wired() {
        state.is_sound = mounts::validate(facts, out);
        mounts::hasten(facts, out);
        hand_wired::plan(facts, out, &mut state);
        if rewiring::is_under_way(facts) {
            rewiring::leave(facts, out, &state);
        }
    } else if tls.is_managed() {
        let extra_roots = source::extra_roots(facts, out);
        let mut issued = match (&tls.source, &extra_roots) {
            (TlsSource::Operator, Some(roots)) => issuer::plan(facts, out, roots),
            (TlsSource::CertManager { issuer_ref }, Some(roots)) => cert_manager::plan(facts, out, issuer_ref, roots),
            (TlsSource::Secret { secret_ref, password_ref }, Some(roots)) => {
                [(SERVER.into(), source::load_users_secret(facts, out, secret_ref, password_ref.as_ref(), roots))]
                    .into()
            }
            _ => BTreeMap::new(),
        };
        // A holder whose files have failed validation has `None`.
        let all_pass = issued.values().all(Option::is_some);
        let target = rewiring::target(facts, out, issued.remove(SERVER).flatten());
        state.issued = issued.into_iter().filter_map(|(holder, files)| Some((holder, files?))).collect();
        rotate::plan(facts, out, target.as_ref(), &mut state);
        let files = state.active.iter().chain(&target).chain(state.issued.values());
        state.own_roots = Roots(files.map(|files| files.root.clone()).collect()).union(&state.client_roots);
        state.is_sound = all_pass && target.is_some() && state.can_start;
        rules::adopt_for_managed(facts, out, target.as_ref(), &mut state);
        rewiring::finish(facts, out, &state, target.is_some());
        if rewiring::is_under_way(facts) {
            mounts::validate(facts, out);
            out.problems(hand_wired::identity(facts.snapshot, facts.desired).err().flatten());
        }
    }
    client_roots::forget_unused(facts, out);
    unrevoked::warn(facts, out, &state);
    issuer::delete_unwanted(facts, out);
    cert_manager::delete_unwanted(facts, out);
    state
}

/// Everyone who is issued a certificate, with what it should say.
fn holders(facts: &Facts) -> Vec<(String, Request)> {
    let (tls, names) = (&facts.desired.tls, facts.names);
    let request = |common_name: &str| Request {
        subject: tls.subject(),
        key: tls.key,
        ..Request::leaf(common_name, tls.lifetime)
    };
    let [server_name, client_name] = rules::own_names(names, facts.record);
    let server = Request {
        dns_names: vec![server_name],
        ..request(tls.profile.common_name.as_ref().unwrap_or(&names.with(SERVER)))
    };
    let client = |client: &ClientSpec| {
        let dns_names = vec![client_name.clone()];
        (client.holder.clone(), Request { dns_names, client_only: true, ..request(&client.common_name) })
    };
    std::iter::once((SERVER.into(), server)).chain(tls.clients.iter().map(client)).collect()
}

fn name_unused_settings(facts: &Facts, out: &mut Output) {
    let (tls, Some(spec)) = (&facts.record.tls, &facts.desired.spec.tls) else { return };
    if rewiring::holds_roll(facts) {
        return;
    }
    if tls.in_use() && !tls.source.can_issue() && spec.certificate.is_some() {
        let cause = "it is ignored, as this cluster's certificates are not issued for it";
        out.problem(support::ignored("tls.certificate", cause));
    }
    if tls.is_hand_wired() && spec.ca_bundle_ref.is_some() {
        out.problem(support::ignored("tls.caBundleRef", "it is ignored, as hand-wired pods read FDB_TLS_CA_FILE"));
    }
}

/// The members whose processes may not have loaded `digest`.
fn lagging(facts: &Facts, digest: impl Fn(&Member) -> Option<String>) -> Vec<String> {
    let lags = |member: &&Member| match member.report() {
        None => member.is_out_of_sight(),
        Some(report) => {
            let loaded = report.running().filter_map(|running| running.tls.as_ref());
            report.start.is_some()
                && report.tls.iter().chain(loaded).any(|files| Some(&files.digest) != digest(member).as_ref())
        }
    };
    facts.members.iter().filter(lags).map(|member| member.id.clone()).collect()
}

pub fn status(facts: &Facts, state: &TlsState, clients: Vec<ClientStatus>, refused: Vec<RefusedStatus>) -> TlsStatus {
    let tls = &facts.record.tls;
    let mode = match tls.transport.listeners {
        Listeners::Tls => "Mutual",
        Listeners::Plain => "Off",
        Listeners::Both => "Both",
    };
    let held = facts.reports().filter_map(|report| report.tls.as_ref()).chain(&state.served);
    let keys = BTreeSet::from_iter(held.filter(|_| !tls.source.can_issue()).map(|files| files.key_fingerprint.clone()));
    let last_step = match tls.is_hand_wired() {
        true => facts.reports().filter_map(|report| report.hand_wired.as_ref()?.grace_from).max(),
        false => facts.active.as_ref().and_then(|active| active.grace_from),
    };
    TlsStatus {
        mode: mode.into(),
        source: tls.in_use().then(|| <&str>::from(&tls.source).into()),
        serial: state.served.as_ref().map(|served| served.serial.clone()),
        expires: state.served.as_ref().map(|served| Time(served.expires)),
        rotation: state.rotation.map(|phase| phase.to_string()),
        last_step_time: state
            .rotation
            .and(last_step)
            .and_then(|time| Timestamp::from_second(time.as_second()).ok())
            .map(Time),
        refused: (!refused.is_empty()).then_some(refused),
        clients: (!clients.is_empty()).then_some(clients),
        pod_client: facts.snapshot.operator.key.as_ref().map(|_| facts.snapshot.operator.kind.to_string()),
        key_fingerprints: (!keys.is_empty()).then(|| Vec::from_iter(keys)),
    }
}
