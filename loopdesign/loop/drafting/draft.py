"""Putting the draft together, and trying it on its table."""

import math
import re
import tomllib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from loopdesign.domain.errors import InputError, counted, quoted
from loopdesign.domain.spec import RESERVED_NAMES, TableFile
from loopdesign.domain.spec_file import parse_spec
from loopdesign.loop.drafting.roles import Roles
from loopdesign.loop.drafting.sections import UNREVIEWED, Offers, comment, ends, line, number_section, where
from loopdesign.loop.drafting.survey import Column, column_named, survey
from loopdesign.loop.reading import read_rows
from loopdesign.tables.headings import folded
from loopdesign.tables.sources import open_source
from loopdesign.tables.structures import Shelf

_PREFACE = f"""\
# Drafted from a table. Each line marked {UNREVIEWED} is a guess, or only repeats what the table holds: check it
# before anything is made. loopdesign does not judge chemical safety. Radioactive and highly toxic elements are
# commented out, which does not make the rest safe. Earlier results with them still inform the model."""
_BUDGET = "# budget = 48                      # experiments to propose in all"
_LAB = """\
# [lab]                            # run sheets appear in outbox/; drop them in inbox/ when filled in
# format = "xlsx"
# refill = false                   # propose nothing more until a whole batch is back"""
_MOST_SKIPPED = 50


@dataclass(frozen=True)
class Drafted:
    """`notes` tell the user what was decided for them."""

    text: str
    notes: list[str]


def draft_spec(name: str, path: Path, options: TableFile, goals: Mapping[str, str], inputs: Sequence[str]) -> Drafted:
    """A spec that optimises the columns in `goals`, with the table as its history under `options.file`."""
    grid, columns = survey(path, options, list(goals))
    targets = {column_named(heading, columns, grid.name): goal for heading, goal in goals.items()}
    for target in targets:
        if target.numbers is None:
            found = quoted(target.given, 3) or "nothing"
            raise InputError(f'{grid.name}, column "{target.heading}": found {found}, expected numbers.')
    roles = Roles(columns, list(targets), [column_named(heading, columns, grid.name) for heading in inputs])
    writer = _Writer(columns, roles)
    sections = [[_PREFACE, line("name", name), line("batch_size", 8), _BUDGET], *writer.parameters(grid.name)]
    sections += [*writer.results(targets), *writer.constraints(), *writer.left_out(), [_LAB]]
    source = options.model_copy(update={"sheet": grid.sheet}).model_dump(exclude_defaults=True)
    sections.append(["[[history]]", *(line(key, value) for key, value in source.items())])
    text = "\n\n".join(map("\n".join, sections)) + "\n"
    if not (faults := _faulty_rows(text, path)):
        return Drafted(text, writer.notes(targets))
    skipping = [*map(comment, faults.values()), line("skip_rows", sorted(faults), f"{UNREVIEWED}: mend these rows")]
    told = "\n  ".join([f"{counted(len(faults), 'row')} cannot be read, and skip_rows lists them:", *faults.values()])
    return Drafted(text + "\n".join(skipping) + "\n", [*writer.notes(targets), told])


