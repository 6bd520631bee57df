"""Matching a table's headings to the names that the spec gives."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from loopdesign.tables.grid import heading_of
from loopdesign.tables.units import fits, is_unit, same_unit

_SET_OFF = re.compile(r"\s*(?:\((.+)\)|\[(.+)\]|[,/]\s*(.+))")
_APPENDED = re.compile(r"[\s_]+(?:in )?(.+)|(%)")


class Wanted(NamedTuple):
    """The headings that a column may have. Only one that holds `numbers` is sure to mean what follows as its unit."""

    names: Sequence[str | None]
    unit: str | None = None
    numbers: bool = True


def folded(heading: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", heading)).strip().casefold()


def stems(heading: str) -> dict[str, str]:
    """Each way to read a heading as a folded name and a unit."""
    found = {}
    for mark in re.finditer(r"[\s_(\[,/%]", heading[:200]):
        name, rest = heading[: mark.start()], heading[mark.start() :]
        if match := _SET_OFF.fullmatch(rest):
            found[folded(name)] = match[match.lastindex or 0]
        elif (match := _APPENDED.fullmatch(rest)) and is_unit(unit := match[match.lastindex or 0]):
            found.setdefault(folded(name), unit)
    return found


class Headings:
    """Hands out each column at most once, and gathers in `problems` what is ambiguous or wrong."""

    def __init__(self, headings: Sequence[str], table: str) -> None:
        self.table = table
        self.free = {index: heading for index, heading in enumerate(headings) if heading}
        self.problems: list[str] = []

    def exact(self, *names: str | None) -> int | None:
        for name in map(heading_of, names):
            if found := [index for index, heading in self.free.items() if heading == name]:
                if len(found) > 1:
                    self.problems.append(f'{self.table} has two columns headed "{name}". Rename or remove one.')
                return self.take(found)
        return None

    def take(self, indices: Sequence[int]) -> int:
        for index in indices:
            del self.free[index]
        return indices[0]

    def near(self, wanted: Mapping[str, Wanted], but: Collection[int] = ()) -> dict[str, list[int]]:
        """The free columns that fit just one key each: in another case, or failing that with a unit added."""
        keys_by_name: dict[str, set[str]] = defaultdict(set)
        for key, each in wanted.items():
            for name in filter(None, each.names):
                keys_by_name[folded(name)].add(key)
        plain: dict[str, list[int]] = defaultdict(list)
        with_unit: dict[str, list[int]] = defaultdict(list)
        for index, heading in self.free.items():
            keys, matches = list(keys_by_name.get(folded(heading), ())), plain
            if not keys:
                pairs = [(key, unit) for name, unit in stems(heading).items() for key in keys_by_name.get(name, ())]
                keys, matches = [key for key, unit in pairs if _may_be_unit(unit, wanted[key])], with_unit
            if len(keys) == 1 and index not in but:
                matches[keys[0]].append(index)
        return with_unit | plain

    def claim(self, near: Mapping[str, list[int]], wanted: Mapping[str, Wanted]) -> dict[str, int]:
        claimed = {}
        for key, indices in near.items():
            foreign = {index: _foreign_unit(self.free[index], wanted[key]) for index in indices}
            fitting = [index for index in indices if not foreign[index]]
            if not fitting:
                heading = self.free[indices[0]]
                self.problems.append(
                    f'{self.table}, column "{heading}": it is in {foreign[indices[0]]}, but the spec says '
                    f"{wanted[key].unit}. Convert it, or if they are the same, take the unit out of the heading."
                )
            elif len(fitting) > 1:
                rivals = " and ".join(f'"{self.free[index]}"' for index in fitting)
                self.problems.append(f"{self.table}: both {rivals} could be {key}. Rename one.")
            claimed[key] = self.take(fitting or indices)
        return claimed


def _may_be_unit(text: str, wanted: Wanted) -> bool:
    """Not so in "yield (predicted)", the ratio "Mn/W", or the mass in "catalyst (mg)"."""
    if wanted.unit and same_unit(text, wanted.unit):
        return True
    if not wanted.numbers:
        return "%" in text and wanted.unit is not None
    return is_unit(text)


def _foreign_unit(heading: str, wanted: Wanted) -> str | None:
    names = {folded(name) for name in wanted.names if name}
    if wanted.unit is None or folded(heading) in names:
        return None
    return next((unit for name, unit in stems(heading).items() if name in names and not fits(unit, wanted.unit)), None)
