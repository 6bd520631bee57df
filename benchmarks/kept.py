"""Peers' picks that take long to make. Delete the folder to make them afresh."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
FOLDER = Path(__file__).parents[1] / "build" / "benchmarks"


def kept(name: str, make: Callable[[], T]) -> T:
    if not (path := FOLDER / f"{name}.json").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(make()))
    return json.loads(path.read_text())
