//! Random edits and faults, from a seed. `SEEDS=from..to` chooses others, and one seed alone is traced.

mod accidents;
mod backups;
mod edits;
mod faults;
mod sites;

use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fdb_operator::api::ClusterStatus;
use fdb_operator::api::status::ProcessGroup;
use fdb_operator::cluster::names::{RECORD_COPY_ANNOTATION, annotation};
use fdb_operator::cluster::resources::claim::storage_class;
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::model::accidents::Saved;
use crate::model::backups::Backups;
use crate::model::database::Database;
use crate::model::kubernetes::spec;
use crate::model::world::{CLAIM, World};
use crate::support::{plain, reasons};

const EVENTS: usize = 20;
const MOST_FAILURES: usize = 20;

#[test]
fn any_sequence_of_edits_and_faults_converges() {
    play_each("cluster", 0..200, play);
}

fn play_each(kind: &str, usual: Range<u64>, play: impl Fn(u64, bool) + Sync + RefUnwindSafe) {
    let chosen = std::env::var("SEEDS").ok().map(|text| {
        let (from, to) = text.split_once("..").expect("SEEDS must be from..to");
        from.parse().unwrap()..to.parse().unwrap()
    });
    let seeds = chosen.unwrap_or(usual);
    let (next, failed) = (AtomicU64::new(seeds.start), std::sync::Mutex::new(Vec::new()));
    let work = || {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|seed| *seed < seeds.end) {
            if std::panic::catch_unwind(|| play(seed, seeds.end - seeds.start == 1)).is_err() {
                eprintln!("{kind} seed {seed} failed; to replay it: hack/soak {seed}..{}", seed + 1);
                failed.lock().unwrap().push(seed);
            }
            if seed % 5000 == 4999 {
                eprintln!("played up to {kind} seed {seed}");
            }
            if failed.lock().unwrap().len() >= MOST_FAILURES {
                return;
            }
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| drop(scope.spawn(work)))
    });
    assert_eq!(failed.into_inner().unwrap(), [0; 0], "these seeds failed");
}

struct Story {
    world: World,
    /// Whether copies may be destroyed. Otherwise there may be only one.
    has_losses: bool,
    has_tls: bool,
    /// The last spec that can be met.
    sound: Value,
    /// The ConfigMaps of an earlier time.
    backup: Option<Saved>,
}

fn play(seed: u64, is_traced: bool) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (has_losses, has_tls) = (random.bool(), random.u8(..10) == 0);
    let replacements = json!({
        "failureDetectionTimeSeconds": 100, "taintReplacementTimeSeconds": 10,
        "taintReplacementOptions": [{"key": "retiring", "durationInSeconds": 10}],
    });
    let mut sound = plain(json!({
        "mainContainer": {"enableTls": has_tls},
        "databaseConfiguration": {"storage_migration_type": "aggressive"},
        "automationOptions": {"replacements": replacements, "maintenanceModeOptions": {"maintenanceModeTimeSeconds": 120}},
        "processes": {"general": {"volumeClaimTemplate": {"spec": {"storageClassName": "expandable"}}}},
    }));
    if seed % 4 == 3 {
        sound["routing"] =
            json!({"useDNSInClusterFile": false, "publicIPSource": (["pod", "service"][random.usize(..2)])});
    }
    let mut world = World::new(sound.clone());
    (world.nodes, world.tick) = ([0, 4, 6][random.usize(..3)], SignedDuration::from_secs(3));
    (world.random, world.operator.is_traced) = (random, is_traced);
    world.operator.shuffles = true;
    world.operator.mishaps = [0, 3, 15][world.random.usize(..3)];
    world.has_network_volumes = world.nodes > 0 && seed % 5 == 1;
    world.reuses_ips = seed.is_multiple_of(3);
    world.database.counting_seconds = if seed.is_multiple_of(7) { 0 } else { 30 };
    let mut story = Story { world, has_losses, has_tls, sound, backup: None };
    if seed % 10 == 9 && !has_tls {
        story.world.settle();
        let image_type = if story.world.random.u8(..4) == 0 { "split" } else { "unified" };
        story.world.make_official(image_type);
        // Until then, deleting the resource deletes the data, as it did before.
        story.world.run_until(|status| status.is("Available"));
    } else if story.world.random.u8(..5) > 0 {
        story.world.run_until(|status| status.is("Available"));
    }
    backups::begin(story.world.backups.insert(Backups::new(seed, is_traced).into()));
    let mut events = 0;
    while events < EVENTS {
        let event = match story.world.random.u8(..10) {
            0 => story.accident(),
            1..=5 => story.edit(),
            _ => story.fault(),
        };
        let Some(event) = event else { continue };
        events += 1;
        if is_traced {
            println!("{:.0} *** {event}", story.world.now);
        }
        let world = &mut story.world;
        world.backups.iter_mut().for_each(|backups| backups::happen(backups));
        world.operator.crash_at = Some(world.operator.writes + world.random.usize(1..20));
        let seconds = [3, 3, 6, 6, 12, 12, 24, 96][world.random.usize(..8)];
        world.run_for(seconds);
    }
    story.end();
}

