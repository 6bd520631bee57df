"""Rows of a space as blocks of features, a block or a few per parameter.

A *radial* block enters the kernel through distances, under one length scale. An *additive* block enters
through dot products, under one variance, and gives a parameter an effect of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from loopdesign.domain.axes import Array, Axis, ChoiceAxis, CompositionAxis, NumberAxis
from loopdesign.domain.elements import is_element
from loopdesign.domain.parameters import Molecule
from loopdesign.domain.space import Space
from loopdesign.encoding.elements import element_properties
from loopdesign.encoding.molecules import embed

_NARROW_COMPOSITION = 8
_MOST_ONE_HOT = 256
_UNIFORM_VARIANCE = 1 / 12


@dataclass(frozen=True)
class _Block:
    axis: Axis
    of: Callable[[Array], Array]
    additive: bool = False
    scale_per_column: bool = False


class Encoder:
    """Centres and scales each block on `typical` rows, so that all start with the same say.

    Features are the radial columns and then the additive ones. `radial` and `additive` give the widths of
    their blocks.
    """

    def __init__(self, space: Space, typical: Array, known: Array) -> None:
        self.radial: list[int] = []
        self.additive: list[int] = []
        self._blocks: list[tuple[_Block, Array, float]] = []
        blocks = [block for axis in space.axes.values() for block in _blocks_of(axis, known)]
        for block in sorted(blocks, key=lambda block: block.additive):
            self._add(block, typical, known)
        self.width = sum(self.radial) + sum(self.additive)

    def _add(self, block: _Block, typical: Array, known: Array) -> None:
        # What the spec holds fixed may still vary in the history.
        for rows in (typical, np.vstack([typical[:1], known])):
            features = block.of(rows[:, block.axis.columns])
            given = features[~np.isnan(features).any(axis=1)]
            if len(given) and (variance := given.var(axis=0).sum()) > 1e-12:
                break
        else:
            return
        width = features.shape[1]
        widths = [1] * width if block.scale_per_column else [width]
        (self.additive if block.additive else self.radial).extend(widths)
        wanted = 1.0 if block.additive else _UNIFORM_VARIANCE * len(widths)
        self._blocks.append((block, given.mean(axis=0), float(np.sqrt(wanted / variance))))

    def __call__(self, rows: Array) -> Array:
        # Filled a feature at a time, which is several times faster than a row at a time.
        features = np.empty((self.width, len(rows))).T
        start = 0
        for block, centre, scale in self._blocks:
            features[:, start : start + len(centre)] = (block.of(rows[:, block.axis.columns]) - centre) * scale
            start += len(centre)
        # An unknown value sits at the centre.
        return np.nan_to_num(features, copy=False) if np.isnan(rows).any() else features


def _blocks_of(axis: Axis, known: Array) -> list[_Block]:
    if isinstance(axis, NumberAxis):
        return _number_blocks(axis)
    if isinstance(axis, CompositionAxis):
        return _composition_blocks(axis)
    vectors = np.vstack([table := _level_vectors(axis), np.full(table.shape[1], np.nan)])

    def look_up(codes: Array) -> Array:
        return vectors.take(np.where(np.isnan(codes[:, 0]), -1, codes[:, 0]).astype(int), axis=0)

    return [_Block(axis, look_up), _Block(axis, look_up, additive=True)]


def _number_blocks(axis: NumberAxis) -> list[_Block]:
    def position(values: Array) -> Array:
        # Far outside the range, distance grows slowly: one wild row must not set the length scale.
        unit = axis.to_unit(values)
        beyond = unit - np.clip(unit, 0, 1)
        return np.asarray(unit - beyond + np.sign(beyond) * np.log1p(np.abs(beyond))) if beyond.any() else unit

    def smooth_curves(values: Array) -> Array:
        # The first three Chebyshev polynomials, each with less weight than the last.
        x = np.clip(2 * axis.to_unit(values[:, 0]) - 1, -1.2, 1.2)
        square = x * x
        return np.stack([x, 0.7 * (2 * square - 1), 0.35 * x * (4 * square - 3)]).T

    return [_Block(axis, position), _Block(axis, smooth_curves, additive=True)]


def _composition_blocks(axis: CompositionAxis) -> list[_Block]:
    def roots(amounts: Array) -> Array:
        # The first per cent of a promoter matters more than the ninetieth of a host.
        return np.sqrt(amounts / axis.totals[1])

    blocks = [
        _Block(axis, roots, scale_per_column=axis.width <= _NARROW_COMPOSITION),
        _Block(axis, roots, additive=True),
    ]
    if axis.width > _NARROW_COMPOSITION and sum(map(is_element, axis.components)) > 1:
        properties = element_properties(axis.components)
        properties -= properties.mean(axis=0)
        blocks.append(_Block(axis, lambda amounts: roots(amounts) @ properties))
    return blocks


def _level_vectors(axis: ChoiceAxis) -> Array:
    count = len(axis.levels)
    if isinstance(axis.spec, Molecule):
        return embed(axis.levels)
    if count <= _MOST_ONE_HOT:
        return np.eye(count)
    # Random signs are nearly as far from each other as one-hot rows, in a fixed width.
    return np.random.default_rng(0).choice([-1.0, 1.0], (count, _MOST_ONE_HOT))
