//! `automationOptions`, with their defaults.

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::invalid;
use crate::api::ClusterSpec;
use crate::api::automation::{BatchMode, PodUpdateStrategy, TaintReplacement};
use crate::problem::Problem;

/// The official CRD writes this `minimumUptimeSecondsForBounce` into every resource, so the value counts as unset.
const STORED_LEAST_UPTIME: i64 = 600;

pub struct Automation {
    pub may_configure: bool,
    pub may_restart: bool,
    pub deletion_mode: BatchMode,
    pub updates_by_replacing: bool,
    pub may_remove: bool,
    /// How long processes must have run before they are restarted for an edit.
    pub least_uptime: Option<SignedDuration>,
    /// After this long, an upgrade goes on without a missing member.
    pub missing_time: SignedDuration,
    /// Absent when pods are to be rolled without maintenance mode.
    pub maintenance_seconds: Option<u32>,
    pub ends_others_maintenance: bool,
    /// How many members may be on their way out because of an edit.
    pub migrations: usize,
    /// How many members (zones, with `repairs_by_zone`) may be on their way out for a failure or a tainted node.
    pub repairs: usize,
    pub repairs_by_zone: bool,
    pub failure_time: SignedDuration,
    taints: Vec<TaintReplacement>,
    taint_time: SignedDuration,
    tainted_zones: Share,
}

enum Share {
    Count(usize),
    Percent(usize),
}

fn seconds(value: i64) -> SignedDuration {
    SignedDuration::from_secs(value.clamp(0, i32::MAX.into()))
}

impl Automation {
    pub fn new(spec: &ClusterSpec, members: u32, problems: &mut Vec<Problem>) -> Self {
        let options = spec.automation_options.clone().unwrap_or_default();
        let replacements = options.replacements.unwrap_or_default();
        let maintenance = options.maintenance_mode_options.unwrap_or_default();
        let count = |value: i64| usize::try_from(value).unwrap_or(0);
        let mut positive = |field: &str, value: Option<i64>, default: i64| {
            if value.is_some_and(|value| value < 1) {
                problems.push(invalid(&format!("spec.automationOptions.{field}"), "it must be 1 or more"));
            }
            seconds(value.unwrap_or(default))
        };
        let failure_time =
            positive("replacements.failureDetectionTimeSeconds", replacements.failure_detection_time_seconds, 7200);
        let maintenance_time = positive(
            "maintenanceModeOptions.maintenanceModeTimeSeconds",
            maintenance.maintenance_mode_time_seconds,
            600,
        );
        let tainted_zones = match replacements.max_fault_domains_with_tainted_process_groups {
            None => Some(Share::Percent(10)),
            Some(IntOrString::Int(zones)) => zones.try_into().ok().map(Share::Count),
            Some(IntOrString::String(text)) => {
                text.strip_suffix('%').and_then(|number| number.parse().ok()).map(Share::Percent)
            }
        };
        if tainted_zones.is_none() {
            let field = "spec.automationOptions.replacements.maxFaultDomainsWithTaintedProcessGroups";
            problems.push(invalid(field, "it must be a count, or a share such as 10%"));
        }
        Self {
            may_configure: options.configure_database != Some(false),
            may_restart: options.kill_processes != Some(false),
            deletion_mode: match (options.deletion_mode, spec.max_zones_with_unavailable_pods) {
                (_, Some(..1)) => BatchMode::None,
                (None, _) | (Some(BatchMode::All), Some(_)) => BatchMode::Zone,
                (Some(mode), _) => mode,
            },
            updates_by_replacing: options.pod_update_strategy == Some(PodUpdateStrategy::Replace),
            least_uptime: spec
                .minimum_uptime_seconds_for_bounce
                .filter(|least| *least != STORED_LEAST_UPTIME)
                .map(seconds),
            missing_time: seconds(options.ignore_missing_processes_seconds.unwrap_or(30)),
            ends_others_maintenance: [maintenance.reset_maintenance_mode, maintenance.use_maintenance_mode_checker]
                .contains(&Some(true)),
            may_remove: options.removal_mode != Some(BatchMode::None),
            maintenance_seconds: u32::try_from(maintenance_time.as_secs())
                .ok()
                .filter(|_| maintenance.use_maintenance_mode_checker != Some(false)),
            migrations: options.max_concurrent_replacements.map_or((members as usize / 10).clamp(1, 5), count),
            repairs: if replacements.enabled == Some(false) {
                0
            } else {
                replacements.max_concurrent_replacements.map_or(1, count)
            },
            repairs_by_zone: replacements.fault_domain_based_replacements == Some(true),
            failure_time,
            taints: replacements.taint_replacement_options.unwrap_or_default(),
            taint_time: seconds(replacements.taint_replacement_time_seconds.unwrap_or(1800)),
            tainted_zones: tainted_zones.unwrap_or(Share::Count(0)),
        }
    }

    pub fn heeds_taints(&self) -> bool {
        !self.taints.is_empty()
    }

    /// How long a member may stay on a node with this taint. An exact key wins over `*`.
    pub fn patience_for(&self, taint: &str) -> Option<SignedDuration> {
        let rule = [taint, "*"].into_iter().find_map(|key| self.taints.iter().find(|rule| rule.key == key))?;
        Some(seconds(rule.duration_in_seconds) + self.taint_time)
    }

    /// The most of a cluster's `zones` that may be tainted. With more, no member is replaced for a taint.
    pub fn most_tainted_zones(&self, zones: usize) -> usize {
        match self.tainted_zones {
            Share::Count(count) => count,
            Share::Percent(percent) => (zones.saturating_mul(percent) / 100).max(1),
        }
    }
}