fn can_lose_a_volume(world: &World) -> bool {
    world.database.is_at_rest
        && world.fresh_status().spare_zones() > 0
        && world.database.shards.iter().all(|holders| holders.is_subset(&world.database.up))
        && world.database.up.len() == world.objects.pods.len()
        && world.witness.forsaken.iter().all(|member| !world.database.up.contains(member))
}

fn has_record_copy(world: &World) -> bool {
    world.objects.claims.values().any(|claim| annotation(&claim.metadata, RECORD_COPY_ANNOTATION).is_some())
}

impl Story {
    fn any(&mut self, kind: &str) -> Option<String> {
        let names = self.world.objects.of(kind).names_where(&|_| true);
        self.world.random.choice(names)
    }

    fn mend(&mut self) {
        self.world.faults.clear();
        self.world.lost_nodes.clear();
        self.world.tainted_nodes.clear();
    }

    /// With all mended, it must end as a new cluster of the same spec would.
    fn end(mut self) {
        self.mend();
        // With one copy, pods are rolled only if they may all go at once.
        if self.sound["databaseConfiguration"]["redundancy_mode"] == "single" {
            self.sound["automationOptions"]["deletionMode"] = json!("All");
        }
        json_patch::merge(&mut self.sound, &json!({"mainContainer": {"enableTls": self.has_tls}}));
        self.world.set_spec(self.sound.clone());
        self.world.edit(json!({"metadata": {"annotations": null}}));
        (self.world.operator.mishaps, self.world.operator.crash_at) = (0, None);
        self.mend_version();
        self.follow_help();
        self.world.discard();
        self.world.settle();
        self.world.run_for(40);
        self.world.settle();
        let writes = self.world.operator.writes;
        self.world.now += SignedDuration::from_hours(3);
        self.world.run_for(6);
        assert_eq!(self.world.operator.writes, writes, "rule 10");
        let database = &self.world.database;
        assert!(database.shards.iter().all(|holders| holders.len() == database.replicas()), "copies were lost");
        assert!(database.excluded_runs.is_empty(), "a hand-over has left its exclusion");

        let mut backups = self.world.backups.take().unwrap();
        backups.follow(&self.world);
        backups::end(&mut backups);

        let mut fresh = World::new(self.sound);
        (fresh.nodes, fresh.tick) = (self.world.nodes, self.world.tick);
        fresh.settle();
        let (edited, created) = (shape(&self.world), shape(&fresh));
        assert!(
            edited == created,
            "edited and created differ in {:#?}",
            Vec::from_iter(edited.symmetric_difference(&created))
        );
    }

