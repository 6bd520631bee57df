from concurrent.futures import ThreadPoolExecutor

from loopdesign import Campaign
from tests.loop import kit


def test_the_store_gives_each_experiment_to_one_robot(backend, start):
    campaign = start(kit.spec('[lab]\nplugin = "server"\n', size=12))
    ids = [experiment.id for experiment in campaign.step().proposed]

    def robot(name):
        own = Campaign.open(campaign.folder)
        return [experiment.id for key in "1234" for experiment in own.claim(name, key)]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(id for claimed in pool.map(robot, "abcd") for id in claimed) == ids
