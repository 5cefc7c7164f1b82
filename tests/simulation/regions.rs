//! Three sites, each under its own operator.

use fdb_operator::api::sites::AtRisk;
use fdb_operator::cluster::names::{FINALIZER, SHARING_FINALIZER};
use fdb_operator::dns;
use fdb_operator::fdb::sites::lock::DEFAULT_PREFIX;
use fdb_operator::fdb::sites::{PREFIX, Sites};
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::model::sites::AllSites;
use crate::model::world::{CLUSTER, Fault, World, told};
use crate::support::*;

const EAST: usize = 0;
const WEST: usize = 1;
const MID: usize = 2;

fn regions(change: Value) -> AllSites {
    linked(&two_regions(&change))
}

fn until_told(all: &mut AllSites, site: usize, words: &str) {
    let says = |world: &World| {
        told(&world.status).into_iter().chain([&world.operator.last_refusal]).any(|message| message.contains(words))
    };
    all.run_until(|all| says(&all.sites[site]));
}

fn runs(all: &AllSites, site: usize) -> bool {
    all.sites[site].agents.values().any(|agent| agent.report.start.is_some())
}

fn force(all: &mut AllSites, site: usize, lost: &str, has_lost_quorum: bool) {
    all.database.forsaken_regions.insert(lost.into());
    let failover =
        json!({"revision": 1, "dropRegion": lost, "acceptDataLossIn": lost, "acceptLostQuorum": has_lost_quorum});
    all.sites[site].edit_spec(json!({"failover": failover}));
}

#[test]
fn a_site_starts_only_once_it_and_the_others_reach_each_other() {
    let mut all = AllSites::new(&two_regions(&json!({})));
    all.ask_to_create();
    all.run_until(|all| all.sites[EAST].status.is("Available"));
    all.database.cut = Some("west".into());
    all.link();
    until_told(&mut all, WEST, "the operator of this site cannot resolve db-storage-");

    (all.database.cut, all.database.blocked) = (None, Some(("east".into(), "west".into())));
    until_told(
        &mut all,
        WEST,
        "the operator of site east resolves db-storage-3.db.prod.svc.west.test, and has no route",
    );
    all.run_for(300);
    assert!(runs(&all, MID) && !runs(&all, WEST));
    all.mend();
    all.settle();
    assert!(Sites::from_keys(all.database.under(PREFIX)).probes.is_empty());
}

#[test]
fn a_new_ca_waits_for_the_other_sites_applications() {
    let mut all = regions(json!({"mainContainer": {"enableTls": true}}));
    all.sites[MID].edit_spec(json!({"tls": {"gracePeriod": "20m"}}));
    let serial = |all: &AllSites| all.sites[WEST].status.tls.as_ref().unwrap().serial.clone();
    let before = serial(&all);
    ask_for(&mut all.sites[WEST], "ca");
    until_told(&mut all, WEST, "does not trust the new CA");
    all.link();
    until_told(&mut all, WEST, "the applications of site mid have its spec.tls.gracePeriod");
    all.run_for(15 * 60);
    assert_eq!(serial(&all), before);
    all.run_until(|all| serial(all) != before);
}

#[test]
fn the_region_that_is_left_repairs_and_adds_pods_and_knows_that_it_has_the_only_copy() {
    let mut all = regions(json!({"automationOptions": {"replacements": {"failureDetectionTimeSeconds": 100}}}));
    let at_risk = |all: &AllSites| Vec::from_iter(all.sites[WEST].status.regions.iter().flatten().map(|it| it.at_risk));
    assert_eq!(at_risk(&all), [AtRisk::Nothing; 2]);
    all.lose(EAST);
    until_told(&mut all, WEST, "no process runs in east");
    assert_eq!(at_risk(&all), [AtRisk::Nothing, AtRisk::Everything]);

    all.sites[WEST].delete("Pod", "db-storage-1");
    all.run_for(60);
    assert!(all.database.up.contains("west-storage-1"));
    all.sites[WEST].faults.insert("db-storage-2".into(), Fault::Unschedulable);
    all.sites[WEST].delete("Pod", "db-storage-2");
    all.run_until(|all| all.database.up.contains("west-storage-4"));
    until_told(&mut all, WEST, "east must be back, or be dropped");

    all.sites[WEST].edit_spec(json!({"failover": {"revision": 1, "dropRegion": "east"}}));
    all.run_until(|all| !all.sites[WEST].objects.claims.contains_key("db-storage-2-data"));
    assert!(all.is_available());
}

