"""Chemprop's default ensemble, through its own command. It pins another RDKit, so it has its own environment."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.contenders import THREADS
from benchmarks.measuring import Usage, measure


def run_chemprop(program: str, table: Path, target: str, members: int, kept: Path) -> None:
    """Write to `kept` each member's test predictions, and the time taken less the program's start-up."""
    data = ("--data-path", table, "--target-columns", target, "--splits-column", "split", "--pytorch-seed", 0)

    def train(threads: int, *options: object) -> tuple[Usage, list[list[float]]]:
        with tempfile.TemporaryDirectory() as folder:
            line = [program, "train", *map(str, (*data, "--output-dir", folder, *options))]
            environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
            _, usage = measure(lambda: subprocess.run(line, check=True, capture_output=True, env=environment))
            found = sorted(Path(folder).rglob("test_predictions.csv"))
            return usage, [pd.read_csv(path)[target].tolist() for path in found]

    train(1, "--help")  # The first start compiles its modules.
    start_up, _ = train(1, "--help")
    threads = min(THREADS, key=lambda threads: train(threads, "--epochs", 5)[0].wall)
    usage, predictions = train(threads, "--ensemble-size", members)
    times = {"cpu": usage.cpu - start_up.cpu, "wall": usage.wall - start_up.wall}
    kept.write_text(json.dumps({"predictions": predictions, "gigabytes": usage.gigabytes, "threads": threads, **times}))
