//! The executor's calls, carried out on the models. Each takes a random while, so that those of one reconcile interleave.

use std::cell::{Cell, RefCell};
use std::task::Poll;
use std::time::Duration;

use fdb_operator::cluster::action::Issuance;
use fdb_operator::cluster::effects::{Effects, Kubernetes};
use fdb_operator::fdb::admin::{Answer, Request};
use fdb_operator::fdb::admin_pool::Target;
use fdb_operator::fdb::changes;
use fdb_operator::problem::{Problem, Step};
use fdb_operator::protocol::Command;
use fdb_operator::reconcile::kube_calls::CallError;
use fdb_operator::reconcile::{Verb, Write};
use futures::FutureExt;
use jiff::Timestamp;
use kube::api::ObjectMeta;
use kube::core::Status;

use super::api::admit;
use super::connection::Connection;
use super::world::World;

const TIMED_OUT: &str = "timed out";

pub struct Simulated<'a> {
    world: RefCell<&'a mut World>,
    has_died: Cell<bool>,
}

fn answered(code: u16, message: &str) -> CallError {
    CallError::Answered(Status::failure(message, "Simulated").with_code(code).boxed())
}

impl<'a> Simulated<'a> {
    pub fn new(world: &'a mut World) -> Self {
        Self { world: world.into(), has_died: false.into() }
    }

    pub fn has_died(&self) -> bool {
        self.has_died.get()
    }

    /// A call that fails may have taken effect all the same. Once the operator has died, none has any.
    async fn call<T>(&self, effect: impl FnOnce(&mut World) -> T) -> Option<T> {
        let mut turns = 0..self.world.borrow_mut().random.u8(..4);
        futures::future::poll_fn(|context| {
            context.waker().wake_by_ref();
            turns.next().map_or(Poll::Ready(()), |_| Poll::Pending)
        })
        .await;
        if self.has_died() {
            return None;
        }
        let world = &mut **self.world.borrow_mut();
        world.operator.writes += 1;
        let fails = world.has_mishap();
        let outcome = (!fails || world.random.bool()).then(|| effect(world));
        world.check_trust();
        self.has_died.set(world.operator.crash_at == Some(world.operator.writes));
        outcome.filter(|_| !fails)
    }

    fn check_admission(&self, write: &Write) -> Result<(), CallError> {
        let world = self.world.borrow();
        if let Err(refusal) = admit(write) {
            let has_dry_runs = world.objects.secrets.contains_key("db-last-valid-spec");
            assert!(!has_dry_runs, "rule 13: a dry run would have refused {write}");
            return Err(answered(422, &refusal.cause));
        }
        world.admit_by_name(write).map_err(|refusal| answered(403, &refusal.cause))
    }
}

impl Kubernetes for Simulated<'_> {
    async fn send(&self, write: &Write) -> Result<(), CallError> {
        if write.verb == Verb::Create {
            self.check_admission(write)?;
        }
        let answer = self.call(|world| world.write(write)).await;
        answer.ok_or(CallError::Unanswered(TIMED_OUT.into()))?.map_err(|code| answered(code, "it has changed or gone"))
    }

    async fn stored_metadata(&self, write: &Write) -> Result<ObjectMeta, CallError> {
        let world = self.world.borrow();
        world.objects.of(&write.resource.kind).metadata(&write.name).cloned().ok_or_else(|| answered(404, "not found"))
    }

    fn issue(&self, step: Step, issuance: &Issuance) -> Result<Write, Problem> {
        issuance.perform(step, self.now())
    }
}

impl Effects for Simulated<'_> {
    type Api = Self;

    fn kubernetes(&self) -> &Self {
        self
    }

    fn now(&self) -> Timestamp {
        self.world.borrow().now
    }

    async fn command(&self, pod: &str, commands: &[Command]) -> Result<(), String> {
        let obey = |world: &mut World| {
            let agent = world.agents.get_mut(pod).filter(|agent| !world.lost_nodes.contains_key(&agent.node))?;
            let was_held = agent.report.start.is_none();
            commands.iter().for_each(|command| agent.obey(command, world.now));
            world.starts.extend(agent.report.start.filter(|_| was_held).map(|start| (pod.to_owned(), start.at)));
            world.note_processes();
            Some(())
        };
        self.call(obey).await.flatten().ok_or(TIMED_OUT.into())
    }

    /// The world goes on meanwhile, for as many ticks as fit. A site cannot go on without the others.
    async fn wait_until_listening(&self, pod: &str, within: Duration) -> bool {
        let world = &mut **self.world.borrow_mut();
        let deadline = world.now + within;
        let listens = |world: &World| world.agents.get(pod).is_some_and(|agent| agent.report.is_listening());
        while !self.has_died() && !listens(world) && world.site.is_none() && world.now + world.tick <= deadline {
            world.advance();
        }
        listens(world)
    }

    async fn ask(&self, target: &Target, request: &Request) -> Answer {
        let serve = |world: &mut World| {
            let is_reached = world.database.protocol.is_none_or(|protocol| protocol == target.version.protocol())
                && world.finds_database(&target.connection_string);
            let connection = Connection(RefCell::new(world), &target.connection_string);
            is_reached.then(|| changes::serve(&connection, request).now_or_never().expect("the model never waits"))
        };
        self.call(serve).await.flatten().unwrap_or(Answer::Failed(TIMED_OUT.into()))
    }
}
