"""The operator as a workload."""

import time

import pytest

import lab
import operator_pod
import pki
from clusters import TINY, Cluster, general
from lab import eventually, kubectl


@pytest.mark.core
def test_killing_it_throughout_creation_still_gives_one_database(cluster, record_property):
    """Killed at the first write of its first life, and a little later in each next one. The simulation tries every single write."""
    writes, strings, identities, kills = operator_pod.Writes(), set(), set(), 0
    pid = eventually("the operator", operator_pod.process_id)
    cluster.create()
    deadline = time.monotonic() + 400
    while cluster.condition("Ready").get("status") != "True":
        idle_at = time.monotonic() + 5
        # Its last write may have come before it was found.
        while not writes.new() and time.monotonic() < idle_at:
            time.sleep(0.005)
        assert time.monotonic() < deadline, cluster.describe()
        time.sleep(0.02 * kills)
        pid = operator_pod.kill_and_await_successor(pid)
        writes.new()
        kills += 1
        if record := cluster.record():
            identities.add(record["clusterId"])
            strings |= {record["connectionString"]} - {None}
    record_property("kills", kills)
    assert kills >= 5 and len(identities) == 1
    assert strings == {cluster.ready().database()["connection_string"]} == {cluster.secret("client")["cluster-file"]}
    assert len(cluster.pods()) == 6
    cluster.put("known", "value")


def test_one_replica_leads_and_hands_over_when_it_ends(cluster):
    holder = lambda: lab.get(operator_pod.NAMESPACE, "lease", "fdb-operator")["spec"].get("holderIdentity")
    first = operator_pod.pod()["metadata"]["name"]
    try:
        operator_pod.scale(2)
        (second,) = {pod["metadata"]["name"] for pod in operator_pod.pods()} - {first}
        cluster.create(TINY).ready()
        assert holder() == first
        assert cluster.namespace not in kubectl("-n", operator_pod.NAMESPACE, "logs", second)
        kubectl("-n", operator_pod.NAMESPACE, "delete", "pod", first)
        assert holder() != first, "it releases the lease as it ends"
        cluster.stop()
    finally:
        operator_pod.scale(1)


def test_with_no_files_of_its_own_it_serves_clusters_of_different_cas(namespace, other_namespace):
    with operator_pod.deployed("config/base"):
        lab.put_secret(other_namespace, "sample-tls", pki.Identity("db", pki.authority()).files())
        ours, plain = Cluster(namespace).create(TINY), Cluster(namespace, "plain").create(TINY, overlay="plain-text")
        theirs = Cluster(other_namespace).create(TINY, overlay="own-secret")
        for cluster in [ours, plain, theirs]:
            assert cluster.ready().status()["tls"]["podClient"] == "SelfIssued"
            cluster.put("name", cluster.name)
        assert (plain.status()["tls"]["mode"], plain.condition("TLSReady")["reason"]) == ("Off", "PlainText")
        lab.put_secret(other_namespace, "sample-tls", {"tls.crt": "broken"})
        theirs.problem("InvalidPem")
        assert theirs.has("name", "sample")
        assert [cluster.condition("Ready")["status"] for cluster in [ours, plain]] == ["True", "True"]

        # An operator that has lost its key is let in again, and restarts nothing.
        before = ours.incarnations()
        listed = lambda: ours.secret("agent")["access.json"]
        old_list = listed()
        with operator_pod.stopped():
            kubectl("-n", operator_pod.NAMESPACE, "delete", "secret", "fdb-operator-identity")
        eventually("a new list", lambda: listed() != old_list)
        ours.edit({"minimumUptimeSecondsForBounce": 600})
        assert ours.ready(45).incarnations() == before


def test_default_tls_off_leaves_existing_clusters_alone(namespace):
    secured = Cluster(namespace, "secured").create(TINY).ready()
    with operator_pod.deployed(edit=lambda container: container["args"].append("--default-tls=off")):
        assert Cluster(namespace).create(TINY).ready().status()["tls"]["mode"] == "Off"
        assert secured.ready().status()["tls"]["mode"] == "Mutual"


def test_the_single_namespace_overlay(namespace):
    home = "databases"
    with operator_pod.stopped():
        kubectl("create", "namespace", home)
        try:
            lab.apply(home, *lab.kustomize("config/overlays/single-namespace"))
            operator_pod.settle(namespace=home)
            outside = Cluster(namespace).create(TINY)
            Cluster(home).create(TINY).ready().put("known", "value")
            assert outside.status() == {}
            assert kubectl("auth", "can-i", "get", "secrets", "-n", namespace, f"--as=system:serviceaccount:{home}:fdb-operator", check=False).stdout == "no\n"
        finally:
            kubectl("-n", namespace, "delete", "fdb", "--all")
            kubectl("delete", "namespace", home)


def test_the_official_operators_flags(namespace):
    flags = ["--label-selector=team=data", "--allow-host-network=false", "--metrics-addr=:8080", "--cli-timeout", "20"]
    ours, theirs = Cluster(namespace), Cluster(namespace, "theirs")
    with operator_pod.deployed(edit=lambda container: container["args"].extend(flags)):
        for cluster in [theirs, ours]:
            cluster.create(TINY, general(podTemplate={"spec": {"hostNetwork": True}}))
        kubectl("-n", namespace, "label", "fdb", "sample", "team=data")
        ours.problem("InvalidSpec", containing="--allow-host-network", field="spec.processes.general.podTemplate.spec.hostNetwork")
        assert theirs.status() == {} and lab.get(namespace, "pods") == []
        assert "no effect here: --cli-timeout" in operator_pod.logs() and "fdb_operator_problems" in operator_pod.metrics()
        kubectl("-n", namespace, "delete", "fdb", "--all")


@pytest.mark.core
def test_it_reaps_what_a_killed_child_leaves_behind():
    in_pod = lambda script: kubectl("-n", operator_pod.NAMESPACE, "exec", "deployment/fdb-operator", "-c", "operator", "--", "sh", "-c", script)
    orphan = in_pod("sleep 3 >/dev/null 2>&1 & echo $!").strip()
    assert "PPid:\t1\n" in in_pod(f"cat /proc/{orphan}/status")
    eventually("it to be reaped", lambda: orphan not in in_pod("ls /proc").split(), 40)
