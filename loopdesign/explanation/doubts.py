"""Reasons for doubt: what other kinds of model say, and results that the rest of the data contradict."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.stats import norm

from loopdesign.domain.axes import Array
from loopdesign.explanation.findings import HeldOut, Opinion
from loopdesign.explanation.probe import evenly
from loopdesign.planning.forecasts import held_out_errors
from loopdesign.planning.models import Models, ResultModel
from loopdesign.planning.observations import Observations
from loopdesign.surrogates.blend import Blend
from loopdesign.surrogates.gp import BlockGP
from loopdesign.surrogates.trees import Trees

_FEWEST_RESULTS, _RIVAL_ROWS, _MOST_CELLS, _TREES = 10, (200, 1000), 500_000, 40
_MOST_HELD_OUT, _MOST_SUSPECTS = 400, 8
_FALSE_ALARMS, _WELL_OUTSIDE = 0.01, 2.5


def opinions(models: Models, name: str, proposed: Mapping[str, Array], gnn: bool) -> list[Opinion]:
    """The batch's own model first, then those that were fitted along with it. Any other is fitted here."""
    model = models.own[name]
    panel = [model, *filter(None, [model.beaten])]
    blends = [(each, part) for each in panel if isinstance(each.surrogate, Blend) for part in each.surrogate.parts]
    panel += [replace(blend, surrogate=part) for blend, part in blends]
    found = [_opinion(models, member, proposed) for member in panel]
    heard = {opinion.surrogate.removeprefix("sparse ") for opinion in found}
    kinds = [kind for kind in ("gp", "forest", *["gnn"] * gnn) if kind not in heard]
    if kinds and len(model.rows) >= _FEWEST_RESULTS:
        # Trees and networks need more of a molecule than the GP's features hold.
        richer = models.encoder.libraries or gnn
        bench = Models(models.offer, models.experiments, models.rows, for_trees=True) if richer else models
        found += [_opinion(bench, _rival(bench, name, model.observed, kind), proposed) for kind in kinds]
    return found


def _rival(models: Models, name: str, observed: Observations, kind: str) -> ResultModel:
    """A second opinion has to be quick, so a GP or forest learns from a sample of many results."""
    if kind == "gnn":
        return models.network(name, observed)
    most = int(np.clip(_MOST_CELLS // models.encoder.width, *_RIVAL_ROWS))
    sample, prior = observed.rows(evenly(np.arange(len(observed.targets)), most)), models.priors.get(name)
    data = models.data(sample, prior)
    return ResultModel(BlockGP(data) if kind == "gp" else Trees(data, kind, _TREES), sample, data.plain, prior)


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
