"""Runs the commands of the manual's runbooks as they are written."""

import re
import subprocess

import lab
from clusters import Cluster


def run(cluster: Cluster, heading: str, block: int = 0, page: str = "disasters", **variables: str) -> str:
    """Runs one block of shell under a heading, and returns what it printed."""
    section = (lab.ROOT / f"docs/{page}.md").read_text().split(f"# {heading}\n")[1].split("\n#")[0]
    script = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[block]
    environment = {**lab.environment(cluster.namespace), "NS": cluster.namespace, "DB": cluster.name, **variables}
    result = subprocess.run(["bash", "-euc", script], env=environment, input="y\n", capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{script}{result.stdout}{result.stderr}"
    return result.stdout
