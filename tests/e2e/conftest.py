import os
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

import lab
import operator_pod
from clusters import Cluster
from minio_store import LockedMinio
from store import Store


def pytest_report_header():
    return f"End to end on {lab.WHICH_FDB}."


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.stats.get("passed", []):
        for name, value in report.user_properties:
            terminalreporter.line(f"seen in {report.head_line}: {name}: {value}")
    terminalreporter.line(f"End to end on {lab.WHICH_FDB}.")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [not item.get_closest_marker(name) for name in ["xdist_group", "long", "real_fdb"]])


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_fdb") and not lab.IS_REAL:
        pytest.skip("needs real FoundationDB, and FDB_DIST has none")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed:
        logs = lab.kubectl("-n", operator_pod.NAMESPACE, "logs", "deployment/fdb-operator", "--tail=40", check=False)
        report.sections.append(("the operator's log", logs.stdout))
        for namespace in [value for name, value in (item.funcargs or {}).items() if name.endswith("namespace")]:
            logs = lab.kubectl("-n", namespace, "logs", "--selector=!none", "--prefix", "--tail=12", "--ignore-errors", check=False)
            report.sections.append((f"the pods' logs in {namespace}", logs.stdout))


def pytest_runtest_logreport(report):
    """A full run is long, and pytest explains its failures only at the end."""
    if report.failed and "PYTEST_XDIST_WORKER" not in os.environ:
        with (lab.LAB_DIR / "logs/failures.log").open("a") as log:
            print(report.nodeid, report.longreprtext, *(text for _, text in report.sections), sep="\n", file=log)


def let_volumes_go(namespace):
    """The operator retains them, and a full run would leave tens of gigabytes."""
    volumes = [one["metadata"]["name"] for one in lab.get("default", "pv") if one["spec"].get("claimRef", {}).get("namespace") == namespace]
    if volumes:
        lab.kubectl("patch", "pv", *volumes, "-p", '{"spec": {"persistentVolumeReclaimPolicy": "Delete"}}', check=False)


@contextmanager
def new_namespace(level="restricted"):
    name = f"test-{uuid.uuid4().hex[:8]}"
    lab.kubectl("create", "namespace", name)
    lab.kubectl("label", "namespace", name, f"pod-security.kubernetes.io/enforce={level}", "lab.test/mutate=true")
    try:
        yield name
    finally:
        for cluster in lab.get(name, "fdb"):
            allowance = f"foundationdb.org/allow-outage={cluster['metadata']['uid']}"
            lab.kubectl("-n", name, "annotate", "--overwrite", "fdb", cluster["metadata"]["name"], allowance, check=False)
        lab.kubectl("-n", name, "delete", "fdb,jobs", "--all")
        for job in lab.kubectl("-n", name, "get", "fdbbackup,fdbrestore", "-o", "name").split():
            lab.kubectl("-n", name, "patch", job, "--type=merge", "-p", '{"metadata": {"finalizers": null}}', check=False)
            lab.kubectl("-n", name, "delete", job, "--wait=false", check=False)
        lab.kubectl("-n", name, "delete", "pods", "--all", "--grace-period=1", "--wait=false")
        let_volumes_go(name)
        lab.kubectl("delete", "namespace", name, "--wait=false")


@pytest.fixture
def namespace():
    """It enforces the `restricted` level, so every scenario shows that the pods meet it."""
    with new_namespace() as name:
        yield name


@pytest.fixture
def other_namespace():
    with new_namespace() as name:
        yield name


@pytest.fixture
def permissive_namespace():
    with new_namespace("baseline") as name:
        yield name


@pytest.fixture
def privileged_namespace():
    with new_namespace("privileged") as name:
        yield name


@pytest.fixture
def cluster(namespace):
    return Cluster(namespace)


@pytest.fixture(autouse=True)
def fresh_operator():
    """Replaces an operator's pod that a scenario has killed, so that the next one counts restarts from zero."""
    yield
    if any(status["restartCount"] for pod in operator_pod.pods() for status in pod["status"].get("containerStatuses", [])):
        lab.kubectl("-n", operator_pod.NAMESPACE, "delete", "pods", "--all")
        operator_pod.settle()


@pytest.fixture
def operator_stays_up():
    """Fails a scenario during which the operator starts again."""
    life = lambda: (operator_pod.pod()["metadata"]["uid"], operator_pod.restarts())
    before = life()
    yield
    assert life() == before, "the operator was started again"


@pytest.fixture(scope="module")
def running():
    """The base sample, shared by a module's scenarios, with one key in it."""
    with new_namespace() as name:
        cluster = Cluster(name).create()
        lab.kubectl("-n", name, "wait", "--for=condition=Ready", "fdb/sample", "--timeout=240s")
        cluster.put("known", "value")
        yield cluster


@pytest.fixture
def two_series(record_property):
    """The older version and the newer."""
    numbers = lambda version: [int(part) for part in version.split(".")]
    others = [folder.name for folder in Path(os.environ["FDB_DIST"]).iterdir() if numbers(folder.name)[:2] != numbers(lab.VERSION)[:2]]
    if not others:
        pytest.skip("FDB_DIST has no FoundationDB of another series")
    pair = sorted([lab.VERSION, max(others, key=numbers)], key=numbers)
    record_property("versions", pair)
    return pair


@pytest.fixture
def outside_file():
    """Finds a file of another project, which is no part of this one."""

    def find(variable, name):
        path = Path(os.environ.get(variable) or "/nonexistent", name)
        if not path.exists():
            pytest.skip(f"{variable} has no {name}")
        return path

    return find


@pytest.fixture
def store(outside_file, tmp_path, request):
    """SeaweedFS, unless the scenario's parameter or the variable STORE is `minio`."""
    outside_file("FDB_DIST", f"{lab.VERSION}/bin/fdbbackup")
    if getattr(request, "param", os.environ.get("STORE")) == "minio":
        chosen = LockedMinio(outside_file("MINIO_DIST", "bin/minio"), tmp_path)
    else:
        chosen = Store(outside_file("SEAWEEDFS_DIST", "bin/weed"), tmp_path)
    with chosen as running:
        yield running
