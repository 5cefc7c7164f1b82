"""Bad TLS files, the cluster's and the operator's own: each has its reason, and starts nothing."""

import time

import pytest

import applications
import lab
import operator_pod
import pki
from clusters import TINY, Cluster
from lab import eventually, kubectl

pytestmark = pytest.mark.core
CA = pki.authority()
GOOD = pki.Identity("db", CA).files()
MOUNT = "/var/run/fdb-operator-tls"
VARIABLES = {"tls.crt": "FDB_TLS_CERTIFICATE_FILE", "tls.key": "FDB_TLS_KEY_FILE", "ca.crt": "FDB_TLS_CA_FILE"}
FAULTS = [
    ("SecretMissing", "tls.crt", None),
    ("FileMissing", "tls.key", lab.merged(GOOD, {"tls.key": None})),
    ("InvalidPem", "tls.crt", {**GOOD, "tls.crt": GOOD["tls.crt"][:300]}),
    ("KeyMismatch", "tls.key", {**GOOD, "tls.key": pki.Identity("other", CA).key_pem()}),
    ("CertificateExpired", "tls.crt", pki.Identity("db", CA, starts=-7200, lasts=-3600).files()),
    ("UntrustedCertificate", "ca.crt", {**GOOD, "ca.crt": pki.authority("unrelated").pem}),
]


def expect(cluster, step, reason, file, **fields):
    began = time.monotonic()
    problem = cluster.problem(reason, 40, step=step, **({"file": file} if file else {}), **fields)
    for kind in ["Ready", "TLSReady"]:
        found = cluster.condition(kind)
        assert (found["status"], found["reason"]) == ("False", reason)
        assert found["message"].startswith(f"step {step}: ")
    assert cluster.pods() == {}
    return problem, time.monotonic() - began


def test_each_fault_in_a_clusters_secret(cluster, record_property):
    cluster.create(TINY, overlay="own-secret")
    slowest = 0
    for reason, file, files in FAULTS:
        if files:
            lab.put_secret(cluster.namespace, "sample-tls", files)
        problem, seconds = expect(cluster, "LoadClusterTls", reason, file, object="Secret/sample-tls")
        slowest = max(slowest, seconds)
        assert f"Secret {cluster.namespace}/sample-tls, file {file}: " in problem["message"]
        notes = lambda: [event["message"] for event in lab.get(cluster.namespace, "events") if event["reason"] == reason]
        assert eventually("an Event", notes) == [f"{problem['message']} {problem['help']}"]
        assert f'step="LoadClusterTls",reason="{reason}",severity="error"}} 1' in operator_pod.metrics()
    record_property("slowest report, seconds", round(slowest, 1))

    # By now the retries are 30 s apart. The mend comes just after one, and work must resume before the next.
    time.sleep(35)
    passes = lambda: [line for line in operator_pod.metrics().splitlines() if "passes_total{" in line and cluster.namespace in line]
    before = passes()
    eventually("a retry", lambda: passes() != before, 45)
    assert operator_pod.logs().count(f"Secret {cluster.namespace}/sample-tls, file ca.crt") == 1
    lab.put_secret(cluster.namespace, "sample-tls", GOOD)
    began = time.monotonic()
    eventually("work to resume before the next retry", cluster.pods, 20)
    record_property("seconds from the mend to pods", round(time.monotonic() - began, 1))

    assert cluster.ready().condition("TLSReady")["reason"] == "MutualTLS"
    published = cluster.secret("client")
    assert sorted(published) == ["ca.crt", "cluster-file"]
    lab.put_secret(cluster.namespace, "own", {**pki.Identity("application", CA).files(), **published})
    assert "is `world'" in applications.run_sample(cluster.namespace, "own")


def test_each_fault_in_the_operators_own_files(cluster, record_property):
    with operator_pod.own_files():
        kubectl("-n", operator_pod.NAMESPACE, "delete", "secret", operator_pod.SECRET)
        # A running operator would go on with its last good files.
        with operator_pod.stopped():
            cluster.create(TINY)
        slowest = 0
        for reason, file, files in FAULTS:
            if files:
                lab.put_secret(operator_pod.NAMESPACE, operator_pod.SECRET, files)
            problem, seconds = expect(cluster, "LoadOperatorTls", reason, f"{MOUNT}/{file}", variable=VARIABLES[file])
            slowest = max(slowest, seconds)
            assert "config/overlays/tls-secret" in problem["help"]
        record_property("slowest report, seconds", round(slowest, 1))
        assert operator_pod.restarts() == 0
    assert cluster.ready().status()["tls"]["podClient"] == "Mounted"


def test_one_of_the_operators_variables_is_unset_or_empty(namespace):
    def unset_key(container):
        container["env"] = [variable for variable in container["env"] if variable["name"] != "FDB_TLS_KEY_FILE"]

    def empty_ca(container):
        next(variable for variable in container["env"] if variable["name"] == "FDB_TLS_CA_FILE")["value"] = ""

    with operator_pod.deployed(edit=unset_key):
        cluster = Cluster(namespace).create(TINY)
        expect(cluster, "LoadOperatorTls", "VariableUnset", None, variable="FDB_TLS_KEY_FILE")
        operator_pod.deploy("config/overlays/tls-secret", empty_ca)
        expect(cluster, "LoadOperatorTls", "VariableEmpty", None, variable="FDB_TLS_CA_FILE")
        assert "config/overlays/tls-secret" in cluster.condition("Ready")["message"]
        kubectl("-n", namespace, "delete", "fdb", "sample")
