//! What can stand in an intent's way. Each is found from the facts, never from what another step has done.

use super::{Gate, Subject};
use crate::api::automation::BatchMode;
use crate::cluster::member::Member;
use crate::cluster::plan::restart::Cause;
use crate::cluster::plan::{
    Facts, coordinators, count, create, guest, health, last_template, leaving, node_labels, options, placement,
    record_copy, restart, roll, sites, start, transport, upgrade, volumes,
};
use crate::cluster::record::Phase;
use crate::cluster::snapshot::Database;
use crate::fdb::DatabaseStatus;
use crate::problem::{Problem, Reason};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocker {
    // The spec and the inputs.
    BadInputs,
    RestartsForbidden,
    RemovalsForbidden,
    HandOversForbidden,
    StartedTooRecently,
    PodsRefused,
    NoTlsFiles,

    // Other changes that are under way.
    RecordChanging,
    Starting,
    Restarting,
    BetweenRuns,
    OptionsChanging,
    TransportChanging,
    CoordinatorsChanging,
    Upgrading,
    Rolling,
    RollingWhileUp,

    // The health of the cluster.
    NotCreated,
    Unavailable,
    NeverReached,
    Shared,
    AnotherLeads,
    DnsFailing,
    NotServing,
    NeitherServingNorDown,
    PodErrors,
    TemplateUnproven,
    ForeignClaim,
    DataAtRisk,
    CannotConfigure,

    // The other sites and regions.
    NoLock,
    SitesDisagree,
    OfficialSite,
    RegionAway,
    MayRecoverByItself,
    NoOtherCopy,
    NotSoleSurvivor,
    CannotLeave,

    // The zone that is to be taken down.
    DnsCachesStale,
    CannotLoseZone,

    // The members that are to leave.
    TooFewZones,
    ForeignData,
    Coordinating,
    ClientsBehind,
    NotDrained,
    SuccessorNotServing,
    CannotDrop,
}

const UNAVAILABLE: &str = "the database is not available";
const ROLLING: &str = "a zone is being rolled";

fn when(holds: bool, why: &str) -> Option<String> {
    holds.then(|| why.into())
}

