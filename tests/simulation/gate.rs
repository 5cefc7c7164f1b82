//! Each row of the gate's table. A cluster is brought to the moment when an intent is permitted, and then one fact is
//! changed.

use std::cell::RefCell;

use Blocker::*;
use fdb_operator::api::status::to_second;
use fdb_operator::cluster::plan::gate::{Blocker, Intent};
use fdb_operator::cluster::plan::plan;
use fdb_operator::cluster::record::{Canary, Phase, Record, Roll};
use fdb_operator::cluster::snapshot::{Cluster, Database, Snapshot};
use fdb_operator::dns::{Failure, Fault};
use fdb_operator::fdb::admin::{Answer, Request};
use fdb_operator::fdb::{DataState, DatabaseStatus, ListedProcess, changes};
use fdb_operator::problem::{Problem, Reason, Step};
use fdb_operator::protocol::{Listeners, Report};
use futures::FutureExt;
use serde_json::{Value, json};

use crate::model::connection::Connection;
use crate::model::world::World;
use crate::support::*;

fn does(snapshot: &Snapshot, action: &str) -> bool {
    plan(snapshot).actions.iter().any(|planned| planned.to_string().contains(action))
}

fn seen(world: &mut World) -> Snapshot {
    let mut snapshot = world.snapshot(false);
    snapshot.cluster.status = world.status.clone();
    *snapshot
}

/// What the operator sees when this first holds.
fn first(mut world: World, what: &str, holds: impl Fn(&Snapshot) -> bool) -> Snapshot {
    for _ in 0..500 {
        world.advance();
        let snapshot = seen(&mut world);
        if holds(&snapshot) {
            return snapshot;
        }
        world.run_operator();
    }
    panic!("it never comes to this: {what}");
}

fn just_before(world: World, action: &str) -> Snapshot {
    first(world, action, |snapshot| does(snapshot, action))
}

fn first_answered(world: World, intent: Intent, blocker: Option<Blocker>) -> Snapshot {
    first(world, &format!("{intent:?}, {blocker:?}"), |it| plan(it).intents.get(&intent) == Some(&blocker))
}

type Change = fn(&mut Snapshot);

fn check(world: World, intent: Intent, action: &str, changes: &[(Blocker, Change)]) {
    let permitted = just_before(world, action);
    assert_eq!(plan(&permitted).intents[&intent], None);
    for (blocker, change) in changes {
        let mut snapshot = permitted.clone();
        change(&mut snapshot);
        assert_eq!(plan(&snapshot).intents.get(&intent), Some(&Some(*blocker)));
        assert!(!does(&snapshot, action), "{blocker:?} does not stop it");
    }
}

fn edited(start: Value, edit: Value) -> World {
    let mut world = running(start);
    world.run_for(40);
    world.edit_spec(edit);
    world
}

fn to_be_rolled(start: Value) -> World {
    let mut world = edited(start, json!({}));
    add_variable(&mut world);
    world
}

fn status(snapshot: &mut Snapshot) -> &mut DatabaseStatus {
    let Database::Status(status) = &mut snapshot.database else { panic!("there is no status") };
    status
}

fn record(snapshot: &mut Snapshot) -> &mut Record {
    snapshot.record.as_mut().unwrap().as_mut().unwrap()
}

fn report<'a>(snapshot: &'a mut Snapshot, member: &str) -> &'a mut Report {
    snapshot.agents.get_mut(&format!("db-{member}")).unwrap().as_mut().unwrap()
}

fn edit(snapshot: &mut Snapshot, patch: Value) {
    let Cluster { metadata, spec, status, .. } = snapshot.cluster.clone();
    let mut object = json!({"metadata": metadata, "spec": spec.unwrap(), "status": status});
    json_patch::merge(&mut object["spec"], &patch);
    snapshot.cluster = Cluster::parse(&serde_json::from_value(object).unwrap());
}

fn error(reason: Reason) -> Problem {
    Problem::new(Step::StartProcesses, reason, "it is wrong")
}

