import json

import pytest

from loopdesign.testing import Bench, LabContract

SPEC = """
name = "trial"
parameters.temperature = {type = "number", range = [300, 500], step = 5}
objectives.conversion = {}
lab = {plugin = "queue", folder = "rig"}
"""


class TestQueue(LabContract):
    @pytest.fixture
    def bench(self, tmp_path):
        (tmp_path / "campaign.toml").write_text(SPEC)
        (tmp_path / "rig").mkdir()
        runs = {}

        def rig():
            for job in (tmp_path / "rig").glob("*.job"):
                # A job that is written again is run again.
                if (job.stem, job.stat().st_ino) not in runs:
                    runs[job.stem, job.stat().st_ino] = job.stem
                    job.with_suffix(".done").write_text(json.dumps({"conversion": 42}))

        return Bench(tmp_path, runs=lambda: list(runs.values()), work=rig)
