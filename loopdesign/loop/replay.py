"""Back-testing a spec on a finished table: the loop that `run` uses, over many seeds, beside other pickers."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from loopdesign.domain import cluster
from loopdesign.domain.axes import Indices
from loopdesign.domain.errors import InputError, counted
from loopdesign.domain.quiet import quiet
from loopdesign.loop.replay_pool import Pool
from loopdesign.loop.replay_scores import Scorer
from loopdesign.loop.replay_spec import ReplaySpec
from loopdesign.loop.turns import run_turns
from loopdesign.planning.ax_limits import beyond_ax, refuse

log = logging.getLogger(__name__)
OURS, RANDOM, AX = "loopdesign", "random", "ax"
_SCORES = ["best", "regret", "top_finds"]
_BATCHES_WITHOUT_A_BUDGET = 10


@dataclass(frozen=True)
class Replay:
    """`runs` has a row per method, seed and batch. `best` is in terms of `measure`, and `possible` is the table's."""

    name: str
    table: str
    rows: int
    top_rows: int
    seeds: int
    budget: int
    measure: str
    possible: float
    notes: list[str]
    runs: pd.DataFrame

    @property
    def curves(self) -> pd.DataFrame:
        """A row per method and batch: means over the seeds, and their standard errors under `_se`."""
        return _averaged(self.runs, ["method", "batch"])

    @property
    def summary(self) -> pd.DataFrame:
        """A row per method: where it ended, and its `mean_regret` over the batches after the shared first one."""
        keys, last = ["method", "seed"], self.runs["batch"].max()
        regret = self.runs[self.runs["batch"] >= min(2, last)].groupby(keys)["regret"].mean().rename("mean_regret")
        return _averaged(self.runs[self.runs["batch"] == last].join(regret, on=keys), ["method"], "mean_regret")

    def as_dict(self) -> dict[str, Any]:
        """For JSON. One seed has no standard error, which is None."""
        tables = {"summary": self.summary, "curves": self.curves}
        records = {name: t.astype(object).where(t.notna(), None).to_dict("records") for name, t in tables.items()}
        return {name: value for name, value in vars(self).items() if name != "runs"} | records


def replay(folder: Path, table: Path | None, seeds: int, budget: int | None, workers: int | None, ax: bool) -> Replay:
    """Reads the folder's spec and tables, and writes nothing there."""
    for name, count in (("seeds", seeds), ("budget", budget), ("workers", workers)):
        if count is not None and count < 1:
            raise InputError(f"Found {count} for {name}, expected 1 or more.")
    rewritten = ReplaySpec(folder, table)
    # Every seed works under this folder, so that a killed worker leaves nothing behind.
    with TemporaryDirectory(prefix="loopdesign-replay-", ignore_cleanup_errors=True) as scratch:
        with quiet():
            pool = Pool(rewritten.start(Path(scratch)), rewritten.answers)
        spec, scorer = pool.spec, Scorer(pool.spec, pool.results, pool.name)
        budget = min(budget or spec.budget or _BATCHES_WITHOUT_A_BUDGET * spec.batch_size, len(pool))
        if ax:
            # What binds our planner and cannot bind Ax's would make the comparison mislead.
            refuse(beyond_ax(pool.space, pool.rows), "Take that out of a copy of the spec, or replay without Ax.")
        # A cluster's workers cannot see this machine's temporary folder.
        runner = _Runner(rewritten, pool, scorer, budget, ax, None if rewritten.scheduler else Path(scratch))
        runs = _padded(_run_seeds(runner, range(spec.seed, spec.seed + seeds), workers))
    return Replay(
        name=spec.name,
        table=pool.name,
        rows=len(pool),
        top_rows=int(scorer.top.sum()),
        seeds=seeds,
        budget=budget,
        measure=scorer.measure,
        possible=scorer.possible,
        notes=[*rewritten.notes, *_notes(runner, runs)],
        runs=runs,
    )