#[test]
fn a_recovery_is_forced_only_after_a_minute_and_in_a_region_with_a_copy() {
    let no_satellites = [
        json!({"datacenters": [{"id": "east", "priority": 2}]}),
        json!({"datacenters": [{"id": "west", "priority": 1}]}),
    ];
    let mut all = regions(json!({"databaseConfiguration": {"regions": no_satellites}}));
    all.lose(EAST);
    let mut with_no_copy = all.clone();
    all.run_for(15);
    force(&mut all, WEST, "east", false);
    until_told(&mut all, WEST, "has a minute to recover by itself");
    assert!(!all.is_available());
    all.run_until(AllSites::is_available);
    all.mend();
    all.settle();
    assert!(all.database.active.as_deref() == Some("west") && all.database.standby.is_none());

    with_no_copy.run_for(15);
    with_no_copy.sites[WEST].status.regions.iter_mut().flatten().for_each(|region| region.has_copy = false);
    force(&mut with_no_copy, WEST, "east", false);
    until_told(&mut with_no_copy, WEST, "not known to have had all of the data");
}

#[test]
fn the_last_site_goes_on_without_the_quorum_only_if_that_is_accepted() {
    let mut all = regions(json!({}));
    let id = all.database.string.as_ref().unwrap().id.clone();
    all.lose(EAST);
    all.lose(MID);
    all.run_for(15);

    let mut unaccepted = all.clone();
    force(&mut unaccepted, WEST, "east", false);
    until_told(&mut unaccepted, WEST, "even a forced recovery needs one");
    let mut elsewhere = all.clone();
    force(&mut elsewhere, WEST, "west", true);
    until_told(&mut elsewhere, WEST, "this site is not in the region that is kept");
    let mut with_another = all.clone();
    with_another.sites[MID].lost_nodes.pop_first();
    force(&mut with_another, WEST, "east", true);
    until_told(&mut with_another, WEST, "a coordinator of another site answers");

    force(&mut all, WEST, "east", true);
    all.run_until(|all| all.database.string.as_ref().is_some_and(|it| it.id != id && it.coordinators.len() == 3));
    all.mend();
    all.settle();
    assert_eq!(all.database.active.as_deref(), Some("west"));
}

#[test]
fn a_site_stops_only_if_the_database_can_spare_it_or_all_stop_or_that_is_allowed() {
    let mut start = regions(json!({}));
    start.sites[EAST].edit_spec(json!({"stopped": true}));
    until_told(&mut start, EAST, "they are in east, the active region");
    start.run_for(300);
    assert!(runs(&start, EAST));

    let mut all = start.clone();
    all.sites[WEST].edit_spec(json!({"failover": {"revision": 1, "activeRegion": "west"}}));
    all.run_until(|all| !runs(all, EAST));
    all.sites[MID].edit_spec(json!({"stopped": true}));
    all.run_for(300);
    assert!(runs(&all, MID) && all.is_available());
    all.sites[WEST].edit_spec(json!({"stopped": true}));
    all.run_until(|all| all.sites.iter().all(|world| world.objects.pods.is_empty()));

    // An outage that begins meanwhile is no reason to stop, and one that came first is.
    let mut all = start.clone();
    all.lose(MID);
    all.run_for(300);
    assert!(!all.is_available() && runs(&all, EAST));
    all.sites[WEST].edit_spec(json!({"stopped": true}));
    all.run_until(|all| !runs(all, WEST));

    let allow = |all: &mut AllSites, uid| {
        all.sites[EAST].edit(json!({"metadata": {"annotations": {"foundationdb.org/allow-outage": uid}}}))
    };
    allow(&mut start, Some("of another resource".to_owned()));
    start.run_for(60);
    assert!(runs(&start, EAST));
    let uid = start.sites[EAST].objects.clusters["db"].metadata.uid.clone();
    allow(&mut start, uid);
    start.run_until(|all| !runs(all, EAST));
}

#[test]
fn of_two_zones_that_are_deleted_together_one_goes_and_the_other_keeps_its_data() {
    let mut all = linked(&three_zones(&json!({"deletionPolicy": "Delete"})));
    assert!(all.sites.iter().all(|world| {
        world.objects.clusters["db"].metadata.finalizers.iter().flatten().any(|it| it == SHARING_FINALIZER)
    }));
    for site in [0, 1] {
        all.sites[site].delete(CLUSTER, "db");
    }
    all.run_for(900);
    assert!(all.is_available() && runs(&all, 0) != runs(&all, 1));
    // Nor does an outage let it go, as its volumes are the way back.
    all.lose(2);
    all.run_for(600);
    assert_eq!(all.sites.iter().filter(|world| world.objects.claims.len() == 2).count(), 2);
}

