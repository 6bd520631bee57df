"""The `step` command on 50 results, report included, beside a script that imports BayBE and recommends once."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.contenders import OURS, THREADS, module_of
from benchmarks.measuring import CLI, Usage, in_fresh_process, run_python
from benchmarks.tables import print_table, verdict
from benchmarks.truths import hartmann
from benchmarks.workloads import Workload

CASES = {
    "numbers": Workload(hartmann, width=6, results=50, batch=8),
    "table": Workload(hartmann, width=10, results=50, batch=5, rows=2_000),
    "composition": Workload(hartmann, width=6, results=50, batch=8, kind="composition"),
}
_SCRIPT = """
from benchmarks.contenders.stock_baybe import prepared
from benchmarks.whole_step import CASES
print(len(prepared(CASES[{case!r}].problem({seed}))()))
"""


def _start(case: str, seed: int, folder: Path) -> None:
    from benchmarks.campaigns import write_folder
    from loopdesign import Campaign

    ours, problem = module_of(OURS), CASES[case].problem(seed)
    write_folder(folder, ours.spec_of(problem), ours.candidates_of(problem))
    Campaign.start(folder).tell(problem.measured)


def our_step(case: str, seed: int) -> Usage:
    with tempfile.TemporaryDirectory() as folder:
        in_fresh_process(_start, case, seed, Path(folder))
        _, usage = run_python(CLI, "step", folder)
        assert "What matters most" in Path(folder, "reports", "batch-001.html").read_text(encoding="utf-8")
    return usage


def their_script(case: str, seed: int, threads: int) -> Usage:
    script = _SCRIPT.format(case=case, seed=seed)
    output, usage = run_python("-W", "ignore", "-c", script, OMP_NUM_THREADS=str(threads))
    assert int(output) == CASES[case].batch
    return usage


def _cells(usages: list[Usage]) -> tuple[float, str]:
    wall, _, memory = np.array(usages).T
    median = float(np.median(wall))
    return median, f"{median:.1f} s ({wall.min():.1f} to {wall.max():.1f}), {memory.max():.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, default=3)
    args, rows = parser.parse_args(), []
    for case in args.cases:
        # These runs also warm the disk's cache.
        our_step(case, args.seeds)
        threads = min(THREADS, key=lambda threads: their_script(case, args.seeds, threads).wall)
        pairs = [(our_step(case, seed), their_script(case, seed, threads)) for seed in range(args.seeds)]
        (ours, our_text), (theirs, their_text) = (_cells(list(usages)) for usages in zip(*pairs, strict=True))
        rows.append([case, our_text, their_text, threads, f"{theirs / ours:.2f}x", verdict(ours <= theirs)])
    print_table(["space", "`step`", "BayBE's script", "its threads", "÷ loopdesign", "no slower"], rows)


if __name__ == "__main__":
    main()