def _faulty_rows(text: str, path: Path) -> dict[int, str]:
    """Why each of a few rows cannot be read. More than a few mean that the table is not understood."""
    spec, faults = parse_spec(text), dict[int, str]()
    while True:
        table = open_source(
            spec, Shelf(path.parent), spec.history[0].model_copy(update={"file": path.name, "skip_rows": [*faults]})
        )
        table.grid.skip_rows = table.cache = None
        try:
            read_rows(table, {})
        except InputError:
            found = {row: why for (row, _), why in sorted(table.grid.problems.items())}
            if not found or len(faults := faults | found) > min(_MOST_SKIPPED, max(len(table) // 10, 1)):
                raise
        else:
            return faults


class _Writer:
    def __init__(self, columns: Sequence[Column], roles: Roles) -> None:
        self._roles, self._offers = roles, Offers()
        self._headings = Counter(folded(column.heading) for column in columns)
        self._taken = set(RESERVED_NAMES)
        self._names: dict[Column, str] = {}
        self._kinds: list[str] = []

    def _name(self, label: str, column: Column | None) -> str:
        """One that rules can use, and that would not find another column."""
        plain = unicodedata.normalize("NFKD", label).encode("ascii", "ignore").decode()
        name = stem = re.sub(r"^(?=\d|$)", "x", "_".join(re.findall(r"[A-Za-z0-9]+", plain)))
        own, count = column and folded(column.heading), 1
        while folded(name) in self._taken or self._headings[folded(name)] > (folded(name) == own):
            name = f"{stem}_{(count := count + 1)}"
        self._taken.add(folded(name))
        if column:
            self._names[column] = name
        return name

    def parameters(self, table: str) -> list[list[str]]:
        roles, found = self._roles, []
        for mixture in roles.mixtures:
            name = self._name(mixture.label, mixture.columns[0] if len(mixture.columns) == 1 else None)
            found.append((name, mixture.columns, self._offers.composition_section(mixture)))
        for column in roles.inputs:
            name = self._name(column.label, column)
            is_number = column.numbers is not None
            lines = (
                number_section(column, column in roles.doubtful) if is_number else self._offers.choice_section(column)
            )
            found.append((name, [column], lines and lines + where(column, name)))
        for name, columns, lines in found:
            if lines:
                self._kinds.append(f"{name} ({tomllib.loads(lines[0])['type']})")
            else:
                roles.left_out |= dict.fromkeys(columns, "nothing in it can be offered")
        if not self._kinds:
            reasons = "".join(f"\n  {reason}" for reason in self._reasons())
            raise InputError(f"{table}: no column looks like a setting. Name those that are with --input.{reasons}")
        return [[f"[parameters.{name}]", *lines] for name, _, lines in found if lines]

    def results(self, targets: Mapping[Column, str]) -> list[list[str]]:
        sections = []
        for column, goal in targets.items():
            name = self._name(column.label, column)
            sections.append(
                [f"[objectives.{name}]", line("goal", goal, f"{UNREVIEWED}: max or min"), *where(column, name)]
            )
        for column in sorted(self._roles.measured, key=lambda column: column.index)[:12]:
            name = self._name(column.label, column)
            header = f"{f'[outcomes.{name}]':<32} # to limit it, add at_least or at_most"
            sections.append([comment(each) for each in [header, *where(column, name)]])
        return sections

    def constraints(self) -> list[list[str]]:
        """What follows from the parameters stays within the values that it has had."""
        sections, written = [], dict(self._names)
        for column, formula in self._roles.formulas.items():
            quantity = formula.pattern.format(*(written[term] for term in formula.terms))
            written[column] = f"({quantity})"
            rule = "{:g} <= {quantity} <= {:g}".format(*ends(column), quantity=quantity)
            sections.append(["[[constraints]]", line("rule", rule, f'{UNREVIEWED}: the range of "{column.heading}"')])
        return sections

    def left_out(self) -> list[list[str]]:
        reasons = self._reasons(most=200)
        return [[comment("Kept with each result, unseen by the model:"), *(comment(f"  {r}") for r in reasons)]] * bool(
            reasons
        )

    def _reasons(self, most: int = 12) -> list[str]:
        by_reason = defaultdict(list)
        for column in sorted(self._roles.left_out, key=lambda column: column.index):
            by_reason[self._roles.left_out[column]].append(column.heading)
        return [f"{quoted(headings, most)}: {reason}." for reason, headings in by_reason.items()]

    def notes(self, targets: Mapping[Column, str]) -> list[str]:
        aims = ", ".join(f'{goal}imise "{column.heading}"' for column, goal in targets.items())
        notes = [f"The draft aims to {aims} by choosing {', '.join(self._kinds)}."]
        if doubtful := [column.heading for column in self._roles.doubtful]:
            notes.append(f"Check that {quoted(doubtful)} were set and not measured: the table does not show it.")
        choices = [column.texts for column in self._roles.inputs if column.numbers is None]
        only_choices = len(choices) == len(self._kinds) and not self._roles.mixtures
        if only_choices and len(set(zip(*choices, strict=True))) == math.prod(len(set(each)) for each in choices):
            notes.append("The table has every combination already. Add new values, or a [candidates] table.")
        if reasons := self._reasons():
            notes.append("\n  ".join(["These are not parameters, unless you name them with --input:", *reasons]))
        if self._offers.withheld:
            notes.append(f"Not offered, as radioactive or highly toxic: {quoted(self._offers.withheld, 30)}.")
        return notes
