"""Other versions of FoundationDB, and of the operator."""

import time

import pytest

import applications
import lab
import operator_pod
import restoring
from backups import Backup
from clusters import ON_NODES, TINY, Cluster, general, main_container
from lab import eventually, kubectl

pytestmark = pytest.mark.real_fdb


def images(cluster):
    return {pod["spec"]["containers"][0]["image"].split(":")[1] for pod in cluster.pods().values()}


@pytest.mark.long
def test_a_patch_rolls_and_a_version_that_cannot_be_had_touches_nothing(cluster, record_property):
    patch, absent = (f"{lab.VERSION.rsplit('.', 1)[0]}.{number}" for number in [179, 999])
    lab.load_image("load_relabelled_image", patch)
    cluster.create(ON_NODES).whole().fill()
    servers = lambda: {member: (uid, pids) for member, (uid, _, pids) in cluster.incarnations().items()}
    before, claims = servers(), cluster.claim_ids()
    with applications.writer(cluster, timeout=60) as writer:
        for version, reason, words, remedy in [
            ("7.9.1", "ClientMissing", "7.9.1", "init container for 7.9"),
            ("7.1.67", "ChangeNotApplied", "back to 7.1", f"Set spec.version to {lab.VERSION}"),
            (absent, "ImageUnavailable", f":{absent}", "spec.version"),
        ]:
            cluster.edit({"version": version})
            assert remedy in cluster.problem(reason, containing=words)["help"]
        assert cluster.status()["runningVersion"] == lab.VERSION
        cluster.edit({"version": lab.VERSION})
        eventually("every pod to be ready", lambda: len(cluster.settled().ready_pods()) == 6)
        assert servers() == before

        began = time.monotonic()
        cluster.edit({"version": patch})
        assert cluster.settled(600).status()["runningVersion"] == patch
        record_property("seconds", round(time.monotonic() - began))
    record_property("longest gap", writer.longest_gap())
    assert images(cluster) == {patch} and cluster.claim_ids() == claims and cluster.is_filled()


@pytest.mark.long
def test_a_new_protocol_comes_in_one_restart_before_the_other_changes(cluster, two_series, record_property):
    old, new = two_series
    with operator_pod.managing(*two_series):
        # Otherwise it takes 10 minutes to forget a client.
        quick = general(customParameters=["knob_client_register_interval=20"])
        cluster.create(ON_NODES, quick, {"version": old, "processCounts": {"stateless": 2}}).whole().fill()
        script = 'cp /var/run/fdb/cluster-file "$FDB_CLUSTER_FILE"; sleep 9999 | FDB_NETWORK_OPTION_TRACE_LOG_GROUP=billing fdbcli'
        applications.start_pod(cluster.namespace, "laggard", "sample-client", script, [old])
        with applications.writer(cluster, timeout=60, versions=two_series) as writer:
            # Its next pod gets no node, and the others stay where they are.
            nodes = ["n1", "n2", "n3"]
            kubectl("cordon", *nodes)
            try:
                kubectl("-n", cluster.namespace, "delete", "pod", "sample-stateless-2")
                manifest = cluster.manifest(ON_NODES, quick, {"version": new, "processCounts": {"stateless": 2, "storage": 4}})
                main_container(manifest)["env"] = [{"name": "ADDED", "value": "1"}]
                working = {member: was for member, was in cluster.pods().items() if member != "stateless-2"}
                lab.apply(cluster.namespace, manifest)
                message = cluster.problem("ClientsCannotFollow", 300)["message"]
                assert f"cut off: {lab.get(cluster.namespace, 'pod', 'laggard')['status']['podIP']} (log group billing, up to {old})" in message
                assert message.count("log group") == 1

                # Every pod has the new programs by now, and a process that crashes still comes back on the old.
                (pid,) = cluster.server_pids("storage-3")
                cluster.exec("storage-3", "kill", "-9", pid)
                (pid,) = eventually("it to come back", lambda: set(cluster.server_pids("storage-3")) - {pid})
                assert cluster.exec("storage-3", "cat", f"/proc/{pid}/cmdline").startswith("/usr/bin/fdbserver")

                kubectl("-n", cluster.namespace, "delete", "pod", "laggard")
                writes = operator_pod.Writes()
                deadline = time.monotonic() + 300
                while not any("/configmaps/sample-state" in write for write in writes.new()):
                    assert time.monotonic() < deadline, cluster.describe()
                    time.sleep(0.005)
                operator_pod.kill()
                cluster.until("the new version", lambda status: status.get("runningVersion") == new and status.get("health", {}).get("available"))
                writer.goes_on()
                record_property("longest gap in the switch", writer.longest_gap())
                starts = {member: cluster.logs(member).count("started fdbserver") for member in working}
                assert starts == {member: 3 if member == "storage-3" else 2 for member in working}
                assert {pod["metadata"]["uid"] for pod in working.values()} <= cluster.pod_ids()
                cluster.problem("PodUnschedulable", containing="stateless-2")
            finally:
                kubectl("uncordon", *nodes)
            cluster.settled(900)
        assert [process["version"] for process in cluster.database()["processes"].values()] == [new] * 8
        assert images(cluster) == {new} and cluster.exec("log-1", "sh", "-c", "echo $ADDED") == "1\n" and cluster.is_filled()


