//! Several sites, each a world with its own Kubernetes, operator and clock, and the one database that they run.

use fdb_operator::cluster::record::Sharing;
use fdb_operator::fdb::sites::site_of;
use fdb_operator::tls::Bundle;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::api::is_ending;
use super::database::Database;
use super::rules::check_mutual_trust;
use super::world::{World, told};

/// For this long a member that does not come back holds up the other sites.
const ABSENCE_SECONDS: i64 = 100;

#[derive(Clone, Default)]
pub struct Site {
    pub name: String,
    pub domain: String,
    pub is_one_zone: bool,
    /// How far its clock is ahead.
    pub skew: SignedDuration,
    pub operator_is_down: bool,
}

/// Each site's names end in `<site>.test`.
pub fn member_at(host: &str) -> String {
    let (pod, rest) = host.split_once('.').unwrap();
    format!("{}-{}", rest.rsplit('.').nth(1).unwrap(), &pod["db-".len()..])
}

impl World {
    pub fn true_time(&self) -> Timestamp {
        self.site.as_ref().map_or(self.now, |site| self.now - site.skew)
    }

    pub fn name(&self) -> &str {
        &self.site.as_ref().unwrap().name
    }

    pub fn is_elsewhere(&self, member: &str) -> bool {
        self.site.as_ref().is_some_and(|site| site_of(member) != site.name)
    }

    /// The database is on the side of a cut that has most of its coordinators.
    pub fn is_cut_off(&self) -> bool {
        self.site.as_ref().zip(self.database.cut.as_ref()).is_some_and(|(site, cut)| {
            let coordinators = self.database.coordinators();
            let has_most = coordinators.iter().filter(|member| site_of(member) == cut).count() > coordinators.len() / 2;
            (site.name == *cut) != has_most
        })
    }

    pub fn check_is_only_site_to_disrupt(&mut self, member: &str) {
        let now = self.true_time();
        let is_elsewhere = |other: &&String| self.is_elsewhere(other) && self.database.cut.is_none();
        let other = self.database.taken_down.keys().find(is_elsewhere);
        assert!(other.is_none(), "rule 3: {member} is taken down while {other:?} is");
        self.database.taken_down.insert(member.into(), now);
    }

    /// Tells the database what the other sites need to know of this one.
    fn publish(&mut self) {
        let (name, database) = (&self.site.as_ref().unwrap().name, &mut self.database);
        database.protocols.retain(|member, _| site_of(member) != name);
        database.staying.retain(|member| site_of(member) != name);
        for (pod, agent) in self.agents.iter().filter(|(_, agent)| !self.lost_nodes.contains_key(&agent.node)) {
            database.protocols.extend(agent.protocol().map(|protocol| (agent.report.member.clone(), protocol)));
            if self.objects.pods.get(pod).is_some_and(|pod| !is_ending(pod)) {
                database.staying.insert(agent.report.member.clone());
            }
        }
    }

    /// The coordinators keep their state under the ID, so some of them can go on as the whole set.
    fn follow_reduced_coordinators(&mut self) {
        let Some(all) = &self.database.string else { return };
        let mut files = self.agents.values().filter_map(|agent| agent.file.as_ref());
        if let Some(own) = files.find(|file| file.id == all.id && all.is_readdressed_in(file)).cloned() {
            assert!(!self.has_quorum(all), "rule 1: the coordinators are reduced while they have a quorum");
            self.database.coordinators_by_id.insert(own.id.clone(), self.members_at(&own.coordinators));
            self.database.string = Some(own);
        }
    }

    /// Just after its operator has let it go.
    fn check_can_be_spared(&self) {
        let database = &self.database;
        let has_fault = self.witness.last_fault.is_some_and(|at| self.seconds_since(at) <= 30);
        let is_allowed =
            self.objects.clusters["db"].metadata.annotations.iter().flatten().any(|(key, _)| key.ends_with("outage"));
        let has_just_come_back = self.polls.iter().any(|(_, status)| !status.available);
        if self.is_available() && !has_just_come_back && !has_fault && !is_allowed {
            assert!(database.survives_on(|member| self.is_elsewhere(member)), "{} goes, and is needed", self.name());
        }
    }
}

#[derive(Clone)]
pub struct AllSites {
    pub sites: Vec<World>,
    pub database: Database,
    /// The files that were last found to go together.
    trusting: Vec<Bundle>,
}

impl AllSites {
    pub fn new(specs: &[Value]) -> Self {
        let site = |spec: &Value| {
            let name = spec["processGroupIDPrefix"].as_str().unwrap().into();
            let domain = spec["routing"]["dnsDomain"].as_str().unwrap().into();
            let site = Site { name, domain, is_one_zone: spec["faultDomain"]["value"].is_string(), ..Site::default() };
            World { tick: SignedDuration::from_secs(5), is_guest: true, site: Some(site), ..World::new(spec.clone()) }
        };
        Self { sites: specs.iter().map(site).collect(), database: Database::default(), trusting: Vec::new() }
    }

    /// A site has the database only for its turn.
    pub fn at<T>(&mut self, site: usize, act: impl FnOnce(&mut World) -> T) -> T {
        let world = &mut self.sites[site];
        std::mem::swap(&mut world.database, &mut self.database);
        let outcome = act(world);
        std::mem::swap(&mut world.database, &mut self.database);
        outcome
    }

    pub fn each(&mut self, act: impl Fn(&mut World)) {
        (0..self.sites.len()).for_each(|site| self.at(site, &act));
    }

    pub fn is_available(&mut self) -> bool {
        (0..self.sites.len()).any(|site| self.at(site, |world| world.is_available()))
    }

