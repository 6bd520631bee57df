"""The default ensemble beside Chemprop's, on ESOL and lipophilicity."""

import argparse
import json
from typing import get_args

import torch

from benchmarks.data import public
from benchmarks.gnn.saved import FOLDER, MOLECULES, Saved
from benchmarks.measuring import peak_gigabytes
from benchmarks.tables import print_table, verdict
from loopdesign.surrogates.gnn.settings import Architecture, BlockName, Device, Training

MEMBERS = {"esol": 5, "lipophilicity": 2}
_SPEED_UP = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=MOLECULES, default=list(MOLECULES))
    parser.add_argument("--blocks", nargs="+", choices=get_args(BlockName)[:3], default=["dmpnn"])
    parser.add_argument("--members", type=int, help=f"by default {MEMBERS}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", choices=get_args(Device), default="cpu")
    parser.add_argument("--chemprop", metavar="PROGRAM", help="run it; otherwise its last results are shown, if any")
    args = parser.parse_args()
    rows = []
    for name in args.sets:
        data, members = Saved(name, MOLECULES[name]), args.members or MEMBERS[name]
        kept = FOLDER / f"chemprop-{name}-{members}.json"
        if args.chemprop:
            from benchmarks.gnn.stock_chemprop import run_chemprop

            run_chemprop(args.chemprop, public(f"{name}.csv"), MOLECULES[name], members, kept)
        if theirs := kept.exists() and json.loads(kept.read_text()):
            if (trained := len(theirs["predictions"])) != members:
                parser.error(f"{kept} is from {trained} of {members} members. Delete it, or run with --chemprop.")
            their_rmse = data.score(torch.tensor(theirs["predictions"]).mean(0)).rmse
            times = f"{theirs['cpu']:.0f}", f"{theirs['wall']:.0f}", f"{theirs['gigabytes']:.2f}"
            label = f"Chemprop (threads: {theirs['threads']})" + ", an earlier run" * (not args.chemprop)
            rows.append([name, members, label, f"{their_rmse:.3f}", "", *times, ""])
        for block in args.blocks:
            ensemble, usage = data.train(Architecture(block, members=members), Training(), args.device, args.seed)
            # Chemprop's time includes reading the SMILES, so this does too.
            cpu, wall = (torch.tensor(usage[1::-1]) + data.arrays["table/building"]).tolist()
            score, outcome = data.test(ensemble), ""
            if theirs:
                met = score.rmse <= their_rmse and theirs["wall"] >= _SPEED_UP * wall
                outcome = f"{theirs['wall'] / wall:.1f}x, {verdict(met)}"
            figures = f"{score.rmse:.3f}", f"{score.coverage:.0%}", f"{cpu:.0f}", f"{wall:.0f}"
            rows.append([name, members, block, *figures, f"{peak_gigabytes():.2f}", outcome])
    headings = ["set", "members", "model", "test RMSE", "in 90% interval", "CPU, s", "wall, s", "peak, GB", "faster"]
    print_table(headings, rows)


if __name__ == "__main__":
    main()
