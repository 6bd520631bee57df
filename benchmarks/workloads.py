"""The problems on which planners are timed. Inputs are uniform in the unit cube, and results are maximised."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

_DEPTHS = np.array([1.0, 1.2, 3.0, 3.2])
_WIDTHS = np.array(
    [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]]
)
_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def hartmann(points: Array) -> Array:
    """Hartmann-6 of the first six columns, negated: its maximum is 3.32."""
    return np.exp(-(_WIDTHS * (points[:, None, :6] - _CENTRES) ** 2).sum(axis=2)) @ _DEPTHS[:, None]


def dtlz2(points: Array) -> Array:
    """DTLZ2 with three objectives, negated."""
    first, second = points[:, :2].T * np.pi / 2
    radius = 1 + ((points[:, 2:] - 0.5) ** 2).sum(axis=1, keepdims=True)
    return -radius * np.column_stack([np.cos(first) * np.cos(second), np.cos(first) * np.sin(second), np.sin(first)])


@dataclass(frozen=True)
class Problem:
    """`pool` holds the untried rows of a table, or is None where any point may be proposed."""

    seed: int
    inputs: Array
    results: Array
    pool: Array | None
    batch: int

    @property
    def parameters(self) -> list[str]:
        return [f"x{column}" for column in range(self.inputs.shape[1])]

    @property
    def objectives(self) -> list[str]:
        return [f"y{column}" for column in range(self.results.shape[1])]


@dataclass(frozen=True)
class Workload:
    """The aim is to be `speedup` times as fast as the fastest of the `rivals`."""

    truth: Callable[[Array], Array]
    width: int
    results: int
    batch: int
    speedup: int
    rows: int | None = None
    seeds: int = 1
    rivals: tuple[str, ...] = ("botorch", "ax")

    def problem(self, seed: int) -> Problem:
        points = np.random.default_rng(seed).random((self.rows or self.results, self.width))
        inputs, pool = np.split(points, [self.results])
        return Problem(seed, inputs, self.truth(inputs), pool if self.rows else None, self.batch)

    def miniature(self) -> Self:
        """The same kind of work, small enough for a warm-up."""
        return replace(self, results=20, batch=2, rows=self.rows and 200)


WORKLOADS = {
    "small-table": Workload(hartmann, width=10, rows=2_000, results=50, batch=5, speedup=10, seeds=10),
    "free-space": Workload(hartmann, width=6, results=100, batch=8, speedup=5, seeds=10),
    "large-table": Workload(hartmann, width=20, rows=100_000, results=200, batch=24, speedup=100),
    "three-objectives": Workload(dtlz2, width=6, results=60, batch=8, speedup=10, rivals=("botorch", "ax", "optuna")),
}