const DOWN: (Blocker, Change) = (Unavailable, |it| status(it).available = false);
const NOT_SERVING: (Blocker, Change) = (NotServing, |it| report(it, "log-1").processes[0].running = None);
const REFUSED: (Blocker, Change) = (PodsRefused, |it| it.admission.refusals.push(error(Reason::ObjectRefused)));
const UPGRADING: (Blocker, Change) = (Upgrading, |it| edit(it, json!({"version": "7.4.6"})));
const ROLLING: (Blocker, Change) = (Rolling, |it| record(it).roll = Some(Roll { zone: "other".into(), since: it.now }));
const NO_DNS: (Blocker, Change) = (DnsFailing, |it| {
    let fault = Fault { name: "db".into(), resolver: ([10, 0, 0, 10], 53).into(), failure: Failure::TimedOut };
    report(it, "log-1").dns_faults.push(fault);
});
const CLAIM_DELETED: (Blocker, Change) = (DataAtRisk, |it| {
    it.claims.get_mut("db-log-1-data").unwrap().metadata.deletion_timestamp = Some(to_second(it.now));
});
const RESTARTING: (Blocker, Change) =
    (Restarting, |it| report(it, "log-1").processes[0].running.as_mut().unwrap().arguments.push("--old".into()));
const NO_REMOVALS: (Blocker, Change) =
    (RemovalsForbidden, |it| edit(it, json!({"automationOptions": {"removalMode": "None"}})));

fn has_canary(snapshot: &mut Snapshot) {
    edit(snapshot, parameters("log", json!(["knob_a=1"])));
    let digest = fdb_operator::tls::digest(
        snapshot.cluster.desired.as_ref().unwrap().arguments[&"log".parse().unwrap()].join("\0"),
    );
    record(snapshot).canary =
        Some(Canary { member: "log-1".into(), digest, since: None, began_in_outage: false, rejection: None });
}

fn moves_to_tls(snapshot: &mut Snapshot) {
    edit(snapshot, json!({"mainContainer": {"enableTls": true}}));
    let with_tls = settled(spec());
    let tls = &mut record(snapshot).tls;
    (tls.enabled, tls.client_roots) = (true, with_tls.record.unwrap().tls.client_roots);
    let files = with_tls.objects.secrets["db-tls-active"].clone();
    snapshot.secrets.insert(("prod".into(), "db-tls-active".into()), files);
}

fn forbid_restarts(snapshot: &mut Snapshot) {
    edit(snapshot, json!({"automationOptions": {"killProcesses": false}}));
}

fn shared(snapshot: &mut Snapshot) {
    let other = ListedProcess { member: "east-storage-1".into(), ..status(snapshot).processes[0].clone() };
    status(snapshot).processes.push(other);
}

const LED_BY_ANOTHER: (Blocker, Change) = (AnotherLeads, |it| {
    shared(it);
    let string = "db:other@east-1.example:4501".parse().ok();
    status(it).connection_string.clone_from(&string);
    record(it).connection_string = string;
});

/// How the gate answers an intent, whether or not an action would follow.
fn answer(snapshot: &Snapshot, intent: Intent, change: impl Fn(&mut Snapshot)) -> Option<Blocker> {
    let mut snapshot = snapshot.clone();
    change(&mut snapshot);
    plan(&snapshot).intents[&intent]
}

#[test]
fn evictions_wait_for_a_roll_and_for_data_at_risk() {
    let settled = seen(&mut edited(json!({}), json!({})));
    assert_eq!(answer(&settled, Intent::Evict, |_| ()), None);
    for (blocker, change) in [ROLLING, LED_BY_ANOTHER, CLAIM_DELETED] {
        assert_eq!(answer(&settled, Intent::Evict, change), Some(blocker));
    }
}

#[test]
fn hand_overs_can_be_turned_off_and_are_off_for_an_outage_that_is_asked_for() {
    let settled = seen(&mut edited(json!({}), json!({})));
    assert_eq!(answer(&settled, Intent::HandOver, |_| ()), None);
    for off in [json!({"handOverRoles": false}), json!({"automationOptions": {"deletionMode": "All"}})] {
        assert_eq!(answer(&settled, Intent::HandOver, |it| edit(it, off.clone())), Some(HandOversForbidden));
    }
}

#[test]
fn options_are_tried_only_between_other_restarts_unless_the_database_is_down() {
    let due = seen(&mut edited(json!({}), parameters("log", json!(["knob_a=1"]))));
    assert_eq!(answer(&due, Intent::TryOptions, |_| ()), None);
    assert_eq!(answer(&due, Intent::TryOptions, NOT_SERVING.1), Some(BetweenRuns));
    assert_eq!(answer(&due, Intent::TryOptions, ROLLING.1), Some(RollingWhileUp));
    let in_outage = |it: &mut Snapshot| {
        ROLLING.1(it);
        DOWN.1(it);
        it.cluster.status.conditions = None;
    };
    assert_eq!(answer(&due, Intent::TryOptions, in_outage), None);
}