@pytest.mark.long
def test_a_record_from_before_an_upgrade_starts_nothing_on_the_earlier_version(cluster, two_series):
    old, new = two_series
    with operator_pod.managing(*two_series):
        quick = general(customParameters=["knob_client_register_interval=20"])
        cluster.create(TINY, quick, {"version": old, "automationOptions": {"deletionMode": "All"}}).settled().fill()
        with applications.writer(cluster, timeout=60, versions=two_series, pause=3) as writer:
            older = restoring.save(cluster.namespace, "configmaps")
            cluster.edit({"version": new})
            assert cluster.settled(600).status()["runningVersion"] == new
            writer.goes_on()

            # With no pod and no newer copy of the record, only the data's own folder knows of the upgrade.
            cluster.edit({"skip": True})
            cluster.waits("Skipped")
            kubectl("-n", cluster.namespace, "delete", "pods", "-l", f"foundationdb.org/managed-cluster={cluster.name}")
            for claim in cluster.claims().values():
                for holder in (f"pvc/{claim['metadata']['name']}", f"pv/{claim['spec']['volumeName']}"):
                    kubectl("-n", cluster.namespace, "annotate", holder, "foundationdb.org/record-copy-")
            restoring.put_back(cluster.namespace, older)
            assert cluster.record()["runningVersion"] == old
            cluster.edit({"skip": None, "version": old})
            cluster.problem("ChangeNotApplied", 240, containing=f"the cluster runs {new}")
            cluster.edit({"version": new})
            cluster.settled(300)
            writer.goes_on()
        assert {process["version"] for process in cluster.database()["processes"].values()} == {new}
        assert images(cluster) == {new} and cluster.is_filled()


@pytest.mark.long
def test_a_backup_follows_a_new_protocol_and_does_not_hold_it_up(cluster, two_series, store, outside_file):
    old, new = two_series
    for version in two_series:
        outside_file("FDB_DIST", f"{version}/bin/fdbbackup")
    store.offer(cluster.namespace)
    with operator_pod.managing(*two_series):
        quick = general(customParameters=["knob_client_register_interval=20"])
        cluster.create(TINY, quick, {"version": old, "automationOptions": {"deletionMode": "All"}}).ready().fill()
        backup = Backup(cluster.namespace).create().ready()
        run = backup.run()["UID"]
        cluster.edit({"version": new})
        assert cluster.settled(600).status()["runningVersion"] == new
        assert backup.covers(time.time()).run()["UID"] == run
        assert [pod["spec"]["containers"][0]["image"].split(":")[-1] for pod in backup.pods()] == [new]


def test_another_operator_restarts_nothing_and_commands_the_earlier_agents(cluster):
    cluster.create(TINY).ready().put("known", "value")
    before = cluster.incarnations()
    # The same image under another name, which is all that tells two releases apart.
    with operator_pod.deployed(edit=lambda container: container.update(image="docker.io/library/fdb-operator:dev")):
        cluster.edit({"processCounts": {"storage": 2}})
        agents = {member: pod["spec"]["initContainers"][0]["image"] for member, pod in cluster.settled().pods().items()}
        assert agents["storage-1"] != agents["storage-2"] and before.items() <= cluster.incarnations().items()
        cluster.edit({"logGroup": "later"})
        assert all("--loggroup=later" in process["command_line"] for process in cluster.settled().database()["processes"].values())
    assert cluster.has("known", "value")
