"""Edits to a running cluster, good and bad."""

import json
import time
from datetime import datetime

import pytest

import applications
import lab
from clusters import ON_NODES, TINY, claim_template, general, main_container
from lab import eventually, kubectl

pytestmark = pytest.mark.real_fdb


@pytest.mark.long
def test_knobs_restart_only_their_processes_and_a_bad_one_stops_at_one(cluster, record_property):
    restarts = lambda: {member: group["restarts"] for member, group in cluster.members().items()}
    uids = lambda: {member: pod["metadata"]["uid"] for member, pod in cluster.pods().items()}
    having = lambda text: sorted(p["locality"]["instance_id"] for p in cluster.database()["processes"].values() if text in p["command_line"])
    storage, others = ["storage-1", "storage-2", "storage-3"], ["log-1", "log-2", "stateless-1"]
    cluster.create().whole().fill()
    pods = uids()
    with applications.writer(cluster, pause=1) as writer:
        began = time.monotonic()
        cluster.edit({"processes": {"storage": {"customParameters": ["knob_max_storage_server_watch_bytes=99000000"]}}})
        cluster.settled()
        record_property("seconds for a knob on storage", round(time.monotonic() - began))
        assert restarts() == {**dict.fromkeys(storage, 1), **dict.fromkeys(others, 0)} and having("watch_bytes") == storage
        cluster.edit({"processes": {"storage": None, "general": {"customParameters": ["knob_no_such_knob=1"]}}})
        cluster.settled().problem("ServerWarning", containing="no_such_knob")
        assert restarts() == {**dict.fromkeys(storage, 2), **dict.fromkeys(others, 1)} and having("no_such_knob") == others + storage
        writer.goes_on()
        record_property("longest gap between commits, seconds", writer.longest_gap())

        before = cluster.whole().incarnations()
        faults = {"no_such_option=1": "unknown option: `--no_such_option'", "locality_rack=$RACK": "no variable RACK"}
        # With these it opens its data and joins, and ends a second later.
        faults["memory=16MiB cache_memory=8MiB"] = "Out of memory"
        for parameters, words in faults.items():
            cluster.edit(general(customParameters=parameters.split()))
            cluster.problem("OptionsRejected", containing=words)
            cluster.until("the member to be back", lambda status: status["members"] == "6/6" and cluster.condition("Ready")["reason"] == "OptionsRejected")
            assert len([member for member, now in cluster.incarnations().items() if now != before[member]]) == (0 if "$" in parameters else 1)
            cluster.edit(general(customParameters=["knob_no_such_knob=1"]))
            before = cluster.whole().incarnations()
    assert uids() == pods and cluster.is_filled()


def test_classes_with_other_options_go_one_after_another(cluster):
    def restarts_of(member):
        lines = [line for line in cluster.logs(member).splitlines() if "started fdbserver" in line]
        return [datetime.fromisoformat(line.split()[0]) for line in lines[1:]]

    cluster.create().whole().fill()
    good, bad = ["knob_max_trace_lines=999996"], ["memory=16MiB", "cache_memory=8MiB"]
    cluster.edit({"processes": {"general": {"customParameters": good}, "log": {"customParameters": bad}}})
    cluster.problem("OptionsRejected", containing="Out of memory")
    (tried,) = [times[0] for times in map(restarts_of, ["log-1", "log-2"]) if times]
    (together,) = restarts_of("storage-1")
    # No recovery is shorter: a new cluster controller waits a second for its workers.
    assert (tried - together).total_seconds() > 1
    cluster.edit({"processes": {"log": None}})
    assert cluster.whole().is_filled()


@pytest.mark.long
def test_redundancy_roles_and_engine_change_once_they_can_be_met(cluster):
    configured = lambda: cluster.settled(420).database()["configuration"]
    cluster.create(TINY, ON_NODES).ready().fill()
    with applications.writer(cluster, pause=2):
        cluster.edit({"databaseConfiguration": {"redundancy_mode": "double", "logs": 2, "commit_proxies": 1}, "processCounts": {"storage": 3}})
        assert {"redundancy_mode": "double", "logs": 2, "commit_proxies": 1, "coordinators_count": 3}.items() <= configured().items()

        cluster.edit({"databaseConfiguration": {"redundancy_mode": "triple"}, "processCounts": {"storage": 5}})
        cluster.problem("NotEnoughFaultDomains", 180, containing="in 5 zones, and the database lists 3")
        assert cluster.database()["configuration"]["redundancy_mode"] == "double"
        cluster.edit({"databaseConfiguration": {"redundancy_mode": "double", "storage_engine": "memory"}})
        cluster.problem("ChangeNotApplied", field="spec.databaseConfiguration.storage_engine")
        cluster.edit({"databaseConfiguration": {"storage_migration_type": "gradual", "perpetual_storage_wiggle": 1}})
        cluster.ready().until("the migration", lambda status: any(wait["reason"] == "MigratingStorage" for wait in status.get("waitingFor", [])))
        gradual = {"storage_engine": "memory", "storage_migration_type": "gradual", "perpetual_storage_wiggle": 1}
        assert gradual.items() <= cluster.database()["configuration"].items()
        cluster.edit({"databaseConfiguration": {"storage_migration_type": "aggressive", "perpetual_storage_wiggle": 0}})
        assert {"storage_migration_type": "aggressive", "perpetual_storage_wiggle": 0}.items() <= configured().items()
        engines = lambda: {role.get("storage_metadata", {}).get("storage_engine") for process in cluster.database()["processes"].values()
                           for role in process["roles"] if role["role"] == "storage"}
        eventually("every server to have the new engine", lambda: engines() == {"memory"}, 300)

        cluster.edit({"databaseConfiguration": {"redundancy_mode": "single"}})
        assert {"redundancy_mode": "single", "coordinators_count": 1}.items() <= configured().items()
    assert cluster.is_filled()