#[test]
fn no_process_is_restarted_against_the_spec() {
    let mut due = seen(&mut edited(json!({}), json!({})));
    RESTARTING.1(&mut due);
    assert!(does(&due, "restart") && answer(&due, Intent::Restart, |_| ()).is_none());
    forbid_restarts(&mut due);
    assert!(!does(&due, "restart") && answer(&due, Intent::Restart, |_| ()) == Some(RestartsForbidden));
}

#[test]
fn a_member_that_only_waits_for_its_start_is_not_dropped_as_if_it_were_down() {
    let world = edited(json!({}), json!({"processGroupsToRemoveWithoutExclusion": ["storage-3"]}));
    let mut snapshot = just_before(world, "delete Pod db-storage-3");
    report(&mut snapshot, "storage-3").processes[0].running = None;
    assert_eq!(answer(&snapshot, Intent::DropIdle, |_| ()), None);
    report(&mut snapshot, "storage-3").start = None;
    assert_eq!(answer(&snapshot, Intent::DropWorking, |_| ()), Some(NotServing));
    assert!(!does(&snapshot, "delete Pod"));
    assert_eq!(answer(&snapshot, Intent::DropIdle, |it| report(it, "storage-3").can_start = false), None);
}

#[test]
fn a_zone_is_rolled_only_while_nothing_else_is_wrong_or_under_way() {
    let changes: [(Blocker, Change); _] = [
        DOWN,
        NOT_SERVING,
        NO_DNS,
        (PodErrors, |it| report(it, "log-1").problems.push(error(Reason::VariableUnset))),
        (PodErrors, |it| {
            let labels = it.pods.get_mut("db-log-1").unwrap().metadata.labels.as_mut().unwrap();
            labels.insert("foundationdb.org/cluster-id".into(), "other".into());
        }),
        (RecordChanging, |it| edit(it, json!({"processCounts": {"storage": 4}}))),
        (Starting, |it| drop(it.config_maps.remove("db-orders"))),
        (OptionsChanging, has_canary),
        (TransportChanging, moves_to_tls),
        (TransportChanging, |it| {
            moves_to_tls(it);
            forbid_restarts(it);
        }),
        (TransportChanging, |it| {
            report(it, "log-1").processes[0].running.as_mut().unwrap().transport.listeners = Listeners::only(true)
        }),
        (NoTlsFiles, |it| record(it).tls.enabled = true),
        (CoordinatorsChanging, |it| edit(it, json!({"coordinatorSelection": [{"processClass": "storage"}]}))),
        CLAIM_DELETED,
        UPGRADING,
        RESTARTING,
        REFUSED,
        (CannotLoseZone, |it| status(it).fault_tolerance = 0),
        (CannotLoseZone, |it| status(it).data = DataState::Healing),
    ];
    check(to_be_rolled(json!({})), Intent::RollZone, "take down zone", &changes);
}

#[test]
fn a_restart_that_is_forbidden_holds_up_no_roll() {
    let mut due = just_before(to_be_rolled(json!({})), "take down zone");
    RESTARTING.1(&mut due);
    assert_eq!(answer(&due, Intent::RollZone, forbid_restarts), None);
}

#[test]
fn a_wait_says_what_blocks_it() {
    let check_says = |mut snapshot: Snapshot, change: Change, words: &str| {
        change(&mut snapshot);
        let said = Vec::from_iter(plan(&snapshot).waits.into_iter().map(|wait| wait.message));
        assert!(said.iter().any(|message| message.ends_with(words)), "{said:?} lacks {words:?}");
    };
    let change = json!({"databaseConfiguration": {"storage_engine": "memory", "storage_migration_type": "aggressive"}});
    let due = just_before(edited(json!({}), change), "configure ");
    check_says(due, ROLLING.1, ", but a zone is being rolled");
    let due = just_before(to_be_rolled(json!({})), "take down zone");
    check_says(due, |it| it.database = Database::Awaited, "status is still being read");
    for (field, intent, words) in [
        ("processGroupsToRemove", Intent::RemoveDrained, "waiting for the coordinators to move"),
        ("processGroupsToRemoveWithoutExclusion", Intent::DropWorking, "to join and the coordinators to move"),
    ] {
        let world = edited(json!({}), json!({field: ["storage-1"]}));
        check_says(first_answered(world, intent, Some(Coordinating)), |_| (), words);
    }
}

#[test]
fn a_roll_waits_for_its_first_pods_to_prove_the_template() {
    let waiting = first_answered(to_be_rolled(json!({})), Intent::RollZone, Some(TemplateUnproven));
    assert!(!does(&waiting, "take down zone"));
}

