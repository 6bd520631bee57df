"""Rows of a space as blocks of features, a block or a few per parameter.

A *radial* block enters the kernel through distances, under one length scale. An *additive* block enters
through dot products, under one variance, and gives a parameter an effect of its own. A library of molecules is too
large for such vectors: the kernel gets its codes, and functions that say how alike two codes are.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import groupby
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
from loopdesign.encoding.numbers import curves, evened, position
from loopdesign.encoding.structures import structure_features

_NARROW_COMPOSITION = 8
_MOST_ONE_HOT = 256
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
        self._blocks: list[_Block] = []
        self._owners: list[_Block] = []
        self._centres: list[float] = []
        self._scales: list[float] = []
        self._places = {
            name: evened(axis, typical) for name, axis in space.axes.items() if isinstance(axis, NumberAxis)
        }
        blocks = [
            block
            for name, axis in space.axes.items()
            for block in (
                _library_blocks(axis, self.libraries[name], for_trees)
                if name in self.libraries
                else _blocks_of(axis, descriptors.get(name), for_trees, cache)
            )
        ]
        known = np.vstack([typical[:1], known])
        for block in sorted(blocks, key=lambda block: block.use):
            self._add(block, typical, known)
        self.width = self.plain + sum(self.radial) + sum(self.additive)
        # Each run of numbers is computed as one matrix, since numpy's overhead outweighs the work on one column.
        runs = groupby(self._blocks, lambda block: block.of if block.axis.name in self._places else block)
        self._runs = [list(run) for _, run in runs]

    def _input(self, axis: Axis, rows: Array) -> Array:
        place = self._places.get(axis.name)
        return place(rows[:, axis.columns]) if place else rows[:, axis.columns]

    def _add(self, block: _Block, typical: Array, known: Array) -> None:
        # What the spec holds fixed may still vary in the history.
        for rows in (typical, known):
            features = block.of(self._input(block.axis, rows))
            unknown = np.isnan(features)
            given = features[~unknown.any(axis=1)] if unknown.any() else features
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
        self._blocks.append(block)
        self._owners += [block] * width
        self._centres += given.mean(axis=0).tolist()
        self._scales += [float(np.sqrt(wanted / variance))] * width

    def radial_columns(self, names: Collection[str]) -> list[int]:
        """Where these parameters' radial features are."""
        return [self.raw + at for at, b in enumerate(self._owners) if b.use is _Use.RADIAL and b.axis.name in names]

    def __call__(self, rows: Array) -> Array:
        # Filled a feature at a time, which is several times faster than a row at a time.
        features = np.empty((self.width, len(rows))).T
        if start := self.raw:
            features[:, :start] = np.nan_to_num(rows[:, :start], nan=-1)
        inputs = {axis.name: self._input(axis, rows) for axis in {block.axis for block in self._blocks}}
        for first, *others in self._runs:
            columns = inputs[first.axis.name]
            part = first.of(
                np.concatenate([columns.T, *(inputs[b.axis.name].T for b in others)]).T if others else columns
            )
            features[:, start : (start := start + part.shape[1])] = part
        features[:, self.raw :] -= self._centres
        features[:, self.raw :] *= self._scales
        # An unknown value sits at the centre.
        return np.nan_to_num(features, copy=False) if np.isnan(rows).any() else features


def _blocks_of(axis: Axis, descriptors: pd.DataFrame | None, for_trees: bool, cache: Path | None) -> list[_Block]:
    if isinstance(axis, NumberAxis):
        return [_Block(axis, position), _Block(axis, curves, _Use.ADDITIVE)]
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
