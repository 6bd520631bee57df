"""Compositions and compounds written as text."""

import math
import re
import unicodedata
from collections import defaultdict

from loopdesign.domain.elements import is_element
from loopdesign.domain.errors import suggestion
from loopdesign.domain.parameters import Composition
from loopdesign.domain.records import Amounts
from loopdesign.tables.cells import NOT_GIVEN, CellError

_AMOUNT = r"\d+(?:[.,]\d+)?(?:[eE]-\d+)?"
_PERCENT = r"\s*(?:(?:wt|mol|at)\.?\s*)?%?"
_NAME_FIRST = re.compile(rf"(?P<name>.+?)(?:\s*[:=]\s*|\s+)(?P<amount>{_AMOUNT}){_PERCENT}")
_AMOUNT_FIRST = re.compile(rf"(?P<amount>{_AMOUNT}){_PERCENT}\s*(?P<name>\D.*)")
_MAX_LENGTH = 5000


def component_named(text: str, spec: Composition) -> str:
    """The spec's spelling of a component. Others are kept, but a list of elements takes only elements."""
    text = unicodedata.normalize("NFKC", text)
    if text in spec.components:
        return text
    alike = [name for name in spec.components if name.casefold() == text.casefold()]
    if len(alike) == 1 and not is_element(text):
        return alike[0]
    if not is_element(text) and all(map(is_element, spec.components)):
        if is_element(text.capitalize()):
            return text.capitalize()
        try:
            atoms_in(text)
        except CellError:
            raise CellError(f'found "{text}", expected a component. {suggestion(text, spec.components)}') from None
    return text


def parse_listing(text: str, spec: Composition) -> Amounts | None:
    """Read "Mn 72, Li 28" or "72% Mn + 28% Li". None if the text has another form."""
    if text == "none":
        return {}
    amounts: Amounts = defaultdict(float)
    for part in re.split(r",\s+|,(?=\D)|;|\s\+\s", text[:_MAX_LENGTH]):
        match = _NAME_FIRST.fullmatch(part.strip()) or _AMOUNT_FIRST.fullmatch(part.strip())
        if not match or (match["name"] not in spec.components and re.search(r"\s\d|\d\s|%", match["name"])):
            return None
        amounts[component_named(match["name"], spec)] += float(match["amount"].replace(",", "."))
    return {name: amount for name, amount in amounts.items() if amount}


def parse_composition(text: str, spec: Composition) -> Amounts | None:
    """Read a listing, or a formula such as Mn72Li28, Pt3Sn or Pt-Sn. None if nothing is given."""
    text = unicodedata.normalize("NFKC", text)
    if len(text) > _MAX_LENGTH:
        raise CellError(f"found {len(text):,} characters, too many for a composition.")
    if text.casefold() == "none":
        return {}
    if text.casefold() in NOT_GIVEN and text not in spec.components:
        return None
    if (listed := parse_listing(text, spec)) is not None:
        return listed
    names = "|".join(map(re.escape, sorted(spec.components, key=len, reverse=True)))
    term = re.compile(rf"((?:{names})(?![a-z])|[A-Z][a-z]?)\s*({_AMOUNT})?{_PERCENT}[\s/–-]*")
    terms = term.findall(text)
    if term.sub("", text) or not all(name in spec.components or is_element(name) for name, _ in terms):
        raise CellError(f'found "{text}", expected a composition such as "{spec.components[0]} 72, ...".')
    amounts: Amounts = defaultdict(float)
    for name, amount in terms:
        amounts[name] += float(amount.replace(",", ".") or 1)
    total, scale = sum(amounts.values()), 1.0
    if not all(amount for _, amount in terms) or math.isclose(total, 1):
        # The formula gives proportions, not amounts.
        if isinstance(spec.total, float) and (len(amounts) == 1 or not spec.by_mass):
            scale = spec.total / total
        elif spec.total is not None and not all(amount for _, amount in terms):
            raise CellError(f'found "{text}", which does not say how much of each. Write "{terms[0][0]} 2, ...".')
    return {name: amount * scale for name, amount in amounts.items() if amount}


def atoms_in(formula: str) -> dict[str, float]:
    """Atoms per formula unit of a compound such as (NH4)6Mo7O24·4H2O."""
    atoms: dict[str, float] = defaultdict(float)
    text = unicodedata.normalize("NFKC", formula[:_MAX_LENGTH]).replace(" ", "")
    # A full stop stands for the hydrate's dot only before water, and only if no proper dot is there.
    dot = r"[·•∙⋅*]" if re.search(r"[·•∙⋅*]", text) else r"\.(?=\d*(?:\.\d+)?H2O$)"
    for part in re.split(dot, text, maxsplit=0 if dot.startswith("[") else 1):
        lead = re.match(r"\d+(\.\d+)?", part)
        for element, count in _unit_atoms(part[lead.end() if lead else 0 :], formula).items():
            atoms[element] += count * float(lead[0] if lead else 1)
    return dict(atoms)


def _unit_atoms(text: str, formula: str) -> dict[str, float]:
    fault = CellError(f'found "{formula}", expected a formula such as Mn(NO3)2·4H2O.')
    token = re.compile(r"([(\[])|([A-Z][a-z]?|[)\]])(\d+(?:\.\d+)?)?")
    if not text or token.sub("", text):
        raise fault
    open_groups: list[dict[str, float]] = [defaultdict(float)]
    for opening, symbol, count in token.findall(text):
        if opening:
            open_groups.append(defaultdict(float))
            continue
        if not (is_element(symbol) or (symbol in ")]" and len(open_groups) > 1)):
            raise fault
        group = open_groups.pop() if symbol in ")]" else {symbol: 1.0}
        for element, inner in group.items():
            open_groups[-1][element] += inner * float(count or 1)
    if len(open_groups) > 1:
        raise fault
    return open_groups[0]
