"""Pods, processes, nodes and DNS that fail."""

import subprocess
import time
from contextlib import contextmanager

import pytest

import applications
import dns_server as dns
import lab
import operator_pod
from clusters import ON_NODES, TINY, Cluster, condition
from lab import eventually, kubectl

pytestmark = pytest.mark.real_fdb
IMPATIENT = {"automationOptions": {"replacements": {"failureDetectionTimeSeconds": 45}}}


def is_down(status):
    return condition(status, "Available").get("status") == "False"


@contextmanager
def cut_off(node):
    """The lab's end of the node's only link."""
    link = lambda state: subprocess.check_call(["ip", "-n", lab.LAB_DIR.name, "link", "set", node, state])
    link("down")
    try:
        yield
    finally:
        link("up")
        kubectl("wait", "--for=condition=Ready", f"node/{node}", "--timeout=180s")


def test_every_pod_is_lost_at_once_under_another_domain(cluster, other_namespace, record_property):
    addresses = lambda: {pod["status"]["podIP"] for pod in cluster.pods().values()}
    resolver = lambda policy, config: (
        lab.patch(operator_pod.NAMESPACE, "deployment", "fdb-operator", {"spec": {"template": {"spec": {"dnsPolicy": policy, "dnsConfig": config}}}}),
        operator_pod.settle())
    resolver("None", {"nameservers": ["10.200.0.1"], "searches": ["fdb-operator.svc.other.test", "svc.other.test"]})
    try:
        assert cluster.create().ready().fill().status()["connectionString"].endswith(".svc.other.test:4500:tls")
    finally:
        resolver("ClusterFirst", None)
    with applications.writer(cluster, pause=2) as writer:
        old = addresses()
        with operator_pod.stopped():
            kubectl("-n", cluster.namespace, "delete", "pods,services", "-l", "foundationdb.org/managed-cluster=sample")
            lab.forbid_new_pods(cluster.namespace)
        cluster.until("the outage", is_down)
        Cluster(other_namespace).create(TINY).ready()
        lab.allow_new_pods(cluster.namespace)
        eventually("the pods", lambda: len(cluster.pods()) == 6)
        began = time.monotonic()
        writer.goes_on(1)
        record_property("seconds from new pods to a commit", round(time.monotonic() - began))
        assert cluster.ready().is_filled() and addresses().isdisjoint(old)
    shown = operator_pod.logs() + str(cluster.status())
    assert operator_pod.restarts() == 0 and not any(f"{address}{end}" in shown for address in old for end in ":' \n")


@pytest.mark.long
def test_a_failure_of_dns_is_named_and_replaces_nothing(cluster):
    before = cluster.create(IMPATIENT).whole().fill().record()
    with applications.writer(cluster, pause=2):
        for failing, words in [
            (dns.paused, "gives no answer"),
            (lambda: dns.serving("template IN ANY {\n rcode SERVFAIL\n }"), "reports a server failure"),
            (lambda: dns.serving(f"forward . {dns.ADDRESS} {{\n max_concurrent 10\n }}"), "refuses, as when it is overloaded or in a forwarding loop"),
            (lambda: dns.serving("template IN ANY {\n rcode NXDOMAIN\n }"), "knows no such name"),
        ]:
            with failing():
                problem = cluster.problem("DnsFailed", containing=words)
                assert f".sample.{cluster.namespace}.svc.cluster.local does not resolve: resolver {dns.ADDRESS}:53" in problem["message"]
                lab.throughout("nothing changes", lambda: cluster.record() == before, 75 if failing is dns.paused else 15)
                assert cluster.condition("Ready")["reason"] == "DnsFailed"
        assert cluster.whole().record() == before
    assert cluster.is_filled()


