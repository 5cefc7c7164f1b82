//! Three sites under their own operators, with cuts, lost sites, clocks that differ and manifests that are behind.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use fdb_operator::fdb::sites::lock::DEFAULT_PREFIX;
use fdb_operator::fdb::sites::site_of;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::play_each;
use crate::model::sites::AllSites;
use crate::model::world::{Fault, World};
use crate::support::*;

const EVENTS: usize = 10;
/// The manual asks for clocks that agree within a minute.
const MOST_SKEW_SECONDS: i64 = 30;

#[test]
fn sites_converge_after_any_sequence_of_edits_cuts_and_losses() {
    play_each("site", 0..100, play);
}

fn manifests(kind: usize) -> Vec<Value> {
    let tls = json!({"mainContainer": {"enableTls": kind >= 2}});
    if kind.is_multiple_of(2) { two_regions(&tls) } else { three_zones(&tls) }
}

/// Most seeds begin here, as setting up would take most of their time.
static LINKED: [LazyLock<std::sync::Mutex<AllSites>>; 4] = [
    LazyLock::new(|| linked(&manifests(0)).into()),
    LazyLock::new(|| linked(&manifests(1)).into()),
    LazyLock::new(|| linked(&manifests(2)).into()),
    LazyLock::new(|| linked(&manifests(3)).into()),
];

struct Story {
    all: AllSites,
    random: fastrand::Rng,
    has_regions: bool,
    /// What all manifests are to have, the latest last. The number of logs tells each from the others.
    revisions: Vec<Value>,
    /// For each site, the numbers of logs that its operator has been asked for since the database's last changed.
    asked: [BTreeSet<u64>; 3],
}

fn play(seed: u64, is_traced: bool) {
    let mut random = fastrand::Rng::with_seed(seed);
    let kind = random.usize(..2) + 2 * usize::from(random.u8(..25) == 0);
    let is_new = random.u8(..10) == 0;
    let mut all = if is_new { AllSites::new(&manifests(kind)) } else { LINKED[kind].lock().unwrap().clone() };
    all.ask_to_create();
    all.database.counting_seconds = if random.bool() { 0 } else { 30 };
    for world in &mut all.sites {
        // Clocks only jump forward.
        let skew = SignedDuration::from_secs(random.i64(0..=2 * MOST_SKEW_SECONDS));
        (world.site.as_mut().unwrap().skew, world.now) = (skew, world.now + skew);
        (world.random, world.operator.is_traced, world.operator.shuffles) = (random.fork(), is_traced, true);
        world.operator.mishaps = [0, 0, 3, 15][random.usize(..4)];
    }
    let first = json!({"version": "7.3.79", "databaseConfiguration": {"logs": 3}});
    let mut story =
        Story { all, random, has_regions: kind.is_multiple_of(2), revisions: vec![first], asked: Default::default() };
    let mut events = 0;
    while events < EVENTS {
        let site = story.random.usize(..3);
        let event = match story.random.u8(..10) {
            0..=3 => story.edit(site),
            4..=5 if story.has_regions => story.fail_over(site),
            _ => story.fault(site),
        };
        let Some(event) = event else { continue };
        events += 1;
        let world = &mut story.all.sites[site];
        if is_traced {
            println!("{:.0} *** {}: {event}", world.true_time(), world.name());
        }
        world.operator.crash_at = Some(world.operator.writes + world.random.usize(1..20));
        for _ in 0..[1, 1, 2, 3, 6, 12, 24][story.random.usize(..7)] {
            story.pass(is_new);
        }
    }
    story.end();
}

fn logs_in(world: &World) -> u64 {
    world.spec()["databaseConfiguration"]["logs"].as_u64().unwrap_or(3)
}

impl Story {
    /// A manifest that is behind undoes nothing: the database changes only to what each site that runs has asked for.
    fn pass(&mut self, keeps_linking: bool) {
        let logs = |all: &AllSites| all.database.configuration.as_ref().map(|it| u64::from(it.logs));
        let (before, up) = (logs(&self.all), self.all.database.up.clone());
        if keeps_linking {
            self.all.link();
        }
        self.all.pass();
        let changed = logs(&self.all).filter(|now| before.is_some_and(|before| before != *now));
        for (world, asked) in self.all.sites.iter().zip(&mut self.asked) {
            asked.insert(logs_in(world));
            let runs = up.iter().any(|member| site_of(member) == world.name() && self.all.database.up.contains(member));
            if let Some(logs) = changed.filter(|_| runs) {
                assert!(asked.contains(&logs), "{} never asked for {logs} logs", world.name());
                *asked = [logs, logs_in(world)].into();
            }
        }
    }

    fn edit(&mut self, site: usize) -> Option<String> {
        let (number, mut latest) = (self.random.u32(..), self.revisions.last().unwrap().clone());
        let world = &mut self.all.sites[site];
        let class = if world.name() == "mid" { "log" } else { "storage" };
        let patch = match self.random.u8(..12) {
            0 | 1 => {
                latest["databaseConfiguration"]["logs"] = json!(self.revisions.len() + 3);
                if self.random.u8(..4) == 0 {
                    latest["version"] = json!("7.4.6");
                }
                self.revisions.push(latest.clone());
                latest
            }
            2 | 3 => {
                self.all.each(|world| world.edit_spec(latest.clone()));
                return Some(format!("every site gets {latest}"));
            }
            4 => {
                let mut stale = self.random.choice(&self.revisions)?.clone();
                stale["failover"] = Value::Null;
                stale
            }
            5 | 6 => {
                let container =
                    json!({"name": "foundationdb", "env": [{"name": "ADDED", "value": number.to_string()}]});
                let patch = json!({"processes": {"general": {"podTemplate": {"spec": {"containers": [container]}}}}});
                self.all.sites[self.random.usize(..3)].edit_spec(patch.clone());
                patch
            }
            7 => parameters("general", json!([format!("knob_a={number}")])),
            8 => {
                json!({"processGroupsToRemove": [self.random.choice(world.agents.values().collect::<Vec<_>>())?.report.member]})
            }
            9 => json!({"processCounts": {class: self.random.u8(..2) + if self.has_regions { 3 } else { 1 }}}),
            10 => json!({"stopped": world.spec()["stopped"] != true}),
            _ if world.spec()["mainContainer"]["enableTls"] == true => {
                ask_for(world, "ca");
                return Some("change the CA".into());
            }
            _ => return None,
        };
        self.all.sites[site].edit_spec(patch.clone());
        Some(format!("edit {patch}"))
    }

