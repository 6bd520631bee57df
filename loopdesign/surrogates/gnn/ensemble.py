"""A deep ensemble whose members train together, stop early one by one, and give calibrated variances."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load, save
from torch import Tensor

from loopdesign.surrogates.gnn.calibration import Calibration
from loopdesign.surrogates.gnn.library import Library
from loopdesign.surrogates.gnn.network import Network, Outputs, Rows
from loopdesign.surrogates.gnn.optimiser import Optimiser
from loopdesign.surrogates.gnn.schedule import Stopping, epochs
from loopdesign.surrogates.gnn.settings import Architecture, Device, Training, resolve_device

_USUAL_SHAPE, _USUAL_TRAINING = Architecture(), Training()
_FEWEST_FOLDS = 5
_ROWS_AT_ONCE = 4096
_CPU_FLOATS = 1 << 21
_GPU_BYTES_PER_FLOAT = 256


class Forecast(NamedTuple):
    """(n, objectives) `mean` and `variance` of one reading, in the targets' units.

    The (n, objectives, members) `deviations` square and sum to the part of the variance that is the members'
    disagreement. Rows that the network sees as alike have near (n, any) `summary` vectors.
    """

    mean: Tensor
    variance: Tensor
    deviations: Tensor
    summary: Tensor


class Ensemble:
    """Networks for rows with a graph from each of `libraries` and so many `numbers`.

    `first` numbers the first member, so that any member of a larger ensemble can be built alone.
    """

    held_out: tuple[Tensor, Tensor]
    """(n, objectives) means and variances of the rows last fitted, from the members that did not train on them.
    NaN where all did."""

    def __init__(
        self,
        libraries: Sequence[Mapping[str, Any]],
        numbers: int = 0,
        objectives: int = 1,
        shape: Architecture = _USUAL_SHAPE,
        seed: int = 0,
        device: Device = "auto",
        first: int = 0,
    ) -> None:
        self.shape, self.seed, self.device = shape, seed, resolve_device(device)
        self.libraries = [Library(arrays, self.device) for arrays in libraries]
        self.network = Network(self.libraries, numbers, objectives, shape)
        self._members = torch.arange(first, first + shape.members)
        self.network.initialise([(1009 * seed + member) % 2**63 for member in self._members.tolist()])
        self.network.to(self.device)

    def weights(self) -> dict[str, Tensor]:
        return {name: weight.detach().cpu().clone() for name, weight in self.network.named_parameters()}

    def start_from(self, weights: Mapping[str, Tensor]) -> float:
        """Take the weights whose names and shapes fit, and return the share of this network that they make up.

        After pre-training on other results or columns, only the layers that differ start afresh.
        """
        own = dict(self.network.named_parameters())
        taken = {name: each for name, each in weights.items() if name in own and own[name].shape == each.shape}
        self.network.load_state_dict(taken, strict=False)
        return sum(each.numel() for each in taken.values()) / sum(each.numel() for each in own.values())

    def save(self, path: Path) -> None:
        """The file appears whole or not at all."""
        unfinished = path.with_name(f"{path.name}.partial")
        unfinished.write_bytes(save(self.weights()))
        unfinished.replace(path)

    def load(self, path: Path) -> float:
        return self.start_from(load(path.read_bytes()))

    def fit(
        self,
        rows: Rows,
        targets: Tensor,
        training: Training = _USUAL_TRAINING,
        weights: Tensor | None = None,
        keys: Tensor | None = None,
        validation: Tensor | None = None,
    ) -> "Ensemble":
        """Train on from the present weights. `targets` and `weights` are (n, objectives), and NaN is unmeasured.

        All members hold out the rows in the (n,) mask `validation`. Without one, each holds out its own fold.
        Folds follow from the (n,) integer `keys`, so a row that keeps its key stays held out after a warm start.
        """
        known = ~targets.isnan()
        self._targets, self._numbers = _Scale.of(targets), _Scale.of(rows.numbers)
        scaled = self._targets.scaled(targets)
        weights = known.double() if weights is None else torch.where(known, weights, 0.0).double()
        weights = weights / (weights.sum(0) / known.sum(0)).nan_to_num(1.0)
        keys = _groups(rows) if keys is None else keys
        held = self.folds(keys) if validation is None else validation.expand(self.shape.members, -1)
        rows, watched = self._prepared(rows), held.any(0)
        # A validation set is not passed through the network at all while it learns.
        taught = torch.ones_like(watched) if validation is None else ~validation
        with torch.enable_grad():
            self._train(rows, scaled, weights, held, taught, training)

        outputs = self._outputs(rows.at(watched))
        share = (held[:, watched] / held[:, watched].sum(0))[:, :, None].double()
        mean, spread, heads = _moments(outputs, share)
        self._calibration = Calibration.of((mean - scaled[watched]).square(), spread, heads, known[watched])
        self.held_out = torch.full_like(scaled, math.nan), torch.full_like(scaled, math.nan)
        self.held_out[0][watched] = self._targets.restored(mean)
        self.held_out[1][watched] = self._calibration.variance(spread, heads) * self._targets.deviation**2
        return self

    def predict(self, rows: Rows) -> Forecast:
        outputs, members = self._outputs(self._prepared(rows)), self.shape.members
        mean, spread, heads = _moments(outputs, torch.tensor(1 / members, dtype=torch.float64))
        variance = self._calibration.variance(spread, heads) * self._targets.deviation**2
        # Stretched further, a few members' directions would pass for all the ways in which rows can err together.
        stretch = self._calibration.spread.clamp(max=2)
        deviations = (outputs.mean - mean) * (stretch / members).sqrt() * self._targets.deviation
        summary = outputs.summary.transpose(0, 1).flatten(1)
        return Forecast(self._targets.restored(mean), variance, deviations.permute(1, 2, 0), summary)

    def _prepared(self, rows: Rows) -> Rows:
        return rows._replace(numbers=self._numbers.scaled(rows.numbers)).to(self.device)

    def _room(self) -> int:
        """How many atoms and edges to read at once: what stays in a CPU's cache, or fits in a GPU's free memory."""
        on_gpu = self.device.type == "cuda"
        floats = torch.cuda.mem_get_info(self.device)[0] // _GPU_BYTES_PER_FLOAT if on_gpu else _CPU_FLOATS
        return max(floats // (self.shape.members * self.shape.width), 1)

    @torch.no_grad()
    def _outputs(self, rows: Rows) -> Outputs:
        """On the CPU and in double precision."""
        count, room = len(rows.graphs), self._room()
        if not count:
            objectives = len(self._targets.deviation)
            return Outputs(*(torch.zeros(self.shape.members, 0, objectives, dtype=torch.float64),) * 3)
        parts = [self.network(rows.at(slice(at, at + _ROWS_AT_ONCE)), room) for at in range(0, count, _ROWS_AT_ONCE)]
        return Outputs(*(torch.cat(part, 1).cpu().double() for part in zip(*parts, strict=True)))

    def folds(self, keys: Tensor) -> Tensor:
        """(members, n): which rows each member holds out."""
        folds = max(int(self._members[-1]) + 1, _FEWEST_FOLDS)
        # Each run of keys is dealt round from another start, lest a fold be one temperature of a sweep.
        start = (keys // folds * 2654435761 % 2**32) * folds >> 32
        return (keys + start) % folds == self._members[:, None]

    def _train(
        self, rows: Rows, targets: Tensor, weights: Tensor, held: Tensor, taught: Tensor, training: Training
    ) -> None:
        watched, room = held.any(0), self._room()
        checked, checks = rows.at(watched), (weights * held[:, :, None])[:, watched]
        goals, lessons = (part.to(self.device, rows.numbers.dtype) for part in (targets, weights * ~held[:, :, None]))
        optimiser, stopping = Optimiser(self.network, training.decay), Stopping(self.network, training.patience)
        for epoch in epochs(_groups(rows).cpu(), taught, training, self.seed):
            for index, rate in epoch:
                outputs = self.network(rows.at(index), room)
                errors = outputs.mean - goals[index]
                fit = torch.nn.functional.huber_loss(errors, torch.zeros_like(errors), reduction="none")
                surprise = errors.detach().square() * (-outputs.log_variance).exp() + outputs.log_variance
                loss = ((fit + surprise) * lessons[:, index]).mean(1).sum()
                optimiser.step(loss, rate)
            errors = (self._outputs(checked).mean - targets[watched]).square()
            if stopping.all_stopped((errors * checks).sum((1, 2))):
                break
        stopping.restore()


class _Scale(NamedTuple):
    centre: Tensor
    deviation: Tensor

    @classmethod
    def of(cls, columns: Tensor) -> "_Scale":
        centre = columns.double().nanmean(0).nan_to_num()
        deviation = (columns - centre).square().nanmean(0).sqrt()
        return cls(centre, torch.where(deviation > 1e-9 * centre.abs(), deviation, 1.0))

    def scaled(self, columns: Tensor) -> Tensor:
        return ((columns - self.centre) / self.deviation).nan_to_num()

    def restored(self, columns: Tensor) -> Tensor:
        return self.centre + self.deviation * columns


def _groups(rows: Rows) -> Tensor:
    """Rows that go into a batch or a fold together: the atoms of one graph, or else each row alone."""
    return torch.arange(len(rows.graphs)) if rows.atoms is None else rows.graphs[:, 0]


def _moments(outputs: Outputs, share: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean of the members' means, their variance, and the mean of their variance heads."""
    mean = (share * outputs.mean).sum(0)
    return mean, (share * (outputs.mean - mean).square()).sum(0), (share * outputs.log_variance.exp()).sum(0)
