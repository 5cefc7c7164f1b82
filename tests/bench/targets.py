"""Prints the parts' runs, their medians, and whether each target holds: null where a part that it needs was not measured."""

import json
import math
import statistics
import sys
from pathlib import Path
from typing import Callable

RUNNING_ROWS = ["every pod lost", "two fewer", "template change", "renewal"]
QUICK_ROWS = ["knob", "two more"]
REGION_ROWS = ["switchover: longest gap", "from losing the active region to a commit"]
# Commits are 50 ms apart, so gaps that differ by less than two of those are the same.
GAP_RESOLUTION = 0.1
DELETED_LOG = "deleted log pod, no hand-over: longest gap"

Medians = dict[str, dict[str, float]]


def growth(fleet: dict[str, float], smaller: int, larger: int) -> float:
    return (fleet[f"MiB with {larger}"] - fleet[f"MiB with {smaller}"]) / (larger - smaller)


def official_at_least(m: Medians, row: str) -> float:
    """Of a run that was given up, only the wait is known."""
    return m["official"].get(f"{row}: given up after", m["official"][row])


def gap_is_no_longer(row: str) -> Callable[[Medians], bool]:
    return lambda m: m["ours"][f"{row}: longest gap"] <= m["official"][f"{row}: longest gap"] + GAP_RESOLUTION


def keeps_up(row: str) -> Callable[[Medians], bool]:
    return lambda m: m["changes"][f"ours: {row}"] <= 1.35 * m["changes"][f"official: {row}, quick runs"]


def quick_gap_is_no_longer(row: str) -> Callable[[Medians], bool]:
    return lambda m: m["changes"][f"ours: {row}: longest gap"] <= m["changes"][f"official: {row}: longest gap"] + GAP_RESOLUTION


def matches_no_operator(row: str) -> Callable[[Medians], bool]:
    return lambda m: m["regions"][f"ours: {row}"] <= 1.2 * m["regions"][f"no operator: {row}"]


TARGETS: dict[str, Callable[[Medians], bool]] = {
    "first commit: at most 1.4 times the floor": lambda m: m["creation"]["ours: first commit"] <= 1.4 * m["creation"]["floor: first commit"],
    "roll: a longest pause of at most 0.3 of a deleted log pod's": lambda m: m["rolls"]["roll: longest gap"] <= 0.3 * m["rolls"][DELETED_LOG],
    "drain: a longest pause of at most 0.3 of a deleted log pod's": lambda m: m["drains"]["drain: longest gap"] <= 0.3 * m["rolls"][DELETED_LOG],
    "roll: at most 0.2 of the time in pauses without hand-overs":
        lambda m: m["rolls"]["roll: time in pauses"] <= 0.2 * m["rolls"]["roll, no hand-over: time in pauses"],
    "roll: at most 1.2 times as long as without hand-overs": lambda m: m["rolls"]["roll"] <= 1.2 * m["rolls"]["roll, no hand-over"],
    "later series: committed within 15 s of staging": lambda m: m["upgrades"]["later series: from staging to the commit point"] <= 15,
    **{f"{row}: at most 1.2 times that with no operator": matches_no_operator(row) for row in REGION_ROWS},
    "settled: 5 times faster than official": lambda m: 5 * m["ours"]["settled"] <= m["official"]["settled"],
    "every pod lost: at most 1.5 times the floor": lambda m: m["ours"]["every pod lost"] <= 1.5 * m["floor"]["every pod lost"],
    **{f"{row}: within 1.35 times official's quick runs": keeps_up(row) for row in QUICK_ROWS},
    **{f"{row}: no longer a gap than official": quick_gap_is_no_longer(row) for row in QUICK_ROWS},
    "two fewer: 10 times faster than official": lambda m: 10 * m["ours"]["two fewer"] <= official_at_least(m, "two fewer"),
    "template change: 5 times faster than official": lambda m: 5 * m["ours"]["template change"] <= official_at_least(m, "template change"),
    "renewal: under 10 s, no restart": lambda m: m["ours"]["renewal"] < 10 and m["ours"]["renewal: restarts"] == 0,
    "wrong key named: under 1 s": lambda m: m["ours"]["wrong key named"] < 1,
    "mended: no slower than creation": lambda m: m["ours"]["mended"] <= m["ours"]["first commit"],
    **{f"{row}: no longer a gap than official": gap_is_no_longer(row) for row in RUNNING_ROWS},
    "memory: under half of official": lambda m: 2 * m["ours"]["anonymous MiB"] < m["official"]["anonymous MiB"],
    "settled: no log line and no write": lambda m: m["ours"]["log lines while settled"] == m["ours"]["writes while settled"] == 0,
    "first commit under 45 s and a knob under 30 s": lambda m: m["creation"]["ours: first commit"] < 45 and m["changes"]["ours: knob"] < 30,
    "DNS cache: first commit at most 1.2 times as late": lambda m: m["dns"]["ours, cache: first commit"] <= 1.2 * m["dns"]["ours, no cache: first commit"],
    "DNS cache: no longer a gap in a roll": lambda m: m["cached-rolls"]["roll: longest gap"] <= m["rolls"]["roll: longest gap"] + GAP_RESOLUTION,
    "crowd: under 128 MiB": lambda m: m["crowd"]["peak anonymous MiB"] < 128,
    "crowd: under 1 MiB of growth": lambda m: m["crowd"]["anonymous MiB after 20 cycles"] < m["crowd"]["anonymous MiB after 4 cycles"] + 1,
    "crowd: an edit seen within 5 s": lambda m: m["crowd"]["edit seen"] < 5,
    "fleet: under 200 MiB at its peak": lambda m: m["fleet"]["peak MiB"] < 200,
    "fleet: 99% of edits acted on within 1 s": lambda m: m["fleet"]["edit, 99th percentile"] < 1,
    "fleet: time linear, within half": lambda m: m["fleet"]["seconds for each new cluster, up to 500"] <= 1.5 * m["fleet"]["seconds for each new cluster, up to 50"],
    "fleet: memory linear, within half": lambda m: growth(m["fleet"], 250, 500) <= 1.5 * growth(m["fleet"], 50, 250),
    "fleet: under 3% of growth over the cycles": lambda m: m["fleet"]["MiB after 200 cycles"] < 1.03 * m["fleet"]["MiB after 20 cycles"],
    "fleet: 1,000 members fit in etcd": lambda m: m["fleet"]["KiB of that resource"] < 1536,
}


def verdict(holds: Callable[[Medians], bool], medians: Medians) -> bool | None:
    try:
        return holds(medians)
    except KeyError:
        return None


def main(folder: Path) -> None:
    runs = {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}
    # The official operator takes either seconds or a minute for these. A quick run is within twice its quickest.
    for row in QUICK_ROWS:
        if ended := [value for value in runs.get("changes", {}).get(f"official: {row}", []) if value is not None]:
            runs["changes"][f"official: {row}, quick runs"] = [value for value in ended if value <= 2 * min(ended)]
    # A run that was given up counts as endless.
    medians = {part: {row: statistics.median(math.inf if value is None else value for value in values) for row, values in rows.items()}
               for part, rows in runs.items()}
    shown = {part: {row: {"median": None if math.isinf(median) else round(median, 3), "runs": runs[part][row]} for row, median in rows.items()}
             for part, rows in medians.items()}
    print(json.dumps({**shown, "targets": {name: verdict(holds, medians) for name, holds in TARGETS.items()}}, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
