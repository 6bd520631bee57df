"""Which columns the experimenter set, and why each of the others is no parameter."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from loopdesign.loop.drafting.dependence import Formula, formula_for, is_fixed_by
from loopdesign.loop.drafting.mixtures import chemical_mixtures, plain_mixtures
from loopdesign.loop.drafting.survey import MOST, Column

_BOOKKEEPING = re.compile(
    r"(run|exp|experiment|sample|entry|row|trial|batch|round|iteration|replicate|rep|repeat|plate|well|position|lot"
    r"|year|split|fold|status|origin|role|source|operator|user|file|#|unnamed)( ?(\d+|name|number|num|code))?"
    r"|(.* )?(id|index|idx|no|nr|date|timestamp|notes?|comments?|remarks?|publication|ref|references?|doi|authors?)"
)
_MEASURED = re.compile(
    r"\b(yields?|conv|conversion|sel|selectivity|activity|productivity|sty|tof|ton|ee|purity|efficiency|objective|score"
    r"|cost|price|overpotential|stability|lifetime|surface area|bet|dispersion|balance|measured|observed|outlet|result"
    r"|response|error|err|std|stdev|sd|uncertainty|t[159]0)\b"
    r"|(?<!flow )(?<!feed )(?<!heating )(?<!cooling )(?<!ramp )(?<!stir )(?<!stirring )(?<!scan )\brate\b"
)
_OF_A_SPECIES = re.compile(r"[XSY] ?[(_] ?[A-Z][A-Za-z]*(\d|O|H)")
_SET = re.compile(
    r"\b(temp|temperature|pressure|time|duration|flow|feed|conc|concentration|loading|equiv\w*|eq|ph|[gwl]hsv|ramp"
    r"|stir\w*|heating|calcination|catalyst|support|ligand|base|solvent|additive|promot[eo]r|precursor|substrate"
    r"|reagent|method|preparation|smiles)\b|^t$|^p\b"
)
_FEW_LEVELS, _MOST_LEVELS = 12, 500


class Roles:
    """Every column ends up in a mixture, among the `inputs`, or in `left_out` with the reason.

    `measured` are those left out as results, and `formulas` say how some follow from others. The `doubtful` inputs
    have only their place, or among the results only their name, to show that they were set.
    """

    def __init__(self, columns: Sequence[Column], targets: Sequence[Column], forced: Sequence[Column]) -> None:
        self.left_out: dict[Column, str] = {}
        self.measured: list[Column] = []
        self.formulas: dict[Column, Formula] = {}
        self.inputs: list[Column] = []
        self._targets, self._headings = targets, Counter(column.heading for column in columns)
        free = [column for column in columns if column not in targets]
        self.mixtures = chemical_mixtures([c for c in free if c not in forced and self._headings[c.heading] == 1])
        for column in self._unclaimed(free):
            if column not in forced and (why := self._unusable(column) or self._result_by_name(column)):
                self.left_out[column] = why
        results_from = self._leave_out_the_results_side(self._unclaimed(free), forced)
        self.mixtures += plain_mixtures([column for column in self._unclaimed(free) if column not in forced])
        # Of two columns that say the same, SMILES beat names, and names beat numbers.
        for column in sorted(
            self._unclaimed(free), key=lambda c: 2 if c.numbers is not None else not c.holds_molecules()
        ):
            if column not in forced and (why := self._follows(column)):
                self.left_out[column] = why
            else:
                self.inputs.append(column)
        self.inputs.sort(key=lambda column: column.index)
        self.doubtful = [c for c in self.inputs if c not in forced and _may_be_measured(c, c.index > results_from)]

    def _unclaimed(self, columns: Sequence[Column]) -> list[Column]:
        claimed = {*self.left_out, *(column for mixture in self.mixtures for column in mixture.columns)}
        return [column for column in columns if column not in claimed]

    def _unusable(self, column: Column) -> str | None:
        given, target = column.given, self._targets[0]
        if not given or (column.numbers is not None and np.isnan(column.numbers).all()):
            return "nothing to read"
        if self._headings[column.heading] > 1 or not any(map(str.isalpha, column.heading)):
            return "no heading of its own to tell it by"
        if _BOOKKEEPING.fullmatch(column.words) or _counts_rows(column):
            return "bookkeeping"
        # A wide table has yield_1, temp_1, yield_2, temp_2 and so on.
        own, theirs = (re.fullmatch(r"(.+?)(\d+)", each.heading) for each in (target, column))
        if own and theirs and own[2] != theirs[2] and {own[1] + theirs[2], theirs[1] + own[2]} <= self._headings.keys():
            return f'of another experiment than "{target.heading}"'
        if column.numbers is None and not column.holds_molecules():
            hardly_repeats = len(given) > max(MOST * given.total(), 4) and not _SET.search(column.words)
            if hardly_repeats or len(given) > _MOST_LEVELS:
                return "text that hardly repeats"
        return None

    def _result_by_name(self, column: Column) -> str | None:
        if column.numbers is None or not (_MEASURED.search(column.words) or _OF_A_SPECIES.match(column.heading)):
            return None
        self.measured.append(column)
        return "named like a result"

    def _leave_out_the_results_side(self, columns: Sequence[Column], forced: Sequence[Column]) -> float:
        """Tables have what was set on the left and what was measured on the right. Returns where that begins."""
        first_input = min((c.index for c in [*columns, *(m.columns[0] for m in self.mixtures)]), default=0)
        results = [column.index for column in [*self._targets, *self.measured] if column.index > first_input]
        results_from = min(results, default=math.inf)
        for column in columns:
            if column in forced or _SET.search(column.words):
                continue
            if column.index > results_from:
                self.left_out[column] = "stands among the results"
            elif _may_be_measured(column) and any(_tracks(column, target) for target in self._targets):
                self.left_out[column] = "rises and falls with the target"
            if column in self.left_out and column.numbers is not None:
                self.measured.append(column)
        return results_from

    def _follows(self, column: Column) -> str | None:
        if len(column.given) < 2:
            return None
        for mixture in self.mixtures:
            describes = any(f"{column.words} ".startswith(f"{each.words} ") for each in mixture.columns)
            if describes and is_fixed_by(column.texts, [tuple(row.items()) for row in mixture.rows]):
                return "follows from the composition"
            if column.numbers is None and re.fullmatch("(catalyst ?)?(name|label)?|formula", column.words):
                return "a name for the composition"
        for other in self.inputs:
            # Either is a code for the other, or this one is a property of it, such as ligand_mass.
            describes = other.numbers is None and column.words.startswith(f"{other.words} ")
            describes = describes and not _SET.search(column.words.removeprefix(other.words))
            if is_fixed_by(column.texts, other.texts) and (describes or is_fixed_by(other.texts, column.texts)):
                return f'follows from "{other.heading}"'
        if column.numbers is not None and (formula := formula_for(column, [*self.inputs, *self.formulas])):
            self.formulas[column] = formula
            return "equals " + formula.pattern.format(*(f'"{term.heading}"' for term in formula.terms))
        return None


def _counts_rows(column: Column) -> bool:
    numbers = column.numbers
    if numbers is None or len(numbers) < 5 or _SET.search(column.words):
        return False
    return bool(numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def _may_be_measured(column: Column, among_results: bool = False) -> bool:
    """What was set has a known name, or a few levels that repeat. A "light-off temperature" has such a name too."""
    few = len(column.given) <= min(_FEW_LEVELS, len(column.texts) / 2)
    return column.numbers is not None and not few and (among_results or not _SET.search(column.words))


def _tracks(column: Column, target: Column) -> bool:
    ranks = pd.DataFrame({"column": column.numbers, "target": target.numbers}).corr("spearman", min_periods=12)
    return bool(abs(ranks.to_numpy()[0, 1]) > 0.98)
