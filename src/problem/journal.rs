//! Logs a problem when it starts, changes and ends, and reminds of an error every few minutes.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::problem::Problem;

const REMIND_EVERY: SignedDuration = SignedDuration::from_mins(5);

#[derive(Default)]
pub struct Journal(BTreeMap<String, Entry>);

struct Entry {
    problem: Problem,
    told_at: Timestamp,
    passes: u64,
}

#[derive(Debug, PartialEq)]
pub enum News {
    Began(Problem),
    Changed(Problem),
    /// An error that persists, with the number of reconciles that have met it.
    Continues(Problem, u64),
    Ended(Problem),
}

impl Journal {
    pub fn has_told(&self, problem: &Problem) -> bool {
        self.0.values().any(|entry| entry.problem == *problem)
    }

    pub fn update(&mut self, problems: &[Problem], now: Timestamp) -> Vec<News> {
        let mut news = Vec::new();
        let mut earlier = std::mem::take(&mut self.0);
        for problem in problems {
            let Problem { step, reason, object, file, variable, field, .. } = problem;
            let place = format!("{:?}", (step, reason, object, file, variable, field));
            // One place can have several faults with the same reason, such as two expired roots in one file.
            let key =
                (0..).map(|number| format!("{place}{number}")).find(|key| !self.0.contains_key(key)).unwrap_or(place);
            let before = earlier.remove(&key);
            let passes = before.as_ref().map_or(1, |entry| entry.passes + 1);
            let item = match &before {
                None => Some(News::Began(problem.clone())),
                Some(entry) if entry.problem != *problem => Some(News::Changed(problem.clone())),
                Some(entry) if problem.is_error() && now.duration_since(entry.told_at) >= REMIND_EVERY => {
                    Some(News::Continues(problem.clone(), passes))
                }
                Some(_) => None,
            };
            let told_at = before.filter(|_| item.is_none()).map_or(now, |entry| entry.told_at);
            self.0.insert(key, Entry { problem: problem.clone(), told_at, passes });
            news.extend(item);
        }
        news.extend(earlier.into_values().map(|entry| News::Ended(entry.problem)));
        news
    }
}

impl News {
    pub fn log(&self, cluster: &str) {
        match self {
            Self::Began(problem) | Self::Changed(problem) if problem.is_error() => {
                tracing::error!(cluster, reason = %problem.reason, "{problem}")
            }
            Self::Began(problem) | Self::Changed(problem) => {
                tracing::warn!(cluster, reason = %problem.reason, "{problem}")
            }
            Self::Continues(problem, passes) => {
                tracing::error!(cluster, reason = %problem.reason, passes, "still: {problem}")
            }
            Self::Ended(problem) => tracing::info!(cluster, reason = %problem.reason, "over: {}", problem.message()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::problem::{Reason, Step};

    #[test]
    fn a_repeating_problem_is_told_when_it_starts_changes_and_ends() {
        let at = |seconds| Timestamp::from_second(seconds).unwrap();
        let [first, second] = ["one", "two"].map(|cause| Problem::new(Step::Observe, Reason::ApiError, cause));
        let mut journal = Journal::default();
        let mut update = |problem: Option<&Problem>, seconds| journal.update(problem.cloned().as_slice(), at(seconds));
        assert_eq!(update(Some(&first), 0), [News::Began(first.clone())]);
        assert_eq!(update(Some(&first), 299), []);
        assert_eq!(update(Some(&first), 300), [News::Continues(first.clone(), 3)]);
        assert_eq!(update(Some(&second), 301), [News::Changed(second.clone())]);
        assert_eq!(update(None, 302), [News::Ended(second)]);
        assert_eq!(update(None, 900), []);
    }

    #[test]
    fn a_warning_is_told_once() {
        let warning = [Problem::new(Step::ValidateSpec, Reason::FieldNotSupported, "later")];
        let mut journal = Journal::default();
        assert_eq!(journal.update(&warning, Timestamp::UNIX_EPOCH).len(), 1);
        assert_eq!(journal.update(&warning, Timestamp::MAX), []);
    }
}
