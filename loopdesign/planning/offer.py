"""What may be proposed: a space, with its list of samples if it has a table or is small."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from loopdesign.domain.axes import Array, Indices
from loopdesign.domain.errors import InputError, quoted
from loopdesign.domain.space import Space
from loopdesign.domain.spec_file import SPEC_FILE
from loopdesign.planning.moves import Mover
from loopdesign.planning.sampling import list_rows, random_rows

_MOST_LISTED = 20_000
_TYPICAL = 1024


class Offer:
    """Refuses a space in which nothing can be made.

    `listed` holds the distinct feasible samples, or is None for a space that must be searched.
    `typical` is a fixed sample of them. `cache` is the folder for what is derived and slow to compute.
    """

    def __init__(
        self,
        space: Space,
        table: Array | None = None,
        table_costs: Array | None = None,
        descriptors: Mapping[str, pd.DataFrame] | None = None,
        cache: Path | None = None,
    ) -> None:
        self.descriptors, self.cache = descriptors or {}, cache
        self.space, self.spec, self._table_costs = space, space.spec, table_costs
        rng = np.random.default_rng(0)
        rows = list_rows(space, _MOST_LISTED) if table is None else table
        self.listed: Array | None = None
        if rows is None:
            self.typical = Mover(space, rng).sample(_TYPICAL)
            if len(self.typical) < _TYPICAL // 16:
                self.typical = Mover(space, rng).sample(8 * _TYPICAL, patience=60)[:_TYPICAL]
        else:
            feasible = np.flatnonzero(space.feasible(rows))
            self._keys, first = np.unique(space.keys(rows[feasible]), return_index=True)
            self._table_rows = feasible[first]
            self.listed = rows[np.sort(self._table_rows)]
            self.typical = self.listed[rng.permutation(len(self.listed))[:_TYPICAL]]
        if not len(self.typical):
            raise self._nothing_feasible(random_rows(space, 4 * _TYPICAL, rng) if rows is None else rows)
        self._check_costs()
        self._check_reference()

    @property
    def candidate_rows(self) -> Array | None:
        return self.listed if self.spec.candidates else None

    def table_rows(self, samples: Array) -> Indices:
        """Where each sample stands in the candidate table, or -1."""
        if self.spec.candidates is None:
            return np.full(len(samples), -1)
        keys = self.space.keys(self.space.samples(samples))
        places = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return np.where(self._keys[places] == keys, self._table_rows[places], -1)

    def costs(self, tests: Array) -> Array:
        """The cost of each experiment, zero if the spec gives none."""
        if self.space.cost_rule:
            return self.space.cost_rule(tests)
        if self._table_costs is None:
            return np.zeros(len(tests))
        rows = self.table_rows(tests)
        return np.where(rows >= 0, self._table_costs[rows], 0.0)

    def sample_costs(self, samples: Array) -> Array:
        return np.asarray(self.space.by_sample(self.costs(self.space.tests(samples))).sum(1), float)

    @cached_property
    def reference(self) -> Array | None:
        """The control sample. Parameters that a block shares are filled in when it is placed."""
        given = self.spec.reference
        return self.space.pack([self.space.unpack(self.typical[0]) | given])[0] if given else None

    def _check_reference(self) -> None:
        if self.reference is None or any(parameter.shared for parameter in self.spec.parameters.values()):
            return
        for label, bad in self.space.rule_violations(self.space.tests(self.reference[None])):
            if bad.any():
                raise InputError(f"{SPEC_FILE}, design.reference: it breaks {label}. Change one of them.")

    def _check_costs(self) -> None:
        tests = self.space.tests(self.typical if self.listed is None else self.listed) if self.spec.cost else None
        if tests is not None and (bad := ~(np.isfinite(costs := self.costs(tests)) & (costs >= 0))).any():
            raise InputError(
                f"{SPEC_FILE}, cost: found {costs[bad][0]:g} for {self.space.unpack(tests[bad][0])}, "
                "expected zero or more for every experiment."
            )

    def _nothing_feasible(self, rows: Array) -> InputError:
        broken = {label: bad for label, bad in self.space.violations(self.space.tests(rows)) if bad.any()}
        always = [label for label, bad in broken.items() if bad.all()]
        subject = "no row of the candidate table meets" if self.spec.candidates else "found no experiment that meets"
        if always or not broken:
            culprits = (
                always[0] if always else f"the limits of {quoted(self.spec.compositions or self.spec.parameters)}"
            )
            return InputError(f"{SPEC_FILE}: {subject} {culprits}. Loosen it, or widen the ranges.")
        worst = Counter({label: int(bad.sum()) for label, bad in broken.items()}).most_common(4)
        return InputError(f"{SPEC_FILE}: {subject} {' and '.join(dict(worst))} together. Loosen one of them.")
