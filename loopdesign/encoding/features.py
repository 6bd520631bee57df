"""Rows of a space as blocks of features, a block or a few per parameter.

A *radial* block enters the kernel through distances, under one length scale. An *additive* block enters
through dot products, under one variance, and gives a parameter an effect of its own. A library of molecules is too
large for such vectors: the kernel gets its codes, and functions that say how alike two codes are.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeGuard

import numpy as np
import pandas as pd

from loopdesign.domain.axes import Array, Axis, ChoiceAxis, CompositionAxis, Indices, NumberAxis
from loopdesign.domain.elements import is_element
from loopdesign.domain.parameters import Molecule, Structure
from loopdesign.domain.space import Space
from loopdesign.encoding.compositions import describer
from loopdesign.encoding.library import FINGERPRINTS, Library
from loopdesign.encoding.molecules import MOST_EMBEDDED, embed
from loopdesign.encoding.structures import structure_features

_NARROW_COMPOSITION = 8
_MOST_ONE_HOT = 256
_CROWDED = 0.04
_EXTRA_FOR_TREES = ("statistics", "families")
_UNIFORM_VARIANCE = 1 / 12


class _Use(IntEnum):
    TREES = 0
    RADIAL = 1
    ADDITIVE = 2


@dataclass(frozen=True)
class _Block:
    axis: Axis
    of: Callable[[Array], Array]
    use: _Use = _Use.RADIAL
    scale_per_column: bool = False


class Likeness(NamedTuple):
    """Similarities between the codes in one column, and how far below 1 they typically are."""

    column: int
    between: Callable[[Indices, Indices], Array]
    spread: float


def is_library(axis: Axis) -> TypeGuard[ChoiceAxis]:
    return isinstance(axis, ChoiceAxis) and isinstance(axis.spec, Molecule) and len(axis.levels) > MOST_EMBEDDED


class Encoder:
    """Centres and scales each block on `typical` rows, so that all start with the same say.

    Features are `plain` columns that only trees use, then the radial ones, then the additive ones. `radial` and
    `additive` give the widths of their blocks. `descriptors` has the user's own tables, by parameter.

    If there are `likenesses`, or a model needs `whole_rows`, the first `raw` of the plain columns are the rows
    themselves, with -1 for what is unknown. Trees do not use those. `cache` is a folder for what is slow to compute.
    """

    def __init__(
        self,
        space: Space,
        typical: Array,
        known: Array,
        descriptors: Mapping[str, pd.DataFrame],
        for_trees: bool = False,
        cache: Path | None = None,
        whole_rows: bool = False,
    ) -> None:
        self.libraries = {name: Library(axis, cache) for name, axis in space.axes.items() if is_library(axis)}
        self.likenesses = [
            _likeness(space.axes[name], partial(library.tanimoto, fingerprint), typical)
            for name, library in self.libraries.items()
            for fingerprint in FINGERPRINTS
        ]
        self.plain = self.raw = space.width if whole_rows or self.likenesses else 0
        self.radial: list[int] = []
        self.additive: list[int] = []
        self._blocks: list[tuple[_Block, Array, float]] = []
        blocks = [
            block
            for name, axis in space.axes.items()
            for block in (
                _library_blocks(axis, self.libraries[name], for_trees)
                if name in self.libraries
                else _blocks_of(axis, typical, descriptors.get(name), for_trees, cache)
            )
        ]
        for block in sorted(blocks, key=lambda block: block.use):
            self._add(block, typical, known)
        self.width = self.plain + sum(self.radial) + sum(self.additive)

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
        if block.use is _Use.TREES:
            self.plain += width
        else:
            (self.additive if block.use is _Use.ADDITIVE else self.radial).extend(widths)
        wanted = 1.0 if block.use is _Use.ADDITIVE else _UNIFORM_VARIANCE * len(widths)
        self._blocks.append((block, given.mean(axis=0), float(np.sqrt(wanted / variance))))

    def radial_columns(self, names: Collection[str]) -> list[int]:
        """Where these parameters' radial features are."""
        owners = [block for block, centre, _ in self._blocks for _ in centre]
        return [self.raw + at for at, b in enumerate(owners) if b.use is _Use.RADIAL and b.axis.name in names]

    def __call__(self, rows: Array) -> Array:
        # Filled a feature at a time, which is several times faster than a row at a time.
        features = np.empty((self.width, len(rows))).T
        start = self.raw
        features[:, :start] = np.nan_to_num(rows[:, :start], nan=-1)
        for block, centre, scale in self._blocks:
            features[:, start : start + len(centre)] = (block.of(rows[:, block.axis.columns]) - centre) * scale
            start += len(centre)
        # An unknown value sits at the centre.
        return np.nan_to_num(features, copy=False) if np.isnan(rows).any() else features


