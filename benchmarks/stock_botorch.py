"""BoTorch as its tutorials use it. Inputs lie in the unit cube, and every objective is maximised."""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction
from botorch.acquisition.logei import qLogNoisyExpectedImprovement
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf, optimize_acqf_discrete
from botorch.utils.multi_objective.hypervolume import infer_reference_point
from botorch.utils.multi_objective.pareto import is_non_dominated
from gpytorch.mlls import ExactMarginalLogLikelihood
from numpy.typing import NDArray

Array = NDArray[np.float64]


def prepare(seed: int) -> None:
    """One thread, its fastest on small problems, and `ninja` on the path, to build its fused qLogNEHVI kernel."""
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.manual_seed(seed)


def _acquisition(inputs: Array, results: Array, reference: Array | None) -> AcquisitionFunction:
    x, y = torch.tensor(inputs), torch.tensor(results)
    model = SingleTaskGP(x, y)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    if y.shape[1] == 1:
        return qLogNoisyExpectedImprovement(model, x)
    point = infer_reference_point(y[is_non_dominated(y)]) if reference is None else torch.tensor(reference)
    return qLogNoisyExpectedHypervolumeImprovement(model, point, x, prune_baseline=True)


def pick_rows(inputs: Array, results: Array, pool: Array, count: int, reference: Array | None = None) -> list[int]:
    """Which `count` rows of `pool` to run next."""
    choices = torch.tensor(pool)
    chosen, _ = optimize_acqf_discrete(_acquisition(inputs, results, reference), count, choices)
    return [int((choices == row).all(dim=1).nonzero()[0]) for row in chosen]


def pick_points(inputs: Array, results: Array, count: int) -> Array:
    """`count` points anywhere in the cube."""
    bounds = torch.tensor([[0.0], [1.0]], dtype=torch.float64).expand(2, inputs.shape[1])
    acquisition = _acquisition(inputs, results, None)
    points, _ = optimize_acqf(acquisition, bounds, count, num_restarts=10, raw_samples=512, sequential=True)
    return np.asarray(points.detach())
