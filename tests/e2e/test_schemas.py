"""Our schemas, held against the projects whose resources they describe."""

import subprocess

import pytest
import yaml

import lab

pytestmark = pytest.mark.core


def schema(crd):
    return crd["spec"]["versions"][-1]["schema"]["openAPIV3Schema"]


def pairs(one, other, path=""):
    """Each node of `one`, with its counterpart or None."""
    yield path, one, other
    children = {**one.get("properties", {}), **{key: one[key] for key in ["items", "additionalProperties"] if isinstance(one.get(key), dict)}}
    for name, child in children.items() if other else []:
        is_property = name in one.get("properties", {})
        yield from pairs(child, other.get("properties", {}).get(name) if is_property else other.get(name), f"{path}.{name}")


@pytest.mark.parametrize("kind", ["clusters", "backups", "restores"])
def test_every_official_manifest_is_taken_whole(outside_file, kind):
    theirs = schema(yaml.safe_load(outside_file("UPSTREAM_OPERATOR_DIST", f"crd-{kind}.yaml").read_text()))
    ours = schema(yaml.safe_load((lab.ROOT / f"crds/foundationdb{kind}.yaml").read_text()))
    faults = []
    for part in ["spec", "status"]:
        for path, their, our in pairs(theirs["properties"][part], ours["properties"][part], part):
            if our is None:
                faults.append(f"{path} would be pruned")
            elif their.get("type") != our.get("type"):
                faults.append(f"{path} has another type")
            elif not set(our.get("required", [])) <= set(their.get("required", [])):
                faults.append(f"{path} requires {our['required']}")
            elif "enum" in our and not set(their.get("enum", [None])) <= set(our["enum"]):
                faults.append(f"{path} takes only {our['enum']}")
    assert not faults, "\n".join(faults)


def test_the_bindings_agree_with_cert_manager(outside_file):
    bindings = subprocess.check_output([lab.PROGRAMS / "fdb-operator", "crds", "--cert-manager"])
    for ours in yaml.safe_load_all(bindings):
        theirs = yaml.safe_load(outside_file("CERT_MANAGER_DIST", f"crds/{ours['spec']['names']['plural']}.yaml").read_text())
        assert (ours["metadata"]["name"], ours["spec"]["scope"]) == (theirs["metadata"]["name"], theirs["spec"]["scope"])
        for path, our, their in pairs(schema(ours), schema(theirs), ours["spec"]["names"]["kind"]):
            assert their is not None, f"cert-manager has no {path}"
            assert our.get("type") == their.get("type"), path
            assert set(our.get("enum", [])) - {None} <= set(their.get("enum", [])), path
            if path.startswith("Certificate.spec"):
                assert set(their.get("required", [])) <= set(our.get("required", [])), path
