//! Carries out a plan's actions. One that fails stops no other.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use tokio::time::{Instant, timeout_at};

use super::action::{Action, Change, Issuance, Verb, Write, refused};
use super::names::Names;
use crate::fdb::admin::Answer;
use crate::operator::Context;
use crate::operator::kube_calls::{CallError, FIELD_MANAGER, within_deadline};
use crate::pod_client::Agents;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::Command;

/// No edit is seen meanwhile.
const LONGEST_RUN_OF_STARTS: Duration = Duration::from_secs(3);

pub enum Outcome {
    Done,
    /// It rested on a view that is out of date, or its agent fell silent. The next pass will see.
    Overtaken,
    NotYet(String),
    Failed(Box<Problem>),
}

/// The outcomes, in the order of `actions`.
pub async fn act(context: &Context, names: &Names, agents: &Agents, actions: &[Action]) -> Vec<Outcome> {
    let perform = async |index: usize| (index, perform(context, names, agents, &actions[index]).await);
    let of_kind = |wanted: fn(&Change) -> bool| (0..actions.len()).filter(move |index| wanted(&actions[*index].change));
    let in_order = async |indexes: Vec<usize>| {
        let mut outcomes = Vec::new();
        for index in indexes {
            outcomes.push(perform(index).await);
        }
        outcomes
    };
    // Writes keep their order, as pods are created in start order, and so do changes to the database, as each
    // is checked against the last. Commands go at once, so a slow agent delays no other.
    let (mut outcomes, changes, commands) = tokio::join!(
        in_order(of_kind(|change| matches!(change, Change::Write(_) | Change::Issue(_))).collect()),
        in_order(of_kind(|change| matches!(change, Change::Admin { .. })).collect()),
        join_all(
            of_kind(|change| matches!(change, Change::Command { .. } | Change::StartInTurn(_)))
                .map(&perform)
                .collect::<Vec<_>>()
        ),
    );
    outcomes.extend(changes.into_iter().chain(commands));
    outcomes.sort_by_key(|(index, _)| *index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

async fn perform(context: &Context, names: &Names, agents: &Agents, action: &Action) -> Outcome {
    match &action.change {
        Change::Write(write) => write_all(context, action.step, write).await,
        Change::Issue(issuance) => issue(context, action.step, issuance).await,
        Change::Command { pod, commands } => heard(pod, agents.send(pod, commands).await),
        Change::StartInTurn(pods) => start_in_turn(agents, pods).await,
        Change::Admin { target, request, on_success } => {
            match (context.admins.ask(&names.to_string(), target, request).await, on_success) {
                (Answer::Done, Some(write)) => write_all(context, action.step, write).await,
                (Answer::Done | Answer::Status(_), _) => Outcome::Done,
                (Answer::NotYet(why), _) => Outcome::NotYet(why),
                (Answer::Refused(words), _) => Outcome::Failed(refused(action.step, request, &words).into()),
                (Answer::Failed(why), _) => {
                    let problem = Problem::new(action.step, Reason::AdminFailed, format!("could not {request}: {why}"));
                    let help = match action.step {
                        Step::JoinDatabase => {
                            "Check spec.seedConnectionString, spec.version, and that the database and this cluster trust each other's certificates."
                        }
                        _ => "It is tried again. Check that the operator's pod can reach the database's.",
                    };
                    Outcome::Failed(problem.help(help).into())
                }
            }
        }
    }
}

fn heard(pod: &str, answer: Result<(), String>) -> Outcome {
    match answer {
        Ok(()) => Outcome::Done,
        Err(error) => {
            tracing::debug!(pod, error, "a command was not taken");
            Outcome::Overtaken
        }
    }
}

/// A pass for each start would take minutes in a large cluster.
async fn start_in_turn(agents: &Agents, pods: &[String]) -> Outcome {
    let deadline = Instant::now() + LONGEST_RUN_OF_STARTS;
    for (index, pod) in pods.iter().enumerate() {
        let answer = agents.send(pod, &[Command::Start(Timestamp::now())]).await;
        let is_last = index + 1 == pods.len();
        if answer.is_err()
            || is_last
            || timeout_at(deadline, agents.comes_to_listen(pod)).await != Ok(true)
            || Instant::now() >= deadline
        {
            return heard(pod, answer);
        }
    }
    Outcome::Done
}

pub async fn issue(context: &Context, step: Step, issuance: &Issuance) -> Outcome {
    match tokio::task::block_in_place(|| issuance.perform(step, Timestamp::now())) {
        Ok(write) => write_all(context, step, &write).await,
        Err(problem) => Outcome::Failed(problem.into()),
    }
}

pub async fn write_all(context: &Context, step: Step, first: &Write) -> Outcome {
    let mut next = Some(first);
    while let Some(write) = next {
        match send(&context.client, write).await {
            Ok(()) => next = write.then.as_deref(),
            Err(error) if error.code() == Some(409) && write.verb == Verb::Create => {
                return name_taken(context, step, write).await;
            }
            Err(error) if error.code() == Some(409) || error.code() == Some(404) && write.verb != Verb::Create => {
                return Outcome::Overtaken;
            }
            Err(error) if error.code() == Some(403) && step == Step::RetainVolumes => {
                return Outcome::Failed(super::plan::unprotected(&error.to_string()).into());
            }
            Err(error) => {
                return Outcome::Failed(write.locate(error.problem(step, &format!("{} it", write.verb))).into());
            }
        }
    }
    Outcome::Done
}

/// Pods and claims are found by label, so one of the same name without it is seen only here.
async fn name_taken(context: &Context, step: Step, write: &Write) -> Outcome {
    let ours =
        serde_json::from_value(write.body()["metadata"].take()).ok().and_then(|metadata| Names::owner_of(&metadata));
    match within_deadline(api(&context.client, write).get_metadata(&write.name)).await {
        Ok(existing) if Names::owner_of(&existing.metadata) != ours => {
            Outcome::Failed(write.locate(super::plan::not_owned(step)).into())
        }
        _ => Outcome::Overtaken,
    }
}

fn api(client: &kube::Client, write: &Write) -> Api<DynamicObject> {
    match write.namespace.as_str() {
        "" => Api::all_with(client.clone(), &write.resource),
        namespace => Api::namespaced_with(client.clone(), namespace, &write.resource),
    }
}

/// Asks whether the object could be created, and stores nothing.
pub async fn dry_run(client: &kube::Client, write: Write) -> Result<(), Problem> {
    let post = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: true };
    let create = async {
        let object = serde_json::from_str::<DynamicObject>(&write.json).map_err(kube::Error::SerdeError)?;
        api(client, &write).create(&post, &object).await
    };
    match within_deadline(create).await {
        // The name is looked at last, after validation and admission.
        Err(error) if error.code() != Some(409) => {
            Err(error.problem(Step::ValidateSpec, &format!("make a {} from it in a dry run", write.resource.kind)))
        }
        _ => Ok(()),
    }
}

pub async fn send(client: &kube::Client, write: &Write) -> Result<(), CallError> {
    let (api, name) = (api(client, write), write.name.as_str());
    let post = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
    let patch = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
    let object = || serde_json::from_str::<DynamicObject>(&write.json).map_err(kube::Error::SerdeError);
    within_deadline(async {
        match write.verb {
            Verb::Create => api.create(&post, &object()?).await.map(drop),
            Verb::Replace => api.replace(name, &post, &object()?).await.map(drop),
            Verb::Patch => api.patch(name, &patch, &Patch::Merge(write.body())).await.map(drop),
            Verb::PatchContainers => api.patch(name, &patch, &Patch::Strategic(write.body())).await.map(drop),
            Verb::PatchStatus => api.patch_status(name, &patch, &Patch::Merge(write.body())).await.map(drop),
            Verb::Delete => {
                let ObjectMeta { uid, resource_version, .. } = object()?.metadata;
                let preconditions = Some(Preconditions { uid, resource_version });
                api.delete(name, &DeleteParams { preconditions, ..DeleteParams::default() }).await.map(drop)
            }
        }
    })
    .await
}
