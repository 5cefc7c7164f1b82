//! The spec, checked and with its defaults filled in. The planner takes nothing else.

mod automation;
mod buggify;
mod coordinators;
mod counts;
mod displacement;
mod image;
mod mounted_tls;
mod parameters;
mod regions;
mod routing;
mod site;
mod templates;
mod tls;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{LazyLock, OnceLock};

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{Container, PersistentVolumeClaim, PodTemplateSpec};
use regex_lite::Regex;
use strum::EnumCount;

use super::names::{MAX_LABEL_BYTES, Names};
use super::official::node_label_variable;
use super::resources::inputs_digest;
use super::resources::pod::{MAIN_CONTAINER, SIDECAR_CONTAINER};
use crate::api::processes::ProcessSettings;
use crate::api::{ClusterSpec, support};
use crate::fdb::regions::Layout;
use crate::fdb::{Configuration, HALL_OPTION, ProcessClass, RedundancyMode, Version};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{NODE_LABEL_PREFIX, option_value};
pub use automation::Automation;
pub use buggify::Faults;
pub use image::{Image, has_tag};
pub use mounted_tls::{MountedTls, SecretFile};
pub use parameters::parse as parse_parameter;
pub use regions::FIELD as REGIONS_FIELD;
pub use routing::Routing;
pub use site::site_zone;
pub use templates::Templates;
pub use tls::{BACKUP, ClientSpec, DesiredTls, SERVER};

pub const HOSTNAME_KEY: &str = "kubernetes.io/hostname";
pub const NO_FAULT_DOMAIN_KEY: &str = "foundationdb.org/none";
/// Makes the whole site one zone.
pub const SITE_ZONE_KEY: &str = "foundationdb.org/kubernetes-cluster";

pub struct Desired {
    pub spec: ClusterSpec,
    pub spec_json: String,
    pub version: Version,
    pub configuration: Configuration,
    /// With no regions, the database's are left as they are.
    pub layout: Layout,
    pub counts: BTreeMap<ProcessClass, u32>,
    /// The classes that may be coordinators, each with its rank. The lowest is picked first.
    pub coordinator_ranks: BTreeMap<ProcessClass, i64>,
    /// fdbserver's options for each class.
    pub arguments: BTreeMap<ProcessClass, Vec<String>>,
    pub tls: DesiredTls,
    pub automation: Automation,
    pub routing: Routing,
    pub faults: Faults,
    /// Absent when the manifest leaves it to be detected.
    pub dns_domain: Option<String>,
    pub fault_domain_key: String,
    /// A digest of the settings that decide a member's zone.
    pub zone_digest: String,
    pub late_after: SignedDuration,
    templates: [OnceLock<Templates>; ProcessClass::COUNT],
}

pub fn invalid(path: &str, cause: impl std::fmt::Display) -> Problem {
    Problem::new(Step::ValidateSpec, Reason::InvalidSpec, cause).field(path)
}

type Pattern = LazyLock<Option<Regex>>;

