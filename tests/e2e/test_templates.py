"""Pod templates that would displace what is the operator's."""

import pytest

import applications
import lab
import released
from clusters import BRIEF_OVERLAP, TINY, main_container

pytestmark = pytest.mark.real_fdb
POD = "spec.processes.general.podTemplate.spec"
SCRATCH_DATA = {"name": "data", "emptyDir": {}}


def with_template(cluster, main=None, **pod):
    manifest = cluster.manifest(TINY, BRIEF_OVERLAP, {"automationOptions": {"deletionMode": "All"}})
    main_container(manifest).update(main or {})
    manifest["spec"]["processes"]["general"]["podTemplate"]["spec"].update(pod)
    lab.apply(cluster.namespace, manifest)
    return cluster


def volume(pod, name):
    return next(volume for volume in pod["spec"]["volumes"] if volume["name"] == name)


def test_a_template_that_would_displace_the_data_is_refused_and_a_harmless_one_runs(cluster):
    traces = {"name": "fdb-trace-logs", "emptyDir": {"sizeLimit": "1Gi"}}
    address = {"name": "FDB_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
    with_template(cluster, {"env": [address]}, volumes=[traces]).ready().fill()
    assert volume(cluster.pods()["storage-1"], "fdb-trace-logs") == traces
    with applications.writer(cluster, timeout=60, pause=1):
        before = cluster.incarnations()
        over_data = {"volumeMounts": [{"name": "own", "mountPath": "/var/fdb/data/1"}]}
        for field, main, pod in [
            ("containers[foundationdb].volumeMounts[own]", over_data, {"volumes": [{"name": "own", "emptyDir": {}}]}),
            ("containers[foundationdb].env[FDB_ZONE_ID]", {"env": [{"name": "FDB_ZONE_ID", "value": "one"}]}, {}),
            ("initContainers[fdb-agent-install].name", {}, {"initContainers": [{"name": "fdb-agent-install", "image": lab.FDB_IMAGE}]}),
            ("volumes[data]", {}, {"volumes": [SCRATCH_DATA]}),
        ]:
            with_template(cluster, main, **pod).problem("InvalidSpec", 30, field=f"{POD}.{field}")
        assert cluster.incarnations() == before
        cluster.stop()
        cluster.edit({"stopped": False})
        lab.eventually("the pods", lambda: len(cluster.ready_pods()) == 2, describe=cluster.describe)
    assert cluster.is_filled()


def test_data_that_the_last_release_put_in_an_empty_dir_survives_and_moves_to_a_claim(cluster):
    with released.installed():
        with_template(cluster, volumes=[SCRATCH_DATA]).ready().fill()
        with applications.writer(cluster, timeout=60, pause=1) as writer:
            before = cluster.incarnations()
            released.upgrade()
            assert "are then replaced" in cluster.problem("InvalidSpec", field=f"{POD}.volumes[data]")["help"]
            writer.goes_on()
            assert cluster.incarnations() == before

            cluster.edit({"stopped": True})
            cluster.waits("Stopping", containing="are kept")
            lab.eventually("the stop", lambda: list(cluster.pods()) == ["storage-1"] and not cluster.server_pids("storage-1"))
            cluster.edit({"stopped": False})
            writer.goes_on()

            with_template(cluster)
            lab.eventually("a successor", lambda: "storage-1" not in cluster.pods(), 400, cluster.describe)
            assert "persistentVolumeClaim" in volume(cluster.settled().pods()["storage-2"], "data")
        assert cluster.is_filled()
