//! What every step may know. It is worked out once from the snapshot, and no step can change it.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::api::ObjectMeta;

use super::restart::Restart;
use super::{Clocks, LastTemplate, dns, failures, outage, pods, record, restart};
use crate::cluster::desired::Desired;
use crate::cluster::member::Member;
use crate::cluster::names::Names;
use crate::cluster::record::{Phase, Record};
use crate::cluster::resources::MetaBuilder;
use crate::cluster::snapshot::Snapshot;
use crate::fdb::{DatabaseStatus, RedundancyMode};
use crate::problem::{Problem, Step};
use crate::protocol::{Access, ActiveTls, Generations, MemberOrders, Orders, Report};
use crate::reconcile::Write;

pub struct Facts<'a> {
    pub snapshot: &'a Snapshot,
    pub desired: &'a Desired,
    pub names: &'a Names,
    pub now: Timestamp,
    /// The record as it is stored, without this reconcile's edits.
    pub record: &'a Record,
    pub meta: MetaBuilder,
    /// The members in start order, without those in `released`.
    pub members: &'a [Member<'a>],
    /// The members whose removal the database has confirmed, and whose objects may still exist.
    pub released: &'a [Member<'a>],
    /// The members whose pods are from before the last edit.
    outdated: BTreeSet<&'a str>,
    /// The last pod templates that worked. `None` if they are the spec's, or there are none to go back to.
    pub last_template: Option<LastTemplate>,
    /// Set, to an explanation, while the database is down because its pods are in too few zones.
    pub zone_shortfall: Option<String>,
    pub dns_fault: Option<Problem>,
    /// The restart that the orders call for, whether or not it is permitted.
    pub restart: Option<Restart<'a>>,
    /// Since when each member has been missing or on a tainted node, by member ID.
    pub all_clocks: BTreeMap<String, Clocks>,
    pub orders: Option<Orders>,
    pub active: Option<ActiveTls>,
    pub access: Option<Access>,
    /// The earliest future time that `has_come` was asked about. The next reconcile is due then.
    deadline: Cell<Option<Timestamp>>,
}

