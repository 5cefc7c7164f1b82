"""The real operator and API server, with hundreds of clusters whose pods, agents and databases are simulated."""

import json
import os
import resource
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import lab
import operator_pod
from clusters import general
from instruments import CLUSTERS, Json, Samples, call, cpu_seconds, create, is_settled, mebibytes, path_of, require, watch

SIZES = [50, 250, 500]
UNRELATED = 10_000
NAMESPACES = 10
EDITS = 200
CYCLES = 200
RELEASE = lab.PROGRAMS.parent / "release"
ADMIN = f"""#!/bin/sh
case $1 in --*version) echo {lab.VERSION}; exit ;; esac
while read -r _; do echo '"done"'; done
"""


class Clusters:
    """What the operator has said of each, from one watch."""

    def __init__(self) -> None:
        self.settled: set[str] = set()
        self.existing: set[str] = set()
        # When status first spoke of a generation, by name and generation.
        self.seen: dict[tuple[str, int], float] = {}
        threading.Thread(target=self.follow, daemon=True).start()

    def follow(self) -> None:
        for event in watch(CLUSTERS):
            cluster, exists = event["object"], event["type"] != "DELETED"
            name = cluster["metadata"]["name"]
            self.seen.setdefault((name, cluster.get("status", {}).get("observedGeneration")), time.monotonic())
            (self.existing.add if exists else self.existing.discard)(name)
            (self.settled.add if exists and is_settled(cluster) else self.settled.discard)(name)

    def settle(self, names: list[str], seconds: float = 1800) -> float:
        return require(f"{len(names)} clusters to settle", lambda: self.settled.issuperset(names), seconds)


def namespace_of(name: str) -> str:
    return f"fleet-{int(name.split('-')[-1]) % NAMESPACES}"


def cluster_path(name: str) -> str:
    return path_of(namespace_of(name), "FoundationDBCluster", name)


def add_cluster(name: str, storage: int = 3) -> None:
    spec = {
        "version": lab.VERSION, "faultDomain": {"key": "foundationdb.org/none"}, "deletionPolicy": "Delete",
        "processCounts": {"storage": storage, "log": 2, "stateless": 1},
        "databaseConfiguration": {"logs": 2, "commit_proxies": 1, "grv_proxies": 1},
        # The one simulated kubelet is slow.
        "startup": {"lateAfterSeconds": 600},
    }
    create(namespace_of(name), lab.manifest("apps.foundationdb.org/v1beta2", "FoundationDBCluster", name, spec=spec))


def plain_pod(name: str) -> Json:
    return lab.manifest("v1", "Pod", name, spec={"containers": [{"name": "operator", "image": "any"}]})


def add_unrelated(number: int) -> None:
    name = f"other-{number}"
    create(namespace_of(name), lab.manifest("v1", "Secret", name, stringData={"key": "x" * 2000}))
    create(namespace_of(name), plain_pod(name))


def prepare() -> None:
    lab.kubectl("apply", "-k", lab.ROOT / "config/base")
    for number in range(NAMESPACES):
        lab.kubectl("create", "namespace", f"fleet-{number}")
    lab.eventually("the accounts", lambda: lab.get(f"fleet-{NAMESPACES - 1}", "serviceaccount", "default"))
    # The operator reads its own pod, which never runs.
    lab.kubectl("label", "namespace", operator_pod.NAMESPACE, "pod-security.kubernetes.io/enforce-")
    create(operator_pod.NAMESPACE, plain_pod("operator"))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_unrelated, range(UNRELATED)))
    subprocess.run(["ip", "route", "replace", "local", "10.244.0.0/16", "dev", "lo"], check=True)

    config = json.loads(lab.kubectl("config", "view", "--raw", "-o", "json"))
    config["users"][0]["user"] = {"token": lab.kubectl("-n", operator_pod.NAMESPACE, "create", "token", "fdb-operator", "--duration=6h").strip()}
    config["contexts"][0]["context"]["namespace"] = operator_pod.NAMESPACE
    (lab.LAB_DIR / "operator.conf").write_text(json.dumps(config))
    clients = lab.LAB_DIR / "clients" / lab.VERSION.rsplit(".", 1)[0]
    clients.mkdir(parents=True)
    for path in [clients / "fdbcli", clients / "libfdb_c.so", lab.LAB_DIR / "fdb-admin"]:
        path.write_text(ADMIN)
        path.chmod(0o755)


