//! Reads a cluster's objects from Kubernetes, and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{
    ConfigMap, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Secret, Service,
};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::{ListParams, ObjectMeta};
use kube::core::{Expression, PartialObjectMeta};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use crate::api::cert_manager::{self, Certificate, CertificateRequest, ClusterIssuer, Issuer};
use crate::api::tls::{BundleKind, IssuerRef};
use crate::cluster::desired::{BACKUP, Desired, MountedTls, SERVER};
use crate::cluster::member::{self, Member};
use crate::cluster::names::{CLUSTER_ID_LABEL, CLUSTER_LABEL, INPUTS_ANNOTATION, Names, annotation};
use crate::cluster::plan;
use crate::cluster::record::{Home, Record, TlsSource};
use crate::cluster::resources::{claim, volume};
use crate::cluster::snapshot::{CertManagerObjects, Snapshot};
use crate::cluster::user_ids::UserIds;
use crate::problem::{Problem, Step};
use crate::protocol::Orders;
use crate::reconcile::Input;
use crate::reconcile::kube_calls::{self, CallError};

pub struct Reader<'a> {
    pub client: &'a Client,
    pub names: Names,
    /// Is called for each object that is read by name, so that a change to it causes a reconcile.
    pub note: &'a (dyn Fn(Input) + Sync),
}

pub trait Kind: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned {}
impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned> Kind for K {}

pub fn by_name<K: Kind>(objects: impl IntoIterator<Item = K>) -> BTreeMap<String, K> {
    objects.into_iter().map(|object| (object.name_any(), object)).collect()
}

