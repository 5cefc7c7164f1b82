"""Measures one part for hack/bench, inside the lab's network, and prints each row's runs as JSON."""

import functools
import json
import os
import sys
import traceback
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Callable

import client
import crowd
import dns_server
import fleet
import official
import operator_pod
import pki
import planned
import regions
import rows
from instruments import Peak, Samples, family, mebibytes
from subjects import CA, CLIENT_FILES, Floor, FloorWithInit, Official, Ours

Row = Callable[[Samples, Ours], None]


def play(samples: Samples, kind: type[Ours], *steps: Row) -> None:
    """On a new cluster. A step that fails ends this run alone, as the others take too long to lose."""
    cluster = kind()
    try:
        for step in [rows.create, *steps]:
            step(samples, cluster)
    except Exception:
        traceback.print_exc()
        samples.add("runs that broke off", 1)
    cluster.remove()


def play_labelled(samples: Samples, label: str, kind: type[Ours], *steps: Row) -> None:
    """Puts the label before each row's name, for parts that compare several kinds."""
    own = Samples()
    play(own, kind, *steps)
    for row, values in own.rows.items():
        samples.rows[row if row == "runs that broke off" else f"{label}: {row}"] += values


def measure_floor(samples: Samples, runs: int) -> None:
    for _ in range(runs):
        play(samples, Floor, rows.lose_pods, rows.grow)
        play(samples, FloorWithInit, functools.partial(rows.grow, row="two more, behind an init container"))


def measure_ours(samples: Samples, runs: int) -> None:
    with operator_pod.own_files(pki.Identity("operator", CA).files()):
        operator_pod.scale(0)
        operator_pod.scale(1)
        pid = Ours.operator_pid()
        children = {field: Peak(lambda field=field: mebibytes(family(pid)[1:], field)) for field in ["RssAnon", "VmRSS"]}
        for run in range(runs):
            slow = [rows.roll] if run == runs - 1 else []
            play(samples, Ours, rows.rest, rows.lose_pods, rows.renew, rows.grow, rows.shrink, *slow)
        samples.add("fdb-admin and its fdbcli, peak anonymous MiB", children["RssAnon"].end())
        samples.add("fdb-admin and its fdbcli, peak resident MiB", children["VmRSS"].end())
        rows.fail_and_mend(samples, Ours, runs)


def measure_dns(samples: Samples, runs: int) -> None:
    """With a DNS cache and without, in turn, so that both meet the same machine."""
    for _ in range(runs):
        for name, resolver in [("no cache", nullcontext), ("cache", dns_server.cached)]:
            for kind in [Ours, Floor]:
                with resolver():
                    play_labelled(samples, f"{kind.__name__.lower()}, {name}", kind, rows.lose_pods)
            with resolver():
                rows.start_again(samples, f"ours, {name}: started again")


def official_operator() -> AbstractContextManager:
    return official.installed(Path(os.environ["UPSTREAM_OPERATOR_DIST"]), pki.Identity("operator", CA).files(), flags=[])


def measure_changes(samples: Samples, runs: int) -> None:
    """The changes that take both operators only seconds. Each has one cluster, as creating one can take minutes."""
    knobs = [functools.partial(rows.set_knob, knob=f"knob_max_trace_lines={900000 + run}") for run in range(runs)]
    growth = [rows.grow, lambda _, cluster: cluster.settle(len(cluster.all("Pod")))] * runs
    for kind, operator in [(Ours, nullcontext), (Official, official_operator)]:
        with operator():
            play_labelled(samples, kind.__name__.lower(), kind, *knobs, *growth)


def measure_official(samples: Samples, runs: int) -> None:
    """What takes it minutes is run once, and last, as it then waits ten more before it counts as settled."""
    with official_operator():
        for run in range(runs):
            slow = [rows.renew, rows.shrink] if run == runs - 1 else []
            play(samples, Official, rows.rest, rows.lose_pods, rows.grow, *slow)
        play(samples, Official, rows.roll)
        rows.fail_and_mend(samples, Official, 1)


def measure_creation(samples: Samples, runs: int) -> None:
    """In turn with the floor, so that both meet the same machine."""
    for _ in range(runs):
        for kind in [Floor, Ours]:
            play_labelled(samples, kind.__name__.lower(), kind)


PARTS = {"floor": measure_floor, "ours": measure_ours, "dns": measure_dns, "official": measure_official, "creation": measure_creation,
         "changes": measure_changes, "rolls": planned.measure_rolls, "cached-rolls": planned.measure_cached_rolls,
         "drains": planned.measure_drains, "upgrades": planned.measure_upgrades, "regions": regions.measure}


def main(part: str, runs: int) -> int:
    samples, status = Samples(), 0
    try:
        if part in ("crowd", "fleet"):
            {"crowd": crowd, "fleet": fleet}[part].measure(samples)
        else:
            client.start_network(CLIENT_FILES)
            PARTS[part](samples, runs)
    except Exception:
        traceback.print_exc()
        status = 1
    print(json.dumps(samples.rows), flush=True)
    return 1 if "runs that broke off" in samples.rows else status


if __name__ == "__main__":
    # libfdb_c's network thread is still running, and would crash an orderly exit.
    os._exit(main(sys.argv[1], int(sys.argv[2])))
