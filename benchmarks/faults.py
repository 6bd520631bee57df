"""The fault test at length, and eight processes on one campaign. Any broken promise is an AssertionError."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.tables import print_table
from tests.faults.crowd import PROCESSES, jostle
from tests.faults.driver import BOUNDARIES, LABS, RANDOM, torment

FAULTS = ("kill", "drop", "duplicate", "delay", "truncate", "forget")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labs", nargs="*", choices=LABS, default=LABS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--random-kills", type=int, default=12, help="for each lab, beside one at each boundary")
    parser.add_argument("--rounds", type=int, default=10, help="of the eight processes")
    arguments = parser.parse_args()
    counts = {}
    for lab in arguments.labs:
        with tempfile.TemporaryDirectory() as folder:
            kills = [*BOUNDARIES, *[RANDOM] * arguments.random_kills]
            faults, statuses = torment(lab, Path(folder), kills, arguments.seed, rate=0.35)
        counts[lab] = faults + statuses + Counter(faults=faults.total())
    counts["all"] = sum(counts.values(), Counter())
    columns = [*FAULTS, "faults", "done", "in doubt"]
    print_table(["lab", *columns], ([lab, *(count[name] for name in columns)] for lab, count in counts.items()))
    with tempfile.TemporaryDirectory() as folder:
        experiments = jostle(Path(folder), arguments.rounds)
    print(
        f"{PROCESSES} processes made {arguments.rounds} batches in as many rounds, and kept all {experiments} results."
    )


if __name__ == "__main__":
    main()
