"""Each planner with its defaults, in a module that imports none of the others.

A module's `prepared(problem)` does the set-up, and gives the function that is timed. Its
`chores(problem, folder)` gives the other jobs that it can do, by name, on the files that `benchmarks.chores` writes.
"""

import importlib
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from threadpoolctl import threadpool_limits

from benchmarks.truths import Array
from benchmarks.workloads import Problem, Workload

Propose = Callable[[], Array]
Chores = dict[str, Callable[[], object]]
THREADS = sorted({1, len(os.sched_getaffinity(0))})
OURS = "loopdesign"
PEERS = ("optuna", "botorch", "baybe", "ax")
FOLDS, REPLAY_SEEDS, REPLAY_BATCHES = 5, 2, 4


def can_do(contender: str, workload: Workload) -> bool:
    """Ax's client and Optuna's sampler cannot choose among a table's rows, nor Optuna keep a total.

    Only BayBE has trees, and its boosted ones cannot propose a batch.
    """
    if workload.surrogate not in ("auto", "gp"):
        return contender == OURS or (contender, workload.surrogate) == ("baybe", "random-forest")
    if workload.rows:
        return contender not in ("ax", "optuna")
    return (contender, workload.kind) != ("optuna", "composition")


@contextmanager
def as_peer(seed: int, threads: int) -> Iterator[None]:
    import torch

    # With `ninja` on the path, BoTorch builds its fused qLogNEHVI kernel.
    if (programs := str(Path(sys.executable).parent)) not in os.get_exec_path():
        os.environ["PATH"] += os.pathsep + programs
    torch.set_num_threads(threads)
    torch.manual_seed(seed)
    logging.disable(logging.WARNING)
    with threadpool_limits(threads), warnings.catch_warnings(action="ignore"):
        yield


def module_of(contender: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{'ours' if contender == OURS else f'stock_{contender}'}")


@contextmanager
def prepared(contender: str, problem: Problem, threads: int = 1) -> Iterator[Propose]:
    """loopdesign chooses its own threads."""
    module = module_of(contender)
    if contender == OURS:
        with module.prepared(problem) as propose:
            yield propose
    else:
        with as_peer(problem.seed, threads):
            yield module.prepared(problem)
