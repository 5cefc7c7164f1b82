"""Ten clusters in the real lab, two of them running, beside 2,000 Secrets of others, while clusters come and go."""

import time

import lab
import operator_pod
from clusters import TINY, Cluster, general
from instruments import Peak, Samples, call, create, family, mebibytes, path_of, require

NAMESPACE = "crowd"
CYCLES = 20
# Longer than an idle fdb-admin is kept.
COOLING_SECONDS = 30


def measure(samples: Samples) -> None:
    lab.kubectl("create", "namespace", NAMESPACE)
    for number in range(2000):
        create(NAMESPACE, lab.manifest("v1", "Secret", f"other-{number}", stringData={"key": "x" * 2000}))
    operator_pod.scale(0)
    operator_pod.scale(1)
    pid = operator_pod.process_id()
    # What the kernel cannot take back from the container.
    peak = Peak(lambda: mebibytes(family(pid), "RssAnon"))
    nowhere = general(podTemplate={"spec": {"nodeSelector": {"no": "node"}}})
    clusters = [Cluster(NAMESPACE, f"c{number}").create(TINY, nowhere if number > 1 else {}) for number in range(10)]
    for cluster in clusters[:2]:
        cluster.ready()

    for cycle in range(2, CYCLES + 1, 2):
        passing = [Cluster(NAMESPACE, f"passing-{number}").create(TINY, {"deletionPolicy": "Delete"}) for number in (cycle - 1, cycle)]
        path, began = path_of(NAMESPACE, "FoundationDBCluster", "c0"), time.monotonic()
        generation = call("PATCH", path, {"spec": {"startup": {"lateAfterSeconds": 100 + cycle}}})["metadata"]["generation"]
        samples.add("edit seen", require("the edit", lambda: call("GET", path)["status"]["observedGeneration"] == generation, 120, 0.02) - began)
        for cluster in passing:
            cluster.ready()
        lab.kubectl("-n", NAMESPACE, "delete", "fdb", *(cluster.name for cluster in passing))
        if cycle in (4, CYCLES):
            time.sleep(COOLING_SECONDS)
            samples.add(f"anonymous MiB after {cycle} cycles", mebibytes(family(pid), "RssAnon"))
    samples.add("peak anonymous MiB", peak.end())
    lab.kubectl("-n", NAMESPACE, "delete", "fdb", "--all")
    lab.kubectl("delete", "namespace", NAMESPACE)
