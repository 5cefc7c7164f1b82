//! Whether a database can bear to lose all of one resource's processes at once.

use std::collections::BTreeSet;

use crate::fdb::safety::{Check, require};
use crate::fdb::{DatabaseStatus, ListedProcess, RedundancyMode};

impl DatabaseStatus {
    /// What no waiting would change comes first, so that it is the reason given.
    pub fn check_can_lose_all_of(&self, members: &[String]) -> Check {
        let own = Vec::from_iter(self.processes.iter().filter(|process| members.contains(&process.member)));
        match own.iter().any(|one| self.relies_on(&one.member) || self.is_coordinator(one)) {
            true => self.check_are_redundant(&own, members)?,
            false => self.check_can_do_without(members)?,
        }
        self.check_whole()
    }

    fn check_are_redundant(&self, own: &[&ListedProcess], members: &[String]) -> Check {
        if let Some(away) = self.away_region() {
            return Err(format!("{} is away", away.id));
        }
        let are_in_one =
            |place: fn(&ListedProcess) -> &str| BTreeSet::from_iter(own.iter().map(|it| place(it))).len() == 1;
        match self.usable_regions().find(|region| self.active_region.as_ref() == Some(&region.id)) {
            _ if are_in_one(|it| &it.zone) => {
                self.check_whole().and(require(self.spare_zones() > 0, "the database cannot lose a zone"))
            }
            _ if are_in_one(|it| &it.hall) && self.redundancy() == Some(RedundancyMode::ThreeDataHall) => Ok(()),
            Some(active) if own.iter().all(|process| process.data_center != active.id) => {
                let has_satellites = self.spare_satellite_zones(active, members).is_none_or(|spare| spare >= 0);
                let has_one_copy = self.usable_regions().count() == 1;
                require(
                    has_satellites || has_one_copy,
                    format!("no other satellite has room for the logs of {}", active.id),
                )
            }
            Some(active) => Err(format!("they are in {}, the active region", active.id)),
            None => Err("they hold more of the data than the database can spare".into()),
        }?;
        let coordinators = own.iter().filter(|process| self.is_coordinator(process)).count();
        let keeps_quorum = self.connection_string.as_ref().is_some_and(|all| 2 * coordinators < all.coordinators.len());
        require(keeps_quorum, "the other coordinators would be no quorum")
    }
}