static SERVICE_NAME: Pattern = Pattern::new(|| Regex::new("^[a-z]([-a-z0-9]*[a-z0-9])?$").ok());
static DNS_NAME: Pattern =
    Pattern::new(|| Regex::new(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$").ok());

fn matches(pattern: &Pattern, text: &str) -> bool {
    pattern.as_ref().is_some_and(|pattern| pattern.is_match(text))
}

pub fn non_empty(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

impl Desired {
    /// Adds every fault and warning to `problems`, and returns nothing if the spec cannot be acted on.
    pub fn new(names: &Names, spec: &ClusterSpec, problems: &mut Vec<Problem>) -> Option<Self> {
        let json = serde_json::json!(spec);
        problems.extend(support::check(&json));
        let version = match spec.version.parse::<Version>() {
            Ok(version) if version.at_least(7, 1) => version,
            other => {
                let cause = other.err().unwrap_or_else(|| "versions before 7.1.0 are not supported".into());
                problems
                    .push(Problem::new(Step::ValidateSpec, Reason::VersionNotSupported, cause).field("spec.version"));
                return None;
            }
        };
        if spec.restore_from.is_some() && non_empty(&spec.seed_connection_string).is_some() {
            problems.push(invalid("spec.restoreFrom", "it cannot be set together with seedConnectionString"));
        }
        let configuration = counts::configuration(spec, version, problems);
        let layout = regions::layout(spec, problems);
        let counts = counts::pods(spec, &configuration, &layout, problems);
        let dns_domain = spec.routing.as_ref().and_then(|routing| non_empty(&routing.dns_domain));
        let key = spec.fault_domain.as_ref().and_then(|domain| non_empty(&domain.key)).unwrap_or(HOSTNAME_KEY);
        let late_after = spec.startup.as_ref().and_then(|startup| startup.late_after_seconds);
        let desired = Self {
            spec: spec.clone(),
            spec_json: json.to_string(),
            templates: Default::default(),
            version,
            configuration: configuration.clone(),
            arguments: counts
                .keys()
                .map(|class| (*class, parameters::arguments(names, spec, *class, problems)))
                .collect(),
            tls: DesiredTls::new(names, spec, problems),
            routing: Routing::new(spec, problems),
            faults: Faults::new(spec, problems),
            coordinator_ranks: coordinators::ranks(spec, problems),
            automation: Automation::new(spec, counts.values().sum(), problems),
            layout,
            counts,
            dns_domain: dns_domain.map(|domain| domain.trim_end_matches('.').into()),
            fault_domain_key: key.into(),
            zone_digest: inputs_digest((key, site_zone(spec).or(zone_value_from(spec)))),
            late_after: SignedDuration::from_secs(late_after.unwrap_or(10).into()),
        };
        desired.check_names(names, problems);
        desired.check_values(problems);
        desired.check_site(problems);
        // A site need not be able to run the database by itself.
        if !desired.is_site() {
            counts::check_can_run(&desired, problems);
            coordinators::check_are_enough(&desired, problems);
        }
        desired.check_templates(problems);
        (!problems.iter().any(|problem| problem.reason == Reason::InvalidSpec)).then_some(desired)
    }

    fn check_names(&self, names: &Names, problems: &mut Vec<Problem>) {
        if !matches(&SERVICE_NAME, &names.cluster) {
            problems.push(invalid(
                "metadata.name",
                "it also names a Service, so it must start with a letter and have no dots",
            ));
        } else if names.cluster.len() > MAX_LABEL_BYTES {
            problems.push(invalid("metadata.name", "it is also a label's value, so it may have at most 63 characters"));
        }
        if self.dns_domain.as_ref().is_some_and(|domain| !matches(&DNS_NAME, domain)) {
            problems.push(invalid("spec.routing.dnsDomain", "it is not a DNS name in lower case"));
        }
        let given = self.spec.partial_connection_string.clone().unwrap_or_default();
        for (key, text, extra, allowed) in [
            ("databaseName", given.database_name, "_", "letters, digits and _"),
            ("generationID", given.generation_id, "", "letters and digits"),
        ] {
            let text = text.unwrap_or_default();
            if text.len() > 100 || !text.chars().all(|letter| letter.is_ascii_alphanumeric() || extra.contains(letter))
            {
                let cause = format!("it may have only {allowed}, and at most 100");
                problems.push(invalid(&format!("spec.partialConnectionString.{key}"), cause));
            }
        }
    }

    fn check_values(&self, problems: &mut Vec<Problem>) {
        if self.configuration.redundancy == RedundancyMode::ThreeDataHall && !self.is_one_hall() {
            let halls: Option<BTreeSet<&str>> = (self.arguments.iter().filter(|(class, _)| class.is_stateful()))
                .map(|(_, options)| option_value(options, HALL_OPTION))
                .collect();
            if halls.is_none_or(|halls| halls.len() < 3 && !halls.iter().any(|hall| hall.starts_with('$'))) {
                let problem = invalid(
                    "spec.databaseConfiguration.redundancy_mode",
                    "three_data_hall needs each pod with a volume to know its own hall",
                );
                problems.push(problem.help("Add locality_data_hall=$NODE_LABEL_TOPOLOGY_KUBERNETES_IO_ZONE, or another label, to customParameters. For one resource in each hall, set dataHall and processGroupIDPrefix."));
            }
        }
        for (field, servers) in [
            ("storageServersPerPod", self.spec.storage_servers_per_pod),
            ("logServersPerPod", self.spec.log_servers_per_pod),
        ] {
            if servers.is_some_and(|servers| servers > 64) {
                problems.push(invalid(&format!("spec.{field}"), "a pod can run at most 64 servers"));
            }
        }
    }

    fn check_templates(&self, problems: &mut Vec<Problem>) {
        for (class, settings) in self.spec.processes.iter().flatten() {
            if class != "general" && class.parse::<ProcessClass>().is_err() {
                problems
                    .push(support::ignored(&format!("processes.{class}"), "there is no such class, so it is ignored"));
            }
            let spec = settings.pod_template.as_ref().and_then(|template| template.spec.as_ref());
            let ours = |container: &&Container| [MAIN_CONTAINER, SIDECAR_CONTAINER].contains(&container.name.as_str());
            for container in spec.iter().flat_map(|spec| &spec.containers).filter(ours) {
                let path = format!("processes.{class}.podTemplate.spec.containers[{}]", container.name);
                let main_image = container.image.as_deref().filter(|_| container.name == MAIN_CONTAINER);
                if let Some(image) = main_image.filter(|image| has_tag(image)) {
                    let problem = invalid(&format!("spec.{path}.image"), "its tag must follow spec.version");
                    let configs = image::as_image_config(image, self.version);
                    problems.push(
                        problem.help(format!("Remove it, and set spec.mainContainer.imageConfigs to {configs}.")),
                    );
                }
                if container.command.is_some() || container.args.is_some() {
                    problems.push(support::ignored(&path, "its command and args are ignored, as it runs fdb-agent"));
                }
            }
        }
    }

    pub fn pod_template(&self, class: ProcessClass) -> Option<&PodTemplateSpec> {
        setting(&self.spec, class, |settings| settings.pod_template.as_ref()).map(|(_, template)| template)
    }

    pub fn claim_template(&self, class: ProcessClass) -> Option<&PersistentVolumeClaim> {
        setting(&self.spec, class, |settings| settings.volume_claim_template.as_ref()).map(|(_, template)| template)
    }

    /// The path of the `podTemplate` or `volumeClaimTemplate` that the class goes by.
    pub fn field_of(&self, class: ProcessClass, template: &str) -> String {
        let has_it = |settings: &ProcessSettings| match template {
            "podTemplate" => settings.pod_template.is_some().then_some(()),
            _ => settings.volume_claim_template.is_some().then_some(()),
        };
        format!("spec.processes.{}.{template}", setting(&self.spec, class, has_it).map_or("general", |(key, ())| key))
    }

    pub fn templates(&self, class: ProcessClass) -> &Templates {
        self.templates[class as usize].get_or_init(|| Templates::new(self, class))
    }

    pub fn servers_per_pod(&self, class: ProcessClass) -> u16 {
        let servers = match class {
            ProcessClass::Storage => self.spec.storage_servers_per_pod,
            ProcessClass::Log | ProcessClass::Transaction => self.spec.log_servers_per_pod,
            _ => None,
        };
        servers.and_then(|servers| u16::try_from(servers).ok()).unwrap_or(1).max(1)
    }

    pub fn image(&self, version: Version, repository: Option<&str>) -> Image {
        Image::new(self.spec.main_container.as_ref(), version, repository)
    }

    pub fn id_prefix(&self) -> Option<String> {
        non_empty(&self.spec.process_group_id_prefix).map(Into::into)
    }

    /// `faultDomain.valueFrom`. `None` if that is unset, or asks for a node's label.
    pub fn zone_value_from(&self) -> Option<&str> {
        zone_value_from(&self.spec).filter(|_| self.zone_label_from().is_none())
    }

    /// The label that `valueFrom` asks for: its key, if that is the fault domain's, or else its `$VARIABLE`.
    pub fn zone_label_from(&self) -> Option<&str> {
        let source = zone_value_from(&self.spec)?;
        let variable = source.strip_prefix('$').filter(|name| self.is_node_label(ProcessClass::Storage, name))?;
        Some(if variable == node_label_variable(&self.fault_domain_key) { &self.fault_domain_key } else { source })
    }

    /// Whether `variable` stands for a node's label. It does not if the pod template sets it.
    pub fn is_node_label(&self, class: ProcessClass, variable: &str) -> bool {
        let containers =
            self.pod_template(class).into_iter().flat_map(|template| &template.spec).flat_map(|spec| &spec.containers);
        let mut own = containers.filter(|one| one.name == MAIN_CONTAINER).flat_map(|one| one.env.iter().flatten());
        variable.starts_with(NODE_LABEL_PREFIX) && !own.any(|one| one.name == variable)
    }

    pub fn has_value_from(&self) -> bool {
        zone_value_from(&self.spec).is_some()
    }

    /// Whether no process is to run.
    pub fn is_stopped(&self) -> bool {
        self.spec.stopped == Some(true) || self.faults.stops_processes
    }

    pub fn count(&self, class: ProcessClass) -> usize {
        self.counts.get(&class).map_or(0, |count| *count as usize)
    }
}

fn zone_value_from(spec: &ClusterSpec) -> Option<&str> {
    non_empty(&spec.fault_domain.as_ref()?.value_from).filter(|_| site_zone(spec).is_none())
}

/// A class's own setting or else the general one, with the key that it stands under.
fn setting<'a, T>(
    spec: &'a ClusterSpec,
    class: ProcessClass,
    pick: impl Fn(&'a ProcessSettings) -> Option<T>,
) -> Option<(&'static str, T)> {
    [class.into(), "general"].into_iter().find_map(|key| {
        let value = pick(spec.processes.as_ref()?.get(key)?)?;
        Some((key, value))
    })
}
