//! Which of several installations acts on a resource.

use std::time::Duration;

use fdb_operator::reconcile::manager::decision::{Decision, Facts, LeaseState, PATIENCE, decide};

fn by_a<'a>(annotated: Option<&'a str>, lease: Option<(&'a str, bool)>, silence: Option<Duration>) -> Decision<'a> {
    let lease = lease.map(|(holder, is_answered)| LeaseState { holder, is_answered });
    decide(Facts { own_name: "a", annotated, lease, silence })
}

#[test]
fn an_installation_by_itself_writes_its_name_once() {
    assert_eq!(by_a(None, None, None), Decision::Annotate);
    assert_eq!(by_a(Some(""), None, None), Decision::Annotate);
    assert_eq!(by_a(Some("a"), None, None), Decision::Act);
    assert_eq!(by_a(Some("a"), Some(("a", true)), None), Decision::Act);
}

#[test]
fn a_manager_answers_before_it_acts() {
    assert_eq!(by_a(Some("a"), Some(("a", false)), None), Decision::Hold);
}

#[test]
fn a_manager_loses_its_place_only_by_silence() {
    let (unanswered, almost) = (Some(("b", false)), Some(PATIENCE - Duration::from_millis(1)));
    assert_eq!(by_a(Some("b"), None, None), Decision::Ask("b"));
    assert_eq!(by_a(Some("b"), unanswered, None), Decision::Wait("b"));
    assert_eq!(by_a(Some("b"), unanswered, almost), Decision::Wait("b"));
    assert_eq!(by_a(Some("b"), Some(("b", true)), Some(PATIENCE)), Decision::Ask("b"));
    assert_eq!(by_a(Some("b"), unanswered, Some(PATIENCE)), Decision::Hold);
    // No Lease can be made in a namespace that is being deleted.
    assert_eq!(by_a(Some("b"), None, Some(PATIENCE)), Decision::Hold);
}

#[test]
fn the_lease_outranks_the_annotation() {
    for annotated in [None, Some("a"), Some("c")] {
        assert_eq!(by_a(annotated, Some(("b", true)), None), Decision::Ask("b"));
    }
    assert_eq!(by_a(Some("b"), Some(("a", true)), None), Decision::Annotate);
}

#[test]
fn a_lease_with_no_holder_is_taken_before_anyone_acts() {
    for is_answered in [false, true] {
        assert_eq!(by_a(Some("a"), Some(("", is_answered)), None), Decision::Hold);
    }
}
