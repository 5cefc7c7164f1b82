"""Reversing each way to install, and removing the rest on purpose."""

import re
import subprocess

import pytest
import yaml

import applications
import lab
import operator_pod
import released
from clusters import TINY, Cluster
from lab import eventually, kubectl
from test_installing import CHART, IMAGE, helm

pytestmark = pytest.mark.real_fdb
CRDS = [f"crd/foundationdb{kind}.apps.foundationdb.org" for kind in ["clusters", "backups", "restores"]]
GUARD = ["validatingadmissionpolicy/fdb-operator-guard", "validatingadmissionpolicybinding/fdb-operator-guard"]
HOME = f"namespace/{operator_pod.NAMESPACE}"


def is_guarded():
    return "fdb-operator-guard" in kubectl("delete", CRDS[0], "--dry-run=server", check=False).stderr


def none_is_being_deleted():
    return kubectl("get", *CRDS, HOME, "-o", "jsonpath={.items[*].metadata.deletionTimestamp}") == ""


def follow_the_manual(block):
    section = (lab.ROOT / "docs/install.md").read_text().split("\n## Uninstalling\n")[1]
    subprocess.run(["bash", "-ec", re.findall("```sh\n(.*?)```", section, re.DOTALL)[block]], cwd=lab.ROOT, check=True, timeout=300)


def remove_guard():
    follow_the_manual(0)
    eventually("the guard to go", lambda: not is_guarded())


@pytest.fixture
def installed_again():
    files = lab.read_secret(operator_pod.NAMESPACE, operator_pod.SECRET)
    yield
    if is_guarded():
        remove_guard()
    kubectl("apply", "-f", lab.ROOT / "config/base/namespace.yaml")
    lab.put_secret(operator_pod.NAMESPACE, operator_pod.SECRET, files)
    operator_pod.deploy("config/overlays/tls-secret")


def test_no_way_to_install_harms_a_database_when_it_is_reversed(installed_again):
    # In the operator's own namespace, where both the CRDs and the Namespace would take it with them.
    cluster = Cluster(operator_pod.NAMESPACE).create(TINY, {"deletionPolicy": "Delete"}).ready().fill()
    with applications.writer(cluster, pause=1) as writer:
        before = cluster.incarnations(), cluster.claim_ids()
        folders = [lab.ROOT / "config/base", lab.ROOT / "crds", *sorted((lab.ROOT / "config/overlays").iterdir())]
        ways = [kubectl("kustomize", folder) for folder in folders]
        ways.append(operator_pod.command("manifest", "--image", "fdb-operator:dev")[1])
        ways.append(helm("template", CHART, "-n", operator_pod.NAMESPACE, "--include-crds", *IMAGE))
        # Each but the first meets a guard that has itself been deleted.
        for objects in ways:
            said = kubectl("delete", "--timeout=30s", "-f", "-", stdin=objects, check=False).stderr
            assert none_is_being_deleted() and "fdb-operator-guard" in said, said
        eventually("the operator to go", lambda: not operator_pod.pods())
        writer.goes_on()
        operator_pod.deploy("config/overlays/tls-secret")
        cluster.edit({"minimumUptimeSecondsForBounce": 600})
        assert (cluster.ready().incarnations(), cluster.claim_ids()) == before
    assert writer.failures() == [] and cluster.is_filled()

    cluster.delete()
    remove_guard()
    follow_the_manual(1)
    assert kubectl("get", *CRDS, *GUARD, HOME, "--ignore-not-found") == ""


def test_pruning_upgrades_the_last_release_and_takes_nothing_that_a_database_needs(installed_again):
    kinds = ["apiextensions.k8s.io/v1/CustomResourceDefinition", "core/v1/Namespace"]
    kinds += [f"admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy{suffix}" for suffix in ["", "Binding"]]

    def apply_and_prune(objects):
        for item in objects:
            item["metadata"].setdefault("labels", {})["test/set"] = "operator"
        flags = ["--prune", "-l", "test/set=operator", *(f"--prune-allowlist={kind}" for kind in kinds)]
        return kubectl("apply", *flags, "-f", "-", stdin=yaml.dump_all(objects, Dumper=yaml.CSafeDumper), check=False)

    with released.installed():
        remove_guard()
        assert apply_and_prune(lab.documents(released.manifest())).returncode == 0
        upgraded = apply_and_prune(lab.kustomize("config/base"))
        assert upgraded.returncode == 0 and "pruned" not in upgraded.stdout, upgraded
        eventually("the guard", is_guarded, 30)
        rest = [item for item in lab.kustomize("config/base") if item["kind"] == "ServiceAccount"]
        assert "fdb-operator-guard" in apply_and_prune(rest).stderr
        assert none_is_being_deleted() and is_guarded()
