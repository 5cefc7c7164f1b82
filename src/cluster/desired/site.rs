//! The settings that make a resource one *site* of a database that several may run.

use std::collections::{BTreeMap, BTreeSet};

use super::regions::PLAIN_ID;
use super::{Desired, SITE_ZONE_KEY, invalid, non_empty};
use crate::api::ClusterSpec;
use crate::cluster::resources::inputs_digest;
use crate::fdb::regions::{DATA_CENTER_OPTION, is_plain_id};
use crate::fdb::sites::lock::{Claimant, DEFAULT_PREFIX};
use crate::fdb::{Configuration, HALL_OPTION, RedundancyMode, Version};
use crate::problem::Problem;
use crate::protocol::option_value;

/// A site relies on its lock for two minutes after it has taken it, and the sites' clocks may differ.
const SHORTEST_LOCK_MINUTES: i64 = 3;

/// `faultDomain.value`, if the whole site is one zone.
pub fn site_zone(spec: &ClusterSpec) -> Option<&str> {
    let domain = spec.fault_domain.as_ref().filter(|domain| domain.key.as_deref() == Some(SITE_ZONE_KEY))?;
    Some(domain.value.as_deref().unwrap_or_default())
}

impl Desired {
    /// Whether the spec has regions, or makes the whole resource one zone or one data hall.
    pub fn is_site(&self) -> bool {
        !self.layout.regions().is_empty() || site_zone(&self.spec).is_some() || self.is_one_hall()
    }

    /// Whether it is a site, and not that of a database with a single region.
    pub fn expects_other_sites(&self) -> bool {
        self.is_site() && self.layout.regions().len() != 1
    }

    pub(super) fn is_one_hall(&self) -> bool {
        self.configuration.redundancy == RedundancyMode::ThreeDataHall
            && self.id_prefix().is_some()
            && self.common_option(HALL_OPTION).is_some()
    }

    pub fn data_center(&self) -> Option<&str> {
        self.common_option(DATA_CENTER_OPTION)
    }

    /// The option's value, if every process has the same.
    fn common_option(&self, name: &str) -> Option<&str> {
        let values = BTreeSet::from_iter(self.arguments.values().map(|options| option_value(options, name)));
        values.first().copied().flatten().filter(|value| values.len() == 1 && !value.starts_with('$'))
    }

    /// A digest of the settings that hold for the whole database, on which the sites must agree.
    pub fn shared_digest(&self) -> String {
        let version = Version { major: 0, minor: 0, patch: 0, release_candidate: None };
        let configuration = Configuration { version, ..self.configuration.clone() };
        let shared = (configuration, &self.layout, &self.coordinator_ranks, self.claimant().key_prefix);
        format!("{:.16}", inputs_digest(shared))
    }

    pub fn claimant(&self) -> Claimant {
        let given = self.spec.lock_options.as_ref().and_then(|options| non_empty(&options.lock_key_prefix));
        Claimant {
            site: self.id_prefix().unwrap_or_default(),
            key_prefix: given.map_or(DEFAULT_PREFIX, str::as_bytes).into(),
        }
    }

    pub fn lock_seconds(&self) -> i64 {
        let minutes = self.spec.lock_options.as_ref().and_then(|options| options.lock_duration_minutes);
        minutes.unwrap_or(10).max(SHORTEST_LOCK_MINUTES).saturating_mul(60)
    }

    /// For each site that `lockOptions.denyList` names, whether it is barred.
    pub fn deny_list(&self) -> BTreeMap<String, bool> {
        let entries = self.spec.lock_options.iter().flat_map(|options| options.deny_list.iter().flatten());
        entries.map(|entry| (entry.id.clone().unwrap_or_default(), entry.allow != Some(true))).collect()
    }

    pub fn bars(&self, site: &str) -> bool {
        self.deny_list().get(site) == Some(&true)
    }

    pub(super) fn check_site(&self, problems: &mut Vec<Problem>) {
        let (has_regions, deny_list) = (!self.layout.regions().is_empty(), self.deny_list());
        let failover = self.spec.failover.as_ref();
        let faults = [
            (
                has_regions && self.data_center().is_none(),
                "dataCenter",
                "with regions, it must name the one data centre of all these pods",
            ),
            (
                has_regions && self.configuration.redundancy == RedundancyMode::ThreeDataHall,
                "databaseConfiguration.redundancy_mode",
                "with regions, it must be single, double or triple",
            ),
            (site_zone(&self.spec).is_some_and(|zone| !is_plain_id(zone)), "faultDomain.value", PLAIN_ID),
            (
                self.is_site() && !self.routing.uses_dns,
                "routing.useDNSInClusterFile",
                "sites find each other's coordinators by name, so it must not be false",
            ),
            (
                self.is_site() && (deny_list.len() > 100 || deny_list.keys().any(|site| site.len() > 63)),
                "lockOptions.denyList",
                "it may have at most 100 entries, each a processGroupIDPrefix",
            ),
            (failover.is_some() && !has_regions, "failover", "it needs databaseConfiguration.regions"),
            (
                failover.is_some_and(|it| it.active_region.is_some() && it.drop_region.is_some()),
                "failover.activeRegion",
                "it cannot be set together with dropRegion, which leaves only one region",
            ),
            (
                failover.is_some_and(|it| it.accept_data_loss_in.is_some() && it.accept_data_loss_in != it.drop_region),
                "failover.acceptDataLossIn",
                "it must name the same region as dropRegion",
            ),
            (
                failover.is_some_and(|it| it.accept_lost_quorum == Some(true) && it.accept_data_loss_in.is_none()),
                "failover.acceptLostQuorum",
                "it needs acceptDataLossIn",
            ),
        ];
        let found = faults.into_iter().filter(|(holds, ..)| *holds);
        problems.extend(found.map(|(_, field, cause)| invalid(&format!("spec.{field}"), cause)));
    }
}
