//! Carries out a plan's actions. One that fails stops no other.

use futures::future::join_all;
use jiff::SignedDuration;

use super::action::{Action, Change, Issuance, refused};
use super::effects::{Effects, Kubernetes};
use super::names::Names;
use crate::fdb::admin::Answer;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::Command;
use crate::reconcile::{Verb, Write, not_owned};

/// Bounds how long one reconcile goes on starting pods, as it sees no edit to the spec meanwhile.
const LONGEST_RUN_OF_STARTS: SignedDuration = SignedDuration::from_secs(3);

pub enum Outcome {
    Done,
    /// The snapshot was out of date, or the agent did not answer. It is no problem: the next reconcile plans afresh.
    Overtaken,
    NotYet(String),
    Failed(Box<Problem>),
}

/// The outcomes, in the order of `actions`.
pub async fn act(effects: &impl Effects, actions: &[Action]) -> Vec<Outcome> {
    let perform = async |index: usize| (index, perform(effects, &actions[index]).await);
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

async fn perform(effects: &impl Effects, action: &Action) -> Outcome {
    match &action.change {
        Change::Write(write) => write_all(effects.kubernetes(), action.step, write).await,
        Change::Issue(issuance) => issue(effects.kubernetes(), action.step, issuance).await,
        Change::Command { pod, commands } => heard(pod, effects.command(pod, commands).await),
        Change::StartInTurn(pods) => start_in_turn(effects, pods).await,
        Change::Admin { target, request, on_success } => match (effects.ask(target, request).await, on_success) {
            (Answer::Done, Some(write)) => write_all(effects.kubernetes(), action.step, write).await,
            (Answer::Done | Answer::Status(_), _) => Outcome::Done,
            (Answer::NotYet(why), _) => Outcome::NotYet(why),
            (Answer::Refused(words), _) => Outcome::Failed(refused(action.step, request, &words).into()),
            (Answer::Failed(why), _) => {
                let problem = Problem::new(action.step, Reason::AdminFailed, format!("could not {request}: {why}"));
                let help = match action.step {
                    Step::JoinDatabase => {
                        "Check spec.seedConnectionString, spec.version, and that the database and this cluster trust each other's certificates. For sites, `kubectl fdb link` does that."
                    }
                    _ => "It is tried again. Check that the operator's pod can reach the database's.",
                };
                Outcome::Failed(problem.help(help).into())
            }
        },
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

/// Starts several pods' processes in one reconcile, as a reconcile for each would take minutes in a large cluster.
async fn start_in_turn(effects: &impl Effects, pods: &[String]) -> Outcome {
    let began = effects.now();
    let time_left = || LONGEST_RUN_OF_STARTS - effects.now().duration_since(began).abs();
    for (index, pod) in pods.iter().enumerate() {
        let answer = effects.command(pod, &[Command::Start(effects.now())]).await;
        if answer.is_err()
            || index + 1 == pods.len()
            || !effects.wait_until_listening(pod, time_left().try_into().unwrap_or_default()).await
            || !time_left().is_positive()
        {
            return heard(pod, answer);
        }
    }
    Outcome::Done
}

pub async fn issue(api: &impl Kubernetes, step: Step, issuance: &Issuance) -> Outcome {
    match api.issue(step, issuance) {
        Ok(write) => write_all(api, step, &write).await,
        Err(problem) => Outcome::Failed(problem.into()),
    }
}

pub async fn write_all(api: &impl Kubernetes, step: Step, first: &Write) -> Outcome {
    let mut next = Some(first);
    while let Some(write) = next {
        match api.send(write).await {
            Ok(()) => next = write.then.as_deref(),
            Err(error) if error.code() == Some(409) && write.verb == Verb::Create => {
                return name_taken(api, step, write).await;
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

/// Explains a 409 on create. Pods and claims are listed by label, so a foreign one of the same name is seen only here.
async fn name_taken(api: &impl Kubernetes, step: Step, write: &Write) -> Outcome {
    let ours =
        serde_json::from_value(write.body()["metadata"].take()).ok().and_then(|metadata| Names::owner_of(&metadata));
    match api.stored_metadata(write).await {
        Ok(existing) if Names::owner_of(&existing) != ours => Outcome::Failed(write.locate(not_owned(step)).into()),
        _ => Outcome::Overtaken,
    }
}
