"""Compositions written as text: "Mn 72, Li 28", "72% Mn + 28% Li", Mn72Li28 or Pt3Sn."""

import re
import unicodedata
from collections import defaultdict
from functools import lru_cache

from loopdesign.domain.elements import is_element
from loopdesign.domain.errors import suggestion
from loopdesign.domain.parameters import Composition
from loopdesign.domain.records import Amounts
from loopdesign.tables.cells import NOT_GIVEN, CellError, Notation
from loopdesign.tables.compounds import atoms_in
from loopdesign.tables.units import unit_of

MAX_LENGTH = 2000
_AMOUNT = r"(?P<amount>[0-9]+(?:[.,][0-9]+)?(?:[eE]-[0-9]+)?(?: ?(?:(?:wt|mol|at|vol)\.? ?)?%)?)"
_NAME_FIRST = re.compile(rf"(?P<name>.+?)(?: ?[:=] ?| ){_AMOUNT}")
_AMOUNT_FIRST = re.compile(rf"{_AMOUNT}(?P<gap> ?)(?P<name>[^\s.,%].*)")
_BETWEEN_PARTS = re.compile(r", |,(?=\D)|;| \+ ")

Terms = list[tuple[str, str]]
"""Each component with its amount as written, which a formula may leave out."""


def component_named(text: str, spec: Composition) -> str:
    """The spec's spelling of a component. Others are kept, but a list of elements takes only chemical names."""
    if text in spec.components or is_element(text := unicodedata.normalize("NFKC", text)):
        return text
    alike = [name for name in spec.components if unicodedata.normalize("NFKC", name).casefold() == text.casefold()]
    if text in alike or len(alike) == 1:
        return text if text in alike else alike[0]
    if all(map(is_element, spec.components)):
        if is_element(text.capitalize()):
            return text.capitalize()
        try:
            atoms_in(text)
        except CellError:
            raise CellError(f'found "{text}", expected a component. {suggestion(text, spec.components)}') from None
    return text


def parse_composition(text: str, spec: Composition) -> Amounts | None:
    """None if nothing is given. Amounts are kept as written; only a formula's proportions are scaled to the total."""
    if len(text) > MAX_LENGTH:
        raise CellError(f"found {len(text):,} characters, too many for a composition.")
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    if text.casefold() == "none":
        return {}
    if text.casefold() in NOT_GIVEN and text not in spec.components and not is_element(text):
        return None
    if terms := _listing(text, spec):
        return _summed(terms, spec)
    name_first, amount_first = _formula_patterns(tuple(spec.components))
    if terms := _formula(text, amount_first, spec):
        return _summed(terms, spec)
    if terms := _formula(text, name_first, spec):
        return _scaled(terms, text, spec)
    raise CellError(f'found "{text}", expected a composition such as "{spec.components[0]} 72, ...".')


def _summed(terms: Terms, spec: Composition) -> Amounts:
    amounts: Amounts = defaultdict(float)
    notation = Notation(unit=unit_of(spec))
    for name, amount in terms:
        # Without a unit in the spec, there is none to contradict.
        amounts[name] += notation.number(amount if notation.unit else amount.rstrip("%wtmolav. ")) or 0.0
    return {name: amount for name, amount in amounts.items() if amount}


def _listing(text: str, spec: Composition) -> Terms:
    terms = []
    for part in _BETWEEN_PARTS.split(text.rstrip(",;")):
        match = _NAME_FIRST.fullmatch(part.strip()) or _AMOUNT_FIRST.fullmatch(part.strip())
        if not match:
            return []
        name = match["name"]
        # A name that the spec does not offer must not hide more of the recipe, as in 2Pt1Sn or 5% Pt/Al2O3.
        doubtful = re.search(r" \d|\d |[%/+]", name) or match.groupdict().get("gap") == "" or _is_several(name, spec)
        if doubtful and name not in spec.components and not is_element(name):
            return []
        terms.append((component_named(name, spec), match["amount"]))
    return terms


def _is_several(name: str, spec: Composition) -> bool:
    terms = _formula(name, _formula_patterns(tuple(spec.components))[0], spec)
    return len(terms) > 1 and all(component in spec.components for component, _ in terms)


@lru_cache(maxsize=16)
def _formula_patterns(components: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    offered = "|".join(map(re.escape, sorted(components, key=len, reverse=True)))
    name, between = rf"(?P<name>(?:{offered})(?![a-z])|[A-Z][a-z]?)", "[ /–+-]*"
    return re.compile(rf"{name} ?{_AMOUNT}?{between}"), re.compile(rf"{_AMOUNT} ?{name}{between}")


def _formula(text: str, term: re.Pattern[str], spec: Composition) -> Terms:
    terms, position = [], 0
    while (match := term.match(text, position)) and (match["name"] in spec.components or is_element(match["name"])):
        terms.append((match["name"], match["amount"] or ""))
        position = match.end()
    return terms if position == len(text) else []


def _scaled(terms: Terms, text: str, spec: Composition) -> Amounts:
    unclear = CellError(f'found "{text}", which does not say how much of each. Write "{terms[0][0]} 2, ...".')
    counted = all(amount for _, amount in terms)
    amounts = _summed([(name, amount or "1") for name, amount in terms], spec)
    if "O" in amounts and "O" not in spec.components:
        raise CellError(f'found "{text}", but the spec does not count oxygen. Write "{terms[0][0]} 2, ...".')
    if not counted and ("/" in text or "%" in text):
        raise unclear
    total = sum(amounts.values())
    if spec.total is None or not total or "%" in text or (" " in text and counted):
        return amounts
    if not isinstance(spec.total, float):
        if counted:
            return amounts
        raise unclear
    if counted and abs(total - 1) > 0.02:
        # Pt3Sn2 may mean 60 and 40, or a history's own total of 5.
        if total < spec.total / 5:
            raise unclear
        return amounts
    if spec.by_mass and len(amounts) > 1 and not (counted and spec.total == 1):
        raise unclear  # A formula counts atoms, not grams.
    return {name: amount * spec.total / total for name, amount in amounts.items()}
