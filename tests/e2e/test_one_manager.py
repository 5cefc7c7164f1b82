"""Several installations of the operator that watch the same resources."""

import json
from contextlib import contextmanager

import pytest

import applications
import lab
import operator_pod
import plugin
from backups import Backup, Restore
from clusters import TINY
from lab import eventually, kubectl

pytestmark = pytest.mark.real_fdb
ANNOTATION = "foundationdb.org/managed-by"
GLOBAL = f"{operator_pod.NAMESPACE}/fdb-operator"
# It is longer than a manager has to answer.
WHILE_BOTH_RUN = 45


def manager(namespace, kind="fdb", name="sample"):
    return lab.get(namespace, kind, name)["metadata"].get("annotations", {}).get(ANNOTATION)


def writers(since):
    """The namespaces of the operators that have written anything but Leases, Events and their own key since a position in the audit log."""
    with open(lab.LAB_DIR / "logs/audit.json", "rb") as log:
        log.seek(since)
        lines = [line for line in log if line.endswith(b"\n")]
    found = set()
    for event in map(json.loads, lines):
        is_write = event["verb"] not in ("get", "list", "watch") and "dryRun" not in event["requestURI"]
        target = event.get("objectRef", {})
        if is_write and target.get("resource") not in ("leases", "events") and target.get("name") != "fdb-operator-identity":
            *_, namespace, account = event["user"]["username"].split(":")
            found |= {namespace} if account == "fdb-operator" else set()
    return found


def audit_position():
    return (lab.LAB_DIR / "logs/audit.json").stat().st_size


@contextmanager
def confined_operator(namespace, *flags):
    """It has no rights outside the namespace, and so cannot see the other one's election."""
    objects = [item for item in lab.kustomize("config/overlays/single-namespace") if item["kind"].startswith(("Role", "Service", "Deploy"))]
    objects = json.loads(json.dumps(objects).replace('"databases"', f'"{namespace}"'))
    next(item for item in objects if item["kind"] == "Deployment")["spec"]["template"]["spec"]["containers"][0]["args"] += flags
    try:
        lab.apply(namespace, *objects)
        operator_pod.settle(namespace=namespace)
        yield f"{namespace}/fdb-operator"
    finally:
        kubectl("-n", namespace, "delete", "deployment/fdb-operator", "--cascade=foreground")


def test_one_of_two_operators_acts_and_the_other_takes_over_when_it_stops_managing(cluster):
    namespace = cluster.namespace
    cluster.create(TINY).ready().fill()
    # Neither has a cluster, so all that they get is a status.
    jobs = [Backup(namespace).create({"clusterName": "none"}), Restore(namespace).create({"destinationClusterName": "none"})]
    kinds = ["fdb", "fdbbackup", "fdbrestore"]
    for job in jobs:
        job.until("a status", bool)
    kubectl("-n", namespace, "label", ",".join(kinds), "sample", "team=data")
    with applications.writer(cluster, pause=1) as writer:
        before, position = cluster.incarnations(), audit_position()
        with confined_operator(namespace, "--label-selector=team=data") as confined:
            lab.throughout("only the first operator writes", lambda: namespace not in writers(position), 15)
            told = lab.get(namespace, "events", None, "--field-selector=reason=ManagedByAnother")
            assert len({event["involvedObject"]["kind"] for event in told}) == 3 and GLOBAL in told[0]["message"]
            writes = operator_pod.Writes()
            # A new database's health goes on changing for a minute.
            lab.throughout("only Leases and status are written", lambda: all("/status" in one for one in writes.new()), WHILE_BOTH_RUN - 15)
            assert namespace not in writers(position)

            # As `kubectl replace` does. The Lease still says whose it is.
            kubectl("-n", namespace, "annotate", "fdb", "sample", f"{ANNOTATION}-")
            cluster.edit({"minimumUptimeSecondsForBounce": 600})
            cluster.ready()
            assert manager(namespace) == GLOBAL and writers(position) == {operator_pod.NAMESPACE}

            with operator_pod.stopped():
                eventually("the second to take over", lambda: {manager(namespace, kind) for kind in kinds} == {confined}, 60)
                position = audit_position()
            cluster.edit({"minimumUptimeSecondsForBounce": 700})
            cluster.ready()
            lab.throughout("the first stands by", lambda: writers(position) == {namespace}, WHILE_BOTH_RUN)

            # The second runs on, but no longer watches the cluster.
            kubectl("-n", namespace, "label", "fdb", "sample", "team-")
            eventually("the first to take it back", lambda: manager(namespace) == GLOBAL, 60)
            cluster.edit({"minimumUptimeSecondsForBounce": 800})
            assert cluster.ready().incarnations() == before and manager(namespace, "fdbbackup") == confined
    assert writer.failures() == [] and cluster.is_filled()


def test_a_resource_that_names_a_manager_that_is_gone_is_not_stuck(cluster):
    manifest = cluster.manifest(TINY, {"deletionPolicy": "Delete"})
    manifest["metadata"]["annotations"] = {ANNOTATION: "elsewhere/fdb-operator"}
    lab.apply(cluster.namespace, manifest)
    cluster.ready().put("known", "value")
    assert manager(cluster.namespace) == GLOBAL

    # No Lease can be made in a namespace that is being deleted, and the finalizer must still be removed.
    with operator_pod.stopped():
        kubectl("-n", cluster.namespace, "delete", "pod", "sample-stateless-1")
        assert any("stateless-1 has no pod" in finding["message"] for finding in plugin.findings(cluster))
        kubectl("-n", cluster.namespace, "annotate", "--overwrite", "fdb", "sample", f"{ANNOTATION}=elsewhere/fdb-operator")
        kubectl("delete", "namespace", cluster.namespace, "--wait=false")
        eventually("its Lease to go", lambda: not lab.get(cluster.namespace, "leases"))
    eventually("the namespace to go", lambda: not lab.get("default", "namespace", cluster.namespace), 180)
    kubectl("create", "namespace", cluster.namespace)