@dataclass(frozen=True)
class _Runner:
    """All that a worker needs to replay one seed."""

    rewritten: ReplaySpec
    pool: Pool
    scorer: Scorer
    budget: int
    ax: bool
    scratch: Path | None

    def __call__(self, seed: int) -> pd.DataFrame:
        with quiet():  # Each seed would repeat the loop's notices.
            picks = self._picks(seed)
        records = []
        for method, batches in picks.items():
            for number in range(1, len(batches) + 1):
                so_far = np.concatenate(batches[:number])
                place = {"method": method, "seed": seed, "batch": number, "experiments": len(so_far)}
                records.append(place | self.scorer.score(so_far))
        return pd.DataFrame(records)

    def _picks(self, seed: int) -> dict[str, list[Indices]]:
        pool = self.pool
        with TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as folder:
            turns = list(run_turns(self.rewritten.start(Path(folder), seed, self.budget), rounds=None, wait=False))
        ours = [pool.find([experiment.planned for experiment in turn.proposed]) for turn in turns if turn.batch]
        if not ours:
            raise InputError(f"Nothing could be proposed: {turns[-1].ended or turns[-1].blocked}.")
        first, sizes = ours[0], [len(batch) for batch in ours[1:]]
        picks = {
            OURS: ours,
            RANDOM: [first, *np.split(pool.random_after(first, seed), np.cumsum(sizes, dtype=int))[:-1]],
        }
        if self.ax:
            from loopdesign.planning.ax_planner import ax_picks

            picks[AX] = [first, *ax_picks(pool.space, pool.rows, pool.results, first, sizes, seed)]
        return picks


def _run_seeds(runner: _Runner, seeds: range, workers: int | None) -> list[pd.DataFrame]:
    from joblib import cpu_count

    runs: list[pd.DataFrame] = []
    log.info("Replaying %s", counted(len(seeds), "seed"))
    processes = min(workers or cpu_count(only_physical_cores=True), len(seeds))
    with cluster.using(runner.rewritten.scheduler), closing(cluster.spread(runner, seeds, processes)) as finished:
        for run in finished:
            runs.append(run)
            log.info("Replayed %d of %s", len(runs), counted(len(seeds), "seed"))
    return runs


def _padded(runs: list[pd.DataFrame]) -> pd.DataFrame:
    """A seed that took fewer batches stays where it ended, so that every mean is over all seeds."""
    table, keys = pd.concat(runs), ["method", "seed", "batch"]
    every = pd.MultiIndex.from_product([table[key].unique() for key in keys], names=keys)
    return table.set_index(keys).reindex(every).ffill().astype({"experiments": int, "top_finds": int}).reset_index()


def _averaged(runs: pd.DataFrame, by: list[str], *more: str) -> pd.DataFrame:
    groups = runs.groupby(by, sort=False)
    columns = {"experiments": groups["experiments"].mean()}
    for name in [*_SCORES, *more]:
        columns |= {name: groups[name].mean(), f"{name}_se": groups[name].sem()}
    return pd.DataFrame(columns).reset_index()


def _notes(runner: _Runner, runs: pd.DataFrame) -> Iterator[str]:
    pool, spec = runner.pool, runner.pool.spec
    if pool.ruled_out:
        yield f"The spec rules out {counted(pool.ruled_out, 'row')} of the table, which no method could pick."
    if blank := int((~runner.scorer.measured).sum()):
        yield f"The table lacks a result for {counted(blank, 'experiment')}. Picking one spends it and finds nothing."
    if short := int((runs.groupby("seed")["experiments"].max() < runner.budget).sum()):
        yield f"In {counted(short, 'seed')} the spec's rules left nothing to propose before the budget was used."
    diversity = spec.diversity
    if diversity.min_distance or diversity.limits or any(p.shared for p in spec.parameters.values()):
        yield "Random picks ignore [diversity] and `shared`, which bind loopdesign."
    if runner.ax:
        yield "Ax ran with its defaults. It cannot choose among rows, so each suggestion took the nearest untried one."
