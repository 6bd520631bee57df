"""BayBE's `Campaign` with its default recommender. Building the search space and adding the results are set-up."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
from baybe import Campaign
from baybe.constraints import ContinuousLinearConstraint
from baybe.objectives import ParetoObjective
from baybe.parameters import CategoricalParameter, NumericalContinuousParameter, NumericalDiscreteParameter
from baybe.recommenders import BotorchRecommender
from baybe.searchspace import SearchSpace, SubspaceDiscrete
from baybe.simulation import simulate_experiment
from baybe.surrogates import RandomForestSurrogate
from baybe.targets import NumericalTarget

from benchmarks.contenders import REPLAY_BATCHES, REPLAY_SEEDS, Chores, Propose
from benchmarks.workloads import LEVELS, Problem


def _space(problem: Problem) -> SearchSpace:
    if problem.pool is not None:
        table = pd.DataFrame(problem.pool, columns=problem.parameters)
        table = pd.concat([problem.measured[problem.parameters], table], ignore_index=True)
        # `from_dataframe` would compare every value with every other, which takes minutes at 2,000 rows.
        return SearchSpace(SubspaceDiscrete([NumericalDiscreteParameter(n, table[n].unique()) for n in table], table))
    parameters = (
        {name: NumericalContinuousParameter(name, (0, 1)) for name in problem.parameters}
        | {name: NumericalDiscreteParameter(name, LEVELS) for name in problem.stepped}
        | {name: CategoricalParameter(name, list(map(str, LEVELS))) for name in problem.categories}
    )
    total = [ContinuousLinearConstraint(problem.parameters, "=", rhs=1.0)] if problem.kind == "composition" else []
    return SearchSpace.from_product(list(parameters.values()), total)


def _campaign(problem: Problem) -> Campaign:
    targets = [NumericalTarget(name) for name in problem.objectives]
    options = {} if problem.pool is None else {"allow_recommending_already_measured": False}
    if problem.surrogate == "random-forest":
        options["recommender"] = BotorchRecommender(surrogate_model=RandomForestSurrogate())
    return Campaign(_space(problem), ParetoObjective(targets) if targets[1:] else targets[0], **options)


def prepared(problem: Problem) -> Propose:
    campaign = _campaign(problem)
    campaign.add_measurements(problem.measured, numerical_measurements_must_be_within_tolerance=False)
    return lambda: campaign.recommend(problem.batch)[problem.parameters].to_numpy(float)


def chores(problem: Problem, folder: Path) -> Chores:
    campaign = _campaign(problem)

    def ingest() -> None:
        campaign.add_measurements(problem.read(folder / "results.csv"))
        (folder / "baybe.json").write_text(campaign.to_json())

    def replay() -> None:
        table = problem.read(folder / "results.csv")
        fresh = _campaign(replace(problem, pool=problem.inputs[:0]))
        for seed in range(REPLAY_SEEDS):
            simulate_experiment(
                fresh, table, batch_size=problem.batch, n_doe_iterations=REPLAY_BATCHES, random_seed=seed
            )

    return {
        "ingest": ingest,
        "export": lambda: campaign.measurements.to_csv(folder / "export.csv"),
        "predict": lambda: campaign.posterior_stats(problem.read(folder / "queries.csv")),
        "replay": replay,
    }
