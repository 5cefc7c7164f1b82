"""Another Kubernetes cluster beside the lab's, with an operator of its own."""

import os
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import api
import lab

NAMESPACE = "far"


def hack(*command: str) -> None:
    environment = {**os.environ, "LAB_NAME": f"{lab.LAB_DIR.name}-second"}
    result = subprocess.run([lab.ROOT / "hack" / command[0], *command[1:]], env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


@contextmanager
def running() -> Iterator[str]:
    """Yields a namespace in it. The helpers that are given that namespace talk to this cluster."""
    try:
        hack("dev", "up", "--bare")
        api.IN_SECOND.add(NAMESPACE)
        lab.kubectl("create", "namespace", NAMESPACE)
        yield NAMESPACE
    finally:
        api.IN_SECOND.clear()
        api.connection_of.cache_clear()
        hack("lab", "down")


@contextmanager
def dropping(rule: str) -> Iterator[None]:
    """Drops the packets that go from the first cluster to the second, and match this rule of nftables."""
    table = f"drops_{uuid.uuid4().hex}"
    chain = f'chain drops {{\n type filter hook postrouting priority 0\n oifname "other" {rule} drop\n}}'
    subprocess.run(["nft", "-f", "-"], input=f"table ip {table} {{\n{chain}\n}}\n", text=True, check=True)
    try:
        yield
    finally:
        subprocess.run(["nft", "delete", "table", "ip", table], check=True)


@contextmanager
def cut() -> Iterator[None]:
    """Nothing crosses, not even DNS. Only the scenario still reaches both API servers."""
    with dropping("ip daddr . th dport != { 10.201.0.1 . 6443 }"):
        yield
