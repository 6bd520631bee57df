"""From the record to a fitted surrogate for each result, and one for whether a recipe can be made."""

import hashlib
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from loopdesign.domain.axes import Array, Indices, NumberAxis
from loopdesign.domain.errors import InputError, counted
from loopdesign.domain.records import Batch, Experiment
from loopdesign.domain.spec_file import SPEC_FILE
from loopdesign.encoding.features import Encoder, is_library
from loopdesign.planning.observations import Observations, of_failures, of_result
from loopdesign.planning.offer import Offer
from loopdesign.surrogates.base import Data, Prediction, Similarity, Surrogate
from loopdesign.surrogates.choice import ROWS_WORTH_NETWORKS, ROWS_WORTH_TREES, Builder, choose, widening
from loopdesign.surrogates.fitting import typical_hyperparameters
from loopdesign.surrogates.gnn.settings import Unsuitable, resolve_device
from loopdesign.surrogates.gp import BlockGP

if TYPE_CHECKING:
    from loopdesign.planning.networks import Networks

log = logging.getLogger(__name__)
_CHUNK = 512
_PRIOR_SAY = 2.0


@dataclass(frozen=True)
class _PriorData:
    digest: bytes
    data: Data = field(compare=False)


@lru_cache(maxsize=4)
def _fitted_prior(prior: _PriorData) -> Surrogate:
    """Prior data are the same for every batch of a run and every seed of a replay."""
    log.info("Fitting a model to %s", counted(len(prior.data), "prior result"))
    # Its opinion is asked on every candidate, which a forest gives quickly however large it is.
    return Builder(prior.data)("gp" if len(prior.data) < ROWS_WORTH_TREES or prior.data.similarities else "forest")


@dataclass
class ResultModel:
    """A surrogate with the features that only it has: a prior model's opinion, and a column per batch or lot."""

    surrogate: Surrogate
    observed: Observations
    plain: int
    prior: "ResultModel | None" = None
    why: str = ""
    beaten: "ResultModel | None" = None

    @property
    def rows(self) -> Indices:
        """Which of the campaign's experiments it was trained on."""
        return self.observed.experiments

    @property
    def targets(self) -> Tensor:
        return torch.from_numpy(self.observed.targets)

    @cached_property
    def widening(self) -> float:
        return widening(self.surrogate, self.targets)

    def _features(self, encoded: Tensor) -> Tensor:
        # Predictions are for an average batch, so all the lots' columns are zero.
        lots = encoded.new_zeros(len(encoded), self.observed.lots.shape[1])
        return _widened(encoded, self.plain, self.prior, lots)

    def predict(self, encoded: Tensor) -> Prediction:
        return self.surrogate.predict(self._features(encoded))

    def means(self, encoded: Tensor) -> Tensor:
        return self.surrogate.means(self._features(encoded))

    def moments(self, encoded: Tensor) -> tuple[Tensor, Tensor]:
        """Means and noise-free variances of any number of rows, in bounded memory."""
        parts = [self.predict(chunk)[:2] for chunk in encoded.split(_CHUNK)]
        return torch.cat([part[0] for part in parts]), torch.cat([part[1] for part in parts])

    def reading(self, encoded: Tensor, error: float = 0.0) -> tuple[Array, Array]:
        """The mean and calibrated deviation of one new reading, with this known error."""
        mean, variance = self.moments(encoded)
        return mean.numpy(), self.widening * (variance + self.surrogate.noise + error**2).sqrt().numpy()


def _widened(encoded: Tensor, plain: int, prior: ResultModel | None, lots: Tensor) -> Tensor:
    if prior is None:
        return torch.cat([encoded, lots], 1) if lots.shape[1] else encoded
    opinion = prior.surrogate.means(encoded)[:, None]
    return torch.cat([encoded[:, :plain], opinion / math.sqrt(12), encoded[:, plain:], _PRIOR_SAY * opinion, lots], 1)


def better_of(usual: ResultModel, network: ResultModel) -> ResultModel:
    """The one with the smaller error on the rows that both held out."""
    errors = torch.stack([model.surrogate.held_out[0] - model.targets for model in (usual, network)])
    own, theirs = errors[:, ~errors.isnan().any(0)].square().mean(1).sqrt().tolist()
    why = f"on held-out results, the error of the {usual.surrogate.name} was {own:.3g} and the gnn's {theirs:.3g}"
    winner, loser = (network, usual) if theirs < own else (usual, network)
    return replace(winner, why=why, beaten=loser)


@contextmanager
def _blaming_the_spec() -> Iterator[None]:
    try:
        yield
    except Unsuitable as error:
        raise InputError(f"{SPEC_FILE}, model: {error}") from None


