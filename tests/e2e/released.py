"""The last release, installed from its own manifest. hack/build-released provides its programs."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

import lab
import operator_pod

IMAGE = "fdb-operator:released"


def programs():
    folder = Path(os.environ.get("RELEASED_OPERATOR_DIST") or "/nonexistent")
    if not (folder / "fdb-operator").exists():
        pytest.skip("RELEASED_OPERATOR_DIST has no fdb-operator; hack/build-released fills it")
    return folder


def manifest():
    return subprocess.check_output([programs() / "fdb-operator", "manifest", "--image", IMAGE], text=True)


def upgrade():
    """Applies the present overlay over the release, as a user would."""
    operator_pod.deploy("config/overlays/tls-secret")


@contextmanager
def installed():
    """In place of the lab's operator, with the release's CRDs and rights."""
    text = manifest()
    lab.load_image("load_operator_image", programs(), IMAGE)
    try:
        lab.kubectl("apply", "-f", "-", stdin=text)
        operator_pod.settle()
        yield
    finally:
        upgrade()


def agent_images(pods):
    installers = (container for pod in pods for container in pod["spec"]["initContainers"] if container["name"] == "fdb-agent-install")
    return {container["image"] for container in installers}
