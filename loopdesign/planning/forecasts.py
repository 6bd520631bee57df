"""What the models expect of each proposal, and how well they know the results so far. Stored with the batch."""

from typing import Any

import numpy as np
from torch import Tensor

from loopdesign.domain.axes import Array, Mask
from loopdesign.encoding.distance import distances
from loopdesign.planning.acquisition import Acquisition, log_makeable
from loopdesign.planning.aim import Aim
from loopdesign.planning.improvement import Moments, log_chance_within
from loopdesign.planning.models import Models, ResultModel
from loopdesign.surrogates.intervals import Z90

_NEAREST = 3


def predictions(models: Models, tests: Array) -> dict[str, tuple[Array, Array]]:
    """Each modelled result's mean, and the standard deviation of one new reading."""
    found = {}
    for name, model in models.own.items():
        error, chunks = models.spec.results[name].error or 0.0, np.array_split(tests, len(tests) // 8192 + 1)
        means, deviations = zip(*(model.reading(models.encode(chunk), error) for chunk in chunks), strict=True)
        found[name] = np.concatenate(means), np.concatenate(deviations)
    return found


def forecasts(acquisition: Acquisition, tests: Array) -> tuple[list[dict[str, Any]], Mask]:
    """One per row, with the keys that docs/store.md lists, and which rows exploit."""
    aim, models = acquisition.aim, acquisition.models
    predicted, moments = predictions(models, tests), aim.moments_at(tests)
    log_gain = aim.log_gain(moments, acquisition.plain_frontier)
    columns = {"expected_improvement": log_gain[:, 0].exp()}
    if aim.limits:
        columns["chance_within_limits"] = aim.log_chance(moments)[:, 0].exp()
    if models.makeable:
        columns["chance_of_failing"] = 1 - log_makeable(models.makeable, models.encode(tests)).exp()
    if len(aim.objectives) == 1:
        ((name, objective),) = aim.objectives.items()
        best = float(acquisition.plain_frontier[0])
        ends = {"max": (best, np.inf), "min": (-np.inf, -best)}.get(objective.goal)
        low, high = ends or ((objective.value or 0.0) + best, (objective.value or 0.0) - best)
        columns["chance_of_best"] = log_chance_within(moments[name], low, high)[:, 0].exp()
    measured = np.unique(np.concatenate([model.rows for model in models.own.values()]))
    found = []
    for chunk in np.array_split(np.arange(len(tests)), len(tests) * len(measured) // 2_000_000 + 1):
        for row, apart in zip(chunk, distances(models.offer.space, tests[chunk], models.rows[measured]), strict=True):
            nearest = np.argsort(apart, kind="stable")[:_NEAREST]
            found.append(
                {
                    "results": {n: {"mean": float(m[row]), "sd": float(sd[row])} for n, (m, sd) in predicted.items()},
                    **{key: float(values[row]) for key, values in columns.items()},
                    "nearest": [
                        {"id": models.experiments[measured[n]].id, "distance": float(apart[n])} for n in nearest
                    ],
                }
            )
    return found, _exploits(acquisition, moments, log_gain)


def _exploits(acquisition: Acquisition, moments: dict[str, Moments], log_gain: Tensor) -> Mask:
    """Whether each row is wanted more for its predicted result than for the doubt about it.

    It is if half the doubt would leave at least a third of the expected improvement.
    """
    surer = {name: (mean, deviation / 2) for name, (mean, deviation) in moments.items()}
    kept = acquisition.aim.log_gain(surer, acquisition.plain_frontier) - log_gain
    return np.asarray(kept[:, 0].numpy() > np.log(1 / 3))


def best_predicted(aim: Aim) -> dict[str, Any]:
    """The measured experiment that the models rate highest, of those within reach if any is."""
    leader = aim.leaders[aim.reachable[aim.leaders].argmax()]
    results = {name: {"mean": float(mean[leader]), "sd": float(sd[leader])} for name, (mean, sd) in aim.moments.items()}
    return {"id": aim.models.experiments[aim.contenders[leader]].id, "results": results}


def model_checks(models: Models) -> dict[str, dict[str, Any]]:
    """Per result: what was fitted, and how well it does."""
    return {
        name: {
            "surrogate": model.surrogate.name,
            "why": model.why,
            "rows": len(model.rows),
            "noise_sd": model.surrogate.noise**0.5,
            **held_out_errors(model),
        }
        for name, model in models.own.items()
    }


def held_out_errors(model: ResultModel) -> dict[str, float]:
    """Its error on held-out rows beside that of always guessing the mean, and how many its intervals held."""
    mean, variance = model.surrogate.held_out
    held, count = ~mean.isnan(), len(model.rows)
    errors = (mean - model.targets)[held]
    return {
        "rmse": float(errors.square().mean().sqrt()),
        "rmse_of_mean": float(model.targets.std(correction=0)) * count / (count - 1),
        "coverage_90": float((errors.abs() <= Z90 * model.widening * variance[held].sqrt()).double().mean()),
    }
