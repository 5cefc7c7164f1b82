"""Pods that use a database as applications do."""

import copy
import threading
import time
from contextlib import contextmanager

import api
import clusters
import lab
from lab import eventually, kubectl

# A fresh fdbcli for every write: a connection that stays open would hide a broken certificate.
WRITER = r"""
trap exit TERM
cp /var/run/fdb/cluster-file "$FDB_CLUSTER_FILE"
export FDB_TLS_CERTIFICATE_FILE=/var/lib/fdb/tls.crt FDB_TLS_KEY_FILE=/var/lib/fdb/tls.key FDB_TLS_CA_FILE=/var/lib/fdb/ca.crt
touch $FDB_TLS_CERTIFICATE_FILE $FDB_TLS_KEY_FILE $FDB_TLS_CA_FILE
n=0
until [ -e /var/lib/fdb/stop ]; do
  files=$(readlink -f /var/run/fdb/..data)
  if [ -e "$files/tls.key" ]; then cp "$files"/*.crt "$files/tls.key" /var/lib/fdb/ || continue; fi
  n=$((n + 1))
  if fdbcli --no-status --timeout TIMEOUT --exec "writemode on; set PREFIX-$n $n" >/var/lib/fdb/said 2>&1
  then echo "ok $n $(date +%s)"; else echo "failed $n $(date +%s) $(tr '\n' ' ' </var/lib/fdb/said)"; fi
  sleep PAUSE
done
echo stopped; sleep 9999 & wait
"""


def start_pod(namespace, name, secret, script, versions=(lab.VERSION,), **more):
    """The sample application's pod, with another script. It has the fdbcli of the first version, and the libraries of all."""
    spec = copy.deepcopy(clusters.sample("application")[0]["spec"]["template"]["spec"])
    spec["containers"][0]["command"] = ["sh", "-c", script]
    spec["volumes"][0]["secret"]["secretName"] = secret
    main = spec["containers"][0]
    main["image"] = lab.FDB_IMAGE.replace(lab.VERSION, versions[0])
    # With no request, a busy machine gives it a twenty-fifth of what each database pod gets, and fdbcli times out.
    main["resources"] = {"requests": {"cpu": "50m"}}
    for index, version in enumerate(versions[1:]):
        command = ["sh", "-c", f"mkdir -p /var/lib/fdb/lib && cp /usr/lib/libfdb_c.so /var/lib/fdb/lib/{version}.so"]
        spec.setdefault("initContainers", []).append(
            {**main, "name": f"library-{index}", "image": lab.FDB_IMAGE.replace(lab.VERSION, version), "command": command})
        main["env"] = [*main["env"], {"name": "FDB_NETWORK_OPTION_EXTERNAL_CLIENT_DIRECTORY", "value": "/var/lib/fdb/lib"}]
    lab.apply(namespace, lab.manifest("v1", "Pod", name, spec={**spec, **more, "restartPolicy": "Never", "terminationGracePeriodSeconds": 0}))


def run_sample(namespace, secret="sample-client"):
    job = copy.deepcopy(clusters.sample("application")[0])
    job["spec"]["template"]["spec"]["volumes"][0]["secret"]["secretName"] = secret
    kubectl("-n", namespace, "delete", "job", "sample-application", "--ignore-not-found", "--cascade=foreground")
    lab.apply(namespace, job)
    kubectl("-n", namespace, "wait", "--for=condition=Complete", "job/sample-application", "--timeout=120s")
    return kubectl("-n", namespace, "logs", "job/sample-application")


def try_to_read(namespace, name, files, key, unset=""):
    """What a client with these files prints when it asks for `key`."""
    lab.put_secret(namespace, name, files)
    script = f'unset {unset or "NOTHING"}; cp /var/run/fdb/cluster-file "$FDB_CLUSTER_FILE"; fdbcli --timeout 8 --exec "get {key}" 2>&1; echo ended'
    start_pod(namespace, name, name, script)
    return eventually(f"{name} to end", lambda: "ended" in (text := api.logs(namespace, name)) and text)


class Writer:
    def __init__(self, cluster, prefix="written"):
        self.cluster, self.prefix = cluster, prefix

    def lines(self, outcome):
        text = api.logs(self.cluster.namespace, "writer")
        return [line.split(" ", 3) for line in text.splitlines() if line.startswith(outcome)]

    def commits(self):
        return self.lines("ok")

    def failures(self):
        return self.lines("failed")

    def longest_gap(self):
        times = [int(line[2]) for line in self.commits()]
        return max(later - earlier for earlier, later in zip(times, times[1:]))

    def goes_on(self, more=3):
        count = len(self.commits())
        eventually("more commits", lambda: len(self.commits()) >= count + more, 60 + 2 * more, lambda: str(self.failures()[-3:]))

    def lost_writes(self, may_lose=lambda at: False):
        stored = self.cluster.fdbcli(f"getrange {self.prefix}- {self.prefix}. 100000")
        return [line[1] for line in self.commits() if f"`{self.prefix}-{line[1]}' is `{line[1]}'" not in stored and not may_lose(int(line[2]))]


@contextmanager
def writer(cluster, secret=None, timeout=20, pause=0.5, versions=(lab.VERSION,), prefix="written", may_lose=lambda at: False):
    """Writes throughout, and checks at the end that every acknowledged write is there, unless `may_lose` holds for its time."""
    namespace, done = cluster.namespace, threading.Event()

    def keep_mount_fresh():
        while not done.wait(2):
            api.try_to_annotate(namespace, "writer", {"test/refresh": str(time.time())})

    writing = Writer(cluster, prefix)
    script = WRITER.replace("TIMEOUT", str(timeout)).replace("PAUSE", str(pause)).replace("PREFIX", prefix)
    start_pod(namespace, "writer", secret or f"{cluster.name}-client", script, versions)
    threading.Thread(target=keep_mount_fresh, daemon=True).start()
    try:
        writing.goes_on()
        yield writing
        writing.goes_on()
        kubectl("-n", namespace, "exec", "writer", "--", "touch", "/var/lib/fdb/stop")
        eventually("the writer to stop", lambda: writing.lines("stopped"))
    finally:
        done.set()
    assert writing.lost_writes(may_lose) == []
