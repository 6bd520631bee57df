"""Where a table keeps each thing that the spec names."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from loopdesign.domain.elements import is_element
from loopdesign.domain.errors import InputError
from loopdesign.domain.spec import Spec
from loopdesign.tables.headings import Headings, folded


def component_headings(spec: Spec, components: dict[str, Sequence[str]]) -> dict[str, dict[str, str]]:
    """Each component's heading: its bare name, or `parameter.component` on a clash."""
    columns = {**spec.parameters, **spec.results}
    taken = {"id", "batch", "status", "notes", *columns, *(entry.column for entry in columns.values())}
    everything = [component for names in components.values() for component in names]
    return {
        name: {c: f"{name}.{c}" if c in taken or everything.count(c) > 1 else c for c in names}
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


def header_score(spec: Spec, headings: Sequence[str]) -> float:
    """How much a row looks like the header. One with an objective beats any without."""
    present = {folded(heading) for heading in headings}
    present |= {heading.split(mark)[0].strip() for heading in present for mark in "([,/"}

    def count(names: Sequence[str | None]) -> int:
        return len({folded(name) for name in names if name} & present)

    objectives = [text for name, o in spec.objectives.items() for text in (name, o.column)]
    others = [text for name, p in {**spec.parameters, **spec.outcomes}.items() for text in (name, p.column)]
    for composition in spec.compositions.values():
        others += [*composition.components, *(heading for slot in composition.slots for heading in slot)]
    found = count([*objectives, *others, "id"])
    return found + 1000 * (found > 1 and count(objectives) > 0)


def find_layout(spec: Spec, names: Sequence[str], table: str) -> Layout:
    headings, layout = Headings(names, table), Layout()
    entries = {**spec.parameters, **spec.results}
    wanted: dict[str, Sequence[str | None]] = {n: (e.column, n, e.formerly) for n, e in entries.items()}
    wanted |= {"id": ["id"], "status": ["status"], "notes": ["notes", "note"]}
    wanted |= {f"error of {n}": (r.error_column, f"{n}_error") for n, r in spec.results.items()}
    wanted |= {f"slot {h}": [h] for c in spec.compositions.values() for slot in c.slots for h in slot}
    found = {key: index for key, options in wanted.items() if (index := headings.exact(*options)) is not None}

    bare = component_headings(spec, {name: c.components for name, c in spec.compositions.items()})
    for name, by_component in bare.items():
        claims = {c: headings.exact(f"{name}.{c}", heading) for c, heading in by_component.items()}
        layout.components[name] = {c: index for c, index in claims.items() if index is not None}

    units = {name: entry.unit for name, entry in entries.items()}
    # Y, P and S beside other elements are elements, whatever else is called y, p or s.
    symbols = {i: h for i, h in headings.free.items() if any(layout.components.values()) and is_element(h)}
    headings.free = {index: heading for index, heading in headings.free.items() if index not in symbols}
    found |= headings.inexact({key: options for key, options in wanted.items() if key not in found}, units)
    headings.free |= symbols
    for name in spec.compositions:
        _claim_inexact_components(spec, name, bare[name], headings, layout.components[name])
        layout.slots[name] = _slots(spec.compositions[name].slots, found, table)

    layout.named = {key: found[key] for key in [*entries, "id", "status", "notes"] if key in found}
    layout.errors = {name: found[key] for name in spec.results if (key := f"error of {name}") in found}
    layout.others = {heading: index for index, heading in sorted(headings.free.items())}
    return layout


def _claim_inexact_components(
    spec: Spec, name: str, bare: dict[str, str], headings: Headings, claimed: dict[str, int]
) -> None:
    missing = {component: [heading] for component, heading in bare.items() if component not in claimed}
    # Among properly written symbols, CO is a gas and y is not yttrium.
    unlike = {i: h for i, h in headings.free.items() if claimed and len(h) <= 2 and (h.isupper() or len(h) == 1)}
    trial = Headings([], headings.table)
    trial.free = {index: heading for index, heading in headings.free.items() if index not in unlike}
    matches = trial.inexact(missing, dict.fromkeys(missing, spec.compositions[name].unit))
    # A lone near match in a table that has no other component's column is something else.
    if claimed or len(matches) >= min(2, len(bare)):
        claimed |= matches
    for index, heading in list(headings.free.items()):
        if heading.startswith(f"{name}."):
            claimed[heading.removeprefix(f"{name}.")] = index
        if index in claimed.values():
            del headings.free[index]


def _slots(slots: Sequence[tuple[str, str]], found: dict[str, int], table: str) -> list[tuple[int, int]]:
    pairs = []
    for slot in slots:
        component, amount = (found.get(f"slot {heading}") for heading in slot)
        if component is not None and amount is not None:
            pairs.append((component, amount))
        elif component is not None or amount is not None:
            there, absent = slot if amount is None else slot[::-1]
            raise InputError(f'{table} has the column "{there}" but not "{absent}", its other half in `slots`.')
    return pairs
