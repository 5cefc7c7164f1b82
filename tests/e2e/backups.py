"""A FoundationDBBackup or a FoundationDBRestore, as its user sees it."""

import datetime
import functools
import json
import re

import lab
from clusters import Cluster, condition, sample
from lab import eventually, kubectl


class Job:
    until, waits, problem, condition, ready = Cluster.until, Cluster.waits, Cluster.problem, Cluster.condition, Cluster.ready

    def __init__(self, namespace, name="sample"):
        self.namespace, self.name, self.first_ready = namespace, name, None

    def create(self, *changes):
        job = next(item for item in sample(self.kind) if item["kind"] == f"FoundationDB{self.kind.title()}")
        spec = functools.reduce(lab.merged, [{"agentCount": 1}, *changes], job["spec"])
        lab.apply(self.namespace, {**job, "metadata": {"name": self.name}, "spec": spec})
        return self

    def edit(self, spec):
        lab.patch(self.namespace, f"fdb{self.kind}", self.name, {"spec": spec})
        return self

    def stored(self):
        return lab.get(self.namespace, f"fdb{self.kind}", self.name)

    def status(self):
        stored = self.stored()
        status = stored.get("status", {})
        return status if status.get("observedGeneration") == stored["metadata"]["generation"] else {}

    def describe(self):
        logs = kubectl("-n", self.namespace, "logs", f"deployment/{self.name}-{self.kind}-agents", "--tail=20", check=False)
        return json.dumps({key: value for key, value in self.status().items() if key != "conditions"}, indent=1) + logs.stdout + logs.stderr

    def state(self, wanted, seconds=240):
        self.until(f"state {wanted}", lambda status: status.get("state") == wanted, seconds)
        return self

    def pods(self):
        pods = lab.get(self.namespace, "pods", None, "-l", f"foundationdb.org/deployment-name={self.name}-{self.kind}-agents")
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def delete(self, *flags):
        kubectl("-n", self.namespace, "delete", f"fdb{self.kind}", self.name, "--wait=false", *flags)
        eventually("it to go", lambda: not self.stored(), 240, self.describe)
        eventually("its agents to go", lambda: not self.pods())


class Backup(Job):
    kind = "backup"

    def time(self, which):
        text = self.status().get(f"{which}RestorableTime")
        return datetime.datetime.fromisoformat(text).timestamp() if text else 0

    def covers(self, time, seconds=300):
        eventually("the backup to catch up", lambda: self.time("latest") > time, seconds, self.describe)
        return self.ready()

    def run(self, tag="default"):
        """What FoundationDB itself says, asked as a user would."""
        pod = eventually("a ready agent", lambda: [pod for pod in self.pods() if condition(pod["status"], "Ready").get("status") == "True"])[0]
        return json.loads(kubectl("-n", self.namespace, "exec", pod["metadata"]["name"], "--", "fdbbackup", "status", "--json", "-t", tag))


class Restore(Job):
    kind = "restore"


def store_settings(**settings):
    return {"blobStoreConfiguration": settings}


def contents(cluster):
    return dict(re.findall("^`(.*)' is `(.*)'$", cluster.fdbcli(r'getrange "" \xff 100000'), re.MULTILINE))


def check_restored(source, copy, writer, covered, absent=()):
    """The copy is the source as it was at one moment, which is not before `covered`. Returns the last key's number."""
    whole, restored = contents(source), contents(copy)
    number = lambda key: int(key.removeprefix("written-")) if key.startswith("written-") else 0
    last = max(map(number, restored))
    assert restored == {key: value for key, value in whole.items() if number(key) <= last and key not in absent}
    assert last >= max(int(line[1]) for line in writer.commits() if int(line[2]) < covered)
    return last
