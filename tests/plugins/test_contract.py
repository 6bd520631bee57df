"""Bundled labs against the suite that plugin authors get."""

from importlib import resources

import pandas as pd
import pytest

from loopdesign.testing import Bench, LabContract
from tests.faults.driver import rig_of
from tests.faults.robot import SPEC, Robot


class TestSheet(LabContract):
    @pytest.fixture
    def bench(self, folder):
        path = folder(SPEC)
        robot = Robot(path / "robot.log")

        def fill_in():
            for sheet in path.glob("outbox/*.csv"):
                rows = [{"id": id, **robot.run(id)} for id in pd.read_csv(sheet)["id"]]
                pd.DataFrame(rows).to_csv(path / "inbox" / sheet.name, index=False)
                sheet.unlink()

        return Bench(path, robot.runs, fill_in)


class TestPython(LabContract):
    @pytest.fixture
    def bench(self, folder):
        lab = '[lab]\nplugin = "python"\nfunction = "lab.py:measure"'
        return Bench(folder(SPEC + lab, {"lab.py": "def measure(p): return p['loading']"}))


class TestTable(LabContract):
    @pytest.fixture
    def bench(self, folder):
        lab = '[candidates]\nfile = "done.csv"\n[lab]\nplugin = "table"'
        return Bench(folder(SPEC + lab, {"done.csv": "loading,temperature,y\n1,300,5\n2,400,6\n3,500,7\n"}))


class TestAlloy(LabContract):
    @pytest.fixture
    def bench(self, folder):
        template = (resources.files("loopdesign.commands") / "templates/alloy.toml").read_text(encoding="utf-8")
        return Bench(folder(template.replace("batch_size = 4", "batch_size = 2")))


@pytest.mark.parametrize("lab", ["command", "folder", "http"])
class TestRobots(LabContract):
    @pytest.fixture
    def bench(self, lab, tmp_path):
        robot = Robot(tmp_path / "robot.log")
        with rig_of(lab).rig(robot, tmp_path) as table:
            (tmp_path / "campaign.toml").write_text(SPEC + table)
            yield Bench(tmp_path, robot.runs)
