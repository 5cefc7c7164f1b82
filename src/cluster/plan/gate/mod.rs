//! The one place that says when the operator may take a serving process down or change the database.
//!
//! A step states an [`Intent`], and gets a [`Permit`] unless one of that intent's [`Blocker`]s holds. Deleting a pod
//! or a claim, restarting a process and changing the database all take a permit. `fdb-admin` repeats the checks that
//! rest on the database's status, on a fresh one.

mod blockers;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::{Facts, TlsState};
use crate::cluster::member::Member;
use crate::fdb::admin_pool::Target;
use crate::reconcile::{Deletable, Write};
pub use blockers::Blocker;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter)]
pub enum Intent {
    /// `configure new`.
    CreateDatabase,
    /// Change the redundancy, the role counts or the storage engine.
    Configure,
    /// Take one step towards other regions.
    ChangeRegions,
    /// Recover in one region, without the commits that only the other has.
    ForceRecovery,
    /// Go on with only this site's coordinators, after the loss of the quorum.
    ReduceCoordinators,
    ChangeCoordinators,
    /// Listen for both TLS and plain text.
    OpenListener,
    /// Move the coordinators to the new listener, and close the old one.
    CloseListener,
    /// Restart one member on new options.
    TryOptions,
    /// Restart processes together, for what is already stored.
    Restart,
    /// Record a new minor version, which cannot be undone.
    Upgrade,
    /// Restart every process on the version that is recorded.
    FinishUpgrade,
    /// Recreate the outdated pods of one zone.
    RollZone,
    /// Recreate every outdated pod at once, as `deletionMode: All` asks.
    RecreateAll,
    /// Let the disruption budget allow evictions.
    Evict,
    /// Let agents move their roles elsewhere when their pods end or their processes are restarted.
    HandOver,
    /// Replace a member that has failed or is on a tainted node, though nobody asked.
    ReplaceFailed,
    Exclude,
    /// Delete the pod of a member whose data and roles have moved.
    RemoveDrained,
    /// Delete, without draining, the pod of a member that serves data.
    DropWorking,
    /// Delete, without draining, the pod of a member that is down or holds no data.
    DropIdle,
    /// Delete the claim of a member whose pod has been removed.
    DeleteVolume,
    /// Stop or delete a resource that shares its database.
    Leave,
    EndOthersMaintenance,
    /// Drop the original's backups from a copy of its database.
    ForgetBackups,
}

impl Intent {
    /// What blocks this intent. Status names the first that holds. `docs/architecture.md` shows this table.
    #[rustfmt::skip]
    pub fn blockers(self) -> &'static [Blocker] {
        use Blocker::*;
        match self {
            Self::CreateDatabase => &[ForeignClaim, BadInputs, RecordChanging],
            Self::Configure => &[Unavailable, AnotherLeads, SitesDisagree, CannotConfigure, Rolling, NoLock],
            Self::ChangeRegions => &[Unavailable, OfficialSite, Rolling, NoLock],
            Self::ForceRecovery => &[NotCreated, MayRecoverByItself, NoOtherCopy],
            Self::ReduceCoordinators => &[NotCreated, MayRecoverByItself, NoOtherCopy, NotSoleSurvivor],
            Self::ChangeCoordinators => &[Unavailable, DnsFailing, AnotherLeads, NoLock],
            // Opening needs no available database: the coordinators may be waiting for that very listener.
            Self::OpenListener => &[NotCreated, Shared],
            Self::CloseListener => &[Unavailable, Shared],
            Self::TryOptions => &[RestartsForbidden, StartedTooRecently, BetweenRuns, RollingWhileUp, NoLock],
            Self::Restart => &[RestartsForbidden, NoLock],
            Self::Upgrade => &[
                Unavailable, Rolling, OptionsChanging, Restarting, RecordChanging, NeitherServingNorDown,
                StartedTooRecently, NoLock,
            ],
            // Once it is recorded, an upgrade only goes forward.
            Self::FinishUpgrade => &[],
            Self::RollZone => &[
                Unavailable, AnotherLeads, NotServing, DnsFailing, PodErrors, NoTlsFiles, RecordChanging, Starting,
                OptionsChanging, TransportChanging, CoordinatorsChanging, DataAtRisk, Upgrading, Restarting,
                PodsRefused, TemplateUnproven, DnsCachesStale, CannotLoseZone, NoLock,
            ],
            Self::RecreateAll => &[AnotherLeads, DataAtRisk, Upgrading, PodsRefused, NeverReached],
            Self::Evict => &[Rolling, AnotherLeads, DataAtRisk, NoLock],
            // An agent checks the database itself, at the moment of the stop and with no need of the operator.
            Self::HandOver => &[HandOversForbidden],
            Self::ReplaceFailed => &[Unavailable, DnsFailing],
            Self::Exclude => &[Unavailable, RegionAway, TooFewZones, NoLock],
            Self::RemoveDrained => &[Unavailable, RemovalsForbidden, ForeignData, Coordinating, ClientsBehind, NotDrained],
            Self::DropWorking => &[
                Unavailable, RemovalsForbidden, ForeignData, Coordinating, ClientsBehind, SuccessorNotServing,
                NotServing, DataAtRisk, Rolling, Restarting, CannotDrop, NoLock,
            ],
            Self::DropIdle => &[Unavailable, RemovalsForbidden, ForeignData, Coordinating, ClientsBehind],
            Self::DeleteVolume | Self::ForgetBackups => &[Unavailable],
            Self::Leave => &[Unavailable, Rolling, DataAtRisk, CannotLeave, NoLock],
            Self::EndOthersMaintenance => &[Unavailable, Rolling, NoLock],
        }
    }

    pub(super) fn removing(member: &Member) -> Self {
        // One that only waits for its turn to start is not down, and may hold copies that the others need.
        let awaits_start = member.report().is_some_and(|report| report.can_start && report.start.is_none());
        match member.skips_draining() {
            false => Self::RemoveDrained,
            true if member.class.holds_data() && (member.works() || awaits_start) => Self::DropWorking,
            true => Self::DropIdle,
        }
    }
}

