//! What `fdb-admin` talks to. Like FoundationDB, it does as it is told, whatever comes of it.

use std::cell::RefCell;
use std::collections::BTreeSet;

use fdb_operator::fdb::admin::Answer;
use fdb_operator::fdb::changes::{self, Outcome};
use fdb_operator::fdb::sites::probes::Unreachable;
use fdb_operator::fdb::*;
use jiff::Timestamp;

use super::database::{Database, LOST, SHARDS};
use super::kubernetes::bare;
use super::sites::member_at;
use super::world::World;

pub struct Connection<'a>(pub RefCell<&'a mut World>, pub &'a ConnectionString);

impl Connection<'_> {
    fn with<T>(&self, operation: impl FnOnce(&mut Database, Timestamp) -> T) -> Outcome<T> {
        let mut world = self.0.borrow_mut();
        let now = world.true_time();
        if world.is_available() {
            Ok(operation(&mut world.database, now))
        } else {
            Err(Answer::Failed("timed out".into()))
        }
    }
}

impl changes::Database for Connection<'_> {
    async fn status(&self) -> Outcome<DatabaseStatus> {
        Ok(self.0.borrow().fresh_status())
    }

    async fn wait_for_workers(&self, are_enough: impl Fn(&[std::net::IpAddr]) -> bool) -> bool {
        self.status()
            .await
            .is_ok_and(|status| are_enough(&Vec::from_iter(status.processes.iter().filter_map(|process| process.ip))))
    }

    async fn clients(&self) -> Outcome<clients::Clients> {
        self.with(|database, _| database.clients.clone())
    }

    async fn connection_string(&self) -> Outcome<ConnectionString> {
        self.with(|database, _| database.string.clone().unwrap())
    }

    async fn still_draining(&self) -> Outcome<Vec<String>> {
        self.with(|database, _| {
            database.all_shards().flatten().filter(|member| database.excluded.contains(*member)).cloned().collect()
        })
    }

    async fn storage_servers(&self) -> Outcome<usize> {
        self.with(|database, _| database.all_shards().flatten().collect::<BTreeSet<_>>().len())
    }

    async fn first_with_storage<'a>(&self, members: &[&'a String]) -> Outcome<Option<&'a String>> {
        self.with(|database, _| {
            let holders = || database.all_shards().flatten().map(|holder| holder.trim_end_matches(LOST));
            members.iter().copied().find(|member| holders().any(|holder| holder == *member))
        })
    }

    async fn storage_servers_with(&self, locality: &str) -> Outcome<usize> {
        self.with(|database, _| {
            let is_there = |member: &&String| database.data_center(member) == locality;
            database.all_shards().flatten().filter(is_there).collect::<BTreeSet<_>>().len()
        })
    }

    async fn configure_regions(&self, layout: &regions::Layout, force: bool) -> Outcome {
        self.with(|database, _| database.configure_regions(layout, force))?
    }

    async fn force_recovery(&self, data_center: &str) -> Outcome {
        self.0.borrow_mut().database.force_recovery(data_center)
    }

    async fn probe(&self, address: &Coordinator) -> Result<(), Unreachable> {
        let (world, member) = (self.0.borrow(), member_at(&address.host));
        let (from, to) = (&world.site.as_ref().unwrap().name, sites::site_of(&member));
        let is_cut = world.database.cut.as_ref().is_some_and(|cut| (cut == from) != (cut == to));
        let is_blocked = world.database.blocked.as_ref().is_some_and(|way| (&way.0, way.1.as_str()) == (from, to));
        if is_cut { Err(Unreachable::Name) } else { (!is_blocked).then_some(()).ok_or(Unreachable::Route) }
    }

    async fn commit(&self) -> Outcome {
        self.with(|_, _| ())
    }

    async fn forget_backups(&self) -> Outcome {
        self.with(|_, _| ())
    }

    async fn create(&self, configuration: &Configuration) -> Outcome {
        let holders = self.0.borrow().members_at(&self.1.coordinators);
        let database = &mut self.0.borrow_mut().database;
        if let Some(existing) = &database.string {
            assert_eq!(existing.id, self.1.id, "rule 1: a second database");
            return Ok(());
        }
        database.configuration = Some(configuration.clone());
        database.logs = database.recruit_logs().ok_or(Answer::Failed("timed out".into()))?;
        database.shards = vec![database.recruits(["storage", "log"]).take(1).cloned().collect(); SHARDS];
        database.string = Some(self.1.clone());
        database.coordinators_by_id.insert(self.1.id.clone(), holders);
        Ok(())
    }

    async fn configure(&self, configuration: &Configuration) -> Outcome {
        self.with(|database, _| {
            database.configuration = Some(configuration.clone());
            let zones = database
                .ever_seen()
                .filter(|member| !bare(member).starts_with("stateless") && !database.excluded.contains(*member));
            assert!(database.zones(zones).len() >= database.replicas(), "a configuration that cannot be met");
        })
    }

    async fn set_coordinators(&self, coordinators: &[Coordinator]) -> Outcome {
        if !coordinators.iter().all(|coordinator| self.0.borrow().answers(coordinator)) {
            return Err(Answer::Refused("error 2117".into()));
        }
        let holders = self.0.borrow().members_at(coordinators);
        self.with(|database, _| {
            let string = database.string.as_mut().unwrap();
            (string.id, string.coordinators) = (format!("{}x", string.id), coordinators.to_vec());
            database.coordinators_by_id.insert(string.id.clone(), holders);
        })?;
        Err(Answer::NotYet("Transaction may or may not have committed".into()))
    }

    async fn exclude(&self, members: &[String]) -> Outcome {
        if self.0.borrow().database.has_no_room {
            return Err(Answer::Refused(
                "ERROR: This exclude may cause the total available space to drop below 10%.".into(),
            ));
        }
        self.with(|database, _| database.excluded.extend(members.iter().cloned()))
    }

    async fn include(&self, members: &[String]) -> Outcome {
        self.with(|database, _| database.excluded.retain(|member| !members.contains(member)))
    }

    async fn include_runs(&self, runs: &BTreeSet<String>) -> Outcome {
        self.with(|database, _| database.excluded_runs.retain(|run| !runs.contains(run)))
    }

    async fn read(&self, key: &[u8]) -> Outcome<Option<Vec<u8>>> {
        self.with(|database, _| database.keys.get(key).cloned())
    }

    async fn under(&self, prefix: &[u8]) -> Outcome<Vec<(String, Vec<u8>)>> {
        self.with(|database, _| database.under(prefix))
    }

    async fn replace(&self, key: &[u8], old: Option<&[u8]>, new: Option<&[u8]>) -> Outcome {
        if self.read(key).await?.as_deref() != old {
            return Err(Answer::NotYet("another client was quicker".into()));
        }
        self.with(|database, _| match new {
            Some(value) => drop(database.keys.insert(key.into(), value.into())),
            None => drop(database.keys.remove(key)),
        })
    }

    async fn set_maintenance(&self, zone: &str, seconds: Option<u32>) -> Outcome {
        self.with(|database, now| match seconds {
            Some(seconds) => {
                database.maintenance = Some((zone.into(), now + jiff::SignedDuration::from_secs(seconds.into())))
            }
            None => drop(database.maintenance.take_if(|(current, _)| current == zone)),
        })
    }
}
