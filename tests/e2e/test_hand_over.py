"""Roles move before a planned stop."""

import functools
import re
import subprocess
from contextlib import contextmanager

import pytest

import applications
import lab
import operator_pod
from clusters import ON_NODES, TINY, main_container
from lab import eventually, kubectl
from plugin import fdb

pytestmark = pytest.mark.real_fdb

HANDED_OVER = "its roles were handed over first"
# With no log class, each log shares its process with a storage server.
SHARED_LOGS = {"processCounts": {"storage": 3, "log": -1, "stateless": 2}}


def holders(cluster, role):
    processes = cluster.database()["processes"].values()
    return sorted(process["locality"]["instance_id"] for process in processes if any(held["role"] == role for held in process["roles"]))


def exclusions(cluster):
    return [text for exclusion in cluster.database()["configuration"]["excluded_servers"] for text in exclusion.values()]


def placement(cluster):
    """Which storage servers hold each shard, and to which it is moving."""
    said = cluster.fdbcli(r"option on READ_SYSTEM_KEYS; getrange \xff/keyServers/ \xff/keyServers0 1000")
    shards = [line for line in said.splitlines() if "' is `" in line]
    assert shards
    return shards


@contextmanager
def last_words(cluster, members):
    """What each pod's agent says of its roles as it ends. It is filled in afterwards."""
    follow = ["kubectl", "-n", cluster.namespace, "logs", "--follow", "-c", "foundationdb"]
    followers = {member: subprocess.Popen([*follow, f"{cluster.name}-{member}"], stdout=subprocess.PIPE, text=True) for member in members}
    words = {}
    try:
        for follower in followers.values():
            follower.stdout.readline()
        yield words
        for member, follower in followers.items():
            words[member] = re.findall("stopping fdbserver; (.*)", follower.communicate(timeout=120)[0])[-1]
    finally:
        for follower in followers.values():
            follower.kill()


@pytest.mark.core
def test_a_restart_moves_a_log_off_a_storage_server_and_no_data(cluster):
    cluster.create(SHARED_LOGS).whole().fill()
    cluster.fdbcli("exclude no_wait 192.0.2.1")
    before, member = placement(cluster), holders(cluster, "log")[0]
    assert HANDED_OVER in fdb(cluster, "restart", "--yes", "-c", cluster.name, member)
    eventually("the hand-over to be cleared", lambda: exclusions(cluster) == ["192.0.2.1"], describe=cluster.describe)
    assert cluster.whole().members()[member]["restarts"] == 1
    assert placement(cluster) == before and cluster.is_filled()


def test_an_excluded_run_keeps_its_data_for_as_long_as_it_is_excluded(cluster):
    cluster.create(SHARED_LOGS, {"processCounts": {"storage": 4}}).whole().fill()
    before = placement(cluster)
    processes = cluster.database()["processes"].values()
    holds_most = max(processes, key=lambda process: sum(role.get("stored_bytes", 0) for role in process["roles"]))
    run = re.search(r"--locality_hand_over:run=(\S+)", holds_most["command_line"])[1]
    key = r"\xff/conf/excluded_locality"
    cluster.fdbcli(f'writemode on; option on ACCESS_SYSTEM_KEYS; begin; set {key}/locality_hand_over:run:{run} ""; set {key} 1; commit')
    excluded = lambda: [process["address"] for process in cluster.database()["processes"].values() if process.get("excluded")]  # noqa: E731
    eventually("it to be excluded", lambda: excluded() == [holds_most["address"]])
    lab.throughout("no data moves", lambda: placement(cluster) == before, 60)
    assert excluded() == [holds_most["address"]] and not cluster.status().get("problems")


@pytest.mark.long
def test_a_roll_hands_over_in_every_zone(cluster, record_property):
    cluster.create(SHARED_LOGS).whole().fill()
    before, manifest = placement(cluster), cluster.manifest(SHARED_LOGS)
    main_container(manifest)["env"] = [{"name": "ADDED", "value": "1"}]
    with applications.writer(cluster, pause=1) as writer:
        with last_words(cluster, cluster.pods()) as words:
            lab.apply(cluster.namespace, manifest)
            cluster.waits("UpdatingPods")
            cluster.settled(600)
        record_property("longest gap between commits, seconds", writer.longest_gap())
    assert set(words.values()) == {HANDED_OVER}, words
    eventually("nothing to be excluded", lambda: not exclusions(cluster))
    assert placement(cluster) == before and cluster.is_filled()


