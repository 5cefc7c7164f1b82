//! Which spec fields work. None is silently ignored: a test holds this table against the schema.

use serde_json::Value;

use crate::problem::{Problem, Reason, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Works,
    /// Means nothing with this operator, by design.
    NoEffect,
    /// Does not work yet, and going on without it is safe.
    Ignored,
}

pub struct Field {
    /// Below `spec`. It stands for everything under it, too.
    pub path: &'static str,
    pub support: Support,
    /// JSON values that ask for what the operator does anyway.
    pub neutral: &'static [&'static str],
}

const fn field(support: Support, path: &'static str, neutral: &'static [&'static str]) -> Field {
    Field { path, support, neutral }
}

use Support::{Ignored, NoEffect, Works};

const NONE: &[&str] = &["0", "-1"];

/// A path's entry is the longest that it starts with.
pub const FIELDS: &[Field] = &[
    field(Works, "version", &[]),
    field(Works, "tls", &[]),
    field(Works, "restoreFrom", &[]),
    field(Works, "failover", &[]),
    field(Works, "stopped", &[]),
    field(Works, "startup", &[]),
    field(Works, "deletionPolicy", &[]),
    field(Works, "disruptionBudget", &[]),
    field(Works, "handOverRoles", &[]),
    field(Works, "skip", &[]),
    field(Works, "processes", &[]),
    field(Works, "trustedCAs", &[]),
    field(Works, "processGroupIDPrefix", &[]),
    field(Works, "dataCenter", &[]),
    field(Works, "dataHall", &[]),
    field(Works, "logGroup", &[]),
    field(Works, "storageServersPerPod", &[]),
    field(Works, "logServersPerPod", &[]),
    field(Works, "processCounts", &[]),
    field(Ignored, "processCounts.fast_restore", NONE),
    field(Ignored, "processCounts.storage_cache", NONE),
    field(Ignored, "processCounts.test", NONE),
    field(Ignored, "processCounts.tester", NONE),
    field(Works, "databaseConfiguration", &[]),
    field(NoEffect, "databaseConfiguration.excluded_servers", &[]),
    field(Works, "faultDomain", &[]),
    field(Works, "mainContainer", &[]),
    field(NoEffect, "mainContainer.enableLivenessProbe", &[]),
    field(NoEffect, "mainContainer.enableReadinessProbe", &[]),
    field(Works, "routing.dnsDomain", &[]),
    field(Works, "routing.useDNSInClusterFile", &[]),
    field(Works, "routing.publicIPSource", &[]),
    field(Works, "routing.podIPFamily", &[]),
    field(NoEffect, "routing.defineDNSLocalityFields", &[]),
    field(NoEffect, "routing.headlessService", &[]),
    field(Works, "labels", &[]),
    field(NoEffect, "labels.filterOnOwnerReference", &[]),
    field(Works, "automationOptions.configureDatabase", &[]),
    field(Works, "automationOptions.killProcesses", &[]),
    field(NoEffect, "automationOptions.cacheDatabaseStatusForReconciliation", &[]),
    field(NoEffect, "automationOptions.databaseInteractionMode", &[]),
    field(NoEffect, "automationOptions.useManagementAPI", &[]),
    field(Works, "automationOptions.deletionMode", &[]),
    field(Works, "automationOptions.removalMode", &[]),
    field(Works, "automationOptions.podUpdateStrategy", &[]),
    field(NoEffect, "automationOptions.failedPodDurationSeconds", &[]),
    field(Works, "automationOptions.ignoreLogGroupsForUpgrade", &[]),
    field(Works, "automationOptions.ignoreMissingProcessesSeconds", &[]),
    field(NoEffect, "automationOptions.ignorePendingPodsDuration", &[]),
    field(NoEffect, "automationOptions.ignoreTerminatingPodsSeconds", &[]),
    field(Works, "automationOptions.maintenanceModeOptions", &[]),
    field(Works, "automationOptions.maxConcurrentReplacements", &[]),
    field(Works, "automationOptions.replacements", &[]),
    field(NoEffect, "automationOptions.useLocalitiesForExclusion", &[]),
    field(NoEffect, "automationOptions.useNonBlockingExcludes", &[]),
    field(NoEffect, "automationOptions.waitBetweenRemovalsSeconds", &[]),
    field(NoEffect, "automationOptions.synchronizationMode", &[]),
    field(Works, "buggify", &[]),
    field(Works, "configMap", &[]),
    field(Works, "coordinatorSelection", &[]),
    field(Works, "ignoreUpgradabilityChecks", &[]),
    field(NoEffect, "imageType", &[]),
    field(Works, "lockOptions", &[]),
    field(NoEffect, "lockOptions.disableLocks", &[]),
    field(Works, "maxZonesWithUnavailablePods", &[]),
    field(Works, "minimumUptimeSecondsForBounce", &[]),
    field(Works, "replaceInstancesWhenResourcesChange", &[]),
    field(Works, "partialConnectionString", &[]),
    field(NoEffect, "partialConnectionString.coordinators", &[]),
    field(Works, "processGroupsToRemove", &[]),
    field(Works, "processGroupsToRemoveWithoutExclusion", &[]),
    field(Works, "seedConnectionString", &[]),
    field(NoEffect, "sidecarContainer", &[]),
    field(Works, "sidecarVariables", &[]),
    field(NoEffect, "useExplicitListenAddress", &[]),
];

/// The entry for exactly this path.
pub fn listed(path: &str) -> Option<&'static Field> {
    FIELDS.iter().find(|field| field.path == path)
}

/// One problem for each field of a spec that is set and does not work yet.
pub fn check(spec: &Value) -> Vec<Problem> {
    let is_set = |field: &Field| {
        let value = spec.pointer(&format!("/{}", field.path.replace('.', "/")));
        value.is_some_and(|value| !is_blank(value) && !field.neutral.contains(&value.to_string().as_str()))
    };
    FIELDS
        .iter()
        .filter_map(|field| match field.support {
            Works | NoEffect => None,
            Ignored => is_set(field).then(|| ignored(field.path, "it is not supported yet, and is ignored")),
        })
        .collect()
}

pub fn ignored(path: &str, cause: &str) -> Problem {
    Problem::new(Step::ValidateSpec, Reason::FieldNotSupported, cause).field(format!("spec.{path}"))
}

/// The official operator writes empty groups back into the spec.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_blank),
        _ => false,
    }
}
