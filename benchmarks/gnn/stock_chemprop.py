"""Chemprop's default ensemble, through its own command. It pins another RDKit, so it has its own environment."""

import json
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.measuring import measure


def run_chemprop(program: str, table: Path, target: str, members: int, kept: Path) -> None:
    """Write to `kept` each member's test predictions, and the time taken less the program's start-up."""

    def train(*options: object) -> None:
        subprocess.run([program, "train", *map(str, options)], check=True, stdout=subprocess.DEVNULL)

    train("--help")  # The first start compiles its modules.
    _, start_up = measure(lambda: train("--help"))
    with tempfile.TemporaryDirectory() as folder:
        data = ("--data-path", table, "--target-columns", target, "--splits-column", "split", "--output-dir", folder)
        _, usage = measure(lambda: train(*data, "--ensemble-size", members, "--pytorch-seed", 0))
        found = sorted(Path(folder).rglob("test_predictions.csv"))
        predictions = [pd.read_csv(path)[target].tolist() for path in found]
    result = {"predictions": predictions, "cpu": usage.cpu - start_up.cpu, "wall": usage.wall - start_up.wall}
    kept.write_text(json.dumps(result))
