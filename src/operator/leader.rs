//! Leader election on a Lease. Writes are compare-and-swap, and only our own monotonic clock is trusted.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::problem::{Problem, Reason, Step};
use crate::reconcile::kube_calls::{CallError, within_deadline};

const DURATION: Duration = Duration::from_secs(15);
/// Shorter than [`DURATION`], so that we have stopped before anyone else may start.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

pub struct Election {
    pub api: Api<Lease>,
    pub name: String,
    /// The pod's name. A restarted container has the same, and so takes its own lease back at once.
    pub identity: String,
}

impl Election {
    /// Waits until we hold the Lease. Returns when the write that took it was begun.
    pub async fn acquire(&self) -> Instant {
        let mut seen: Option<(Option<LeaseSpec>, Instant)> = None;
        let mut told = String::new();
        loop {
            let began = Instant::now();
            let news = match self.try_acquire(&mut seen).await {
                Ok(None) => return began,
                Ok(Some(holder)) => format!("waiting for the lease, which {holder} holds"),
                Err(error) => error.problem(Step::StartOperator, &format!("take Lease {}", self.name)).to_string(),
            };
            if news != told {
                tracing::info!("{news}");
                told = news;
            }
            sleep(RETRY).await;
        }
    }

    /// Returns the other holder, if there is one.
    async fn try_acquire(&self, seen: &mut Option<(Option<LeaseSpec>, Instant)>) -> Result<Option<String>, CallError> {
        let Some(lease) = within_deadline(self.api.get_opt(&self.name)).await? else {
            let lease =
                Lease { metadata: ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() }, spec: None };
            return within_deadline(self.api.create(&PostParams::default(), &self.held(lease))).await.map(|_| None);
        };
        let unchanged_since =
            seen.take().filter(|(spec, _)| *spec == lease.spec).map_or_else(Instant::now, |(_, since)| since);
        *seen = Some((lease.spec.clone(), unchanged_since));
        let seconds = lease.spec.as_ref().and_then(|spec| u64::try_from(spec.lease_duration_seconds?).ok());
        match self.other_holder(&lease) {
            Some(holder) if unchanged_since.elapsed() < seconds.map_or(DURATION, Duration::from_secs) => {
                Ok(Some(holder))
            }
            _ => self.write(self.held(lease)).await.map(|()| None),
        }
    }

    /// Returns only once leadership is lost.
    pub async fn hold(&self, mut renewed: Instant) -> Problem {
        let mut cause = "the API server did not answer".to_owned();
        loop {
            let round = async {
                sleep(RETRY).await;
                let began = Instant::now();
                let lease = within_deadline(self.api.get(&self.name)).await?;
                match self.other_holder(&lease) {
                    Some(holder) => Ok(Err(holder)),
                    None => self.write(self.held(lease)).await.map(|()| Ok(began)),
                }
            };
            match timeout_at(renewed + RENEW_DEADLINE, round).await {
                Ok(Ok(Ok(began))) => renewed = began,
                Ok(Ok(Err(holder))) => return self.lost(&format!("{holder} has taken it")),
                Ok(Err(error)) => cause = error.to_string(),
                Err(_) => return self.lost(&cause),
            }
        }
    }

    /// Gives the Lease up, so that the next operator can begin at once.
    pub async fn release(&self) {
        let release = async {
            let mut lease = self.api.get(&self.name).await.ok().filter(|lease| self.other_holder(lease).is_none())?;
            lease.spec.get_or_insert_default().holder_identity = None;
            self.write(lease).await.ok()
        };
        let _ = timeout(RETRY, release).await;
    }

    fn lost(&self, cause: &str) -> Problem {
        Problem::new(Step::StartOperator, Reason::ApiError, format!("Lease {} is lost: {cause}", self.name))
            .help("The operator exits, so that two never act at once. Databases keep running.")
    }

    fn other_holder(&self, lease: &Lease) -> Option<String> {
        lease.spec.as_ref()?.holder_identity.clone().filter(|holder| !holder.is_empty() && *holder != self.identity)
    }

    fn held(&self, mut lease: Lease) -> Lease {
        let (spec, now) = (lease.spec.get_or_insert_default(), Some(MicroTime(Timestamp::now())));
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        (spec.renew_time, spec.lease_duration_seconds) = (now, Some(DURATION.as_secs() as i32));
        lease
    }

    async fn write(&self, lease: Lease) -> Result<(), CallError> {
        within_deadline(self.api.replace(&self.name, &PostParams::default(), &lease)).await.map(drop)
    }
}
