"""Throwaway campaigns, driven through the public API only."""

import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from loopdesign import Campaign

# Each campaign would repeat the loop's notices.
logging.getLogger("loopdesign").setLevel(logging.ERROR)
Spec = Mapping[str, Any]
ROW = "row"  # travels with each candidate, and names it when it is proposed


def write_folder(
    folder: Path, spec: Spec, candidates: pd.DataFrame | None = None, prior: pd.DataFrame | None = None
) -> None:
    """`spec` holds what campaign.toml would."""
    settings = {"name": "benchmark", **spec}
    if candidates is not None:
        candidates.assign(**{ROW: range(len(candidates))}).to_csv(folder / "pool.csv", index=False)
        settings["candidates"] = {"file": "pool.csv"}
    if prior is not None:
        prior.to_csv(folder / "prior.csv", index=False)
        settings["history"] = [{"file": "prior.csv", "role": "prior"}]
    (folder / "campaign.toml").write_text(tomli_w.dumps(settings), encoding="utf-8")


@contextmanager
def started(
    spec: Spec, candidates: pd.DataFrame | None = None, prior: pd.DataFrame | None = None
) -> Iterator[Campaign]:
    """A campaign in a temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        write_folder(Path(folder), spec, candidates, prior)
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
