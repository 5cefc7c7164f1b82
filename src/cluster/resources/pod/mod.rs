//! A member's pod. The template's variables, volumes and mounts win over ours by name, where `reserved` allows them.

pub(crate) mod containers;
pub mod host_network;
pub(crate) mod reserved;
pub(crate) mod security;
mod spec_keys;
pub(crate) mod split_image;
mod stray_data;
pub(crate) mod volumes;

use k8s_openapi::api::core::v1::{Container, Pod, PodAffinityTerm, PodSpec, WeightedPodAffinityTerm};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use strum::IntoEnumIterator;

use super::{Marks, MetaBuilder};
use crate::cluster::desired::{Desired, HOSTNAME_KEY, NO_FAULT_DOMAIN_KEY, SITE_ZONE_KEY};
use crate::cluster::member::Member;
use crate::cluster::names::{
    CLASS_LABEL, CLUSTER_LABEL, INPUTS_ANNOTATION, MADE_BY_ANNOTATION, MEMBER_LABEL, PORT_OFFSET_ANNOTATION,
    SPEC_KEYS_ANNOTATION, ZONE_INPUTS_ANNOTATION, ZONE_LABEL_ANNOTATION,
};
use crate::cluster::record::{Record, TlsSource};
use crate::cluster::snapshot::Settings;
use crate::fdb::ProcessClass;
pub use spec_keys::SpecKeys;
pub use stray_data::has_stray_data;
pub use volumes::CA_FILE_KEY;

pub const MAIN_CONTAINER: &str = "foundationdb";
pub const SIDECAR_CONTAINER: &str = "foundationdb-kubernetes-sidecar";

pub struct PodBuilder<'a> {
    pub meta: &'a MetaBuilder,
    pub desired: &'a Desired,
    pub record: &'a Record,
    pub settings: &'a Settings,
    pub member: &'a Member<'a>,
}

