"""Checks that must not pass, and the states that the operator must find a way out of."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import applications
import lab
import operator_pod
from clusters import TINY
from lab import eventually

pytestmark = [pytest.mark.real_fdb, pytest.mark.alone]


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_client_with_only_a_later_library_holds_up_an_upgrade(tmp_path):
    """With `fdb-admin` alone, as the operator asks it only once a real second series is staged."""
    dist, file = Path(os.environ["FDB_DIST"], lab.VERSION), tmp_path / "fdb.cluster"
    file.write_text("checks:checks@127.0.0.1:4790")
    server = [dist / "bin/fdbserver", "-C", file, "-p", "127.0.0.1:4790", "-d", tmp_path, "-L", tmp_path, "--locality_instance_id=one"]
    client = [sys.executable, Path(__file__).with_name("client_with_libraries.py"), dist / "lib/libfdb_c.so", file]
    admin = [lab.PROGRAMS / "fdb-admin", "--cluster-file", file, "--fdbcli", dist / "bin/fdbcli"]
    environment = {"LD_LIBRARY_PATH": str(dist / "lib"), "FDB_NETWORK_OPTION_TRACE_LOG_GROUP": "fdb-kubernetes-operator"}

    def fdbcli(command):
        return subprocess.check_output([dist / "bin/fdbcli", "-C", file, "--timeout", "90", "--exec", command], text=True)

    def verdict(process, ignored):
        request = {"checkUpgrade": {"to": "7.4.6", "staged": ["one"], "ignored_log_groups": ["default", *ignored]}}
        print(json.dumps(request), file=process.stdin, flush=True)
        answer = json.loads(next(line for line in process.stdout if line.strip()))
        return "notYet" not in answer and answer

    with running(*server), running(*client, "billing", lab.VERSION, "7.5.0"), running(*client, "search", lab.VERSION, "7.4.1", "7.5.0"):
        fdbcli("configure new single memory")
        eventually("both clients to be listed", lambda: "billing" in (status := fdbcli("status json")) and "search" in status)
        with running(*admin, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            refusal = {"refused": "127.0.0.1 (log group billing, with 7.5.0 but not 7.4)"}
            assert eventually("a verdict", lambda: verdict(process, [])) == refusal
            assert eventually("a verdict", lambda: verdict(process, ["billing"])) == "done"


def test_a_client_folder_of_another_series_holds_up_an_upgrade(cluster):
    lab.load_image("load_relabelled_image", "7.4.6")
    with operator_pod.deployed(clients=["7.4.6"]):
        before = cluster.create(TINY).ready().incarnations()
        with applications.writer(cluster, pause=2):
            cluster.edit({"version": "7.4.6"})
            assert "7.4/libfdb_c.so" in cluster.problem("ClientMissing", 45, containing=f"it is of {lab.VERSION}")["message"]
            cluster.edit({"version": lab.VERSION})
            assert cluster.settled().incarnations() == before
