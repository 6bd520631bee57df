"""All that is found about one batch, from the models that chose it."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from loopdesign.domain.axes import Array
from loopdesign.domain.records import Experiment
from loopdesign.explanation import doubts
from loopdesign.explanation.effects import Effects
from loopdesign.explanation.findings import Findings, ResultFindings
from loopdesign.explanation.layout import lay_out
from loopdesign.explanation.novelty import novelties
from loopdesign.explanation.probe import Probe, evenly
from loopdesign.explanation.shapley import shapley_values
from loopdesign.planning.models import Models

log = logging.getLogger(__name__)
_MOST_EXPLAINED = 128
_WALKS, _FEWEST_WALKS = 64, 8
# The most pairs of an altered row and a training row for the Shapley values of one result, which is a few seconds.
_EFFORT = 80_000_000
_SAME_MODEL = 0.01


def explain(models: Models, earlier: Sequence[Experiment], proposals: Sequence[Experiment], gnn: bool) -> Findings:
    """`proposals` come by rank, and `earlier` are the experiments in `models` as they stood then.

    With `gnn`, graph networks are trained for their opinion if the batch had none.
    """
    space = models.offer.space
    rows = dict(zip((e.id for e in proposals), space.pack([e.planned for e in proposals]), strict=True))
    forecasts = {e.id: e.forecast for e in proposals if e.forecast}
    if not forecasts or not models.own:
        return Findings(layout=lay_out(models, earlier, rows))
    first = {id: rows[id] for id in list(forecasts)[:_MOST_EXPLAINED]}
    results = {name: _explain_result(models, name, first, gnn) for name in models.own}
    notes = [f"Only the first {len(first)} proposals have contributions."] * (len(first) < len(forecasts))
    stored = ((found, id, forecasts[id]["results"].get(name)) for name, found in results.items() for id in first)
    if any(
        not at or abs(found.opinions[0].means[id] - at["mean"]) > _SAME_MODEL * at["sd"] for found, id, at in stored
    ):
        notes.append(
            "The model was fitted again for these explanations, and differs from the one that chose the batch. "
            "The contributions add up to its predictions, not to the stored ones."
        )
    tried = np.unique(np.concatenate([model.rows for model in models.own.values()]))
    ids, proposed = [earlier[index].id for index in tried], np.array([rows[id] for id in forecasts])
    novel = novelties(space, models.rows[tried], ids, proposed, _weights(results.values()))
    return Findings(results, dict(zip(forecasts, novel, strict=True)), lay_out(models, earlier, rows), notes)


def _explain_result(models: Models, name: str, proposed: Mapping[str, Array], gnn: bool) -> ResultFindings:
    log.info("Explaining %s", name)
    model = models.own[name]
    by_result = model.rows[np.argsort(model.observed.targets, kind="stable")]
    probe = Probe(models.offer.space, lambda rows: model.means(models.encode(rows)).numpy(), models.rows[by_result])
    rng, background = np.random.default_rng(0), _background(probe, len(proposed))
    contributions = {}
    shares = shapley_values(probe, np.array(list(proposed.values())), background, rng)
    for id, values in zip(proposed, shares, strict=True):
        largest_first = np.argsort(-np.abs(values), kind="stable")[: np.count_nonzero(values)]
        contributions[id] = [(probe.factors[column], float(values[column])) for column in largest_first]
    effects = Effects(probe, rng)
    return ResultFindings(
        float(probe(background).mean()),
        contributions,
        effects.importance(),
        effects.dependence(),
        effects.interactions(),
        effects.components(),
        doubts.opinions(models, name, proposed, gnn),
        *doubts.held_out(models, model),
    )


def _weights(results: Iterable[ResultFindings]) -> dict[str, float]:
    """Each parameter's importance, summed over the results, which have an equal say."""
    weights: dict[str, float] = defaultdict(float)
    for found in results:
        sizes = {factor.parameter: size for factor, size in found.importance if factor.component is None}
        for name, size in sizes.items():
            weights[name] += size / sum(sizes.values())
    return weights


def _background(probe: Probe, proposals: int) -> Array:
    """A row for each walk. Few results are each walked from several times, and very many make the walks fewer."""
    count = len(probe.tried)
    steps = np.count_nonzero(probe.tried, axis=1).mean() + 1
    walks = int(np.clip(_EFFORT / (2 * proposals * steps * min(count, 5000)), _FEWEST_WALKS, _WALKS))
    return np.tile(evenly(probe.tried, walks), (max(walks // count, 1), 1))
