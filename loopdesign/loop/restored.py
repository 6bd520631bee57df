"""What a backup cannot know: the lab may since have run whatever was waiting for it."""

from collections.abc import Container
from pathlib import Path

from loopdesign.domain.records import Experiment, Kind, Status
from loopdesign.domain.spec import Spec
from loopdesign.lab.base import Setting
from loopdesign.lab.registry import lab_class
from loopdesign.loop.claims import QUEUE_LAB
from loopdesign.store.record import Record

_WHY = "It was waiting for the lab when the backup was made, and may have run since."


def remove_orders(folder: Path, spec: Spec) -> set[str]:
    """Remove the files that would make the lab run something. Returns their ids."""
    return set(lab_class(spec.lab.plugin).unqueue(Setting(folder.resolve(), spec)))


def doubt_waiting(record: Record, spec: Spec, unqueued: Container[str]) -> list[str]:
    """Put in doubt all that would otherwise reach the lab without anyone being asked. Returns the ids."""

    def is_waiting(experiment: Experiment) -> bool:
        status = experiment.status(spec.results)
        if status == Status.PENDING and experiment.handover:
            return experiment.id in unqueued or (experiment.handover["lab"] == QUEUE_LAB and not experiment.claim)
        # A hand-over without a receipt would be sent again if the lab, whose own files are as old, did not know it.
        return status == Status.PROPOSED or (status == Status.IN_DOUBT and not experiment.lost)

    with record.writing("restore backup") as draft:
        waiting = list(filter(is_waiting, record.experiments))
        for experiment in waiting:
            if not experiment.handover:
                draft.add_fact(experiment, Kind.INTENT, lab=spec.lab.plugin, key=experiment.id)
            draft.add_fact(experiment, Kind.LOST, reason=_WHY)
    return [experiment.id for experiment in waiting]
