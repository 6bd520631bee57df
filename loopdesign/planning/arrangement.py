"""From picks to the rows of a run sheet: run order, positions, tests, and the final check."""

import itertools
import string
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopdesign.domain.axes import Array
from loopdesign.domain.records import Role
from loopdesign.domain.spec import Design
from loopdesign.planning.offer import Offer
from loopdesign.planning.selection import Pick, block_sizes

_PLATE_WIDTHS = {6: 3, 12: 4, 24: 6, 48: 8, 96: 12, 384: 24, 1536: 48}


@dataclass
class Proposal:
    """One experiment. Those with the same `rank` are tests of one sample; rank 1 was picked first."""

    row: Array
    role: Role
    rank: int
    position: str | None
    cost: float | None
    table_row: int
    repeats: str | None = None
    copy_of_rank: int | None = None
    forecast: dict[str, Any] | None = None


def arrange(offer: Offer, picks: list[Pick], count: int, rng: np.random.Generator) -> list[Proposal]:
    space, design = offer.space, offer.spec.design
    # A refill of one block is placed like a block of a whole batch.
    whole = max(count, offer.spec.batch_size // offer.spec.tests_per_sample)
    sizes = [size for size in block_sizes(offer, whole).values() if size < whole]
    order: list[int] = []
    # The order is shuffled only among samples that share the same values.
    for _, block in itertools.groupby(range(len(picks)), key=lambda slot: [slot // size for size in sizes]):
        slots = list(block)
        order += rng.permutation(slots).tolist() if design.randomise else slots
    each = [space.tests(pick.sample[None]) if pick.tests is None else pick.tests for pick in picks]
    rows, ends = np.vstack(each), np.cumsum([len(tests) for tests in each])
    allowed, costs, table_rows = (np.split(of(rows), ends) for of in (space.allows, offer.costs, offer.table_rows))
    proposals = []
    for position, slot in zip(_positions(design, sizes, len(picks)), order, strict=True):
        pick = picks[slot]
        if pick.role != Role.CONTROL and not allowed[slot].all():
            raise AssertionError(f"a proposal breaks the spec: {space.unpack(pick.sample)}")
        repeats = itertools.cycle(pick.repeats or [""])
        for row, cost, table_row in zip(each[slot], costs[slot], table_rows[slot], strict=True):
            proposals.append(
                Proposal(
                    row=row,
                    role=pick.role or Role.DESIGN,
                    rank=slot + 1,
                    position=position,
                    cost=float(cost) if offer.spec.cost else None,
                    table_row=int(table_row),
                    repeats=next(repeats) or None,
                    copy_of_rank=None if pick.copy_of is None else pick.copy_of + 1,
                )
            )
    return proposals


def _positions(design: Design, sizes: list[int], count: int) -> list[str | None]:
    """The spec's names, a plate's wells row by row, or else a letter per block and a number within it."""
    names: list[str | None]
    if isinstance(design.positions, list):
        names = list(design.positions)
    elif design.positions or sizes:
        width = _PLATE_WIDTHS[design.positions] if design.positions else min(sizes)
        letters = (
            "".join(word) for length in (1, 2, 3) for word in itertools.product(string.ascii_uppercase, repeat=length)
        )
        wells = (f"{letter}{number}" for letter in letters for number in range(1, width + 1))
        names = list(itertools.islice(wells, design.positions or count))
    else:
        return [None] * count
    # A batch larger than the plate goes on to a second one.
    return [
        f"{names[slot % len(names)]}" + (f" (run {slot // len(names) + 1})" if count > len(names) else "")
        for slot in range(count)
    ]
