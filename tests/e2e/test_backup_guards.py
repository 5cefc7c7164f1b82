"""What keeps a backup restorable and a database safe: deletions, the store's name, other ways to the store, upgrades."""

import copy
import datetime
import os
import time

import pytest

import applications
import lab
import operator_pod
from backups import Backup, Restore, check_restored, store_settings
from clusters import TINY, Cluster, general, sample
from lab import eventually, kubectl, throughout
from proxy import proxy_to
from store import CREDENTIALS

pytestmark = [pytest.mark.real_fdb, pytest.mark.long]


def with_variables(variables):
    backup = next(item for item in sample("backup") if item["kind"] == "FoundationDBBackup")
    template = copy.deepcopy(backup["spec"]["podTemplateSpec"])
    template["spec"]["containers"][0]["env"] = [{"name": name, "value": value} for name, value in variables.items()]
    return {"podTemplateSpec": template}


def reasons(resource):
    return [problem["reason"] for problem in resource.status().get("problems", [])]


def test_a_deleted_backup_ends_and_one_that_is_left_running_is_reported(cluster, store):
    namespace = cluster.namespace
    store.offer(namespace)
    cluster.create(TINY).ready().fill()

    def keeps_changes():
        return "`" in cluster.fdbcli(r"option on READ_SYSTEM_KEYS; getrangekeys \xff/logRanges/ \xff/logRanges0")

    backup = Backup(namespace).create({"deletionPolicy": None}).ready()
    assert keeps_changes()
    backup.delete()
    assert not keeps_changes() and store.files()

    backup.create({"deletionPolicy": "noop"}).ready().delete()
    assert keeps_changes()
    cluster.problem("BackupUnserved", 300)
    assert cluster.condition("Ready")["status"] == "True"
    backup.create({"deletionPolicy": "cleanup", "backupState": "Stopped"})
    eventually("the backup to end", lambda: not keeps_changes(), 240, backup.describe)
    eventually("the warning to end", lambda: "BackupUnserved" not in reasons(cluster), 120, cluster.describe)

    backup.until("its finalizer", lambda status: status.get("destination") and backup.stored()["metadata"]["finalizers"])
    kubectl("delete", "namespace", namespace, "--wait=false")
    eventually("the namespace to go", lambda: not lab.get("default", "namespace", namespace), 180)
    assert store.files()
    kubectl("create", "namespace", namespace)


def test_cleanup_spares_a_longer_name_and_nothing_goes_to_a_store_of_another_name(cluster, store):
    namespace = cluster.namespace
    store.offer(namespace)
    cluster.create(TINY).ready().fill()
    outer = Backup(namespace, "outer").create({"deletionPolicy": "cleanup"}, store_settings(backupName="prod")).ready()
    inner = Backup(namespace, "inner").create({"tag": "inner"}, store_settings(backupName="prod/eu")).ready()
    before = store.files("prod/eu")
    assert before < store.files("prod")
    outer.delete()
    assert before <= store.files("prod/eu") == store.files("prod")

    store.restart_as("impostor")
    before = store.files("prod/eu")
    inner.problem("StoreUntrusted", containing="not for store")
    # The agents write a file of changes every 20 s.
    throughout("the impostor gets nothing", lambda: store.files("prod/eu") == before, 50)
    store.restart_as("store")
    inner.covers(time.time())


