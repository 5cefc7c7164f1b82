//! Predicts what a spec would do, by running the planner on a snapshot and applying only its writes to the record.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use crate::api::automation::BatchMode;
use crate::api::cluster::DeletionPolicy;
use crate::cluster::action::Change;
use crate::cluster::member::{self, Member};
use crate::cluster::plan::growth::Fit;
use crate::cluster::plan::tls::rewiring;
use crate::cluster::plan::{
    Facts, Gate, Intent, Plan, buggify, growth, membership, options, plan, pods, restart, upgrade, working_spec,
};
use crate::cluster::record::{Cause, MemberRecord, Record};
use crate::cluster::snapshot::Snapshot;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{Access, ActiveTls, Document, Generations, Orders, ProcessReport, Report, Running, Start};
use crate::reconcile::WaitReason;

/// More than the writes to the record that any edit takes before it must wait for a pod or the database.
pub const MOST_STEPS: usize = 10;

pub struct Forecast {
    pub effects: Vec<Effect>,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Effect {
    pub kind: Kind,
    pub members: Vec<String>,
    pub description: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
pub enum Kind {
    Add,
    Start,
    Stop,
    Drain,
    Drop,
    Replace,
    GrowVolume,
    Restart,
    Roll,
    Configure,
    MoveCoordinators,
    Certificates,
    DeleteWithResource,
    Skip,
    TakeBack,
}

/// Makes up the agents' reports, which only the operator can ask for: each ready pod is taken to follow its orders.
pub fn assume_reports(snapshot: &mut Snapshot) {
    let names = snapshot.names();
    let (Some(record), Some(orders)) = (snapshot.readable_record(), snapshot.document::<Orders>(&names.orders()))
    else {
        return;
    };
    let generations = Generations {
        orders: orders.generation,
        tls: snapshot.document::<ActiveTls>(&names.active_tls()).map_or(0, |tls| tls.generation),
        access: snapshot.document::<Access>(&names.agent()).map_or(0, |access| access.generation()),
    };
    let report = |member: &Member| {
        let group = snapshot.cluster.status.member(&member.id)?;
        let since = group.started_at.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0);
        let running = Running {
            arguments: orders.arguments_of(orders.members.get(&member.id)?).to_vec(),
            version: orders.version,
            transport: orders.transport.clone(),
            since,
            listening: true,
            stable: true,
            ..Running::default()
        };
        Some(Report {
            version: record.running_version.to_string(),
            staged: Some(Vec::new()),
            member: member.id.clone(),
            zone: group.fault_domain.clone().unwrap_or_default(),
            generations,
            start: Some(Start { at: since, by_operator: true }),
            processes: vec![
                ProcessReport { running: Some(running), ..ProcessReport::default() };
                member.servers.into()
            ],
            can_start: true,
            ..Report::default()
        })
    };
    let working =
        member::members(snapshot, record).into_iter().filter(|one| one.pod_is_ready() && !one.has_official_pod());
    snapshot.agents = working.filter_map(|member| Some((member.pod_name.clone(), Ok(report(&member)?)))).collect();
}

/// Plans once, and applies the plan's write to the record to the snapshot. Returns whether there was one.
pub fn advance(snapshot: &mut Snapshot) -> bool {
    let name = snapshot.names().record();
    let written = plan(snapshot).actions.into_iter().find_map(|action| match action.change {
        Change::Write(write) if write.resource.kind == "ConfigMap" && write.name == name => {
            serde_json::from_str(&write.json).ok()
        }
        _ => None,
    });
    let Some(stored) = written else { return false };
    let renamed = |snapshot: &Snapshot| snapshot.readable_record().and_then(|record| record.headless_service.clone());
    let before = renamed(snapshot);
    snapshot.record = Some(Record::read(&stored));
    // The Service that was read is someone else's, and ours gets another name.
    if renamed(snapshot) != before {
        snapshot.service = None;
    }
    snapshot.config_maps.insert(name, stored);
    true
}

/// `before` is the record as it is stored, and `snapshot` has been through `advance`.
pub fn describe(before: Option<&Record>, snapshot: &Snapshot) -> Forecast {
    let mut plan = plan(snapshot);
    crate::cluster::report::in_order(&mut plan.problems);
    let problems = plan.problems.clone();
    if snapshot.cluster.is_skipped() {
        let description = "spec.skip is set, so nothing is checked or changed".into();
        return Forecast { effects: vec![Effect { kind: Kind::Skip, members: Vec::new(), description }], problems };
    }
    let (Some(desired), Some(record)) = (working_spec(snapshot, &mut Vec::new()), snapshot.readable_record()) else {
        return Forecast { effects: Vec::new(), problems };
    };
    let mut members = member::members(snapshot, record);
    let facts = &Facts::new(snapshot, &desired, record, &mut members);
    let mut forecaster = Forecaster { facts, plan, effects: Vec::new() };
    forecaster.membership(before);
    forecaster.processes();
    forecaster.database();
    Forecast { effects: forecaster.effects, problems }
}

/// A step asks the gate only for work that it has not refused, so an intent means that there is an effect.
struct Forecaster<'a> {
    facts: &'a Facts<'a>,
    plan: Plan,
    effects: Vec<Effect>,
}

