"""`kubectl fdb`, as docs/plugin.md has it."""

import json
import subprocess

import pytest
import yaml

import dns_server
import lab
import operator_pod
import pki
from clusters import ON_NODES, START_ORDER, TINY, claim_template, general
from lab import eventually, kubectl
from plugin import fdb, findings, plan


@pytest.mark.core
def test_it_looks_into_a_cluster_and_names_a_wrong_key(cluster):
    assert "has no FoundationDBCluster" in fdb(cluster, "status", expect=2)
    assert plan(cluster, cluster.manifest(TINY, overlay="own-secret"), expect=1) == ({}, ["SecretMissing"])
    ca = pki.authority()
    files = pki.Identity("db", ca).files()
    lab.put_secret(cluster.namespace, "sample-tls", files)
    assert plan(cluster, cluster.manifest(TINY, overlay="own-secret"))[0] == {"Add": ["stateless-1", "storage-1"]}
    assert lab.get(cluster.namespace, "fdb") == []
    cluster.create(TINY, overlay="own-secret").ready()

    fdb(cluster, "cli", "--", "--exec", "writemode on; set known value")
    assert cluster.has("known", "value")
    assert fdb(cluster, "exec", "-c", "sample", "-m", "storage-1", "--", "sh", "-c", "hostname; cat", stdin="a; b") == "sample-storage-1\na; b"
    fdb(cluster, "exec", "--", "sh", "-c", "exit 7", expect=7)
    assert "It has sample." in fdb(cluster, "exec", "smaple", expect=2)
    assert fdb(cluster, "get connection-string").strip() == cluster.status()["connectionString"]
    assert fdb(cluster, "get configuration", "sample").startswith("single ssd-2 logs=1")
    assert "operator fdb-operator/fdb-operator: " in fdb(cluster, "version")
    assert "cannot list" in fdb(cluster, "status", "--as", "nobody", expect=2)
    assert "nowhere" in fdb(cluster, "status", "--context", "nowhere", expect=2)
    tls = yaml.safe_load(fdb(cluster, "tls", "-o", "yaml"))
    serial = cluster.serves()
    assert (tls["chain"][0]["serial"], tls["served"]) == (serial, {serial: ["stateless-1", "storage-1"]})
    assert "CN=test CA" in tls["roots"][0]["subject"] and "PRIVATE" not in fdb(cluster, "tls")
    assert "found and reached over TLS from sample-" in fdb(cluster, "doctor")

    lab.put_secret(cluster.namespace, "sample-tls", {**files, "tls.key": pki.Identity("other", ca).files()["tls.key"]})
    cluster.problem("KeyMismatch")
    for verb, expect in [("doctor", 1), ("analyze", 1), ("status", 0), ("tls", 0)]:
        assert f"Secret {cluster.namespace}/sample-tls, file tls.key: this key does not belong" in fdb(cluster, verb, expect=expect)
    assert fdb(cluster, "status").index("KeyMismatch") < fdb(cluster, "status").index("MEMBER")
    mended = lab.manifest("v1", "Secret", "sample-tls", stringData=files)
    kubectl("-n", cluster.namespace, "delete", "secret", "sample-tls")
    assert plan(cluster, mended, cluster.manifest(TINY, overlay="own-secret")) == ({}, [])


