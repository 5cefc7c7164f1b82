//! The conditions, problems and waits that every resource's status has.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{Wait, listed};
use crate::api::status::{ProblemStatus, WaitStatus, to_second};
use crate::problem::Problem;

const MOST_LISTED: usize = 32;

/// A condition's status (`None` for Unknown), reason and message.
#[derive(Clone)]
pub struct Verdict(pub Option<bool>, pub String, pub String);

pub fn verdict(holds: impl Into<Option<bool>>, reason: impl ToString, message: impl ToString) -> Verdict {
    Verdict(holds.into(), reason.to_string(), message.to_string())
}

pub fn because(holds: bool, problem: &Problem) -> Verdict {
    verdict(holds, problem.reason, problem)
}

pub fn waiting(holds: bool, wait: &Wait) -> Verdict {
    verdict(holds, wait.reason, format!("step {}: {}.", wait.step, wait.message))
}

pub fn progressing(error: Option<&Problem>, waits: &[Wait]) -> Verdict {
    match waits.iter().find(|wait| wait.reason.is_progress()).or(waits.first()) {
        Some(wait) => waiting(wait.reason.is_progress(), wait),
        None if error.is_some() => {
            verdict(false, "Blocked", "Nothing can be done until status.problems is dealt with.")
        }
        None => verdict(false, "Settled", "Nothing is left to do."),
    }
}

pub fn degraded(error: Option<&Problem>) -> Verdict {
    error.map_or_else(|| verdict(false, "NoErrors", "No step is failing."), |problem| because(true, problem))
}

impl Verdict {
    pub fn condition(
        self,
        kind: &str,
        earlier: Option<&[Condition]>,
        generation: Option<i64>,
        now: Timestamp,
    ) -> Condition {
        let Self(holds, reason, message) = self;
        let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let unchanged =
            earlier.unwrap_or_default().iter().find(|earlier| earlier.type_ == kind && earlier.status == status);
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason,
            message,
            observed_generation: generation,
            last_transition_time: unchanged.map_or(to_second(now), |earlier| earlier.last_transition_time.clone()),
        }
    }
}

pub fn problems(problems: &[Problem], earlier: Option<&[ProblemStatus]>, now: Timestamp) -> Option<Vec<ProblemStatus>> {
    listed(problems.iter().take(MOST_LISTED).map(|one| problem(one, earlier, now)))
}

pub fn problem(problem: &Problem, earlier: Option<&[ProblemStatus]>, now: Timestamp) -> ProblemStatus {
    let mut status = ProblemStatus {
        step: problem.step.to_string(),
        reason: problem.reason.to_string(),
        severity: problem.reason.severity().to_string(),
        object: problem.object.as_ref().map(|object| format!("{}/{}", object.kind, object.name)),
        file: problem.file.clone(),
        variable: problem.variable.clone(),
        field: problem.field.clone(),
        message: problem.message(),
        help: problem.help.clone(),
        since: None,
    };
    let place = |of: &ProblemStatus| {
        (of.step.clone(), of.reason.clone(), of.object.clone(), of.file.clone(), of.variable.clone(), of.field.clone())
    };
    let earlier = earlier.unwrap_or_default().iter().find(|earlier| place(earlier) == place(&status));
    status.since = earlier.and_then(|earlier| earlier.since.clone()).or(Some(to_second(now)));
    status
}

pub fn waits(waits: &[Wait], earlier: Option<&[WaitStatus]>, now: Timestamp) -> Option<Vec<WaitStatus>> {
    listed(waits.iter().take(MOST_LISTED).map(|wait| {
        let (step, reason) = (wait.step.to_string(), wait.reason.to_string());
        let earlier =
            earlier.unwrap_or_default().iter().find(|earlier| earlier.step == step && earlier.reason == reason);
        let since = earlier.and_then(|earlier| earlier.since.clone()).or(Some(to_second(now)));
        WaitStatus { step, reason, message: wait.message.clone(), since }
    }))
}