#[test]
fn a_coordinator_is_not_rolled_while_dns_caches_may_have_the_old_address_of_another() {
    let is_new: Change = |it| report(it, "storage-1").processes[0].running.as_mut().unwrap().stable = false;
    let world = to_be_rolled(json!({"coordinatorSelection": [{"processClass": "storage"}]}));
    check(world, Intent::RollZone, "take down zone", &[(DnsCachesStale, is_new)]);
}

#[test]
fn no_listener_is_opened_before_the_database_exists() {
    let world = edited(json!({}), json!({"mainContainer": {"enableTls": true}}));
    let due = first_answered(world, Intent::OpenListener, None);
    assert_eq!(answer(&due, Intent::OpenListener, |it| record(it).phase = Phase::Creating), Some(NotCreated));
    assert_eq!(answer(&due, Intent::OpenListener, shared), Some(Shared));
}

#[test]
fn the_official_operators_pods_are_not_all_recreated_while_the_database_is_out_of_reach() {
    let mut world = running(json!({"automationOptions": {"deletionMode": "All"}}));
    world.make_official("unified");
    world.database.is_hung = true;
    assert!(!does(&first_answered(world, Intent::RecreateAll, Some(NeverReached)), "delete Pod"));
}

#[test]
fn our_own_pods_are_all_recreated_though_none_works() {
    let due = just_before(to_be_rolled(json!({"automationOptions": {"deletionMode": "All"}})), "delete Pod");
    let nothing_works = |it: &mut Snapshot| {
        DOWN.1(it);
        it.agents.values_mut().flatten().flat_map(|report| &mut report.processes).for_each(|one| one.running = None);
    };
    assert_eq!(answer(&due, Intent::RecreateAll, nothing_works), None);
}

#[test]
fn all_pods_are_recreated_only_if_they_can_come_back() {
    let world = to_be_rolled(json!({"automationOptions": {"deletionMode": "All"}}));
    check(world, Intent::RecreateAll, "delete Pod db-storage-1", &[CLAIM_DELETED, UPGRADING, REFUSED]);
}

#[test]
fn an_upgrade_is_recorded_only_at_rest() {
    let changes: [(Blocker, Change); _] = [
        ROLLING,
        (OptionsChanging, has_canary),
        RESTARTING,
        (RecordChanging, |it| edit(it, parameters("log", json!(["knob_a=1"])))),
        (NeitherServingNorDown, NOT_SERVING.1),
        (StartedTooRecently, |it| edit(it, json!({"minimumUptimeSecondsForBounce": 5000}))),
    ];
    check(edited(json!({}), json!({"version": "7.4.6"})), Intent::Upgrade, "confirm the move", &changes);
}

#[test]
fn the_configuration_changes_only_as_far_as_the_database_can_bear() {
    let change = json!({"databaseConfiguration": {"storage_engine": "memory", "storage_migration_type": "aggressive"}});
    let changes: [(Blocker, Change); _] = [(CannotConfigure, |it| status(it).data = DataState::Healing), ROLLING];
    check(edited(json!({}), change), Intent::Configure, "configure ", &changes);
}

#[test]
fn a_recovery_is_forced_only_after_a_minute_and_in_a_region_that_had_the_data() {
    let east = json!({"datacenters": [{"id": "east", "priority": 1}]});
    let two_regions = json!({"usable_regions": 2, "regions": [east, {"datacenters": [{"id": "west"}]}]});
    let failover = json!({"revision": 1, "dropRegion": "west", "acceptDataLossIn": "west"});
    let start = json!({"dataCenter": "east", "databaseConfiguration": {"regions": [east]}});
    let mut world = edited(start, json!({"databaseConfiguration": two_regions, "failover": failover}));
    world.database.is_hung = true;
    world.polls.clear();
    let changes: [(Blocker, Change); _] = [
        (MayRecoverByItself, |it| {
            it.cluster
                .status
                .conditions
                .iter_mut()
                .flatten()
                .for_each(|one| one.last_transition_time = to_second(it.now))
        }),
        (NoOtherCopy, |it| it.cluster.status.regions.as_mut().unwrap()[0].has_copy = false),
    ];
    check(world, Intent::ForceRecovery, "force a recovery", &changes);
}

#[test]
fn coordinators_and_listeners_change_only_in_a_database_that_is_ours_and_can_be_reached() {
    let removal = json!({"processGroupsToRemove": ["storage-1"]});
    check(edited(json!({}), removal), Intent::ChangeCoordinators, "change the coordinators", &[DOWN, NO_DNS]);
    let tls = json!({"mainContainer": {"enableTls": true}});
    check(edited(json!({}), tls), Intent::CloseListener, "change the coordinators", &[DOWN, (Shared, shared)]);
}

