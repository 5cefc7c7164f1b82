"""What real Kubernetes clusters do to pods, and what their users put around them."""

import json
import time
from contextlib import contextmanager

import pytest

import api
import applications
import lab
import network_policy
import operator_pod
from backups import Backup, store_settings
from clusters import BRIEF_OVERLAP, ON_NODES, TINY, Cluster, general, sample
from lab import eventually, kubectl

pytestmark = pytest.mark.real_fdb
ON_HOST = general(podTemplate={"spec": {"hostNetwork": True}})


@contextmanager
def on_openshift(ranges):
    policies = lab.ROOT / "tests/e2e/openshift.yaml"
    kubectl("apply", "-f", policies)
    try:
        for namespace, first in ranges.items():
            kubectl("label", "namespace", namespace, f"lab.test/openshift={first}")
            kubectl(
                "annotate",
                "--overwrite",
                "namespace",
                namespace,
                *(f"openshift.io/sa.scc.{key}={first}/10000" for key in ["uid-range", "supplemental-groups"]),
            )
            job = sample("application")[0]["spec"]["template"]["spec"]
            pod = json.dumps(lab.manifest("v1", "Pod", "as-4059", spec=job))
            eventually(
                "the policy",
                lambda namespace=namespace, pod=pod: (
                    "namespace's range" in kubectl("-n", namespace, "create", "--dry-run=server", "-f", "-", stdin=pod, check=False).stderr
                ),
            )
        yield
    finally:
        kubectl("label", "namespace", *ranges, "lab.test/openshift-")
        kubectl("delete", "-f", policies)


def test_the_operator_a_database_and_its_backup_run_in_openshifts_ranges(cluster, store):
    namespace = cluster.namespace
    store.offer(namespace)
    with on_openshift({operator_pod.NAMESPACE: 1000600000, namespace: 1000700000}):
        kubectl("-n", operator_pod.NAMESPACE, "delete", "pods", "--all")
        operator_pod.settle()
        assert kubectl("-n", operator_pod.NAMESPACE, "exec", "deployment/fdb-operator", "--", "id", "-u") == "1000600000\n"
        cluster.create(TINY).ready().fill()
        assert cluster.exec("storage-1", "id", "-u") == "1000700000\n" and cluster.status()["tls"]["podClient"] == "Mounted"
        Backup(namespace).create().covers(time.time())
        cluster.delete()
        assert cluster.create(TINY).ready().is_filled()


@pytest.mark.long
def test_members_share_the_network_of_their_nodes(privileged_namespace, store):
    cluster = Cluster(privileged_namespace)
    store.offer(cluster.namespace)
    cluster.create(ON_NODES, ON_HOST, {"storageServersPerPod": 2}).whole().fill()
    assert {pod["status"]["podIP"] for pod in cluster.pods().values()} == {"10.200.0.11", "10.200.0.12", "10.200.0.13"}
    assert [process["locality"]["network"] for process in cluster.database()["processes"].values()] == ["host"] * 9
    assert "`world'" in applications.run_sample(cluster.namespace)
    Backup(cluster.namespace).create({"podTemplateSpec": {"spec": {"hostNetwork": True}}}).covers(time.time()).delete()
    first = cluster.serves()
    cluster.rotate("leaf")
    cluster.serves(other_than=first)
    kubectl("-n", cluster.namespace, "delete", "pods", "-l", "foundationdb.org/managed-cluster")
    assert cluster.settled().is_filled()


@pytest.mark.long
def test_a_cluster_moves_onto_its_nodes_network_and_names_coordinators_by_address(privileged_namespace):
    cluster = Cluster(privileged_namespace)
    cluster.create(TINY, BRIEF_OVERLAP).ready().fill()
    cluster.edit(ON_HOST)
    eventually("the replacement", lambda: set(cluster.members()) == {"storage-2", "stateless-2"}, 400, cluster.describe)
    assert ":4500" not in cluster.settled().status()["connectionString"]
    cluster.edit({"routing": {"useDNSInClusterFile": False}})
    eventually("the replacement", lambda: set(cluster.members()) == {"storage-3", "stateless-2"}, 400, cluster.describe)
    address = cluster.settled().pods()["storage-3"]["status"]["hostIP"]
    assert cluster.status()["connectionString"].endswith(f"@{address}:4500:tls") and cluster.is_filled()


