"""Time and memory on large campaigns, imports included: a plate from 60 elements, OCM, and 50,000 results."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from benchmarks.campaigns import Spec, started
from benchmarks.measuring import CLI, ROOT, Usage, in_fresh_process, measure
from benchmarks.tables import print_table, verdict

ELEMENTS = [
    *("Li", "Na", "K", "Rb", "Cs", "Mg", "Ca", "Sr", "Ba", "B", "Al", "Ga", "In", "Si", "Ge", "Sn", "Pb", "P", "Sb"),
    *("Bi", "Te", "Sc", "Ti", "V", "Cr", "Mn", "Fe", "Co", "Ni", "Cu", "Zn", "Y", "Zr", "Nb", "Mo", "Ru", "Rh", "Pd"),
    *("Ag", "Hf", "Ta", "W", "Re", "Ir", "Pt", "Au", "La", "Ce", "Pr", "Nd", "Sm", "Eu", "Gd", "Tb", "Dy", "Ho", "Er"),
    *("Tm", "Yb", "Lu"),
]
NUMBERS = {"temperature": (600, 900, 10), "pressure": (1, 10, 1), "flow": (10, 100, 5), "calcination": (400, 900, 50)}
SUPPORTS = ["MgO", "SiO2", "Al2O3", "TiO2"]
RESULTS, BATCH, BLOCK, MIN_DISTANCE, PER_ELEMENT, PER_SUPPORT = 500, 48, 4, 0.1, 12, 20
LONG_HISTORY = 50_000


def plate_spec() -> dict[str, object]:
    sizes = {"total": 100, "step": 1, "min_components": 5, "max_components": 5}
    numbers: dict[str, dict[str, object]] = {
        name: {"type": "number", "range": [low, high], "step": step} for name, (low, high, step) in NUMBERS.items()
    }
    numbers["temperature"]["shared"] = BLOCK
    return {
        "batch_size": BATCH,
        "parameters": {
            "catalyst": {"type": "composition", "components": ELEMENTS, **sizes},
            "support": {"type": "category", "values": SUPPORTS},
            **numbers,
        },
        "objectives": {"activity": {"goal": "max"}},
        "constraints": [
            {"rule": "catalyst.Li + catalyst.Na + catalyst.K <= 20"},
            {"rule": "pressure * flow <= 500"},
        ],
        "diversity": {
            "min_distance": MIN_DISTANCE,
            "limits": [
                {"parameter": "catalyst", "at_most": PER_ELEMENT},
                {"parameter": "support", "at_most": PER_SUPPORT},
            ],
        },
    }


def _scaled_numbers(table: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({name: (table[name] - low) / (high - low) for name, (low, high, _) in NUMBERS.items()})


def plate_results(count: int) -> pd.DataFrame:
    """Random recipes, whose activity has an effect per element and support, a best set of conditions, and noise."""
    rng = np.random.default_rng(0)
    amounts = np.zeros((count, len(ELEMENTS)))
    for row in amounts:
        row[rng.choice(len(ELEMENTS), 5, replace=False)] = 1 + rng.multinomial(95, rng.dirichlet(np.ones(5)))
    supports = rng.integers(len(SUPPORTS), size=count)
    numbers = {name: rng.choice(np.arange(low, high + 1, step), count) for name, (low, high, step) in NUMBERS.items()}
    table = pd.DataFrame(amounts, columns=ELEMENTS).assign(support=np.array(SUPPORTS)[supports], **numbers)
    return table.assign(
        activity=np.sqrt(amounts / 100) @ rng.normal(size=len(ELEMENTS))
        + rng.normal(0, 0.5, len(SUPPORTS))[supports]
        - 2 * ((_scaled_numbers(table) - rng.random(len(NUMBERS))) ** 2).sum(axis=1)
        + rng.normal(0, 0.1, count)
    )


def _plate_faults(batch: pd.DataFrame, tried: pd.DataFrame) -> list[str]:
    """What the batch breaks, judged from the table alone and with none of loopdesign's own checks."""
    amounts, inputs = batch[ELEMENTS].fillna(0), [*ELEMENTS, "support", *NUMBERS]
    differences = (
        pdist(amounts, "cityblock") / 200
        + pdist(_scaled_numbers(batch), "cityblock")
        + pdist(pd.factorize(batch["support"])[0][:, None], "hamming")
    )
    recipes = [set(table[inputs].fillna(0).itertuples(index=False)) for table in (batch, tried)]
    checks = {
        "batch size": len(batch) == BATCH,
        "five elements": ((amounts > 0).sum(axis=1) == 5).all(),
        "whole amounts adding up to 100": (amounts % 1 == 0).all(axis=None) and (amounts.sum(axis=1) == 100).all(),
        "steps": all(batch[name].isin(range(low, high + 1, step)).all() for name, (low, high, step) in NUMBERS.items()),
        "supports": batch["support"].isin(SUPPORTS).all(),
        "alkali rule": (amounts[["Li", "Na", "K"]].sum(axis=1) <= 20).all(),
        "flow rule": (batch["pressure"] * batch["flow"] <= 500).all(),
        "blocks": (batch["temperature"].groupby(np.arange(len(batch)) // BLOCK).nunique() == 1).all(),
        "limit per element": (amounts > 0).sum().max() <= PER_ELEMENT,
        "limit per support": batch["support"].value_counts().max() <= PER_SUPPORT,
        "distance": differences.min() / (len(NUMBERS) + 2) >= MIN_DISTANCE - 1e-9,
        "no repeats": len(recipes[0] - recipes[1]) == len(batch),
    }
    return [name for name, holds in checks.items() if not holds]


def plate() -> tuple[Usage, list[str]]:
    results = plate_results(RESULTS)

    def work() -> pd.DataFrame:
        with started(plate_spec()) as campaign:
            campaign.tell(results)
            return campaign.propose()

    batch, usage = measure(work)
    assert batch is not None
    return usage, _plate_faults(batch, results)


def ocm() -> tuple[Usage, list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "campaigns" / "ocm" / "campaign.toml", folder)

        def work() -> None:
            for command in ("start", "step"):
                subprocess.run([sys.executable, CLI, command, folder], check=True, stdout=sys.stderr)

        _, usage = measure(work)
        checks = {
            "20 proposals": len(pd.read_csv(Path(folder, "outbox", "batch-001.csv"))) == 20,
            "report": Path(folder, "reports", "batch-001.html").is_file(),
        }
    return usage, [name for name, holds in checks.items() if not holds]


def _from_history(spec: Spec, results: pd.DataFrame) -> tuple[pd.DataFrame, Usage]:
    with tempfile.TemporaryDirectory() as folder:
        results.to_csv(file := Path(folder, "history.csv"), index=False)

        def work() -> pd.DataFrame:
            with started({**spec, "history": [{"file": str(file)}]}) as campaign:
                return campaign.propose()

        batch, usage = measure(work)
    assert batch is not None
    return batch, usage


def long_numbers() -> tuple[Usage, list[str]]:
    rng, names = np.random.default_rng(0), [f"x{place}" for place in range(10)]

    def truth(table: pd.DataFrame) -> pd.Series:
        return np.sin(6 * table["x0"]) * table["x1"] - ((table[names] - 0.3) ** 2).sum(axis=1)

    results = pd.DataFrame(rng.random((LONG_HISTORY, len(names))).round(4), columns=names)
    spec = {
        "parameters": {name: {"type": "number", "range": [0, 1]} for name in names},
        "objectives": {"activity": {"goal": "max"}},
    }
    batch, usage = _from_history(spec, results.assign(activity=truth(results) + rng.normal(0, 0.1, LONG_HISTORY)))
    checks = {
        "8 proposals": len(batch) == 8,
        "among the best 1%": truth(batch).median() > truth(results).quantile(0.99),
    }
    return usage, [name for name, holds in checks.items() if not holds]


def long_plate() -> tuple[Usage, list[str]]:
    results = plate_results(LONG_HISTORY)
    batch, usage = _from_history(plate_spec(), results)
    return usage, _plate_faults(batch, results)


class Case(NamedTuple):
    run: Callable[[], tuple[Usage, list[str]]]
    seconds: int
    gigabytes: int


CASES = {
    "plate": Case(plate, 15, 1),
    "ocm": Case(ocm, 60, 2),
    "50000-numbers": Case(long_numbers, 120, 4),
    "50000-plate": Case(long_plate, 120, 4),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    rows = []
    for name in parser.parse_args().cases:
        case = CASES[name]
        usage, faults = in_fresh_process(case.run)
        met = usage.wall < case.seconds and usage.gigabytes < case.gigabytes and not faults
        figures = f"{usage.wall:.1f}", f"{usage.cpu:.1f}", f"{usage.gigabytes:.2f}"
        target = f"{case.seconds} s, {case.gigabytes} GB"
        rows.append([name, *figures, ", ".join(faults) or "none", target, verdict(met)])
    print_table(["case", "wall, s", "CPU, s", "peak, GB", "failed checks", "target", "outcome"], rows)


if __name__ == "__main__":
    main()
