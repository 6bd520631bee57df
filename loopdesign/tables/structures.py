"""Structures from a table's cells: a file's path, a label that the campaign knows, ASE's atoms or extended XYZ text."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from loopdesign.domain.axes import Mask
from loopdesign.domain.errors import InputError, counted
from loopdesign.domain.neighbours import FURTHEST, neighbours
from loopdesign.domain.records import Experiment
from loopdesign.domain.spec import Spec
from loopdesign.domain.structures import SITE, atoms_of, structure_label, structure_text
from loopdesign.tables.cells import CellError, label_of
from loopdesign.tables.structure_files import read_frames

if TYPE_CHECKING:
    from ase import Atoms

MAX_ATOMS = 2000
_HEAVIEST = 103
_REFERENCE = re.compile(r"(?P<file>.+?)(@(?P<index>-?\d+))?(#(?P<site>\d+(, *\d+)*))?")


@dataclass(frozen=True)
class Shelf:
    """Where a table's structures may be: in files, or in the `recorded` experiments."""

    folder: Path = Path()
    recorded: Callable[[], Sequence[Experiment]] = tuple


def file_heading(parameter: str) -> str:
    """Of the column that says where a structure was read from."""
    return f"{parameter}_file"


class StructureReader:
    """Turns cells into lab values. Paths start from the folder `beside` the table, or else from the campaign's."""

    def __init__(self, spec: Spec, name: str, shelf: Shelf, beside: Path) -> None:
        self._name, self._spec, self._readout = name, spec.structures[name], spec.model.readout
        self._shelf, self._folders = shelf, (beside, shelf.folder)
        self._frames = cache(read_frames)
        self.paths: set[str] = set()

    @cached_property
    def _known(self) -> dict[str, str]:
        """The recorded structures by label, and by the path that they were read from, which may be gone."""
        known = {}
        for experiment in self._shelf.recorded():
            for value in (experiment.planned.get(self._name), experiment.values.get(self._name)):
                if isinstance(value, str):
                    known[structure_label(value)] = value
                    known[str(experiment.carried.get(file_heading(self._name), ""))] = value
        return known

    def __call__(self, cell: Any) -> str | None:
        from ase import Atoms

        if isinstance(cell, Atoms):
            return self._value(cell)
        if not (text := label_of(cell)):
            return None
        if not (reference := _REFERENCE.fullmatch(text)):
            try:
                atoms = atoms_of(text)
            except Exception as error:  # As many kinds as there are ways to spoil the text.
                raise CellError(f"found several lines that are not extended XYZ ({error}).") from None
            return self._value(atoms)
        for folder in self._folders:
            with suppress(OSError):  # Text too long for a file's name.
                if (path := folder / reference["file"]).is_file():
                    self.paths.add(text)
                    return self._value(self._frame(path, reference["index"]), reference["site"])
        if text not in self._known:
            raise CellError(f'found "{text}", which is neither a file nor one of this campaign\'s structures.')
        return self._known[text]

    def _frame(self, path: Path, index: str | None) -> "Atoms":
        try:
            frames = self._frames(path)
        except InputError as error:
            raise CellError(str(error)) from None
        if len(frames) > 1 if index is None else not -len(frames) <= int(index) < len(frames):
            held = counted(len(frames), "structure")
            raise CellError(f"{path.name} holds {held}. Write {path.name}@0 for the first, or @-1 for the last.")
        return frames[int(index or 0)]

    def _value(self, atoms: "Atoms", listed: str | None = None) -> str:
        _check(atoms)
        site = self._site(atoms, listed)
        if not site.any() and (self._spec.site is not None or self._readout == "site"):
            raise CellError("the structure has no tagged site. Tag its atoms, or list them as in slab.cif#12,13.")
        if self._readout == "pair" and site.sum() != 2:
            raise CellError(f'the structure has {counted(site.sum(), "tagged atom")}, and readout = "pair" needs 2.')
        return structure_text(atoms, site)

    def _site(self, atoms: "Atoms", listed: str | None) -> Mask:
        if listed:
            if max(indices := [*map(int, listed.split(","))]) >= len(atoms):
                raise CellError(f"found atom {max(indices)}, but the structure's are 0 to {len(atoms) - 1}.")
            return np.isin(np.arange(len(atoms)), indices)
        if SITE not in atoms.arrays and isinstance(self._spec.site, int):
            return np.asarray(atoms.has("tags") & (atoms.get_tags() == self._spec.site))
        marks = atoms.arrays.get(SITE, atoms.arrays.get(str(self._spec.site), np.zeros(len(atoms))))
        if marks.ndim > 1 or marks.dtype.kind not in "biuf":
            raise CellError(f'the structure\'s "{self._spec.site}" is not one number for each atom.')
        return np.asarray(marks != 0)


def _check(atoms: "Atoms") -> None:
    if not 0 < len(atoms) <= MAX_ATOMS:
        raise CellError(f"the structure has {len(atoms):,} atoms, expected 1 to {MAX_ATOMS:,}.")
    if atoms.numbers.min() < 1 or atoms.numbers.max() > _HEAVIEST:
        raise CellError("the structure has an atom that is no element from H to Lr.")
    shares = atoms.info.get("occupancy")
    if isinstance(shares, dict) and any(share != 1 for site in shares.values() for share in site.values()):
        raise CellError("the structure has partly occupied sites. Give an ordered cell.")
    try:
        neighbours(atoms, FURTHEST)
    except InputError as error:
        raise CellError(f"the structure cannot be used: {error}") from None
