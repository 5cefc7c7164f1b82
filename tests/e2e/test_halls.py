"""`three_data_hall`, with each node as a hall and each pod as a zone."""

from collections import Counter

import pytest

import applications
from clusters import general
from lab import kubectl

pytestmark = pytest.mark.real_fdb
CLASS = "foundationdb.org/fdb-process-class"
ZONE = "topology.kubernetes.io/zone"


def test_three_data_halls_bear_the_loss_of_one(cluster):
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "matchLabelKeys": [CLASS],
              "labelSelector": {"matchLabels": {"foundationdb.org/fdb-cluster-name": "sample"}}}
    cluster.create(
        general(customParameters=["locality_data_hall=$NODE_LABEL_TOPOLOGY_KUBERNETES_IO_ZONE"], podTemplate={"spec": {"topologySpreadConstraints": [spread]}}),
        {"databaseConfiguration": {"redundancy_mode": "three_data_hall", "logs": 4}, "processCounts": {"storage": 3, "log": 6, "stateless": 2}})
    database, pods = cluster.whole().fill().database(), cluster.pods()
    halls = {process["locality"]["instance_id"]: process["locality"]["data_hall"] for process in database["processes"].values()}
    assert halls == {member: pod["spec"]["nodeName"].replace("n", "z") for member, pod in pods.items()}
    assert database["configuration"]["redundancy_mode"] == "three_data_hall"
    assert Counter(halls[member] for member in cluster.coordinators()) == {"z1": 3, "z2": 3, "z3": 3}

    with applications.writer(cluster, timeout=60, pause=2) as writer:
        kubectl("cordon", "n2")
        try:
            kubectl("-n", cluster.namespace, "delete", "pods", *(f"sample-{member}" for member, hall in halls.items() if hall == "z2"))
            writer.goes_on()
        finally:
            kubectl("uncordon", "n2")
        assert cluster.whole().is_filled()
