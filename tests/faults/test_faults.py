"""Real processes and signals. `python -m benchmarks.faults` runs the first two at length."""

import pytest

from tests.faults.crowd import jostle
from tests.faults.driver import LABS, RANDOM, torment
from tests.faults.robot import SPEC
from tests.loop.kit import until
from tests.processes import PATIENCE_SECONDS, command, forked


@pytest.mark.parametrize("lab", LABS)
def test_no_experiment_runs_twice_or_is_lost(lab, tmp_path):
    kills = ["before submit", "after submit", "before results", "before acknowledge", RANDOM]
    faults, statuses = torment(lab, tmp_path, kills, seed=1, rate=0.4)
    assert faults.total() > len(kills) and statuses["done"] >= 1


def test_eight_processes_at_once_lose_nothing_and_make_one_batch(tmp_path):
    assert jostle(tmp_path, rounds=1) == 16


SLOW = """
import pathlib, time
here = pathlib.Path(__file__).parent
def measure(parameters):
    (here / "begun").touch()
    while not (here / "go").exists():
        time.sleep(0.02)
    return 1
"""


@pytest.mark.parametrize(("signals", "first"), [(1, "done"), (2, "in doubt")])
def test_sigterm_lets_the_lab_answer_and_a_second_does_not(start, signals, first):
    campaign = start(f'{SPEC}[lab]\nplugin = "python"\nfunction = "lab.py:measure"', {"lab.py": SLOW})
    log = campaign.folder / "loopdesign.log"
    with forked(command, "run", campaign.folder) as runner:
        until((campaign.folder / "begun").exists)
        runner.terminate()
        until(lambda: "Stopping once the lab has answered" in log.read_text())
        runner.terminate() if signals == 2 else (campaign.folder / "go").touch()
        runner.join(PATIENCE_SECONDS)
        assert runner.exitcode == 0
    assert campaign.export()["status"].tolist() == [first, "proposed"]


def test_a_second_runner_stands_by_and_a_step_leaves_the_lab_to_the_first(start):
    campaign = start(f'{SPEC}[lab]\nplugin = "folder"')
    log = campaign.folder / "loopdesign.log"
    with forked(command, "run", campaign.folder) as first:
        until(lambda: log.exists() and "Waiting for 2 results" in log.read_text())
        with forked(command, "run", campaign.folder) as second:
            assert campaign.step().left_to_runner and "is at work" in campaign.status()["next"]
            assert log.read_text().count("Waiting for 2 results") == 1
            first.kill()
            until(lambda: log.read_text().count("Waiting for 2 results") == 2)
            second.terminate()
            second.join(PATIENCE_SECONDS)
            assert second.exitcode == 0
    assert campaign.status()["statuses"] == {"pending": 2}
