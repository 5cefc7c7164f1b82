//! Each change that `fdb-admin` makes, with the checks that go just before it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::admin::Answer::{self, Failed, NotYet, Refused};
use super::admin::{Listener, Request};
use super::clients::Clients;
use super::regions::Layout;
use super::sites::probes::Unreachable;
use super::sites::{self, joining::Newcomer};
use super::{Configuration, ConnectionString, Coordinator, DatabaseStatus, Version};

/// `Ok` stands for `Done`, and the error is any other answer.
pub type Outcome<T = ()> = Result<T, Answer>;

/// A database's bare operations: libfdb_c in `fdb-admin`, and a model in the simulation.
#[expect(async_fn_in_trait, reason = "it is used on one thread")]
pub trait Database {
    async fn status(&self) -> Outcome<DatabaseStatus>;
    /// Waits some seconds for the processes registered with the cluster controller to be enough. False on a timeout.
    async fn wait_for_workers(&self, are_enough: impl Fn(&[IpAddr]) -> bool) -> bool;
    /// Resolves the name and opens a connection, on which it sends nothing. One that is refused has found its way too.
    async fn probe(&self, address: &Coordinator) -> Result<(), Unreachable>;
    async fn clients(&self) -> Outcome<Clients>;
    /// The connection string that is stored in the database itself.
    async fn connection_string(&self) -> Outcome<ConnectionString>;
    /// The last addresses of the excluded storage servers that still hold data.
    async fn still_draining(&self) -> Outcome<Vec<String>>;
    /// How many storage servers the database has, whether or not they run.
    async fn storage_servers(&self) -> Outcome<usize>;
    /// The first of `members` that has a storage server, whether or not it runs.
    async fn first_with_storage<'a>(&self, members: &[&'a String]) -> Outcome<Option<&'a String>>;
    /// How many storage servers have a locality of this value, whether or not they run.
    async fn storage_servers_with(&self, locality: &str) -> Outcome<usize>;
    /// Commits a transaction that writes nothing, at the default priority.
    async fn commit(&self) -> Outcome;
    async fn forget_backups(&self) -> Outcome;
    async fn create(&self, configuration: &Configuration) -> Outcome;
    async fn configure(&self, configuration: &Configuration) -> Outcome;
    async fn configure_regions(&self, layout: &Layout, force: bool) -> Outcome;
    async fn force_recovery(&self, data_center: &str) -> Outcome;
    async fn set_coordinators(&self, coordinators: &[Coordinator]) -> Outcome;
    async fn exclude(&self, members: &[String]) -> Outcome;
    async fn include(&self, members: &[String]) -> Outcome;
    /// Clears the exclusions of these runs' hand-overs.
    async fn include_runs(&self, runs: &BTreeSet<String>) -> Outcome;
    /// Puts the zone in maintenance. With `seconds` of `None`, ends that zone's maintenance if it has any.
    async fn set_maintenance(&self, zone: &str, seconds: Option<u32>) -> Outcome;
    async fn read(&self, key: &[u8]) -> Outcome<Option<Vec<u8>>>;
    /// The keys under `prefix`, without it, and their values.
    async fn under(&self, prefix: &[u8]) -> Outcome<Vec<(String, Vec<u8>)>>;
    /// Sets or clears the key, only if it still has the value `old`.
    async fn replace(&self, key: &[u8], old: Option<&[u8]>, new: Option<&[u8]>) -> Outcome;
}

pub async fn serve(database: &impl Database, request: &Request) -> Answer {
    let outcome = match request {
        Request::Status => {
            return status(database).await.map_or_else(|failed| failed, |status| Answer::Status(status.into()));
        }
        Request::CreateDatabase(configuration, listeners) => create(database, configuration, listeners).await,
        Request::CheckCreated => check_created(database).await,
        Request::CheckJoinable(prefix, site) => check_joinable(database, prefix, site.as_deref()).await,
        Request::CheckCanLeave(members) => check_can_leave(database, members).await,
        Request::Configure(configuration) => configure(database, configuration).await,
        Request::SetCoordinators { from, to } => set_coordinators(database, from, to).await,
        Request::CheckCoordinators(id) => check_coordinators(database, id).await,
        Request::CheckCommits => database.commit().await,
        Request::ForgetBackups => database.forget_backups().await,
        Request::Exclude(members) => exclude(database, members).await,
        Request::Include(members) => database.include(members).await,
        Request::Forget(members) => forget(database, members).await,
        Request::ClearHandOvers => clear_hand_overs(database).await,
        Request::CheckRemovable { members, coordinators, drained } => {
            check_removable(database, members, coordinators, *drained).await
        }
        Request::ClearZone { zone, maintenance_seconds, counted } => {
            clear_zone(database, zone, *maintenance_seconds, counted.as_deref()).await
        }
        Request::CheckUpgrade { to, staged, ignored_log_groups } => {
            check_upgrade(database, *to, staged, ignored_log_groups.as_deref()).await
        }
        Request::EndMaintenance(zone) => database.set_maintenance(zone, None).await,
        Request::ResetMaintenance { zone, started, key_prefix } => {
            reset_maintenance(database, zone, started, key_prefix).await
        }
        Request::Site(request) => sites::changes::serve(database, request).await,
    };
    outcome.err().unwrap_or(Answer::Done)
}

