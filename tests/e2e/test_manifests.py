"""What the schema takes, and what becomes of a manifest that cannot be met."""

import pytest
import yaml

import applications
import lab
from clusters import TINY, Cluster, main_container
from lab import eventually, kubectl


@pytest.mark.core
@pytest.mark.parametrize("spec, words", [
    ({"version": "7.3"}, "must look like 7.3.79"),
    ({"version": "6.3.25"}, "7.1.0 or later"),
    ({"processes": {"log": {"customParameters": ["datadir = /tmp"]}}}, "datadir is set by the operator"),
    ({"tls": {"secretRef": {"name": "a"}, "certManager": {"issuerRef": {"name": "b"}}}}, "not both"),
    ({"tls": {"gracePeriod": "a week"}}, "gracePeriod"),
    ({"routing": {"podIPFamily": 5}}, "must be 4 or 6"),
    ({"databaseConfiguration": {"redundancy_mode": "quadruple"}}, "Unsupported value"),
])
def test_impossible_values_are_refused_at_apply_time(spec, words):
    text = yaml.safe_dump(Cluster("default").manifest(spec))
    result = kubectl("apply", "--dry-run=server", "-f", "-", stdin=text, check=False)
    assert result.returncode != 0 and words in result.stderr


@pytest.mark.core
def test_a_resource_that_cannot_be_parsed_or_met_stops_no_other(namespace, operator_stays_up):
    make = lambda name, *changes: Cluster(namespace, name).create(TINY, *changes)
    # As a resource stored under a laxer CRD would be.
    crd, path = "crd/foundationdbclusters.apps.foundationdb.org", "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/stopped/type"
    retype = lambda kind: kubectl("patch", crd, "--type=json", "-p", f'[{{"op": "replace", "path": "{path}", "value": "{kind}"}}]')
    retype("string")
    try:
        eventually("the laxer schema", lambda: lab.apply(namespace, Cluster(namespace, "unparsable").manifest({"stopped": "maybe"}), check=False).returncode == 0)
    finally:
        retype("boolean")
    expected = [
        (Cluster(namespace, "unparsable"), "InvalidSpec", "spec.stopped"),
        (make("too-few", {"databaseConfiguration": {"redundancy_mode": "triple"}}), "InvalidSpec", "spec.processCounts"),
        (make("dotted.name"), "InvalidSpec", "metadata.name"),
        (make("no-client", {"version": "7.1.67"}), "ClientMissing", "spec.version"),
        (make("regions", {"databaseConfiguration": {"usable_regions": 2}}), "InvalidSpec", "spec.databaseConfiguration.regions"),
    ]
    good = make("good", {"processCounts": {"tester": 1}})
    for cluster, reason, field in expected:
        cluster.problem(reason, field=field)
        assert cluster.condition("Ready")["reason"] == reason and cluster.pods() == {}
    applied = good.ready().condition("SpecApplied")
    assert applied["status"] == "False" and "spec.processCounts.tester" in applied["message"]


def test_mistakes_made_at_creation_are_named_and_mended_by_an_edit(cluster):
    cluster.create({"version": "7.3.999", "faultDomain": {"key": "kubernetes.io/os"}, "routing": {"dnsDomain": "wrong.test"},
                    "processes": {"general": {"customParameters": ["no_such_option=1"]}}})
    cluster.problem("ImageUnavailable", containing="7.3.999")
    cluster.edit({"version": lab.VERSION})
    cluster.problem("NotEnoughFaultDomains", containing="they are in 1 (linux)")
    cluster.edit({"faultDomain": {"key": "foundationdb.org/none"}})
    cluster.problem("DnsFailed", 120, containing=".svc.wrong.test does not resolve")
    cluster.edit({"routing": None})
    cluster.problem("ProcessExited", containing="unknown option: `--no_such_option'")
    cluster.edit({"processes": {"general": {"customParameters": None}}})
    cluster.ready().put("known", "value")