    /// Time goes by, with no operator.
    pub fn advance(&mut self) {
        self.each(|world| {
            world.now += world.tick;
            world.run_kubernetes();
            world.publish();
            world.follow_reduced_coordinators();
        });
        self.each(World::note_processes);
        let (now, Database { taken_down, up, staying, .. }) = (self.sites[0].true_time(), &mut self.database);
        let is_back = |member: &String| up.contains(member) && staying.contains(member);
        taken_down.retain(|member, at| !is_back(member) && now.duration_since(*at).as_secs() < ABSENCE_SECONDS);
        if let Some(site) = (0..self.sites.len()).find(|site| !self.at(*site, |world| world.is_cut_off())) {
            self.at(site, World::run_roles);
        }
        self.each(World::poll);
    }

    pub fn pass(&mut self) {
        self.advance();
        let has_all_stopped = self
            .sites
            .iter()
            .all(|world| world.objects.clusters.values().all(|it| it.data["spec"]["stopped"] == true || is_ending(it)));
        self.each(|world| {
            let sharing = |world: &World| world.record.as_ref().and_then(|record| record.sharing);
            // One that was stopped before it knew of another site stopped as any lone cluster does.
            let was_needed = sharing(world) == Some(Sharing::Needed);
            if !world.site.as_ref().unwrap().operator_is_down {
                world.run_operator();
                world.publish();
            }
            if was_needed && sharing(world).is_some_and(|it| it != Sharing::Needed) && !has_all_stopped {
                world.check_can_be_spared();
            }
        });
        self.check_trust();
    }

    fn check_trust(&mut self) {
        let agents = self.sites.iter().flat_map(|world| world.agents.values());
        let mut servers = Vec::from_iter(agents.filter_map(|agent| agent.loaded.as_ref()));
        servers.dedup();
        if !servers.iter().copied().eq(&self.trusting) {
            check_mutual_trust(&servers, &servers, self.sites[0].true_time());
            self.trusting = servers.into_iter().cloned().collect();
        }
    }

    pub fn run_for(&mut self, seconds: i64) {
        (0..seconds / self.sites[0].tick.as_secs()).for_each(|_| self.pass());
    }

    pub fn run_until(&mut self, done: impl Fn(&mut Self) -> bool) {
        for _ in 0..800 {
            self.pass();
            if done(self) {
                return;
            }
        }
        let describe = |world: &World| {
            let (told, record) = (told(&world.status), json!(world.record));
            format!("{}: {told:#?} {}\n{record}\n", world.name(), world.operator.last_refusal)
        };
        panic!("rule 7: stuck:\n{}{:?}", String::from_iter(self.sites.iter().map(describe)), self.database);
    }

    /// `kubectl fdb link`.
    pub fn link(&mut self) {
        let roots_of =
            |world: &World| Some(world.object("ConfigMap", "db-roots")?["data"]["ca.crt"].as_str()?.to_owned());
        let roots = Vec::from_iter(self.sites.iter().map(roots_of));
        let serving = self.sites.iter().find(|world| world.status.is("Available"));
        let seed = serving.and_then(|world| world.status.connection_string.clone());
        for (own, world) in self.sites.iter_mut().enumerate() {
            let others = roots.iter().enumerate().filter(|(other, _)| *other != own).filter_map(|(_, it)| it.clone());
            let bundle = json!({"metadata": {"name": "others"}, "data": {"ca.crt": String::from_iter(others)}});
            let stored = world.object("ConfigMap", "others");
            if roots.iter().all(Option::is_some) && stored.as_ref().is_none_or(|it| it["data"] != bundle["data"]) {
                world.put_back(&vec![("ConfigMap", bundle)]);
                world.edit_spec(json!({"tls": {"caBundleRef": {"kind": "ConfigMap", "name": "others"}}}));
            }
            if seed.is_some() && world.spec()["seedConnectionString"].is_null() {
                world.edit_spec(json!({"seedConnectionString": seed}));
            }
        }
    }

    /// What `link --create` adds.
    pub fn ask_to_create(&mut self) {
        let uid = self.sites[0].objects.clusters["db"].metadata.uid.clone();
        self.sites[0].edit(json!({"metadata": {"annotations": {"foundationdb.org/create-database": uid}}}));
    }

    /// Until every site is Ready, the database is at rest, and no operator writes any more.
    pub fn settle(&mut self) {
        let writes = |all: &Self| Vec::from_iter(all.sites.iter().map(|world| world.operator.writes));
        let is_settled = |world: &World| {
            world.status.observed_generation == world.objects.clusters["db"].metadata.generation
                && world.status.is("Ready")
                && world.status.waiting_for.is_none()
        };
        for _ in 0..50 {
            self.run_until(|all| {
                all.link();
                all.database.is_at_rest && all.sites.iter().all(is_settled)
            });
            let before = writes(self);
            self.each(|world| world.operator.wake());
            self.run_for(15);
            if writes(self) == before {
                return;
            }
        }
        panic!("rule 10: they never stop writing");
    }

    pub fn lose(&mut self, site: usize) {
        let world = &mut self.sites[site];
        world.lost_nodes = world.witness.last_nodes.values().map(|node| (node.clone(), world.now)).collect();
        world.site.as_mut().unwrap().operator_is_down = true;
    }

    pub fn mend(&mut self) {
        (self.database.cut, self.database.blocked) = (None, None);
        for world in &mut self.sites {
            world.faults.clear();
            world.lost_nodes.clear();
            world.cordoned_nodes.clear();
            world.site.as_mut().unwrap().operator_is_down = false;
        }
    }
}