@pytest.mark.long
def test_a_node_is_cut_off_and_comes_back(cluster, record_property):
    cluster.create(ON_NODES, IMPATIENT, {"automationOptions": {"replacements": {"faultDomainBasedReplacements": True}}}).whole().fill()
    with applications.writer(cluster, pause=2) as writer:
        needed = {operator_pod.pod()["spec"]["nodeName"], lab.get(cluster.namespace, "pod", "writer")["spec"]["nodeName"]}
        node = min({"n1", "n2", "n3"} - needed)
        lost = {member for member, pod in cluster.pods().items() if pod["spec"]["nodeName"] == node}
        with cut_off(node):
            began = time.monotonic()
            cluster.problem("AgentUnreachable")
            cluster.until("every lost member to be let go", lambda status: all(
                "exclusionTimestamp" in group for group in status["processGroups"] if group["processGroupID"] in lost), 600)
            cluster.ready().problem("PodStuck")
            record_property("seconds from the cut to Ready without the node", round(time.monotonic() - began))
            assert cluster.problem("CoordinatorsNotSpread")["severity"] == "warning" and lost.isdisjoint(cluster.coordinators())
            assert cluster.is_filled()
        assert lost.isdisjoint(cluster.settled().members()) and lost.isdisjoint(cluster.claims())
        assert cluster.database()["configuration"]["excluded_servers"] == []
        record_property("longest gap between commits, seconds", writer.longest_gap())


def test_a_tainted_node_is_left(cluster):
    rules = {"taintReplacementOptions": [{"key": "example.com/retiring", "durationInSeconds": 1}], "taintReplacementTimeSeconds": 1}
    cluster.create(TINY, {"automationOptions": {"replacements": rules}, "tls": {"gracePeriod": "5s"}}).ready().fill()
    node = cluster.pods()["storage-1"]["spec"]["nodeName"]
    kubectl("taint", "node", node, "example.com/retiring:NoSchedule")
    try:
        cluster.until("the mark", lambda _: cluster.members()["storage-1"].get("removalCause") == "NodeTainted")
        eventually("the node to be left", lambda: all(pod["spec"].get("nodeName") != node for pod in cluster.pods().values()), 300, cluster.describe)
        assert cluster.settled().is_filled()
    finally:
        kubectl("taint", "node", node, "example.com/retiring-")


def test_status_stays_true_with_no_event_from_kubernetes(cluster, record_property):
    paused = cluster.create().whole().fill().coordinators()[:2]
    for member in paused:
        cluster.exec(member, "killall", "-STOP", "fdbserver")
    began = time.monotonic()
    cluster.until("the outage", is_down)
    record_property("seconds until Available was False", round(time.monotonic() - began))
    assert all(f"sample-{member}." in cluster.condition("Available")["message"] for member in paused)
    for member in paused:
        cluster.exec(member, "killall", "-CONT", "fdbserver")
    cluster.whole()

    limit = 1 << 30
    assert all(pod["spec"]["containers"][0]["resources"]["limits"]["memory"] == "1Gi" for pod in cluster.pods().values())
    load = 'v=$(head -c 45000 /dev/urandom | xxd -p | tr -d "\\n"); (echo writemode on; for n in $(seq 300); do echo "set load-$n $v"; done) | fdbcli'
    assert cluster.exec("stateless-1", "sh", "-c", load + " | grep -c '^Committed'") == "300\n"
    assert all(process["memory"]["rss_bytes"] < process["memory"]["limit_bytes"] < limit for process in cluster.database()["processes"].values())
    assert not any(member["restarts"] for member in cluster.members().values())

    def is_unready():
        cluster.exec("storage-3", "killall", "-KILL", "fdbserver", check=False)
        return "storage-3" not in cluster.ready_pods()

    eventually("the pod to be unready", is_unready)
    cluster.problem("ProcessExited", containing="SIGKILL", object="Pod/sample-storage-3")
    member = cluster.members()["storage-3"]
    assert member["restarts"] >= 1 and "SIGKILL" in member["lastExit"] and "SIGKILL" in cluster.logs("storage-3")
    assert member["addresses"][0] in cluster.exec("log-1", "nslookup", "-type=a", f"sample-storage-3.sample.{cluster.namespace}.svc.cluster.local")
    assert cluster.whole().is_filled()
