"""Growing, shrinking and replacing members, and their volumes."""

import time

import pytest

import applications
import disks
import lab
from clusters import BRIEF_OVERLAP, ON_NODES, TINY, claim_template, general
from lab import eventually

pytestmark = pytest.mark.real_fdb


def has_only(cluster, members):
    database = cluster.settled(420).database()
    assert sorted(cluster.pods()) == sorted(cluster.members()) == members
    assert sorted(cluster.claims()) == [member for member in members if not member.startswith("stateless")]
    assert database["configuration"]["excluded_servers"] == [] and set(cluster.coordinators()) <= set(members)


def test_members_come_and_go_under_a_writer(cluster, record_property):
    cluster.create(BRIEF_OVERLAP, {"processCounts": {"storage": 4, "stateless": 2}}).whole().fill()
    with applications.writer(cluster, pause=2) as writer:
        began = time.monotonic()
        cluster.edit({"processCounts": {"storage": 2, "stateless": 1}})
        has_only(cluster, ["log-1", "log-2", "stateless-1", "storage-1", "storage-2"])
        record_property("seconds to drain and delete three members", round(time.monotonic() - began))

        assert {"log-1", "storage-1"} <= set(cluster.coordinators())
        cluster.edit({"processGroupsToRemove": ["log-1"], "processGroupsToRemoveWithoutExclusion": ["storage-1"]})
        has_only(cluster, ["log-2", "log-3", "stateless-1", "storage-2", "storage-5"])
        record_property("longest gap between commits, seconds", writer.longest_gap())
    assert cluster.is_filled()
    done = " ".join(event["message"] for event in lab.get(cluster.namespace, "events") if event["type"] == "Normal")
    assert all(words in done for words in ["exclude log-1", "change the coordinators to", "delete PersistentVolumeClaim sample-log-1-data"])


def test_a_migration_fits_a_quota_with_room_for_one_pod(cluster):
    cluster.create(ON_NODES, BRIEF_OVERLAP, {"processCounts": {"log": -1}}).whole().fill()
    lab.apply(cluster.namespace, lab.manifest("v1", "ResourceQuota", "tight", spec={"hard": {"pods": "6"}}))
    with disks.storage_class(cluster.namespace, 6, 2000), applications.writer(cluster, pause=2):
        cluster.edit({**claim_template(cluster.namespace, "2000Mi"), "storageServersPerPod": 2})
        cluster.until("progress", lambda status: any("2 more to replace" in wait["message"] for wait in status.get("waitingFor", [])))
        has_only(cluster, ["stateless-1", "storage-4", "storage-5", "storage-6"])
        assert {claim["spec"]["storageClassName"] for claim in cluster.claims().values()} == {cluster.namespace}
        assert len({cluster.members()[member]["faultDomain"] for member in cluster.claims()}) == 3
        assert len(cluster.database()["processes"]) == 7 and cluster.is_filled()
        assert not any("exceeded quota" in event["message"] for event in lab.get(cluster.namespace, "events"))


@pytest.mark.long
def test_small_volumes_refuse_a_shrink_warn_and_grow(cluster):
    storage = lambda: [claim for member, claim in cluster.claims().items() if member.startswith("storage")]
    template = lambda size: {"processes": {"storage": claim_template(cluster.namespace, size)["processes"]["general"]}}
    with disks.storage_class(cluster.namespace, 6, 1000) as small:
        cluster.create(template("1000Mi"), {"processCounts": {"storage": 6, "log": 2}}).whole().fill()
        eventually("six storage servers", lambda: str(cluster.database()["processes"]).count("'role': 'storage'") == 6)

        for claim in storage():
            small.leave_free(claim, 112)
        assert cluster.problem("DiskNearlyFull", containing="storage-1")["severity"] == "warning"
        time.sleep(10)  # storage servers tell of their space every few seconds
        cluster.edit({"processCounts": {"storage": 3}})
        cluster.problem("DatabaseRefused", containing="drop below 10%")
        assert cluster.database()["configuration"]["excluded_servers"] == []
        cluster.edit({"processCounts": {"storage": 6}})
        assert len(cluster.settled().claims()) == 8

        for claim in storage():
            small.leave_free(claim, 20)
        limit = lambda: cluster.database().get("qos", {}).get("performance_limited_by", {}).get("name", "")
        eventually("writes to be throttled", lambda: "free_space" in limit())
        cluster.problem("DatabaseUnavailable", 240, containing="out of space")
        assert cluster.condition("Available")["status"] == "False"
        before = cluster.incarnations()
        cluster.edit(template("2000Mi"))
        eventually("the claims to be raised", lambda: all(claim["spec"]["resources"]["requests"]["storage"] == "2000Mi" for claim in storage()))
        cluster.until("the wait", lambda status: any(wait["reason"] == "GrowingVolumes" for wait in status.get("waitingFor", [])))
        for claim in storage():
            small.grow(claim)
        cluster.settled().until("the warning to end", lambda status: "problems" not in status)
        assert cluster.incarnations() == before

        with applications.writer(cluster, pause=2):
            cluster.edit({"processCounts": {"storage": 3}})
            has_only(cluster, ["log-1", "log-2", "stateless-1", "storage-1", "storage-2", "storage-3"])
        assert cluster.is_filled()


def test_coordinators_follow_their_selection_and_replace_updates_a_single_copy(cluster):
    cluster.create(TINY, {"processCounts": {"coordinator": 1}, "coordinatorSelection": [{"processClass": "storage"}],
                          "automationOptions": {"podUpdateStrategy": "Replace", "maxConcurrentReplacements": 3}, "tls": {"gracePeriod": "10s"}})
    assert cluster.ready().fill().coordinators() == ["storage-1"]
    with applications.writer(cluster, timeout=60):
        cluster.edit({"coordinatorSelection": [{"processClass": "coordinator"}]})
        assert cluster.settled().coordinators() == ["coordinator-1"]
        cluster.edit(general(podTemplate={"spec": {"terminationGracePeriodSeconds": 5}}))
        assert sorted(cluster.settled(600).pods()) == ["coordinator-2", "stateless-2", "storage-2"]
    assert cluster.coordinators() == ["coordinator-2"] and cluster.is_filled()
