//! `customParameters` and the other settings that become fdbserver options.

use std::collections::BTreeSet;

use regex_lite::Regex;

use super::{Pattern, invalid, matches, non_empty, setting};
use crate::api::ClusterSpec;
use crate::cluster::names::Names;
use crate::fdb::ProcessClass;
use crate::problem::Problem;

static NAME: Pattern = Pattern::new(|| Regex::new("^[A-Za-z][A-Za-z0-9_.-]+$").ok());
/// Options that say who a process is, where its data is, or who may talk to it.
static RESERVED: Pattern = Pattern::new(|| {
    Regex::new("^(datadir|data_filesystem|logdir|(seed_)?cluster_file|seed_connection_string|new_cluster_key\
    |(public|listen)_address|class|role|machine_id|tls_.*|locality_(instance_id|process_id|zoneid|machineid|dns_name))$").ok()
});
/// Settings of fdbmonitor, which the official operator also refuses.
static OF_FDBMONITOR: Pattern = Pattern::new(|| {
    Regex::new(
        "^(kill_on_configuration_change|restart_delay.*|initial_restart_delay|restart_backoff\
    |disable_lifecycle_logging|delete_envvars|command|user|group)$",
    )
    .ok()
});

pub fn arguments(names: &Names, spec: &ClusterSpec, class: ProcessClass, problems: &mut Vec<Problem>) -> Vec<String> {
    let mut arguments = Vec::new();
    let mut seen = BTreeSet::new();
    if let Some((key, parameters)) = setting(spec, class, |settings| settings.custom_parameters.as_ref()) {
        for (index, parameter) in parameters.iter().enumerate() {
            match parse(parameter, &mut seen) {
                Ok(argument) => arguments.push(argument),
                Err(cause) => {
                    let problem = invalid(&format!("spec.processes.{key}.customParameters[{index}]"), cause);
                    if !problems.contains(&problem) {
                        problems.push(problem);
                    }
                }
            }
        }
    }
    let from_fields = [
        ("loggroup", non_empty(&spec.log_group).or(Some(&names.cluster))),
        ("locality_dcid", non_empty(&spec.data_center)),
        ("locality_data_hall", non_empty(&spec.data_hall)),
    ];
    for (name, value) in from_fields {
        arguments.extend(value.filter(|_| !seen.contains(name)).map(|value| format!("--{name}={value}")));
    }
    arguments
}

/// Turns `name=value` into an fdbserver option. An error never quotes the value, which could be a password.
pub fn parse(parameter: &str, seen: &mut BTreeSet<String>) -> Result<String, String> {
    let (name, value) = match parameter.split_once('=') {
        Some((name, value)) => (name.trim(), Some(value.trim())),
        None => (parameter.trim(), None),
    };
    if !matches(&NAME, name) || parameter.contains('\0') {
        return Err("it must be name=value, with no dashes before the name".into());
    }
    let canonical = name.replace('-', "_").to_lowercase();
    if matches(&RESERVED, &canonical) {
        return Err(format!("{name} is set by the operator"));
    }
    if matches(&OF_FDBMONITOR, &canonical) {
        return Err(format!("{name} is a setting of fdbmonitor, not of fdbserver"));
    }
    if !seen.insert(canonical) {
        return Err(format!("{name} is given twice"));
    }
    Ok(value.map_or_else(|| format!("--{name}"), |value| format!("--{name}={value}")))
}
