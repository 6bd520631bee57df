"""Where a table keeps each thing that the spec names."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from loopdesign.domain.elements import is_element
from loopdesign.domain.errors import quoted, refusal
from loopdesign.domain.parameters import Category, Composition, Molecule, Number, Structure
from loopdesign.domain.spec import RESERVED_NAMES, Spec
from loopdesign.tables.grid import HAS_OBJECTIVE, HeaderScore
from loopdesign.tables.headings import Headings, Wanted, folded, stems
from loopdesign.tables.units import unit_of

log = logging.getLogger(__name__)


def component_headings(spec: Spec, components: Mapping[str, Sequence[str]]) -> dict[str, dict[str, str]]:
    """Each component's heading: its bare name, or `parameter.component` on a clash."""
    taken = {*RESERVED_NAMES, *(name for wanted in _wanted(spec).values() for name in wanted.names)}
    uses = Counter(component for names in components.values() for component in names)
    return {
        name: {c: f"{name}.{c}" if c in taken or uses[c] > 1 else c for c in names}
        for name, names in components.items()
    }


@dataclass
class Layout:
    """Column indices. `named` has parameters, results, id, status and notes."""

    named: dict[str, int] = field(default_factory=dict)
    errors: dict[str, int] = field(default_factory=dict)
    components: dict[str, dict[str, int]] = field(default_factory=dict)
    slots: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    others: dict[str, int] = field(default_factory=dict)

    def has(self, parameter: str) -> bool:
        return parameter in self.named or bool(self.components.get(parameter) or self.slots.get(parameter))

    def numeric(self, spec: Spec) -> dict[int, str | None]:
        """The columns that hold numbers, with the spec's unit for each."""
        entries = {**{name: p for name, p in spec.parameters.items() if isinstance(p, Number)}, **spec.results}
        units = {self.named[name]: unit_of(entry) for name, entry in entries.items() if name in self.named}
        units |= {column: spec.results[name].unit for name, column in self.errors.items()}
        for name, composition in spec.compositions.items():
            amounts = [*self.components[name].values(), *(amount for _, amount in self.slots[name])]
            units |= dict.fromkeys(amounts, unit_of(composition))
        return units


def _wanted(spec: Spec) -> dict[str, Wanted]:
    """Every column but those of components."""
    wanted = {}
    for name, entry in {**spec.parameters, **spec.results}.items():
        unit = "SMILES" if isinstance(entry, Molecule) else unit_of(entry)
        numbers = not isinstance(entry, Category | Molecule | Structure | Composition)
        wanted[name] = Wanted((entry.column, name, entry.formerly), unit, numbers)
    for name, names in {"id": ["id"], "status": ["status"], "notes": ["notes", "note"]}.items():
        wanted[name] = Wanted(names, numbers=False)
    for name, result in spec.results.items():
        wanted[f"error of {name}"] = Wanted((result.error_column, f"{name}_error"), result.unit)
    for composition in spec.compositions.values():
        for component, amount in composition.slots:
            wanted[f"slot {component}"] = Wanted([component], numbers=False)
            wanted[f"slot {amount}"] = Wanted([amount], unit_of(composition))
    return wanted


def header_score(spec: Spec) -> HeaderScore:
    """How much a row looks like the header. One with an objective and something else beats any without."""
    keys = {folded(c): c for composition in spec.compositions.values() for c in composition.components}
    keys |= {folded(name): key for key, wanted in _wanted(spec).items() for name in wanted.names if name}

    def score(headings: Sequence[str]) -> float:
        found = {keys[name] for heading in headings for name in (folded(heading), *stems(heading)) if name in keys}
        has_objective = len(found) > 1 and sum(map(bool, headings)) > 1 and not found.isdisjoint(spec.objectives)
        return min(len(found), sum(map(bool, headings))) + HAS_OBJECTIVE * has_objective

    return score


