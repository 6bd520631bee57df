"""Throwaway campaigns, driven through the public API only."""

import json
import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from loopdesign import Campaign

# Each campaign would repeat the loop's notices.
logging.getLogger("loopdesign").setLevel(logging.ERROR)
Spec = Mapping[str, Any]
ROW = "row"  # travels with each candidate, and names it when it is proposed


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)


@contextmanager
def started(
    spec: Spec, candidates: pd.DataFrame | None = None, prior: pd.DataFrame | None = None
) -> Iterator[Campaign]:
    """A campaign in a temporary folder. `spec` holds what campaign.toml would."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {"name": "benchmark", **spec}
        if candidates is not None:
            candidates.assign(**{ROW: range(len(candidates))}).to_csv(Path(folder, "pool.csv"), index=False)
            settings["candidates"] = {"file": "pool.csv"}
        if prior is not None:
            prior.to_csv(Path(folder, "prior.csv"), index=False)
            settings["history"] = [{"file": "prior.csv", "role": "prior"}]
        lines = [f"{key} = {_toml(value)}\n" for key, value in settings.items()]
        Path(folder, "campaign.toml").write_text("".join(lines), encoding="utf-8")
        yield Campaign.start(folder)


def answered(campaign: Campaign, table: pd.DataFrame, first: Sequence[int], batch: int, count: int) -> list[int]:
    """Tell the `first` rows of the finished candidate table, then answer proposals from it. Returns `count` rows."""
    picks = list(first)
    if picks:
        campaign.tell(table.iloc[picks])
    while len(picks) < count:
        proposed = campaign.propose(batch)
        chosen = proposed[ROW].astype(int).tolist()
        campaign.tell(proposed.assign(**{name: table[name].to_numpy()[chosen] for name in campaign.spec.objectives}))
        picks += chosen
    return picks
