"""`kubectl fdb`, which kubectl finds on the lab's PATH."""

import json

import yaml

from lab import kubectl


def fdb(cluster, verb, *arguments, expect=0, stdin=""):
    """All that it printed."""
    result = kubectl("fdb", *verb.split(), "-n", cluster.namespace, *arguments, stdin=stdin, check=False)
    assert result.returncode == expect, result.stdout + result.stderr
    return result.stdout + result.stderr


def findings(cluster):
    return json.loads(kubectl("fdb", "doctor", "-n", cluster.namespace, "-o", "json", check=False).stdout)["findings"]


def plan(cluster, *objects, expect=0):
    (view,) = json.loads(fdb(cluster, "plan", "-f", "-", "-o", "json", stdin=yaml.safe_dump_all(objects), expect=expect))
    return {effect["kind"]: sorted(effect["members"]) for effect in view["effects"]}, [problem["reason"] for problem in view["problems"]]
