"""Ten finished tables, BayBE's recorded picks from them, and how a run on one is scored."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.campaigns import started
from benchmarks.data import public
from loopdesign import Campaign

BATCH, EXPERIMENTS = 5, 50


@cache
def _json(name: str) -> Any:
    return json.loads(public(f"replay/{name}.json").read_text())


def names() -> list[str]:
    return list(_json("suite"))


@dataclass(frozen=True)
class Finished:
    name: str

    @property
    def kinds(self) -> dict[str, Any]:
        """Its columns under "molecule", "categorical", "numeric" and "elements", its "target" and its "goal"."""
        return dict(_json("suite")[self.name])

    @property
    def target(self) -> str:
        return str(self.kinds["target"])

    @cached_property
    def rows(self) -> pd.DataFrame:
        return pd.read_csv(public(f"replay/{self.name}.csv"), keep_default_na=False)

    @cached_property
    def utilities(self) -> NDArray[np.float64]:
        return self.rows[self.target].to_numpy(float) * (1 if self.kinds["goal"] == "max" else -1)

    def baybe_picks(self, seed: int) -> list[int]:
        return list(_json("baybe_picks")[self.name][seed])

    def regret(self, picks: Sequence[int]) -> float:
        """(best possible − best found) ÷ (best possible − median), averaged over the batches after the first."""
        best = np.maximum.accumulate(self.utilities[list(picks)])[2 * BATCH - 1 :: BATCH]
        return float((self.utilities.max() - best).mean() / (self.utilities.max() - np.median(self.utilities)))

    def campaign(self, seed: int, prior: pd.DataFrame | None = None) -> AbstractContextManager[Campaign]:
        kinds, types = self.kinds, {"molecule": "molecule", "categorical": "category", "numeric": "number"}
        parameters: dict[str, Any] = {column: {"type": types[key]} for key in types for column in kinds[key]}
        if kinds["elements"]:
            parameters["catalyst"] = {"type": "composition", "components": kinds["elements"]}
        spec = {"seed": seed, "parameters": parameters, "objectives": {self.target: {"goal": kinds["goal"]}}}
        return started(spec, self.rows.drop(columns=self.target), prior)
