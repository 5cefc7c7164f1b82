"""With the highest member broken, the rest start, and it is named and tried last."""

import time
from contextlib import contextmanager

import pytest

import applications
import lab
from clusters import START_ORDER, condition
from lab import eventually, kubectl

BAD, OTHERS = START_ORDER[0], START_ORDER[1:]
# A file where the data folder should be, put there at every boot of the bad member's pod until it is mended.
DAMAGE = f"""case $(hostname) in *{BAD}) [ -e /data/mended ] || touch /data/1 ;; esac"""


@contextmanager
def unschedulable(cluster):
    term = {"topologyKey": "kubernetes.io/os", "labelSelector": {"matchLabels": {"foundationdb.org/fdb-process-group-id": BAD}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    applications.start_pod(cluster.namespace, "repellent", "none", "sleep 9999", affinity=affinity, nodeName="n1")
    yield {}, "PodUnschedulable", "anti-affinity"
    # The scheduler would take minutes to look at the pending pod again.
    kubectl("-n", cluster.namespace, "delete", "pod", "repellent", f"sample-{BAD}")


@contextmanager
def refused(cluster):
    group, name = "admissionregistration.k8s.io/v1", cluster.namespace
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    check = {"expression": f"request.namespace != '{name}' || !object.metadata.name.endsWith('{BAD}')", "message": "not this one"}
    lab.apply(name, lab.manifest(group, "ValidatingAdmissionPolicy", name, spec={"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}),
              lab.manifest(group, "ValidatingAdmissionPolicyBinding", name, spec={"policyName": name, "validationActions": ["Deny"]}))
    time.sleep(2)
    yield {}, "ObjectRefused", "not this one"
    kubectl("delete", "validatingadmissionpolicybinding,validatingadmissionpolicy", name)


@contextmanager
def crashing(cluster):
    context = {"runAsUser": 4059, "runAsNonRoot": True, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    damage = {"name": "damage", "image": lab.FDB_IMAGE, "command": ["sh", "-c", DAMAGE], "securityContext": context,
              "volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    yield {"processes": {"general": {"podTemplate": {"spec": {"initContainers": [damage]}}}}}, "ProcessExited", "ERROR"
    assert "ERROR" in cluster.logs(BAD)
    assert next(c for c in cluster.pods()[BAD]["status"]["conditions"] if c["type"] == "Ready")["status"] == "False"
    name = f"sample-{BAD}.sample.{cluster.namespace}.svc.cluster.local"
    assert cluster.pods()[BAD]["status"]["podIP"] in cluster.exec("log-1", "nslookup", "-type=a", name), "unready, but in DNS"
    cluster.exec(BAD, "sh", "-c", "touch /var/fdb/data/mended; rm /var/fdb/data/1")


@pytest.mark.parametrize("fault", [pytest.param(unschedulable, marks=pytest.mark.core), refused, pytest.param(crashing, marks=pytest.mark.core)])
def test_the_highest_member_holds_up_no_other(cluster, fault, record_property):
    def serves_without_it(reason, words):
        cluster.until("the others to serve", lambda status: condition(status, "Available").get("status") == "True" and status["members"] == "5/6")
        cluster.problem(reason, containing=words, object=f"Pod/sample-{BAD}")
        assert cluster.condition("Ready")["reason"] == reason
        assert [member for member in cluster.start_order() if member != BAD] == OTHERS
        assert [member for member, group in cluster.members().items() if "startsLast" in group] == [BAD]

    with fault(cluster) as (spec, reason, words):
        began = time.monotonic()
        cluster.create({"startup": None}, spec)
        serves_without_it(reason, words)
        record_property("seconds from apply to available", round(time.monotonic() - began))
        cluster.put("known", "value")

        cluster.stop()
        cluster.edit({"stopped": False})
        serves_without_it(reason, words)
        assert cluster.has("known", "value")
    eventually(f"{BAD} to join", lambda: cluster.members()[BAD]["ready"], 180, cluster.describe)
    assert cluster.ready().start_order() == [*OTHERS, BAD]
