"""Sites in two Kubernetes clusters, each with its own operator."""

import pytest

import applications
import lab
import official
import operator_pod
import pki
import second_kubernetes
from clusters import Cluster, condition, general
from lab import eventually, kubectl
from official import Inherited
from sites import (
    addresses,
    apply,
    change_template,
    coordinators_by_site,
    has_states,
    one_at_a_time,
    regions_of,
    run,
    set_up,
    settle,
)

pytestmark = [pytest.mark.real_fdb, pytest.mark.long]


@pytest.fixture
def far_namespace():
    with second_kubernetes.running() as name:
        yield name


def test_the_link_a_cut_and_a_failover(far_namespace, namespace, record_property):
    east, west, mid = sites = regions_of(namespace, far_namespace)
    apply("regions", sites)
    with second_kubernetes.dropping("tcp dport 4500"):
        with second_kubernetes.dropping("udp sport 53"):
            run(east, "Setting up", SITES=" ".join(addresses(sites)))
            west.problem("AdminFailed", containing="the operator of this site cannot resolve east-storage-")
        west.waits("WaitingForDatabase", "the operator of site east resolves west-")
        assert not west.ready_pods() and not mid.ready_pods()
    settle(sites)
    has_states(mid, east="Active", west="Standby")
    assert west.status()["connectionString"].count(".svc.second.test:") == 6
    assert west.secret("tls-ca")["tls.key"] != east.secret("tls-ca")["tls.key"]
    with (
        applications.writer(east, timeout=30, pause=1, prefix="east") as in_east,
        applications.writer(west, timeout=90, pause=2, prefix="west") as in_west,
    ):
        before = [site.pod_ids() for site in sites]
        with second_kubernetes.cut():
            east.until("an outage", lambda status: condition(status, "Available").get("status") == "False")
            committed = len(in_east.commits())
            west.problem("RegionAway", 240)
            in_west.goes_on()
            record_property("longest gap in the cut", in_west.longest_gap())
            run(west, "A region is lost", 1, REGION="east")
            lab.throughout("the side that is cut off commits nothing", lambda: len(in_east.commits()) == committed, 20)
            assert [site.pod_ids() for site in sites] == before

        settle(sites)
        has_states(east, west="Active")
        in_east.goes_on()
        run(east, "A region is lost", 3)
        has_states(west, east="Active", west="Standby")
        run(east, "Switching over", REGION="west")
        eventually("west to serve", lambda: east.database().get("active_primary_dc") == "west")
        settle(sites)
    assert coordinators_by_site(east) == {"east": 3, "mid": 3, "west": 3}


def test_sites_under_both_operators_share_a_database(outside_file, far_namespace, permissive_namespace, record_property):
    dist = outside_file("UPSTREAM_OPERATOR_DIST", "manager").parent
    one, two, three = sites = [
        Inherited(permissive_namespace, "one"),
        Inherited(permissive_namespace, "two"),
        Cluster(far_namespace, "three"),
    ]
    files = pki.Identity("db", pki.authority()).files()
    for namespace in (permissive_namespace, far_namespace):
        official.add_account(namespace)
        lab.put_secret(namespace, "sample-tls", files)
    account = general(podTemplate={"spec": {"serviceAccountName": official.ACCOUNT, "securityContext": {"fsGroup": 4059}}})
    wired = three.manifest(account, overlay="hand-wired")["spec"]
    common = {key: wired[key] for key in ["mainContainer", "processes"]} | {"minimumUptimeSecondsForBounce": 10}
    set_up("kubernetes-clusters", sites, common)
    claims = one.fill().whole().claim_ids()

    def states():
        return {site["name"]: site["state"] for site in three.status().get("sites", [])}

    lab.put_secret(far_namespace, "own", {**files, "cluster-file": three.status()["connectionString"]})
    with applications.writer(three, "own", timeout=60, pause=2) as writer, one_at_a_time(sites) as turns:
        operator_pod.scale(0)
        for site in (one, two):
            status, said = operator_pod.command("handback", "-n", site.namespace, site.name)
            assert status == 0 and "It will replace no member" in said, said
        with official.installed(dist, files):
            is_rolled = change_template(three, "beside the hand-back")
            one.reconciled(), two.reconciled()
            eventually("our roll", is_rolled, 600, three.describe)
            three.settled()
            assert states() == {"one": "Official", "two": "Official", "three": "This"}

            # For a cordoned node, our site takes the lock and keeps it.
            kubectl("-n", far_namespace, "cordon", "n1")
            eventually("our lock", lambda: r"\x02three\x00" in three.fdbcli(f"option on ACCESS_SYSTEM_KEYS; get {official.LOCK}"))
            before, is_rolled = two.pod_ids(), change_template(two, "under our lock")
            eventually("its refusal", lambda: '"currentLockOwnerID":"three"' in official.logs(200), 240, official.logs)
            assert two.pod_ids() == before
            kubectl("-n", far_namespace, "uncordon", "n1")
            rolls = [is_rolled, change_template(three, "beside its roll")]
            eventually("both rolls", lambda: all(is_done() for is_done in rolls), 900, three.describe)
            two.reconciled(), three.settled()

        eventually("the take-over", lambda: len(one.agents() + two.agents()) == 4, 900, one.describe)
        settle(sites)
        eventually("the sites to agree", lambda: states() == {"one": "Agrees", "two": "Agrees", "three": "This"})
        record_property("sites that were down, in turn", [name for names in turns for name in names])
        record_property("longest gap", writer.longest_gap())
    assert one.claim_ids() == claims and one.is_filled()
