//! `databaseConfiguration.regions` and `usable_regions`.

use std::collections::BTreeSet;

use serde_json::json;
use strum::VariantNames;

use super::{invalid, non_empty};
use crate::api::ClusterSpec;
use crate::api::database::Region as GivenRegion;
use crate::fdb::regions::{Layout, Region, SatelliteMode, is_plain_id};
use crate::problem::Problem;

pub const FIELD: &str = "spec.databaseConfiguration.regions";
pub const PLAIN_ID: &str = "it must be 1 to 63 letters, digits, dots, dashes or underscores";
/// FoundationDB keeps a priority in 32 bits, and a switchover may raise it.
const HIGHEST_PRIORITY: i64 = 1_000_000;

pub fn layout(spec: &ClusterSpec, problems: &mut Vec<Problem>) -> Layout {
    let given = spec.database_configuration.clone().unwrap_or_default();
    let (listed, usable) = (given.regions.unwrap_or_default(), given.usable_regions.unwrap_or(0));
    let regions = listed.iter().enumerate().map(|(index, one)| region(one, &format!("{FIELD}[{index}]"), problems));
    let layout = Layout::new(regions, usable > 1);
    let fault = match layout.regions() {
        _ if !(0..=2).contains(&usable) => Some(("spec.databaseConfiguration.usable_regions", "it must be 1 or 2")),
        [] | [_] if usable == 2 => Some((FIELD, "usable_regions is 2, so it must list two regions")),
        [_, _, _, ..] => Some((FIELD, "FoundationDB takes at most two regions")),
        [first, ..] if first.priority < 0 => Some((FIELD, "one region must have a priority of 0 or more")),
        [first, second] if first.id == second.id => Some((FIELD, "both regions have the same main data centre")),
        [first, second] if usable < 2 && first.priority == second.priority => {
            Some((FIELD, "only one region is usable, so that one must have the higher priority"))
        }
        _ => None,
    };
    problems.extend(fault.map(|(field, cause)| invalid(field, cause)));
    layout.made_safe()
}

fn region(given: &GivenRegion, path: &str, problems: &mut Vec<Problem>) -> Region {
    let mut fault = |field: &str, cause: &str| problems.push(invalid(&format!("{path}.{field}"), cause));
    let (data_centers, mut ids) = (given.datacenters.as_deref().unwrap_or_default(), BTreeSet::new());
    for (index, one) in data_centers.iter().enumerate() {
        match non_empty(&one.id).filter(|id| is_plain_id(id)) {
            None => fault(&format!("datacenters[{index}].id"), PLAIN_ID),
            Some(id) if !ids.insert(id) => fault(&format!("datacenters[{index}].id"), "the region lists it twice"),
            Some(_) => {}
        }
        if one.priority.is_some_and(|priority| priority.unsigned_abs() > HIGHEST_PRIORITY.unsigned_abs()) {
            fault(&format!("datacenters[{index}].priority"), &format!("it must be within {HIGHEST_PRIORITY} of 0"));
        }
    }
    if data_centers.iter().filter(|one| one.satellite != Some(1)).count() != 1 {
        fault("datacenters", "exactly one of them must be no satellite");
    }
    let region: Region = serde_json::from_value(json!(given)).unwrap_or_default();
    match (non_empty(&given.satellite_redundancy_mode), region.satellites.mode) {
        (Some(_), None) => {
            fault("satellite_redundancy_mode", &format!("it must be one of {}", SatelliteMode::VARIANTS.join(", ")))
        }
        (_, Some(mode)) if mode.spread().0 > region.satellites.data_centers.len() => {
            fault("satellite_redundancy_mode", "the region lists too few satellites for it")
        }
        _ => {}
    }
    region
}
