"""The lab's Kubernetes. The suite runs inside the lab's network."""

import base64
import json
import os
import subprocess
import time
from pathlib import Path

import yaml

import api

ROOT = Path(__file__).resolve().parents[2]
LAB_DIR = Path(os.environ["LAB_DIR"])
PROGRAMS = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "image"
VERSION = os.environ["FDB_VERSION"]
FDB_IMAGE = f"foundationdb/fdb-kubernetes-monitor:{VERSION}"
WHICH_FDB = (LAB_DIR / "foundationdb").read_text().strip()
IS_REAL = WHICH_FDB.startswith("real")


def environment(*words):
    """Its current context is the second Kubernetes cluster if a namespace of that is among the words."""
    files = [os.environ["KUBECONFIG"], f"{LAB_DIR}-second/admin.conf"]
    return {**os.environ, "KUBECONFIG": ":".join(reversed(files) if api.IN_SECOND & set(words) else files)} if api.IN_SECOND else os.environ


def kubectl(*arguments, stdin=None, check=True):
    words = list(map(str, arguments))
    result = subprocess.run(["kubectl", *words], input=stdin, env=environment(*words), capture_output=True, text=True, timeout=600)
    if check:
        assert result.returncode == 0, f"kubectl {arguments}: {result.stdout}{result.stderr}"
        return result.stdout
    return result


def load_image(function, *arguments):
    """One that few scenarios need, by its function in hack/lib/images.sh."""
    subprocess.run(["bash", "-euc", 'source "$0"; "$@"', ROOT / "hack/lib/images.sh", function, *arguments], check=True)


def get(namespace, kind, name=None, *flags):
    """The object, or None. Without a name, the list."""
    if kind in api.KINDS and flags[:1] in [(), ("-l",)]:
        found = api.get(namespace, kind, name, "".join(flags[1:]))
    else:
        text = kubectl("-n", namespace, "get", kind, *([name] if name else []), *flags, "--ignore-not-found", "-o", "json")
        found = json.loads(text) if text.strip() else None
    return found if name else (found or {}).get("items", [])


def apply(namespace, *objects, check=True):
    return kubectl("-n", namespace, "apply", "-f", "-", stdin=yaml.safe_dump_all(objects), check=check)


def patch(namespace, kind, name, change, *flags):
    kubectl("-n", namespace, "patch", kind, name, "--type=merge", "-p", json.dumps(change), *flags)


def documents(text):
    """The CRDs take the parser in Python many seconds."""
    return list(yaml.load_all(text, Loader=yaml.CSafeLoader))


def kustomize(folder):
    return documents(kubectl("kustomize", ROOT / folder))


def manifest(api_version, kind, name, **rest):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **rest}


def put_secret(namespace, name, files):
    """Replaces all of its keys in one write."""
    data = {key: base64.b64encode(text if isinstance(text, bytes) else text.encode()).decode() for key, text in files.items()}
    stored = get(namespace, "secret", name)
    secret = manifest("v1", "Secret", name, data=data, type=stored["type"] if stored else "Opaque")
    kubectl("-n", namespace, "replace" if stored else "create", "-f", "-", stdin=json.dumps(secret))


def read_secret(namespace, name):
    secret = get(namespace, "secret", name)
    return secret and {key: base64.b64decode(value).decode() for key, value in secret.get("data", {}).items()}


def forbid_new_pods(namespace):
    apply(namespace, manifest("v1", "ResourceQuota", "none", spec={"hard": {"pods": "0"}}))
    eventually("the quota", lambda: get(namespace, "quota", "none").get("status", {}).get("used"))


def allow_new_pods(namespace):
    kubectl("-n", namespace, "delete", "quota", "none")


def eventually(what, probe, seconds=120, describe=None):
    """The first true value of `probe`. The deadline is generous: it is no measure of speed."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"gave up after {seconds} s waiting for {what}\n{describe() if describe else ''}"
        time.sleep(0.5)
    return value


def throughout(what, probe, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert probe(), what
        time.sleep(1)


def merged(base, change):
    """As a JSON merge patch."""
    if not isinstance(change, dict):
        return change
    base = base if isinstance(base, dict) else {}
    return {key: merged(base.get(key), change[key]) if key in change else base[key]
            for key in {**base, **change} if change.get(key, True) is not None}
