"""A database that others act on too: another resource, as in docs/clusters.md, or a tool that begins maintenance."""

import time

import pytest

import applications
import lab
import pki
from clusters import TINY, Cluster
from lab import eventually, kubectl

pytestmark = pytest.mark.real_fdb


def test_a_database_moves_to_another_resource(cluster, other_namespace):
    files = pki.Identity("db", pki.authority()).files()
    common = [TINY, {"tls": {"secretRef": {"name": "shared"}}}]
    for namespace in [cluster.namespace, other_namespace]:
        lab.put_secret(namespace, "shared", files)
    seed = cluster.create(*common, {"processGroupIDPrefix": "old"}).ready().fill().status()["connectionString"]
    guest = Cluster(other_namespace).create(*common, {"processGroupIDPrefix": "old", "seedConnectionString": seed})
    guest.problem("DatabaseRefused", containing="a member called old-")
    guest.edit({"processGroupIDPrefix": "new"})
    guest.ready().waits("SharingDatabase")

    lab.put_secret(other_namespace, "own", {**files, "cluster-file": seed})
    with applications.writer(guest, "own", timeout=60, pause=2) as writer:
        cluster.edit({"stopped": True})
        cluster.problem("NeededByDatabase")
        cluster.edit({"skip": True, "stopped": None})
        cluster.waits("Skipped")
        guest.fdbcli("exclude no_wait locality_instance_id:old-storage-1 locality_instance_id:old-stateless-1")
        guest.until("its own coordinators", lambda status: other_namespace in status.get("connectionString", ""))
        guest.fdbcli("exclude locality_instance_id:old-storage-1 locality_instance_id:old-stateless-1")
        writer.goes_on()
        kubectl("-n", cluster.namespace, "delete", "fdb", cluster.name, "--timeout=180s")
        eventually("its pods to go", lambda: not cluster.pods())
    assert guest.settled().is_filled()


def test_maintenance_that_a_tool_began_ends_once_its_member_has_restarted(cluster):
    cluster.create({"processCounts": {"log": -1}, "automationOptions": {"maintenanceModeOptions": {"resetMaintenanceMode": True}}}).whole()
    key = r"\xff\x02/org.foundationdb.kubernetes-operator/maintenance/storage-2"
    now = "".join(rf"\x{byte:02x}" for byte in int(time.time()).to_bytes(8, "little"))
    cluster.fdbcli(f"writemode on; option on ACCESS_SYSTEM_KEYS; set {key} {now}; maintenance on sample-storage-2 3600")
    lab.throughout("it lasts", lambda: cluster.database().get("maintenance_zone") == "sample-storage-2", 15)
    kubectl("-n", cluster.namespace, "delete", "pod", "sample-storage-2")
    eventually("its end", lambda: "not found" in cluster.fdbcli(f"option on ACCESS_SYSTEM_KEYS; get {key}", "storage-1"), 180)
    assert "maintenance_zone" not in cluster.database()
