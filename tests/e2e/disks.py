"""Volumes that are really as small as they say, and a storage driver that grows them."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import lab
from lab import kubectl


def on_node(node, *command):
    return subprocess.check_output([lab.ROOT / "hack/lab", "node", node, *map(str, command)], text=True)


class Disks:
    def __init__(self, name):
        self.name, self.mounts = name, {}

    def add(self, node, megabytes):
        volume = f"{self.name}-{len(self.mounts)}"
        folder = lab.LAB_DIR / node / "disks" / volume
        folder.mkdir()
        on_node(node, "mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder)
        self.mounts[volume] = node, folder
        term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
        lab.apply("default", lab.manifest("v1", "PersistentVolume", volume, spec={
            "storageClassName": self.name, "capacity": {"storage": f"{megabytes}Mi"}, "accessModes": ["ReadWriteOnce"],
            "local": {"path": str(folder)}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}))

    def leave_free(self, claim, megabytes):
        """Takes the rest with a file. With None, gives it all back."""
        node, folder = self.mounts[claim["spec"]["volumeName"]]
        on_node(node, "rm", "-f", folder / "ballast")
        if megabytes:
            free = int(on_node(node, "df", "-m", "--output=avail", folder).split()[-1])
            on_node(node, "fallocate", "-l", f"{free - megabytes}m", folder / "ballast")

    def grow(self, claim):
        size, volume = claim["spec"]["resources"]["requests"]["storage"], claim["spec"]["volumeName"]
        node, folder = self.mounts[volume]
        on_node(node, "mount", "-o", f"remount,size={size.rstrip('i')}", folder)
        lab.patch("default", "pv", volume, {"spec": {"capacity": {"storage": size}}})
        lab.patch(claim["metadata"]["namespace"], "pvc", claim["metadata"]["name"], {"status": {"capacity": {"storage": size}}}, "--subresource=status")


@contextmanager
def storage_class(name, count, megabytes, can_grow=True):
    lab.apply("default", lab.manifest("storage.k8s.io/v1", "StorageClass", name, provisioner="kubernetes.io/no-provisioner",
                                      volumeBindingMode="WaitForFirstConsumer", allowVolumeExpansion=can_grow))
    disks = Disks(name)
    try:
        for number in range(count):
            disks.add(f"n{number % 3 + 1}", megabytes)
        yield disks
    finally:
        kubectl("delete", "pv", *disks.mounts, "--wait=false")
        kubectl("delete", "storageclass", name)
        for node, folder in disks.mounts.values():
            on_node(node, "umount", "--lazy", folder)


@contextmanager
def network_storage_class(name: str, count: int) -> Iterator[None]:
    """Its volumes follow their pods, as the lab's nodes all see the same folders."""
    lab.apply("default", lab.manifest("storage.k8s.io/v1", "StorageClass", name, provisioner="kubernetes.io/no-provisioner",
                                      volumeBindingMode="WaitForFirstConsumer"))
    volumes = [f"{name}-{number}" for number in range(count)]
    anywhere = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}]}
    try:
        for volume in volumes:
            folder = lab.LAB_DIR / "network-disks" / volume
            folder.mkdir(parents=True)
            lab.apply("default", lab.manifest("v1", "PersistentVolume", volume, spec={
                "storageClassName": name, "capacity": {"storage": "200Gi"}, "accessModes": ["ReadWriteOnce"],
                "local": {"path": str(folder)}, "nodeAffinity": {"required": anywhere}}))
        yield
    finally:
        kubectl("delete", "pv", *volumes, "--wait=false", "--ignore-not-found")
        kubectl("delete", "storageclass", name)
