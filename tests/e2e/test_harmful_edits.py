"""An edit is proven or taken back."""

import time
from contextlib import contextmanager

import pytest

import applications
import lab
from clusters import ON_NODES, TINY, general, main_container
from lab import eventually, kubectl

pytestmark = pytest.mark.real_fdb

THREE = {"processCounts": {"storage": 3, "log": -1, "stateless": 1}}
NO_COMMITS = ["knob_start_transaction_batch_interval_min=600", "knob_start_transaction_batch_interval_max=600"]


def template(manifest):
    return manifest["spec"]["processes"]["general"]["podTemplate"]


def pod_ids(cluster):
    return {member: pod["metadata"]["uid"] for member, pod in cluster.pods().items()}


def heals(cluster, member):
    before = pod_ids(cluster)[member]
    kubectl("-n", cluster.namespace, "delete", "pod", f"sample-{member}")

    def back():
        return pod_ids(cluster).get(member) != before and member in cluster.ready_pods()

    eventually(f"{member} to be back", back, 90, cluster.describe)


@contextmanager
def policy_against(namespace, expression):
    """Refuses new pods for which this does not hold."""
    version = "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression, "message": "not here"}]}
    here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}
    binding = {"policyName": namespace, "validationActions": ["Deny"], "matchResources": here}
    lab.apply(
        "default",
        lab.manifest(version, "ValidatingAdmissionPolicy", namespace, spec=policy),
        lab.manifest(version, "ValidatingAdmissionPolicyBinding", namespace, spec=binding),
    )
    try:
        yield
    finally:
        kubectl("delete", "validatingadmissionpolicy,validatingadmissionpolicybinding", namespace)


def test_options_that_stop_commits_are_put_back(cluster, record_property):
    def having():
        return [member for member in cluster.pods() if "interval_min" in cluster.exec(member, "ps", "-o", "args").strip()]

    cluster.create(THREE, ON_NODES).whole()
    with applications.writer(cluster, timeout=5, pause=1) as writer:
        cluster.edit(general(customParameters=NO_COMMITS))
        cluster.problem("OptionsRejected", 120, containing="commit")
        eventually("the old options", lambda: not having(), 30)
        writer.goes_on()
        before = cluster.incarnations()
        time.sleep(15)
        assert cluster.incarnations() == before and cluster.condition("Ready")["reason"] == "OptionsRejected"
        record_property("longest gap between commits, seconds", writer.longest_gap())

        cluster.edit(general(customParameters=["knob_max_trace_lines=999999"]))
        assert all("max_trace_lines" in process["command_line"] for process in cluster.settled().database()["processes"].values())


def test_a_repair_uses_the_last_template_that_worked(cluster):
    cluster.create(THREE, ON_NODES).whole()
    with applications.writer(cluster, pause=3) as writer:
        edited = cluster.manifest(THREE, ON_NODES)
        template(edited)["spec"]["nodeSelector"] = {"no": "where"}
        lab.apply(cluster.namespace, edited)
        other = "storage-2" if cluster.problem("PodUnschedulable")["object"] == "Pod/sample-storage-1" else "storage-1"
        heals(cluster, other)
        assert "nodeSelector" not in cluster.pods()[other]["spec"]
        writer.goes_on()
        cluster.create(THREE, ON_NODES).settled()


def test_an_option_reaches_only_pods_that_have_its_variable(cluster):
    def edit(variable):
        edited = cluster.manifest(THREE, ON_NODES, general(customParameters=[f"locality_row=${variable}"]))
        main_container(edited)["env"] = [{"name": variable, "value": variable.lower()}]
        lab.apply(cluster.namespace, edited)
        told = set()

        def is_settled(status):
            told.update(problem["reason"] for problem in status.get("problems", []))
            return cluster.condition("Progressing").get("reason") == "Settled" or "OptionsRejected" in told

        cluster.until("the edit", is_settled, 480)
        assert {process["locality"]["row"] for process in cluster.database()["processes"].values()} == {variable.lower()}
        return told

    cluster.create(THREE, ON_NODES).whole()
    with applications.writer(cluster, pause=3):
        assert not edit("ROW") & {"VariableUnset", "OptionsRejected"}
        # Now neither kind of pod could start with the other's options.
        assert "OptionsRejected" not in edit("LINE")


def test_what_kubernetes_would_refuse_is_found_before_anything_is_deleted(cluster):
    everything = {"automationOptions": {"deletionMode": "All"}}
    cluster.create(TINY, everything).ready()
    valid = cluster.secret("last-valid-spec")
    with applications.writer(cluster, pause=3):
        edited = cluster.manifest(TINY, everything)
        template(edited)["metadata"] = {"labels": {"team": "no spaces allowed"}}
        lab.apply(cluster.namespace, edited)
        cluster.problem("ObjectRefused", 30, field="spec.processes.general.podTemplate", containing="no spaces allowed")
        heals(cluster, "stateless-1")
        assert cluster.secret("last-valid-spec")["spec.json"] == valid["spec.json"]

        with policy_against(cluster.namespace, "!has(object.spec.hostAliases)"):
            edited = cluster.manifest(TINY, everything)
            template(edited)["spec"]["hostAliases"] = [{"ip": "10.0.0.1", "hostnames": ["other"]}]
            probe = lab.manifest("v1", "Pod", "probe", spec={**cluster.pods()["stateless-1"]["spec"], "hostAliases": [{"ip": "10.0.0.1"}]})

            def is_refused():
                return kubectl("-n", cluster.namespace, "create", "--dry-run=server", "-f-", stdin=lab.json.dumps(probe), check=False)

            eventually("the policy", lambda: "not here" in is_refused().stderr)
            before = pod_ids(cluster)
            lab.apply(cluster.namespace, edited)
            cluster.problem("ObjectRefused", 30, containing="not here")
            lab.throughout("no pod is deleted", lambda: pod_ids(cluster) == before, 5)
        assert all("hostAliases" in pod["spec"] for pod in cluster.settled().pods().values())


def unwritable_traces(manifest):
    template(manifest)["spec"]["volumes"] = [{"name": "fdb-trace-logs", "configMap": {"name": "kube-root-ca.crt"}}]


def unready_sidecar(manifest):
    context = {"runAsUser": 4059, "runAsNonRoot": True, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    template(manifest)["spec"]["containers"].append(
        {
            "name": "shipper",
            "image": lab.FDB_IMAGE,
            "command": ["sh", "-c", "trap exit TERM; sleep 9999 & wait"],
            "securityContext": context,
            "readinessProbe": {"tcpSocket": {"port": 9}},
        }
    )


@pytest.mark.parametrize(("harm", "cause"), [(unwritable_traces, "/var/log/fdb-trace-logs"), (unready_sidecar, "shipper")])
def test_a_roll_stops_at_the_first_zone_whose_pods_are_not_well(cluster, harm, cause):
    cluster.create(THREE, ON_NODES).whole()
    before = pod_ids(cluster)
    zones = {member: group["faultDomain"] for member, group in cluster.members().items()}

    def rolled():
        return {zones[member] for member, uid in before.items() if pod_ids(cluster).get(member) != uid}

    with applications.writer(cluster, pause=3):
        edited = cluster.manifest(THREE, ON_NODES)
        harm(edited)
        lab.apply(cluster.namespace, edited)
        (first,) = eventually("the first zone", rolled)
        lab.throughout("only the first zone is rolled", lambda: rolled() == {first}, 80)
        cluster.waits("UpdatingPods", cause, 10)
        cluster.create(THREE, ON_NODES).settled()
