"""Several resources run one database, each under its own CA. The commands are those of docs/regions.md."""

import datetime
import re
import time
from contextlib import ExitStack

import pytest

import applications
import cert_manager
import clusters
import lab
import operator_pod
import pki
from backups import Backup, Restore, check_restored
from clusters import TINY, Cluster, general
from lab import eventually, kubectl
from plugin import fdb
from sites import (
    addresses,
    coordinators_by_site,
    has_states,
    link,
    lose,
    manifest,
    regions_of,
    roll_together,
    run,
    set_up,
    settle,
)

pytestmark = [pytest.mark.real_fdb, pytest.mark.long]


def add_by_gitops(sample, sites):
    for site in sites:
        lab.apply(site.namespace, manifest(sample, site))
    for site in sites:
        eventually("its roots", lambda site=site: lab.get(site.namespace, "configmap", f"{site.name}-roots"))
    by_name = {site.name: site for site in sites}
    for item in filter(None, lab.documents(kubectl("fdb", "link", "--print", *addresses(sites)))):
        if item["kind"] == "FoundationDBCluster":
            item = lab.merged(manifest(sample, by_name[item["metadata"]["name"]]), item)
        lab.apply(item["metadata"]["namespace"], item)
    settle(sites)


def rehearse(site):
    command = ["fdb", "switchover", "-n", site.namespace, "-c", site.name, site.name, "--dry-run"]
    eventually("it to be fit to take over", lambda: "can take over" in kubectl(*command, check=False).stdout, 240)


def test_a_second_region_is_added_switched_to_left_alone_and_joined_again(namespace, other_namespace, record_property):
    east, west, mid = sites = regions_of(namespace, other_namespace)
    alone = {"usable_regions": 1, "regions": [{"datacenters": [{"id": "east", "priority": 2}]}]}
    lab.apply(east.namespace, manifest("regions", east, {"databaseConfiguration": alone}))
    east.settled().fill()
    with ExitStack() as stack:
        in_east = stack.enter_context(applications.writer(east, timeout=90, pause=2, prefix="east"))
        add_by_gitops("regions", sites)
        has_states(mid, east="Active", west="Standby")
        assert coordinators_by_site(west) == {"east": 3, "mid": 3, "west": 3}
        assert len({site.secret("tls-ca")["tls.key"] for site in sites}) == 3
        eventually("no warning", lambda: not any(site.status().get("problems") for site in sites), 180, east.describe)
        assert in_east.failures() == []
        record_property("longest gap in adding the region", in_east.longest_gap())

        in_west = stack.enter_context(applications.writer(west, timeout=90, pause=2, prefix="west"))
        rehearse(west)
        run(mid, "Switching over", REGION="west")
        eventually("west to serve", lambda: east.database().get("active_primary_dc") == "west")
        run(west, "Switching over", 1)
        has_states(west, east="Active", west="Standby")
        record_property("longest gap in switching over and back", in_west.longest_gap())
        settle(sites)

        mid.stop()
        west.problem("SiteAway", 180, "site mid")
        in_east.goes_on()
        mid.edit({"stopped": None})
        settle(sites)
        rehearse(west)

        lose(east)
        west.problem("RegionAway", 240, "at the present rate of writes")
        operator_pod.await_metric('fdb_database_region{.*region="west",state="Active",at_risk="Everything"} 1')
        operator_pod.await_metric("fdb_database_log_room_seconds")
        in_west.goes_on()
        record_property("longest gap in losing the active region", in_west.longest_gap())
        assert "region east: Away" in run(west, "A region is lost")
        assert "is available" in fdb(west, "failover", "-c", "west", "--accept-data-loss-in", "east", expect=2)
        assert "east is away" in fdb(west, "drop-region", "-c", "west", "west", "--yes", expect=2)
        assert "runs no process" in fdb(east, "failover", "--accept-data-loss-in", "west", "--yes", expect=2)
        before = west.pod_ids()
        kubectl("-n", west.namespace, "delete", "pod", "west-storage-2")
        eventually("the pod to be repaired", lambda: len(west.ready_pods()) == 5 and west.pod_ids() != before)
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
    assert coordinators_by_site(east) == {"east": 3, "mid": 3, "west": 3} and east.is_filled()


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

            roll_together(sites, [west, mid])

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
            assert [process["version"] for process in west.database()["processes"].values()] == [new] * 13


def test_a_forced_failover_loses_no_more_than_it_said(namespace, other_namespace, record_property):
    east, west, mid = sites = regions_of(namespace, other_namespace)
    regions = manifest("regions", east)["spec"]["databaseConfiguration"]["regions"]
    no_mode = {"regions": [{"datacenters": region["datacenters"]} for region in regions]}
    set_up("regions", sites, {"databaseConfiguration": no_mode})
    assert "loses commits" in west.problem("CannotFailOver")["message"]
    writing = applications.writer(west, timeout=30, pause=0.5, may_lose=lambda at: at >= int(since))
    with writing as writer:
        west.fill()
        filled_at = time.time()
        lab.throughout("the database is up", lambda: mid.condition("Available")["status"] == "True", 50)

        lose(east)
        west.until("an outage", lambda status: clusters.condition(status, "Available").get("status") == "False")
        assert "not available" in fdb(west, "drop-region", "-c", "west", "east", "--yes", expect=2)
        said = fdb(west, "failover", "-c", "west", "--accept-data-loss-in", "east", "--dry-run")
        since = datetime.datetime.fromisoformat(re.search(r"since (\S+) MAY BE LOST", said)[1]).timestamp()
        run(west, "A region is lost", 2, REGION="east")
        assert since > filled_at and west.is_filled()
        west.put("after", "failover")
    record_property("writes that were lost", f"{len(writer.lost_writes())} of {len(writer.commits())}")

    lab.allow_new_pods(east.namespace)
    settle(sites)
    has_states(east, west="Active")
    assert east.has("after", "failover")


