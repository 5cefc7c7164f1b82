use k8s_openapi::api::core::v1::{
    Container, EnvVar, EnvVarSource, HTTPGetAction, ObjectFieldSelector, Probe, ResourceFieldSelector,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::volumes::{self, CLIENT_CONFIG};
use super::{PodBuilder, add_missing};
use crate::cluster::desired::{NO_FAULT_DOMAIN_KEY, non_empty, site_zone};
use crate::cluster::official::servers_variable;
use crate::cluster::snapshot::Settings;
use crate::fdb::cli::TLS_FILE_NAMES;
use crate::protocol::{READINESS_PORT, layout};
use crate::tls::environment::{CA_FILE, FILE_VARIABLES};

pub const INSTALLER_CONTAINER: &str = "fdb-agent-install";
/// The agent's path in the operator's image.
pub const AGENT_PROGRAM: &str = "/usr/local/bin/fdb-agent";

impl PodBuilder<'_> {
    pub(super) fn main(&self, mut container: Container, is_on_host: bool) -> Container {
        let mut arguments = vec!["run".into()];
        arguments.extend(self.zone_label().map(|_| "--zone-from-orders".into()));
        arguments.extend(self.record.ip_family.map(|family| format!("--ip-family={family}")));
        arguments.extend(self.member.service_ip.map(|ip| format!("--public-ip={ip}")));
        let offset = self.member.port_offset;
        arguments.extend((offset > 0).then(|| format!("--port-offset={offset}")));
        arguments.extend(is_on_host.then(|| "--host-network".into()));
        let repository = non_empty(&container.image);
        container.image = Some(self.desired.image(self.record.running_version, repository).to_pull);
        run_agent(&mut container, arguments, ("1", "8Gi"));
        add_missing(&mut container.env, self.variables(), |variable| &variable.name);
        add_missing(&mut container.volume_mounts, volumes::main_mounts(), |mount| &mount.name);
        let hosts = self.record.site.is_some().then(volumes::hosts_mount);
        add_missing(&mut container.volume_mounts, hosts, |mount| &mount.mount_path);
        container.readiness_probe.get_or_insert_with(|| readiness_probe(offset));
        container
    }

    /// It stages programs for the main container, so it has that one's image, whatever the template says.
    pub(super) fn sidecar(&self, mut container: Container, main: &Container) -> Container {
        container.image.clone_from(&main.image);
        let arguments = vec!["stage".into(), format!("--main-container-version={}", self.record.running_version)];
        run_agent(&mut container, arguments, ("100m", "256Mi"));
        add_missing(&mut container.volume_mounts, volumes::sidecar_mounts(), |mount| &mount.name);
        container
    }

    fn variables(&self) -> Vec<EnvVar> {
        let per_pod = self.desired.fault_domain_key == NO_FAULT_DOMAIN_KEY;
        let machine = if per_pod { "metadata.name" } else { "spec.nodeName" };
        let zone = match self.desired.zone_value_from().filter(|_| !per_pod) {
            Some(source) => match source.strip_prefix('$') {
                Some(variable) => literal("FDB_ZONE_ID", &format!("$({variable})")),
                None => from_field("FDB_ZONE_ID", source),
            },
            None => site_zone(&self.desired.spec)
                .map_or_else(|| from_field("FDB_ZONE_ID", machine), |zone| literal("FDB_ZONE_ID", zone)),
        };
        let limit = ResourceFieldSelector { resource: "limits.memory".into(), ..ResourceFieldSelector::default() };
        let limit = EnvVarSource { resource_field_ref: Some(limit), ..EnvVarSource::default() };
        let mut variables = vec![
            from_field("FDB_POD_NAME", "metadata.name"),
            from_field("FDB_POD_NAMESPACE", "metadata.namespace"),
            from_field("FDB_POD_UID", "metadata.uid"),
            from_field("FDB_NODE_NAME", "spec.nodeName"),
            from_field("FDB_POD_IP", "status.podIP"),
            match self.member.service_ip {
                Some(ip) => literal("FDB_PUBLIC_IP", &ip.to_string()),
                None => from_field("FDB_PUBLIC_IP", "status.podIP"),
            },
            from_field("FDB_MACHINE_ID", machine),
            zone,
            literal("FDB_INSTANCE_ID", &self.member.id),
            literal("FDB_DNS_NAME", &self.member.host),
            from_source("FDB_MEMORY_LIMIT", limit),
            literal("FDB_CLUSTER_FILE", layout::RUN_CLUSTER_FILE),
        ];
        variables.extend(self.record.ip_family.map(|_| from_field("FDB_POD_IPS", "status.podIPs")));
        // After a handback, the official operator replaces a member whose pod shows the wrong number of servers.
        if self.member.servers > 1 {
            variables.push(literal(&servers_variable(self.member.class), &self.member.servers.to_string()));
        }
        if self.uses_trusted_cas() {
            variables.push(literal(CA_FILE, &format!("{CLIENT_CONFIG}/ca.pem")));
        }
        variables.extend(tls_variables());
        variables
    }
}

