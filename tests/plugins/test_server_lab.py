import pytest

from loopdesign import Campaign
from loopdesign.testing import Bench, LabContract
from tests.loop import kit


class TestServerLab(LabContract):
    @pytest.fixture
    def bench(self, folder):
        path, runs = folder(kit.spec('[lab]\nplugin = "server"\nreview = true\n', size=2)), []

        def work():
            campaign = Campaign.open(path)
            for experiment in campaign.claim("robot", str(len(runs))):
                runs.append(experiment.id)
                kit.tell(campaign, experiment.id, y=1)

        return Bench(path, lambda: runs, work, patience=60)