impl PodBuilder<'_> {
    /// The labels, annotations and owner that can be brought up to date on a running pod.
    pub fn marks(&self) -> Marks<'_> {
        let template = self.desired.pod_template(self.member.class).and_then(|template| template.metadata.as_ref());
        let mut marks = self.meta.for_member(self.member, template);
        marks.is_owned = true;
        // Pods of a class repel each other. One that is leaving must not, or its successor would shun its zone.
        let class = if self.member.stays() { self.member.class.into() } else { "leaving" };
        marks.labels.extend([(CLASS_LABEL, class), (MEMBER_LABEL, &self.member.id)]);
        marks
    }

    /// A digest of what the pod is built from. It omits the agent's image, so upgrading the operator outdates no pod.
    pub fn inputs_digest(&self) -> String {
        let Self { desired, record, member, .. } = self;
        let rest = (
            desired.image(record.running_version, None).name,
            &desired.zone_digest,
            &record.dns_domain,
            &member.id,
            self.uses_trusted_cas(),
        );
        let mut rest = serde_json::to_string(&rest).unwrap_or_default();
        rest.extend(member.service_ip.map(|ip| ip.to_string()));
        rest.extend(record.ip_family.map(|family| family.to_string()));
        rest.extend(record.headless_service.as_deref());
        rest.extend((member.port_offset > 0).then(|| format!("+{}", member.port_offset)));
        rest.extend(record.site.as_ref().map(|_| "site"));
        // This equals `resources::inputs_digest` of one array, but serializes the template only once for its class.
        crate::tls::digest(["[", &desired.templates(member.class).pod_json, ",", rest.trim_start_matches('[')].concat())
    }

    pub fn build(&self) -> Pod {
        let template = self.desired.pod_template(self.member.class);
        let mut spec = template.and_then(|template| template.spec.clone()).unwrap_or_default();
        spec.host_network.take_if(|_| !self.member.may_use_host_network);
        let is_on_host = host_network::is_used(&spec);
        split_image::share_variables(&mut spec, self.desired.spec.sidecar_variables.as_deref().unwrap_or_default());
        let mut take = |name: &str| match spec.containers.iter().position(|container| container.name == name) {
            Some(position) => spec.containers.remove(position),
            None => Container { name: name.into(), ..Container::default() },
        };
        let mut main = self.main(take(MAIN_CONTAINER), is_on_host);
        let mut sidecar = self.sidecar(take(SIDECAR_CONTAINER), &main);
        let mut installer = containers::installer(self.settings, &main);
        security::restrict(&mut spec, [&mut main, &mut sidecar, &mut installer], self.record.user_ids());
        // The main container goes first, so that `kubectl exec` and `kubectl logs` choose it.
        spec.containers.splice(0..0, [main, sidecar]);
        finish(&mut spec, installer);
        add_missing(&mut spec.volumes, self.volumes(), |volume| &volume.name);
        split_image::add_volume(&mut spec, &self.meta.names);
        host_network::adapt(&mut spec, self.member.ports());
        spec.hostname = Some(self.member.pod_name.clone());
        spec.subdomain = Some(self.record.subdomain(&self.meta.names).into());
        self.spread(&mut spec);

        let marks = self.marks();
        let mut metadata = marks.named(&self.member.pod_name);
        let annotations = metadata.annotations.get_or_insert_default();
        annotations.extend(SpecKeys::of(&marks).noted().map(|keys| (SPEC_KEYS_ANNOTATION.into(), keys)));
        annotations.insert(INPUTS_ANNOTATION.into(), self.inputs_digest());
        annotations.insert(MADE_BY_ANNOTATION.into(), env!("CARGO_PKG_VERSION").into());
        annotations.insert(ZONE_INPUTS_ANNOTATION.into(), self.desired.zone_digest.clone());
        annotations.entry("kubectl.kubernetes.io/default-container".into()).or_insert_with(|| MAIN_CONTAINER.into());
        let offset = self.member.port_offset;
        annotations.extend((is_on_host || offset > 0).then(|| (PORT_OFFSET_ANNOTATION.into(), offset.to_string())));
        annotations.extend(self.zone_label().map(|key| (ZONE_LABEL_ANNOTATION.into(), key.into())));
        Pod { metadata, spec: Some(spec), status: None }
    }

    /// The node label that gives the zone. A pod cannot read it, so the operator sends it in the orders.
    fn zone_label(&self) -> Option<&str> {
        let key = self.desired.fault_domain_key.as_str();
        let is_kept = self.record.nodes_are_zones_under.as_ref() == Some(&self.desired.zone_digest);
        match key {
            NO_FAULT_DOMAIN_KEY | SITE_ZONE_KEY => None,
            _ if self.desired.has_value_from() => self.desired.zone_label_from(),
            _ => (key != HOSTNAME_KEY && !is_kept).then_some(key),
        }
    }

    /// With hand-wired files, `trustedCAs` is the default CA file, as with the official operator.
    fn uses_trusted_cas(&self) -> bool {
        // It goes by the spec, so that a move to or from such files needs only one roll.
        let source = self.desired.tls.source.as_ref().unwrap_or(&self.record.tls.source);
        self.record.tls.in_use()
            && *source == TlsSource::HandWired
            && self.desired.spec.trusted_cas.as_ref().is_some_and(|roots| !roots.is_empty())
    }

    fn spread(&self, spec: &mut PodSpec) {
        let key = match self.desired.fault_domain_key.as_str() {
            NO_FAULT_DOMAIN_KEY => return,
            SITE_ZONE_KEY => HOSTNAME_KEY,
            key => key,
        };
        let term = |weight, classes: Vec<String>| WeightedPodAffinityTerm {
            weight,
            pod_affinity_term: PodAffinityTerm {
                topology_key: key.into(),
                label_selector: Some(LabelSelector {
                    match_labels: Some([(CLUSTER_LABEL.into(), self.meta.names.cluster.clone())].into()),
                    match_expressions: Some(vec![LabelSelectorRequirement {
                        key: CLASS_LABEL.into(),
                        operator: "In".into(),
                        values: Some(classes),
                    }]),
                }),
                ..PodAffinityTerm::default()
            },
        };
        let anti_affinity = spec.affinity.get_or_insert_default().pod_anti_affinity.get_or_insert_default();
        // The lighter term spreads the volumes of small classes over different zones, as the coordinators need.
        let stateful = ProcessClass::iter().filter(|class| class.is_stateful()).map(|class| class.to_string());
        let terms = [term(5, vec![self.member.class.to_string()]), term(1, stateful.collect())];
        anti_affinity.preferred_during_scheduling_ignored_during_execution.get_or_insert_default().extend(terms);
    }
}

/// Adds the installer and the defaults that every pod with an agent has.
pub(crate) fn finish(spec: &mut PodSpec, installer: Container) {
    let init_containers = spec.init_containers.get_or_insert_default();
    init_containers.retain(|container| container.name != split_image::INIT_CONTAINER);
    init_containers.push(installer);
    spec.enable_service_links.get_or_insert(false);
    if spec.service_account_name.is_none() {
        spec.automount_service_account_token.get_or_insert(false);
    }
}

pub(crate) fn add_missing<T>(list: &mut Option<Vec<T>>, ours: impl IntoIterator<Item = T>, name: fn(&T) -> &String) {
    let list = list.get_or_insert_default();
    for item in ours {
        if !list.iter().any(|theirs| name(theirs) == name(&item)) {
            list.push(item);
        }
    }
}