def test_a_node_drains_under_the_users_own_budget_and_a_second_does_not(cluster):
    namespace, selector = cluster.namespace, {"matchLabels": {"foundationdb.org/fdb-cluster-name": "sample"}}

    def drain(node):
        return kubectl(
            "drain",
            node,
            "--pod-selector=foundationdb.org/managed-cluster",
            "--force",
            "--delete-emptydir-data",
            "--timeout=45s",
            check=False,
        )

    def is_open(member):
        body = json.dumps(lab.manifest("policy/v1", "Eviction", f"sample-{member}", deleteOptions={"dryRun": ["All"]}))
        path = f"/api/v1/namespaces/{namespace}/pods/sample-{member}/eviction"
        return kubectl("create", "--raw", path, "-f", "-", stdin=body, check=False).returncode == 0

    def allow(least):
        lab.patch(namespace, "pdb", "sample", {"spec": {"maxUnavailable": None, "minAvailable": least}})

    lab.apply(namespace, lab.manifest("policy/v1", "PodDisruptionBudget", "sample", spec={"maxUnavailable": 1, "selector": selector}))
    cluster.create(ON_NODES, {"processCounts": {"log": -1}}).whole().fill()
    cluster.problem("BudgetUnfit", containing="no minAvailable that is a number", object="PodDisruptionBudget/sample")
    assert lab.get(namespace, "pdb", "sample")["status"]["disruptionsAllowed"] == 0, "Kubernetes can work it out now"

    allow(3)
    cluster.until("their budget alone", lambda status: status.get("disruptionBudgets") == ["sample"] and "problems" not in status)
    eventually("room in every zone", lambda: all(map(is_open, cluster.pods())))

    allow(1)
    cluster.problem("BudgetUnfit", containing="only in one zone at a time")
    eventually("every zone to be closed", lambda: not any(map(is_open, cluster.pods())))
    theirs = lab.get(namespace, "pdb", "sample")["spec"]
    first, second = (cluster.pods()[member]["spec"]["nodeName"] for member in ["storage-1", "storage-2"])
    try:
        kubectl("cordon", first)
        eventually("the cordoned zone to be opened", lambda: is_open("storage-1"), 20)
        assert drain(second).returncode != 0
        assert (drained := drain(first)).returncode == 0, drained.stderr
        assert drain(second).returncode != 0 and "storage-2" in cluster.ready_pods() and cluster.is_filled()
        kubectl("uncordon", first)
        eventually("room for the next", lambda: is_open("storage-2"), 240, cluster.describe)
    finally:
        kubectl("uncordon", first, second)
    assert lab.get(namespace, "pdb", "sample")["spec"] == theirs
    kubectl("-n", namespace, "delete", "pdb", "sample")
    cluster.until("its own budget", lambda status: status.get("disruptionBudgets") == ["sample-managed"] and "problems" not in status)


def test_the_network_policy_admits_only_the_operator_backups_and_labelled_applications(cluster, other_namespace, store):
    namespace = cluster.namespace

    def reaches(place, name, port, labels=()):
        address = cluster.pods()["storage-1"]["status"]["podIP"]
        lab.put_secret(place, "nothing", {})
        applications.start_pod(place, name, "nothing", f"sleep 12; nc -w 3 {address} {port} -e true; echo ended $?")
        for label in labels:
            kubectl("-n", place, "label", "pod", name, label)
        return "ended 0" in eventually(f"{name} to end", lambda: "ended" in (text := api.logs(place, name)) and text)

    store.offer(namespace)
    kubectl("-n", namespace, "apply", "-k", lab.ROOT / "config/network-policy")
    with network_policy.enforced(namespace):
        cluster.create(TINY).ready().fill()
        Backup(namespace).create().covers(time.time())
        assert "`world'" in applications.run_sample(namespace)
        assert not reaches(namespace, "unlabelled", 4500)
        assert not reaches(namespace, "at-the-agent", 4480, ["foundationdb.org/client=true"])
        assert not reaches(other_namespace, "outsider", 4500, ["foundationdb.org/client=true"])
        kubectl("label", "namespace", other_namespace, "foundationdb.org/client=true")
        assert reaches(other_namespace, "neighbour", 4500)


def test_a_backups_agent_loads_none_of_its_images_name_services(cluster, store):
    store.offer(cluster.namespace)
    cluster.create(TINY).ready()
    backup = Backup(cluster.namespace).create(store_settings(accountName="@no-such-store:443"))
    backup.problem("StoreUnreachable", 180)
    (pod,) = backup.pods()
    mapped = kubectl("-n", cluster.namespace, "exec", pod["metadata"]["name"], "-c", "foundationdb", "--", "cat", "/proc/1/maps")
    assert "fdb-agent" in mapped and ".so" not in mapped


def test_nothing_is_replaced_or_blamed_while_names_are_stale(cluster, record_property):
    eager = {"automationOptions": {"replacements": {"failureDetectionTimeSeconds": 5}}}
    cluster.create(ON_NODES, eager).whole().fill()
    before, old_pods, reasons = (
        (cluster.status()["connectionString"], cluster.claim_ids(), set(cluster.members())),
        cluster.pod_ids(),
        set(),
    )
    kubectl("-n", cluster.namespace, "delete", "pods", "--all", "--grace-period=1")
    began = time.monotonic()

    def note_problems():
        reasons.update(problem["reason"] for problem in cluster.status().get("problems", []))
        return True

    eventually("new pods", lambda: note_problems() and len(cluster.ready_pods()) == 6 and not old_pods & cluster.pod_ids())
    eventually("Ready", lambda: note_problems() and cluster.condition("Ready").get("status") == "True", 240, cluster.describe)
    record_property("seconds", round(time.monotonic() - began))
    lab.throughout("the cache runs out", note_problems, 35)
    assert reasons <= {"DatabaseUnavailable"}
    assert (cluster.status()["connectionString"], cluster.claim_ids(), set(cluster.members())) == before and cluster.is_filled()


def test_a_volume_grows_in_place_and_goes_with_its_member(cluster):
    cluster.create(TINY, BRIEF_OVERLAP).ready().fill()
    claim = cluster.claims()["storage-1"]
    cluster.edit(general(volumeClaimTemplate={"spec": {"resources": {"requests": {"storage": "300Gi"}}}}))
    eventually("the growth", lambda: cluster.claims()["storage-1"]["status"]["capacity"] == {"storage": "300Gi"})
    assert set(cluster.settled().members()) == {"storage-1", "stateless-1"}
    assert lab.get("default", "pv", claim["spec"]["volumeName"])["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    cluster.edit({"processGroupsToRemove": ["storage-1"]})
    eventually("the volume to go", lambda: not lab.get("default", "pv", claim["spec"]["volumeName"]), 400, cluster.describe)
    assert cluster.settled().is_filled()