/// Why a pod or a claim may be deleted whatever the state of the database.
pub(super) enum Exemption {
    /// The pod does not work, or keeps the database down. A repair must never need the database.
    Repair,
    /// The object is no part of the database: its member never joined or has been released, or it is a copy.
    NotServing,
    /// `spec.stopped`, `spec.buggify`, or `deletionPolicy: Delete`.
    AskedFor,
}

impl Exemption {
    /// A permit to delete objects only: it has no target, so `fdb-admin` cannot be asked with it.
    pub fn permit(self) -> Permit<'static> {
        Permit { target: None }
    }
}

/// What an intent is aimed at.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    Cluster,
    Zone(&'a str),
    Members(&'a [&'a Member<'a>]),
}

#[derive(Clone, Copy)]
pub(super) struct Permit<'a> {
    target: Option<&'a Target>,
}

struct Permitted<'a, K>(&'a K);

impl<K: kube::Resource<DynamicType = ()>> Deletable for Permitted<'_, K> {
    type Kind = K;

    fn object(&self) -> &K {
        self.0
    }
}

impl<'a> Permit<'a> {
    pub fn delete<K: kube::Resource<DynamicType = ()>>(self, object: &K) -> Write {
        Write::delete(&Permitted(object))
    }

    pub fn target(self) -> Option<&'a Target> {
        self.target
    }
}

pub(super) struct Blocked {
    pub by: Blocker,
    /// A message for status. No decision may rest on it.
    pub why: String,
}

/// ", but" and the reason, to end a wait's message. Empty if the permit was given.
pub(super) fn but(permit: &Result<Permit, Blocked>) -> String {
    permit.as_ref().err().map(|blocked| format!(", but {}", blocked.why)).unwrap_or_default()
}

/// Gives out permits. It assumes the worst until its `with_*` methods are called, so asking too early can only block.
pub(super) struct Gate<'a> {
    facts: &'a Facts<'a>,
    tls: Option<&'a TlsState>,
    target: Option<Target>,
    is_record_current: bool,
    asked: RefCell<BTreeMap<Intent, Option<Blocker>>>,
    needs_lock: Cell<bool>,
}

impl<'a> Gate<'a> {
    pub fn new(facts: &'a Facts<'a>) -> Self {
        Self {
            facts,
            tls: None,
            target: None,
            is_record_current: false,
            asked: RefCell::default(),
            needs_lock: false.into(),
        }
    }

    pub fn with_tls(self, tls: &'a TlsState) -> Self {
        Self { tls: Some(tls), target: tls.admin_target(self.facts, self.facts.record), ..self }
    }

    pub fn with_record_current(self, is_record_current: bool) -> Self {
        Self { is_record_current, ..self }
    }

    pub fn permit(&self, intent: Intent) -> Result<Permit<'_>, Blocked> {
        self.permit_for(intent, Subject::Cluster)
    }

    pub fn permit_for(&self, intent: Intent, subject: Subject) -> Result<Permit<'_>, Blocked> {
        let blocked = self.first_blocker(intent, subject);
        self.asked.borrow_mut().insert(intent, blocked.as_ref().map(|blocked| blocked.by));
        // The budget asks for evictions in every reconcile, whether or not anyone wants to evict.
        if intent != Intent::Evict && intent.blockers().contains(&Blocker::NoLock) {
            self.needs_lock.update(|needs| needs || blocked.as_ref().is_none_or(|it| it.by == Blocker::NoLock));
        }
        blocked.map_or(Ok(Permit { target: self.target() }), Err)
    }

    /// Whether a permit would be given. This states no intent.
    pub fn would_permit(&self, intent: Intent) -> bool {
        self.first_blocker(intent, Subject::Cluster).is_none()
    }

    /// Whether an intent has been stated that takes the lock, and that nothing else blocks.
    pub fn needs_lock(&self) -> bool {
        self.needs_lock.get()
    }

    fn first_blocker(&self, intent: Intent, subject: Subject) -> Option<Blocked> {
        intent.blockers().iter().find_map(|&by| Some(Blocked { by, why: by.find(self, subject)? }))
    }

    /// How `fdb-admin` reaches the database. `None` while there is no connection string or TLS file to use.
    pub fn target(&self) -> Option<&Target> {
        self.target.as_ref()
    }

    pub fn into_intents(self) -> BTreeMap<Intent, Option<Blocker>> {
        self.asked.into_inner()
    }
}
