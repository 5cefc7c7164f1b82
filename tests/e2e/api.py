"""Reads from the lab's API server directly. Scenarios poll, and starting kubectl each time takes a third of the machine."""

import functools
import http.client
import json
import os
import ssl
import threading
from urllib.parse import urlencode

CORE, OURS = "/api/v1", "/apis/apps.foundationdb.org/v1beta2"
# By kubectl's name: the group and the plural.
KINDS = {
    "configmap": (CORE, "configmaps"),
    "events": (CORE, "events"),
    "fdb": (OURS, "foundationdbclusters"),
    "fdbbackup": (OURS, "foundationdbbackups"),
    "fdbrestore": (OURS, "foundationdbrestores"),
    "pdb": ("/apis/policy/v1", "poddisruptionbudgets"),
    "pod": (CORE, "pods"),
    "pods": (CORE, "pods"),
    "pvc": (CORE, "persistentvolumeclaims"),
    "secret": (CORE, "secrets"),
}


# The namespaces that are in the second Kubernetes cluster.
IN_SECOND = set()


def credentials(is_second=False):
    folder = os.environ["LAB_DIR"] + "-second" * is_second
    context = ssl.create_default_context(cafile=f"{folder}/ca.crt")
    context.load_cert_chain(f"{folder}/api.crt", f"{folder}/api.key")
    return context


@functools.cache
def connection_of(thread, is_second):
    return http.client.HTTPSConnection("10.201.0.1" if is_second else "10.200.0.1", 6443, context=credentials(is_second), timeout=120)


def call(namespace, kind, rest, method="GET", body=None):
    group, plural = KINDS[kind]
    connection = connection_of(threading.current_thread(), namespace in IN_SECOND)

    def exchange():
        connection.request(method, f"{group}/namespaces/{namespace}/{plural}{rest}", body, {"Content-Type": "application/merge-patch+json"})
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")

    try:
        return exchange()
    except (OSError, http.client.HTTPException):
        # The server closes a connection that has been idle for 90 s.
        connection.close()
        return exchange()


def get(namespace, kind, name, selector):
    status, text = call(namespace, kind, f"/{name}" if name else "?" + urlencode({"labelSelector": selector}))
    assert status in (200, 404), text
    return json.loads(text) if status == 200 else None


def logs(namespace, pod):
    """Empty until it runs."""
    status, text = call(namespace, "pod", f"/{pod}/log")
    return text if status == 200 else ""


def try_to_annotate(namespace, pod, annotations):
    call(namespace, "pod", f"/{pod}", "PATCH", json.dumps({"metadata": {"annotations": annotations}}))
