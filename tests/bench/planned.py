"""What planned work costs an application: rolls and drains with hand-overs and without, and an upgrade."""

import copy
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import dns_server
import lab
import rows
from clusters import general
from instruments import Json, Samples, call, path_of, require
from subjects import NAME, Ours

# A gap between commits that is longer counts as a pause.
PAUSE_SECONDS = 0.5
NODES = ["n1", "n2", "n3"]


class Planned(Ours):
    """The sample's eight process groups, of which two are stateless, so that the cluster controller can move."""

    def __init__(self, **spec: Json | None) -> None:
        super().__init__()
        counts = {"cluster_controller": None, "stateless": 2, "log": 3}
        self.recorded["spec"] = lab.merged(self.recorded["spec"], {"processCounts": counts, **spec})

    def whole(self) -> None:
        self.settle()
        require("every copy", self.database.has_every_copy, 300, 1)

    def hands_over(self, allowed: bool) -> None:
        self.edit({"handOverRoles": allowed})
        self.whole()

    def pod_ids(self) -> set[str]:
        return {pod["metadata"]["uid"] for pod in self.all("Pod")}


@contextmanager
def running(**spec: Json | None) -> Iterator[Planned]:
    cluster = Planned(**spec)
    try:
        cluster.apply()
        cluster.first_commit(600)
        cluster.whole()
        yield cluster
    finally:
        cluster.remove()


def watch_commits(samples: Samples, row: str, cluster: Planned, work: Callable[[Planned], None]) -> None:
    began = time.monotonic()
    work(cluster)
    samples.add(row, time.monotonic() - began)
    # Another recovery can follow the last process's return, and the database waits for the copies anyway.
    cluster.whole()
    gaps = [later - earlier for earlier, later in pairwise([began, *(at for at in cluster.database.commits if at > began)])]
    samples.add(f"{row}: longest gap", max(gaps))
    samples.add(f"{row}: time in pauses", sum(gap for gap in gaps if gap > PAUSE_SECONDS))


def delete_log(cluster: Planned) -> None:
    processes = cluster.database.processes()
    member = next(one["locality"]["instance_id"] for one in processes if any(role["role"] == "log" for role in one["roles"]))
    before = cluster.pod_ids()
    call("DELETE", path_of(cluster.namespace, "Pod", f"{NAME}-{member}"))
    require("its successor", lambda: cluster.pod_ids() - before, 120, 0.5)
    time.sleep(5)


def roll(cluster: Planned) -> None:
    template, before = copy.deepcopy(cluster.recorded["spec"]["processes"]["general"]["podTemplate"]), cluster.pod_ids()
    template["spec"]["containers"][0]["env"].append({"name": "ROLLED", "value": str(time.time())})
    cluster.edit(general(podTemplate=template))
    require("every pod to be new", lambda: not before & cluster.pod_ids(), rows.LONGEST_CHANGE_SECONDS, 0.5)
    cluster.settle()


def drain_each_node(cluster: Planned) -> None:
    """Volumes are local, so pods with one come back once their node is uncordoned."""
    ours = f"--pod-selector=foundationdb.org/managed-cluster={NAME}"
    for node in NODES:
        try:
            lab.kubectl("drain", node, "--force", "--delete-emptydir-data", "--timeout=300s", ours)
        finally:
            lab.kubectl("uncordon", node)
        cluster.settle()


def upgrade(samples: Samples, later: str) -> None:
    """With no application, after a minute in which status was polled."""

    def stored_version() -> str:
        state = call("GET", path_of(cluster.namespace, "ConfigMap", f"{NAME}-state"))
        return json.loads(state["data"]["record.json"])["runningVersion"]

    def has_staged() -> bool:
        staged = [pod["status"]["containerStatuses"] for pod in cluster.all("Pod")]
        return all(any(one["image"].endswith(later) and "running" in one["state"] for one in statuses) for statuses in staged)

    cluster = Planned(minimumUptimeSecondsForBounce=1)
    try:
        cluster.apply()
        require("the database", cluster.has_nothing_left, 300, 0.5)
        time.sleep(rows.REST_SECONDS)
        began = time.monotonic()
        cluster.edit({"version": later})
        staged = require("staging", has_staged, 300, 0.25)
        committed = require("the commit point", lambda: stored_version() == later, 900, 0.25)
        samples.add("later series: staging", staged - began)
        samples.add("later series: from staging to the commit point", committed - staged)
    finally:
        cluster.remove()


def measure_rolls(samples: Samples, runs: int) -> None:
    with running() as cluster:
        for _ in range(runs):
            cluster.hands_over(False)
            watch_commits(samples, "deleted log pod, no hand-over", cluster, delete_log)
            watch_commits(samples, "roll, no hand-over", cluster, roll)
            cluster.hands_over(True)
            watch_commits(samples, "roll", cluster, roll)


def measure_cached_rolls(samples: Samples, runs: int) -> None:
    with dns_server.cached(), running() as cluster:
        for _ in range(runs):
            watch_commits(samples, "roll", cluster, roll)


def measure_drains(samples: Samples, runs: int) -> None:
    """Each node is a zone."""
    with running(faultDomain=None) as cluster:
        for _ in range(runs):
            watch_commits(samples, "drain", cluster, drain_each_node)


def measure_upgrades(samples: Samples, runs: int) -> None:
    def series(version: str) -> list[int]:
        return [int(part) for part in version.split(".")[:2]]

    later = [folder.name for folder in Path(os.environ["FDB_DIST"]).iterdir() if series(folder.name) > series(lab.VERSION)]
    if not later:
        raise FileNotFoundError(f"FDB_DIST has no FoundationDB of a later series than {lab.VERSION}")
    for _ in range(runs):
        upgrade(samples, min(later, key=series))
