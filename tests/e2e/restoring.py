"""What backup tools for Kubernetes do to a namespace: save its objects and volumes, and put them back."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lab
from lab import kubectl

Object = dict[str, Any]


def save(namespace: str, kinds: str) -> list[Object]:
    """Without what the API server and the controllers add."""
    saved = []
    for item in json.loads(kubectl("-n", namespace, "get", kinds, "-o", "json"))["items"]:
        if item["metadata"]["name"] in ("kube-root-ca.crt", "writer"):
            continue
        annotations = item["metadata"].get("annotations", {})
        item["metadata"] = {
            "name": item["metadata"]["name"],
            "labels": item["metadata"].get("labels", {}),
            "annotations": {key: value for key, value in annotations.items() if "kubernetes.io/" not in key},
        }
        item.pop("status", None)
        saved.append(item)
    return saved


def put_back(namespace: str, objects: list[Object]) -> None:
    """Over what is there."""
    lab.apply(namespace, *objects)


def unbound(claims: list[Object]) -> list[Object]:
    return [lab.merged(claim, {"spec": {"volumeName": None}}) for claim in claims]


def volume_of(claim: Object) -> Object:
    return lab.get("default", "pv", claim["spec"]["volumeName"])


def folder_of(claim: Object) -> Path:
    return Path(volume_of(claim)["spec"]["local"]["path"])


def add_volume(storage_class: str, node: str, policy: str = "Retain", content: Path | None = None) -> str:
    name = f"{storage_class}-{uuid.uuid4().hex[:8]}"
    folder = lab.LAB_DIR / node / "disks" / name
    if content:
        shutil.copytree(content, folder)
    else:
        folder.mkdir()
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
    volume = lab.manifest(
        "v1",
        "PersistentVolume",
        name,
        spec={
            "storageClassName": storage_class,
            "capacity": {"storage": "8Gi"},
            "accessModes": ["ReadWriteOnce"],
            "persistentVolumeReclaimPolicy": policy,
            "local": {"path": str(folder)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        },
    )
    # With this, Kubernetes leaves deleting it to that driver.
    volume["metadata"]["annotations"] = {"pv.kubernetes.io/provisioned-by": "lab.test/none"}
    lab.apply("default", volume)
    return name


def snapshots(claims: list[Object]) -> list[Object]:
    """The same claims, on copies of their volumes. The processes must be stopped, so that the copies are of one moment."""
    copies = []
    for claim in claims:
        folder = folder_of(claim)
        # In a class of their own, so that no other claim takes one.
        volume = add_volume("snapshots", folder.parents[1].name, content=folder)
        copies.append(lab.merged(claim, {"spec": {"volumeName": volume, "storageClassName": "snapshots"}}))
    return copies


@contextmanager
def deleting_class(name: str, count: int) -> Iterator[list[str]]:
    """A storage class whose volumes reclaim by Delete, as a cloud's do."""
    settings = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    lab.apply("default", lab.manifest("storage.k8s.io/v1", "StorageClass", name, **settings))
    volumes = [add_volume(name, f"n{number % 3 + 1}", "Delete") for number in range(count)]
    try:
        yield volumes
    finally:
        kubectl("delete", "pv", *volumes, "--wait=false")
        kubectl("delete", "storageclass", name)


def policy_of(volume: str) -> str:
    return lab.get("default", "pv", volume)["spec"]["persistentVolumeReclaimPolicy"]
