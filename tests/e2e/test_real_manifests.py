"""What manifests and namespaces have that the samples do not."""

import json
import os

import pytest
import yaml

import lab
from backups import Backup
from clusters import BRIEF_OVERLAP, TINY, Cluster, general, main_container, sample
from lab import eventually, kubectl
from plugin import plan

pytestmark = pytest.mark.real_fdb


def pod_metadata(**metadata):
    return {"processes": {"general": {"podTemplate": {"metadata": metadata}}}}


def test_a_service_with_the_clusters_name_is_left_alone(cluster):
    namespace = cluster.namespace
    lab.apply(namespace, lab.manifest("v1", "Service", "sample", spec={"selector": {"app": "mine"}, "ports": [{"port": 4500}]}))
    theirs = lab.get(namespace, "service", "sample")
    assert plan(cluster, cluster.manifest(TINY)) == ({"Add": ["stateless-1", "storage-1"], "Certificates": []}, [])
    cluster.create(TINY, {"partialConnectionString": {"databaseName": "my_db", "generationID": "first1"}}).settled().fill()
    assert cluster.status()["connectionString"] == f"my_db:first1@sample-storage-1.sample-headless.{namespace}.svc.cluster.local:4500:tls"
    cluster.delete()
    assert cluster.create(TINY).ready().is_filled()
    assert lab.get(namespace, "service", "sample") == theirs


def test_a_name_that_only_just_fits_outlasts_the_tenth_index(namespace):
    cluster = Cluster(namespace, "x" * (63 - len("-storage-9")))
    cluster.create(TINY, BRIEF_OVERLAP).ready().put("kept", "1", "storage-1")
    # An index that is listed for removal is skipped, which saves eight replacements.
    cluster.edit({"processGroupsToRemove": [f"storage-{index}" for index in range(1, 10)]})
    eventually("the replacement", lambda: set(cluster.members()) == {"storage-10", "stateless-1"}, 400, cluster.describe)
    cluster.edit({"processGroupsToRemove": None})
    (pod,) = [name for name in cluster.settled().pods() if name.endswith("-storage-10")]
    assert f"@{pod}.{cluster.name}." in cluster.status()["connectionString"]
    cluster.delete()
    cluster.create(TINY).ready()
    assert "is `1'" in kubectl("-n", namespace, "exec", pod, "--", "fdbcli", "--timeout", "60", "--exec", "get kept")


def test_labels_and_annotations_go_with_the_template_and_those_of_others_stay(cluster):
    cluster.create(TINY, pod_metadata(labels={"team": "a", "tier": "db"}, annotations={"example.com/scrape": "true"})).settled()
    before = cluster.incarnations()
    kubectl("-n", cluster.namespace, "label", "pods", "--all", "mesh=on")
    kubectl("-n", cluster.namespace, "annotate", "pods", "--all", "example.com/injected=yes")

    def keys():
        pods = [pod["metadata"] for pod in cluster.pods().values()]
        return {
            key for pod in pods for key in [*pod["labels"], *pod["annotations"]] if "foundationdb.org/" not in key and ".io/" not in key
        }

    cluster.edit(pod_metadata(labels={"team": None, "new": "1"}, annotations=None))
    eventually("the edit", lambda: keys() == {"tier", "new", "mesh", "example.com/injected"}, describe=lambda: str(keys()))
    cluster.edit(pod_metadata(labels=None))
    eventually("the last labels to go", lambda: keys() == {"mesh", "example.com/injected"}, describe=lambda: str(keys()))
    assert cluster.settled().incarnations() == before


@pytest.fixture(params=["7.3.79", "7.4.6"])
def version(request, outside_file):
    outside_file("FDB_DIST", f"{request.param}/lib/libfdb_c.so")
    return request.param