def test_the_last_site_goes_on_without_the_quorum(namespace, other_namespace):
    east, west, mid = sites = [Cluster(namespace, "east"), Cluster(other_namespace, "west"), Cluster(namespace, "mid")]
    set_up("regions", sites)
    has_states(west.fill(), east="Active", west="Standby")
    lab.throughout("the database is up", lambda: west.condition("Available")["status"] == "True", 15)
    earlier = west.status()["connectionString"].split("@")[0]
    for site in (east, mid):
        lose(site)
    west.problem("DatabaseUnavailable", containing="no quorum")

    run(west, "The quorum is lost too", REGION="east")
    assert west.is_filled()
    west.put("after", "failover")
    eventually("another ID", lambda: not west.status().get("connectionString", earlier).startswith(earlier), 240, west.describe)
    west.settled(300)

    lab.allow_new_pods(namespace)
    settle(sites)
    has_states(east, west="Active")
    assert east.has("after", "failover") and mid.has("after", "failover")


def test_each_site_is_one_zone(namespace):
    one, two, three = sites = [Cluster(namespace, name) for name in ["one", "two", "three"]]
    set_up("kubernetes-clusters", sites)
    assert one.database()["configuration"]["redundancy_mode"] == "double"
    assert set(one.zones().values()) == set(coordinators_by_site(one)) == {"one", "two", "three"}
    with applications.writer(one, timeout=60, pause=2):
        roll_together(sites, [two, three])


def test_a_site_stops_or_goes_only_once_the_others_can_do_without_it(namespace):
    one, two, three = set_up("kubernetes-clusters", [Cluster(namespace, name) for name in ["one", "two", "three"]])
    one.fill().whole().stop()
    two.edit({"stopped": True})
    two.problem("NeededByDatabase")
    kubectl("-n", namespace, "delete", "fdb", "two", "--wait=false")
    lab.throughout("it runs", lambda: len(two.ready_pods()) == 2, 20)
    assert three.is_filled()

    three.stop()
    eventually("it to go", lambda: not lab.get(namespace, "fdb", "two") and not two.pods())
    for site in (one, three):
        site.edit({"stopped": None})
    assert eventually("the data", lambda: one.condition("Available").get("status") == "True" and one.is_filled(), 240)

    one.edit({"stopped": True})
    one.problem("NeededByDatabase")
    run(one, "Stopping or deleting a site")
    one.waits("Stopped")


def test_each_site_is_one_data_hall(namespace):
    sites = set_up("data-halls", [Cluster(namespace, f"hall-{hall}") for hall in "abc"])
    assert sites[0].fill().database()["configuration"]["redundancy_mode"] == "three_data_hall"
    assert coordinators_by_site(sites[1]) == {"hall-a": 3, "hall-b": 3, "hall-c": 3}
    sites[0].whole().stop()
    assert sites[1].is_filled()


def test_sites_share_one_secret_and_one_that_joined_makes_the_backup(namespace, store):
    one, two, three = sites = [Cluster(namespace, name) for name in ["one", "two", "three"]]
    ca = pki.authority()
    for name in ["shared", "backups"]:
        lab.put_secret(namespace, name, pki.Identity(name, ca).files())
    set_up("kubernetes-clusters", sites, {"tls": {"secretRef": {"name": "shared"}, "backupSecretRef": {"name": "backups"}}})
    store.offer(namespace)
    lab.put_secret(namespace, "own", {**lab.read_secret(namespace, "shared"), **two.secret("client")})
    with applications.writer(one.fill(), "own", timeout=60, pause=2) as writer:
        backup = Backup(namespace).create({"clusterName": "two"}).ready(400)
        covered = time.time()
        backup.covers(covered + 2)
    copy = Cluster(namespace, "restored").create(TINY)
    Restore(namespace).create().ready(400)
    check_restored(three, copy, writer, covered)


def test_sites_share_one_issuer(namespace, record_property):
    record_property("cert-manager is real", cert_manager.IS_REAL)
    with cert_manager.installed(), cert_manager.running():
        lab.put_secret(namespace, "company-ca", pki.authority().files())
        lab.apply(namespace, lab.manifest("cert-manager.io/v1", "Issuer", "company", spec={"ca": {"secretName": "company-ca"}}))
        sites = [Cluster(namespace, name) for name in ["one", "two", "three"]]
        set_up("kubernetes-clusters", sites, {"tls": {"certManager": {"issuerRef": {"name": "company"}}}})
        assert "is `world'" in applications.run_sample(namespace, "three-client")