@pytest.mark.real_fdb
def test_the_fields_that_work_reach_the_database(cluster):
    manifest = cluster.manifest({
        "processGroupIDPrefix": "east", "dataCenter": "dc1", "dataHall": "h1", "logGroup": "group; kill", "storageServersPerPod": 2,
        "logServersPerPod": 2, "faultDomain": {"key": "topology.kubernetes.io/zone"},
        "processCounts": {"storage": 3, "log": 1, "stateless": -1, "cluster_controller": 1},
        "databaseConfiguration": {"storage_engine": "memory", "logs": 2, "commit_proxies": 1, "resolvers": 2},
        "mainContainer": {"imageConfigs": [{"version": "7.1.0", "tag": "never"}, {"baseImage": "docker.io/foundationdb/fdb-kubernetes-monitor"}]},
        "labels": {"matchLabels": {"team": "data"}, "resourceLabels": {"cost": "high"}, "processClassLabels": ["role"]},
        "processes": {"general": {"customParameters": ["locality_rack = $RACK", "knob_no_such_knob=1"]}},
    })
    main_container(manifest)["env"] = [{"name": "RACK", "value": "r7"}]
    lab.apply(cluster.namespace, manifest)
    database, pods = cluster.ready().database(), cluster.pods()

    wanted = {"redundancy_mode": "double", "storage_engine": "memory", "logs": 2, "commit_proxies": 1, "grv_proxies": 1, "resolvers": 2}
    assert wanted.items() <= database["configuration"].items()
    assert len(database["processes"]) == 9
    for process in database["processes"].values():
        locality = process["locality"]
        pod = pods[locality["instance_id"].removeprefix("east-").replace("_", "-")]
        assert (locality["dcid"], locality["data_hall"], locality["rack"]) == ("dc1", "h1", "r7")
        assert locality["zoneid"] == pod["spec"]["nodeName"].replace("n", "z")
        assert "--loggroup=group; kill" in process["command_line"]
        assert {"team": "data", "cost": "high", "role": process["class_type"]}.items() <= pod["metadata"]["labels"].items()
        assert pod["spec"]["containers"][0]["image"] == f"mirror.test/{lab.FDB_IMAGE}"
    coordinators = [host.split(".")[0].removeprefix("sample-") for host in database["connection_string"].split("@")[1].split(",")]
    assert len({pods[member]["spec"]["nodeName"] for member in coordinators}) == 3
    assert cluster.problem("ServerWarning", containing="no_such_knob")["severity"] == "warning"
    # With too little storage_memory, the database works only until it has measured its space.
    space = lambda: cluster.database().get("data", {}).get("least_operating_space_bytes_storage_server", 0)
    eventually("the memory engine to have room", space)
    assert cluster.fill().is_filled()


@pytest.mark.real_fdb
def test_skip_growth_and_edits_that_cannot_be_applied(cluster):
    cluster.create(TINY, {"automationOptions": {"configureDatabase": False}})
    cluster.until("the wait for the user", lambda status: any(wait["reason"] == "ConfigureDisabled" for wait in status.get("waitingFor", [])))
    assert cluster.secret("client") is None
    cluster.fdbcli("configure new single ssd-2 logs=1 proxies=3 resolvers=1")
    cluster.edit({"automationOptions": None})
    cluster.ready().put("known", "value")

    cluster.edit({"skip": True, "processCounts": {"storage": 3}})
    cluster.until("Skipped", lambda status: status and cluster.condition("Ready")["reason"] == "Skipped")
    lab.throughout("a skipped cluster does not grow", lambda: len(cluster.pods()) == 2, 5)
    cluster.edit({"skip": False})
    assert cluster.ready().start_order()[-2:] == ["storage-3", "storage-2"]

    before = cluster.incarnations()
    cluster.edit({"version": "7.2.0", "routing": {"dnsDomain": "other.test"}, "automationOptions": {"killProcesses": False},
                  "processes": {"general": {"customParameters": ["locality_rack=new"]}}})
    for field in ["version", "routing.dnsDomain", "automationOptions.killProcesses"]:
        cluster.problem("ChangeNotApplied", field=f"spec.{field}")
    assert cluster.condition("Available")["status"] == "True" and cluster.incarnations() == before
    cluster.edit({"version": lab.VERSION, "routing": None})
    cluster.stop()
    cluster.edit({"stopped": False})
    assert {process["locality"]["rack"] for process in cluster.ready().database()["processes"].values()} == {"new"}
    assert cluster.has("known", "value")


@pytest.mark.real_fdb
def test_the_official_sample(permissive_namespace, outside_file):
    objects = list(yaml.safe_load_all(outside_file("UPSTREAM_OPERATOR_DIST", "sample-cluster.yaml").read_text()))
    objects[-1]["spec"]["version"] = lab.VERSION
    lab.apply(permissive_namespace, *objects)
    cluster = Cluster(permissive_namespace, "test-cluster").ready(600)
    assert cluster.status()["members"] == "8/8"
    assert "is `world'" in applications.run_sample(permissive_namespace, "test-cluster-client")
