"""Keeping proposals from the lab until a person has approved them."""

from loopdesign.domain.records import Experiment, Kind, Status
from loopdesign.domain.spec import Spec
from loopdesign.store.record import Record


def awaiting_review(spec: Spec, record: Record) -> list[Experiment]:
    return [e for e in record.experiments if e.review == "held" and e.status(spec.results) == Status.IN_REVIEW]


def hold_unsent(spec: Spec, record: Record) -> None:
    """Review also covers what was proposed before it was turned on, even if cancelled: that may be reinstated."""

    def unreviewed() -> list[Experiment]:
        return [e for e in record.experiments if e.batch and not (e.review or e.handover or e.readings)]

    if spec.lab.review and unreviewed():
        with record.writing("hold") as draft:
            for experiment in unreviewed():
                draft.add_fact(experiment, Kind.HELD)