class Models:
    """Each is fitted on first use. `own` has a model for each result whose readings differ.

    Graph networks go on from the weights of the last of the `batches` that has any.
    """

    def __init__(
        self,
        offer: Offer,
        experiments: Sequence[Experiment],
        rows: Array,
        for_trees: bool = False,
        batches: Sequence[Batch] = (),
    ) -> None:
        self.offer, self.spec, self.experiments, self.rows = offer, offer.spec, experiments, rows
        self._only_numbers = all(isinstance(axis, NumberAxis) for axis in offer.space.axes.values())
        self._last_weights = next((b.account["weights"] for b in reversed(batches) if b.account.get("weights")), None)
        asked, library = self.spec.model.surrogate, any(map(is_library, offer.space.axes.values()))
        self._suits_networks = asked == "auto" and (library or bool(self.spec.structures))
        whole_rows = self.spec.has_graphs and (for_trees or asked == "gnn" or self._suits_networks)
        for_trees |= asked not in ("auto", "gp", "gnn") or (len(rows) >= ROWS_WORTH_TREES and not library)
        typical = offer.space.tests(offer.typical)
        self.encoder = Encoder(offer.space, typical, rows, offer.descriptors, for_trees, offer.cache, whole_rows)
        with _blaming_the_spec():
            self._device = resolve_device(self.spec.model.device).type
        self.weights: dict[str, Any] | None = None
        self.notes: list[str] = []

    def encode(self, rows: Array) -> Tensor:
        return torch.from_numpy(self.encoder(rows))

    def observations(self, prior: bool = False) -> dict[str, Observations]:
        """Of the results that there is something to learn about."""
        found = {name: of_result(self.spec, self.experiments, name, prior) for name in self.spec.results}
        return {name: observed for name, observed in found.items() if observed.differ and self.encoder.width}

    @cached_property
    def own(self) -> dict[str, ResultModel]:
        observed, models = self.observations(), {}
        if self.spec.model.surrogate != "gnn":
            models = {name: self._fit(name, each, *self.choice(each)) for name, each in observed.items()}
            observed = {name: each for name, each in observed.items() if self.tries_networks(each)}
        if observed:
            with _blaming_the_spec():
                surrogates, self.weights = self._networks.resume(observed, self._last_weights)
            for name, each in observed.items():
                network = ResultModel(surrogates[name], each, self.encoder.plain, why=self.choice(each)[1])
                models[name] = better_of(models[name], network) if name in models else network
        return models

    @cached_property
    def _networks(self) -> "Networks":
        from loopdesign.planning.networks import Networks  # PyTorch Geometric is slow to import.

        return Networks(self)

    def tries_networks(self, observed: Observations) -> bool:
        """Whether `auto` also trains graph networks, to use them if they do better."""
        return self._suits_networks and len(observed.targets) >= ROWS_WORTH_NETWORKS and not observed.lots.shape[1]

    def network(self, name: str, observed: Observations) -> ResultModel:
        """Graph networks that know only these results and the prior data."""
        with _blaming_the_spec():
            return ResultModel(self._networks.fit({name: observed})[name], observed, self.encoder.plain)

    @cached_property
    def priors(self) -> dict[str, ResultModel]:
        models = {}
        for name, observed in self.observations(prior=True).items():
            data = self.data(observed, None)
            libraries = [library.digest for library in self.encoder.libraries.values()]
            digest = hashlib.sha256(repr((data.plain, data.radial, data.additive, libraries)).encode())
            for part in (data.features, data.targets, data.readings, data.known_variance):
                digest.update(part.numpy().tobytes())
            models[name] = ResultModel(_fitted_prior(_PriorData(digest.digest(), data)), observed, self.encoder.plain)
        return models

    @cached_property
    def makeable(self) -> ResultModel | None:
        """A least-squares classifier with the same kernel as the results have."""
        observed = of_failures(self.experiments)
        return self._fit("status", observed, "gp") if observed.differ and self.encoder.width else None

    def choice(self, observed: Observations) -> tuple[str, str]:
        """The kind of surrogate for these observations, and why."""
        if (asked := self.spec.model.surrogate) != "auto":
            return asked, "the spec asks for it"
        drifts = observed.lots.shape[1] > 0
        return choose(len(observed.experiments), self._only_numbers, drifts, bool(self.encoder.libraries))

    def data(self, observed: Observations, prior: ResultModel | None) -> Data:
        encoder, extra = self.encoder, (1,) * (prior is not None)
        return Data(
            _widened(
                self.encode(self.rows[observed.experiments]), encoder.plain, prior, torch.from_numpy(observed.lots)
            ),
            (*extra, *encoder.radial),
            (*encoder.additive, *extra, *filter(None, [observed.lots.shape[1]])),
            torch.from_numpy(observed.targets),
            torch.from_numpy(observed.readings),
            torch.from_numpy(observed.known_variance),
            encoder.plain,
            encoder.raw,
            tuple(Similarity(*likeness) for likeness in encoder.likenesses),
            self._device,
        )

    def _fit(self, name: str, observed: Observations, kind: str, why: str = "") -> ResultModel:
        prior = self.priors.get(name)
        data = self.data(observed, prior)
        log.info("Fitting a model of %s to %s", name, counted(len(data), "result"))
        try:
            surrogate = Builder(data)(kind)
        except (torch.linalg.LinAlgError, ArithmeticError) as error:
            self.notes.append(f"Fitting {name} failed ({error}), so its model is a GP with typical hyperparameters.")
            surrogate, why = BlockGP(data, typical_hyperparameters(data)), "the fit failed"
        return ResultModel(surrogate, observed, self.encoder.plain, prior, why)
