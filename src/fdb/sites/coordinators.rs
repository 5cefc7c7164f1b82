//! Picks coordinators from the processes of all sites. Every site comes to the same choice, so none undoes another's.

use std::collections::{BTreeMap, BTreeSet};

use crate::fdb::{DatabaseStatus, ListedProcess, ProcessClass, RedundancyMode};

/// Three in each of three places, so that a place and one more coordinator can fail.
const ACROSS_PLACES: usize = 9;

impl DatabaseStatus {
    pub fn is_coordinator(&self, process: &ListedProcess) -> bool {
        let mut present = self.connection_string.iter().flat_map(|string| &string.coordinators);
        process.address.as_ref().is_some_and(|own| present.any(|one| *one == own.with_tls(one.tls)))
    }

    /// What must be able to fail as a whole: the process's data centre or its data hall. Otherwise it is empty.
    fn place_of<'a>(&self, process: &'a ListedProcess) -> &'a str {
        match self.redundancy() {
            _ if self.usable_regions().count() > 1 => &process.data_center,
            Some(RedundancyMode::ThreeDataHall) => &process.hall,
            _ => "",
        }
    }

    /// The best coordinators, each in a zone of its own. `None` if the zones are too few to improve on them. `ranks` has the classes that
    /// are selected, the lowest first, and `leaving` are members that go without being excluded.
    pub fn best_coordinators(
        &self,
        ranks: &BTreeMap<ProcessClass, i64>,
        leaving: &[String],
    ) -> Option<Vec<&ListedProcess>> {
        let (least, regions) = (self.redundancy()?.coordinators(), Vec::from_iter(self.usable_regions()));
        let most = if regions.len() > 1 { ACROSS_PLACES } else { least };
        let preferred = regions.first().map(|region| region.id.as_str());
        let mut candidates = Vec::from_iter(self.processes.iter().filter(|process| {
            process.class.parse().is_ok_and(ProcessClass::is_stateful)
                && process.address.is_some()
                && !process.is_being_drained()
                && !leaving.contains(&process.member)
        }));
        let mut chosen = Vec::<&ListedProcess>::new();
        while chosen.len() < most {
            let rank = |process: &&ListedProcess| {
                let class = process.class.parse().ok().and_then(|class: ProcessClass| ranks.get(&class));
                (
                    chosen.iter().filter(|other| self.place_of(other) == self.place_of(process)).count(),
                    preferred.is_some_and(|id| id != process.data_center),
                    class.is_none(),
                    !self.is_coordinator(process),
                    class,
                    process.address.clone(),
                )
            };
            let Some(best) = candidates.iter().copied().min_by_key(rank) else { break };
            candidates.retain(|other| (&other.data_center, &other.zone) != (&best.data_center, &best.zone));
            chosen.push(best);
        }
        // Fewer that no one place has a majority of are better than more, and too few are better than fewer still.
        let least = least.min(self.connection_string.as_ref().map_or(least, |present| present.coordinators.len() + 1));
        let counts = || (least..=chosen.len()).rev().filter(|count| count % 2 == 1);
        let has_majority = |count: &usize| {
            let places = Vec::from_iter(chosen[..*count].iter().map(|one| self.place_of(one)));
            places.iter().any(|place| 2 * places.iter().filter(|other| *other == place).count() > *count)
        };
        let count = counts().find(|count| !has_majority(count)).or(counts().next())?;
        chosen.truncate(count);
        Some(chosen)
    }

    /// Whether the quorum of coordinators would be lost with these data centres.
    pub fn quorum_rests_on(&self, data_centers: &BTreeSet<&str>) -> bool {
        let others = self.processes.iter().filter(|one| !data_centers.contains(one.data_center.as_str()));
        let left = BTreeSet::from_iter(others.filter(|one| self.is_coordinator(one)).map(|one| &one.address)).len();
        self.connection_string.as_ref().is_some_and(|string| 2 * left <= string.coordinators.len())
    }
}
