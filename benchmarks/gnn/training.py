"""What pre-training, a warm start and pseudo-labels gain with few results, and what training together saves."""

import argparse
from dataclasses import replace
from typing import get_args

import torch

from benchmarks.gnn.saved import MOLECULES, TRAIN, VALIDATION, Saved
from benchmarks.measuring import measure
from benchmarks.tables import estimate, print_table
from loopdesign.surrogates.gnn.ensemble import Ensemble
from loopdesign.surrogates.gnn.settings import Architecture, Device, Training

_LABELLED, _EARLIER, _OTHERS = 120, 80, 400
_PSEUDO_WEIGHT = 0.3


def few_results(data: Saved, seed: int, device: Device) -> dict[str, tuple[float, float]]:
    """Validation RMSE and coverage. The prior is other molecules' results, rescaled and with added noise."""
    generator = torch.Generator().manual_seed(seed)
    pool = (data.split == TRAIN).nonzero()[:, 0]
    pool = pool[torch.randperm(len(pool), generator=generator)][: _LABELLED + _OTHERS]
    rows, targets, short = data.rows.at(pool), data.targets[pool], Training(epochs=Training.epochs // 3)
    own, others, found = slice(_LABELLED), slice(_LABELLED, None), {}

    def new() -> Ensemble:
        return Ensemble([data.library], seed=seed, device=device)

    cold = new().fit(rows.at(own), targets[own])
    found["from scratch"] = data.test(cold, VALIDATION)
    earlier = new().fit(rows.at(slice(_EARLIER)), targets[:_EARLIER])
    found["warm start"] = data.test(earlier.fit(rows.at(own), targets[own], short), VALIDATION)
    noise = targets.std() / 2 * torch.randn(_OTHERS, 1, generator=generator)
    pretrained = new().fit(rows.at(others), 2 * (targets[others] + noise) + 5, short)
    found["pre-trained"] = data.test(pretrained.fit(rows.at(own), targets[own]), VALIDATION)
    labels = torch.cat([targets[own], cold.predict(rows.at(others)).mean])
    weights = torch.where(torch.arange(len(pool)) < _LABELLED, 1.0, _PSEUDO_WEIGHT)[:, None]
    found["pseudo-labels"] = data.test(cold.fit(rows, labels, short, weights), VALIDATION)
    return {name: (score.rmse, score.coverage) for name, score in found.items()}


def together(data: Saved, device: Device) -> None:
    """Scoring the held-out rows at the end of a fit waits for the GPU, so the wall times are whole."""
    shape, training = Architecture(), Training(epochs=3)
    data.train(shape, replace(training, epochs=1), device)
    _, joint = measure(lambda: data.train(shape, training, device))
    alone = replace(shape, members=1)
    _, apart = measure(lambda: [data.train(alone, training, device, seed) for seed in range(shape.members)])
    times = {"together": joint, "one after another": apart}
    rows = [[name, f"{usage.wall:.2f}", f"{usage.cpu:.2f}"] for name, usage in times.items()]
    print_table([f"{shape.members} members on {device}", "wall, s", "CPU, s"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=MOLECULES, default="esol")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--device", choices=get_args(Device), default="cpu")
    args = parser.parse_args()
    data = Saved(args.set, MOLECULES[args.set])
    together(data, args.device)
    runs = [few_results(data, seed, args.device) for seed in range(args.seeds)]
    rows = []
    for name in runs[0]:
        rmse, coverage = zip(*(run[name] for run in runs), strict=True)
        change = [run[name][0] - run["from scratch"][0] for run in runs]
        rows.append([name, estimate(rmse), estimate(change), f"{sum(coverage) / len(runs):.0%}"])
    print_table([f"{_LABELLED} results", "validation RMSE", "change", "in 90% interval"], rows)


if __name__ == "__main__":
    main()
