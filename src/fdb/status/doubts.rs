//! Finds the gaps in a status, whether the database reports them or a section is simply absent.

use super::document::{Client, Cluster, Exclusion, Message, Process};

/// With any of these, the rest of the document is missing a part of the database.
const MESSAGES: [&str; 6] = [
    "full_replication_timeout",
    "log_servers_error",
    "storage_servers_error",
    "unreachable_master_worker",
    "unreachable_processes",
    "unreadable_configuration",
];
/// Words in the reasons for `status_incomplete` that concern only sections which no check reads. Some last for as
/// long as an application's keys do, and must not hold up every change.
const UNREAD_SECTIONS: [&str; 8] = [
    "cache statistics",
    "consistency check settings",
    "database is locked",
    "idempotency ID status",
    "layer status",
    "log ranges",
    "machine status",
    "version epoch",
];

pub fn all(client: &Client, cluster: &Cluster) -> Vec<String> {
    let told = cluster.messages.iter().flatten().filter(|message| is_doubt(message)).map(|message| &message.name);
    let told = told.map(|name| name.as_deref().unwrap_or("a message with no name").to_owned());
    // Such as `status_incomplete_timeout`: the client got no answer, or only a part of one.
    let of_client = client.messages.iter().filter_map(|message| message.name.clone());
    let configuration = cluster.configuration.as_ref();
    let exclusions = configuration.and_then(|configuration| configuration.excluded_servers.as_ref());
    let is_named = |exclusion: &Exclusion| exclusion.locality.is_some() || exclusion.address.is_some();
    let is_in_maintenance = cluster.maintenance_seconds_remaining.is_some();
    let sections = [
        ("coordinators", !client.coordinators.coordinators.is_empty()),
        ("messages", cluster.messages.is_some()),
        ("exclusions", exclusions.is_some_and(|all| all.iter().all(is_named))),
        ("redundancy", configuration.is_some_and(|configuration| configuration.settings.redundancy_mode.is_some())),
        (
            "regions",
            configuration.is_none_or(|it| it.settings.usable_regions <= Some(1) || it.settings.regions.is_some()),
        ),
        ("state of the data", cluster.data.state.name.is_some()),
        ("storage lag", cluster.qos.worst_data_lag_storage_server.seconds.is_some()),
        ("zone of its maintenance", cluster.maintenance_zone.is_some() || !is_in_maintenance),
        ("processes", !cluster.processes.is_empty()),
        ("details of a process", cluster.processes.values().all(is_described)),
    ];
    let absent = sections.into_iter().filter(|(_, is_there)| !is_there).map(|(section, _)| format!("no {section}"));
    told.chain(of_client.filter(|name| name.starts_with("status_incomplete"))).chain(absent).collect()
}

fn is_doubt(message: &Message) -> bool {
    let is_harmless = |reason: &Message| UNREAD_SECTIONS.iter().any(|words| reason.description.contains(words));
    match message.name.as_deref() {
        Some("status_incomplete") => message.reasons.is_empty() || !message.reasons.iter().all(is_harmless),
        Some(name) => MESSAGES.contains(&name),
        None => true,
    }
}

/// Whether status has all of a process's details. Its ID, hall and data centre are needed only if its command line sets them.
pub fn is_described(process: &Process) -> bool {
    let Some(command_line) = &process.command_line else { return false };
    let is_given =
        |option: &str| command_line.split(' ').any(|word| word.strip_prefix(option).is_some_and(|it| !it.is_empty()));
    let tells = |value: &String, option: &str| !value.is_empty() || !is_given(option);
    !process.class_type.is_empty()
        && !process.locality.zoneid.is_empty()
        && tells(&process.locality.instance_id, "--locality_instance_id=")
        && tells(&process.locality.data_hall, "--locality_data_hall=")
        && tells(&process.locality.dcid, "--locality_dcid=")
        && process.excluded.is_some()
        && process.roles.as_ref().is_some_and(|roles| roles.iter().all(|role| !role.role.is_empty()))
}
