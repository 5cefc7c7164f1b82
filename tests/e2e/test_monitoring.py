"""Metrics, alerts, the dashboard and the network policy."""

import json
import re
import subprocess
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

import applications
import lab
import operator_pod
from clusters import sample
from lab import eventually

MONITORING = lab.ROOT / "config/monitoring"
RULES = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["spec"]
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
PROMETHEUS = "127.0.0.1:19090"


@pytest.mark.core
def test_each_alert_fires_when_it_should_and_only_then(tmp_path):
    cases = yaml.safe_load((lab.ROOT / "tests/e2e/alerts.yaml").read_text())
    tested = set(re.findall(r'alertname="(\w+)"', json.dumps(cases).replace('\\"', '"')))
    assert tested == {rule["alert"] for rule in RULES["groups"][0]["rules"]}
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(RULES))
    (tmp_path / "cases.yaml").write_text(yaml.safe_dump(cases))
    result = subprocess.run(["promtool", "test", "rules", "cases.yaml"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def query(expression):
    try:
        return json.load(build_opener(ProxyHandler({})).open(f"http://{PROMETHEUS}/api/v1/query?" + urlencode({"query": expression})))["data"]["result"]
    except OSError:
        return []


@pytest.mark.real_fdb
def test_prometheus_takes_the_metrics_and_fills_the_dashboard(cluster, tmp_path):
    # The field gives a warning, for the panel of problems.
    cluster.create({"processCounts": {"tester": 1}}).whole().fill()
    target = {"job_name": "operator", "scrape_interval": "2s", "static_configs": [{"targets": [f"{operator_pod.pod()['status']['podIP']}:8080"]}]}
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump({"scrape_configs": [target]}))
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={PROMETHEUS}"]
    own = f'namespace="{cluster.namespace}"'
    value = lambda name, labels="": [float(found["value"][1]) for found in query(f"{name}{{{own},{labels}}}")]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as prometheus:
        try:
            # These two have nothing to show on a settled cluster with no backup.
            expressions = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"] if not re.search("_waits|_backup_", target["expr"])]
            empty = lambda: [text for text in expressions if not query(text.replace("$namespace", cluster.namespace).replace("$cluster", "sample"))]
            eventually("every panel to have data", lambda: not empty(), describe=empty)
            assert len(value("fdb_process_uptime_seconds")) == 6 and len(value("fdb_process_role", 'role="coordinator"')) == 3
            uptime = min(value("fdb_process_uptime_seconds"))
            eventually("fresh figures", lambda: min(value("fdb_process_uptime_seconds")) > uptime)
            assert value("fdb_operator_desired_process_group_total", 'process_class="storage"') == [3]
            assert value("fdb_operator_process_group_total", 'process_class="log",condition="Ready"') == [2]
            assert value("fdb_operator_cluster_status", 'status_type="available"') == value("fdb_operator_cluster_reconciled_status") == [1]
            assert value("fdb_database_configured_fault_tolerance") == [1]
            # This series exists only while someone is being turned away.
            applications.try_to_read(cluster.namespace, "stranger", cluster.secret("client"), "a", "FDB_TLS_CERTIFICATE_FILE FDB_TLS_KEY_FILE")
            eventually("the refusal to be counted", lambda: value("fdb_operator_refused_clients") == [1])
            served = operator_pod.metrics()
            cluster.stop()
            eventually("old figures to go", lambda: not value("fdb_process_uptime_seconds") and value("fdb_operator_waits", 'reason="Stopped"'))
            served += operator_pod.metrics()
        finally:
            prometheus.terminate()
    manual = (lab.ROOT / "docs/monitoring.md").read_text()
    names = set(re.findall(r"^fdb_\w+", served, re.MULTILINE))
    assert [name for name in names if re.sub("^fdb_(operator|database|process)_", "`", name) + "`" not in manual] == []
    assert {name for name in re.findall(r"fdb_\w+", json.dumps(RULES)) if not re.search("_backup_|_restore_", name)} <= names
    cluster.delete()
    eventually("its series to go", lambda: cluster.namespace not in operator_pod.metrics())


def selects(selector, labels):
    return selector.get("matchLabels", {}).items() <= labels.items() and all(need["key"] in labels for need in selector.get("matchExpressions", []))


def test_the_network_policy_admits_who_must_get_in(cluster):
    """The lab enforces no policy, so the stored one is held against the labels of real pods."""
    lab.kubectl("-n", cluster.namespace, "apply", "-k", lab.ROOT / "config/network-policy")
    policy = lab.get(cluster.namespace, "networkpolicy", "foundationdb")["spec"]
    member = eventually("a pod", cluster.create({"processCounts": {"storage": 1, "log": -1}, "databaseConfiguration": {"redundancy_mode": "single"}}).pods)
    member = next(iter(member.values()))["metadata"]["labels"]

    def ports(namespace, labels):
        home = lab.get("default", "namespace", namespace)["metadata"]["labels"]
        is_at_home = lambda peer: selects(peer["namespaceSelector"], home) if "namespaceSelector" in peer else namespace == cluster.namespace
        rules = [rule for rule in policy["ingress"] if any(is_at_home(peer) and selects(peer.get("podSelector", {}), labels) for peer in rule["from"])]
        return {port["port"] for rule in rules for port in rule["ports"]}

    application = sample("application")[0]["spec"]["template"]["metadata"]["labels"]
    operator = lab.get(operator_pod.NAMESPACE, "deployment", "fdb-operator")["spec"]["template"]["metadata"]["labels"]
    assert selects(policy["podSelector"], member) and ports(operator_pod.NAMESPACE, operator) == {4480, 4500}
    assert ports(cluster.namespace, member) == ports(cluster.namespace, application) == {4500}
    assert ports(cluster.namespace, {}) == ports("default", application) == ports("default", operator) == set()