impl<'a> Facts<'a> {
    /// `members` are all of the record's, the released ones included.
    pub fn new(
        snapshot: &'a Snapshot,
        desired: &'a Desired,
        record: &'a Record,
        members: &'a mut [Member<'a>],
    ) -> Self {
        let names = snapshot.names();
        members.sort_by_key(Member::is_released);
        let (members, released) = members.split_at(members.partition_point(|member| !member.is_released()));
        let mut facts = Self {
            snapshot,
            desired,
            names,
            now: snapshot.now,
            record,
            meta: MetaBuilder::new(&snapshot.cluster, &desired.spec, &record.cluster_id),
            members,
            released,
            outdated: BTreeSet::new(),
            last_template: LastTemplate::read(snapshot, desired, record),
            zone_shortfall: None,
            dns_fault: None,
            restart: None,
            all_clocks: BTreeMap::new(),
            orders: snapshot.document(&names.orders()),
            active: snapshot.document(&names.active_tls()),
            access: snapshot.document(&names.agent()),
            deadline: Cell::new(None),
        };
        let outdated = members.iter().filter(|member| pods::is_outdated(snapshot, &pods::builder(&facts, member)));
        facts.outdated = outdated.map(|member| member.id.as_str()).collect();
        facts.drop_older_documents();
        facts.zone_shortfall = outage::zone_shortfall(&facts);
        facts.dns_fault = dns::fault(&facts);
        facts.restart = restart::due(&facts);
        facts.all_clocks = members.iter().map(|member| (member.id.clone(), failures::clocks(&facts, member))).collect();
        facts
    }

    /// Ignores stored orders or TLS files that are older than an agent's, as they were put back from a backup.
    fn drop_older_documents(&mut self) {
        let (orders, tls) = (self.highest_held(|held| held.orders), self.highest_held(|held| held.tls));
        self.orders.take_if(|stored| Some(stored.generation) < orders);
        self.active.take_if(|stored| Some(stored.generation) < tls);
    }

    fn highest_held(&self, generation: fn(&Generations) -> u64) -> Option<u64> {
        self.reports().map(|report| generation(&report.generations)).max()
    }

    pub fn reports(&self) -> impl Iterator<Item = &'a Report> + use<'a> {
        self.members.iter().filter_map(Member::report)
    }

    pub fn orders_of(&self, member: &Member) -> Option<&MemberOrders> {
        self.orders.as_ref()?.members.get(&member.id)
    }

    /// The options that the stored orders give the member.
    pub fn ordered_arguments(&self, member: &Member) -> Option<&[String]> {
        Some(self.orders.as_ref()?.arguments_of(self.orders_of(member)?))
    }

    pub fn has_outdated_pod(&self, member: &Member) -> bool {
        self.outdated.contains(member.id.as_str())
    }

    pub fn clocks(&self, member: &Member) -> Clocks {
        self.all_clocks.get(&member.id).copied().unwrap_or_default()
    }

    pub fn has_been_missing_for(&self, member: &Member, duration: SignedDuration) -> bool {
        self.clocks(member).missing_since.is_some_and(|since| self.has_lasted(since, duration))
    }

    /// Builds a write of the record, for an action's `on_success`. It fails if another write to the record comes first.
    pub fn record_edit(&self, edit: impl FnOnce(&mut Record)) -> Write {
        let mut edited = self.record.clone();
        edit(&mut edited);
        edited.revision = self.record.revision.saturating_add(1);
        record::write(self.snapshot, self.desired, &edited)
    }

    /// The claim's volume, if it is marked as this database's.
    pub fn own_volume_of(&self, claim: &PersistentVolumeClaim) -> Option<&'a PersistentVolume> {
        self.snapshot.volume_of(claim).filter(|volume| self.record.marks(&volume.metadata))
    }

    /// The database configuration that the spec asks for, in the terms of the running version.
    pub fn configuration(&self) -> crate::fdb::Configuration {
        crate::fdb::Configuration { version: self.record.running_version, ..self.desired.configuration.clone() }
    }

    /// Whether `minimumUptimeSecondsForBounce` allows a restart. It never holds up a repair.
    pub fn has_been_up_long_enough(&self) -> bool {
        let Some(least) = self.desired.automation.least_uptime else { return true };
        let is_well = self.live().is_some_and(|live| self.members.iter().all(|member| member.serves(live)));
        let last_start = self.members.iter().filter_map(Member::running_since).max();
        !is_well || last_start.is_none_or(|since| self.has_lasted(since, least))
    }

    /// The status of a database that is available.
    pub fn live(&self) -> Option<&'a DatabaseStatus> {
        self.snapshot.live().filter(|_| self.record.phase == Phase::Configured)
    }

    /// Whether the database is available, and the member serves in it.
    pub fn serves(&self, member: &Member) -> bool {
        self.live().is_some_and(|live| member.serves(live))
    }

    /// The redundancy that was last seen in the database. The spec's may not have been applied yet.
    pub fn last_seen_redundancy(&self) -> Option<RedundancyMode> {
        self.snapshot.cluster.status.database_configuration.as_ref()?.redundancy_mode
    }

    /// The member's zone: from the database, or else its agent, or else the last status. Empty if none has it.
    pub fn zone_of(&self, member: &Member) -> String {
        let listed =
            self.live().filter(|live| member.serves(live)).and_then(|live| live.processes_of(&member.id).next());
        let reported = member.report().map(|report| &report.zone).filter(|zone| !zone.is_empty());
        let earlier = || self.snapshot.cluster.status.member(&member.id)?.fault_domain.as_ref();
        listed.map(|process| &process.zone).or(reported).or_else(earlier).cloned().unwrap_or_default()
    }

    /// The member's data hall. Empty if it has none, or that is unknown.
    pub fn hall_of(&self, member: &Member<'a>) -> &'a str {
        let listed = || Some(self.live()?.processes.iter().find(|process| process.member == member.id)?.hall.as_str());
        let reported = member.report().map(|report| report.hall.as_str()).filter(|hall| !hall.is_empty());
        reported.or_else(listed).unwrap_or_default()
    }

    /// Whether a new member of this member's class has yet to join.
    pub fn awaits_successor(&self, member: &Member) -> bool {
        self.members.iter().any(|other| other.class == member.class && other.stays() && !other.has_joined)
    }

    pub fn wants_other_version(&self) -> bool {
        self.desired.version != self.record.running_version
    }

    pub fn is_coordinator(&self, member: &Member) -> bool {
        let mut coordinators = self.record.connection_string.iter().flat_map(|string| &string.coordinators);
        coordinators.any(|coordinator| self.is_at(member, &coordinator.host))
    }

    /// Whether a coordinator with this host name or address keeps its state on the member's volume.
    pub fn is_at(&self, member: &Member, host: &str) -> bool {
        let owner = || self.record.addresses.get(&host.trim_matches(['[', ']']).parse().ok()?);
        // The official operator names a member by its pod even if it has a Service.
        let by_pod = || self.record.pod_dns_name(self.names, &member.pod_name);
        host == member.host
            || member.has_service && host == by_pod()
            || !self.record.addresses.is_empty() && owner() == Some(&member.pod_name)
    }

    /// Why no pod may be taken down, whatever the database's status says.
    pub fn hidden_danger(&self) -> Option<String> {
        let doomed = self.members.iter().find(|member| member.claim_is_being_deleted());
        let dropped = self.released.iter().find(|member| member.skips_draining() && member.class.holds_data());
        (doomed.map(|member| format!("the claim of {} is being deleted", member.id)))
            .or_else(|| dropped.map(|member| format!("the copies that {} held are still to be restored", member.id)))
    }

    pub fn at(&self, problem: Problem, kind: &str, name: &str) -> Problem {
        problem.object(kind, &self.names.namespace, name)
    }

    pub fn created_at(&self, object: &ObjectMeta) -> Timestamp {
        object.creation_timestamp.as_ref().map_or(self.now, |time| time.0)
    }

    /// Whether `time` has come. If not, there will be a reconcile when it does.
    pub fn has_come(&self, time: Timestamp) -> bool {
        if self.now < time {
            self.deadline.update(|earlier| Some(earlier.map_or(time, |earlier| earlier.min(time))));
        }
        self.now >= time
    }

    /// Since when the stored status has shown this step waiting.
    pub fn waiting_since(&self, step: Step) -> Option<Timestamp> {
        let (mut waits, step) = (self.snapshot.cluster.status.waiting_for.iter().flatten(), step.to_string());
        Some(waits.find(|wait| wait.step == step)?.since.as_ref()?.0)
    }

    pub fn has_lasted(&self, since: Timestamp, duration: SignedDuration) -> bool {
        self.has_come(after(since, duration))
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.deadline.get()
    }

    /// Whether the cluster has never started or is fully stopped, so that no process could be disturbed.
    pub fn is_cold(&self) -> bool {
        !self.record.has_started() || self.desired.is_stopped() && self.snapshot.pods.is_empty()
    }

    /// A generation above any that an agent can hold, even if the stored object was lost or the clock went back.
    pub fn next_generation(&self, stored: Option<u64>, held: fn(&Generations) -> u64) -> u64 {
        let highest = self.highest_held(held).max(stored).unwrap_or(0);
        highest.saturating_add(1).max(self.now.as_millisecond().unsigned_abs())
    }
}

pub fn after(time: Timestamp, duration: SignedDuration) -> Timestamp {
    time.checked_add(duration).unwrap_or(if duration.is_negative() { Timestamp::MIN } else { Timestamp::MAX })
}
