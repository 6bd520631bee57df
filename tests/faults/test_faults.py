"""The short fault test. `python -m benchmarks.faults` is the long one."""

import pytest

from tests.faults.driver import LABS, RANDOM, torment


@pytest.mark.parametrize("lab", LABS)
def test_no_experiment_runs_twice_or_is_lost(lab, tmp_path):
    kills = ["before submit", "after submit", "before results", "before acknowledge", RANDOM]
    faults, statuses = torment(lab, tmp_path, kills, seed=1, rate=0.4)
    assert faults.total() > len(kills) and statuses["done"] >= 1
