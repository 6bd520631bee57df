"""Files of structures, in any format that ASE reads, as tables: a row per structure, with the values kept beside it."""

import io
import sqlite3
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from loopdesign.domain.errors import InputError
from loopdesign.domain.structures import atoms_of
from loopdesign.tables import limits
from loopdesign.tables.grid import Grid, heading_of, is_blank
from loopdesign.tables.writer import write_whole

if TYPE_CHECKING:
    from ase import Atoms

_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet", ".xls", ".ods"}


def is_structure_file(path: Path) -> bool:
    """For a campaign that has structures. POSCAR and its like have no extension to go by."""
    return path.is_file() and Path(path.name.lower().removesuffix(".gz")).suffix not in _TABLE_SUFFIXES


def read_frames(path: Path) -> list["Atoms"]:
    """With each database row's keys and each calculation's results in `info`."""
    limits.refuse_bytes(path.name, path.stat().st_size)
    frames: list[Atoms] = []
    try:
        with warnings.catch_warnings(action="ignore"):
            for atoms in _frames(str(path.resolve())):
                atoms.info = (atoms.calc.results if atoms.calc else {}) | atoms.info
                frames.append(atoms)
    except InputError:
        raise
    except Exception as error:  # ASE's many readers raise whatever their parsing happens to.
        place = f", row {len(frames) + 1}" * bool(frames)
        why = f"{type(error).__name__}: {error}".removesuffix(": ")[:200]
        raise InputError(f"{path.name}{place} cannot be read as a structure ({why}).") from None
    if not frames:
        raise InputError(f"{path.name} holds no structure.")
    return frames


def _frames(name: str) -> Iterator["Atoms"]:
    import ase.db
    from ase.io.formats import filetype, iread, open_with_compression

    kind = filetype(name)
    if kind in ("db", "json"):
        if name.endswith(".db"):
            # ASE would add its tables to a database of any other kind.
            with closing(sqlite3.connect(f"{Path(name).as_uri()}?mode=ro", uri=True)) as connection:
                connection.execute("SELECT 1 FROM systems LIMIT 1")
        for row in ase.db.connect(name, serial=True).select():
            atoms = row.toatoms()
            # ASE keeps the key `id` for its own row number.
            keys = {"id" if key == "experiment" else key: value for key, value in row.key_value_pairs.items()}
            atoms.info = {"database_id": row.id, **keys}
            yield atoms
    elif kind in ("xyz", "extxyz"):
        # This reader seeks to each structure, which in a compressed file means starting over.
        with open_with_compression(name, "rb") as stream:
            content = stream.read(limits.MAX_BYTES + 1)
        limits.refuse_bytes(Path(name).name, len(content))
        yield from iread(io.StringIO(content.decode("utf-8-sig"), newline=None), format="extxyz")
    else:
        yield from iread(name, format=kind, do_not_split_by_at_sign=True)


def structure_grid(path: Path, heading: str, skip_rows: Sequence[int]) -> Grid:
    """The structures go under `heading`."""
    skipped = set(skip_rows)
    frames = {number: atoms for number, atoms in enumerate(read_frames(path), start=1) if number not in skipped}
    kept = [{heading_of(key): cell for key, cell in a.info.items() if np.isscalar(cell)} for a in frames.values()]
    keys = [key for key in dict.fromkeys(key for row in kept for key in row) if key != heading]
    columns: list[Any] = [list(frames.values()), *([row.get(key) for row in kept] for key in keys)]
    return Grid(path.name, [heading, *keys], columns, list(frames))


def write_structures(frame: pd.DataFrame, structures: Sequence[Any], path: Path) -> None:
    """Extended XYZ, with each row's cells on its structure's comment line. Rows without a structure are left out."""
    from ase.io.extxyz import write_extxyz

    text = io.StringIO()
    for row, structure in zip(frame.astype(object).to_dict("records"), structures, strict=True):
        if structure:
            atoms = atoms_of(structure)
            atoms.info = {
                heading: " ".join(cell.split()) if isinstance(cell, str) else cell
                for heading, cell in row.items()
                if not is_blank(cell)
            }
            write_extxyz(text, atoms)
    write_whole(path, text.getvalue().encode())