def start(stack: ExitStack, *command: str | Path, **variables: str) -> subprocess.Popen:
    log = stack.enter_context(open(lab.LAB_DIR / f"logs/{Path(command[0]).name}.log", "a"))
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env={**os.environ, **variables}, text=True)
    stack.callback(process.terminate)
    return process


def start_operator(stack: ExitStack) -> subprocess.Popen:
    flags = ["--pod-name=operator", f"--client-dir={lab.LAB_DIR}/clients", f"--admin-program={lab.LAB_DIR}/fdb-admin"]
    return start(stack, RELEASE / "fdb-operator", "run", *flags, KUBECONFIG=f"{lab.LAB_DIR}/operator.conf")


def resting_memory(pid: int) -> float:
    """The least of some readings, as a pass that is under way holds its cluster's objects."""
    readings = []
    for _ in range(12):
        time.sleep(1)
        readings.append(mebibytes([pid], "VmRSS"))
    return min(readings)


def grow(samples: Samples, clusters: Clusters, pid: int) -> list[str]:
    names: list[str] = []
    for size in SIZES:
        added, began, cpu = [f"db-{number}" for number in range(len(names), size)], time.monotonic(), cpu_seconds(pid)
        for name in added:
            add_cluster(name)
        samples.add(f"seconds for each new cluster, up to {size}", (clusters.settle(added) - began) / len(added))
        samples.add(f"CPU seconds for each new cluster, up to {size}", (cpu_seconds(pid) - cpu) / len(added))
        samples.add(f"MiB with {size}", resting_memory(pid))
        names += added
    return names


def add_large(samples: Samples, clusters: Clusters, pid: int) -> None:
    began = time.monotonic()
    add_cluster("large-0", storage=997)
    samples.add("seconds for 1,000 members", clusters.settle(["large-0"]) - began)
    samples.add("KiB of that resource", len(json.dumps(call("GET", cluster_path("large-0")), separators=(",", ":"))) / 1024)
    samples.add("MiB with all", resting_memory(pid))
    writes, began, cpu = operator_pod.Writes(), time.monotonic(), cpu_seconds(pid)
    time.sleep(60)
    samples.add("cores while settled", (cpu_seconds(pid) - cpu) / (time.monotonic() - began))
    samples.add("writes while settled", len(writes.new()))


def edit_beside_hangs(samples: Samples, clusters: Clusters, names: list[str], simulator: subprocess.Popen) -> None:
    hanging, well = names[:len(names) // 10], names[len(names) // 10:][:EDITS]
    print("\n".join(hanging), file=simulator.stdin, flush=True)
    require("the hangs to be noticed", lambda: clusters.settled.isdisjoint(hanging), 300)
    edited = {}
    for name in well:
        began = time.monotonic()
        answer = call("PATCH", cluster_path(name), {"spec": general(customParameters=["knob_any=1"])})
        edited[name, answer["metadata"]["generation"]] = began
        time.sleep(0.4)
    require("the edits to be seen", lambda: clusters.seen.keys() >= edited.keys(), 300)
    clusters.settle(well)
    delays = sorted(clusters.seen[edit] - began for edit, began in edited.items())
    for name, share in [("median", 0.5), ("99th percentile", 0.99), ("slowest", 1)]:
        samples.add(f"edit, {name}", delays[round(share * len(delays)) - 1])


def cycle(samples: Samples, clusters: Clusters, pid: int) -> None:
    for done in range(10, CYCLES + 1, 10):
        names = [f"passing-{number}" for number in range(done - 10, done)]
        for name in names:
            add_cluster(name)
        clusters.settle(names)
        for name in names:
            call("DELETE", cluster_path(name))
        require("them to go", lambda: clusters.existing.isdisjoint(names), 600)
        if done in (20, CYCLES):
            samples.add(f"MiB after {done} cycles", resting_memory(pid))


def measure(samples: Samples) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    prepare()
    with ExitStack() as stack:
        simulator, clusters = start(stack, RELEASE / "examples/fleet"), Clusters()
        pid = start_operator(stack).pid
        names = grow(samples, clusters, pid)
        add_large(samples, clusters, pid)
        edit_beside_hangs(samples, clusters, names, simulator)
        cycle(samples, clusters, pid)
        samples.add("peak MiB", mebibytes([pid], "VmHWM"))
