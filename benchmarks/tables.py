"""Markdown tables of results."""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in itertools.chain([headings, ["---"] * len(headings)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print(flush=True)


def mean_and_error(values: ArrayLike) -> tuple[float, float]:
    sample = np.asarray(values, float)
    error = sample.std(ddof=1) / math.sqrt(len(sample)) if len(sample) > 1 else math.nan
    return float(sample.mean()), float(error)


def estimate(values: ArrayLike, digits: int = 3) -> str:
    """The mean ± its standard error."""
    mean, error = mean_and_error(values)
    return f"{mean:.{digits}f} ± {error:.{digits}f}"


def verdict(met: bool) -> str:
    return "met" if met else "missed"
