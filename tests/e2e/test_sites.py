"""Several resources run one database, each under its own CA. The commands are those of docs/regions.md."""

import datetime
import re
import time

import pytest

import applications
import clusters
import lab
import operator_pod
import pki
import runbooks
from clusters import Cluster, general, main_container
from lab import eventually, kubectl
from plugin import fdb

pytestmark = [pytest.mark.real_fdb, pytest.mark.long]
SHORT_GRACE = {"tls": {"gracePeriod": "10s"}}


def manifest(sample, site, *changes):
    (found,) = (item for item in clusters.sample(sample) if item["metadata"]["name"] == site.name)
    for change in [{"startup": {"lateAfterSeconds": 60}}, SHORT_GRACE, *changes]:
        found = lab.merged(found, {"spec": change})
    return found


def run(site, heading, block=0, **variables):
    return runbooks.run(site, heading, block, "regions", **variables)


def addresses(sites):
    return [f"{site.namespace}/{site.name}" for site in sites]


def link(sites):
    return kubectl("fdb", "link", *addresses(sites))


def set_up(sample, sites, *changes):
    for site in reversed(sites):
        lab.apply(site.namespace, manifest(sample, site, *changes))
    for site in sites:
        site.waits("WaitingForSites")
        eventually("its roots", lambda site=site: lab.get(site.namespace, "configmap", f"{site.name}-roots"))
    assert not any(site.ready_pods() for site in sites)
    run(sites[0], "Setting up", SITES=" ".join(addresses(sites)))
    settle(sites)
    return sites


def settle(sites, seconds=600):
    for site in sites * 2:
        site.settled(seconds)


def regions_of(namespace, other_namespace):
    return [Cluster(namespace, "east"), Cluster(other_namespace, "west"), Cluster(other_namespace, "mid")]


def has_states(site, seconds=420, **wanted):
    def holds(status):
        return {region["dataCenter"]: region["state"] for region in status.get("regions", [])} == wanted

    site.until(f"the regions {wanted}", holds, seconds)


def coordinators_by_site(site):
    return {one["name"]: one["coordinators"] for one in site.status()["sites"]}


def lose(site):
    lab.forbid_new_pods(site.namespace)
    selector = f"foundationdb.org/managed-cluster={site.name}"
    kubectl("-n", site.namespace, "delete", "pods", "-l", selector, "--grace-period=1")


def roll_together(sites, rolled, sample):
    """Fails if pods of two sites are ever down at once."""
    before, total = [site.pod_ids() for site in rolled], {site.name: len(site.pods()) for site in sites}
    for site in rolled:
        changed = lab.get(site.namespace, "fdb", site.name)
        main_container(changed)["env"] = [{"name": "ROLLED", "value": sample}]
        site.edit({"processes": changed["spec"]["processes"]})

    def is_done():
        down = [{site.name for site in sites if len(site.ready_pods()) < total[site.name]} for _ in range(2)]
        assert len(down[0] & down[1]) <= 1, down
        return not any(site.pod_ids() & old for site, old in zip(rolled, before, strict=True))

    eventually("the rolls", is_done, 1200, lambda: "".join(site.describe() for site in rolled))
    settle(sites)


def test_two_regions_switch_over_lose_one_drop_it_and_take_it_back(namespace, other_namespace, record_property):
    east, west, mid = sites = set_up("regions", regions_of(namespace, other_namespace))
    has_states(mid, east="Active", west="Standby")
    assert coordinators_by_site(west) == {"east": 3, "mid": 3, "west": 3}
    assert len({site.secret("tls-ca")["tls.key"] for site in sites}) == 3
    eventually("no warning", lambda: not any(site.status().get("problems") for site in sites), 180, east.describe)
    with (
        applications.writer(east, timeout=90, pause=2, prefix="east") as in_east,
        applications.writer(west, timeout=90, pause=2, prefix="west") as in_west,
    ):
        rehearsal = ["fdb", "switchover", "-n", mid.namespace, "-c", "mid", "west", "--dry-run"]
        eventually("west to be fit", lambda: "can take over" in kubectl(*rehearsal, check=False).stdout)
        run(mid, "Switching over", REGION="west")
        eventually("west to serve", lambda: east.database().get("active_primary_dc") == "west")
        run(west, "Switching over", 1)
        has_states(west, east="Active", west="Standby")
        record_property("longest gap in switching over and back", in_west.longest_gap())
        settle(sites)

        lose(east)
        west.problem("RegionAway", 240)
        in_west.goes_on()
        record_property("longest gap in losing the active region", in_west.longest_gap())
        assert "region east: Away" in run(west, "A region is lost")
        assert "is available" in fdb(west, "failover", "-c", "west", "--accept-data-loss-in", "east", expect=2)
        before = west.pod_ids()
        kubectl("-n", west.namespace, "delete", "pod", "west-storage-2")
        eventually("the pod to be repaired", lambda: len(west.ready_pods()) == 4 and west.pod_ids() != before)
        in_west.goes_on()

        run(west, "A region is lost", 1, REGION="east")
        assert west.status()["databaseConfiguration"]["usable_regions"] == 1
        # Its manifest still has two usable regions, with itself as the preferred one.
        lab.allow_new_pods(east.namespace)
        settle(sites)
        has_states(east, west="Active")
        run(east, "A region is lost", 3)
        has_states(west, east="Active", west="Standby")
        in_east.goes_on()
        settle(sites)
    assert coordinators_by_site(east) == {"east": 3, "mid": 3, "west": 3}


