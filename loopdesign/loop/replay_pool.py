"""The rows of a finished table that a spec allows, with their results."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from loopdesign.domain.axes import Array, Indices
from loopdesign.domain.records import VOID, Values
from loopdesign.domain.spec import TableFile
from loopdesign.loop.workspace import Workspace
from loopdesign.tables.sources import open_source


class Pool:
    """`rows` are the distinct experiments, a sample's tests together. `results` are means, NaN where there is none."""

    def __init__(self, workspace: Workspace, answers: TableFile) -> None:
        self.spec = spec = workspace.spec
        table = open_source(spec, workspace.shelf, answers)
        lines = table.rows()
        recipes = [line.values for line in lines]
        offer = workspace.offer(also=recipes)
        assert offer.listed is not None, "a candidate table lists its samples"
        self.name, self.space, self.rows = table.name, offer.space, offer.space.tests(offer.listed)
        self._keys, keys = pd.Index(self.space.keys(self.rows)), self.space.keys(self.space.pack(recipes))
        readings = [
            {} if line.status in VOID else {name: reading.estimate for name, reading in line.readings.items()}
            for line in lines
        ]
        means = pd.DataFrame(readings, keys, list(spec.results), dtype=float).groupby(level=0).mean()
        self.results: dict[str, Array] = {name: means[name].reindex(self._keys).to_numpy() for name in spec.results}
        self.ruled_out = int((~np.isin(keys, self._keys)).sum())

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, recipes: Sequence[Values]) -> Indices:
        places = self._keys.get_indexer(pd.Index(self.space.keys(self.space.pack(recipes))))
        assert (places >= 0).all(), "every proposal is a candidate"
        return np.asarray(places, np.intp)

    def random_after(self, first: Indices, seed: int) -> Indices:
        """The samples that `first` leaves, shuffled."""
        tests = self.spec.tests_per_sample
        samples = np.random.default_rng(seed).permutation(np.setdiff1d(np.arange(len(self) // tests), first // tests))
        return np.asarray((samples[:, None] * tests + np.arange(tests)).ravel(), np.intp)
