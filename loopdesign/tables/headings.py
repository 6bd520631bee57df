"""Which column of a table holds what."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from loopdesign.domain.errors import InputError

_WITH_UNIT = re.compile(r"(.+?)\s*(?:\((.+)\)|\[(.+)\]|[,/]\s*(.+)|\s(%))")
_SAME_UNITS = {
    "c": "°c",
    "degc": "°c",
    "ºc": "°c",
    "℃": "°c",
    "percent": "%",
    "at%": "mol%",
    "sec": "s",
    "hr": "h",
}


def folded(heading: str) -> str:
    return re.sub(r"[\s_]+", " ", heading).strip().casefold()


def same_unit(first: str, second: str) -> bool:
    def plain(unit: str) -> str:
        unit = re.sub(r"[\s.]", "", unit).replace("μ", "µ")
        # Case carries meaning in prefixes: mPa is not MPa.
        return _SAME_UNITS.get(unit.lower(), unit[:1].replace("M", "mega") + unit[1:]).lower()

    return plain(first) == plain(second)


class Headings:
    """Hands out each column at most once. Exact headings are claimed before any inexact one."""

    def __init__(self, headings: Sequence[str], table: str) -> None:
        self.headings, self.table = headings, table
        self.free = {index: heading for index, heading in enumerate(headings) if heading}

    def exact(self, *names: str | None) -> int | None:
        for name in filter(None, names):
            found = [index for index, heading in self.free.items() if heading == " ".join(name.split())]
            if len(found) > 1:
                raise InputError(f'{self.table} has two columns headed "{name}". Rename or remove one.')
            if found:
                del self.free[found[0]]
                return found[0]
        return None

    def inexact(self, wanted: Mapping[str, Sequence[str | None]], units: Mapping[str, str | None]) -> dict[str, int]:
        """Match in another case or with a unit added, where just one heading fits just one name."""
        claimed: dict[str, int] = {}
        for with_unit in (False, True):
            fits: dict[str, list[int]] = defaultdict(list)
            for index, heading in self.free.items():
                base = _split_unit(heading)[0] if with_unit else heading
                keys = [k for k, names in wanted.items() if folded(base) in [folded(n) for n in names if n]]
                if len(keys) == 1 and keys[0] not in claimed:
                    fits[keys[0]].append(index)
            for key, indices in fits.items():
                if with_unit:
                    indices = self._in_unit(indices, units.get(key))
                if len(indices) > 1:
                    rivals = " and ".join(f'"{self.free[index]}"' for index in indices)
                    raise InputError(f"{self.table}: both {rivals} could be {key}. Rename one.")
                claimed[key] = indices[0]
                del self.free[indices[0]]
        return claimed

    def _in_unit(self, indices: list[int], expected: str | None) -> list[int]:
        if expected is None:
            return indices
        matching = [index for index in indices if same_unit(_split_unit(self.free[index])[1], expected)]
        if not matching:
            heading = self.free[indices[0]]
            raise InputError(
                f'{self.table}, column "{heading}": it is in {_split_unit(heading)[1]}, but the spec says '
                f'{expected}. Convert it, or if they are the same write column = "{heading}" in the spec.'
            )
        return matching


def _split_unit(heading: str) -> tuple[str, str]:
    match = _WITH_UNIT.fullmatch(heading)
    return (match[1], next(filter(None, match.groups()[1:]))) if match else ("", "")
