"""Robots taking experiments from the `server` lab's queue. One write transaction decides who has each."""

from loopdesign.domain.errors import InputError
from loopdesign.domain.records import Experiment, Kind
from loopdesign.loop.turns import awaited_from_lab
from loopdesign.loop.workspace import Workspace

QUEUE_LAB = "server"


def claim(workspace: Workspace, robot: str, key: str, samples: int) -> list[Experiment]:
    """The same robot and key get the same experiments again, so a claim whose answer was lost can be repeated."""
    record, plugin, ticket = workspace.record, workspace.spec.lab.plugin, (robot, key)
    if plugin != QUEUE_LAB:
        raise InputError(
            f'Experiments go to the {plugin} lab, so a claim could run one twice. Set plugin = "{QUEUE_LAB}" in [lab].'
        )
    if not (robot.strip() and key.strip()) or samples < 1:
        raise InputError("A claim needs the robot's name, a key, and at least one sample.")
    with record.writing("claim") as draft:
        if not any(experiment.claim == ticket for experiment in record.experiments):
            free = [experiment for experiment in awaited_from_lab(workspace) if not experiment.claim]
            begun = {e.sample for e in record.experiments if e.sample and e.claim and e.claim[0] != robot}
            taken = set([*dict.fromkeys(e.sample or e.id for e in free if e.sample not in begun)][:samples])
            for experiment in free:
                if (experiment.sample or experiment.id) in taken:
                    draft.add_fact(experiment, Kind.CLAIMED, robot=robot, key=key)
    return [experiment for experiment in record.experiments if experiment.claim == ticket]