impl Reader<'_> {
    fn api<K: Kind<Scope = k8s_openapi::NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.names.namespace)
    }

    async fn get<K: Kind>(&self, api: &Api<K>, name: &str) -> Result<Option<K>, Problem> {
        let (kind, namespace) = (K::kind(&()), api.namespace().unwrap_or_default());
        // Noted before the read, so that a change at any later moment causes another reconcile.
        (self.note)(Input { kind: kind.to_string(), namespace: namespace.into(), name: name.into() });
        kube_calls::within_deadline(api.get_opt(name))
            .await
            .map_err(|error| error.problem(Step::Observe, "read").object(&kind, namespace, name))
    }

    fn ours(&self) -> ListParams {
        ListParams::default().labels(&format!("{CLUSTER_LABEL}={}", self.names.cluster))
    }

    /// `None` when the kind is not installed.
    async fn list<K: Kind<Scope = k8s_openapi::NamespaceResourceScope>>(
        &self,
        parameters: ListParams,
    ) -> Result<Option<Vec<K>>, Problem> {
        match kube_calls::within_deadline(self.api::<K>().list(&parameters)).await {
            Ok(mut list) => {
                // Managed fields take more memory than the rest of a claim, and a write without them keeps them.
                list.items.iter_mut().for_each(|object| object.meta_mut().managed_fields = None);
                Ok(Some(list.items))
            }
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => {
                Err(error.problem(Step::Observe, &format!("list {} in {}", K::plural(&()), self.names.namespace)))
            }
        }
    }

    /// Reads the record, and every object that it or the spec refers to. The snapshot must already have its pods.
    pub async fn read(&self, snapshot: &mut Snapshot) -> Result<(), Problem> {
        let record_name = self.names.record();
        let stored = self.get(&self.api(), &record_name).await?;
        snapshot.record = stored.as_ref().map(Record::read);
        snapshot.config_maps.extend(stored.map(|map| (record_name, map)));
        self.read_objects(snapshot).await?;
        (snapshot.volumes, snapshot.here) = tokio::try_join!(self.volumes(snapshot), self.here(snapshot))?;
        Ok(())
    }

    /// Reads the objects that the snapshot's record and spec refer to, or with no record, the namespace's claims.
    pub async fn read_objects(&self, snapshot: &mut Snapshot) -> Result<(), Problem> {
        let Some(record) = &snapshot.readable_record().cloned() else {
            snapshot.claims = by_name(self.list(ListParams::default()).await?.unwrap_or_default());
            return Ok(());
        };

        let (labelled, services, claims) = tokio::try_join!(
            // A fresh list can make the API server read every Secret of the namespace, so this one only gives names.
            self.list::<PartialObjectMeta<Secret>>(self.ours().match_any()),
            self.list::<Service>(self.ours()),
            self.list::<PersistentVolumeClaim>(self.ours()),
        )?;
        (snapshot.services, snapshot.claims) =
            (by_name(services.unwrap_or_default()), by_name(claims.unwrap_or_default()));
        let subdomain = record.subdomain(&self.names);
        let headless = snapshot.services.remove(subdomain);
        if snapshot.cluster.desired.is_none() {
            let name = self.names.last_valid_spec();
            let stored = self.get(&self.api(), &name).await?;
            snapshot.secrets.extend(stored.map(|secret| ((self.names.namespace.clone(), name), secret)));
        }
        let desired = plan::working_spec(snapshot, &mut Vec::new());

        let mut wanted = Wanted::new(snapshot, record, desired.as_deref());
        wanted
            .secrets
            .extend(labelled.iter().flatten().map(|secret| (self.names.namespace.clone(), secret.name_any())));

        let namespaces = Api::<Namespace>::all(self.client.clone());
        let mut elsewhere = BTreeSet::from_iter(wanted.secrets.iter().map(|(namespace, _)| namespace));
        elsewhere.remove(&self.names.namespace);
        for namespace in elsewhere {
            // An operator confined to one namespace may not look, and so must not write there either.
            let found = if snapshot.settings.is_confined { None } else { self.get(&namespaces, namespace).await? };
            snapshot.namespaces.extend(found.map(|found| (namespace.clone(), found.metadata)));
        }
        wanted
            .secrets
            .retain(|(namespace, _)| *namespace == self.names.namespace || snapshot.namespaces.contains_key(namespace));

        wanted.secrets.retain(|key| !snapshot.secrets.contains_key(key));
        wanted.config_maps.retain(|name| !snapshot.config_maps.contains_key(name));

        let (config_maps, services) = (self.api::<ConfigMap>(), self.api::<Service>());
        let secret = async |(namespace, name): &(String, String)| {
            self.get(&Api::<Secret>::namespaced(self.client.clone(), namespace), name).await
        };
        // A Service of the cluster's name that is someone else's lacks our label, and so is not in the list.
        let service = async { if headless.is_some() { Ok(headless) } else { self.get(&services, subdomain).await } };
        let (secrets, maps, service, budget, other_budgets, cert_manager) = tokio::try_join!(
            try_join_all(wanted.secrets.iter().map(&secret).collect::<Vec<_>>()),
            try_join_all(wanted.config_maps.iter().map(|name| self.get(&config_maps, name)).collect::<Vec<_>>()),
            service,
            self.budget(),
            self.other_budgets(),
            self.cert_manager(record),
        )?;
        snapshot
            .secrets
            .extend(wanted.secrets.into_iter().zip(secrets).filter_map(|(key, secret)| Some((key, secret?))));
        snapshot.config_maps.extend(by_name(maps.into_iter().flatten()));
        (snapshot.service, snapshot.budget, snapshot.cert_manager) = (service, budget, cert_manager);
        snapshot.other_budgets = other_budgets;
        if record.awaits_restore {
            snapshot.restore = self.get(&self.api(), &self.names.cluster).await?.map(Box::new);
        }
        if let Some(desired) = desired.as_ref().filter(|_| !snapshot.settings.is_confined) {
            snapshot.expandable = self.expandable(snapshot, record, desired).await?;
            if desired.automation.heeds_taints() || plan::has_other_budget(snapshot) || record.site.is_some() {
                self.read_node_states(snapshot).await?;
            }
        }
        Ok(())
    }

    pub async fn budget(&self) -> Result<Option<PodDisruptionBudget>, Problem> {
        Ok(self.list(self.ours()).await?.into_iter().flatten().next())
    }

    async fn other_budgets(&self) -> Result<Vec<PodDisruptionBudget>, Problem> {
        (self.note)(Input::any::<PodDisruptionBudget>(&self.names.namespace));
        let others = ListParams::default().labels(&format!("!{CLUSTER_LABEL}")).match_any();
        Ok(self.list(others).await?.unwrap_or_default())
    }

    pub async fn volumes(
        &self,
        snapshot: &Snapshot,
    ) -> Result<Result<BTreeMap<String, PersistentVolume>, String>, Problem> {
        let api = Api::<PersistentVolume>::all(self.client.clone());
        let marked = ListParams::default().labels(&volume::selector(&self.names));
        // The API server's cache will do, unless a database is about to be made or destroyed.
        let is_routine = snapshot.record.is_some() && !snapshot.cluster.is_being_deleted();
        let marked = if is_routine { marked.match_any() } else { marked };
        let read = async {
            let mut found = by_name(kube_calls::within_deadline(api.list(&marked)).await?);
            // The cluster may be a copy, whose volumes must be compared with the original's.
            if let Some(record) = snapshot.readable_record().filter(|record| !record.is_of(&snapshot.cluster.metadata))
            {
                let of_database = Expression::Equal(CLUSTER_ID_LABEL.into(), record.cluster_id.clone());
                let of_database = ListParams::default().labels_from(&of_database.into());
                found.extend(by_name(kube_calls::within_deadline(api.list(&of_database)).await?));
            }
            let ours = snapshot.claims.values().filter(|one| self.names.owns(&one.metadata));
            for name in Vec::from_iter(ours.filter_map(claim::volume_name).filter(|name| !found.contains_key(*name))) {
                found.extend(kube_calls::within_deadline(api.get_opt(name)).await?.map(|one| (name.clone(), one)));
            }
            found.values_mut().for_each(|one| one.metadata.managed_fields = None);
            Ok::<_, CallError>(found)
        };
        match read.await {
            Ok(found) => Ok(Ok(found)),
            Err(error) if error.code() == Some(403) => Ok(Err(error.to_string())),
            Err(error) => Err(error.problem(Step::Observe, "read the volumes")),
        }
    }

    async fn here(&self, snapshot: &Snapshot) -> Result<Option<Home>, Problem> {
        let resource = &snapshot.cluster.metadata;
        if snapshot.readable_record().is_some_and(|record| record.is_of(resource) && record.has_started()) {
            return Ok(None);
        }
        let api = Api::<Namespace>::all(self.client.clone());
        let namespace = async |name: &str| match kube_calls::within_deadline(api.get_metadata_opt(name)).await {
            Ok(found) => Ok(found.map(|found| found.metadata)),
            Err(error) if error.code() == Some(403) => Ok(None),
            Err(error) => Err(error.problem(Step::Observe, "read").object("Namespace", "", name)),
        };
        let (own, system) = tokio::try_join!(namespace(&self.names.namespace), namespace("kube-system"))?;
        let user_ids = own.as_ref().and_then(UserIds::of_namespace);
        let [namespace_uid, kubernetes_uid] = [own, system].map(|found| found?.uid);
        let Names { namespace, cluster: name } = self.names.clone();
        Ok(Some(Home { namespace, name, resource_uid: resource.uid.clone(), namespace_uid, kubernetes_uid, user_ids }))
    }

    async fn expandable(
        &self,
        snapshot: &Snapshot,
        record: &Record,
        desired: &Desired,
    ) -> Result<BTreeMap<String, bool>, Problem> {
        let class_if_outdated = |member: &Member| {
            let wanted = &desired.templates(member.class).claim_digest;
            member
                .claim
                .filter(|stored| annotation(&stored.metadata, INPUTS_ANNOTATION) != Some(wanted))
                .and_then(claim::storage_class)
                .cloned()
        };
        let (api, mut found) = (Api::<StorageClass>::all(self.client.clone()), BTreeMap::new());
        for name in member::members(snapshot, record).iter().filter_map(class_if_outdated).collect::<BTreeSet<_>>() {
            let class = self.get(&api, &name).await?;
            found.insert(name, class.is_some_and(|class| class.allow_volume_expansion == Some(true)));
        }
        Ok(found)
    }

    async fn read_node_states(&self, snapshot: &mut Snapshot) -> Result<(), Problem> {
        let names = snapshot.pods.values().filter_map(member::node_name).map(Into::into).collect();
        for node in self.get_nodes(names).await? {
            let (name, spec) = (node.name_any(), node.spec.unwrap_or_default());
            snapshot.cordoned.extend((spec.unschedulable == Some(true)).then(|| name.clone()));
            snapshot.taints.extend(spec.taints.map(|taints| (name, taints)));
        }
        Ok(())
    }

    async fn get_nodes(&self, names: BTreeSet<String>) -> Result<Vec<Node>, Problem> {
        let api = Api::<Node>::all(self.client.clone());
        let nodes = try_join_all(names.iter().map(|name| self.get(&api, name)).collect::<Vec<_>>()).await?;
        Ok(nodes.into_iter().flatten().collect())
    }

    async fn cert_manager(&self, record: &Record) -> Result<Option<CertManagerObjects>, Problem> {
        if !record.tls.has_certificates {
            return Ok(None);
        }
        let Some(certificates) = self.list::<Certificate>(self.ours()).await? else { return Ok(None) };
        let requests = self.list::<CertificateRequest>(self.ours()).await?.unwrap_or_default();
        let issuer = match &record.tls.source {
            TlsSource::CertManager { issuer_ref } => self.issuer_status(issuer_ref).await,
            _ => None,
        };
        Ok(Some(CertManagerObjects { certificates: by_name(certificates), requests, issuer }))
    }

    /// The issuer's status only adds to an explanation, so failing to read it is no problem of its own.
    async fn issuer_status(&self, issuer: &IssuerRef) -> Option<cert_manager::Status> {
        match (issuer.group.as_deref().unwrap_or(cert_manager::GROUP), issuer.kind.as_deref().unwrap_or("Issuer")) {
            (cert_manager::GROUP, "Issuer") => self.get(&self.api::<Issuer>(), &issuer.name).await.ok()??.status,
            (cert_manager::GROUP, "ClusterIssuer") => {
                self.get(&Api::<ClusterIssuer>::all(self.client.clone()), &issuer.name).await.ok()??.status
            }
            _ => None,
        }
    }

    pub async fn nodes(&self, snapshot: &Snapshot, record: &Record) -> Result<BTreeMap<String, ObjectMeta>, Problem> {
        let orders = snapshot.document::<Orders>(&self.names.orders()).unwrap_or_default();
        let desired = plan::working_spec(snapshot, &mut Vec::new());
        let unknown = |member: &Member| plan::node_to_read(desired.as_deref()?, &orders, member).map(String::from);
        let names: BTreeSet<String> = member::members(snapshot, record).iter().filter_map(unknown).collect();
        Ok(self.get_nodes(names).await?.into_iter().map(|node| (node.name_any(), node.metadata)).collect())
    }
}