def find_layout(spec: Spec, names: Sequence[str], table: str) -> Layout:
    """Exact headings are claimed before any inexact one."""
    headings, layout, wanted = Headings(names, table), Layout(), _wanted(spec)
    found = {key: index for key, each in wanted.items() if (index := headings.exact(*each.names)) is not None}
    bare = component_headings(spec, {name: c.components for name, c in spec.compositions.items()})
    for name, by_component in bare.items():
        claims = {c: headings.exact(f"{name}.{c}", heading) for c, heading in by_component.items()}
        layout.components[name] = {c: index for c, index in claims.items() if index is not None}

    # Y, P and S beside other elements are elements, whatever else is called y, p or s.
    beside_elements = any(is_element(c) for claimed in layout.components.values() for c in claimed)
    symbols = [index for index, heading in headings.free.items() if beside_elements and is_element(heading)]
    found |= headings.claim(headings.near({k: w for k, w in wanted.items() if k not in found}, but=symbols), wanted)
    for name, composition in spec.compositions.items():
        claimed = layout.components[name]
        claimed |= _inexact_components(composition, bare[name], headings, claimed, names)
        claimed |= _prefixed_components(name, headings)
        layout.slots[name] = _slots(composition.slots, found, headings)
        if layout.slots[name] or (name in found and _are_strays(claimed, composition)):
            headings.free |= {index: names[index] for index in claimed.values()}
            claimed.clear()
    if headings.problems:
        raise refusal(headings.problems)

    layout.named = {k: found[k] for k in [*spec.parameters, *spec.results, "id", "status", "notes"] if k in found}
    layout.errors = {name: found[key] for name in spec.results if (key := f"error of {name}") in found}
    for index, heading in sorted(headings.free.items()):
        layout.others[f"{heading} (column {index + 1})" if heading in layout.others else heading] = index
    _warn_of_near_misses(spec, layout, wanted, table)
    return layout


def _warn_of_near_misses(spec: Spec, layout: Layout, wanted: Mapping[str, Wanted], table: str) -> None:
    """A column that may be left out would otherwise go unread in silence."""
    absent = [name for name in [*spec.parameters, *spec.results] if not layout.has(name)]
    names = {folded(heading): name for name in absent for heading in wanted[name].names if heading}
    for heading in layout.others:
        for stem in stems(heading).keys() & names.keys():
            told = '%s: "%s" was not read as %s. If it is that, name it with `column` in the spec.'
            log.warning(told, table, heading, names[stem])


def _inexact_components(
    spec: Composition, bare: dict[str, str], headings: Headings, claimed: dict[str, int], names: Sequence[str]
) -> dict[str, int]:
    missing = {c: Wanted([heading], unit_of(spec)) for c, heading in bare.items() if c not in claimed}
    # Ratios such as Mn/W are no amounts. Among properly written symbols, CO is a gas and y is not yttrium.
    proper = any(len(component) > 1 and not component.isupper() for component in claimed)
    unlike = [
        index
        for index, heading in headings.free.items()
        if ("/" in heading and is_element(heading.rpartition("/")[2].strip()))
        or (proper and (len(heading) == 1 or (len(heading) == 2 and heading.isupper())))
    ]
    near = headings.near(missing, but=unlike)
    # A lone near match is something else, unless its neighbours or its length say otherwise.
    shouting = all(heading == heading.upper() for heading in names)
    if len(near) == 1 and not proper and not shouting:
        heading = names[next(iter(near.values()))[0]]
        if len(heading) <= 2 or not (claimed or len(bare) == 1 or "%" in heading):
            return {}
    return headings.claim(near, missing)


def _prefixed_components(name: str, headings: Headings) -> dict[str, int]:
    """`catalyst.ZnO` heads a component even if the spec does not offer it."""
    prefixed = {h: i for i, h in headings.free.items() if h.startswith(f"{name}.") and not h[len(name) + 1 :].isdigit()}
    return {heading.removeprefix(f"{name}."): headings.take([index]) for heading, index in prefixed.items()}


def _are_strays(claimed: dict[str, int], spec: Composition) -> bool:
    """Beside a composition as text, a lone P or V is a pressure or a volume."""
    return all(len(component) == 1 for component in claimed) and 2 * len(claimed) < len(spec.components)


def _slots(slots: Sequence[tuple[str, str]], found: dict[str, int], headings: Headings) -> list[tuple[int, int]]:
    pairs = []
    for slot in slots:
        component, amount = (found.get(f"slot {heading}") for heading in slot)
        if component is not None and amount is not None:
            pairs.append((component, amount))
        elif component is not None or amount is not None:
            there, absent = slot if amount is None else slot[::-1]
            headings.problems.append(
                f'{headings.table} has the column "{there}" but not "{absent}", its other half in `slots`.'
            )
    patterns = {re.sub(r"\d+", "#", folded(heading)) for slot in slots for heading in slot}
    if pairs and (more := [h for h in headings.free.values() if re.sub(r"\d+", "#", folded(h)) in patterns]):
        log.warning("%s: %s are not in `slots`, so what they hold is not read.", headings.table, quoted(more))
    return pairs
