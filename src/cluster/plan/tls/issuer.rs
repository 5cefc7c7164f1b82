//! The operator as the issuer, with a CA for this cluster alone.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use kube::api::ObjectMeta;

use super::source::Source;
use super::{Pass, holders};
use crate::cluster::action::{Change, Issuance, Write};
use crate::cluster::desired::SERVER;
use crate::cluster::names::{ISSUED_FOR_ANNOTATION, Names, ROTATE_ANNOTATION, annotation};
use crate::cluster::plan::WaitReason;
use crate::cluster::plan::pass::after;
use crate::cluster::record::{KnownCa, TlsSource};
use crate::cluster::resources;
use crate::cluster::snapshot::text_entries;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::bundle_from;
use crate::tls::issue::Request;
use crate::tls::{self, Accepted, Bundle, Files, Roots};

const CA_LIFETIME: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);

/// What has been issued and needs no renewal, by holder.
pub fn plan(pass: &mut Pass, extra_roots: &Roots) -> BTreeMap<String, Accepted> {
    let mut issued = BTreeMap::new();
    let Some(ca) = authority(pass) else { return issued };
    for (holder, request) in holders(pass) {
        let name = pass.names.issued(&holder);
        let purpose =
            tls::digest(serde_json::json!([request, ca.certificate, pass.record.tls.leaf_rotations]).to_string());
        // Judged without the peer rules: a new certificate would fail them just as this one does.
        let sound = stored(pass, &name, &purpose).and_then(|bundle| tls::judge(bundle.files(), "", pass.now).accepted);
        let renews_at = sound.map(|sound| match pass.desired.tls.renew_before {
            Some(before) => after(sound.leaf.not_after, -before),
            None => sound.leaf.time_at_fraction(2, 3),
        });
        if renews_at.is_none_or(|time| pass.has_come(time)) {
            issue(pass, pass.stamp.owned(&name), purpose, request, Some(ca.clone()));
        } else if let Some(accepted) = Source::usual(&name).load(pass, extra_roots) {
            issued.insert(holder, accepted);
        }
    }
    issued
}

/// Keys of applications that have left the list, or from before another source took over. The CA stays.
pub fn delete_unwanted(pass: &mut Pass) {
    let source = &pass.record.tls.source;
    for ((_, name), secret) in &pass.snapshot.secrets {
        let is_issued =
            annotation(&secret.metadata, ISSUED_FOR_ANNOTATION).is_some() && pass.names.owns(&secret.metadata);
        let mut holders = pass.desired.tls.clients.iter().map(|client| client.holder.as_str()).chain([SERVER]);
        let mut is_used = || match source {
            TlsSource::Operator => holders.any(|holder| pass.names.issued(holder) == *name),
            TlsSource::Secret { secret_ref, .. } => secret_ref.name == *name,
            _ => false,
        };
        if is_issued && *name != pass.names.ca() && !is_used() {
            pass.write(Step::IssueCertificates, Write::delete(secret));
        }
    }
}

fn stored(pass: &Pass, name: &str, purpose: &str) -> Option<Bundle> {
    let secret = pass
        .snapshot
        .secret(name)
        .filter(|secret| annotation(&secret.metadata, ISSUED_FOR_ANNOTATION) == Some(purpose))?;
    Some(bundle_from(&text_entries(secret)).unwrap_or_default())
}

/// What the Secret of the CA is to the record.
enum Found {
    Missing,
    /// With what it was issued for.
    InUse(String),
    /// A rotation is to replace it.
    Retired,
    /// It answers this many rotations, so the record is the older of the two.
    Later(u64),
    Foreign,
}

fn find_authority(pass: &Pass) -> Found {
    let (record, tls) = (pass.record, &pass.record.tls);
    let Some(secret) = pass.snapshot.secret(&pass.names.ca()) else { return Found::Missing };
    let purpose = annotation(&secret.metadata, ISSUED_FOR_ANNOTATION).filter(|_| pass.names.owns(&secret.metadata));
    let Some(purpose) = purpose else { return Found::Foreign };
    let (id, rotation) = purpose.split_once('/').unwrap_or_default();
    let known = tls.ca.as_ref().filter(|known| known.issued_for == purpose);
    match rotation.parse::<u64>() {
        Ok(rotation) if id == record.cluster_id && rotation > tls.ca_rotations => Found::Later(rotation),
        Ok(rotation) if id == record.cluster_id && rotation == tls.ca_rotations => Found::InUse(purpose.into()),
        _ if known.is_some_and(|known| known.rotation == tls.ca_rotations) => Found::InUse(purpose.into()),
        _ if known.is_some() || record.has_id(id) => Found::Retired,
        // An earlier database of this name left it, and it is used as it is.
        _ if !record.has_started() => Found::InUse(purpose.into()),
        _ => Found::Foreign,
    }
}