def test_the_logs_and_the_wiggle_are_configured_and_the_engine_is_recognised(cluster, version):
    radixtree = "memory-radixtree" if version.startswith("7.4.") else "memory-radixtree-beta"

    def configure(**settings):
        cluster.edit({"databaseConfiguration": settings})
        assert "problems" not in cluster.settled().status()
        return cluster.database()["configuration"]

    first = {"storage_engine": "memory-radixtree-beta", "log_spill": 1, "log_version": 6}
    cluster.create(TINY, {"version": version, "databaseConfiguration": first}).settled().fill()
    assert {**first, "storage_engine": radixtree}.items() <= cluster.database()["configuration"].items()
    assert cluster.status()["databaseConfiguration"]["storage_engine"] == "memory-radixtree-beta"
    only = "instance_id:storage-8;instance_id:storage-9"
    second = {"log_spill": 2, "log_version": 7, "perpetual_storage_wiggle_engine": "ssd-2", "perpetual_storage_wiggle_locality": only}
    assert second.items() <= configure(**second).items()
    last = configure(perpetual_storage_wiggle_engine="none", perpetual_storage_wiggle_locality="0", log_spill=None)
    assert (last.get("perpetual_storage_wiggle_engine", "none"), last["perpetual_storage_wiggle_locality"], last["log_spill"]) == (
        "none",
        "0",
        2,
    )

    cluster.edit({"databaseConfiguration": {"perpetual_storage_wiggle_locality": 'a:b"; clearrange "" z', "log_version": 5}})
    for key in ["perpetual_storage_wiggle_locality", "log_version"]:
        cluster.problem("FieldNotSupported", field=f"spec.databaseConfiguration.{key}")
    assert cluster.ready().is_filled()
    assert all("--knob_rocksdb_block_cache_size=" in process["command_line"] for process in cluster.database()["processes"].values())


def test_a_backups_pods_are_found_by_their_cluster_and_not_among_its_own(cluster, store):
    store.offer(cluster.namespace)
    cluster.create(TINY).ready()
    Backup(cluster.namespace).create().ready()

    def selected(label):
        return set(kubectl("-n", cluster.namespace, "get", "pods", "-l", f"foundationdb.org/{label}=sample", "-o", "name").split())

    (pod,) = selected("backup-cluster")
    assert "backup-agents" in pod and pod not in selected("fdb-cluster-name") | selected("managed-cluster")


def test_a_manifest_for_the_split_image_runs_as_it_is(cluster):
    mirror, main = "mirror.test/foundationdb/foundationdb", main_container(cluster.manifest())
    sidecar = {"image": f"{mirror}-kubernetes-sidecar:{lab.VERSION}-1", "env": [{"name": "RACK", "value": "r7"}]}
    application = sample("application")[0]["spec"]["template"]["spec"]["containers"][0]
    exporter = {
        "name": "exporter",
        "image": lab.FDB_IMAGE,
        "command": ["sh", "-c", "trap exit TERM; sleep 9999 & wait"],
        "securityContext": {**application["securityContext"], "runAsUser": 4059, "runAsNonRoot": True},
        "volumeMounts": [{"name": "dynamic-conf", "mountPath": "/var/dynamic-conf"}],
    }
    pod = {
        "containers": [main, {"name": "foundationdb-kubernetes-sidecar", **sidecar}, exporter],
        "initContainers": [{"name": "foundationdb-kubernetes-init", **sidecar}],
    }
    split = {
        "imageType": "split",
        "sidecarVariables": ["RACK"],
        "mainContainer": {"imageConfigs": [{"baseImage": mirror}]},
        "sidecarContainer": {
            "enableLivenessProbe": True,
            "imageConfigs": [{"baseImage": f"{mirror}-kubernetes-sidecar", "tagSuffix": "-1"}],
        },
    }
    cluster.create(TINY, split, general(podTemplate={"spec": pod}, customParameters=["locality_rack=$RACK"])).settled()
    assert "problems" not in cluster.status()
    assert {process["locality"]["rack"] for process in cluster.database()["processes"].values()} == {"r7"}
    assert {container["image"] for container in cluster.pods()["storage-1"]["spec"]["containers"][:2]} == {f"{mirror}:{lab.VERSION}"}
    command = ["-n", cluster.namespace, "exec", "sample-storage-1", "-c", "exporter", "--", "cat", "/var/dynamic-conf/fdb.cluster"]
    eventually("the exporter's cluster file", lambda: kubectl(*command, check=False).stdout == cluster.status()["connectionString"])


