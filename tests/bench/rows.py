"""What is timed on a real cluster. The database says when each change is done."""

import copy
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Iterator

import lab
import operator_pod
import pki
from client import BETWEEN_COMMITS
from clusters import general
from instruments import Samples, await_quiet, call, family, mebibytes, path_of, read_process, require, watch, when
from subjects import CA, CLIENT_FILES, MEMBERS, Ours

# Longer than the sample's minimumUptimeSecondsForBounce, and than this operator's pause between passes.
REST_SECONDS = 62
FAILING_SECONDS = 150
DNS_CACHE_SECONDS = 30
# The official operator can retry a roll for far longer, which would change no verdict.
LONGEST_CHANGE_SECONDS = 960


@contextmanager
def timed(samples: Samples, row: str, cluster: Ours) -> Iterator[Callable[[float | None], None]]:
    """Gives a function that takes the moment at which the change was done."""
    began = time.monotonic()

    def done(ended: float | None) -> None:
        samples.add(row, ended and ended - began)
        if ended is None:
            samples.add(f"{row}: given up after", time.monotonic() - began)

    yield done
    # Another recovery can follow the last process's return.
    time.sleep(3)
    samples.add(f"{row}: longest gap", cluster.database.longest_gap(began))


def create(samples: Samples, cluster: Ours) -> None:
    await_quiet()
    began = time.monotonic()
    cluster.apply()
    first = cluster.first_commit(600)
    samples.add("first commit", first and first - began)
    samples.add("settled", cluster.settle() - began)


def rest(samples: Samples, cluster: Ours) -> None:
    """It begins once status has told that the database has every copy, which is the last news of creation."""
    require("every copy", cluster.database.has_every_copy, 300, 1)
    time.sleep(7)
    writes, lines = operator_pod.Writes(cluster.account), len(cluster.operator_log())
    time.sleep(REST_SECONDS)
    samples.add("writes while settled", len(writes.new()))
    samples.add("log lines while settled", len(cluster.operator_log()) - lines)
    samples.add("anonymous MiB", mebibytes(family(cluster.operator_pid()), "RssAnon"))


def servers_with(option: str) -> int:
    """fdbserver cuts its own arguments at the equals sign."""
    lines = (read_process(int(folder.name), "cmdline") for folder in Path("/proc").glob("[0-9]*"))
    return sum(line.split("\0")[0].endswith("fdbserver") and option in line.replace("\0", "=") for line in lines)


def set_knob(samples: Samples, cluster: Ours, knob: str) -> None:
    database = cluster.database
    cluster.edit({"minimumUptimeSecondsForBounce": 10})
    cluster.settle()
    # Otherwise it would be timed waiting for that.
    require("the uptime", lambda: min((process["uptime_seconds"] for process in database.processes()), default=0) > 15, 300, 1)
    require("every copy", database.has_every_copy, 300, 1)
    # Until the operator's poll has seen that too, it would spare the storage pods and try the knob on the cluster controller.
    time.sleep(6)
    await_quiet()
    with timed(samples, "knob", cluster) as done:
        cluster.edit(general(customParameters=[*cluster.recorded["spec"]["processes"]["general"]["customParameters"], knob]))
        # Asking for status now would hold up the operator's own look at it.
        restarted = require("the knob", lambda: servers_with(knob) == MEMBERS, 900, 0.05)
        done(require("a commit", lambda: database.commit_after(restarted + BETWEEN_COMMITS), 120, 0.01))
    require("the database to list it", lambda: [knob in process["command_line"] for process in database.processes()] == [True] * MEMBERS, 60)
    cluster.settle()


def lose_pods(samples: Samples, cluster: Ours) -> None:
    old = {pod["metadata"]["uid"]: pod["metadata"]["name"] for pod in cluster.all("Pod")}

    def all_have_gone() -> bool:
        gone = old.keys() - {pod["metadata"]["uid"] for pod in cluster.all("Pod")}
        cluster.replace({old.pop(uid) for uid in gone})
        return not old

    with timed(samples, "every pod lost", cluster) as done:
        call("DELETE", f"{path_of(cluster.namespace, 'Pod')}?gracePeriodSeconds=1")
        gone = require("the pods to go", all_have_gone, 120)
        done(when(lambda: cluster.database.commit_after(gone), 600) and cluster.database.commit_after(gone))
    cluster.settle()