@pytest.mark.parametrize("store", ["minio"], indirect=True)
def test_a_proxy_object_lock_and_sdk_auth_have_every_check(cluster, store):
    namespace = cluster.namespace
    store.offer(namespace)
    # Only the proxy leads to the store. FoundationDB still resolves its name, so the Service stays.
    kubectl("-n", namespace, "delete", "endpointslice", "store")
    cluster.create(TINY).ready().fill()
    with proxy_to(store) as address:
        proxied = with_variables({"HTTPS_PROXY": address})
        backup = Backup(namespace).create(proxied).ready()
        time.sleep(25)
        moment = datetime.datetime.now(datetime.UTC).replace(microsecond=0)
        time.sleep(2)
        cluster.put("later", "value")
        restored = Cluster(namespace, "restored").create(TINY)
        backup.covers(time.time() + 20)
        assert reasons(backup) == []
        assert cluster.record()["clusterId"] in store.get("fdb-backups/data/sample/fdb-operator/label.json")
        backup.delete()
        Restore(namespace).create(proxied, {"pointInTime": moment.isoformat()}).ready()
        assert restored.is_filled() and not restored.has("later", "value")

    # `fdbbackup describe` would write these again.
    for name in [name for name in store.files() if "/properties/log_" in name]:
        store.get(f"fdb-backups/{name}", "--request", "DELETE")
    before = store.offer(namespace).files()
    variables = {"AWS_EC2_METADATA_DISABLED": "true"}
    by_sdk = store_settings(credentialsSecretRef=None, urlParameters=["sdk_auth=1"])
    rival = Backup(namespace, "rival").create({"clusterName": "restored"}, by_sdk, with_variables(variables))
    rival.problem("CredentialsInvalid", containing="sdk_auth")
    rival.edit(with_variables({**variables, **CREDENTIALS})).problem("StoreInUse", 180)
    assert store.files() == before


def test_an_encrypted_backup_goes_on_in_a_new_part_after_an_upgrade(cluster, store, outside_file, record_property):
    old, new = "7.3.79", "7.4.6"
    outside_file("FDB_DIST", f"{old}/bin/fdbbackup")
    outside_file("FDB_DIST", f"{new}/bin/fdbbackup")
    namespace, key = cluster.namespace, {"encryptionKeySecretRef": {"name": "key"}}
    store.offer(namespace)
    lab.put_secret(namespace, "key", {"key": os.urandom(32)})

    def restore(name, version, *changes):
        destination = Cluster(namespace, name).create(TINY, {"version": version, "deletionPolicy": "Delete"})
        return destination, Restore(namespace, name).create({"destinationClusterName": name}, *changes)

    with operator_pod.managing(new):
        quick = general(customParameters=["knob_client_register_interval=20"])
        cluster.create(TINY, quick, {"version": old, "automationOptions": {"deletionMode": "All"}}).ready().fill()
        # Files must be larger than one block of the smaller format for the formats to differ.
        cluster.put("large", "x" * 50_000)
        with applications.writer(cluster, pause=3, versions=(old, new)) as writer:
            secret = Backup(namespace).create(key, {"deletionPolicy": "cleanup"})
            plain = Backup(namespace, "plain").create({"tag": "plain"}, store_settings(backupName="plain")).ready()
            run, before = plain.run("plain")["UID"], time.time()
            early = {"backupVersion": secret.covers(before + 2).status()["latestRestorableVersion"]}
            cluster.edit({"version": new})
            secret.problem("BackupContinued", 900)
            # Every pod is recreated at once for the new image.
            cluster.settled(600).put("large-too", "y" * 50_000)
            writer.goes_on()
            after = time.time()
            assert secret.covers(after + 2).status()["encryptionFormat"] == "4KiB"
            assert plain.covers(after + 2).run("plain")["UID"] == run
        assert "/sample-part2?" in secret.status()["destination"] and reasons(secret) == []

        late, job = restore("late", new, key, early)
        assert "7.3.78 or 7.3.79" in job.problem("EncryptionFormatDiffers", 240)["help"]
        earlier, other_job = restore("earlier", old, key)
        assert "7.4.6" in other_job.problem("EncryptionFormatDiffers", 240)["help"]
        job.edit({"backupVersion": None})
        other_job.edit(early)
        job.ready()
        other_job.ready()
        record_property("keys from after the upgrade", check_restored(cluster, late, writer, after))
        check_restored(cluster, earlier, writer, before, absent=["large-too"])

        earlier.delete()
        late.fdbcli(r'writemode on; clearrange "" \xff')
        into_late = {"destinationClusterName": "late", **store_settings(backupName="plain")}
        Restore(namespace, "plain-early").create(into_late, early).ready()
        check_restored(cluster, late, writer, before, absent=["large-too"])
        late.fdbcli(r'writemode on; clearrange "" \xff')
        Restore(namespace, "plain-late").create(into_late).ready()
        check_restored(cluster, late, writer, after)

        secret.delete()
        assert not store.files("sample") and not store.files("sample-part2") and store.files("plain")
