"""Throwaway campaigns, driven through the public API only."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from loopdesign import Campaign

Spec = Mapping[str, Any]
ROW = "row"  # travels with each candidate, and names it when it is proposed


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)


@contextmanager
def started(spec: Spec, candidates: pd.DataFrame | None = None) -> Iterator[Campaign]:
    """A campaign in a temporary folder. `spec` holds what campaign.toml would."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {"name": "benchmark", **spec}
        if candidates is not None:
            candidates.assign(**{ROW: range(len(candidates))}).to_csv(Path(folder, "pool.csv"), index=False)
            settings["candidates"] = {"file": "pool.csv"}
        lines = [f"{key} = {_toml(value)}\n" for key, value in settings.items()]
        Path(folder, "campaign.toml").write_text("".join(lines), encoding="utf-8")
        yield Campaign.start(folder)
