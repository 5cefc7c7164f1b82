//! The I/O that actions need, as traits. The simulation implements them too, and so runs the real executor.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::ObjectMeta;

use super::action::Issuance;
use super::context::Context;
use super::names::Names;
use crate::fdb::admin::{Answer, Request};
use crate::fdb::admin_pool::Target;
use crate::pod_client::Agents;
use crate::problem::{Problem, Step};
use crate::protocol::Command;
use crate::reconcile::Write;
use crate::reconcile::kube_calls::CallError;

pub trait Kubernetes {
    fn send(&self, write: &Write) -> impl Future<Output = Result<(), CallError>>;
    fn stored_metadata(&self, write: &Write) -> impl Future<Output = Result<ObjectMeta, CallError>>;
    /// Makes the key and the certificate, and returns the write that stores them.
    fn issue(&self, step: Step, issuance: &Issuance) -> Result<Write, Problem>;
}

pub trait Effects {
    type Api: Kubernetes;

    fn kubernetes(&self) -> &Self::Api;
    fn now(&self) -> Timestamp;
    fn command(&self, pod: &str, commands: &[Command]) -> impl Future<Output = Result<(), String>>;
    fn wait_until_listening(&self, pod: &str, within: Duration) -> impl Future<Output = bool>;
    fn ask(&self, target: &Target, request: &Request) -> impl Future<Output = Answer>;
}

impl Kubernetes for kube::Client {
    async fn send(&self, write: &Write) -> Result<(), CallError> {
        write.send(self).await
    }

    async fn stored_metadata(&self, write: &Write) -> Result<ObjectMeta, CallError> {
        write.stored_metadata(self).await
    }

    fn issue(&self, step: Step, issuance: &Issuance) -> Result<Write, Problem> {
        tokio::task::block_in_place(|| issuance.perform(step, Timestamp::now()))
    }
}

pub struct Live<'a> {
    pub context: &'a Context,
    pub names: &'a Names,
    pub agents: &'a Agents,
}

impl Effects for Live<'_> {
    type Api = kube::Client;

    fn kubernetes(&self) -> &kube::Client {
        &self.context.client
    }

    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    async fn command(&self, pod: &str, commands: &[Command]) -> Result<(), String> {
        self.agents.send(pod, commands).await
    }

    async fn wait_until_listening(&self, pod: &str, within: Duration) -> bool {
        tokio::time::timeout(within, self.agents.wait_until_listening(pod)).await == Ok(true)
    }

    async fn ask(&self, target: &Target, request: &Request) -> Answer {
        self.context.admins.ask(&self.names.to_string(), target, request).await
    }
}