    /// As the plugin would, with what this site knows.
    fn fail_over(&mut self, site: usize) -> Option<String> {
        let (world, region) = (&mut self.all.sites[site], self.random.choice(["east", "west"])?);
        let known =
            world.status.failover.as_ref().map(|it| it.revision).max(world.spec()["failover"]["revision"].as_i64());
        let mut failover = json!({"revision": known.unwrap_or(0) + 1, "activeRegion": null, "dropRegion": null, "acceptDataLossIn": null});
        match self.random.u8(..4) {
            _ if world.status.regions.as_ref()?.len() < 2 && self.random.bool() => {}
            0 => failover["activeRegion"] = json!(region),
            1 => failover["dropRegion"] = json!(region),
            _ if !world.status.is("Available") => {
                (failover["dropRegion"], failover["acceptDataLossIn"]) = (json!(region), json!(region));
                self.all.database.forsaken_regions.insert(region.into());
            }
            _ => {}
        }
        world.edit_spec(json!({"failover": failover}));
        Some(format!("failover {failover}"))
    }

    fn fault(&mut self, site: usize) -> Option<String> {
        let pod = self.random.choice(Vec::from_iter(self.all.sites[site].agents.keys().cloned()));
        let (choice, name) = (self.random.u8(..12), self.all.sites[site].name().to_owned());
        let what = match choice {
            0 | 1 if self.all.database.string.is_some() => {
                self.all.database.cut = Some(name);
                "cut off".into()
            }
            2 => {
                self.all.lose(site);
                "lost".into()
            }
            3 => {
                self.all.sites[site].site.as_mut()?.operator_is_down = true;
                "its operator is down".into()
            }
            4 => self.all.at(site, |world| {
                world.agents.get_mut(pod.as_ref()?)?.kill(world.now, "");
                Some(format!("kill {pod:?}"))
            })?,
            5 => self.all.at(site, |world| {
                world.delete("Pod", pod.as_ref()?);
                Some(format!("delete {pod:?}"))
            })?,
            6 => self.all.at(site, |world| {
                world.cordoned_nodes.insert(world.agents[pod.as_ref()?].node.clone());
                Some(format!("drain the node of {pod:?}: {}", world.evict(pod.as_ref()?)))
            })?,
            7 => {
                let fault = self.random.choice([Fault::Crashing, Fault::Unschedulable, Fault::Slow(40)])?;
                self.all.sites[site].faults.insert(pod.clone()?, fault);
                format!("{fault:?} on {pod:?}")
            }
            _ => {
                self.all.mend();
                self.all.link();
                return Some("all is mended, and linked".into());
            }
        };
        self.all.each(|world| world.witness.last_fault = Some(world.now));
        Some(what)
    }

    /// With all mended and every manifest the latest, it must end as those say.
    fn end(mut self) {
        let (all, mut latest) = (&mut self.all, self.revisions.pop().unwrap());
        latest["stopped"] = Value::Null;
        all.mend();
        all.each(|world| {
            (world.operator.mishaps, world.operator.crash_at) = (0, None);
            world.edit_spec(latest.clone());
            world.edit_spec(json!({"failover": null}));
        });
        if self.has_regions {
            all.run_until(|all| {
                all.link();
                all.sites[0].record.as_ref().is_some_and(|record| record.has_started())
            });
            all.sites[0].edit_spec(json!({"failover": {"revision": 1000}}));
        }
        // Good options can be blamed for an outage during their canary. The user is then told to make the edit again.
        let is_blamed = |world: &World| reasons(&world.status).contains(&"OptionsRejected");
        all.run_until(|all| {
            all.link();
            for world in all.sites.iter_mut().filter(|world| is_blamed(world)) {
                world.edit_spec(parameters("general", json!([format!("knob_a={}", world.versions)])));
            }
            all.sites.iter().all(|world| world.status.is("Ready"))
        });
        all.settle();
        // The lock is kept until DNS caches have the address of the last coordinator to start.
        all.run_for(30);

        let database = &all.database;
        assert_eq!(json!(database.configuration.as_ref().unwrap().logs), latest["databaseConfiguration"]["logs"]);
        assert!(all.sites.iter().all(|world| json!(world.status.running_version) == latest["version"]));
        assert!(
            database.all_shards().all(|holders| holders.len() == 2 && holders.is_subset(&database.up)),
            "copies were lost"
        );
        assert!(database.under(DEFAULT_PREFIX).is_empty(), "the lock is not released");
        let coordinators =
            |world: &World| database.coordinators().iter().filter(|it| site_of(it) == world.name()).count();
        assert_eq!(Vec::from_iter(all.sites.iter().map(coordinators)), [if self.has_regions { 3 } else { 1 }; 3]);
        if self.has_regions {
            assert!(database.active.as_deref() == Some("east") && database.standby.as_ref().unwrap().is_filled);
        }
    }
}
