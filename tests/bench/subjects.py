"""The official TLS sample, as run by this operator, by the official one, and by none."""

import base64
import copy
import json
import os
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import lab
import official
import operator_pod
import pki
from client import Database
from instruments import Json, call, create, is_settled, path_of, read_process, require, when

NAME = "test-cluster"
SECRET = "db-tls"
MEMBERS = 8
CA = pki.authority()
CLIENT_FILES = pki.Identity("client", CA).files()


class Ours:
    operator_namespace = account = deployment = "fdb-operator"

    def __init__(self, files: dict[str, str] | None = None) -> None:
        self.namespace, self.database = f"bench-{uuid.uuid4().hex[:8]}", None
        lab.kubectl("create", "namespace", self.namespace)
        official.add_account(self.namespace)
        lab.put_secret(self.namespace, SECRET, files or pki.Identity("db", CA).files())
        self.recorded, *self.objects = official.recorded_objects(self.namespace, "tls")
        self.path = path_of(self.namespace, "FoundationDBCluster", NAME)

    def apply(self) -> None:
        create(self.namespace, lab.manifest(self.recorded["apiVersion"], self.recorded["kind"], NAME, spec=self.recorded["spec"]))

    def edit(self, spec: Json) -> None:
        call("PATCH", self.path, {"spec": spec})

    def put_files(self, files: dict[str, str]) -> None:
        """In one call, as `apply` is, so that no row times the start of kubectl."""
        data = {name: base64.b64encode(text.encode()).decode() for name, text in files.items()}
        call("PATCH", path_of(self.namespace, "Secret", SECRET), {"data": data})

    def add_two(self) -> None:
        self.edit({"processCounts": {"storage": self.stored()["spec"]["processCounts"].get("storage", 3) + 2}})

    def stored(self) -> Json:
        return call("GET", self.path)

    def all(self, kind: str) -> list[Json]:
        return call("GET", path_of(self.namespace, kind))["items"]

    def connection_string(self) -> str:
        """From where an application would mount it."""
        return call("GET", path_of(self.namespace, "ConfigMap", f"{NAME}-config")).get("data", {}).get("cluster-file", "")

    def first_commit(self, seconds: float) -> float | None:
        deadline = time.monotonic() + seconds
        if when(self.connection_string, seconds) is None:
            return None
        self.database = Database(self.connection_string())
        self.configure()
        return when(lambda: self.database.commits, deadline - time.monotonic()) and self.database.commits[0]

    def configure(self) -> None:
        """An operator does it."""

    def replace(self, gone: set[str]) -> None:
        """An operator does it."""

    def has_nothing_left(self) -> bool:
        return is_settled(self.stored())

    def settle(self, members: int = MEMBERS) -> float:
        return require("it to settle", lambda: self.has_nothing_left() and self.database.serves_on(members), 900, 0.25)

    def remove(self) -> None:
        if self.database:
            self.database.close()
        call("DELETE", self.path)
        call("DELETE", f"{path_of(self.namespace, 'Pod')}?gracePeriodSeconds=1")
        call("DELETE", f"/api/v1/namespaces/{self.namespace}")
        require("its pods to go", lambda: not self.all("Pod"), 120, 0.5)

    @classmethod
    def operator_log(cls) -> list[str]:
        return lab.kubectl("-n", cls.operator_namespace, "logs", f"deployment/{cls.deployment}").splitlines()

    @classmethod
    def operator_pid(cls) -> int:
        return operator_pod.process_id()


class Official(Ours):
    operator_namespace = account = deployment = official.NAMESPACE

    def has_nothing_left(self) -> bool:
        stored = self.stored()
        return stored.get("status", {}).get("generations") == {"reconciled": stored["metadata"]["generation"]}

    @classmethod
    def operator_pid(cls) -> int:
        (pod,) = lab.get(cls.operator_namespace, "pods")
        container = pod["status"]["containerStatuses"][0]["containerID"].split("/")[-1]
        pids = (int(folder.name) for folder in Path("/proc").glob("[0-9]*"))
        return next(pid for pid in pids if container in read_process(pid, "cgroup") and read_process(pid, "comm") == "manager\n")


class Floor(Ours):
    """The official operator's pods, in which a shell starts fdbserver on a cluster file that is known beforehand."""

    def __init__(self) -> None:
        super().__init__()
        for item in self.objects:
            official.make_creatable(item, owner=None)
            if item["kind"] == "Pod":
                second = copy.deepcopy(item["spec"]["containers"][1])
                official.run_server_directly(item, is_split=False)
                item["spec"]["containers"].append({**second, "command": ["sh", "-c", "trap exit TERM; sleep 9999 & wait"], "args": None})

    def apply(self) -> None:
        for item in reversed(self.objects):
            create(self.namespace, item)

    def configure(self) -> None:
        fdbcli = f"{os.environ['FDB_DIST']}/{lab.VERSION}/bin/fdbcli"
        with tempfile.TemporaryDirectory() as folder:
            flags = []
            for flag, name in [("certificate", "tls.crt"), ("key", "tls.key"), ("ca", "ca.crt")]:
                Path(folder, name).write_text(CLIENT_FILES[name])
                flags += [f"--tls_{flag}_file", f"{folder}/{name}"]
            command = "configure new double ssd-2 logs=3 commit_proxies=2 grv_proxies=1 resolvers=1"
            subprocess.run([fdbcli, "-C", self.database.cluster_file, *flags, "--timeout", "90", "--exec", command], check=True, capture_output=True)

    def replace(self, gone: set[str]) -> None:
        for item in self.objects:
            if item["kind"] == "Pod" and item["metadata"]["name"] in gone:
                create(self.namespace, item)

    def has_nothing_left(self) -> bool:
        return True

    def add_two(self) -> None:
        pod = next(item for item in self.objects if item["kind"] == "Pod" and "storage" in item["metadata"]["name"])
        claim = next(item for item in self.objects if item["metadata"]["name"] == f"{pod['metadata']['name']}-data")
        member = pod["metadata"]["name"].removeprefix(f"{NAME}-")
        for index in [1, 2]:
            for item in [claim, self.as_added(pod)]:
                create(self.namespace, json.loads(json.dumps(item).replace(member, f"storage-{index}")))

    def as_added(self, pod: Json) -> Json:
        return pod


class FloorWithInit(Floor):
    """New pods have an init container that does nothing, which is the least that copying the agent can cost."""

    def as_added(self, pod: Json) -> Json:
        init = {"name": "nothing", "image": pod["spec"]["containers"][0]["image"], "command": ["sh", "-c", ":"]}
        return {**pod, "spec": {**pod["spec"], "initContainers": [init]}}
