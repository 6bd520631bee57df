"""Every block on four tasks with positions, beside stock SchNet given the same CPU time, or a forest for crystals."""

import argparse
import math
from typing import get_args

import torch
from torch import Tensor

from benchmarks.gnn.saved import TEST, TRAIN, VALIDATION, Saved, Score
from benchmarks.gnn.stock_schnet import BATCH, stock_schnet
from benchmarks.measuring import measure
from benchmarks.tables import print_table
from loopdesign.surrogates.gnn.blocks import objection
from loopdesign.surrogates.gnn.library import Library
from loopdesign.surrogates.gnn.settings import Architecture, BlockName, Training

TASKS = {
    "gap": ("qm9_sample", "gap_ev"),
    "charges": ("qm9_sample", "mulliken"),
    "clusters": ("pt_clusters", "energy_ev"),
    "crystals": ("crystals", "band_gap_ev"),
}


def forest(data: Saved, seed: int) -> Tensor:
    from sklearn.ensemble import ExtraTreesRegressor

    features, taught = data.arrays["table/radial"], data.split == TRAIN
    trees = ExtraTreesRegressor(500, random_state=seed).fit(features[taught], data.targets[taught, 0])
    return torch.from_numpy(trees.predict(features[data.split == TEST]))


def _figures(score: Score) -> list[str]:
    return [f"{score.rmse:#.3g}", f"{score.mae:#.3g}", "" if math.isnan(score.coverage) else f"{score.coverage:.0%}"]


def compare(task: str, args: argparse.Namespace) -> None:
    data = Saved(*TASKS[task])
    periodic, readout = "table/radial" in data.arrays, "graph" if data.rows.atoms is None else "site"
    means, usage = measure(lambda: forest(data, args.seed) if periodic else stock_schnet(data, args.seconds, args.seed))
    rows = [["forest" if periodic else "stock SchNet", "", *_figures(data.score(means)), f"{usage.cpu:.0f}"]]
    for block in args.blocks:
        if not objection(block, Library(data.library)):
            shape, training = (
                Architecture(block, readout, args.members),
                Training(batch=BATCH, cpu_seconds=args.seconds),
            )
            ensemble, usage = data.train(shape, training, "cpu", args.seed)
            validation = data.test(ensemble, VALIDATION).rmse
            rows.append([block, f"{validation:#.3g}", *_figures(data.test(ensemble)), f"{usage.cpu:.0f}"])
    print_table([task, "validation RMSE", "test RMSE", "test MAE", "in 90% interval", "CPU, s"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--blocks", nargs="*", choices=get_args(BlockName), default=get_args(BlockName))
    parser.add_argument("--seconds", type=float, default=45, help="of CPU time, for a whole ensemble or stock SchNet")
    parser.add_argument("--members", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for task in args.tasks:
        compare(task, args)


if __name__ == "__main__":
    main()
