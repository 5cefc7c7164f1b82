//! A pod's volumes and mounts. A running pod cannot gain a volume, so each has all of them, whatever its TLS mode.

use k8s_openapi::api::core::v1::{
    ConfigMapVolumeSource, EmptyDirVolumeSource, KeyToPath, PersistentVolumeClaimVolumeSource, SecretVolumeSource,
    Volume, VolumeMount,
};

use super::PodBuilder;
use crate::cluster::member::claim_name;
use crate::cluster::names::{CLUSTER_FILE_KEY, Names};
use crate::protocol::layout;

/// Where the official operator mounts `<cluster>-config`. Templates' own containers count on it.
pub const CLIENT_CONFIG: &str = "/var/dynamic-conf";
pub const CA_FILE_KEY: &str = "ca-file";

pub const DATA: &str = "data";
const TRACE_LOGS: &str = "fdb-trace-logs";
pub const SHARED_BINARIES: &str = "shared-binaries";
pub const CONFIG: &str = "config-map";
pub const AGENT: &str = "fdb-agent-bin";
pub const RUN: &str = "fdb-agent-run";
pub const ORDERS: &str = "fdb-agent-orders";
const ACTIVE_TLS: &str = "fdb-agent-tls";
const ACCESS: &str = "fdb-agent-access";

pub fn mount(name: &str, path: &str, read_only: bool) -> VolumeMount {
    VolumeMount {
        name: name.into(),
        mount_path: path.into(),
        read_only: read_only.then_some(true),
        ..VolumeMount::default()
    }
}

pub fn sidecar_mounts() -> Vec<VolumeMount> {
    vec![mount(AGENT, layout::AGENT, true), mount(SHARED_BINARIES, layout::SHARED_BINARIES, false)]
}

pub fn main_mounts() -> Vec<VolumeMount> {
    let own = [
        mount(DATA, layout::DATA, false),
        mount(TRACE_LOGS, layout::TRACE_LOGS, false),
        mount(RUN, layout::RUN, false),
        mount(CONFIG, CLIENT_CONFIG, true),
        mount(ORDERS, layout::ORDERS, true),
        mount(ACTIVE_TLS, layout::ACTIVE_TLS, true),
        mount(ACCESS, layout::ACCESS, true),
    ];
    sidecar_mounts().into_iter().chain(own).collect()
}

pub fn hosts_mount() -> VolumeMount {
    VolumeMount { sub_path: Some(layout::HOSTS_COPY.into()), ..mount(AGENT, layout::HOSTS, false) }
}

fn named(name: &str) -> Volume {
    Volume { name: name.into(), ..Volume::default() }
}

pub fn empty(name: &str, medium: Option<&str>) -> Volume {
    Volume { empty_dir: Some(EmptyDirVolumeSource { medium: medium.map(Into::into), size_limit: None }), ..named(name) }
}

/// Optional, so that the kubelet keeps the pod going while a deleted one is being recreated.
pub fn secret(volume: &str, name: String) -> Volume {
    let source =
        SecretVolumeSource { secret_name: Some(name), optional: Some(true), default_mode: Some(0o440), items: None };
    Volume { secret: Some(source), ..named(volume) }
}

fn config_map(volume: &str, name: String, items: Option<Vec<KeyToPath>>) -> Volume {
    Volume {
        config_map: Some(ConfigMapVolumeSource { name, items, optional: Some(true), default_mode: None }),
        ..named(volume)
    }
}

pub fn client_config(names: &Names) -> Volume {
    let item = |(key, path): (&str, &str)| KeyToPath { key: key.into(), path: path.into(), mode: None };
    config_map(
        CONFIG,
        names.config(),
        Some([(CLUSTER_FILE_KEY, "fdb.cluster"), (CA_FILE_KEY, "ca.pem")].map(item).into()),
    )
}

impl PodBuilder<'_> {
    pub(super) fn volumes(&self) -> Vec<Volume> {
        let names = &self.meta.names;
        let data = if self.member.class.is_stateful() {
            let claim =
                PersistentVolumeClaimVolumeSource { claim_name: claim_name(&self.member.pod_name), read_only: None };
            Volume { persistent_volume_claim: Some(claim), ..named(DATA) }
        } else {
            empty(DATA, None)
        };
        vec![
            data,
            empty(TRACE_LOGS, None),
            empty(SHARED_BINARIES, None),
            empty(AGENT, None),
            empty(RUN, Some("Memory")),
            client_config(names),
            config_map(ORDERS, names.orders(), None),
            secret(ACTIVE_TLS, names.active_tls()),
            secret(ACCESS, names.agent()),
        ]
    }
}