    /// A patch that came while nothing ran was taken on trust, and must be mended within its minor version.
    fn mend_version(&mut self) {
        let running = self.world.record.as_ref().map(|record| record.running_version);
        if let Some(missing) = running.filter(|version| version.patch == 999 && version.minor == 3) {
            self.world.edit_spec(json!({"version": format!("{}.80", missing.major_minor())}));
            self.world
                .run_until(|status| status.running_version.as_ref().is_some_and(|version| !version.ends_with("999")));
            self.world.set_spec(self.sound.clone());
        }
    }

    /// Two problems are left to the user: successors that crowded into too few zones while nodes were away, and good
    /// options that were blamed for a fault during their canary.
    fn follow_help(&mut self) {
        let is_blamed = |status: &ClusterStatus| reasons(status).contains(&"OptionsRejected");
        let is_crowded = |status: &ClusterStatus| {
            reasons(status).iter().any(|reason| ["NotEnoughFaultDomains", "CoordinatorsNotSpread"].contains(reason))
        };
        for _ in 0..16 {
            self.world.run_until(|status| status.is("Ready") || is_crowded(status) || is_blamed(status));
            self.world.run_for(30);
            match &self.world.status {
                status if is_blamed(status) => self.make_the_edit_again(),
                status if is_crowded(status) => self.replace_the_most_crowded(),
                status if status.is("Ready") => return,
                _ => {}
            }
        }
    }

    fn make_the_edit_again(&mut self) {
        self.world.edit_spec(json!({"logGroup": "other"}));
        self.world.run_for(3);
        self.world.set_spec(self.sound.clone());
    }

    fn replace_the_most_crowded(&mut self) {
        let groups = self.world.status.process_groups.iter().flatten();
        let staying =
            groups.filter(|group| group.removal_cause.is_none() && group.process_class.as_deref() != Some("stateless"));
        let crowd =
            |group: &&ProcessGroup| staying.clone().filter(|other| other.fault_domain == group.fault_domain).count();
        let mut listed = self.sound["processGroupsToRemove"].as_array().cloned().unwrap_or_default();
        listed.push(json!(staying.clone().max_by_key(crowd).unwrap().process_group_id));
        self.sound["processGroupsToRemove"] = listed.into();
        self.world.set_spec(self.sound.clone());
        self.world.run_for(90);
    }
}

/// All that the spec decides, with no indexes.
fn shape(world: &World) -> BTreeSet<String> {
    let class = |name: &str| name.split('-').nth(1).unwrap().to_owned();
    let pods = world.objects.pods.iter().map(|(name, pod)| {
        let (container, report) = (&spec(pod).containers[0], &world.agents[name].report);
        let arguments = Vec::from_iter(report.running().map(|running| &running.arguments));
        let variable = &container.env.as_ref().unwrap()[0];
        json!([
            class(name),
            container.image,
            variable,
            spec(pod).node_selector,
            arguments,
            world.objects.services.contains_key(name),
            report.member.starts_with("east")
        ])
        .to_string()
    });
    let claims = world.objects.claims.iter();
    let claims = claims.map(|(name, claim)| json!([class(name), storage_class(claim), claim.status]).to_string());
    let mut members: Vec<String> = pods.chain(claims).collect();
    members.sort();
    let numbered = members.chunk_by(|a, b| a == b).map(|alike| format!("{} of {}", alike.len(), alike[0]));
    let others = world.objects.keys().into_iter().filter(|(kind, name)| {
        !["Pod", CLAIM].contains(kind) && !name.contains("-tls-") && !world.objects.pods.contains_key(name)
    });
    let Database { configuration, excluded, maintenance, .. } = &world.database;
    let configuration = configuration.as_ref().unwrap().arguments();
    let database = format!("{configuration:?} {excluded:?} {maintenance:?} {}", world.database.coordinators().len());
    numbered.chain(others.map(|key| format!("{key:?}"))).chain([database]).collect()
}
