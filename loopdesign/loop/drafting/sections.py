"""The sections of a drafted spec, as commented TOML."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import tomli_w

from loopdesign.domain.elements import is_element
from loopdesign.domain.molecules import canonical_smiles
from loopdesign.loop.drafting.hazards import hazard_of, symbols_in_name, symbols_in_smiles
from loopdesign.loop.drafting.mixtures import Mixture, fixed_total
from loopdesign.loop.drafting.survey import Column
from loopdesign.tables.cells import is_spreadsheet_error

UNREVIEWED = "UNREVIEWED"
_AS_FOUND = f"{UNREVIEWED}: as found in the table"
_SAYS_NOTHING = ("n.a.", "n.a", "n/a", "?", "nan", "unknown")
_WIDTH = 100


def literal(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, float):
        return f"{value:.6g}"
    return tomli_w.dumps({"key": value}).removeprefix("key = ").rstrip("\n")


def comment(text: str) -> str:
    """A table's text must not be able to end the comment."""
    return "# " + re.sub(r"[\x00-\x1f\x7f]", " ", text)


def line(key: str, value: object, note: str = "") -> str:
    return f"{f'{key} = {literal(value)}':<34} {comment(note) if note else ''}".rstrip()


def where(column: Column, name: str) -> list[str]:
    return _keys({"unit": column.unit, "column": column.heading if column.heading != name else None})


def ends(column: Column) -> list[float]:
    numbers = np.asarray(column.numbers, float)
    return [float(f"{end:.6g}") for end in (np.nanmin(numbers), np.nanmax(numbers))]


def number_section(column: Column, doubtful: bool) -> list[str]:
    low, high = ends(column)
    lines = [line("type", "number", f"{UNREVIEWED}: remove it if it was measured, not set" * doubtful)]
    if low == high:
        return [*lines, line("fixed", low, _AS_FOUND)]
    lines.append(line("range", [low, high], _AS_FOUND))
    if not (np.nan_to_num(np.asarray(column.numbers, float)) % 1).any() and max(-low, high) < 1e6:
        lines.append(line("step", 1))
    return lines + [line("scale", "log")] * (0 < 1000 * low <= high)


class Offers:
    """Writes the lists of what may be proposed, and keeps in `withheld` what it comments out as hazardous."""

    def __init__(self) -> None:
        self.withheld: dict[str, None] = {}

    def choice_section(self, column: Column) -> list[str]:
        """Empty if nothing can be offered."""
        counts = Counter(text for text in column.texts if not is_spreadsheet_error(text))
        blanks, values = counts.pop("", 0), [text for text, _ in counts.most_common() if text]
        if column.holds_molecules():
            spellings = {canonical_smiles(text): text for text in reversed(values)}
            values = [text for text in values if (found := canonical_smiles(text)) and spellings[found] == text]
            offer = self._listed("values", values, symbols_in_smiles)
            return offer and [line("type", "molecule"), *offer]
        # The reader takes Toluene for toluene if only one of them is offered.
        commonest = {text.casefold(): text for text in reversed(values)}
        values = [text for text in values if len(text) <= 2 or commonest[text.casefold()] == text]
        values = [text for text in values if text.casefold() not in _SAYS_NOTHING]
        blank = []
        if blanks > len(column.texts) / 5:
            none = commonest.get("none", "none")
            values = list(dict.fromkeys([none, *values]))
            blank = [line("blank", none, f"{UNREVIEWED}: remove it if an empty cell means unknown")]
        offer = self._listed("values", values, symbols_in_name)
        return offer and [line("type", "category"), *offer, *blank]

    def composition_section(self, mixture: Mixture) -> list[str]:
        """Empty if nothing can be offered."""
        rows = [row for row in mixture.rows if row]
        components = [name for name, _ in Counter(name for row in rows for name in row).most_common()]
        offer = self._listed(
            "components", components, lambda name: [name] if is_element(name) else symbols_in_name(name)
        )
        if not offer:
            return []
        sums = np.array([sum(row.values()) for row in rows])
        total = fixed_total(sums)
        step = 10.0 ** math.floor(math.log10((total or sums.max()) / 50))
        if all(amount == 1 for row in rows for amount in row.values()):
            step, total = 1.0, total if len(rows) == len(mixture.rows) else None
        low, high = (step * round(end / step) for end in (total or sums.min(), total or sums.max()))
        low *= total is not None or len(rows) == len(mixture.rows)
        return [
            line("type", "composition"),
            *offer,
            line("total", high if low == high else [low, high], _AS_FOUND),
            line("step", step, UNREVIEWED),
            line("max_components", max(map(len, rows)), _AS_FOUND),
            *_keys({"unit": mixture.unit, **mixture.keys}),
        ]

    def _listed(self, key: str, names: Sequence[str], symbols_in: Callable[[str], Iterable[str]]) -> list[str]:
        hazards = {name: hazard for name in names if (hazard := hazard_of(symbols_in(name)))}
        self.withheld |= dict.fromkeys(hazards)
        if len(hazards) == len(names):
            return []
        return [
            f"{f'{key} = [':<34} {comment(_AS_FOUND)}",
            *_wrapped(literal(name) for name in names if name not in hazards),
            *(f"    {comment(f'{literal(name)},')}  {comment(hazard)}" for name, hazard in hazards.items()),
            "]",
        ]


def _keys(keys: Mapping[str, object]) -> list[str]:
    lines = []
    for key, value in keys.items():
        if isinstance(value, list):
            lines += [f"{key} = [", *_wrapped(map(literal, value)), "]"]
        elif value is not None:
            lines.append(line(key, value))
    return lines


def _wrapped(items: Iterable[str]) -> list[str]:
    lines: list[str] = []
    for item in items:
        if not lines or len(lines[-1]) + len(item) > _WIDTH:
            lines.append("   ")
        lines[-1] += f" {item},"
    return lines
