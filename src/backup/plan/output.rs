//! Where the steps of a job (a backup or a restore) put what they have decided. It has no way to be read.

use kube::api::ObjectMeta;
use serde_json::json;

use super::{Plan, Seen, Snapshot};
use crate::cluster::action::Issuance;
use crate::problem::{Problem, Step};
use crate::protocol::backup::{Command, Task};
use crate::reconcile::{Verb, Wait, WaitReason, Write};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Shown {
    IfNothingElse,
    UnlessError,
    Always,
}

pub struct Output<'a> {
    snapshot: &'a Snapshot,
    waits: Vec<(Shown, Wait)>,
    plan: Plan,
}

impl<'a> Output<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, waits: Vec::new(), plan: Plan::default() }
    }

    /// Lets a deleted job go, and drops all that has been put so far. Its agents go first, as they have no owner.
    pub fn release(&mut self) {
        *self = Self::new(self.snapshot);
        self.remove_agents(true);
        self.set_finalizer(false);
        let in_turn = self.plan.writes.drain(..).reduce(|(step, first), (_, next)| (step, first.then(next)));
        self.plan.writes.extend(in_turn);
    }

    pub fn finish(mut self) -> Plan {
        let least = if self.plan.problems.iter().any(Problem::is_error) { Shown::Always } else { Shown::IfNothingElse };
        self.waits.retain(|(shown, _)| *shown >= least);
        for (shown, wait) in self.waits {
            self.plan.waits.extend((shown > Shown::IfNothingElse || self.plan.waits.is_empty()).then_some(wait));
        }
        crate::cluster::report::in_order(&mut self.plan.problems);
        self.plan
    }

    pub fn write(&mut self, step: Step, write: Write) {
        self.plan.writes.push((step, write));
    }

    pub fn issue(&mut self, issuance: Issuance) {
        self.plan.issuance = Some(issuance);
    }

    pub fn command(&mut self, pod: &str, command: Command) {
        self.plan.commands.push((pod.into(), command));
    }

    pub fn next_task(&mut self, task: Task) {
        self.plan.task = Some(task);
    }

    /// `edit` is `Fn`, so it can carry nothing out.
    pub fn see(&mut self, edit: impl Fn(&mut Seen)) {
        edit(&mut self.plan.seen);
    }

    pub fn wait(&mut self, step: Step, reason: WaitReason, message: impl Into<String>) {
        self.waits.push((Shown::Always, Wait { step, reason, message: message.into() }));
    }

    /// A wait that is left out of a plan with an error, as the error is then what holds the job up.
    pub fn wait_unless_error(&mut self, step: Step, reason: WaitReason, message: impl Into<String>) {
        self.waits.push((Shown::UnlessError, Wait { step, reason, message: message.into() }));
    }

    /// A wait that is left out if an error or an earlier wait explains it.
    pub fn wait_if_nothing_else(&mut self, step: Step, reason: WaitReason, message: &str) {
        self.waits.push((Shown::IfNothingElse, Wait { step, reason, message: message.into() }));
    }

    pub fn problem(&mut self, problem: Problem) {
        self.plan.problems.push(problem);
    }

    pub fn problems(&mut self, problems: impl IntoIterator<Item = Problem>) {
        self.plan.problems.extend(problems);
    }

    /// Adds a problem unless one has the same step, reason and file, as every pod would say the same of one bad file.
    pub fn problem_unless_told(&mut self, new: Problem) {
        if self.plan.problems.iter().all(|old| (old.step, old.reason, &old.file) != (new.step, new.reason, &new.file)) {
            self.problem(new);
        }
    }

    /// Deletes the agents' Deployment and, `with_orders`, their Secret.
    pub fn remove_agents(&mut self, with_orders: bool) {
        let job = &self.snapshot.job;
        self.remove_agents_where(with_orders, |object| job.owns(object))
    }

    pub fn remove_agents_where(&mut self, with_orders: bool, is_ours: impl Fn(&ObjectMeta) -> bool) {
        let Snapshot { job, deployment, secrets, .. } = self.snapshot;
        let deployment = deployment.as_ref().filter(|one| is_ours(&one.metadata));
        let secret = secrets.get(&job.id.agents()).filter(|one| with_orders && is_ours(&one.metadata));
        let writes = deployment.map(Write::delete).into_iter().chain(secret.map(Write::delete));
        writes.for_each(|write| self.write(Step::RunBackupAgents, write));
    }

    pub fn set_finalizer(&mut self, is_wanted: bool) {
        let (job, ours) = (&self.snapshot.job, self.snapshot.job.id.kind.finalizer());
        if job.has_finalizer() == is_wanted {
            return;
        }
        let others = job.metadata.finalizers.iter().flatten().map(String::as_str).filter(|name| *name != ours);
        let finalizers = Vec::from_iter(others.chain(is_wanted.then_some(ours)));
        let body = json!({"metadata": {"finalizers": finalizers, "uid": job.metadata.uid, "resourceVersion": job.metadata.resource_version}});
        let (resource, namespace, name) = (job.id.kind.resource(), job.id.namespace.clone(), job.id.name.clone());
        let write = Write { verb: Verb::Patch, resource, namespace, name, json: body.to_string(), then: None };
        // Under the finalizer, the orders have no owner. They get it back first, or nothing might ever delete them.
        let owners = job.meta().owner_references.filter(|_| !is_wanted);
        let orders = self.snapshot.secrets.get(&job.id.agents()).filter(|orders| job.owns(&orders.metadata));
        let adoption = orders
            .zip(owners)
            .map(|(orders, owners)| Write::patch(orders, json!({"metadata": {"ownerReferences": owners}})));
        self.plan
            .writes
            .extend(adoption.into_iter().chain([write]).reduce(Write::then).map(|write| (Step::WriteStatus, write)));
    }
}
