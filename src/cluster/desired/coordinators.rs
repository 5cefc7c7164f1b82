//! `coordinatorSelection`.

use std::collections::BTreeMap;

use strum::IntoEnumIterator;

use super::{Desired, invalid};
use crate::api::ClusterSpec;
use crate::fdb::ProcessClass;
use crate::problem::Problem;

const FIELD: &str = "spec.coordinatorSelection";

pub fn ranks(spec: &ClusterSpec, problems: &mut Vec<Problem>) -> BTreeMap<ProcessClass, i64> {
    let Some(selection) = spec.coordinator_selection.as_ref().filter(|selection| !selection.is_empty()) else {
        // Logs before storage, as the official operator has it.
        let rank = |class| i64::from(class != ProcessClass::Coordinator) + i64::from(class == ProcessClass::Storage);
        return ProcessClass::iter().filter(|class| class.is_stateful()).map(|class| (class, rank(class))).collect();
    };
    let mut ranks = BTreeMap::new();
    for (index, entry) in selection.iter().enumerate() {
        let class = entry.process_class.as_ref().and_then(|name| name.parse::<ProcessClass>().ok());
        match class.filter(|class| class.is_stateful()) {
            Some(class) => drop(ranks.entry(class).or_insert(entry.priority.unwrap_or(0).saturating_neg())),
            None => problems.push(invalid(
                &format!("{FIELD}[{index}].processClass"),
                "it must be storage, log, transaction or coordinator",
            )),
        }
    }
    ranks
}

pub fn check_are_enough(desired: &Desired, problems: &mut Vec<Problem>) {
    let (mode, selection) = (desired.configuration.redundancy, &desired.spec.coordinator_selection);
    let pods: usize = desired.coordinator_ranks.keys().map(|class| desired.count(*class)).sum();
    if pods < mode.coordinators() && selection.as_ref().is_some_and(|selection| !selection.is_empty()) {
        let cause =
            format!("{mode} redundancy needs {} coordinators, and these classes have {pods} pods", mode.coordinators());
        problems.push(invalid(FIELD, cause));
    }
}
