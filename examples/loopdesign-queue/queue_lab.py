"""A rig that runs each ID.job in a folder, leaves it there, and renames its answer to ID.done when whole."""

import json

from loopdesign.lab import Delivery, Lab, LabError, LabOptions, Presence, Receipt, write_whole


class QueueOptions(LabOptions):
    folder: str
    reactors: int = 2


class QueueLab(Lab[QueueOptions]):
    Options = QueueOptions
    one_at_a_time = True

    def __init__(self, setting, options):
        super().__init__(setting, options)
        self.queue, self.capacity = setting.folder / options.folder, options.reactors

    def connect(self):
        if not self.queue.is_dir():
            raise LabError(f"The rig's folder {self.queue} is not there.")

    def submit(self, handover):
        (job,) = handover.jobs
        write_whole(self.queue / f"{job.id}.job", json.dumps(job.parameters).encode())
        return Receipt(f"{job.id}.job")

    def look_up(self, handover):
        return Presence.FOUND if (self.queue / f"{handover.jobs[0].id}.job").exists() else Presence.ABSENT

    def collect(self, awaited):
        for path in self.queue.glob("*.done"):
            yield Delivery(path.name, [{**json.loads(path.read_bytes()), "id": path.stem}])

    def acknowledge(self, delivery, problems):
        path = self.queue / delivery.name
        path.replace(path.with_suffix(".refused" if problems else ".taken"))