@pytest.mark.real_fdb
def test_what_it_plans_and_what_it_changes(cluster, tmp_path):
    cluster.create(ON_NODES).whole().fill()
    everyone, before, generation = sorted(START_ORDER), cluster.incarnations(), cluster.status()["observedGeneration"]
    with_edit = lambda *changes, **options: plan(cluster, cluster.manifest(ON_NODES, *changes), **options)
    assert with_edit() == ({}, [])
    assert with_edit({"processes": {"log": {"customParameters": ["knob_a=1"]}}}) == ({"Restart": ["log-1", "log-2"]}, [])
    assert with_edit(general(podTemplate={"spec": {"priorityClassName": "high"}})) == ({"Roll": everyone}, [])
    assert with_edit({"processCounts": {"storage": 4}}) == ({"Add": ["storage-4"]}, [])
    example = cluster.manifest(ON_NODES, {"processCounts": {"storage": 4}, "processes": {"log": {"customParameters": ["knob_a=1"]}}})
    said = fdb(cluster, "plan", "-f", "-", stdin=yaml.safe_dump(example)).replace(cluster.namespace, "default")
    assert f"cluster.yaml\n{said}```" in (lab.ROOT / "docs/plugin.md").read_text(), said
    assert with_edit(claim_template("other"))[0]["Replace"] == [member for member in everyone if member != "stateless-1"]
    assert with_edit({"stopped": True}) == ({"Stop": everyone}, [])
    assert with_edit({"version": "7.1.67"}, expect=1) == ({}, ["ChangeNotApplied"])
    assert with_edit({"databaseConfiguration": {"redundancy_mode": "triple"}}, expect=1)[1] == ["NotEnoughFaultDomains"]
    assert with_edit({"mainContainer": {"peerVerificationRules": "S.CN=other"}}, expect=1) == ({}, ["PeerRulesReject"] * 3)
    assert "must look like 7.3.79" in fdb(cluster, "plan", "-f", "-", stdin=yaml.safe_dump(cluster.manifest({"version": "7"})), expect=2)
    members = json.loads(fdb(cluster, "status", "-o", "json"))["members"]
    assert {member["id"]: member["zone"] for member in members} == cluster.zones()
    assert sorted(member["id"] for member in members if "coordinator" in member["roles"]) == cluster.coordinators()

    for verb, arguments, words in [
        ("restart", [], "no member was named"), ("restart", ["storage-1"], "nothing was changed"),
        ("remove process-groups", ["-y", "storage-1", "storage-9"], 'no member "storage-9"'), ("cordon", ["-y", "n9"], 'no node "n9"'),
        ("analyze", ["--auto-fix"], "--auto-fix is refused"),
    ]:
        assert words in fdb(cluster, verb, *arguments, expect=2)
    node = cluster.pods()["storage-1"]["spec"]["nodeName"]
    there = [member for member, pod in cluster.pods().items() if pod["spec"]["nodeName"] == node]
    assert f"drained and deleted: {', '.join(sorted(there))}." in fdb(cluster, "cordon", "--node-selector", f"kubernetes.io/hostname={node}", stdin="n\n", expect=2)
    assert "No member matches" in fdb(cluster, "remove process-groups", "--remove-all-failed")
    assert cluster.incarnations() == before and cluster.status()["observedGeneration"] == generation

    # A process that hangs is one that only a handshake tells from a network fault.
    hanging = cluster.coordinators()[0]
    cluster.exec(hanging, "killall", "-STOP", "fdbserver")
    assert any(found["reason"] == "HandshakeFailed" and f"coordinator sample-{hanging}." in found["message"] for found in findings(cluster))
    fdb(cluster, "restart", f"sample-{hanging}", stdin="y\n")
    eventually("a new process", lambda: cluster.server_pids(hanging) not in ([], before[hanging][2]))
    assert [member for member, life in cluster.whole().incarnations().items() if life != before[member]] == [hanging]

    with open(tmp_path / "watched", "w") as file, subprocess.Popen(["kubectl", "fdb", "status", "-n", cluster.namespace, "--watch"], stdout=file) as watch:
        try:
            fdb(cluster, "remove process-groups", "-c", "sample", "--process-class", "storage", "storage-3", "log-1", "--wait=false")
            assert lab.get(cluster.namespace, "fdb", "sample")["spec"]["processGroupsToRemove"] == ["storage-3"]
            shows = lambda: "storage-3-1" in fdb(cluster, "get exclusion-status", "--interval=0s", "--ignore-fully-excluded=false")
            eventually("its exclusion", lambda: shows() or "storage-3" not in cluster.pods(), 240, cluster.describe)
            assert "storage-3" not in cluster.settled(400).members()
        finally:
            watch.terminate()
    assert "Leaving(Requested)" in (tmp_path / "watched").read_text() and cluster.is_filled()


def test_the_doctor_leads_from_a_pending_pod_to_its_missing_storage_class(cluster):
    cluster.create(TINY, claim_template("misspelt"))
    cluster.problem("PodUnschedulable", containing="storage class: misspelt")
    (found,) = [one for one in findings(cluster) if one["reason"] == "PodUnschedulable"]
    assert "preemption" not in found["message"] and "`kubectl describe pvc sample-storage-1-data`" in found["help"]
    eventually("the claim to say why", lambda: '"misspelt" not found' in kubectl("-n", cluster.namespace, "describe", "pvc", "sample-storage-1-data"))
    cluster.edit(claim_template(None))
    cluster.ready()


def test_the_doctor_finds_what_no_status_tells(cluster):
    cluster.create(TINY).ready()
    with operator_pod.stopped():
        cluster.edit({"logGroup": "other"})
        with dns_server.paused():
            found = findings(cluster)
        assert [one["reason"] for one in found] == ["OperatorNotRunning", "StatusStale", "DnsFailed"]
        assert "scale deployment/fdb-operator" in found[0]["help"] and f"resolver {dns_server.ADDRESS}" in found[2]["message"]
        # The same check, from a root that has a stranger's files.
        for name, text in pki.Identity("stranger", pki.authority()).files().items():
            # As an argument: containerd can lose the standard input of a short command.
            folder = "/var/log/fdb-trace-logs/other/var/fdb/agent/run/tls"
            cluster.exec("stateless-1", "sh", "-c", f'mkdir -p {folder}; printf %s "$1" >{folder}/{name}', "sh", text)
        script = "cd /var/log/fdb-trace-logs/other; cp /var/fdb/agent/run/fdb.cluster var/fdb/agent/run; mkdir etc; cp /etc/resolv.conf etc; /var/fdb/agent/bin/fdb-agent check --root ."
        (reach,) = json.loads(cluster.exec("stateless-1", "sh", "-c", script))
        assert reach["problem"]["reason"] == "HandshakeFailed" and "does not accept" in reach["problem"]["cause"]


def test_kubectl_completes_it(tmp_path):
    script = tmp_path / "kubectl_complete-fdb"
    script.write_text(kubectl("fdb", "completion", "kubectl"))
    script.chmod(0o755)
    said = subprocess.check_output(["sh", "-c", 'PATH=$0:$PATH kubectl __complete fdb get con', tmp_path], text=True)
    assert [line.split("\t")[0] for line in said.splitlines()] == ["configuration", "connection-string", ":4"]