@pytest.mark.long
def test_pods_roll_by_zone_under_maintenance_and_bad_edits_are_undone(cluster, record_property):
    def changed(**container):
        manifest = cluster.manifest(ON_NODES)
        main_container(manifest).update(container)
        return manifest

    cluster.create(ON_NODES).whole().fill()
    zones = {member: group["faultDomain"] for member, group in cluster.members().items()}
    good = changed(env=[{"name": "ADDED", "value": "1"}])
    with applications.writer(cluster, pause=2) as writer:
        # The quota holds the first zone down, so that its maintenance cannot be missed.
        lab.forbid_new_pods(cluster.namespace)
        lab.apply(cluster.namespace, good)
        (first,) = eventually("the first zone to go", lambda: {zones[member] for member in zones.keys() - cluster.pods().keys()}, describe=cluster.describe)
        assert f"Maintenance for zone {first} " in cluster.fdbcli("maintenance")
        assert cluster.record()["count"]["census"]
        lab.allow_new_pods(cluster.namespace)
        began, turns = time.monotonic(), [first]

        def rolled():
            ready = cluster.ready_pods()
            down = {zone for member, zone in zones.items() if member not in ready}
            assert len(down) <= 1
            turns.extend(down - set(turns))
            return cluster.condition("Ready").get("status") == "True"

        eventually("the roll to end", rolled, 480, cluster.describe)
        record_property("seconds to roll three zones", round(time.monotonic() - began))
        record_property("longest gap between commits, seconds", writer.longest_gap())
        assert set(turns) == set(zones.values())
        assert "maintenance_zone" not in cluster.database() and "count" not in cluster.record()
        assert all(cluster.exec(member, "sh", "-c", "echo $ADDED") == "1\n" for member in zones)

        for change, reason in [
            ({"mainContainer": {"imageConfigs": [{"tag": "none"}]}}, "ImageUnavailable"),
            (general(podTemplate={"spec": {"nodeSelector": {"no": "where"}}}), "PodUnschedulable"),
            (changed(resources={"requests": {"cpu": "500"}})["spec"], "PodUnschedulable"),
            (claim_template("none"), "PodUnschedulable"),
            ({"tls": {"secretRef": {"name": "none"}}}, "SecretMissing"),
        ]:
            cluster.whole()
            lab.apply(cluster.namespace, {**good, "spec": lab.merged(good["spec"], change)})
            cluster.problem(reason, 180)
            writer.goes_on(1)
            assert len({zone for member, zone in zones.items() if member not in cluster.ready_pods()}) <= 1
            # A manifest that names no source keeps the last one, so the operator's CA is asked for by name.
            lab.apply(cluster.namespace, {**good, "spec": lab.merged(good["spec"], {"mainContainer": {"enableTls": True}})})
            assert sorted(cluster.settled().pods()) == sorted(zones)
    assert cluster.is_filled()


def test_a_fault_domain_with_too_few_zones_is_named_and_undone(cluster):
    cluster.create({"processCounts": {"log": -1}}).whole().fill()
    cluster.edit({"faultDomain": {"key": "kubernetes.io/os"}})
    cluster.problem("ChangeNotApplied", field="spec.faultDomain")
    cluster.stop()
    cluster.edit({"stopped": False})
    cluster.problem("NotEnoughFaultDomains", 180, containing="in 2 zones, and has 1")
    cluster.edit({"faultDomain": {"key": "foundationdb.org/none"}})
    assert cluster.ready().is_filled()


def test_evictions_follow_the_fault_tolerance(cluster):
    def evict(member):
        body = json.dumps(lab.manifest("policy/v1", "Eviction", f"sample-{member}", deleteOptions={}))
        result = kubectl("create", "--raw", f"/api/v1/namespaces/{cluster.namespace}/pods/sample-{member}/eviction", "-f", "-", stdin=body, check=False)
        assert result.returncode == 0 or "disruption budget" in result.stderr
        return result.returncode == 0

    budget = lambda: lab.get(cluster.namespace, "pdb", "sample")
    cluster.create(ON_NODES).whole().fill()
    members = cluster.members()
    zone = members["log-1"]["faultDomain"]
    first = next(member for member in members if member.startswith("storage") and members[member]["faultDomain"] == zone)
    second = next(member for member in members if member.startswith("storage") and member != first)
    with applications.writer(cluster, pause=2):
        cluster.whole()
        eventually("room for one", lambda: budget()["status"]["disruptionsAllowed"] == 1)
        # The quota keeps evicted pods away, as a cordon would.
        lab.forbid_new_pods(cluster.namespace)
        assert evict(first) and not evict(second)
        eventually("the rest of that zone to be let go", lambda: evict("log-1"))
        lab.throughout("no other zone is", lambda: not evict(second), 15)
        lab.allow_new_pods(cluster.namespace)
        eventually("the second eviction", lambda: evict(second), 240, cluster.describe)
        assert {first, "log-1"} <= set(cluster.ready_pods())
        cluster.edit({"processCounts": {"storage": 4}})
        cluster.whole()
        eventually("the budget to follow", lambda: budget()["spec"]["minAvailable"] == 6)
    cluster.edit({"disruptionBudget": "None"})
    eventually("the budget to go", lambda: budget() is None)
    assert cluster.is_filled()
