//! Random edits and faults, from a seed. `SEEDS=from..to` chooses others, and one seed alone is traced.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fdb_operator::api::ClusterStatus;
use fdb_operator::api::status::ProcessGroup;
use fdb_operator::cluster::names::{RECORD_COPY_ANNOTATION, annotation};
use fdb_operator::cluster::resources::claim::storage_class;
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::model::accidents::{OTHERS_FINALIZER, Saved};
use crate::model::database::Database;
use crate::model::kubernetes::spec;
use crate::model::rules::PASSWORD;
use crate::model::world::{CLAIM, CLUSTER, Fault, World};
use crate::support::{plain, reasons};

const EVENTS: usize = 20;
const MOST_FAILURES: usize = 20;
const USUAL_SEEDS: std::ops::Range<u64> = 0..200;

#[test]
fn any_sequence_of_edits_and_faults_converges() {
    let chosen = std::env::var("SEEDS").ok().map(|text| {
        let (from, to) = text.split_once("..").expect("SEEDS must be from..to");
        from.parse().unwrap()..to.parse().unwrap()
    });
    let seeds = chosen.unwrap_or(USUAL_SEEDS);
    let (next, failed) = (AtomicU64::new(seeds.start), std::sync::Mutex::new(Vec::new()));
    let work = || {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|seed| *seed < seeds.end) {
            if std::panic::catch_unwind(|| play(seed, seeds.end - seeds.start == 1)).is_err() {
                eprintln!("seed {seed} failed; to replay it: hack/soak {seed}..{}", seed + 1);
                failed.lock().unwrap().push(seed);
            }
            if seed % 5000 == 4999 {
                eprintln!("played up to seed {seed}");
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
        world.operator.crash_at = Some(world.operator.writes + world.random.usize(1..20));
        let seconds = [3, 3, 6, 6, 12, 12, 24, 96][world.random.usize(..8)];
        world.run_for(seconds);
    }
    story.end();
}

fn general(setting: &str, value: Value) -> Value {
    json!({"processes": {"general": {setting: value}}})
}

fn claim(change: Value) -> Value {
    general("volumeClaimTemplate", json!({"spec": change}))
}

fn container(variable: &str, value: usize) -> Value {
    let container = json!({"name": "foundationdb", "env": [{"name": variable, "value": format!("{PASSWORD}{value}")}]});
    general("podTemplate", json!({"spec": {"containers": [container]}}))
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

    /// A good edit also undoes any bad one.
    fn edit(&mut self) -> Option<String> {
        let (n, member) =
            (self.world.random.usize(..4), self.any("Pod").map(|pod| self.world.member_of(&pod).to_owned()));
        let redundancy = |mode: &str, storage: usize| json!({"databaseConfiguration": {"redundancy_mode": mode}, "processCounts": {"storage": storage}});
        let (is_sound, change) = match self.world.random.u8(..33) {
            0 => (true, redundancy("double", 3 + n % 3)),
            1 => (true, json!({"processCounts": {"log": 2 + n % 2, "stateless": ([-1, 1][n / 2])}})),
            2 if !self.has_losses => (true, redundancy("single", 1 + n)),
            3 => (self.world.nodes != 4, redundancy("triple", 5)),
            4 => (true, json!({"databaseConfiguration": {"logs": 2 + n}})),
            5 => (true, json!({"databaseConfiguration": {"storage_engine": (["memory", "ssd"][n % 2])}})),
            6 => (true, general("customParameters", json!([format!("knob_a={n}")]))),
            7 => (true, json!({"processes": {"storage": {"customParameters": [format!("knob_b={n}")]}}})),
            8 => (true, container("ADDED", n)),
            9 => (true, claim(json!({"resources": {"requests": {"storage": format!("{}G", 127 + n)}}}))),
            10 if n == 0 => (true, claim(json!({"storageClassName": "fixed"}))),
            11 => (true, json!({"processGroupsToRemove": [member?]})),
            12 if self.has_losses && n < 2 => (true, json!({"processGroupsToRemoveWithoutExclusion": [member?]})),
            13 if self.has_tls => (true, json!({"mainContainer": {"enableTls": n > 0}})),
            14 => (false, json!({"stopped": true})),
            15 => (false, general("customParameters", json!([(["no_such_option=1", "datadir=/"][n / 3])]))),
            16 => (false, container("CRASH", n)),
            17 => (false, general("podTemplate", json!({"spec": {"nodeSelector": {"no": "where"}}}))),
            18 => (false, json!({"mainContainer": {"imageConfigs": [{"tag": "missing"}]}})),
            19 => (false, claim(json!({"storageClassName": "missing"}))),
            20 if self.has_tls => (false, json!({"tls": {"secretRef": {"name": "missing"}}})),
            21 => (false, general("customParameters", json!([format!("tls_password={PASSWORD}")]))),
            22 if n < 2 => (true, json!({"storageServersPerPod": n + 1})),
            23 if n < 2 => (true, json!({"automationOptions": {"deletionMode": (["Zone", "ProcessGroup"][n])}})),
            24 if n == 0 => (true, json!({"version": "7.4.6"})),
            24 if n == 1 => (true, json!({"version": format!("{}.80", &self.sound["version"].as_str()?[..3])})),
            25 => (false, json!({"version": (["7.3.999", "7.4.999", "7.5.999", "8.0.0"][n])})),
            26 if n < 2 => (true, json!({"automationOptions": {"podUpdateStrategy": (["Replace", "Delete"][n])}})),
            27 if n == 0 && self.has_losses => (
                true,
                json!({"coordinatorSelection": [{"processClass": "storage"}, {"processClass": "log", "priority": -1}]}),
            ),
            28 if n < 2 => (true, json!({"routing": {"useDNSInClusterFile": n == 0}})),
            29 if n < 2 => (true, json!({"routing": {"publicIPSource": (["pod", "service"][n])}})),
            29 if n == 2 => (true, json!({"processGroupIDPrefix": "east"})),
            30 => (false, general("customParameters", json!(["knob_stall=1"]))),
            31 if n == 0 => (false, general("podTemplate", json!({"metadata": {"labels": {"team": "no spaces"}}}))),
            31 if n == 1 => (false, general("podTemplate", json!({"spec": {"hostAliases": [{"ip": "10.0.0.1"}]}}))),
            31 if n == 2 => {
                (false, general("podTemplate", json!({"spec": {"readinessGates": [{"conditionType": "Never"}]}})))
            }
            32 if n < 2 => {
                let mut change = container(["ROW", "LINE"][n], 0);
                json_patch::merge(
                    &mut change,
                    &general("customParameters", json!([["locality_row=$ROW", "locality_row=$LINE"][n]])),
                );
                (false, change)
            }
            _ => return None,
        };
        let mut spec = self.sound.clone();
        json_patch::merge(&mut spec, &change);
        if is_sound {
            self.sound = spec.clone();
        }
        self.world.set_spec(spec);
        Some(format!("edit {change}"))
    }

    fn fault(&mut self) -> Option<String> {
        let (pod, volume) = (self.any("Pod")?, self.any(CLAIM)?);
        let world = &mut self.world;
        let node = world.agents.get(&pod).map(|agent| agent.node.clone());
        let choice = world.random.u8(..18);
        let what = match choice {
            0 => {
                world.agents.get_mut(&pod)?.kill(world.now, "");
                format!("kill {pod}")
            }
            1 => {
                world.delete("Pod", &pod);
                format!("delete {pod}")
            }
            2 => format!("evict {pod}: {}", world.evict(&pod)),
            3 => {
                world.delete_every("Pod");
                "delete every pod".into()
            }
            4 if world.lost_nodes.is_empty() => {
                world.lost_nodes.insert(node.clone()?, world.now);
                format!("lose node {}", node?)
            }
            5 if world.tainted_nodes.is_empty() && world.nodes > 0 => {
                world.tainted_nodes.insert(node.clone()?);
                format!("taint node {}", node?)
            }
            6 => {
                let fault = world.random.choice([
                    Fault::Crashing,
                    Fault::Unschedulable,
                    Fault::RefusedAtAdmission,
                    Fault::RejectedByKubelet,
                    Fault::Slow(40),
                ])?;
                world.faults.insert(pod.clone(), fault);
                format!("{fault:?} on {pod}")
            }
            7 => {
                world.dns_is_down = true;
                world.run_for(30);
                world.dns_is_down = false;
                "DNS was down".into()
            }
            8 => {
                let objects = [
                    ("Service", "db"),
                    ("Service", &pod),
                    ("ConfigMap", "db-orders"),
                    ("ConfigMap", "db-config"),
                    ("PodDisruptionBudget", "db"),
                    ("Secret", "db-agent"),
                ];
                let (kind, name) = world.random.choice(objects)?;
                world.remove(kind, name);
                format!("delete {kind} {name}")
            }
            9 if has_record_copy(world) => {
                world.remove("ConfigMap", "db-state");
                "delete the record".into()
            }
            10 if world.lost_nodes.is_empty() => {
                let spec = world.spec().clone();
                world.delete(CLUSTER, "db");
                world.run_for(9);
                world.apply(spec);
                "delete the resource and apply it again".into()
            }
            11 if self.has_losses && can_lose_a_volume(world) => {
                world.delete(CLAIM, &volume);
                world.delete("Pod", volume.trim_end_matches("-data"));
                format!("lose {volume}")
            }
            12 => {
                (0..20).for_each(|_| world.advance());
                "the operator missed a minute of events".into()
            }
            13 if self.has_tls && world.record.as_ref()?.tls.enabled => {
                let what = world.random.choice(["leaf", "ca"])?;
                world.edit(json!({"metadata": {"annotations": {"foundationdb.org/rotate-tls": what}}}));
                format!("rotate the {what}")
            }
            16 if world.database.string.is_some() => {
                world.database.lists_nothing_until = Some(world.now + SignedDuration::from_secs(120));
                "status lists no process for two minutes".into()
            }
            17 if world.has_network_volumes && can_lose_a_volume(world) && world.lost_nodes.is_empty() => {
                world.cordoned_nodes = (2..=world.nodes).map(|number| format!("n{number}")).collect();
                world.delete_every("Pod");
                world.run_for(45);
                world.cordoned_nodes.clear();
                "every node went down, and one came back first".into()
            }
            14 | 15 if !world.faults.is_empty() || !world.lost_nodes.is_empty() || !world.tainted_nodes.is_empty() => {
                self.mend();
                "mend".into()
            }
            _ => return None,
        };
        if matches!(choice, 0..=4 | 6 | 11 | 17) {
            self.world.witness.last_fault = Some(self.world.now);
        }
        Some(what)
    }

    /// Objects that are restored, copied or deleted.
    fn accident(&mut self) -> Option<String> {
        let claim = self.any(CLAIM)?;
        let world = &mut self.world;
        let is_calm =
            world.status.is("Ready") && world.lost_nodes.is_empty() && world.record.as_ref()?.takeover.is_none();
        let what = match world.random.u8(..8) {
            0 | 1 if has_record_copy(world) => match self.backup.take() {
                Some(saved) => {
                    world.put_back(&saved);
                    "put back older ConfigMaps"
                }
                None => {
                    self.backup = Some(world.save(&["ConfigMap"]));
                    "save the ConfigMaps"
                }
            },
            2 if world.record.as_ref()?.has_started() => {
                let mut copy = world.copy_elsewhere();
                copy.run_until(|status| reasons(status).contains(&"CopyOfAnother"));
                copy.run_for(9);
                "copy it to another Kubernetes cluster"
            }
            choice @ (3 | 4) if is_calm => {
                // The copies of the record follow it by a pass.
                let mishaps = std::mem::take(&mut world.operator.mishaps);
                world.operator.crash_at = None;
                world.run_for(12);
                world.operator.mishaps = mishaps;
                if !world.status.is("Ready") {
                    return None;
                }
                let (spec, mut parts) =
                    (world.spec().clone(), [CLUSTER, "ConfigMap", "Secret", CLAIM].map(|kind| world.save(&[kind])));
                world.delete_namespace();
                world.witness.last_fault = Some(world.now);
                if choice == 3 {
                    world.apply(spec);
                    world.run_for(6);
                    world.recover();
                    return Some("delete the namespace, and recover it".into());
                }
                world.random.shuffle(&mut parts);
                for part in &parts {
                    world.put_back(part);
                    world.run_for(6);
                }
                "delete the namespace, and restore it a kind at a time"
            }
            5 if self.has_losses && can_lose_a_volume(world) && world.lost_nodes.is_empty() => {
                world.remove("Pod", claim.trim_end_matches("-data"));
                world.agents.remove(claim.trim_end_matches("-data"));
                world.empty_volume(&claim);
                world.witness.last_fault = Some(world.now);
                return Some(format!("empty {claim}"));
            }
            6 if world.lost_nodes.is_empty() => {
                let spec = world.spec().clone();
                world.edit(json!({"metadata": {"finalizers": [OTHERS_FINALIZER]}}));
                world.delete(CLUSTER, "db");
                world.run_for(24);
                world.edit(json!({"metadata": {"finalizers": null}}));
                world.run_for(9);
                world.apply(spec);
                "delete the resource under a finalizer, and apply it again"
            }
            _ => return None,
        };
        Some(what.into())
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

    /// A patch that came while nothing ran was taken on trust, and must be mended within its series.
    fn mend_version(&mut self) {
        let running = self.world.record.as_ref().map(|record| record.running_version);
        if let Some(missing) = running.filter(|version| version.patch == 999 && version.minor == 3) {
            self.world.edit_spec(json!({"version": format!("{}.80", missing.series())}));
            self.world
                .run_until(|status| status.running_version.as_ref().is_some_and(|version| !version.ends_with("999")));
            self.world.set_spec(self.sound.clone());
        }
    }

    /// Two problems are left to the user: successors that crowded into too few zones while nodes were away, and good
    /// options that were blamed for a fault during their trial.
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
    let configuration = configuration.unwrap().arguments();
    let database = format!("{configuration:?} {excluded:?} {maintenance:?} {}", world.database.coordinators().len());
    numbered.chain(others.map(|key| format!("{key:?}"))).chain([database]).collect()
}
