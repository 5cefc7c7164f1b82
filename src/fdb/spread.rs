//! Where processes are, counted as FoundationDB's replication policies count it.

use std::collections::{BTreeMap, BTreeSet};

use super::{ProcessClass, RedundancyMode};

pub const HALL_OPTION: &str = "locality_data_hall";

#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    pub class: ProcessClass,
    pub zone: &'a str,
    /// The data hall, or empty if the process has none.
    pub hall: &'a str,
}

/// One requirement of a redundancy mode, such as storage servers in three zones, and how far it is met.
pub struct Need {
    what: &'static str,
    unit: &'static str,
    pub needed: usize,
    pub found: usize,
}

impl Need {
    pub fn is_met(&self) -> bool {
        self.found >= self.needed
    }

    /// `having` is the verb before the number found, such as "has" or "would have".
    pub fn describe(&self, mode: RedundancyMode, having: &str) -> String {
        format!("{mode} redundancy needs {} in {} {}, and {having} {}", self.what, self.needed, self.unit, self.found)
    }
}

pub struct Spread<'a>(Vec<Place<'a>>);

impl<'a> FromIterator<Place<'a>> for Spread<'a> {
    fn from_iter<I: IntoIterator<Item = Place<'a>>>(places: I) -> Self {
        Self(places.into_iter().collect())
    }
}

impl Spread<'_> {
    fn zones(&self, what: &'static str, needed: usize, wanted: impl Fn(ProcessClass) -> bool) -> Need {
        let zones = BTreeSet::from_iter(self.0.iter().filter(|place| wanted(place.class)).map(|place| place.zone));
        Need { what, unit: "zones", needed, found: zones.len() }
    }

    /// How many zones each hall has.
    fn halls(&self, wanted: impl Fn(ProcessClass) -> bool) -> Vec<usize> {
        let mut halls = BTreeMap::<&str, BTreeSet<&str>>::new();
        for place in self.0.iter().filter(|place| wanted(place.class) && !place.hall.is_empty()) {
            halls.entry(place.hall).or_default().insert(place.zone);
        }
        halls.values().map(BTreeSet::len).collect()
    }

    fn hall_needs(&self, mode: RedundancyMode, stores: impl Fn(ProcessClass) -> bool) -> Vec<Need> {
        if mode != RedundancyMode::ThreeDataHall {
            return Vec::new();
        }
        let pairs = self.halls(ProcessClass::holds_data).into_iter().filter(|zones| *zones > 1).count();
        vec![
            Need { what: "storage servers", unit: "data halls", needed: 3, found: self.halls(stores).len() },
            Need { what: "two zones for logs", unit: "data halls", needed: 2, found: pairs },
        ]
    }

    /// The needs without which the database cannot run at all.
    pub fn to_run(&self, mode: RedundancyMode) -> Vec<Need> {
        let mut needs = vec![self.zones("storage or log processes", mode.replicas(), ProcessClass::holds_data)];
        needs.extend(self.hall_needs(mode, ProcessClass::holds_data));
        needs
    }

    /// The needs of storage servers and coordinators. Other classes get storage servers only if none is `storage`.
    pub fn to_be_sound(&self, mode: RedundancyMode, has_storage_class: bool) -> Vec<Need> {
        let stores =
            |class: ProcessClass| if has_storage_class { class == ProcessClass::Storage } else { class.holds_data() };
        let mut needs = vec![
            self.zones("storage servers", mode.replicas(), stores),
            self.zones("volumes for its coordinators", mode.coordinators(), ProcessClass::is_stateful),
        ];
        needs.extend(self.hall_needs(mode, stores));
        needs
    }

    /// The need for the full fault tolerance of `mode`. With fewer zones, logs could not be recruited after a failure.
    pub fn to_tolerate_faults(&self, mode: RedundancyMode) -> Need {
        match mode {
            RedundancyMode::ThreeDataHall => {
                Need { what: "room for its logs", unit: "spare zone", needed: 1, found: self.spare_log_zones() }
            }
            _ => self.zones(
                "storage or log processes, for its fault tolerance,",
                2 * mode.replicas() - 1,
                ProcessClass::holds_data,
            ),
        }
    }

    /// How many zones may fail before no two halls have two zones for logs. FoundationDB's own figure overlooks it.
    pub fn spare_log_zones(&self) -> usize {
        let mut halls = self.halls(ProcessClass::holds_data);
        halls.sort_unstable();
        halls.pop();
        halls.into_iter().map(|zones| zones - 1).sum::<usize>().saturating_sub(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A zone's hall is its first letter.
    fn spread(zones: &str) -> Spread<'_> {
        zones.split(' ').map(|zone| Place { class: ProcessClass::Storage, zone, hall: &zone[..1] }).collect()
    }

    #[test]
    fn three_halls_need_storage_in_each_and_two_zones_in_two() {
        let runs = |zones| spread(zones).to_run(RedundancyMode::ThreeDataHall).iter().all(Need::is_met);
        assert_eq!(["a1 a2 b1 b2 c1", "a1 a2 a3 b1 b2", "a1 a2 a3 b1 c1"].map(runs), [true, false, false]);
        let spare = |zones| spread(zones).spare_log_zones();
        assert_eq!(["a1 a2 a3 b1 b2 c1", "a1 a2 b1 b2 c1 c2", "a1 a2 a3 b1 b2 b3 c1 c2 c3"].map(spare), [0, 1, 3]);
    }
}