def test_the_cluster_controller_is_handed_over_while_a_storage_server_of_its_zone_is_down(cluster):
    """Each status then takes seconds, and the one after a recovery calls the database unavailable."""
    cluster.create(ON_NODES, {"processCounts": {"stateless": 3}}).whole()
    nodes = {member: pod["spec"]["nodeName"] for member, pod in cluster.pods().items()}
    [controller] = holders(cluster, "cluster_controller")
    [storage] = [member for member in holders(cluster, "storage") if nodes[member] == nodes[controller]]
    kubectl("cordon", nodes[controller])
    try:
        with last_words(cluster, [storage, controller]) as words:
            for member in [storage, controller]:
                kubectl("-n", cluster.namespace, "delete", "pod", f"{cluster.name}-{member}")
    finally:
        kubectl("uncordon", nodes[controller])
    assert words == {storage: HANDED_OVER, controller: HANDED_OVER}
    cluster.whole()
    eventually("nothing to be excluded", lambda: not exclusions(cluster))


def test_a_drain_hands_over_and_finishes_with_no_operator(cluster):
    cluster.create(ON_NODES, {"processCounts": {"stateless": 3}}).whole().fill()
    nodes = {member: pod["spec"]["nodeName"] for member, pod in cluster.pods().items()}
    node = nodes["log-1"]
    there = [member for member in nodes if nodes[member] == node]
    budget = functools.partial(lab.get, cluster.namespace, "pdb", cluster.name)
    eventually("room for one", lambda: budget()["status"]["disruptionsAllowed"] == 1)
    try:
        with operator_pod.stopped():
            with last_words(cluster, ["log-1"]) as words:
                # With no operator, the budget allows one eviction.
                only = "--pod-selector=foundationdb.org/fdb-process-group-id=log-1"
                kubectl("drain", node, "--force", "--delete-emptydir-data", "--timeout=120s", only)
            assert words == {"log-1": HANDED_OVER}
            eventually("it to be forgotten", lambda: not any(one.get("excluded") for one in cluster.database()["processes"].values()))
            cluster.put("during", "drain")
        # Only the operator can tell that the database can spare the rest of the zone. After that it is not needed.
        eventually("the zone to be opened", lambda: node in budget()["metadata"]["annotations"].values())
        with operator_pod.stopped(), last_words(cluster, set(there) - {"log-1"}) as words:
            everything = f"--pod-selector=foundationdb.org/managed-cluster={cluster.name}"
            kubectl("drain", node, "--force", "--delete-emptydir-data", "--timeout=240s", everything)
        assert set(words.values()) == {HANDED_OVER}, words
    finally:
        kubectl("uncordon", node)
    assert cluster.whole().is_filled()
    eventually("nothing to be excluded", lambda: not exclusions(cluster))


def test_with_nowhere_to_move_to_it_says_so_and_status_has_one_client(cluster):
    cluster.create(TINY).settled().fill()

    def clients():
        return [pid for member in cluster.pods() for pid in cluster.exec(member, "pidof", "fdbcli", check=False).stdout.split()]

    (first,) = eventually("one client", lambda: len(found := clients()) == 1 and found)
    lab.throughout("the same client", lambda: clients() == [first], 20)
    assert "nowhere to go" in fdb(cluster, "restart", "--yes", "-c", cluster.name, "storage-1")
    eventually("the restart", lambda: cluster.members()["storage-1"]["restarts"] == 1)
    said = fdb(cluster.settled(), "restart", "--yes", "-c", cluster.name, "--all-processes")
    assert "more zones than it can spare" in said and said.count("as several zones restart together") == 2
    eventually("the restart", lambda: cluster.members()["storage-1"]["restarts"] == 2)
    assert cluster.settled().is_filled() and not exclusions(cluster)


def test_a_restart_is_refused_for_processes_that_could_not_start_again(cluster):
    cluster.create(TINY).settled()
    before = cluster.server_pids("storage-1")
    cluster.exec("storage-1", "sh", "-c", "echo another > /var/fdb/data/cluster-id")
    cluster.problem("ForeignData")
    for named in ["storage-1", "--all-processes"]:
        assert "could not start again" in fdb(cluster, "restart", "--yes", "-c", cluster.name, named, expect=2)
        assert cluster.server_pids("storage-1") == before


def test_a_locked_database_hands_over_too(cluster):
    cluster.create(SHARED_LOGS).whole().fdbcli("lock")
    assert cluster.database()["database_lock_state"]["locked"]
    assert HANDED_OVER in fdb(cluster, "restart", "--yes", "-c", cluster.name, holders(cluster, "log")[0])
