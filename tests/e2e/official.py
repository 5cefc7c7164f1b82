"""The official operator, and its clusters: made by it, or rebuilt from the objects that it once made."""

import json
from contextlib import contextmanager

import applications
import lab
import operator_pod
from clusters import Cluster
from lab import eventually, kubectl

NAMESPACE = "official"
ACCOUNT = "fdb-kubernetes"
RBAC = "rbac.authorization.k8s.io"
LOCK = r"\xff\x02/org.foundationdb.kubernetes-operator/global"
# Its fixed waits, shortened.
FLAGS = ["--max-concurrent-reconciles=2", *(f"--minimum-{what}" for what in [
    "recovery-time-for-exclusion=5", "recovery-time-for-inclusion=5", "uptime-for-configuration-changes=5s",
    "uptime-for-coordinator-change-with-undesired-process=5s"])]


class Inherited(Cluster):
    """It has the official labels under either operator."""

    def pods(self):
        pods = lab.get(self.namespace, "pods", None, "-l", f"foundationdb.org/fdb-cluster-name={self.name}")
        return {pod["metadata"]["name"].removeprefix(f"{self.name}-"): pod for pod in pods}

    def stored(self):
        return lab.get(self.namespace, "fdb", self.name)

    def agents(self):
        return [member for member, pod in self.pods().items() if "initContainers" in pod["spec"]]

    def reconciled(self, seconds=900):
        """By the official operator, with every pod of its making."""
        def is_done():
            stored = self.stored()
            status = stored.get("status", {})
            return (status.get("generations") == {"reconciled": stored["metadata"]["generation"]} and not self.agents()
                    and len(self.ready_pods()) == status["reconciledProcessGroups"] == status["desiredProcessGroups"])

        eventually("the official operator to finish", is_done, seconds, lambda: json.dumps(self.stored().get("status")) + logs())
        return self

    def writer(self, files):
        lab.put_secret(self.namespace, "own", {**files, "cluster-file": self.stored()["status"]["connectionString"]})
        return applications.writer(self, "own", timeout=60, pause=2)


def logs(lines=15):
    return kubectl("-n", NAMESPACE, "logs", "deployment/official", f"--tail={lines}", check=False).stdout


def binding(kind, role_kind, role, account, namespace):
    return lab.manifest(f"{RBAC}/v1", kind, account, roleRef={"apiGroup": RBAC, "kind": role_kind, "name": role},
                        subjects=[{"kind": "ServiceAccount", "name": account, "namespace": namespace}])


def add_account(namespace):
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch", "patch", "update"]}]
    lab.apply(namespace, lab.manifest("v1", "ServiceAccount", ACCOUNT), lab.manifest(f"{RBAC}/v1", "Role", ACCOUNT, rules=rules),
              binding("RoleBinding", "Role", ACCOUNT, ACCOUNT, namespace))


def use_our_crd():
    kubectl("apply", "-k", lab.ROOT / "crds")


def start(dist):
    kubectl("replace", *(f"--filename={dist}/crd-{kind}.yaml" for kind in ["clusters", "backups", "restores"]))
    scale(1)


def scale(replicas):
    kubectl("-n", NAMESPACE, "scale", "deployment/official", f"--replicas={replicas}")
    eventually(f"{replicas} official operators", lambda: len(lab.get(NAMESPACE, "pods")) == replicas)


@contextmanager
def installed(dist, files, flags=FLAGS):
    """In place of ours, which is put back afterwards."""
    lab.load_image("load_official_operator_image")
    names = {"CERTIFICATE": "tls.crt", "KEY": "tls.key", "CA": "ca.crt"}
    container = {
        "name": "manager", "image": "foundationdb/fdb-kubernetes-operator:v2.33.0", "args": flags,
        "env": [{"name": f"FDB_TLS_{kind}_FILE", "value": f"/tls/{name}"} for kind, name in names.items()]
        + [{"name": "FDB_BLOB_CREDENTIALS", "value": "/tls/credentials"}],
        "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
    }
    pod = {"metadata": {"labels": {"app": "official"}},
           "spec": {"serviceAccountName": "official", "containers": [container], "volumes": [{"name": "tls", "secret": {"secretName": "tls"}}]}}
    operator_pod.scale(0)
    kubectl("create", "namespace", NAMESPACE)
    try:
        lab.put_secret(NAMESPACE, "tls", files)
        lab.apply(NAMESPACE, lab.manifest("v1", "ServiceAccount", "official"),
                  binding("ClusterRoleBinding", "ClusterRole", "cluster-admin", "official", NAMESPACE),
                  lab.manifest("apps/v1", "Deployment", "official", spec={"replicas": 0, "selector": {"matchLabels": {"app": "official"}}, "template": pod}))
        start(dist)
        yield
    finally:
        kubectl("delete", "namespace", NAMESPACE)
        use_our_crd()
        operator_pod.scale(1)