/// While nothing runs, the namespace may be in the middle of a restore.
fn may_replace_missing(pass: &mut Pass) -> bool {
    let (name, tls) = (pass.names.ca(), &pass.record.tls);
    let was_in_use =
        pass.record.has_started() && tls.ca.as_ref().is_some_and(|known| known.rotation == tls.ca_rotations);
    if was_in_use && !pass.members.iter().any(|member| member.works()) {
        let Names { namespace, cluster } = pass.names;
        let problem = Problem::new(Step::IssueCertificates, Reason::SecretMissing, "the cluster's CA does not exist");
        pass.problem(pass.at(problem, "Secret", &name).help(format!(
            "Restore it. For a new CA instead: kubectl annotate -n {namespace} fdb {cluster} {ROTATE_ANNOTATION}=ca"
        )));
        return false;
    }
    if pass.active.is_some() {
        let problem =
            Problem::new(Step::IssueCertificates, Reason::Recreated, "it does not exist, so a new CA is made");
        pass.problem(
            pass.at(problem, "Secret", &name).help("The cluster moves to it in steps, as in any change of CA."),
        );
    }
    true
}

fn issue_authority(pass: &mut Pass) -> Option<Bundle> {
    let purpose = format!("{}/{}", pass.record.cluster_id, pass.record.tls.ca_rotations);
    let request = Request::ca(&format!("{}.{} CA", pass.names.cluster, pass.names.namespace), CA_LIFETIME);
    issue(pass, pass.stamp.kept(&pass.names.ca()), purpose, request, None);
    None
}

fn authority(pass: &mut Pass) -> Option<Bundle> {
    let name = pass.names.ca();
    let issued_for = match find_authority(pass) {
        Found::InUse(purpose) => purpose,
        Found::Missing => return may_replace_missing(pass).then(|| issue_authority(pass))?,
        Found::Retired => return issue_authority(pass),
        Found::Later(rotation) => {
            pass.next.tls.ca_rotations = rotation;
            pass.wait(Step::WriteRecord, WaitReason::Preparing, "bringing the record up to date");
            return None;
        }
        Found::Foreign => {
            let problem = Problem::new(Step::IssueCertificates, Reason::ObjectNotOwned, "it is not this database's CA");
            let help =
                "It has not been touched. Restore the right one, or delete it to have the cluster move to a new CA.";
            pass.problem(pass.at(problem, "Secret", &name).help(help));
            return None;
        }
    };
    let current = stored(pass, &name, &issued_for);
    pass.next.tls.ca = Some(KnownCa { issued_for, rotation: pass.record.tls.ca_rotations });
    if current.as_ref()?.leaf().is_some_and(|root| pass.has_come(root.time_at_fraction(2, 3))) {
        return issue_authority(pass);
    }
    // A damaged CA is reported, not replaced: someone may have a copy, and every application trusts it.
    let ca = current?;
    let verdict = tls::judge(Files { client_only: true, ..ca.files() }, "", pass.now);
    for finding in verdict.findings.iter().filter(|finding| finding.reason != Reason::CertificateExpiring) {
        let problem = Source::usual(&name).locate(pass, finding);
        pass.problem(problem.help("Restore the Secret, or delete it to have the cluster move to a new CA."));
    }
    verdict.accepted.map(|accepted| accepted.bundle)
}

fn issue(pass: &mut Pass, mut metadata: ObjectMeta, purpose: String, request: Request, issuer: Option<Bundle>) {
    let name = metadata.name.clone().unwrap_or_default();
    metadata.annotations = Some([(ISSUED_FOR_ANNOTATION.into(), purpose)].into());
    if let Some(secret) =
        pass.over(Step::IssueCertificates, pass.snapshot.secret(&name), resources::secret(metadata, [].into()))
    {
        pass.act(Step::IssueCertificates, Change::Issue(Issuance { secret, request, issuer, access: None }.into()));
        let reason = if pass.active.is_some() { WaitReason::RotatingTls } else { WaitReason::WaitingForCertificates };
        pass.wait(Step::IssueCertificates, reason, format!("issuing {name}"));
    }
}