#[test]
fn a_member_is_excluded_and_removed_only_if_it_can_be_spared() {
    let world = edited(json!({"processCounts": {"storage": 4}}), json!({"processCounts": {"storage": 3}}));
    let one_zone: Change = |it| status(it).processes.iter_mut().for_each(|process| process.zone = "one".into());
    check(world.clone(), Intent::Exclude, "exclude storage-4", &[(TooFewZones, one_zone)]);
    let changes: [(Blocker, Change); _] = [
        NO_REMOVALS,
        (ForeignData, |it| report(it, "storage-4").problems.push(error(Reason::ForeignData))),
        (Coordinating, |it| status(it).connection_string.as_mut().unwrap().id.push('x')),
        (ClientsBehind, |it| {
            record(it).earlier_coordinators = vec!["db-storage-4.db.prod.svc.cluster.local".into()];
            record(it).coordinators_changed_at = Some(it.now);
        }),
        (NotDrained, |it| status(it).processes.iter_mut().for_each(|process| process.has_roles = true)),
    ];
    check(world.clone(), Intent::RemoveDrained, "delete Pod db-storage-4", &changes);
    check(world, Intent::DeleteVolume, "delete PersistentVolumeClaim", &[DOWN]);
}

#[test]
fn a_member_that_serves_data_is_dropped_only_from_a_whole_database() {
    let world = edited(json!({}), json!({"processGroupsToRemoveWithoutExclusion": ["storage-3"]}));
    let changes: [(Blocker, Change); _] = [
        NO_REMOVALS,
        (SuccessorNotServing, |it| report(it, "storage-4").processes[0].running = None),
        NOT_SERVING,
        CLAIM_DELETED,
        ROLLING,
        RESTARTING,
        (CannotDrop, |it| status(it).fault_tolerance = 0),
    ];
    check(world, Intent::DropWorking, "delete Pod db-storage-3", &changes);
}

#[test]
fn a_database_is_created_only_on_its_own_claims_and_from_sound_inputs() {
    let changes: [(Blocker, Change); _] = [
        (ForeignClaim, |it| {
            let labels = it.claims.get_mut("db-log-1-data").unwrap().metadata.labels.as_mut().unwrap();
            labels.insert("foundationdb.org/cluster-id".into(), "other".into());
        }),
        (BadInputs, |it| it.operator.problems.push(error(Reason::FileMissing))),
        (BadInputs, |it| drop(it.secrets.remove(&("prod".into(), "db-tls-active".into())))),
    ];
    check(World::new(spec()), Intent::CreateDatabase, "create the database", &changes);
}

/// The planner's status may be old, so these rest on `fdb-admin` alone.
#[test]
fn fdb_admin_clears_no_zone_that_the_database_cannot_spare() {
    let ask = |mut world: World| {
        let string = world.database.string.clone().unwrap();
        let request = Request::ClearZone { zone: "elsewhere".into(), maintenance_seconds: None, counted: None };
        changes::serve(&Connection(RefCell::new(&mut world), &string), &request).now_or_never().unwrap()
    };
    let whole = edited(json!({}), json!({}));
    assert_eq!(ask(whole.clone()), Answer::Done);

    let mut resting = whole.clone();
    resting.database.maintenance = Some(("another".into(), jiff::Timestamp::MAX));
    assert_eq!(ask(resting), Answer::NotYet("zone another is in maintenance".into()));

    // For a minute, status leaves out a storage server that has died, and calls the data healthy.
    let mut world = whole;
    world.faults.insert("db-storage-3".into(), crate::model::world::Fault::Unschedulable);
    world.delete("Pod", "db-storage-3");
    let answers = Vec::from_iter((0..25).map(|_| {
        world.advance();
        ask(world.clone())
    }));
    let is_counted = |answer: &Answer| matches!(answer, Answer::NotYet(why) if why.contains("storage servers run"));
    assert!(answers.iter().any(is_counted), "{answers:?}");
}

#[test]
fn no_database_is_created_while_an_applications_certificate_would_be_refused() {
    let mut world = World::new(spec());
    world.edit_spec(json!({"mainContainer": {"peerVerificationRules": "S.CN=db-server"}}));
    world.run_for(60);
    assert!(world.objects.secrets.contains_key("db-tls-active"), "the servers' files should pass");
    assert!(world.objects.pods.is_empty() && world.status.is("Degraded"));
}
