//! What the steps of one plan share.

use std::collections::BTreeSet;
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};

use super::tls::TlsState;
use super::{LastTemplate, Plan, WaitReason, outage, pods, wants_newer_agent};
use crate::cluster::action::{Action, Change, Write};
use crate::cluster::desired::Desired;
use crate::cluster::member::{self, Member};
use crate::cluster::names::{INPUTS_ANNOTATION, Names, annotation};
use crate::cluster::record::{Phase, Record};
use crate::cluster::resources::{self, Maintained, Stamp, has_metadata, merge_metadata};
use crate::cluster::snapshot::Snapshot;
use crate::fdb::DatabaseStatus;
use crate::fdb::admin::Request;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{Access, ActiveTls, Command, Generations, Orders};

pub struct Pass<'a> {
    pub snapshot: &'a Snapshot,
    pub desired: &'a Desired,
    pub names: &'a Names,
    pub now: Timestamp,
    /// As stored. Steps decide by this one.
    pub record: &'a Record,
    /// As it should become. Steps edit this one, and it is written once.
    pub next: Record,
    pub stamp: Stamp,
    /// In start order, without the released ones.
    pub members: Rc<[Member<'a>]>,
    /// The members that the database has let go, and whose objects may still exist.
    pub released: Rc<[Member<'a>]>,
    /// The members whose pods are from before the last edit.
    outdated: BTreeSet<String>,
    /// Absent while it is the spec's own.
    pub last_template: Option<Rc<LastTemplate>>,
    /// Present while the database is down because its pods are in too few zones.
    pub zone_shortfall: Option<String>,
    pub orders: Option<Rc<Orders>>,
    pub active: Option<ActiveTls>,
    pub access: Option<Access>,
    pub plan: Plan,
}

impl<'a> Pass<'a> {
    pub fn new(snapshot: &'a Snapshot, desired: &'a Desired, record: &'a Record, plan: Plan) -> Self {
        let names = snapshot.names();
        let (released, members): (Vec<_>, Vec<_>) =
            member::members(snapshot, record).into_iter().partition(Member::is_released);
        let mut pass = Self {
            snapshot,
            desired,
            names,
            outdated: BTreeSet::new(),
            last_template: LastTemplate::read(snapshot, desired, record).map(Rc::new),
            zone_shortfall: None,
            now: snapshot.now,
            record,
            next: record.clone(),
            stamp: Stamp::new(&snapshot.cluster, &desired.spec, &record.cluster_id),
            members: members.into(),
            released: released.into(),
            orders: snapshot.document(&names.orders()).map(Rc::new),
            active: snapshot.document(&names.active_tls()),
            access: snapshot.document(&names.agent()),
            plan,
        };
        let is_outdated = |member: &&Member| {
            let made_from = member.pod.map(|pod| annotation(&pod.metadata, INPUTS_ANNOTATION));
            made_from.is_some_and(|made_from| made_from != Some(&pods::builder(&pass, member).inputs_digest()))
                || wants_newer_agent(snapshot, member)
        };
        pass.outdated = pass.members.iter().filter(is_outdated).map(|member| member.id.clone()).collect();
        pass.drop_older_documents();
        pass.zone_shortfall = outage::zone_shortfall(&pass);
        pass
    }

    /// Where an agent holds a later one, what is stored was put back from a backup, and counts as lost.
    fn drop_older_documents(&mut self) {
        let held = |generation: fn(&Generations) -> u64| {
            self.members.iter().filter_map(Member::report).map(|report| generation(&report.generations)).max()
        };
        self.orders.take_if(|orders| Some(orders.generation) < held(|held| held.orders));
        self.active.take_if(|active| Some(active.generation) < held(|held| held.tls));
    }

    pub fn has_outdated_pod(&self, member: &Member) -> bool {
        self.outdated.contains(&member.id)
    }

    /// Since when an available database has gone without it.
    pub fn missing_since(&self, member: &Member) -> Option<Timestamp> {
        self.plan.clocks.as_ref()?.get(&member.id)?.missing_since
    }

    pub fn finish(mut self) -> Plan {
        if self.next != *self.record {
            let write = self.record_write(&self.next);
            self.plan.actions.insert(0, Action { step: Step::WriteRecord, change: Change::Write(write) });
        }
        self.plan
    }

    pub fn record_write(&self, record: &Record) -> Write {
        let stored = self.snapshot.config_maps.get(&self.names.record());
        let mut metadata = stored.map(|stored| stored.metadata.clone()).unwrap_or_default();
        merge_metadata(&mut metadata, &self.stamp.kept(&self.names.record()));
        let record = Record { revision: self.record.revision.saturating_add(1), ..record.clone() };
        Write::put(&resources::config_map(metadata, record.entries()))
    }

    /// For an action's `on_success`. Another write to the record in this pass overtakes it, and the action is repeated.
    pub fn record_edit(&self, edit: impl FnOnce(&mut Record)) -> Write {
        let mut record = self.record.clone();
        edit(&mut record);
        self.record_write(&record)
    }

    /// Asks `fdb-admin`, if there are files to reach the database with.
    pub fn ask(&mut self, step: Step, tls: &TlsState, request: Request, on_success: Option<Write>) {
        if let Some(target) = tls.admin_target(self.record) {
            self.act(step, Change::Admin { target, request, on_success: on_success.map(Into::into) });
        }
    }

    /// As the spec has it, in the words of the version that runs.
    pub fn configuration(&self) -> crate::fdb::Configuration {
        crate::fdb::Configuration { version: self.record.running_version, ..self.desired.configuration }
    }

    /// Whether `minimumUptimeSecondsForBounce` allows a restart. It never holds up a repair.
    pub fn has_been_up_long_enough(&mut self) -> bool {
        let Some(least) = self.desired.automation.least_uptime else { return true };
        let is_well = self.live().is_some_and(|live| self.members.iter().all(|member| member.serves(live)));
        let last_start = self.members.iter().filter_map(Member::running_since).max();
        !is_well || last_start.is_none_or(|since| self.has_lasted(since, least))
    }

    /// The status of a database that is available.
    pub fn live(&self) -> Option<&'a DatabaseStatus> {
        self.snapshot.live().filter(|_| self.record.phase == Phase::Configured)
    }

    /// As the database has it, or else as the agent does or last did.
    pub fn zone_of(&self, member: &Member) -> String {
        let listed =
            self.live().filter(|live| member.serves(live)).and_then(|live| live.processes_of(&member.id).next());
        let reported = member.report().map(|report| &report.zone).filter(|zone| !zone.is_empty());
        let earlier = || self.snapshot.cluster.status.member(&member.id)?.fault_domain.as_ref();
        listed.map(|process| &process.zone).or(reported).or_else(earlier).cloned().unwrap_or_default()
    }

    /// Empty if it has none, or cannot say.
    pub fn hall_of(&self, member: &Member<'a>) -> &'a str {
        let listed = || {
            self.live()?
                .processes
                .iter()
                .find(|process| process.member == member.id)
                .map(|process| process.hall.as_str())
        };
        member
            .report()
            .map(|report| report.hall.as_str())
            .filter(|hall| !hall.is_empty())
            .or_else(listed)
            .unwrap_or_default()
    }

    /// Whether a newcomer to its class has yet to join.
    pub fn awaits_successor(&self, member: &Member) -> bool {
        self.members.iter().any(|other| other.class == member.class && other.stays() && !other.has_joined)
    }

    pub fn is_coordinator(&self, member: &Member) -> bool {
        let mut coordinators = self.record.connection_string.iter().flat_map(|string| &string.coordinators);
        coordinators.any(|coordinator| self.is_at(member, &coordinator.host))
    }

    /// Whether a coordinator of this name keeps its state on the member's volume.
    pub fn is_at(&self, member: &Member, host: &str) -> bool {
        let owner = || self.record.addresses.get(&host.trim_matches(['[', ']']).parse().ok()?);
        // The official operator names a member by its pod even if it has a Service.
        let by_pod = || self.names.dns_name(&member.pod_name, &self.record.dns_domain);
        host == member.host
            || member.has_service && host == by_pod()
            || !self.record.addresses.is_empty() && owner() == Some(&member.pod_name)
    }

    /// Why no pod may be taken down, whatever the database's status says.
    pub fn hidden_danger(&self) -> Option<String> {
        let doomed = self.members.iter().find(|member| member.claim_is_being_deleted());
        let dropped = self.released.iter().find(|member| member.skips_draining() && member.class.holds_data());
        (doomed.map(|member| format!("the claim of {} is being deleted", member.id)))
            .or_else(|| dropped.map(|member| format!("the copies that {} held are still to be made again", member.id)))
    }

    pub fn has_problem(&self, reason: Reason) -> bool {
        self.plan.problems.iter().any(|problem| problem.reason == reason)
    }

    pub fn is_waiting(&self, reasons: &[WaitReason]) -> bool {
        self.plan.waits.iter().any(|wait| reasons.contains(&wait.reason))
    }

    pub fn act(&mut self, step: Step, change: Change) {
        self.plan.actions.push(Action { step, change });
    }

    pub fn write(&mut self, step: Step, write: Write) {
        self.act(step, Change::Write(write));
    }

    /// Commands to one agent go in one action, so that they arrive in order.
    pub fn command(&mut self, step: Step, member: &Member, command: Command) {
        for action in &mut self.plan.actions {
            if let Change::Command { pod, commands } = &mut action.change
                && *pod == member.pod_name
            {
                action.step = step;
                return commands.push(command);
            }
        }
        self.act(step, Change::Command { pod: member.pod_name.clone(), commands: vec![command] });
    }

    pub fn wait(&mut self, step: Step, reason: WaitReason, message: impl Into<String>) {
        self.plan.wait(step, reason, message);
    }

    pub fn problem(&mut self, problem: Problem) {
        if !self.plan.problems.contains(&problem) {
            self.plan.problems.push(problem);
        }
    }

    /// A running cluster is kept up on its last good settings and files. A new one is not built on them.
    pub fn may_create(&self) -> bool {
        let stands_in_the_way = |problem: &Problem| {
            matches!(problem.step, Step::ValidateSpec | Step::LoadOperatorTls | Step::LoadClusterTls)
                && problem.is_error()
        };
        !self.plan.problems.iter().any(stands_in_the_way)
    }

    pub fn at(&self, problem: Problem, kind: &str, name: &str) -> Problem {
        problem.object(kind, &self.names.namespace, name)
    }

    /// Whether `time` has come. If not, there will be a pass when it does.
    pub fn has_come(&mut self, time: Timestamp) -> bool {
        if self.now < time {
            self.plan.recheck_at = Some(self.plan.recheck_at.map_or(time, |earlier| earlier.min(time)));
        }
        self.now >= time
    }

    pub fn has_lasted(&mut self, since: Timestamp, duration: SignedDuration) -> bool {
        self.has_come(after(since, duration))
    }

    /// No process runs or could be disturbed.
    pub fn is_cold(&self) -> bool {
        !self.record.has_started() || self.desired.is_stopped() && self.snapshot.pods.is_empty()
    }

    /// Higher than any that an agent can hold, even if the stored object was lost or the clock went back.
    pub fn next_generation(&self, stored: Option<u64>, held: fn(&Generations) -> u64) -> u64 {
        let reported = self.members.iter().filter_map(Member::report).map(|report| held(&report.generations));
        let highest = reported.chain(stored).max().unwrap_or(0);
        highest.saturating_add(1).max(self.now.as_millisecond().unsigned_abs())
    }

    /// `wanted` as it may be written over `stored`: never, if someone else made that.
    pub fn over<K: Maintained>(&mut self, step: Step, stored: Option<&K>, wanted: K) -> Option<K> {
        let Some(stored) = stored else { return Some(wanted) };
        if !self.names.owns(stored.meta()) {
            self.problem(Write::delete(stored).locate(not_owned(step)));
            return None;
        }
        let mut updated = stored.clone();
        merge_metadata(updated.meta_mut(), wanted.meta());
        updated.take_content(wanted);
        Some(updated)
    }

    /// Returns whether `stored` is already as wanted.
    pub fn ensure<K: Maintained>(&mut self, step: Step, stored: Option<&K>, wanted: K) -> bool {
        let is_current = |stored: &K| has_metadata(stored.meta(), wanted.meta()) && stored.has_content(&wanted);
        if stored.is_some_and(|stored| self.names.owns(stored.meta()) && is_current(stored)) {
            return true;
        }
        if let Some(updated) = self.over(step, stored, wanted) {
            self.write(step, Write::put(&updated));
        }
        false
    }
}

pub fn not_owned(step: Step) -> Problem {
    Problem::new(step, Reason::ObjectNotOwned, "it exists, and was not made for this cluster")
        .help("It has not been touched. Delete it, or give the cluster another name.")
}

pub fn after(time: Timestamp, duration: SignedDuration) -> Timestamp {
    time.checked_add(duration).unwrap_or(if duration.is_negative() { Timestamp::MIN } else { Timestamp::MAX })
}
