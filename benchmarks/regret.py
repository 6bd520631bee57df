"""Final regret of whole loops on Hartmann-6, Ackley-10 and noisy Branin, beside the peers."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.contenders import OURS, PEERS, prepared
from benchmarks.kept import kept
from benchmarks.tables import estimate, mean_and_error, print_table, verdict
from benchmarks.truths import Array, ackley, branin, hartmann
from benchmarks.workloads import Problem

FIRST, BATCHES, BATCH = 10, 8, 5


class Function(NamedTuple):
    truth: Callable[[Array], Array]
    width: int
    maximum: float
    noise: float = 0


FUNCTIONS = {
    "hartmann-6": Function(hartmann, 6, 3.32237),
    "ackley-10": Function(ackley, 10, 0),
    "noisy-branin": Function(branin, 2, -0.397887, noise=5),
}


def tried(contender: str, function: Function, seed: int) -> list[list[float]]:
    """Every point of one loop. A seed gives all contenders the same first points and the same noise."""
    rng = np.random.default_rng(seed)
    inputs, noise = rng.random((FIRST, function.width)), rng.normal(0, function.noise, (FIRST + BATCHES * BATCH, 1))
    for batch in range(BATCHES):
        results = function.truth(inputs) + noise[: len(inputs)]
        with prepared(contender, Problem(BATCHES * seed + batch, inputs, results, None, BATCH)) as propose:
            inputs = np.vstack([inputs, propose()])
    if len(inputs) != len(noise):
        sys.exit(f"{contender} tried {len(inputs)} points, not {len(noise)}.")
    return inputs.tolist()


def regret(contender: str, name: str, seed: int) -> float:
    """How far the best point tried is, in truth, from the maximum."""
    print(f"{name}, seed {seed}: {contender}", file=sys.stderr)
    loop = partial(tried, contender, function := FUNCTIONS[name], seed)
    points = loop() if contender == OURS else kept(f"{contender}-{name}-{seed:02d}", loop)
    return function.maximum - float(function.truth(np.array(points)).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", nargs="+", choices=FUNCTIONS, default=list(FUNCTIONS))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--seeds", type=int, default=20)
    args, rows = parser.parse_args(), []
    for name in args.functions:
        found = {who: np.array([regret(who, name, seed) for seed in range(args.seeds)]) for who in [OURS, *args.peers]}
        best = min(args.peers, key=lambda peer: found[peer].mean())
        excess, error = mean_and_error(difference := found[OURS] - found[best])
        rows.append([name, *map(estimate, found.values()), best, estimate(difference), verdict(excess <= 2 * error)])
    print_table(["function", OURS, *args.peers, "best peer", "loopdesign − that", "no worse, within 2 s.e."], rows)


if __name__ == "__main__":
    main()
