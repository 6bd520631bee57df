"""Time outside the model, and memory, over a long `run` in which each experiment is a hand-over of its own."""

import argparse
import logging
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import psutil

from benchmarks.campaigns import started
from benchmarks.tables import print_table, verdict
from loopdesign import api
from loopdesign.loop import proposing
from loopdesign.loop.turns import Turn

TARGET_MS = 20
spent: dict[str, Counter[str]] = {"wall": Counter(), "CPU": Counter()}


def bowl(parameters: dict[str, float]) -> float:
    return -sum((value - 0.3) ** 2 for value in parameters.values())


def flat(_: dict[str, float]) -> float:
    return 1.0


def _timed(part: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def timed(*arguments: Any, **options: Any) -> Any:
        wall, cpu = time.perf_counter(), time.process_time()
        try:
            return function(*arguments, **options)
        finally:
            spent["wall"][part] += time.perf_counter() - wall
            spent["CPU"][part] += time.process_time() - cpu

    return timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=2000)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--flat", action="store_true", help="equal results, so that no model is fitted")
    parser.add_argument("--command", action="store_true", help="the same, from the `command` lab as slots come free")
    arguments = parser.parse_args()
    logging.getLogger("loopdesign").addHandler(logging.NullHandler())
    proposing._plan = _timed("planning", proposing._plan)
    for name in ("write_batch_report", "write_summary"):
        setattr(api, name, _timed("reports", getattr(api, name)))
    spec = {
        "batch_size": arguments.batch,
        "budget": arguments.experiments,
        "parameters": {f"x{number}": {"type": "number", "range": [0, 1]} for number in range(4)},
        "objectives": {"y": {}},
        "lab": {"plugin": "python", "function": f"benchmarks.long_run:{'flat' if arguments.flat else 'bowl'}"},
    }
    if arguments.command:
        spec["lab"] = {"plugin": "command", "command": ["echo", '{"y": 1}'], "workers": 2}
    megabytes: list[float] = []

    def watch(_: Turn) -> None:
        megabytes.append(psutil.Process().memory_info().rss / 1e6)

    with started(spec) as campaign:
        _timed("all", campaign.run)(watch=watch)
        assert campaign.status()["results"] == arguments.experiments
    rows = []
    for clock, parts in spent.items():
        ms = {part: 1000 * seconds / arguments.experiments for part, seconds in parts.items()}
        outside = ms["all"] - ms["planning"]
        figures = (ms["planning"], outside - ms["reports"], ms["reports"], outside)
        rows.append([clock, *(f"{figure:.1f}" for figure in figures), verdict(outside < TARGET_MS)])
    print_table(["ms per experiment", "planning", "loop", "reports", "loop and reports", f"under {TARGET_MS}"], rows)
    stages = (10, 25, 50, 75, 100)
    resident = [f"{megabytes[(len(megabytes) - 1) * percent // 100]:.0f}" for percent in stages]
    print_table(["share of the run", *(f"{percent}%" for percent in stages)], [["resident, MB", *resident]])


if __name__ == "__main__":
    main()