def _blocks_of(
    axis: Axis, typical: Array, descriptors: pd.DataFrame | None, for_trees: bool, cache: Path | None
) -> list[_Block]:
    if isinstance(axis, NumberAxis):
        return _number_blocks(axis, typical)
    if isinstance(axis, CompositionAxis):
        return _composition_blocks(axis, descriptors, for_trees)
    if isinstance(axis.spec, Structure):
        parts = map(_look_up, structure_features(axis, cache))
        return [_Block(axis, part, use) for part in parts for use in (_Use.RADIAL, _Use.ADDITIVE)]
    identity = _look_up(_level_vectors(axis))
    if descriptors is None:
        return [_Block(axis, identity), _Block(axis, identity, _Use.ADDITIVE)]
    scores = ((descriptors - descriptors.mean()) / descriptors.std(ddof=0)).reindex(axis.levels).fillna(0.0)
    described = _look_up(scores.to_numpy(np.float64))
    return [_Block(axis, described), _Block(axis, described, _Use.ADDITIVE), _Block(axis, identity, _Use.ADDITIVE)]


def _look_up(by_level: Array) -> Callable[[Array], Array]:
    vectors = np.vstack([by_level, np.full(by_level.shape[1], np.nan)])
    return lambda codes: vectors.take(_codes(codes), axis=0)


def _codes(block: Array) -> Indices:
    return np.nan_to_num(block[:, 0], nan=-1).astype(np.intp)


def _likeness(axis: Axis, between: Callable[[Indices, Indices], Array], typical: Array) -> Likeness:
    codes = _codes(typical[:256, axis.columns])
    return Likeness(axis.columns.start, between, max(1 - float(between(codes, codes).mean()), 0.1))


def _library_blocks(axis: Axis, library: Library, for_trees: bool) -> list[_Block]:
    # Similarity is a ratio, which says little about size or polarity, so those get a block of their own.
    properties = _look_up(library.properties / np.maximum(library.properties.std(axis=0), 1e-6))
    folded = _Block(axis, lambda block: library.folded(_codes(block)), _Use.TREES)
    return [_Block(axis, properties), _Block(axis, properties, _Use.ADDITIVE), *[folded] * for_trees]


def _evened(axis: NumberAxis, typical: Array) -> Callable[[Array], Array]:
    """Place in the range, moved halfway to the rank among typical values where those crowd at one end."""
    levels, counts = np.unique(axis.to_unit(typical[:, axis.columns]), return_counts=True)
    ranks = counts.cumsum() - counts / 2
    shifts = ((ranks - ranks[0]) / (np.ptp(ranks) or 1) - (levels - levels[0]) / (np.ptp(levels) or 1)) / 2
    if np.abs(shifts).max() < _CROWDED:
        return axis.to_unit
    return lambda values: (unit := axis.to_unit(values)) + np.interp(unit, levels, shifts)


def _number_blocks(axis: NumberAxis, typical: Array) -> list[_Block]:
    place = _evened(axis, typical)

    def position(values: Array) -> Array:
        # Far outside the range, distance grows slowly: one wild row must not set the length scale.
        unit = place(values)
        beyond = unit - np.clip(unit, 0, 1)
        return np.asarray(unit - beyond + np.sign(beyond) * np.log1p(np.abs(beyond))) if beyond.any() else unit

    def smooth_curves(values: Array) -> Array:
        # The first three Chebyshev polynomials, each with less weight than the last.
        x = np.clip(2 * place(values[:, 0]) - 1, -1.2, 1.2)
        square = x * x
        return np.stack([x, 0.7 * (2 * square - 1), 0.35 * x * (4 * square - 3)]).T

    return [_Block(axis, position), _Block(axis, smooth_curves, _Use.ADDITIVE)]


def _composition_blocks(axis: CompositionAxis, descriptors: pd.DataFrame | None, for_trees: bool) -> list[_Block]:
    narrow, spec = axis.width <= _NARROW_COMPOSITION, axis.spec
    described = descriptors is not None or bool(spec.properties)
    known_by_properties = described or (not narrow and sum(map(is_element, axis.components)) > 1)
    blocks = []
    for place, kind in enumerate(spec.features or ["fractions", *["similarity"] * known_by_properties]):
        describe = describer(kind, axis, descriptors)
        blocks.append(_Block(axis, describe, scale_per_column=narrow and kind == "fractions"))
        if place == 0:
            blocks.append(_Block(axis, describe, _Use.ADDITIVE))
    if for_trees and known_by_properties and not spec.features:
        blocks += [_Block(axis, describer(kind, axis, descriptors), _Use.TREES) for kind in _EXTRA_FOR_TREES]
    return blocks


def _level_vectors(axis: ChoiceAxis) -> Array:
    count = len(axis.levels)
    if isinstance(axis.spec, Molecule):
        return embed(axis.levels)
    if count <= _MOST_ONE_HOT:
        return np.eye(count)
    # Random signs are nearly as far from each other as one-hot rows, in a fixed width.
    return np.random.default_rng(0).choice([-1.0, 1.0], (count, _MOST_ONE_HOT))