def start_again(samples: Samples, row: str) -> None:
    """On a cluster that no client has seen, as libfdb_c goes on looking up the names of a database that it has closed."""
    cluster = Ours()
    is_available = lambda: cluster.stored().get("status", {}).get("health", {}).get("available")
    cluster.apply()
    require("the database", cluster.has_nothing_left, 300, 0.5)
    cluster.edit({"stopped": True})
    require("the pods to go", lambda: not cluster.all("Pod") and not is_available(), 120, 0.5)
    time.sleep(DNS_CACHE_SECONDS + 2)
    began = time.monotonic()
    cluster.edit({"stopped": None})
    samples.add(row, require("the database", is_available, 300, 0.1) - began)
    cluster.remove()


def renew(samples: Samples, cluster: Ours) -> None:
    new, pods = pki.Identity("db", CA), cluster.all("Pod")
    serves_it = lambda pod: pki.serial(pki.exchange(pod["status"]["podIP"], 4500, CLIENT_FILES)[0]) == new.serial
    with ThreadPoolExecutor(MEMBERS) as pool, timed(samples, "renewal", cluster) as done:
        began = time.monotonic()
        cluster.put_files(new.files())
        done(when(lambda: all(list(pool.map(serves_it, pods))), 180))
    uptimes = [process["uptime_seconds"] for process in lab.eventually("status", cluster.database.processes)]
    samples.add("renewal: restarts", sum(uptime < time.monotonic() - began for uptime in uptimes))


def roll(samples: Samples, cluster: Ours) -> None:
    template = copy.deepcopy(cluster.recorded["spec"]["processes"]["general"]["podTemplate"])
    variable = {"name": "ROLLED", "value": "1"}
    template["spec"]["containers"][0]["env"].append(variable)
    cluster.settle()
    require("every copy", cluster.database.has_every_copy, 300, 1)

    def all_are_new() -> bool:
        pods = cluster.all("Pod")
        if not all(variable in pod["spec"]["containers"][0]["env"] for pod in pods):
            return False
        listed = {process["address"].split(":")[0] for process in cluster.database.processes()}
        return listed == {pod["status"].get("podIP") for pod in pods} and cluster.database.serves_on(MEMBERS)

    with timed(samples, "template change", cluster) as done:
        cluster.edit(general(podTemplate=template))
        done(when(all_are_new, LONGEST_CHANGE_SECONDS, 0.5))


def note_addresses(cluster: Ours, count: int, known_at: dict[str, float]) -> None:
    """When the API server first has each pod's address, before which no operator can tell that pod to start."""
    for event in watch(path_of(cluster.namespace, "Pod")):
        if event["object"]["status"].get("podIP"):
            known_at.setdefault(event["object"]["metadata"]["name"], time.monotonic())
        if len(known_at) == count:
            return


def grow(samples: Samples, cluster: Ours, row: str = "two more") -> None:
    await_quiet()
    members, known_at = len(cluster.all("Pod")), dict[str, float]()
    threading.Thread(target=note_addresses, args=[cluster, members + 2, known_at], daemon=True).start()
    require("the watch", lambda: len(known_at) == members, 60)
    with timed(samples, row, cluster) as done:
        began = time.monotonic()
        cluster.add_two()
        done(when(lambda: cluster.database.workers() == members + 2, 600))
    require("the addresses", lambda: len(known_at) == members + 2, 60)
    samples.add(f"{row}: addresses known", max(known_at.values()) - began)


def shrink(samples: Samples, cluster: Ours) -> None:
    """Once the two have joined, the database gives them data."""
    cluster.settle(MEMBERS + 2)
    require("every copy", cluster.database.has_every_copy, 300, 1)
    claims = len(cluster.all("PersistentVolumeClaim")) - 2
    are_gone = lambda: (len(cluster.all("Pod")), len(cluster.all("PersistentVolumeClaim"))) == (MEMBERS, claims)
    with timed(samples, "two fewer", cluster) as done:
        cluster.edit({"processCounts": {"storage": 3}})
        done(when(lambda: are_gone() and cluster.database.serves_on(MEMBERS), LONGEST_CHANGE_SECONDS, 0.25))


def fail_and_mend(samples: Samples, kind: type[Ours], runs: int) -> None:
    """All fail side by side, and are mended one at a time."""
    files, began = pki.Identity("db", CA).files(), time.monotonic()
    clusters = [kind({**files, "tls.key": CLIENT_FILES["tls.key"]}) for _ in range(runs)]
    for cluster in clusters:
        applied = time.monotonic()
        cluster.apply()
        named = when(lambda: "tls.key" in json.dumps(cluster.stored().get("status")), FAILING_SECONDS, 0.05)
        samples.add("wrong key named", named and named - applied)
    time.sleep(max(0, began + FAILING_SECONDS - time.monotonic()))
    for cluster in clusters:
        await_quiet()
        mended = time.monotonic()
        cluster.put_files(files)
        first = cluster.first_commit(240)
        samples.add("mended", first and first - mended)
        cluster.remove()
