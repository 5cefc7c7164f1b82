//! The user's own disruption budgets over the cluster's pods. Kubernetes evicts no pod that two budgets select.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};

use crate::cluster::member::Member;
use crate::cluster::plan::{Facts, Output};
use crate::cluster::snapshot::Snapshot;
use crate::problem::{Problem, Reason, Step};

fn selects_pod(budget: &PodDisruptionBudget, pod: &Pod) -> bool {
    let selector = budget.spec.as_ref().and_then(|spec| Selector::try_from(spec.selector.clone()?).ok());
    selector.is_some_and(|selector| selector.matches(pod.labels()))
}

fn selects(budget: &PodDisruptionBudget, member: &Member) -> bool {
    member.pod.is_some_and(|pod| selects_pod(budget, pod))
}

pub fn has_other_budget(snapshot: &Snapshot) -> bool {
    snapshot.other_budgets.iter().any(|budget| snapshot.pods.values().any(|pod| selects_pod(budget, pod)))
}

fn leave_some_to_ours(facts: &Facts) -> bool {
    facts.members.iter().any(|member| member.pod.is_some() && over(facts, member).is_empty())
}

/// Whether they, with ours over the other pods, would allow more than `spare` evictions once every pod is ready.
pub fn allow_too_much(facts: &Facts, spare: u32) -> bool {
    let most = |budget: &PodDisruptionBudget| {
        let selected = facts.members.iter().filter(|member| selects(budget, member)).count() as i64;
        // Pods are not ready while they stage another version, though they serve.
        let evicts_unready = budget.spec.as_ref()?.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow");
        if evicts_unready && facts.wants_other_version() {
            return Some(selected);
        }
        let all = budget.status.as_ref().map_or(0, |status| i64::from(status.expected_pods)).max(selected);
        let IntOrString::Int(least) = budget.spec.as_ref()?.min_available.as_ref()? else { return None };
        Some((all - i64::from(*least)).clamp(0, selected))
    };
    let theirs: i64 = facts.snapshot.other_budgets.iter().filter_map(most).sum();
    theirs > 0 && (theirs > spare.into() || leave_some_to_ours(facts))
}

pub fn over<'a>(facts: &Facts<'a>, member: &Member) -> Vec<&'a PodDisruptionBudget> {
    facts.snapshot.other_budgets.iter().filter(|budget| selects(budget, member)).collect()
}

/// Warns of those that stop drains or allow too much. Returns the names of the budgets that decide on evictions.
pub fn check(facts: &Facts, out: &mut Output) -> Vec<String> {
    let own = facts.snapshot.budget.as_ref().filter(|own| facts.names.owns(&own.metadata));
    let spare = facts.live().map_or(0, |live| live.spare_zones()).max(1);
    let is_loose = own.is_some() && allow_too_much(facts, spare);
    let mut names = Vec::from_iter(own.filter(|_| is_loose || leave_some_to_ours(facts)).map(ResourceExt::name_any));
    for budget in &facts.snapshot.other_budgets {
        let selected = Vec::from_iter(facts.members.iter().filter(|member| selects(budget, member)));
        if selected.is_empty() {
            continue;
        }
        names.push(budget.name_any());
        let too_much = "the budgets together allow more evictions than the database can spare zones, so pods can \
            be evicted only in one zone at a time, and only a moment after their node is cordoned";
        if let Some(cause) = why_no_drains(facts, budget, &selected).or_else(|| is_loose.then(|| too_much.into())) {
            let help = "Delete it. The operator's own budget follows the database, and lets a whole zone go when that is safe.";
            let problem = Problem::new(Step::GuardPods, Reason::BudgetUnfit, cause).help(help);
            out.problem(facts.at(problem, "PodDisruptionBudget", &budget.name_any()));
        }
    }
    names
}

fn why_no_drains(facts: &Facts, budget: &PodDisruptionBudget, selected: &[&Member]) -> Option<String> {
    let spec = budget.spec.as_ref()?;
    let rival =
        selected.iter().flat_map(|member| over(facts, member)).find(|other| other.name_any() != budget.name_any());
    let has_all_pods = facts.members.iter().all(|member| member.pod.is_some());
    let expected = budget.status.as_ref().map_or(0, |status| status.expected_pods);
    let why = match (&spec.min_available, rival) {
        (_, Some(rival)) => format!("{} selects some of the same pods", rival.name_any()),
        (Some(IntOrString::Int(least)), _) if has_all_pods && expected > 0 && *least >= expected => {
            "its minAvailable spares none of them".into()
        }
        (Some(IntOrString::Int(_)), _) => return None,
        _ => "it has no minAvailable that is a number. Kubernetes can work out nothing else for pods like these".into(),
    };
    Some(format!("it selects this cluster's pods and stops their eviction, as {why}"))
}