impl Forecaster<'_> {
    fn on_members(&mut self, kind: Kind, description: &str, test: impl Fn(&Facts, &Member) -> bool) {
        let members =
            Vec::from_iter(self.facts.members.iter().filter(|one| test(self.facts, one)).map(|one| one.id.clone()));
        if !members.is_empty() {
            self.effects.push(Effect { kind, members, description: description.into() });
        }
    }

    fn on_cluster(&mut self, kind: Kind, description: String) {
        self.effects.push(Effect { kind, members: Vec::new(), description });
    }

    fn membership(&mut self, before: Option<&Record>) {
        let mut known = BTreeMap::<String, &MemberRecord>::new();
        if let Some(record) = before {
            known.extend(record.members.iter().map(|entry| (record.member_id(entry), entry)));
        }
        if self.facts.desired.is_stopped() {
            let what = match self.facts.desired.spec.stopped {
                Some(true) => "their pods are deleted, so the database is down; the volumes stay",
                _ => "spec.buggify stops their processes, so the database is down",
            };
            return self.on_members(Kind::Stop, what, |_, member| member.pod.is_some());
        }
        self.on_members(Kind::Stop, "their pods are recreated at once, for spec.buggify", buggify::has_other_faults);
        // Errors of other steps are ignored: they may be about the operator's own files, which only it can see.
        let is_obstacle =
            |problem: &Problem| problem.is_error() && matches!(problem.step, Step::ValidateSpec | Step::LoadClusterTls);
        let may_create = self.facts.record.has_started() || !self.plan.problems.iter().any(is_obstacle);
        let what = if before.is_none() { "a new database is created on them" } else { "new members" };
        self.on_members(Kind::Add, what, |_, member| may_create && !known.contains_key(&member.id));
        self.on_members(Kind::Start, "their pods are made, on the volumes that they have", |_, member| {
            may_create && known.contains_key(&member.id) && member.pod.is_none()
        });
        let is_replaced = |facts: &Facts, member: &Member| match member.removal {
            Some(removal) => removal.cause == Cause::Outdated && !member.stays(),
            None => {
                let may_replace = facts.record.has_started() && facts.desired.automation.migrations > 0;
                may_replace && membership::is_outdated(facts, facts.record, member)
            }
        };
        let what = "each gets a successor, its data moves there, and its volume is deleted";
        self.on_members(Kind::Replace, what, is_replaced);
        self.on_members(Kind::TakeBack, "they no longer leave, and get data and roles again", |_, member| {
            member.stays() && known.get(&member.id).is_some_and(|entry| !entry.stays())
        });
        let is_shortfall =
            |problem: &Problem| (problem.step, problem.reason) == (Step::RemoveMembers, Reason::NotEnoughFaultDomains);
        let what = match self.plan.problems.iter().any(is_shortfall) {
            true => "they are marked to leave, and stay for as long as the database needs their zones",
            false => "their data and roles move away, and then their pods and volumes are deleted",
        };
        self.on_members(Kind::Drain, what, |facts, member| {
            !member.stays() && !member.skips_draining() && !is_replaced(facts, member)
        });
        let what = "their volumes are deleted WITHOUT draining; data that only they hold is lost";
        self.on_members(Kind::Drop, what, |_, member| member.skips_draining() && !member.stays());
        self.on_members(Kind::GrowVolume, "their claims grow in place", |facts, member| {
            growth::fit(facts, member) == Fit::InPlace
        });
    }

    fn processes(&mut self) {
        if self.facts.desired.is_stopped() {
            return;
        }
        let runs = |member: &Member| member.live_pod().is_some();
        let (running, wanted) = (self.facts.record.running_version, self.facts.desired.version);
        let is_upgrade = upgrade::is_due(self.facts);
        let intends = |intents: &[Intent]| intents.iter().any(|intent| self.plan.intents.contains_key(intent));
        let is_rolling = intends(&[Intent::RollZone, Intent::RecreateAll]) || rewiring::holds_roll(self.facts);
        let restarts_for = |cause| restart::is_upcoming(self.facts, &Gate::new(self.facts), cause);
        let has_new_options = intends(&[Intent::TryOptions])
            || options::are_changing(self.facts)
            || restarts_for(restart::Cause::Options);
        let has_new_transport = intends(&[Intent::OpenListener, Intent::CloseListener])
            || self.plan.changes_peer_rules
            || restarts_for(restart::Cause::Transport);
        if is_upgrade && running.protocol() != wanted.protocol() {
            let what =
                format!("all at one moment, from {running} to {wanted}, once clients can follow; it cannot be undone");
            self.on_members(Kind::Restart, &what, |_, member| runs(member));
        }
        if has_new_transport {
            let what = "all at one moment, for new listeners or peer rules";
            self.on_members(Kind::Restart, what, |_, member| runs(member));
        }
        if has_new_options {
            // Classes with other options have a canary and a restart of their own.
            for wanted in BTreeSet::from_iter(self.facts.desired.arguments.values()) {
                let what = "one as a canary for the new options, and then the rest at one moment";
                self.on_members(Kind::Restart, what, |facts, member| {
                    let mut running = member.report().into_iter().flat_map(Report::running);
                    facts.desired.arguments.get(&member.class) == Some(wanted)
                        && running.any(|run| run.arguments != *wanted)
                });
            }
        }
        let pace = match self.facts.desired.automation.deletion_mode {
            BatchMode::All => "all at once, with an outage",
            BatchMode::ProcessGroup => "one at a time",
            BatchMode::Zone => "one zone at a time",
            BatchMode::None => "once spec.stopped is set and cleared",
        };
        let version = if is_upgrade { format!(" with {wanted}") } else { String::new() };
        let what = format!("their pods are recreated{version}, {pace}; no data moves");
        self.on_members(Kind::Roll, &what, |facts, member| {
            let is_due = is_upgrade
                || facts.has_outdated_pod(member) && (is_rolling || pods::is_due_for_replacement(facts, member));
            runs(member) && member.stays() && is_due && !membership::is_outdated(facts, facts.record, member)
        });
    }

    fn database(&mut self) {
        let Plan { waits, actions, .. } = std::mem::take(&mut self.plan);
        for wait in waits {
            match wait.reason {
                WaitReason::Reconfiguring | WaitReason::MigratingStorage => {
                    self.on_cluster(Kind::Configure, wait.message)
                }
                WaitReason::ChangingCoordinators => self.on_cluster(Kind::MoveCoordinators, wait.message),
                WaitReason::RotatingTls if wait.step == Step::PublishClients => {}
                WaitReason::RotatingTls if rewiring::is_under_way(self.facts) => {
                    let what = "the servers trust both roots, and keep their certificate until you drop the old root";
                    self.on_cluster(Kind::Certificates, what.into())
                }
                WaitReason::RotatingTls => {
                    self.on_cluster(Kind::Certificates, format!("rotating, with no restart: {}", wait.message))
                }
                _ => {}
            }
        }
        for action in actions.iter().filter(|action| action.step == Step::IssueCertificates) {
            self.on_cluster(Kind::Certificates, action.to_string());
        }
        if self.facts.desired.spec.deletion_policy == Some(DeletionPolicy::Delete)
            && !self.facts.snapshot.cluster.has_finalizer()
        {
            self.on_cluster(Kind::DeleteWithResource, "from now on, deleting the resource destroys the data".into());
        }
    }
}