async fn status(database: &impl Database) -> Outcome<DatabaseStatus> {
    let status = database.status().await?;
    let sites = if status.available { sites::changes::read(database).await.ok() } else { None };
    Ok(DatabaseStatus { sites, ..status })
}

async fn create(database: &impl Database, configuration: &Configuration, listeners: &[Listener]) -> Outcome {
    let are_enough = |workers: &[IpAddr]| {
        let known = listeners.iter().filter(|listener| listener.ip.is_some_and(|ip| workers.contains(&ip)));
        configuration.shortfall(known.map(Listener::place)).is_none()
    };
    // With no database, status takes over ten seconds, so it is asked only to learn what is wrong.
    if database.wait_for_workers(are_enough).await {
        return database.create(configuration).await;
    }
    let status = database.status().await?;
    if status.available {
        return Ok(());
    }
    if !status.quorum_reachable {
        let silent = status.unreachable_coordinators.join(", ");
        return Err(NotYet(format!("no quorum of coordinators answers yet; silent: {silent}")));
    }
    // FoundationDB accepts a configuration that it cannot meet, and is then unavailable.
    if let Some(shortfall) = configuration.shortfall(status.places(&[])) {
        return Err(NotYet(format!("by the database's own list, {shortfall}")));
    }
    database.create(configuration).await
}

async fn check_created(database: &impl Database) -> Outcome {
    database.status().await?.check_available().map_err(|_| NotYet("there is no database yet".into()))
}

async fn check_joinable(database: &impl Database, prefix: &str, site: Option<&Newcomer>) -> Outcome {
    let status = database.status().await;
    if let Some(newcomer) = site.filter(|_| !status.as_ref().is_ok_and(|status| status.quorum_reachable)) {
        return Err(sites::joining::explain_silence(database, newcomer).await);
    }
    let status = status?;
    status.check_available().map_err(Failed)?;
    let answer = if status.member_with(prefix).is_some() { Refused } else { NotYet };
    status.check_has_no_member(prefix).map_err(answer)?;
    let Some(newcomer) = site else { return Ok(()) };
    sites::joining::check(database, &status, newcomer).await
}

async fn check_can_leave(database: &impl Database, members: &[String]) -> Outcome {
    let status = database.status().await?;
    status.check_can_lose_all_of(members).map_err(NotYet)?;
    check_storage_runs(database, &status).await
}

async fn configure(database: &impl Database, configuration: &Configuration) -> Outcome {
    let status = database.status().await?;
    if status.configuration.as_ref().is_some_and(|live| configuration.differences(live).is_empty()) {
        return Ok(());
    }
    status.check_can_configure(configuration).map_err(NotYet)?;
    database.configure(configuration).await
}

async fn set_coordinators(database: &impl Database, from: &str, wanted: &[Coordinator]) -> Outcome {
    database.status().await?.check_available().map_err(NotYet)?;
    let is_wanted =
        |string: &ConnectionString| string.coordinators.iter().collect::<BTreeSet<_>>() == wanted.iter().collect();
    match database.connection_string().await? {
        current if is_wanted(&current) => return Ok(()),
        current if current.id != from => return Err(NotYet("the coordinators have changed meanwhile".into())),
        _ => {}
    }
    let outcome = database.set_coordinators(wanted).await;
    // A change that succeeds reports "may or may not have committed", so only reading back tells.
    match outcome {
        _ if is_wanted(&database.connection_string().await?) => Ok(()),
        Err(Refused(code)) => {
            Err(NotYet(format!("the database turned them down ({code}), as it does when one does not answer")))
        }
        outcome => outcome.and(Err(Failed("the change was not kept".into()))),
    }
}

async fn check_coordinators(database: &impl Database, id: &str) -> Outcome {
    let is_current = database.connection_string().await?.id == id;
    if is_current { Ok(()) } else { Err(NotYet("the coordinators have changed meanwhile".into())) }
}

async fn exclude(database: &impl Database, members: &[String]) -> Outcome {
    let status = database.status().await?;
    if members.iter().all(|member| status.excluded.contains(member)) {
        return Ok(());
    }
    status.check_available().and_then(|()| status.check_can_do_without(members)).map_err(NotYet)?;
    database.exclude(members).await
}

