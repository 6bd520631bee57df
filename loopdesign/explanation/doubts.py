"""Reasons for doubt: what other kinds of model say, and results that the rest of the data contradict."""

from collections.abc import Mapping

import numpy as np
from scipy.stats import norm

from loopdesign.domain.axes import Array
from loopdesign.explanation.findings import HeldOut, Opinion
from loopdesign.explanation.probe import evenly
from loopdesign.planning.forecasts import held_out_errors
from loopdesign.planning.models import Models, ResultModel
from loopdesign.surrogates.blend import Blend
from loopdesign.surrogates.choice import Builder

_RIVALS = ("gp", "forest")
_FEWEST_RESULTS, _MOST_FOR_A_RIVAL = 10, 1000
_MOST_HELD_OUT, _MOST_SUSPECTS = 400, 8
_FALSE_ALARMS, _WELL_OUTSIDE = 0.01, 2.5


def opinions(models: Models, name: str, proposed: Mapping[str, Array]) -> list[Opinion]:
    """The batch's own model first. A blend's parts come fitted; any other is fitted here."""
    model = models.own[name]
    parts = model.surrogate.parts if isinstance(model.surrogate, Blend) else ()
    panel = [model, *(ResultModel(part, model.observed, model.plain, model.prior) for part in parts)]
    found = [_opinion(models, member, proposed) for member in panel]
    observed = model.observed.rows(evenly(np.arange(len(model.rows)), _MOST_FOR_A_RIVAL))
    for kind in _RIVALS if len(model.rows) >= _FEWEST_RESULTS else ():
        if not any(opinion.surrogate.removeprefix("sparse ") == kind for opinion in found):
            # Trees see a library's fingerprints only if it is encoded for them.
            bench = Models(models.offer, models.experiments, models.rows, True) if models.encoder.libraries else models
            prior = bench.priors.get(name)
            rival = ResultModel(Builder(bench.data(observed, prior))(kind), observed, bench.encoder.plain, prior)
            found.append(_opinion(bench, rival, proposed))
    return found


def _opinion(models: Models, model: ResultModel, proposed: Mapping[str, Array]) -> Opinion:
    means = dict(zip(proposed, model.means(models.encode(np.array(list(proposed.values())))).tolist(), strict=True))
    return Opinion(model.surrogate.name, len(model.rows), **held_out_errors(model), means=means)


def held_out(models: Models, model: ResultModel) -> tuple[list[HeldOut], list[HeldOut]]:
    """A fair sample of the held-out predictions, and the suspects, worst first."""
    mean, variance = (part.numpy() for part in model.surrogate.held_out)
    measured, held = model.observed.targets, np.flatnonzero(~np.isnan(mean))
    misses = np.abs(measured - mean)[held]
    scores = misses / np.sqrt(variance[held])
    # A wild result inflates the fitted noise and so hides itself. The median miss is not misled.
    scale = max(float(np.median(scores)) / norm.ppf(0.75), 0.5)
    limit = scale * norm.isf(_FALSE_ALARMS / 2 / len(held)) if len(held) >= _FEWEST_RESULTS else np.inf
    # The only result with some ligand is hard to predict, but its interval says so.
    odd = np.flatnonzero((scores > max(limit, _WELL_OUTSIDE * model.widening)) & (misses > measured.std()))
    suspects = held[odd[np.argsort(-scores[odd], kind="stable")[:_MOST_SUSPECTS]]]

    def described(rows: np.ndarray) -> list[HeldOut]:
        ids, deviations = (models.experiments[i].id for i in model.rows[rows]), model.widening * variance[rows] ** 0.5
        return list(map(HeldOut, ids, measured[rows].tolist(), mean[rows].tolist(), deviations.tolist()))

    return described(np.union1d(evenly(held, _MOST_HELD_OUT), suspects)), described(suspects)
