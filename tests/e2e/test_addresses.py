"""Coordinators named by IP address, a Service for each member, and IPv6."""

import pytest

import applications
import dual_stack
import lab
import operator_pod
from clusters import BRIEF_OVERLAP, TINY
from lab import eventually, kubectl

pytestmark = pytest.mark.real_fdb
BY_ADDRESS = {"routing": {"useDNSInClusterFile": False}}
FEW = {"processCounts": {"log": -1}}


def hosts(cluster):
    listed = cluster.status()["connectionString"].split("@")[1].split(",")
    return {one.removesuffix(":tls").rsplit(":", 1)[0].strip("[]") for one in listed}


def pod_ips(cluster, family=0):
    return {pod["status"]["podIPs"][family]["ip"] for pod in cluster.pods().values()}


def service_ips(cluster):
    return {service["spec"]["clusterIP"] for service in lab.get(cluster.namespace, "services")} - {"None"}


def delete(cluster, kinds):
    kubectl("-n", cluster.namespace, "delete", kinds, "-l", "foundationdb.org/managed-cluster=sample")


def test_a_cluster_file_of_addresses_follows_its_pods(cluster):
    cluster.create(BY_ADDRESS, FEW).whole().fill()
    with applications.writer(cluster, timeout=60, pause=2):
        before = hosts(cluster)
        assert len(before) == 3 and before <= pod_ips(cluster)
        kubectl("-n", cluster.namespace, "delete", "pod", "sample-storage-1")
        cluster.until("the new address", lambda status: status and len(hosts(cluster) - before) == 1)
        cluster.whole()
    for lost in [["storage-1", "storage-2"], list(cluster.pods())]:
        before = hosts(cluster)
        kubectl("-n", cluster.namespace, "delete", "pods", *(f"sample-{member}" for member in lost))
        cluster.until("the new addresses", lambda status: status and len(hosts(cluster) - before) == min(len(lost), 3))
        assert cluster.whole().is_filled() and hosts(cluster) <= pod_ips(cluster)
    assert "is `world'" in applications.run_sample(cluster.namespace)
    cluster.edit({"routing": None})
    assert cluster.settled().coordinators() == ["storage-1", "storage-2", "storage-3"] and cluster.is_filled()


def test_services_give_members_addresses_that_outlast_pods_and_the_services_themselves(cluster):
    cluster.create(BY_ADDRESS, FEW, {"routing": {"publicIPSource": "service"}, "storageServersPerPod": 2}).whole().fill()
    before, addresses = hosts(cluster), service_ips(cluster)
    assert before < addresses == {process["address"].split(":")[0] for process in cluster.database()["processes"].values()}
    with applications.writer(cluster, timeout=60, pause=2) as writer:
        delete(cluster, "services,pods")
        writer.goes_on()
        assert (hosts(cluster.whole()), service_ips(cluster)) == (before, addresses)
        cluster.edit({"routing": {"useDNSInClusterFile": True}})
        assert f"sample-storage-1.{cluster.namespace}.svc.cluster.local" in hosts(cluster.settled())
    assert cluster.is_filled()


def test_another_source_of_addresses_and_another_prefix_replace_the_members(cluster):
    cluster.create(TINY, {"tls": {"gracePeriod": "10s"}, "automationOptions": {"maxConcurrentReplacements": 2}}).ready().fill()
    with applications.writer(cluster, timeout=60, pause=2):
        cluster.edit({"routing": {"publicIPSource": "service"}, "processGroupIDPrefix": "east"})
        assert sorted(cluster.settled(600).zones()) == ["east-stateless-2", "east-storage-2"]
    assert len(service_ips(cluster)) == 2 and cluster.is_filled()


def test_a_member_that_missed_a_change_of_coordinators_is_recreated(cluster):
    cluster.create(TINY, BRIEF_OVERLAP, {"processCounts": {"stateless": 2}}).ready().fill()
    before = cluster.pod_ids()
    cluster.exec("stateless-2", "killall", "-STOP", "fdbserver")
    cluster.edit({"processGroupsToRemove": ["storage-1"]})
    eventually("the old coordinator to go", lambda: "storage-1" not in cluster.pods(), 300, cluster.describe)
    cluster.exec("stateless-2", "killall", "-CONT", "fdbserver", check=False)
    assert cluster.settled().is_filled()
    assert [member for member, pod in cluster.pods().items() if pod["metadata"]["uid"] in before] == ["stateless-1"]


def test_ipv6_by_name_and_by_address(cluster):
    cluster.create(FEW, {"routing": {"podIPFamily": 6}}).problem("AddressUnusable", containing="no IPv6 address")
    with dual_stack.enabled():
        delete(cluster, "pods")
        processes = cluster.whole().fill().database()["processes"].values()
        assert {process["address"] for process in processes} == {f"[{ip}]:4500:tls" for ip in pod_ips(cluster, 1)}
        with applications.writer(cluster, timeout=60, pause=2):
            cluster.edit(BY_ADDRESS)
            assert hosts(cluster.settled()) < pod_ips(cluster, 1)
        assert cluster.is_filled() and operator_pod.restarts() == 0
        cluster.edit({"routing": {"podIPFamily": 4}})
        cluster.problem("ChangeNotApplied", field="spec.routing.podIPFamily")