async fn check_removable(
    database: &impl Database,
    members: &BTreeMap<String, String>,
    id: &str,
    drained: bool,
) -> Outcome {
    let string = database.connection_string().await?;
    for (member, host) in members {
        if string.id != id || string.coordinators.iter().any(|coordinator| coordinator.host == *host) {
            return Err(NotYet(format!("{member} may still be a coordinator")));
        }
    }
    let status = database.status().await?;
    if !drained {
        let [member] = Vec::from_iter(members.keys())[..] else {
            return Err(Failed("members that are not drained go one at a time".into()));
        };
        status.check_can_drop(member).map_err(NotYet)?;
        return if status.relies_on(member) { check_storage_runs(database, &status).await } else { Ok(()) };
    }
    members.keys().try_for_each(|member| status.check_idle(member)).map_err(NotYet)?;
    // A member that is down is listed by its last address, which may be another's by now. So the list must be empty.
    let draining = database.still_draining().await?;
    if !draining.is_empty() {
        return Err(NotYet(format!("data is still to be moved from {}", draining.join(", "))));
    }
    // Early releases of 7.1 and 7.3 leave exclusions by locality out of that list.
    check_have_no_storage(database, members.keys()).await
}

async fn check_have_no_storage(database: &impl Database, members: impl IntoIterator<Item = &String>) -> Outcome {
    match database.first_with_storage(&Vec::from_iter(members)).await? {
        Some(member) => Err(NotYet(format!("the database still has a storage server on {member}"))),
        None => Ok(()),
    }
}

/// For 60 s after a storage server has died, status calls the data healthy and merely leaves the server out.
async fn check_storage_runs(database: &impl Database, status: &DatabaseStatus) -> Outcome {
    let running: usize = status.processes.iter().map(|process| process.storage_servers).sum();
    match database.storage_servers().await? {
        known if known > running => {
            Err(NotYet(format!("only {running} of the database's {known} storage servers run")))
        }
        _ => Ok(()),
    }
}

async fn forget(database: &impl Database, members: &[String]) -> Outcome {
    check_have_no_storage(database, members).await?;
    database.include(members).await
}

async fn clear_hand_overs(database: &impl Database) -> Outcome {
    let status = database.status().await?;
    status.check_recovered().map_err(NotYet)?;
    if status.ended_hand_overs.is_empty() { Ok(()) } else { database.include_runs(&status.ended_hand_overs).await }
}

async fn clear_zone(
    database: &impl Database,
    zone: &str,
    maintenance_seconds: Option<u32>,
    counted: Option<&str>,
) -> Outcome {
    let status = database.status().await?;
    status.check_can_lose(zone, counted).map_err(NotYet)?;
    check_storage_runs(database, &status).await?;
    if maintenance_seconds.is_some() { database.set_maintenance(zone, maintenance_seconds).await } else { Ok(()) }
}

async fn reset_maintenance(database: &impl Database, zone: &str, started: &[(String, i64)], prefix: &[u8]) -> Outcome {
    let (list, mut done) = ([prefix, b"/maintenance/"].concat(), Vec::new());
    for (member, value) in database.under(&list).await? {
        // An unreadable time becomes the far future, so that the restart never counts as done.
        let announced = value.as_slice().try_into().map_or(i64::MAX, i64::from_le_bytes);
        match started.iter().find(|(id, _)| *id == member) {
            Some((_, at)) if *at > announced => done.push((member, value)),
            Some(_) => return Err(NotYet(format!("{member} has not restarted yet"))),
            None => {}
        }
    }
    if done.is_empty() {
        return Err(NotYet("no member of it is listed as about to restart".into()));
    }
    let status = database.status().await?;
    status.check_whole().map_err(NotYet)?;
    check_storage_runs(database, &status).await?;
    database.set_maintenance(zone, None).await?;
    for (member, value) in done {
        database.replace(&[&list, member.as_bytes()].concat(), Some(&value), None).await?;
    }
    Ok(())
}

async fn check_upgrade(
    database: &impl Database,
    to: Version,
    staged: &[String],
    ignored: Option<&[String]>,
) -> Outcome {
    const NAMED: usize = 20;
    let status = database.status().await?;
    status.check_can_restart_on(staged).map_err(NotYet)?;
    let Some(ignored) = ignored else { return Ok(()) };
    let clients = database.clients().await?;
    let behind = Vec::from_iter(clients.left_behind(to, ignored, &status));
    match behind.split_at_checked(NAMED) {
        _ if behind.is_empty() && !clients.are_all_known(to, ignored, &status) => Err(NotYet(
            "it counts more clients that may lack the library than it can name, and takes up to 10 minutes to forget those that have gone".into(),
        )),
        _ if behind.is_empty() => Ok(()),
        Some((named, [_, ..])) => Err(Refused(format!("{} and more", named.join(", ")))),
        _ => Err(Refused(behind.join(", "))),
    }
}
