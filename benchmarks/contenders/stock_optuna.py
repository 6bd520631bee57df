"""Optuna's `GPSampler`, asked once for each experiment. Adding the results is set-up."""

from pathlib import Path

import optuna
import pandas as pd
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from benchmarks.contenders import Chores, Propose
from benchmarks.truths import Array
from benchmarks.workloads import LEVELS, Problem


def _space(problem: Problem) -> dict[str, BaseDistribution]:
    return {
        name: CategoricalDistribution(list(map(str, LEVELS)))
        if name in problem.categories
        else FloatDistribution(0, 1, step=LEVELS[1] if name in problem.stepped else None)
        for name in problem.parameters
    }


def _study(problem: Problem, storage: str | None = None) -> optuna.Study:
    sampler = optuna.samplers.GPSampler(seed=problem.seed)
    return optuna.create_study(storage=storage, directions=["maximize"] * len(problem.objectives), sampler=sampler)


def _add(study: optuna.Study, problem: Problem, measured: pd.DataFrame) -> None:
    space = _space(problem)
    for row in measured.to_dict("records"):
        values = [row.pop(name) for name in problem.objectives]
        study.add_trial(optuna.trial.create_trial(params=row, distributions=space, values=values))


def prepared(problem: Problem) -> Propose:
    study, space = _study(problem), _space(problem)
    _add(study, problem, problem.measured)

    def propose() -> Array:
        trials = [study.ask(space).params for _ in range(problem.batch)]
        return pd.DataFrame(trials)[problem.parameters].to_numpy(float)

    return propose


def chores(problem: Problem, folder: Path) -> Chores:
    study = _study(problem, f"sqlite:///{folder / 'optuna.db'}")
    return {
        "ingest": lambda: _add(study, problem, problem.read(folder / "results.csv")),
        "export": lambda: study.trials_dataframe().to_csv(folder / "export.csv"),
    }
