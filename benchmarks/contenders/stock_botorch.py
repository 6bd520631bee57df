"""BoTorch as its tutorials use it. Inputs lie in the unit cube, and every objective is maximised."""

from pathlib import Path

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction
from botorch.acquisition.logei import qLogNoisyExpectedImprovement
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import MixedSingleTaskGP, SingleTaskGP
from botorch.optim import optimize_acqf, optimize_acqf_discrete
from botorch.optim.optimize_mixed import optimize_acqf_mixed_alternating
from botorch.utils.multi_objective.hypervolume import infer_reference_point
from botorch.utils.multi_objective.pareto import is_non_dominated
from gpytorch.mlls import ExactMarginalLogLikelihood

from benchmarks.contenders import FOLDS, Chores, Propose
from benchmarks.truths import Array
from benchmarks.workloads import LEVELS, Problem


def _fitted(x: torch.Tensor, y: torch.Tensor, categories: int = 0) -> SingleTaskGP:
    model = MixedSingleTaskGP(x, y, list(range(categories))) if categories else SingleTaskGP(x, y)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


def _acquisition(inputs: Array, results: Array, reference: Array | None, categories: int = 0) -> AcquisitionFunction:
    x, y = torch.tensor(inputs), torch.tensor(results)
    model = _fitted(x, y, categories)
    if y.shape[1] == 1:
        return qLogNoisyExpectedImprovement(model, x)
    point = infer_reference_point(y[is_non_dominated(y)]) if reference is None else torch.tensor(reference)
    return qLogNoisyExpectedHypervolumeImprovement(model, point, x, prune_baseline=True)


def pick_rows(inputs: Array, results: Array, pool: Array, count: int, reference: Array | None = None) -> list[int]:
    """Which `count` rows of `pool` to run next."""
    choices = torch.tensor(pool)
    chosen, _ = optimize_acqf_discrete(_acquisition(inputs, results, reference), count, choices)
    return [int((choices == row).all(dim=1).nonzero()[0]) for row in chosen]


def _pick_points(problem: Problem) -> Array:
    width = len(problem.parameters)
    bounds = torch.tensor([[0.0], [1.0]], dtype=torch.float64).repeat(1, width)
    acquisition = _acquisition(problem.inputs, problem.results, None, len(problem.categories))
    optimise, options = optimize_acqf, {}
    if levels := dict.fromkeys(range(len(problem.stepped + problem.categories)), LEVELS):
        optimise, options = (
            optimize_acqf_mixed_alternating,
            {"discrete_dims" if problem.stepped else "cat_dims": levels},
        )
    elif problem.kind == "composition":
        options = {"equality_constraints": [(torch.arange(width), bounds[1], 1.0)]}
    points, _ = optimise(
        acquisition, bounds, q=problem.batch, num_restarts=10, raw_samples=512, sequential=True, **options
    )
    return np.asarray(points.detach())


def prepared(problem: Problem) -> Propose:
    if (pool := problem.pool) is None:
        return lambda: _pick_points(problem)
    return lambda: pool[pick_rows(problem.inputs, problem.results, pool, problem.batch)]


def chores(problem: Problem, folder: Path) -> Chores:
    x, y = torch.tensor(problem.inputs), torch.tensor(problem.results)

    def moments(known: torch.Tensor | slice, asked: torch.Tensor) -> list[tuple[torch.Tensor, torch.Tensor]]:
        model = _fitted(x[known], y[known], len(problem.categories))
        with torch.no_grad():
            posteriors = (model.posterior(part, observation_noise=True) for part in asked.split(512))
            return [(posterior.mean, posterior.variance) for posterior in posteriors]

    folds = torch.arange(len(x)) % FOLDS
    return {
        "predict": lambda: moments(slice(None), torch.tensor(problem.read(folder / "queries.csv").to_numpy(float))),
        "validate": lambda: [moments(folds != fold, x[folds == fold]) for fold in range(FOLDS)],
    }