def render(argument, is_split):
    """As the monitor would, for the shell. The split image has no folder or ID for a pod's one process."""
    match argument.get("type", "Literal"):
        case "Concatenate":
            text = "".join(render(part, is_split) for part in argument["values"])
            flat = {"--datadir": "--datadir=/var/fdb/data", "--locality_process_id": "--locality_image=split"}
            return flat.get(text.split("=")[0], text) if is_split else text
        case "Environment":
            return f"${{{argument['source']}}}"
        case "ProcessNumber":
            return str(argument.get("multiplier", 1) + argument.get("offset", 0))
    return argument["value"]


def run_server_directly(pod, is_split):
    annotations, spec = pod["metadata"]["annotations"], pod["spec"]
    arguments = json.loads(annotations["foundationdb.org/launcher-current-configuration"])["arguments"]
    server = " ".join(f'"{render(argument, is_split)}"' for argument in arguments)
    main = {**spec["containers"][0], "command": ["sh", "-c", f"trap exit TERM; while :; do fdbserver {server} & wait; done"], "args": None}
    main["resources"]["limits"] = {"memory": "1Gi"}
    spec.update(containers=[main], nodeName=None)
    if is_split:
        del annotations["foundationdb.org/image-type"]


def recorded_objects(namespace, recording):
    """The cluster first."""
    text = (lab.ROOT / f"tests/recordings/official/{recording}.json").read_text()
    return [item for item in json.loads(text.replace(".default.svc", f".{namespace}.svc")) if item["kind"] != "Lease"]


def make_creatable(item, owner):
    metadata = item["metadata"]
    item["metadata"] = {
        "name": metadata["name"], "labels": metadata["labels"], "ownerReferences": owner and [{**metadata["ownerReferences"][0], **owner}],
        "annotations": {key: value for key, value in metadata.get("annotations", {}).items() if key.startswith("foundationdb.org/")}}
    item.pop("status", None)
    item.get("spec", {}).pop("volumeName", None)


def rebuild(namespace, recording, change=None, is_split=False):
    """The recorded objects, with a new database in them. No operator may be running."""
    recorded, *objects = recorded_objects(namespace, recording)
    name = recorded["metadata"]["name"]
    add_account(namespace)
    spec = lab.merged(recorded["spec"], change or {})
    spec["processes"]["general"]["podTemplate"]["spec"]["containers"][0]["resources"]["limits"] = {"memory": "1Gi"}
    lab.apply(namespace, lab.manifest(recorded["apiVersion"], recorded["kind"], name, spec=spec))
    lab.patch(namespace, "fdb", name, {"status": recorded["status"]}, "--subresource=status")
    cluster = Inherited(namespace, name)
    owner = {"uid": cluster.stored()["metadata"]["uid"]}
    for item in objects:
        make_creatable(item, owner)
        if item["kind"] == "Pod":
            run_server_directly(item, is_split)
    kubectl("-n", namespace, "create", "-f", "-", stdin="".join(json.dumps(item) for item in reversed(objects)))
    eventually("its pods", lambda: len(cluster.ready_pods()) == 8)
    create = lambda: cluster.exec(cluster.ready_pods()[0], "fdbcli", "--timeout", "30", "--exec", "configure new double ssd-2 logs=3 proxies=3 resolvers=1", check=False)
    eventually("its database", lambda: (said := create()).returncode == 0 or "already exists" in said.stdout + said.stderr)
    eventually("every process", lambda: len(cluster.zones()) == 8)
    return cluster
