"""From the record to a fitted surrogate for each result, and one for whether a recipe can be made."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from loopdesign.domain.axes import Array, Indices
from loopdesign.domain.errors import counted
from loopdesign.domain.records import Experiment, Status
from loopdesign.domain.spec import Measured, Spec
from loopdesign.encoding.features import Encoder
from loopdesign.planning.offer import Offer
from loopdesign.surrogates.base import Data, Prediction, Surrogate
from loopdesign.surrogates.fitting import typical_hyperparameters
from loopdesign.surrogates.gp import BlockGP

log = logging.getLogger(__name__)
_CHUNK = 512


@dataclass
class ResultModel:
    """A surrogate with the features that only it has: a prior model's opinion, and a column per batch or lot.

    `rows` says which of the campaign's experiments it was trained on, and `targets` on what.
    """

    surrogate: Surrogate
    rows: Indices
    targets: Tensor
    prior: "ResultModel | None" = None
    lots: int = 0

    def predict(self, encoded: Tensor) -> Prediction:
        # Predictions are for an average batch, so all the lots' columns are zero.
        return self.surrogate.predict(_widened(encoded, self.prior, encoded.new_zeros(len(encoded), self.lots)))

    def moments(self, encoded: Tensor) -> tuple[Tensor, Tensor]:
        """Means and noise-free variances of any number of rows, in bounded memory."""
        parts = [self.predict(chunk)[:2] for chunk in encoded.split(_CHUNK)]
        return torch.cat([part[0] for part in parts]), torch.cat([part[1] for part in parts])


def _widened(encoded: Tensor, prior: ResultModel | None, lots: Tensor) -> Tensor:
    if prior is None:
        return torch.cat([encoded, lots], 1) if lots.shape[1] else encoded
    opinion = ((prior.surrogate.means(encoded) - prior.targets.mean()) / prior.targets.std())[:, None]
    return torch.cat([opinion / math.sqrt(12), encoded, opinion, lots], 1)


class Models:
    """`own` has a model for each result whose readings differ, `priors` one for each that prior rows give."""

    def __init__(self, offer: Offer, experiments: Sequence[Experiment], rows: Array) -> None:
        self.offer, self.spec, self.experiments, self.rows = offer, offer.spec, experiments, rows
        self.encoder = Encoder(offer.space, offer.space.tests(offer.typical), rows)
        self.notes: list[str] = []
        self.own: dict[str, ResultModel] = {}
        self.priors: dict[str, ResultModel] = {}
        for name, measured in self.spec.results.items():
            having = [i for i, e in enumerate(experiments) if name in e.readings and e.informative]
            for models, is_prior in ((self.priors, True), (self.own, False)):
                index = [i for i in having if (experiments[i].origin == "prior") == is_prior]
                observed = _observations([experiments[i] for i in index], name, measured)
                if model := self._fit(name, index, *observed, self.priors.get(name), drifts=not is_prior):
                    models[name] = model
        self.makeable = self._fit_makeable()

    def encode(self, rows: Array) -> Tensor:
        return torch.from_numpy(self.encoder(rows))

    def _fit_makeable(self) -> ResultModel | None:
        """Regression on 1 for made and 0 for failed: a least-squares classifier with the same kernel."""
        labels = {
            index: float(e.verdict != Status.FAILED)
            for index, e in enumerate(self.experiments)
            if not e.retracted and (e.verdict == Status.FAILED or (e.readings and e.origin != "prior"))
        }
        made = np.array(list(labels.values()))
        return self._fit("failures", list(labels), made, np.ones_like(made), np.zeros_like(made), None, drifts=False)

    def _fit(
        self,
        name: str,
        index: list[int],
        targets: Array,
        readings: Array,
        known_variance: Array,
        prior: ResultModel | None,
        drifts: bool,
    ) -> ResultModel | None:
        if len(targets) < 2 or np.ptp(targets) <= 1e-12 * np.abs(targets).max() or not self.encoder.width:
            return None
        log.info("Fitting a model of %s to %s", name, counted(len(index), "result"))
        lots = _lot_columns(self.spec, [self.experiments[i] for i in index]) if drifts else np.zeros((len(index), 0))
        extra = (1,) * (prior is not None)
        data = Data(
            _widened(self.encode(self.rows[index]), prior, torch.from_numpy(lots)),
            (*extra, *self.encoder.radial),
            (*self.encoder.additive, *extra, *filter(None, [lots.shape[1]])),
            *map(torch.from_numpy, (targets, readings, known_variance)),
        )
        try:
            surrogate = BlockGP(data)
        except (torch.linalg.LinAlgError, ArithmeticError) as error:
            self.notes.append(f"Fitting {name} failed ({error}), so its model has typical hyperparameters.")
            surrogate = BlockGP(data, typical_hyperparameters(data))
        return ResultModel(surrogate, np.array(index), data.targets, prior, lots.shape[1])


def _observations(experiments: Sequence[Experiment], name: str, spec: Measured) -> tuple[Array, Array, Array]:
    """Each experiment's mean reading, how many it has, and the variance that is known to be in that mean."""
    everything = [reading for e in experiments for reading in e.readings[name]]
    # "n.d." without a limit lies below the least that was ever detected.
    limit = spec.detection_limit or min((r.value for r in everything if r.value and r.value > 0), default=0.0)
    table = np.zeros((len(experiments), 3))
    for row, experiment in zip(table, experiments, strict=True):
        readings = [r._replace(value=limit) if r.value is None else r for r in experiment.readings[name]]
        # Below a limit, anything down to zero is equally likely.
        known = [r.estimate**2 / 3 if r.bound == "<" else (r.error or spec.error or 0.0) ** 2 for r in readings]
        row[:] = (
            sum(r.estimate for r in readings) / len(readings),
            len(readings),
            sum(known) / len(readings) ** 2,
        )
    targets, counts, variances = table.T.copy()
    return targets, counts, variances


def _lot_columns(spec: Spec, experiments: Sequence[Experiment]) -> Array:
    """One column per batch or lot, if the spec allows for drift and there are several."""
    drift = spec.model.drift or ("batch" if spec.design.reference else "none")
    if drift == "none":
        return np.zeros((len(experiments), 0))
    labels = [(e.batch or e.source or 0) if drift == "batch" else e.carried.get(drift) for e in experiments]
    lots = list(dict.fromkeys(label for label in labels if label is not None))
    if len(lots) < 2:
        return np.zeros((len(experiments), 0))
    return np.array([[label == lot for lot in lots[-500:]] for label in labels], float)