/// The init container that copies the agent in. It borrows the main container's resources, which meets a quota without
/// raising what the pod requests. Under the sidecar's CPU limit, it would hold up every start by seconds.
pub fn installer(settings: &Settings, main: &Container) -> Container {
    Container {
        name: INSTALLER_CONTAINER.into(),
        image: Some(settings.agent_image.clone()),
        image_pull_policy: settings.agent_pull_policy.clone(),
        command: Some([AGENT_PROGRAM, "install", layout::AGENT].map(Into::into).into()),
        resources: main.resources.clone(),
        security_context: main.security_context.clone(),
        volume_mounts: Some(vec![volumes::mount(volumes::AGENT, layout::AGENT, false)]),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        ..Container::default()
    }
}

pub fn run_agent(container: &mut Container, arguments: Vec<String>, (cpu, memory): (&str, &str)) {
    container.command = Some(vec![format!("{}/fdb-agent", layout::AGENT)]);
    container.args = Some(arguments);
    container.termination_message_policy.get_or_insert_with(|| "FallbackToLogsOnError".into());
    let resources = container.resources.get_or_insert_default();
    // Limits alone are left for Kubernetes to copy: a default request could exceed them.
    if resources.limits.is_none() {
        let defaults = [("cpu", cpu), ("memory", memory)].map(|(name, amount)| (name.into(), Quantity(amount.into())));
        resources.limits = Some(resources.requests.get_or_insert_with(|| defaults.into()).clone());
    }
}

pub fn readiness_probe(port_offset: u16) -> Probe {
    let port = IntOrString::Int(READINESS_PORT.saturating_add(port_offset).into());
    Probe {
        http_get: Some(HTTPGetAction { port, ..HTTPGetAction::default() }),
        period_seconds: Some(2),
        timeout_seconds: Some(3),
        // fdbserver listens for a moment even when it is about to fail.
        success_threshold: Some(2),
        failure_threshold: Some(2),
        ..Probe::default()
    }
}

/// The variables that name the agent's copies of the TLS files.
pub fn tls_variables() -> impl Iterator<Item = EnvVar> {
    let files = FILE_VARIABLES.into_iter().zip(TLS_FILE_NAMES);
    files.map(|((_, variable), file)| literal(variable, &format!("{}/{file}", layout::RUN_TLS)))
}

pub fn literal(name: &str, value: &str) -> EnvVar {
    EnvVar { name: name.into(), value: Some(value.into()), value_from: None }
}

pub fn from_field(name: &str, path: &str) -> EnvVar {
    let field = ObjectFieldSelector { field_path: path.into(), api_version: None };
    from_source(name, EnvVarSource { field_ref: Some(field), ..EnvVarSource::default() })
}

fn from_source(name: &str, source: EnvVarSource) -> EnvVar {
    EnvVar { name: name.into(), value: None, value_from: Some(source) }
}