/// The Secrets and ConfigMaps that a plan may look at.
struct Wanted {
    secrets: BTreeSet<(String, String)>,
    config_maps: BTreeSet<String>,
}

impl Wanted {
    fn new(snapshot: &Snapshot, record: &Record, desired: Option<&Desired>) -> Self {
        let names = snapshot.names();
        // Every Secret that a plan may write is read by name, as the list of labelled ones can lag.
        let mut local = vec![names.agent()];
        local.extend((record.tls.is_managed() || record.tls.rewiring.is_some()).then(|| names.active_tls()));
        local.extend(record.has_started().then(|| names.last_valid_spec()));
        let mut wanted =
            Self { secrets: record.client_secrets.clone(), config_maps: [names.orders(), names.config()].into() };
        wanted.config_maps.extend(record.site.is_some().then(|| names.roots()));
        let clients = desired.map(|desired| desired.tls.clients.as_slice()).unwrap_or_default();
        let published = clients.iter().filter(|client| client.holder != BACKUP || record.tls.issues());
        wanted.secrets.extend(published.map(|client| (client.namespace.clone(), client.secret.clone())));
        let holders = clients.iter().map(|client| client.holder.as_str()).chain([SERVER]);
        match &record.tls.source {
            TlsSource::Operator => local.extend(holders.map(|holder| names.issued(holder)).chain([names.ca()])),
            TlsSource::CertManager { .. } => local.extend(holders.map(|holder| names.certificate(holder))),
            TlsSource::Secret { secret_ref, password_ref } => {
                local
                    .extend(password_ref.iter().map(|password| password.name.clone()).chain([secret_ref.name.clone()]));
            }
            TlsSource::HandWired => {}
        }
        if record.tls.source == TlsSource::HandWired || record.tls.rewiring.is_some() {
            let mounted = desired.iter().flat_map(|desired| desired.all_mounted_tls());
            let mounted = mounted.chain(MountedTls::of_pods(snapshot.pods.values()));
            local.extend(mounted.flat_map(|files| files.secrets()).map(String::from));
        }
        if let Some(bundle) = desired.and_then(|desired| desired.spec.tls.as_ref()?.ca_bundle_ref.as_ref()) {
            match bundle.kind {
                BundleKind::Secret => local.push(bundle.name.clone()),
                BundleKind::ConfigMap => drop(wanted.config_maps.insert(bundle.name.clone())),
            }
        }
        wanted.secrets.extend(local.into_iter().map(|name| (names.namespace.clone(), name)));
        wanted
    }
}
