"""Processes that step and ingest on one campaign, all at once."""

import csv
import logging
from contextlib import ExitStack

import pandas as pd

from loopdesign import Campaign
from loopdesign.loop.turns import take_turn
from loopdesign.loop.workspace import Workspace
from tests.faults.robot import SPEC, YIELD
from tests.loop.kit import stored
from tests.processes import PATIENCE_SECONDS, forked, warm_processes

PROCESSES = 8


def _work(folder, number, rounds, together):
    """Each round, each process steps, answers its own row of the new sheet, and adds an experiment of its own."""
    logging.getLogger("loopdesign").addHandler(logging.NullHandler())
    campaign = Campaign.open(folder)
    for batch in range(1, rounds + 1):
        together.wait(PATIENCE_SECONDS)
        own = {"loading": [number + 0.05], "temperature": [1000 + batch], "y": [YIELD]}
        if number % 2:
            campaign.tell(pd.DataFrame(own))
        take_turn(Workspace(folder, create=False))
        if not number % 2:
            campaign.tell(pd.DataFrame(own))
        together.wait(PATIENCE_SECONDS)
        rows = list(csv.DictReader((folder / f"outbox/batch-{batch:03d}.csv").read_text().splitlines()))
        # Every result is given by two processes.
        ids = [rows[number]["id"], rows[number - 1]["id"]]
        campaign.tell(pd.DataFrame({"id": ids, "y": YIELD}))


def jostle(folder, rounds):
    """Returns how many experiments there are in the end."""
    (folder / "campaign.toml").write_text(SPEC.replace("batch_size = 2", f"batch_size = {PROCESSES}"))
    campaign, together = Campaign.start(folder), warm_processes().Barrier(PROCESSES)
    with ExitStack() as stack:
        workers = [stack.enter_context(forked(_work, folder, n, rounds, together)) for n in range(PROCESSES)]
        for worker in workers:
            worker.join(PATIENCE_SECONDS * rounds)
        assert [worker.exitcode for worker in workers] == [0] * PROCESSES
    record = stored(campaign)
    assert len(record.batches) == len(list(folder.glob("outbox/*"))) == rounds
    assert len({str(e.planned) for e in record.experiments}) == len(record.experiments) == 2 * PROCESSES * rounds
    assert all(len(experiment.readings["y"]) == 1 for experiment in record.experiments)
    return len(record.experiments)
