"""Columns that follow from others. As parameters of their own they would give recipes that contradict themselves."""

import itertools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from loopdesign.domain.axes import Array
from loopdesign.loop.drafting.survey import MOST, Column

_FEWEST_ROWS, _MOST_COLUMNS = 12, 30


class Formula(NamedTuple):
    """`pattern` has a {} for each of the `terms`."""

    pattern: str
    terms: list[Column]


def is_fixed_by(cells: Sequence[Hashable], keys: Sequence[Hashable]) -> bool:
    """Whether equal keys always come with equal cells, and come often enough for that to mean something."""
    distinct = len(set(keys))
    return len(keys) >= max(2 * distinct, _FEWEST_ROWS) and len(set(zip(keys, cells, strict=True))) == distinct


def formula_for(column: Column, others: Sequence[Column]) -> Formula | None:
    """A sum, difference, ratio or product of other numbers that gives this one, up to rounding."""
    values = np.asarray(column.numbers, float)
    others = [other for other in others if other.numbers is not None][:_MOST_COLUMNS]
    if len(others) < 2:
        return None
    table = np.column_stack([np.asarray(other.numbers) for other in others])
    if (whole := ~np.isnan(table + values[:, None]).any(axis=1)).sum() >= max(_FEWEST_ROWS, 2 * len(others)):
        signs = np.clip(np.linalg.lstsq(table[whole], values[whole])[0].round(), -1, 1)
        if np.count_nonzero(signs) > 1 and _agree(table[whole] @ signs, values[whole]):
            used = sorted(np.flatnonzero(signs), key=lambda at: -signs[at])
            pattern = " ".join("+ {}" if signs[at] > 0 else "- {}" for at in used).removeprefix("+ ")
            return Formula(pattern, [others[at] for at in used])
    for first, second in itertools.permutations(range(len(others)), 2):
        for sign, operation in (("/", np.divide), ("*", np.multiply)):
            with np.errstate(all="ignore"):
                if _agree(operation(table[:, first], table[:, second]), values):
                    return Formula(f"{{}} {sign} {{}}", [others[first], others[second]])
    return None


def _agree(computed: Array, values: Array) -> bool:
    known = np.isfinite(computed) & np.isfinite(values)
    if known.sum() < _FEWEST_ROWS:
        return False
    spread = np.median(np.abs(values[known] - np.median(values[known])))
    return bool(np.mean(np.abs(computed - values)[known] < 0.15 * spread) > MOST)
