"""A data set as saved tensors, and how an ensemble is trained and scored on it."""

import math
import sys
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor

from benchmarks.measuring import Usage, measure
from loopdesign.surrogates.gnn.ensemble import Ensemble
from loopdesign.surrogates.gnn.library import spans
from loopdesign.surrogates.gnn.network import Rows
from loopdesign.surrogates.gnn.settings import Architecture, Device, Training

FOLDER = Path("build/gnn")
SPLITS = ("train", "val", "test")
TRAIN, VALIDATION, TEST = range(3)
MOLECULES = {"esol": "log_solubility", "lipophilicity": "logd"}


class Score(NamedTuple):
    rmse: float
    mae: float
    coverage: float = math.nan
    """The share of results inside their 90% intervals."""


class Saved:
    """`target` has a value per graph, or one per atom."""

    def __init__(self, name: str, target: str) -> None:
        if not (path := FOLDER / f"{name}.safetensors").exists():
            sys.exit(f"{path} is missing. Run `python -m benchmarks.gnn.prepare`.")
        self.arrays = load_file(path)
        self.library = {name: array for name, array in self.arrays.items() if "/" not in name}
        self.targets, counts = self.arrays[f"target/{target}"][:, None], self.library["atom_counts"].long()
        per_atom = len(self.targets) > len(counts)
        atoms, graphs = spans(0 * counts, counts) if per_atom else (None, torch.arange(len(counts)))
        if per_atom:
            self.library["tags"] = torch.ones_like(self.library["tags"])
        self.rows = Rows(graphs[:, None], torch.zeros(len(graphs), 0), atoms)
        self.split = self.arrays["table/split"][graphs]

    def train(self, shape: Architecture, training: Training, device: Device, seed: int = 0) -> tuple[Ensemble, Usage]:
        """On the training split, stopped and calibrated on the validation split."""
        seen = self.split != TEST
        ensemble, usage = measure(
            lambda: Ensemble([self.library], shape=shape, seed=seed, device=device).fit(
                self.rows.at(seen), self.targets[seen], training, validation=self.split[seen] == VALIDATION
            )
        )
        assert ensemble is not None
        return ensemble, usage

    def score(self, means: Tensor, variances: Tensor | None = None, split: int = TEST) -> Score:
        errors = (means.flatten() - self.targets[self.split == split, 0]).abs()
        inside = math.nan if variances is None else (errors < 1.645 * variances.flatten().sqrt()).double().mean()
        return Score(float(errors.square().mean().sqrt()), float(errors.mean()), float(inside))

    def test(self, ensemble: Ensemble, split: int = TEST) -> Score:
        return self.score(*ensemble.predict(self.rows.at(self.split == split))[:2], split)