#[test]
fn a_stopped_site_or_one_that_kubernetes_takes_down_keeps_volumes_that_the_others_need() {
    let start = linked(&three_zones(&json!({"deletionPolicy": "Delete"})));
    let claims = |all: &AllSites| Vec::from_iter(all.sites.iter().map(|world| world.objects.claims.len()));
    let mut all = start.clone();
    all.each(|world| world.edit_spec(json!({"stopped": true})));
    all.run_until(|all| all.sites.iter().all(|world| world.objects.pods.is_empty()));
    all.sites[0].delete(CLUSTER, "db");
    until_told(&mut all, 0, "may need this resource's processes or volumes");
    all.run_for(120);
    assert_eq!(claims(&all), [2; 3]);

    let mut all = start.clone();
    let finalizers = json!(["foregroundDeletion", FINALIZER, SHARING_FINALIZER]);
    all.sites[0].edit(json!({"metadata": {"finalizers": finalizers}}));
    all.sites[0].delete(CLUSTER, "db");
    all.run_for(120);
    assert_eq!(all.sites[0].objects.clusters["db"].metadata.finalizers, Some(vec!["foregroundDeletion".into()]));
    assert_eq!(claims(&all), [2; 3]);

    let mut all = start;
    all.each(|world| world.delete(CLUSTER, "db"));
    all.run_until(|all| claims(all) == [0; 3] && all.sites.iter().all(|world| world.objects.clusters.is_empty()));
}

#[test]
fn fdb_admin_passes_over_the_names_that_most_agents_get_no_answer_for() {
    let mut all = regions(json!({}));
    let mut snapshot = all.at(WEST, |world| world.snapshot(false));
    let record = snapshot.readable_record().unwrap().clone();
    let name = "db-storage-1.db.prod.svc.east.test";
    let lists_it = Vec::from_iter(["db-storage-1", "db-storage-2"].map(|pod| {
        let fault =
            dns::Fault { name: name.into(), resolver: ([10, 96, 0, 10], 53).into(), failure: dns::Failure::TimedOut };
        snapshot.agents.get_mut(pod).unwrap().as_mut().unwrap().dns_faults.push(fault);
        snapshot.admin_connection_string(&record).unwrap().to_string().contains(name)
    }));
    assert_eq!(lists_it, [true, false]);
}

#[test]
fn an_upgrade_waits_for_a_site_that_has_staged_it_and_has_just_been_cut_off() {
    let mut all = regions(json!({}));
    all.sites[WEST].edit_spec(json!({"processCounts": {"storage": 4}}));
    all.settle();
    let upgrade = json!({"version": "7.4.6"});
    all.sites[MID].edit_spec(upgrade.clone());
    until_told(&mut all, MID, "has staged it too");
    all.run_for(30);
    all.database.cut = Some("mid".into());
    all.each(|world| world.edit_spec(upgrade.clone()));
    all.run_for(300);
    assert!(all.sites.iter().all(|world| world.record.as_ref().unwrap().site.as_ref().unwrap().upgrade.is_none()));
    assert_eq!(all.database.protocol, Some((7, 3)));
    all.mend();
    all.settle();
    assert_eq!(all.database.protocol, Some((7, 4)));
}

#[test]
fn the_satellite_stops_only_once_the_other_region_has_room_for_its_logs() {
    let mut all = regions(json!({}));
    until_told(&mut all, EAST, "no other satellite has the zones to stand in for mid");
    all.sites[MID].edit_spec(json!({"stopped": true}));
    until_told(&mut all, MID, "no other satellite has room for the logs of east");
    all.sites[WEST].edit_spec(json!({"processCounts": {"storage": 4}}));
    until_told(&mut all, EAST, "site mid runs no process");
    assert!(all.is_available() && !runs(&all, MID));
}

#[test]
fn two_sites_roll_in_turn_with_clocks_a_minute_apart() {
    let mut all = regions(json!({"lockOptions": {"lockDurationMinutes": 1}}));
    let skew = SignedDuration::from_secs(60);
    (all.sites[WEST].site.as_mut().unwrap().skew, all.sites[WEST].now) = (skew, all.sites[WEST].now + skew);
    all.each(add_variable);
    all.settle();
    assert!(all.sites.iter().all(|world| world.starts.len() == 3));
}

#[test]
fn a_site_is_taken_over_under_the_lock_and_what_the_official_operator_had_pending_is_cleared() {
    let mut all = linked(&three_zones(&json!({})));
    let pending = |site: &str| [DEFAULT_PREFIX, format!("/pendingForRestart/{site}/{site}-log-1").as_bytes()].concat();
    all.database.keys.extend(["one", "two"].map(|site| (pending(site), b"\x14".into())));
    all.at(1, |world| world.make_official("unified"));
    all.sites[1].official_runs = true;
    all.sites[1]
        .agents
        .values_mut()
        .for_each(|agent| agent.report.processes[0].running.as_mut().unwrap().command_digest.push('x'));
    all.each(|world| world.edit_spec(json!({"databaseConfiguration": {"logs": 7}})));
    until_told(&mut all, 0, "site two has left no note, and may run the official operator");

    all.sites[1].official_runs = false;
    all.sites[1].operator.wake();
    add_variable(&mut all.sites[2]);
    all.settle();
    assert!(all.sites[1].agents.values().all(|agent| !agent.is_monitor));
    assert_eq!(["one", "two"].map(|site| all.database.keys.contains_key(&pending(site))), [true, false]);
    assert_eq!(all.database.configuration.unwrap().logs, 7);
}
