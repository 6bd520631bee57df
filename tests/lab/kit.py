"""A robot's source, which the `robot` fixture installs, and specs that use it."""

from tests.loop.kit import spec

ROBOT = """
from loopdesign import Campaign
from loopdesign.lab import Delivery, Lab, LabOptions, Presence, Receipt

runs, keys, ready, seen, faults = [], [], [], [], {}

class Options(LabOptions):
    remembers: bool = False

def fault(where):
    if where in faults:
        raise faults.pop(where)

class Robot(Lab):
    Options = Options

    def statuses(self):
        return Campaign.open(self.setting.folder).status()["statuses"]

    def submit(self, handover):
        seen.append(self.statuses())
        fault("before")
        keys.append(handover.key)
        runs.extend(job.id for job in handover.jobs)
        ready.extend({"id": job.id, "y": [job.parameters["loading"], 1]} for job in handover.jobs)
        fault("after")
        return Receipt("ticket 7")

    def look_up(self, handover):
        if not self.options.remembers:
            return Presence.UNKNOWN
        return Presence.FOUND if handover.key in keys else Presence.ABSENT

    def collect(self, awaited):
        return [] if "slow" in faults else [Delivery("robot", list(ready))] * bool(ready)

    def acknowledge(self, delivery, problems):
        seen.append(self.statuses())
        fault("acknowledge")
        ready.clear()

class Instant(Lab):
    def submit(self, handover):
        return Receipt("", [{"id": job.id, "y": y} for job, y in zip(handover.jobs, [1, "ERR", 3, 4])])
"""


def lab(name="robot", options=""):
    return spec(f'[lab]\nplugin = "{name}"\n{options}', top="budget = 4")
