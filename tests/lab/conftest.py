import importlib
import sys

import pytest

from tests.lab.kit import ROBOT


@pytest.fixture
def robot(tmp_path, monkeypatch):
    """The robot's module, installed as anyone's plugin would be. Two of its entry points are faulty."""
    labs = {"robot": "Robot", "instant": "Instant", "absent": "Absent", "wrong": "fault"}
    site = tmp_path / "site"
    (site / "robot-1.dist-info").mkdir(parents=True)
    (site / "robot-1.dist-info/METADATA").write_text("Name: robot\nVersion: 1\n")
    points = "".join(f"{name} = trial_robot:{target}\n" for name, target in labs.items())
    (site / "robot-1.dist-info/entry_points.txt").write_text(f"[loopdesign.labs]\n{points}")
    (site / "trial_robot.py").write_text(ROBOT)
    monkeypatch.syspath_prepend(site)
    yield importlib.import_module("trial_robot")
    del sys.modules["trial_robot"]
