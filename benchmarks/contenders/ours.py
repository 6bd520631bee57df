"""loopdesign through `Campaign`. Taking in the results and writing to the store are timed too."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.campaigns import Spec, started
from benchmarks.contenders import FOLDS, REPLAY_BATCHES, REPLAY_SEEDS, Chores, Propose
from benchmarks.truths import Array
from benchmarks.workloads import LEVELS, Problem
from loopdesign import Campaign


def _parameters(problem: Problem) -> dict[str, Any]:
    if problem.kind == "composition":
        return {"mixture": {"type": "composition", "components": problem.parameters, "total": 1}}
    number = {"type": "number"} | ({"range": [0, 1]} if problem.pool is None else {})
    return (
        dict.fromkeys(problem.parameters, number)
        | dict.fromkeys(problem.stepped, number | {"step": LEVELS[1]})
        | {name: {"type": "category", "values": list(map(str, LEVELS))} for name in problem.categories}
    )


def spec_of(problem: Problem) -> Spec:
    return {
        "seed": problem.seed,
        "batch_size": problem.batch,
        "parameters": _parameters(problem),
        "objectives": {name: {"goal": "max"} for name in problem.objectives},
        "model": {"surrogate": problem.surrogate},
    }


def candidates_of(problem: Problem) -> pd.DataFrame | None:
    if problem.pool is None:
        return None
    return pd.DataFrame(np.vstack([problem.inputs, problem.pool]), columns=problem.parameters, copy=False)


@contextmanager
def prepared(problem: Problem) -> Iterator[Propose]:
    measured = problem.measured
    with started(spec_of(problem), candidates_of(problem)) as campaign:

        def propose() -> Array:
            campaign.tell(measured)
            return campaign.propose()[problem.parameters].fillna(0).to_numpy(float)

        yield propose


def chores(problem: Problem, folder: Path) -> Chores:
    opened, budget = cache(lambda: Campaign.start(folder)), REPLAY_BATCHES * problem.batch
    return {
        "start": opened,
        "ingest": lambda: opened().tell(folder / "results.csv"),
        "status": lambda: opened().status(),
        "export": lambda: opened().export(folder / "export.csv"),
        "backup": lambda: opened().backup(folder / "backup.zip"),
        "step": lambda: opened().step(),
        "report": lambda: opened().report(),
        "predict": lambda: opened().predict(folder / "queries.csv"),
        "validate": lambda: opened().validate(FOLDS, models=["auto"]),
        "replay": lambda: Campaign.replay(folder, folder / "results.csv", seeds=REPLAY_SEEDS, budget=budget, workers=1),
    }
