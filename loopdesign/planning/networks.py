"""A campaign's experiments as rows for an ensemble of graph networks, and its weights from round to round."""

import hashlib
import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor

from loopdesign.domain.axes import Array, CompositionAxis, NumberAxis
from loopdesign.domain.errors import counted
from loopdesign.domain.parameters import Category
from loopdesign.encoding.graph_inputs import amount_graphs, level_graphs
from loopdesign.planning.observations import Observations
from loopdesign.surrogates.base import trust
from loopdesign.surrogates.gnn.ensemble import Ensemble
from loopdesign.surrogates.gnn.network import Rows
from loopdesign.surrogates.gnn.settings import Architecture, Training
from loopdesign.surrogates.gnn.surrogate import GraphSurrogate

if TYPE_CHECKING:
    from loopdesign.planning.models import Models

log = logging.getLogger(__name__)
Observed = Mapping[str, Observations]


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class Networks:
    """One ensemble serves all results, with a head for each."""

    def __init__(self, models: "Models") -> None:
        self.models, self.spec, offer = models, models.spec, models.offer
        axes = offer.space.axes.values()
        self._axes = [axis for axis in axes if not isinstance(axis, NumberAxis) and not isinstance(axis.spec, Category)]
        self._numbers = models.encoder.radial_columns({*offer.space.axes} - {axis.name for axis in self._axes})
        settings = self.spec.model
        self._graphs = [
            amount_graphs(axis, offer.typical[:1, axis.columns])
            if isinstance(axis, CompositionAxis)
            else level_graphs(axis, settings.readout == "pair", offer.cache)
            for axis in self._axes
        ]
        sited = any("distances" in graphs and graphs["tags"].any() for graphs in self._graphs)
        self._shape = Architecture(settings.block, settings.readout or ("site" if sited else "graph"), settings.members)
        self._pretrained: dict[tuple[str, ...], dict[str, Tensor]] = {}

    def fit(self, observed: Observed) -> dict[str, GraphSurrogate]:
        """From nothing but the prior data, so that it knows no other results."""
        ensemble = self._ensemble(observed)
        self._pretrain(ensemble, observed)
        return self._train(ensemble, observed, self.spec.model.epochs)

    def resume(
        self, observed: Observed, last: Mapping[str, Any] | None
    ) -> tuple[dict[str, GraphSurrogate], dict[str, Any]]:
        """From the weights in the `last` account, if they are still there and learnt nothing that was taken back.

        Also returns the next account. docs/store.md lists its keys.
        """
        ensemble, lineage = self._ensemble(observed), self._lineage(observed)
        data = _digest(self._content(observed), self._encoding(observed))
        last = last if last and last["lineage"] == lineage else {"saved": None, "data": None}
        again = last["data"] == data and self._load(ensemble, last["saved"]) == 1
        start = last["started_from"] if again else last["saved"] if self._load(ensemble, last["saved"]) else None
        saved = _digest(lineage, start, data)
        account = {"started_from": start, "saved": saved, "lineage": lineage, "data": data}
        # The same lesson from the same start may have been learnt already, by `predict` or for a report.
        if self._load(ensemble, saved) == 1:
            return self._train(ensemble, observed, epochs=0), account
        if start is None:
            self._pretrain(ensemble, observed)
        surrogates = self._train(ensemble, observed, math.ceil(self.spec.model.epochs / (2 if start else 1)))
        if path := self._path(saved):
            path.parent.mkdir(parents=True, exist_ok=True)
            ensemble.save(path)
        return surrogates, account

    def _ensemble(self, observed: Observed) -> Ensemble:
        sizes = len(self._numbers), len(observed)
        return Ensemble(self._graphs, *sizes, self._shape, self.spec.seed, self.spec.model.device)

    def _path(self, name: str | None) -> Path | None:
        cache = self.models.offer.cache
        return cache / "weights" / f"{name}.safetensors" if cache and name else None

    def _load(self, ensemble: Ensemble, name: str | None) -> float:
        """The share of the network that these weights fill."""
        with suppress(FileNotFoundError, SafetensorError):
            return ensemble.load(path) if (path := self._path(name)) else 0.0
        return 0.0

    def _lineage(self, observed: Observed) -> str:
        """Weights pass from one round to the next for as long as this stays the same."""
        undone = [
            (e.id, len(e.superseded), e.informative)
            for e in self.models.experiments
            if e.readings and (e.superseded or not e.informative)
        ]
        prior = self._content(self.models.observations(prior=True))
        return _digest(self._shape, self.spec.seed, [*self.spec.parameters], [*observed], prior, undone)

    def _content(self, observed: Observed) -> str:
        parts = [
            ([self.models.experiments[row].values for row in each.experiments], [part.tolist() for part in each[:4]])
            for each in observed.values()
        ]
        return _digest(parts, self.spec.model.epochs, [p.model_dump() for p in self.spec.parameters.values()])

    def _encoding(self, observed: Observed) -> str:
        """The same values reach the network otherwise once a table of descriptors or of candidates is edited."""
        encoded = (self.models.encode(self.models.rows[each.experiments]) for each in observed.values())
        numbers = [hashlib.sha256(features[:, self._numbers].numpy().tobytes()).hexdigest() for features in encoded]
        return _digest(numbers, [axis.components for axis in self._axes if isinstance(axis, CompositionAxis)])

    def _pretrain(self, ensemble: Ensemble, observed: Observed) -> None:
        prior, names = self.models.observations(prior=True), tuple(observed)
        if names not in self._pretrained and prior.keys() & names:
            # A result that the prior lacks keeps its head, with nothing to learn.
            lessons = {name: prior.get(name, each.rows(np.arange(0))) for name, each in observed.items()}
            self._learn(ensemble, lessons, self.spec.model.epochs)
            self._pretrained[names] = ensemble.weights()
        ensemble.start_from(self._pretrained.get(names, {}))

    def _train(self, ensemble: Ensemble, observed: Observed, epochs: int) -> dict[str, GraphSurrogate]:
        features, measured = self._learn(ensemble, observed, epochs)
        rows = partial(self._rows, ensemble)
        return {
            name: GraphSurrogate(ensemble, features, head, measured[:, head], rows)
            for head, name in enumerate(observed)
        }

    def _learn(self, ensemble: Ensemble, observed: Observed, epochs: int) -> tuple[Tensor, Tensor]:
        """Returns the features of the experiments that have any of the results, and which has which."""
        index = np.unique(np.concatenate([each.experiments for each in observed.values()]))
        targets, weights = torch.full((2, len(index), len(observed)), math.nan, dtype=torch.float64)
        for head, each in enumerate(observed.values()):
            places = np.searchsorted(index, each.experiments)
            values, readings, known = map(torch.from_numpy, each[1:4])
            targets[places, head] = values
            weights[places, head] = trust(readings, known, float(each.targets.var()) or 1.0) if len(places) else 0
        log.info("Training graph networks on %s", counted(len(index), "result"))
        features = self.models.encode(self.models.rows[index])
        keys, measured = torch.tensor(index), ~targets.isnan()
        for rows in measured.T:
            # Fewer than five members leave folds unused, and intervals need a held-out row. The first member has key 0.
            if not ensemble.folds(keys[rows]).any():
                keys[rows.nonzero()[:1]] = 0
        ensemble.fit(self._rows(ensemble, features), targets, Training(epochs=epochs), weights, keys)
        return features, measured

    def _rows(self, ensemble: Ensemble, features: Tensor) -> Rows:
        """Compositions are not a list, so their graphs are made anew for each set of rows."""
        columns: list[Array] = []
        for axis, library in zip(self._axes, ensemble.libraries, strict=True):
            block = features[:, axis.columns].numpy()
            if isinstance(axis, CompositionAxis):
                distinct, places = np.unique(block, axis=0, return_inverse=True)
                library.hold(amount_graphs(axis, distinct), ensemble.device)
                block = np.where((block > 0).any(1), places, -1)[:, None]
            columns.append(block)
        return Rows(torch.from_numpy(np.hstack(columns)).long(), features[:, self._numbers])
