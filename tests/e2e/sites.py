"""The sites of one database, as docs/regions.md sets them up."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import api
import clusters
import lab
import runbooks
from clusters import Cluster, main_container
from lab import eventually, kubectl

SHORT_GRACE = {"tls": {"gracePeriod": "10s"}}


def manifest(sample, site, *changes):
    (found,) = (item for item in clusters.sample(sample) if item["metadata"]["name"] == site.name)
    for change in [{"startup": {"lateAfterSeconds": 60}}, SHORT_GRACE, *changes]:
        found = lab.merged(found, {"spec": change})
    return found


def run(site, heading, block=0, **variables):
    return runbooks.run(site, heading, block, "regions", **variables)


def addresses(sites):
    return [f"{site.namespace}/{site.name}" + "@second" * (site.namespace in api.IN_SECOND) for site in sites]


def link(sites):
    return kubectl("fdb", "link", *addresses(sites))


def apply(sample, sites, *changes):
    for site in reversed(sites):
        lab.apply(site.namespace, manifest(sample, site, *changes))
    for site in sites:
        site.waits("WaitingForSites")
        if site.status()["tls"]["source"] != "HandWired":
            eventually("its roots", lambda site=site: lab.get(site.namespace, "configmap", f"{site.name}-roots"))
    assert not any(site.ready_pods() for site in sites)


def set_up(sample, sites, *changes):
    apply(sample, sites, *changes)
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


@contextmanager
def one_at_a_time(sites):
    """Fails if pods of two sites are ever down at once. Yields the names of those that were down, in turn."""
    total, done, seen = {site.name: len(site.pods()) for site in sites}, threading.Event(), []

    def watch():
        while not done.wait(0.5):
            down = [{site.name for site in sites if len(site.ready_pods()) < total[site.name]} for _ in range(2)]
            if (names := down[0] & down[1]) and [names] != seen[-1:]:
                seen.append(names)

    with ThreadPoolExecutor() as pool:
        watching = pool.submit(watch)
        try:
            yield seen
        finally:
            done.set()
        watching.result()
    assert seen and all(len(names) == 1 for names in seen), seen


def change_template(site, value):
    """Returns a test of whether every pod has been recreated."""
    before, changed = site.pod_ids(), lab.get(site.namespace, "fdb", site.name)
    main = main_container(changed)
    main["env"] = [*(one for one in main.get("env", []) if one["name"] != "ROLLED"), {"name": "ROLLED", "value": value}]
    site.edit({"processes": changed["spec"]["processes"]})
    return lambda: not site.pod_ids() & before


def roll_together(sites, rolled):
    with one_at_a_time(sites):
        rolls = [change_template(site, "together") for site in rolled]
        eventually("the rolls", lambda: all(is_done() for is_done in rolls), 1200, rolled[0].describe)
        settle(sites)
