"""Each planner with its defaults. Entering a contender sets it up; the function that it gives is what is timed."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.campaigns import started
from benchmarks.workloads import Array, Problem

Propose = Callable[[], Array]


@contextmanager
def _as_peer(seed: int) -> Iterator[None]:
    from benchmarks.stock_botorch import prepare

    prepare(seed)
    logging.disable(logging.WARNING)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        yield


@contextmanager
def _loopdesign(problem: Problem) -> Iterator[Propose]:
    names = problem.parameters
    parameter = {"type": "number"} | ({"range": [0, 1]} if problem.pool is None else {})
    spec = {
        "seed": problem.seed,
        "parameters": dict.fromkeys(names, parameter),
        "objectives": {name: {"goal": "max"} for name in problem.objectives},
    }
    table = None if problem.pool is None else pd.DataFrame(np.vstack([problem.inputs, problem.pool]), columns=names)
    results = pd.DataFrame(np.hstack([problem.inputs, problem.results]), columns=names + problem.objectives)
    with started(spec, table) as campaign:

        def propose() -> Array:
            campaign.tell(results)
            return campaign.propose(problem.batch)[names].to_numpy(float)

        yield propose


@contextmanager
def _botorch(problem: Problem) -> Iterator[Propose]:
    from benchmarks.stock_botorch import pick_points, pick_rows

    def propose() -> Array:
        if problem.pool is None:
            return pick_points(problem.inputs, problem.results, problem.batch)
        return problem.pool[pick_rows(problem.inputs, problem.results, problem.pool, problem.batch)]

    with _as_peer(problem.seed):
        yield propose


@contextmanager
def _ax(problem: Problem) -> Iterator[Propose]:
    from ax import Client, RangeParameterConfig

    def propose() -> Array:
        trials = client.get_next_trials(max_trials=problem.batch)
        return np.array([[trial[name] for name in problem.parameters] for trial in trials.values()], float)

    with _as_peer(problem.seed):
        client = Client(random_seed=problem.seed)
        client.configure_experiment([RangeParameterConfig(name, (0, 1), "float") for name in problem.parameters])
        client.configure_optimization(objective=", ".join(problem.objectives))
        # Otherwise one of the batch is the cube's centre, whatever the results say.
        client.configure_generation_strategy(initialize_with_center=False)
        for point, result in zip(problem.inputs.tolist(), problem.results.tolist(), strict=True):
            trial = client.attach_trial(dict(zip(problem.parameters, point, strict=True)))
            client.complete_trial(trial, dict(zip(problem.objectives, result, strict=True)))
        yield propose


@contextmanager
def _optuna(problem: Problem) -> Iterator[Propose]:
    import optuna

    space = {name: optuna.distributions.FloatDistribution(0, 1) for name in problem.parameters}

    def propose() -> Array:
        trials = [study.ask(space) for _ in range(problem.batch)]
        return np.array([[trial.params[name] for name in space] for trial in trials])

    with _as_peer(problem.seed):
        sampler = optuna.samplers.GPSampler(seed=problem.seed)
        study = optuna.create_study(directions=["maximize"] * len(problem.objectives), sampler=sampler)
        for point, result in zip(problem.inputs.tolist(), problem.results.tolist(), strict=True):
            values = dict(zip(space, point, strict=True))
            study.add_trial(optuna.trial.create_trial(params=values, distributions=space, values=result))
        yield propose


OURS = "loopdesign"
CONTENDERS: dict[str, Callable[[Problem], AbstractContextManager[Propose]]] = {
    OURS: _loopdesign,
    "botorch": _botorch,
    "ax": _ax,
    "optuna": _optuna,
}
TAKE_TABLES = (OURS, "botorch")
