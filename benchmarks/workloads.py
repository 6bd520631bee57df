"""The problems that every planner is given. Inputs lie in the unit cube, and results are maximised."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd

from benchmarks.truths import Array

Kind = Literal["numbers", "steps", "categories", "composition"]
"""With steps or categories, the first two inputs take only the `LEVELS`. A composition's inputs add up to one."""
LEVELS = [0.0, 0.25, 0.5, 0.75, 1.0]
_ELEMENTS = ["Na", "Mg", "Mn", "Sr", "La", "Ce"]


@dataclass(frozen=True)
class Problem:
    """`pool` holds the untried rows of a table, or is None where any point may be proposed."""

    seed: int
    inputs: Array
    results: Array
    pool: Array | None
    batch: int
    kind: Kind = "numbers"
    surrogate: str = "auto"

    @property
    def parameters(self) -> list[str]:
        width = self.inputs.shape[1]
        return _ELEMENTS[:width] if self.kind == "composition" else [f"x{column}" for column in range(width)]

    @property
    def objectives(self) -> list[str]:
        return [f"y{column}" for column in range(self.results.shape[1])]

    @property
    def stepped(self) -> list[str]:
        return self.parameters[:2] if self.kind == "steps" else []

    @property
    def categories(self) -> list[str]:
        return self.parameters[:2] if self.kind == "categories" else []

    @property
    def measured(self) -> pd.DataFrame:
        """A category's value is its level, as text."""
        table = pd.DataFrame(np.hstack([self.inputs, self.results]), columns=self.parameters + self.objectives)
        return table.astype(dict.fromkeys(self.categories, str))

    def read(self, path: Path) -> pd.DataFrame:
        return pd.read_csv(path, dtype=dict.fromkeys(self.categories, str), float_precision="round_trip")


@dataclass(frozen=True)
class Workload:
    truth: Callable[[Array], Array]
    width: int
    results: int
    batch: int
    rows: int | None = None
    kind: Kind = "numbers"
    surrogate: str = "auto"

    def problem(self, seed: int) -> Problem:
        rng, count = np.random.default_rng(seed), self.rows or self.results
        points = rng.random((count, self.width))
        if self.kind == "composition":
            points = rng.dirichlet(np.ones(self.width), count)
        elif self.kind != "numbers":
            points[:, :2] = rng.choice(LEVELS, (count, 2))
        inputs, pool = np.split(points, [self.results])
        results = self.truth(inputs)
        return Problem(seed, inputs, results, pool if self.rows else None, self.batch, self.kind, self.surrogate)

    def miniature(self) -> Self:
        """The same kind of work, small enough for a warm-up."""
        return replace(self, results=20, batch=2, rows=self.rows and 200)

    def sample(self) -> Self:
        """Matrices of about the real size but a quarter of the picks, to find the thread count that suits the work."""
        picks = min(max(self.batch // 4, 1), 4)
        return replace(self, results=min(self.results, 300), batch=picks, rows=self.rows and min(self.rows, 10_000))
