"""Tried and proposed experiments in a few dimensions, from which a map is drawn."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.decomposition import PCA

from loopdesign.domain import standing
from loopdesign.domain.axes import Array
from loopdesign.domain.records import AWAITED, Experiment, Status
from loopdesign.encoding.features import Encoder
from loopdesign.explanation.findings import Layout
from loopdesign.explanation.probe import evenly
from loopdesign.planning.models import Models

_MOST_EARLIER, _BEST_KEPT, _MOST_PROPOSED, _DIMENSIONS = 450, 50, 200, 10
_SHOWN = (Status.DONE, Status.PARTIAL, Status.FAILED, *AWAITED)


def lay_out(models: Models, experiments: Sequence[Experiment], proposed: Mapping[str, Array]) -> Layout | None:
    """By the features through which the GP judges nearness. Of many results, an even sample and the best."""
    spec = models.spec
    own = np.flatnonzero([e.origin != "prior" and e.status(spec.results) in _SHOWN for e in experiments])
    utility = np.nan_to_num(standing.utilities(spec, [experiments[i] for i in own.tolist()])[:, 0], nan=-np.inf)
    shown = np.union1d(evenly(own, _MOST_EARLIER), own[np.argsort(-utility, kind="stable")[:_BEST_KEPT]])
    rows = {experiments[i].id: models.rows[i] for i in shown.tolist()} | dict(list(proposed.items())[:_MOST_PROPOSED])
    features = _features(models.encoder, np.array(list(rows.values())))
    if len(np.unique(features, axis=0)) < 3:
        return None
    pca = PCA(min(_DIMENSIONS, *features.shape), svd_solver="full")
    places = pca.fit_transform(features).round(4).tolist()
    return Layout(dict(zip(rows, places, strict=True)), pca.explained_variance_ratio_.tolist())


def _features(encoder: Encoder, rows: Array) -> Array:
    """A library has no features for its fingerprints, so they are made here for just these molecules."""
    encoded = encoder(rows)
    parts = [encoded[:, encoder.plain : encoder.plain + sum(encoder.radial)]]
    for likeness in encoder.likenesses:
        codes = encoded[:, likeness.column].astype(np.intp)
        values, vectors = np.linalg.eigh(likeness.between(codes, codes))
        # With the variance that every radial block has.
        parts.append(vectors * np.sqrt(values.clip(0) / (12 * likeness.spread)))
    return np.hstack(parts)
