"""A running cluster leaves its hand-wired files, and goes back to them, in one edit each."""

import copy
import json

import pytest

import applications
import lab
import official
import operator_pod
import pki
from callers import Caller, ask_for, reasons
from clusters import ON_NODES
from lab import eventually, kubectl
from test_harmful_edits import THREE

pytestmark = [pytest.mark.real_fdb, pytest.mark.long]


def await_hold(cluster, before):
    """Every pod is new, and only a person's word is missing."""

    def is_held(status):
        waits = status.get("waitingFor", [])
        return {wait["reason"] for wait in waits} == {"RotatingTls"} and "drop-old-root" in json.dumps(waits)

    cluster.until("the roll", lambda status: not cluster.pod_ids() & before and is_held(status), 900)
    cluster.ready()


def lasting_failures(writer):
    """A commit that meets a roll's recovery has an unknown result, which applications retry."""
    return [" ".join(line) for line in writer.failures() if "(1021)" not in line[-1]]


def test_the_official_operators_cluster_is_taken_over_and_moved_to_our_ca(permissive_namespace, record_property):
    namespace, ca = permissive_namespace, pki.authority()
    lab.put_secret(namespace, "db-tls", pki.Identity("db", ca).files())
    old = pki.Identity("application", ca).files()
    with operator_pod.deployed("config/base"):
        with operator_pod.stopped():
            cluster = official.rebuild(namespace, "tls").fill()
        with cluster.writer(old) as writer:
            cluster.settled(900)
            rolled, before, gap_of_a_roll = len(writer.commits()), cluster.pod_ids(), writer.longest_gap()
            general = copy.deepcopy(cluster.stored()["spec"]["processes"]["general"])
            pod = general["podTemplate"]["spec"]
            pod["volumes"] = None
            for container in pod["containers"]:
                del container["env"], container["volumeMounts"]
            cluster.edit({"processes": {"general": general}, "tls": {"gracePeriod": "10s"}})
            await_hold(cluster, before)
            after = cluster.incarnations()
            # Nothing needs the old Secret any more, and the old files still work in both directions.
            kubectl("-n", namespace, "delete", "secret", "db-tls")
            writer.goes_on(5)
            assert cluster.status()["tls"]["source"] == "Operator"

            # The application moves to its Secret, and only then is the old root dropped.
            lab.put_secret(namespace, "own", cluster.secret("client"))
            eventually(
                "its new files", lambda: kubectl("-n", namespace, "exec", "writer", "--", "cat", "/var/lib/fdb/tls.key") != old["tls.key"]
            )
            ask_for(cluster, "drop-old-root")
            eventually("the old root to go", lambda: ca.pem not in cluster.secret("tls-active")["ca.crt"], 240, cluster.describe)
            cluster.settled()
        times = [int(line[2]) for line in writer.commits()[rolled - 1 :]]
        gap = max(later - earlier for earlier, later in zip(times, times[1:], strict=False))
        record_property("longest gap in the take-over's roll, and in the move", [gap_of_a_roll, gap])
        assert not lasting_failures(writer), "\n".join(lasting_failures(writer))
        assert cluster.incarnations() == after and cluster.is_filled()
        assert "rewiring" not in cluster.record()["tls"] and reasons(cluster) == []
        assert (
            not Caller(namespace, "old", {**cluster.secret("client"), "tls.crt": old["tls.crt"], "tls.key": old["tls.key"]})
            .started()
            .can_write()
        )


def test_a_cluster_moves_to_hand_wired_files_with_the_operator_killed(cluster, record_property):
    namespace, ca, settings = cluster.namespace, pki.authority(), [THREE, ON_NODES, {"tls": {"gracePeriod": "10s"}}]
    servers = pki.Identity("db", ca)
    lab.put_secret(namespace, "sample-tls", servers.files())
    cluster.create(*settings).whole().fill()
    old, before, serial = cluster.secret("client"), cluster.pod_ids(), cluster.serves()
    lab.put_secret(namespace, "own", old)
    with applications.writer(cluster, "own", timeout=60, pause=1) as writer:
        cluster.create(*settings, overlay="hand-wired")
        eventually("both roots", lambda: cluster.roots() == 2, 300, cluster.describe)
        operator_pod.kill()
        await_hold(cluster, before)
        # A pod that is lost meanwhile must not force the next step.
        kubectl("-n", namespace, "delete", "pod", "sample-storage-3")
        eventually("its successor", lambda: "storage-3" in cluster.ready_pods(), 180)
        cluster.ready().serves(serial)
        writer.goes_on(5)
        after = cluster.incarnations()

        new = pki.Identity("application", ca).files()
        lab.put_secret(namespace, "own", {**old, **new, "ca.crt": old["ca.crt"] + ca.pem})
        eventually(
            "its new files", lambda: kubectl("-n", namespace, "exec", "writer", "--", "cat", "/var/lib/fdb/tls.key") == new["tls.key"]
        )
        ask_for(cluster, "drop-old-root")
        cluster.serves(servers.serial)
        cluster.until("the new source", lambda status: status.get("tls", {}).get("source") == "HandWired")
        cluster.settled()
    record_property("longest gap", writer.longest_gap())
    assert not lasting_failures(writer), "\n".join(lasting_failures(writer))
    assert cluster.incarnations() == after and cluster.is_filled()
    assert list(cluster.secret("client")) == ["cluster-file"] and reasons(cluster) == []
    renewed = pki.Identity("db", ca)
    lab.put_secret(namespace, "sample-tls", renewed.files())
    cluster.serves(renewed.serial)
