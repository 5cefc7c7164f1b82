"""Clocks, memory, and calls to the API server that cost less than kubectl."""

import http.client
import json
import re
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, Callable, Iterator

import api

Json = dict[str, Any]
CLUSTERS = "/apis/apps.foundationdb.org/v1beta2/foundationdbclusters"
connections = threading.local()


class Samples:
    """Each row's runs. None stands for one that was given up."""

    def __init__(self) -> None:
        self.rows: dict[str, list[float | None]] = defaultdict(list)

    def add(self, row: str, value: float | None) -> None:
        self.rows[row].append(None if value is None else round(value, 3))
        print(f"{time.strftime('%T')} {row}: {self.rows[row][-1]}", file=sys.stderr, flush=True)


def connect() -> http.client.HTTPSConnection:
    return http.client.HTTPSConnection("10.200.0.1", 6443, context=api.credentials(), timeout=3600)


def call(method: str, path: str, body: Json | None = None) -> Json:
    """Empty if there is no such object."""
    # The server closes a connection that has long been idle.
    if time.monotonic() - getattr(connections, "used", -60) > 30:
        connections.own = connect()
    kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
    connections.own.request(method, path, body and json.dumps(body), {"Content-Type": kind})
    response = connections.own.getresponse()
    answer, connections.used = json.loads(response.read()), time.monotonic()
    if response.status >= 400 and (response.status, method) not in [(404, "GET"), (404, "DELETE")]:
        raise OSError(f"{method} {path}: {answer['message']}")
    return answer if response.status < 400 else {}


def path_of(namespace: str, kind: str, name: str = "") -> str:
    group = "/apis/apps.foundationdb.org/v1beta2" if kind == "FoundationDBCluster" else "/api/v1"
    return f"{group}/namespaces/{namespace}/{kind.lower()}s/{name}".rstrip("/")


def create(namespace: str, item: Json) -> Json:
    return call("POST", path_of(namespace, item["kind"]), item)


def watch(path: str) -> Iterator[Json]:
    """It begins again with every object whenever the server ends it. With etcd 3.4, only a watch from the cache can start."""
    while True:
        connection = connect()
        connection.request("GET", f"{path}?watch=true&resourceVersion=0")
        response = connection.getresponse()
        # The server answers 429 until a new CRD's cache is filled.
        if response.status == 429:
            time.sleep(0.1)
            continue
        yield from (event for event in map(json.loads, response) if event["type"] != "ERROR")


def when(test: Callable[[], Any], seconds: float, pause: float = 0.1) -> float | None:
    """The moment at which it first holds."""
    deadline = time.monotonic() + seconds
    while not test():
        if time.monotonic() > deadline:
            return None
        time.sleep(pause)
    return time.monotonic()


def require(what: str, test: Callable[[], Any], seconds: float, pause: float = 0.1) -> float:
    moment = when(test, seconds, pause)
    if moment is None:
        raise TimeoutError(f"gave up after {seconds} s waiting for {what}")
    return moment


def is_settled(cluster: Json) -> bool:
    """By our operator's status."""
    status = cluster.get("status", {})
    reasons = {condition["type"]: condition["reason"] for condition in status.get("conditions", [])}
    return (status.get("observedGeneration") == cluster["metadata"]["generation"]
            and (reasons.get("Ready"), reasons.get("Progressing")) == ("Ready", "Settled"))


def read_process(pid: int, file: str) -> str:
    """Empty once it has ended."""
    try:
        return Path(f"/proc/{pid}/{file}").read_text()
    except OSError:
        return ""


def family(pid: int) -> list[int]:
    """The process and all below it."""
    lists = [read_process(pid, f"task/{task.name}/children") for task in Path(f"/proc/{pid}/task").glob("*")]
    return [pid, *(below for child in " ".join(lists).split() for below in family(int(child)))]


def mebibytes(pids: list[int], field: str) -> float:
    """Of a field of /proc/PID/status, such as RssAnon, VmRSS or VmHWM."""
    return sum(int(found) for pid in pids for found in re.findall(rf"^{field}:\s*(\d+)", read_process(pid, "status"), re.MULTILINE)) / 1024


def cpu_seconds(pid: int) -> float:
    return sum(map(int, read_process(pid, "stat").rsplit(")", 1)[1].split()[11:13])) / 100


def await_quiet() -> None:
    """A cluster's pods are torn down for some seconds after they have gone, which would count against the next."""
    def is_mostly_idle() -> bool:
        ticks = lambda: list(map(int, Path("/proc/stat").read_text().split()[1:9]))
        before = ticks()
        time.sleep(1)
        spent = [now - then for now, then in zip(ticks(), before)]
        return spent[3] > 0.75 * sum(spent)

    when(is_mostly_idle, 30, 0)


class Peak:
    """The highest reading, of five a second."""

    def __init__(self, read: Callable[[], float]) -> None:
        self.value, self.done = 0.0, threading.Event()
        threading.Thread(target=self.follow, args=[read], daemon=True).start()

    def follow(self, read: Callable[[], float]) -> None:
        while not self.done.wait(0.2):
            self.value = max(self.value, read())

    def end(self) -> float:
        self.done.set()
        return self.value
