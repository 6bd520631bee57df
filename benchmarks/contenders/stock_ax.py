"""Ax's `Client` with its default strategy. Attaching the results is set-up."""

from pathlib import Path

import numpy as np
import pandas as pd
from ax import ChoiceParameterConfig, Client, RangeParameterConfig

from benchmarks.contenders import Chores, Propose
from benchmarks.truths import Array
from benchmarks.workloads import LEVELS, Problem


def _free(problem: Problem) -> list[str]:
    """The client takes no equality, so a composition's last component is what the others leave."""
    return problem.parameters[:-1] if problem.kind == "composition" else problem.parameters


def _client(problem: Problem) -> Client:
    parameters = [
        ChoiceParameterConfig(name, list(map(str, LEVELS)), "str", is_ordered=False)
        if name in problem.categories
        else RangeParameterConfig(name, (0, 1), "float", step_size=LEVELS[1] if name in problem.stepped else None)
        for name in _free(problem)
    ]
    total = [f"{' + '.join(_free(problem))} <= 1"] if problem.kind == "composition" else None
    client = Client(random_seed=problem.seed)
    client.configure_experiment(parameters, total)
    client.configure_optimization(objective=", ".join(problem.objectives))
    # Otherwise one of the batch is the cube's centre, whatever the results say.
    client.configure_generation_strategy(initialize_with_center=False)
    return client


def _attach(client: Client, problem: Problem, measured: pd.DataFrame) -> None:
    for row in measured.to_dict("records"):
        trial = client.attach_trial({name: row[name] for name in _free(problem)})
        client.complete_trial(trial, {name: row[name] for name in problem.objectives})


def prepared(problem: Problem) -> Propose:
    _attach(client := _client(problem), problem, problem.measured)

    def propose() -> Array:
        trials = client.get_next_trials(max_trials=problem.batch)
        points = pd.DataFrame(trials.values())[_free(problem)].to_numpy(float)
        return np.column_stack([points, 1 - points.sum(axis=1)]) if problem.kind == "composition" else points

    return propose


def chores(problem: Problem, folder: Path) -> Chores:
    client = _client(problem)

    def ingest() -> None:
        _attach(client, problem, problem.read(folder / "results.csv"))
        client.save_to_json_file(str(folder / "ax.json"))

    return {"ingest": ingest, "export": lambda: client.summarize().to_csv(folder / "export.csv")}
