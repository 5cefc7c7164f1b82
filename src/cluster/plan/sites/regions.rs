//! Leads the database to the regions that the sites agree on, and warns of those that could not fail over.

use std::collections::BTreeSet;

use super::{check_agreed, failover, others};
use crate::cluster::desired::REGIONS_FIELD;
use crate::cluster::names::Names;
use crate::cluster::plan::{Facts, Gate, Intent, Output, gate};
use crate::fdb::DatabaseStatus;
use crate::fdb::admin::Request;
use crate::fdb::regions::{Layout, Region};
use crate::fdb::sites::called;
use crate::fdb::sites::changes::SiteRequest;
use crate::problem::{Problem, Reason, Step};
use crate::reconcile::WaitReason;

const STEP: Step = Step::ChangeRegions;

pub fn plan(facts: &Facts, gate: &Gate, out: &mut Output) {
    let Some(live) = facts.live().filter(|_| facts.record.site.is_some()) else { return };
    let (wanted, present) = (&facts.desired.layout, live.layout().unwrap_or_default());
    warn_of_absence(facts, out, live);
    if wanted.regions().is_empty() {
        let problem = Problem::new(STEP, Reason::ChangeNotApplied, "the database has regions, and cannot do without");
        let problem = problem.field(REGIONS_FIELD).help("List at least the active region.");
        return out.problems((!present.regions().is_empty()).then_some(problem));
    }
    let mut wait = |message: String| out.wait(STEP, WaitReason::ChangingRegions, message);
    let Some(failover) = failover::in_force(facts) else {
        return wait("waiting to read the database's failover; an agent of release 0.1.0 cannot".into());
    };
    let (wanted, agreed) = (wanted.under(failover), check_agreed(facts));
    // A failover cannot wait for the manifests to agree. It is then applied to the regions that the database has.
    let target = if agreed.is_ok() { wanted.clone() } else { present.under(failover) };
    match live.next_region_step(&target) {
        _ if !facts.desired.automation.may_configure => {}
        Ok(None) => match agreed {
            Err(why) if wanted != present => wait(format!("the regions are to change, but {why}")),
            _ => warn_of_layout(out, live, &present),
        },
        Err(why) => wait(format!("the regions are to change, but {why}")),
        Ok(Some(step)) => {
            let permit = gate.permit(Intent::ChangeRegions);
            wait(format!("about to {}{}", step.purpose, gate::but(&permit)));
            let request = Request::Site(SiteRequest::ChangeRegions { step, target, revision: failover.revision });
            permit.into_iter().for_each(|permit| out.ask(STEP, permit, request.clone(), None));
        }
    }
}

fn warn_of_absence(facts: &Facts, out: &mut Output, live: &DatabaseStatus) {
    let Some(Region { id, .. }) = live.away_region() else {
        for site in others(facts).into_iter().flatten().filter(|other| other.is_away) {
            let cause = format!("{} runs no process, so the database may not bear another loss", called(&site.name));
            let help = "Bring it back. If it is gone for good, name it in spec.lockOptions.denyList.";
            out.problem(Problem::new(Step::MeetSites, Reason::SiteAway, cause).help(help));
        }
        return;
    };
    let Names { namespace, cluster } = facts.names;
    let room = match live.log_room_hours {
        Some(0) => ", which at the present rate of writes is within an hour".into(),
        Some(hours) => format!(", which at the present rate of writes takes over {hours} h"),
        None => String::new(),
    };
    let cause =
        format!("no process runs in {id}, so the logs keep every commit for it until their disks are full{room}");
    let help = format!("Bring it back, or run `kubectl fdb drop-region -n {namespace} -c {cluster} {id}`.");
    out.problem(Problem::new(STEP, Reason::RegionAway, cause).help(help));
}

fn warn_of_layout(out: &mut Output, live: &DatabaseStatus, layout: &Layout) {
    if !layout.has_two_copies || live.away_region().is_some() {
        return;
    }
    let mut warn = |cause: String, help: &str| {
        out.problem(Problem::new(STEP, Reason::CannotFailOver, cause).field(REGIONS_FIELD).help(help));
    };
    let eligible =
        layout.regions().iter().filter(|region| region.priority >= 0 && live.check_lists_processes().is_ok());
    for only in BTreeSet::from_iter(eligible.filter_map(|region| live.vital_satellite(region))) {
        warn(
            format!("no other satellite has the zones to stand in for {only}, so the database can stop with it"),
            "List the other region as a second one. It needs storage or log pods for those logs beside its own.",
        );
    }
    for region @ Region { id, satellites, .. } in layout.regions() {
        if region.priority >= 0 && satellites.mode.is_none() {
            let cause = format!("no satellite holds the logs of {id}, so losing it while it is active loses commits");
            warn(cause, "Give it a satellite and a satellite_redundancy_mode.");
        }
        let is_its_own = |satellite: &&str| {
            layout
                .other_than(id)
                .is_some_and(|other| other.id != *satellite && other.satellites.ids().all(|it| it != *satellite))
        };
        let places = BTreeSet::from_iter(satellites.ids().filter(is_its_own).chain([id.as_str()]));
        if live.unreachable_coordinators.is_empty()
            && live.check_lists_processes().is_ok()
            && live.quorum_rests_on(&places)
        {
            let cause = format!("region {id} has most of the coordinators, so the database cannot recover without it");
            warn(cause, "Run pods with volumes in three zones of a third place.");
        }
    }
}