impl Blocker {
    /// Why this blocker holds, or `None`. One that lacks a status or a subject holds (docs/architecture.md, rule 15).
    pub(super) fn find(self, gate: &Gate, subject: Subject) -> Option<String> {
        let Gate { facts, tls, .. } = *gate;
        let (snapshot, record, automation) = (facts.snapshot, facts.record, &facts.desired.automation);
        let any = |test: &dyn Fn(&Member) -> bool| facts.members.iter().any(test);
        let by_status =
            |find: &dyn Fn(&DatabaseStatus) -> Option<String>| facts.live().map_or(Some(UNAVAILABLE.into()), find);
        let not_serving = |is_needed: &dyn Fn(&DatabaseStatus, &Member) -> bool| {
            by_status(&|live| {
                let member = facts.members.iter().find(|member| !member.serves(live) && is_needed(live, member))?;
                Some(format!("{} is not serving", member.id))
            })
        };
        let of_members = |find: &dyn Fn(&DatabaseStatus, &Member) -> Option<String>| match subject {
            Subject::Members(members) => by_status(&|live| members.iter().find_map(|member| find(live, member))),
            _ => Some("no member was named".into()),
        };
        let restarts_for = |cause| restart::is_upcoming(facts, gate, cause);

        match (self, subject) {
            (Self::BadInputs, _) => {
                when(!tls.is_some_and(|tls| create::has_sound_inputs(facts, tls)), "the spec or a file has an error")
            }
            (Self::RestartsForbidden, _) => when(!automation.may_restart, "automationOptions.killProcesses is false"),
            (Self::RemovalsForbidden, Subject::Members(members))
                if members.iter().any(|member| facts.desired.faults.not_removed.contains(&member.id)) =>
            {
                Some("spec.buggify.blockRemoval lists it".into())
            }
            (Self::RemovalsForbidden, _) => when(!automation.may_remove, "automationOptions.removalMode is None"),
            (Self::HandOversForbidden, _) => when(
                facts.desired.spec.hand_over_roles == Some(false) || automation.deletion_mode == BatchMode::All,
                "handOverRoles is false, or all pods are recreated at once",
            ),
            (Self::StartedTooRecently, _) => {
                when(!facts.has_been_up_long_enough(), "minimumUptimeSecondsForBounce has not passed")
            }
            (Self::PodsRefused, _) => {
                when(!snapshot.admission.refusals.is_empty(), "their new pods did not pass a dry run")
            }
            (Self::NoTlsFiles, _) => when(record.tls.is_managed() && facts.active.is_none(), "no TLS files are stored"),

            (Self::RecordChanging, _) => when(!gate.is_record_current, "a change is still to be recorded"),
            (Self::Starting, _) => when(start::is_under_way(facts), "other members are still to start"),
            (Self::Restarting, _) => when(restart::is_imminent(facts, gate), "a restart comes first"),
            (Self::BetweenRuns, _) => {
                when(any(&|member| options::is_between_runs(facts, member)), "the last restart has not ended")
            }
            (Self::OptionsChanging, _) => when(options::are_changing(facts), "the new options come first"),
            (Self::TransportChanging, _) => when(
                transport::is_changing(facts)
                    || restarts_for(Cause::Transport)
                    || tls.is_none_or(|tls| tls.changes_peer_rules),
                "the new TLS settings come first",
            ),
            (Self::CoordinatorsChanging, _) => {
                when(coordinators::are_changing(facts) || restarts_for(Cause::Addresses), "the coordinators move first")
            }
            // The roll waits, so that one does for a new version and for whatever edit came with it.
            (Self::Upgrading, _) => {
                when(upgrade::is_due(facts) || restarts_for(Cause::Version), "the new version comes first")
            }
            (Self::Rolling, _) => when(record.roll.is_some(), ROLLING),
            // In an outage no roll can finish, and new options may be the cure.
            (Self::RollingWhileUp, _) => when(record.roll.is_some() && !options::is_in_outage(facts), ROLLING),

            (Self::NotCreated, _) => when(record.phase != Phase::Configured, "the database has not been created"),
            (Self::Unavailable, _) if matches!(snapshot.database, Database::Awaited) => {
                Some("the database's status is still being read".into())
            }
            (Self::Unavailable, _) => by_status(&|_| None),
            // The official operator's pods have no agent, so the database may be up and merely out of our reach.
            (Self::NeverReached, _) => when(
                facts.live().is_none() && !any(&|member| member.is_ready()) && any(&|member| member.has_official_pod()),
                "this operator has yet to reach the database",
            ),
            (Self::Shared, _) => when(guest::is_shared(facts), "the database has another resource's processes"),
            (Self::AnotherLeads, _) => when(guest::another_leads(facts), guest::ANOTHER_LEADS),
            (Self::DnsFailing, _) => when(facts.dns_fault.is_some(), "DNS is failing"),
            (Self::NotServing, _) => not_serving(&|_, member| member.has_joined),
            (Self::NeitherServingNorDown, _) => not_serving(&|live, member| !upgrade::is_down(facts, live, member)),
            (Self::PodErrors, _) => pod_error(facts).map(|reason| format!("there is an error ({reason})")),
            (Self::TemplateUnproven, _) => last_template::doubt(facts),
            (Self::ForeignClaim, _) => when(
                any(&|member| member.claim.is_some() && !volumes::has_own_claim(facts, member)),
                "a claim is another database's",
            ),
            (Self::DataAtRisk, _) => facts.hidden_danger(),
            (Self::CannotConfigure, _) => by_status(&|live| live.check_can_configure(&facts.configuration()).err()),

            (Self::NoLock, _) => when(sites::lock::is_lacking(facts), "this site does not have the lock yet"),
            (Self::SitesDisagree, _) => sites::check_agreed(facts).err(),
            (Self::OfficialSite, _) => sites::check_all_are_ours(facts).err(),
            // The database would move no data, and a change of the exclusions would restart its cluster controller.
            (Self::RegionAway, _) => {
                by_status(&|live| Some(format!("{} must be back, or be dropped", live.away_region()?.id)))
            }
            (Self::MayRecoverByItself, _) => {
                when(sites::failover::may_recover_by_itself(facts), "the database has a minute to recover by itself")
            }
            (Self::NoOtherCopy, _) => {
                when(!sites::failover::leaves_a_copy(facts), "that region is not known to have had all of the data")
            }
            (Self::NotSoleSurvivor, _) => sites::quorum::check_is_sole_survivor(facts).err(),
            (Self::CannotLeave, _) => by_status(&|live| live.check_can_lose_all_of(&leaving::members(facts)).err()),

            (Self::DnsCachesStale, Subject::Zone(zone)) => {
                when(roll::would_outrun_dns(facts, zone), "DNS caches may still have the old address of a coordinator")
            }
            (Self::CannotLoseZone, Subject::Zone(zone)) => {
                by_status(&|live| live.check_can_lose(zone, count::trusted(facts)).err())
            }
            (Self::TooFewZones, Subject::Members(members)) => {
                by_status(&|live| placement::check_can_replace(facts, live, members).err())
            }
            (Self::DnsCachesStale | Self::CannotLoseZone | Self::TooFewZones, _) => Some("nothing was named".into()),

            (Self::ForeignData, _) => of_members(&|_, member| {
                let is_foreign = member.problem(Reason::ForeignData).is_some();
                when(is_foreign, "its claim holds another database's data, so you must take that away")
            }),
            (Self::Coordinating, _) => of_members(&|live, member| match facts.is_coordinator(member) {
                true if member.skips_draining() && member.works() => {
                    Some("waiting for its successor to join and the coordinators to move".into())
                }
                is_one => when(
                    is_one || live.connection_string != record.connection_string || !record_copy::is_current(facts),
                    "waiting for the coordinators to move",
                ),
            }),
            (Self::ClientsBehind, _) => of_members(&|_, member| {
                let is_early = !coordinators::has_given_clients_time(facts, member);
                when(is_early, "applications are being given time to learn the new coordinators")
            }),
            (Self::NotDrained, _) => of_members(&|live, member| {
                when(live.check_idle(&member.id).is_err(), "waiting for the data and roles to move")
            }),
            (Self::SuccessorNotServing, _) => {
                of_members(&|_, member| not_serving(&|_, other| other.stays() && other.class == member.class))
            }
            (Self::CannotDrop, _) => of_members(&|live, member| live.check_can_drop(&member.id).err()),
        }
    }
}

/// The reason of an error in a member's pod or processes, which a new pod could meet too.
fn pod_error(facts: &Facts) -> Option<Reason> {
    let of_member = |member: &Member| match member.pod {
        Some(pod) if !facts.record.marks(&pod.metadata) => Some(Reason::ObjectNotOwned),
        _ => node_labels::is_lacking(facts, member).then_some(Reason::NodeLabelMissing),
    };
    let fault = health::faults(facts).into_iter().find(Problem::is_error);
    fault.map(|fault| fault.reason).or_else(|| facts.members.iter().find_map(of_member))
}