def test_an_application_with_only_the_cluster_file_is_told_of_tls_and_gets_it_from_the_component(namespace, tmp_path):
    cluster = Cluster(namespace, "my-db")
    pod = lab.merged(sample("application")[0]["spec"]["template"]["spec"], {"restartPolicy": None})
    script = "cp /etc/fdb/cluster-file /tmp/own && fdbcli -C /tmp/own --timeout 30 --exec 'writemode on; set by component' && sleep 9999"
    own = {"env": None, "command": ["sh", "-c", script], "volumeMounts": [{"name": "config", "mountPath": "/etc/fdb"}]}
    volumes = [{"name": "config", "configMap": {"name": "my-db-config"}}]
    pod = {**pod, "containers": [lab.merged(pod["containers"][0], own)], "volumes": volumes, "terminationGracePeriodSeconds": 0}

    def deployment(name, labels):
        spec = {"selector": {"matchLabels": {"app": name}}, "template": {"metadata": {"labels": {"app": name}}, "spec": pod}}
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "labels": labels}, "spec": spec}

    other = lab.merged(deployment("other", {"team": "b"}), {"spec": {"replicas": 0}})
    label, first = {"foundationdb.org/client": "true"}, {"initContainers": [{**pod["containers"][0], "name": "migrate"}]}
    migrating = lab.merged(deployment("migrating", label), {"spec": {"replicas": 0, "template": {"spec": first}}})
    objects = [cluster.manifest(TINY), deployment("shop", label), migrating, other]
    component = os.path.relpath(lab.ROOT / "config/components/tls-client", tmp_path)
    (tmp_path / "all.yaml").write_text("---\n".join(map(yaml.safe_dump, objects)))
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump({"resources": ["all.yaml"], "components": [component]}))
    built = {item["metadata"]["name"]: item for item in lab.kustomize(tmp_path)}
    assert built["other"] == other and len(built["migrating"]["spec"]["template"]["spec"]["initContainers"][0]["env"]) == 3
    kubectl("-n", namespace, "apply", "-k", tmp_path)
    assert "Secret my-db-client" in cluster.ready().condition("TLSReady")["message"]
    (told,) = [event["message"] for event in lab.get(namespace, "events") if event["reason"] == "ApplicationsNeedTls"]
    assert "only ConfigMap my-db-config will hang" in told
    eventually("the application's commit", lambda: cluster.has("by", "component"), 180)
    kubectl("-n", namespace, "delete", "deployments", "--all")


@pytest.mark.long
def test_buggify_causes_each_fault_and_clearing_it_mends_them(cluster):
    def cause(**faults):
        kubectl(
            "-n",
            cluster.namespace,
            "patch",
            "fdb",
            "sample",
            "--type=json",
            "-p",
            json.dumps([{"op": "add", "path": "/spec/buggify", "value": faults}]),
        )

    cluster.create(TINY, {"processCounts": {"stateless": 3}}).settled().fill()
    cause(noSchedule=["stateless-2"], crashLoop=["stateless-3"])
    assert "spec.buggify" in cluster.problem("PodUnschedulable", containing="stateless-2")["help"]
    assert "spec.buggify" in cluster.problem("ContainerFailing", object="Pod/sample-stateless-3")["help"]
    cause()
    pods = cluster.settled().pod_ids()

    cause(emptyMonitorConf=True)
    eventually("every process to stop", lambda: not any(cluster.server_pids(member) for member in cluster.pods()))
    cause()
    assert cluster.settled().pod_ids() == pods and cluster.is_filled()

    cause(blockRemoval=["stateless-3"])
    cluster.edit({"processCounts": {"stateless": 2}})
    cluster.waits("RemovingMembers", "blockRemoval")
    cause(ignoreDuringRestart=["storage-1"])
    assert "stateless-3" not in cluster.settled().pods()

    before = cluster.server_pids("storage-1")
    cluster.edit({"logGroup": "later"})
    cluster.waits("ChangingOptions", "ignoreDuringRestart")
    lab.throughout("it is left out", lambda: cluster.server_pids("storage-1") == before, 10)
    cause()
    assert cluster.settled().server_pids("storage-1") != before and cluster.is_filled()