def test_two_regions_change_a_ca_roll_and_upgrade(namespace, other_namespace, two_series, record_property):
    old, new = two_series
    quick = general(customParameters=["knob_client_register_interval=20"])
    with operator_pod.managing(*two_series):
        east, west, mid = sites = set_up("regions", regions_of(namespace, other_namespace), quick, {"version": old})
        with (
            applications.writer(east, timeout=90, pause=3, versions=two_series, prefix="east") as in_east,
            applications.writer(west, timeout=90, pause=3, versions=two_series, prefix="west") as in_west,
        ):
            before, serial = [site.incarnations() for site in sites], west.serves()
            old_key = pki.keys(west.secret("tls-ca")["tls.crt"])
            west.rotate("ca")
            west.waits("RotatingTls", "does not trust the new CA")
            assert west.serves() == serial
            link(sites)
            west.serves(other_than=serial)
            west.problem("SitesNotLinked", 180, "still admits")
            link(sites)
            eventually("the old root to go", lambda: not old_key & pki.keys(east.secret("client")["ca.crt"]))
            assert [site.incarnations() for site in sites] == before
            assert in_east.failures() == in_west.failures() == []

            roll_together(sites, [west, mid], "regions")

            upgrade = {"version": new}
            for site in (east, west):
                site.edit(upgrade)
            east.waits("Upgrading", "site mid has staged it too")
            mid.edit(upgrade)
            for site in sites:
                site.until(new, lambda status: status.get("runningVersion") == new, 420)
            in_west.goes_on()
            has_states(mid, east="Active", west="Standby")
            record_property("longest gap", in_west.longest_gap())
            settle(sites, 900)
            assert [process["version"] for process in west.database()["processes"].values()] == [new] * 11


def test_a_forced_failover_loses_no_more_than_it_said(namespace, other_namespace):
    east, west, mid = sites = regions_of(namespace, other_namespace)
    regions = manifest("regions", east)["spec"]["databaseConfiguration"]["regions"]
    no_mode = {"regions": [{"datacenters": region["datacenters"]} for region in regions]}
    set_up("regions", sites, {"databaseConfiguration": no_mode})
    assert "loses commits" in west.problem("CannotFailOver")["message"]
    west.fill()
    filled_at = time.time()
    lab.throughout("the database is up", lambda: mid.condition("Available")["status"] == "True", 50)

    lose(east)
    west.until("an outage", lambda status: clusters.condition(status, "Available").get("status") == "False")
    assert "not available" in fdb(west, "drop-region", "-c", "west", "east", "--yes", expect=2)
    said = fdb(west, "failover", "-c", "west", "--accept-data-loss-in", "east", "--dry-run")
    since = datetime.datetime.fromisoformat(re.search(r"since (\S+) MAY BE LOST", said)[1])
    run(west, "A region is lost", 2, REGION="east")
    assert since.timestamp() > filled_at and west.is_filled()
    west.put("after", "failover")

    lab.allow_new_pods(east.namespace)
    settle(sites)
    has_states(east, west="Active")
    assert east.has("after", "failover")


def test_each_site_is_one_zone(namespace):
    one, two, three = sites = [Cluster(namespace, name) for name in ["one", "two", "three"]]
    set_up("kubernetes-clusters", sites)
    assert one.database()["configuration"]["redundancy_mode"] == "double"
    assert set(one.zones().values()) == set(coordinators_by_site(one)) == {"one", "two", "three"}
    with applications.writer(one, timeout=60, pause=2):
        roll_together(sites, [two, three], "kubernetes-clusters")


def test_each_site_is_one_data_hall(namespace):
    sites = set_up("data-halls", [Cluster(namespace, f"hall-{hall}") for hall in "abc"])
    assert sites[0].fill().database()["configuration"]["redundancy_mode"] == "three_data_hall"
    assert coordinators_by_site(sites[1]) == {"hall-a": 3, "hall-b": 3, "hall-c": 3}
    sites[0].whole().stop()
    assert sites[1].is_filled()
