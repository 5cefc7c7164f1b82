"""What a switchover and the loss of the active region cost an application, with this operator and with none, in turn."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import lab
import network_policy
import operator_pod
import pki
import sites
from client import Database
from clusters import Cluster
from conftest import new_namespace
from instruments import Samples, call, path_of, require
from subjects import CA

PROCESSES = 13
# Another recovery can follow the first.
AFTERMATH_SECONDS = 10


class Regions:
    """The sample's three sites. They share a Secret, as the client has one identity."""

    def __init__(self, namespace: str) -> None:
        lab.put_secret(namespace, "shared", pki.Identity("db", CA).files())
        self.sites = sites.set_up("regions", sites.regions_of(namespace, namespace), {"tls": {"secretRef": {"name": "shared"}}})
        self.east, self.west, _ = self.sites
        self.database, self.revision = Database(self.west.status()["connectionString"]), 0

    def is_active(self, region: str) -> bool:
        return self.database.status().get("active_primary_dc") == region

    def rest_in(self, region: str) -> None:
        def is_at_rest() -> bool:
            return self.is_active(region) and self.database.serves_on(PROCESSES) and self.database.has_every_copy()

        require(f"the database to rest in {region}", is_at_rest, 600, 2)

    def ask_operator(self, region: str) -> None:
        self.revision += 1
        failover = {"revision": self.revision, "activeRegion": region}
        call("PATCH", path_of(self.west.namespace, "FoundationDBCluster", "west"), {"spec": {"failover": failover}})

    def configure_by_hand(self, region: str) -> None:
        regions = sites.manifest("regions", self.west)["spec"]["databaseConfiguration"]["regions"]
        wanted = json.loads(json.dumps(regions))
        for main in (one["datacenters"][0] for one in wanted):
            main["priority"] = 2 if main["id"] == region else 1
        self.west.fdbcli("configure regions=" + json.dumps(wanted, separators=(",", ":")).replace('"', '\\"'))


@contextmanager
def cut_off(site: Cluster) -> Iterator[None]:
    """Its pods go on running, so that it comes back in the same way with no operator."""
    addresses = ", ".join(pod["status"]["podIP"] for pod in site.pods().values())
    chain = f"type filter hook forward priority 0\nip saddr {{ {addresses} }} drop\nip daddr {{ {addresses} }} drop"

    def on_every_node(script: str) -> None:
        for node in network_policy.NODES:
            subprocess.run(
                ["nsenter", f"--net=/run/netns/{lab.LAB_DIR.name}-{node}", "nft", "-f", "-"], input=script, text=True, check=True
            )

    on_every_node(f"table ip cut {{\nchain drops {{\n{chain}\n}}\n}}\n")
    try:
        yield
    finally:
        on_every_node("delete table ip cut\n")


def switch_over(samples: Samples, label: str, regions: Regions, region: str) -> None:
    began = time.monotonic()
    (regions.ask_operator if label == "ours" else regions.configure_by_hand)(region)
    require(f"{region} to serve", lambda: regions.is_active(region), 300, 1)
    time.sleep(AFTERMATH_SECONDS)
    samples.add(f"{label}: switchover: longest gap", regions.database.longest_gap(began))
    regions.rest_in(region)


def lose_active_region(samples: Samples, label: str, regions: Regions) -> None:
    with cut_off(regions.east):
        began = time.monotonic()
        require("a commit", lambda: regions.database.commit_after(began + 1), 600)
        samples.add(f"{label}: from losing the active region to a commit", regions.database.commit_after(began + 1) - began)
        # With coordinators out of reach, status takes longer than the client waits for it.
        require("west to serve", lambda: regions.west.database().get("active_primary_dc") == "west", 120, 1)
    regions.rest_in("east")


def measure(samples: Samples, runs: int) -> None:
    with new_namespace() as namespace, ExitStack() as afterwards:
        afterwards.callback(operator_pod.scale, 1)
        regions = Regions(namespace)
        regions.rest_in("east")
        for _ in range(runs):
            for label, replicas in [("no operator", 0), ("ours", 1)]:
                operator_pod.scale(replicas)
                if replicas:
                    sites.settle(regions.sites)
                for region in ["west", "east"]:
                    switch_over(samples, label, regions, region)
                lose_active_region(samples, label, regions)
        regions.database.close()
