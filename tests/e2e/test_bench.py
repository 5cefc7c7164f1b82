"""How hack/bench judges its figures. It takes none here."""

import json
import subprocess
import sys

import lab


def test_a_target_holds_is_missed_or_was_not_measured(tmp_path):
    (tmp_path / "creation.json").write_text(json.dumps({"floor: first commit": [9, 2, 4], "ours: first commit": [5.5]}))
    (tmp_path / "floor.json").write_text(json.dumps({"first commit": [9, 2, 4], "every pod lost": [4]}))
    (tmp_path / "ours.json").write_text(json.dumps({"first commit": [6], "every pod lost": [None, None, 1]}))
    (tmp_path / "changes.json").write_text(json.dumps({"ours: knob": [1]}))
    said = json.loads(subprocess.check_output([sys.executable, lab.ROOT / "tests/bench/targets.py", tmp_path]))
    verdicts = {name.split(":")[0]: holds for name, holds in said["targets"].items() if "gap" not in name}
    assert [verdicts[row] for row in ["first commit", "every pod lost", "knob"]] == [True, False, None]
    assert (said["floor"]["first commit"]["median"], said["ours"]["every pod lost"]["median"]) == (4, None)


def test_an_official_run_that_was_given_up_counts_for_the_wait_only(tmp_path):
    official = {"template change": [None], "template change: given up after": [720], "two fewer": [None], "two fewer: given up after": [720]}
    (tmp_path / "official.json").write_text(json.dumps(official))
    (tmp_path / "ours.json").write_text(json.dumps({"template change": [145], "two fewer": [71]}))
    said = json.loads(subprocess.check_output([sys.executable, lab.ROOT / "tests/bench/targets.py", tmp_path]))["targets"]
    assert [said["template change: 5 times faster than official"], said["two fewer: 10 times faster than official"]] == [False, True]


def test_only_the_official_operators_quick_runs_count_for_a_knob(tmp_path):
    changes = {"official: knob": [6, 65, 65, None, 7], "official: two more": [4, 3, 5], "ours: knob": [9], "ours: two more": [5]}
    (tmp_path / "changes.json").write_text(json.dumps(changes))
    said = json.loads(subprocess.check_output([sys.executable, lab.ROOT / "tests/bench/targets.py", tmp_path]))["targets"]
    assert [said[f"{row}: within 1.35 times official's quick runs"] for row in ["knob", "two more"]] == [False, True]
