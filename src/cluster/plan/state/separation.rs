//! Makes a copied cluster a database of its own. It gets a new cluster ID and forgets the original's backups, as its
//! volumes may be from an earlier time, and a backup must not hold two histories.

use crate::cluster::member::{Member, list};
use crate::cluster::names::{CLUSTER_ID_LABEL, Names, label};
use crate::cluster::plan::tls::rules::own_rules;
use crate::cluster::plan::{Facts, Gate, Intent, Output};
use crate::cluster::record::{KnownCa, Record, Separation};
use crate::cluster::resources::{claim, volume};
use crate::fdb::admin::Request;
use crate::problem::Step;
use crate::reconcile::WaitReason;

const STEP: Step = Step::SeparateCopy;

/// A backup tool may restore a retained volume as it is, on the very same disk.
fn check_has_own_disks(facts: &Facts) -> Result<(), String> {
    let asked_for = |member: &Member| facts.snapshot.volumes.as_ref().ok()?.get(claim::volume_name(member.claim?)?);
    for own in facts.members.iter().filter_map(asked_for) {
        let mut others = facts.snapshot.all_volumes().filter(|other| other.metadata.name != own.metadata.name);
        if let Some(twin) = others.find(|other| volume::have_one_disk(own, other)) {
            let [own, twin] = [own, twin].map(|one| one.metadata.name.as_deref().unwrap_or_default());
            return Err(format!("volume {own} is no snapshot, but the very disk of volume {twin}"));
        }
    }
    Ok(())
}

/// The separated copy's record. Coordinators keep their state under the connection string's ID, so only hosts change.
pub fn begin(facts: &Facts, original_lives: bool) -> Result<Record, String> {
    if facts.record.site.as_ref().is_some_and(|site| site.others.as_ref().is_none_or(|others| !others.is_empty())) {
        return Err("it is one site of a database, and holds only a part of that".into());
    }
    if original_lives {
        check_has_own_disks(facts)?;
    }
    let mut record = facts.record.clone();
    let cluster = record.home.as_ref().map_or(&facts.names.cluster, |home| &home.name).clone();
    let namespace = record.home.as_ref().map_or(&facts.names.namespace, |home| &home.namespace).clone();
    let earlier = Names { namespace, cluster };
    if record.tls.transport.peer_rules == own_rules(&earlier, &record) {
        record.tls.transport.peer_rules = own_rules(facts.names, &record);
    }
    for one in record.connection_string.iter_mut().flat_map(|string| &mut string.coordinators) {
        let pod = match one.ip() {
            Some(ip) => facts.record.addresses.get(&ip).map(String::as_str),
            None => one.host.split('.').next(),
        };
        let place = pod.and_then(|pod| earlier.member_of_pod(pod));
        let member = facts.members.iter().find(|member| Some((member.class, member.index)) == place);
        let member = member.filter(|_| facts.desired.routing.seed.is_none());
        one.host = member.ok_or_else(|| format!("coordinator {one} may be another resource's"))?.host.clone();
    }
    record.members.iter_mut().for_each(|member| member.service_ip = None);
    record.addresses.clear();
    record.proposed_addresses.clear();
    record.earlier_coordinators.clear();
    record.client_secrets.clear();
    record.home.clone_from(&facts.snapshot.here);
    let from = std::mem::replace(&mut record.cluster_id, facts.snapshot.nonce.to_lowercase());
    let rotation = record.tls.ca_rotations;
    record.tls.ca.get_or_insert_with(|| KnownCa { issued_for: facts.record.ca_purpose(), rotation });
    record.tls.ca_rotations = rotation.saturating_add(original_lives.into());
    // The original's CA is another cluster's now, which the copy may choose to trust.
    record.tls.own_ca_keys.retain(|_| !original_lives);
    record.separation = Some(Separation { from, has_backups: true });
    Ok(record)
}

/// Drops the original's backups, and ends the separation once every member works under the new cluster ID.
pub fn finish(facts: &Facts, gate: &Gate, out: &mut Output) {
    let Some(separation) = &facts.record.separation else { return };
    let is_ours = |member: &&Member| {
        member.claim.is_none_or(|claim| label(&claim.metadata, CLUSTER_ID_LABEL) == Some(&facts.record.cluster_id))
            && member.works()
    };
    let left = list(facts.members.iter().filter(|member| !is_ours(member)).map(|member| &member.id));
    if separation.has_backups {
        if let Ok(permit) = gate.permit(Intent::ForgetBackups) {
            let done = facts.record_edit(|record| record.separation.iter_mut().for_each(|one| one.has_backups = false));
            out.ask(STEP, permit, Request::ForgetBackups, Some(done));
        }
        out.wait(STEP, WaitReason::WaitingForDatabase, "dropping the original's backups from the copy");
    } else if left.is_empty() && facts.released.is_empty() {
        out.edit_record(|record| record.separation = None);
    }
}
