"""Whether the feasibility model, the batch effect and cost awareness each beat the same loop without it."""

import argparse
import itertools
import logging
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.campaigns import Spec, started
from benchmarks.tables import estimate, mean_and_error, print_table
from loopdesign import Campaign

Array = NDArray[np.float64]
Scores = dict[str, float]

NAMES, LEVELS = ["a", "b", "c", "d"], 21
BATCH, ROUNDS, NOISE = 6, 8, 0.1
FAILING_SHARE, DRIFT_STEP, LOG_COST_SPREAD = 0.4, 0.5, 0.8


def _smooth_field(rng: np.random.Generator, length: float) -> Array:
    """A standardised draw from a Gaussian process on the whole grid. `length` is a share of each range."""
    axis = np.linspace(0, 1, LEVELS)
    root = np.linalg.cholesky(np.exp(-0.5 * ((axis[:, None] - axis) / length) ** 2) + 1e-9 * np.eye(LEVELS))
    field = rng.normal(size=(LEVELS,) * len(NAMES))
    for _ in NAMES:
        field = np.tensordot(field, root, (0, 1))
    return np.asarray((field - field.mean()) / field.std())


def _at(field: NDArray[np.generic], table: pd.DataFrame) -> NDArray[np.generic]:
    return field[tuple(table[NAMES].to_numpy(int).T)]


class World:
    """One seed's truth and lab. Every variant of a loop gets the same one, with the same stream of noise."""

    def __init__(self, seed: int) -> None:
        self.seed, self.rng = seed, np.random.default_rng(seed)
        self.truth = _smooth_field(self.rng, 0.3)
        self.makeable = np.ones_like(self.truth, bool)
        self.made: list[pd.DataFrame] = []

    def spec(self, **sections: Spec) -> Spec:
        return {
            "seed": self.seed,
            "batch_size": BATCH,
            "parameters": {name: {"type": "number", "range": [0, LEVELS - 1], "step": 1} for name in NAMES},
            "objectives": {"y": {"goal": "max"}},
            **sections,
        }

    def measure(self, batch: pd.DataFrame, offset: float = 0.0) -> pd.DataFrame:
        self.made.append(batch[NAMES])
        return batch.assign(y=_at(self.truth, batch) + offset + self.rng.normal(0, NOISE, len(batch)))

    def regrets(self, campaign: Campaign) -> Scores:
        """On the truth, from 0 at the best recipe that can be made to 1 at the median one."""
        made, possible = pd.concat(self.made, ignore_index=True), self.truth[self.makeable]
        regrets = (possible.max() - _at(self.truth, made)) / (possible.max() - np.median(possible))
        winner = campaign.predict(made)["y_mean"].to_numpy().argmax()
        return {"regret of the winner": regrets[winner], "regret of the best made": regrets.min()}


def feasibility(world: World, variant: str) -> Scores:
    """A cancelled recipe may be proposed again. One left pending is not, but says nothing of its neighbours."""
    ease, failures = _smooth_field(world.rng, 0.5), 0
    world.makeable = ease > np.quantile(ease, FAILING_SHARE)
    with started(world.spec()) as campaign:
        for _ in range(ROUNDS):
            batch = campaign.propose()
            works = _at(world.makeable, batch)
            made, failed = batch[works], batch[~works]
            failures += len(failed)
            if len(made):
                campaign.tell(world.measure(made))
            if len(failed) and variant == "failed":
                campaign.tell(failed.assign(status="failed"))
            if len(failed) and variant == "cancelled":
                campaign.cancel(*failed["id"], reason="could not be made")
        return world.regrets(campaign) | {"share failed": failures / (BATCH * ROUNDS)}


def drift(world: World, variant: str) -> Scores:
    offsets = np.cumsum(world.rng.normal(0, DRIFT_STEP, ROUNDS))
    probes = pd.DataFrame(world.rng.integers(LEVELS, size=(500, len(NAMES))), columns=NAMES)
    spec = world.spec(design={"reference": dict.fromkeys(NAMES, LEVELS // 2)}, model={"drift": variant})
    with started(spec) as campaign:
        for offset in offsets:
            campaign.tell(world.measure(campaign.propose(), offset))
        errors = campaign.predict(probes)["y_mean"].to_numpy() - _at(world.truth, probes)
        return world.regrets(campaign) | {"prediction error, less its mean": errors.std()}


def cost(world: World, variant: str) -> Scores:
    """The centre, of median cost, costs 1, and the budget buys as many of those as the other loops run."""
    direction = world.rng.normal(size=len(NAMES))
    slopes = LOG_COST_SPREAD * direction / np.linalg.norm(direction) / np.arange(LEVELS).std()
    exponent = " + ".join(f"{slope:.6f} * ({name} - {LEVELS // 2})" for slope, name in zip(slopes, NAMES, strict=True))
    spec = world.spec(cost={"rule": f"exp({exponent})", "budget": BATCH * ROUNDS, "aware": variant == "aware"})
    with started(spec) as campaign:
        while len(batch := campaign.propose()):
            campaign.tell(world.measure(batch))
        return world.regrets(campaign) | {"experiments": sum(map(len, world.made))}


class Ablation(NamedTuple):
    simulate: Callable[[World, str], Scores]
    feature: str
    baselines: tuple[str, ...]


ABLATIONS = {
    "feasibility": Ablation(feasibility, "failed", ("cancelled", "left pending")),
    "drift": Ablation(drift, "batch", ("none",)),
    "cost": Ablation(cost, "aware", ("unaware",)),
}


def _finding(differences: pd.Series) -> str:
    mean, error = mean_and_error(differences)
    return "lower" if mean < -2 * error else "higher" if mean > 2 * error else "within 2 s.e."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ablations", nargs="+", choices=ABLATIONS, default=list(ABLATIONS))
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0, help="to check a change on truths not seen before")
    args = parser.parse_args()
    logging.getLogger("loopdesign").setLevel(logging.ERROR)
    rows, seeds = [], range(args.first_seed, args.first_seed + args.seeds)
    for name in args.ablations:
        simulate, feature, baselines = ABLATIONS[name]
        scores = {}
        for variant in (feature, *baselines):
            print(f"{name}: {variant}", file=sys.stderr)
            scores[variant] = pd.DataFrame([simulate(World(seed), variant) for seed in seeds])
        for baseline, score in itertools.product(baselines, scores[feature].columns):
            ours, theirs = scores[feature][score], scores[baseline][score]
            figures = map(estimate, (ours, theirs, ours - theirs))
            rows.append([name, baseline, score, *figures, _finding(ours - theirs)])
    print_table(["feature", "baseline", "score", "with", "without", "paired difference", "finding"], rows)


if __name__ == "__main__":
    main()
