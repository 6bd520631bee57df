"""Time and memory to take in a large table with `ingest`, and for `status` on the store that it leaves."""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

from benchmarks.measuring import CLI, Usage, in_fresh_process, run_python
from benchmarks.tables import print_table, verdict

ELEMENTS = ["Li", "Na", "K", "Mg", "Sr", "Mn", "W", "La", "Ce"]
SUPPORTS = ["MgO", "SiO2", "Al2O3"]
SPEC = {
    "name": "large",
    "parameters": {
        "catalyst": {"type": "composition", "components": ELEMENTS, "total": 100},
        "support": {"type": "category", "values": SUPPORTS},
        "temperature": {"type": "number", "range": [700, 900]},
        "flow": {"type": "number", "range": [10, 100]},
    },
    "objectives": {"c2_yield": {"goal": "max"}},
    "outcomes": {"selectivity": {"at_least": 60}},
}
FORMATS = ["csv", "parquet", "xlsx"]
ROWS = 100_000
TARGET_SECONDS = {"ingest": 10, "status": 1.5}


def write_results(path: Path, count: int) -> None:
    from loopdesign.tables.writer import write_table

    rng = np.random.default_rng(0)
    amounts = np.zeros((count, len(ELEMENTS)))
    three = rng.random(amounts.shape).argsort(axis=1)[:, :3]
    np.put_along_axis(amounts, three, 2 + rng.multinomial(94, rng.dirichlet(np.ones(3), count)), axis=1)
    table = pd.DataFrame(amounts, columns=ELEMENTS).assign(
        support=rng.choice(SUPPORTS, count),
        temperature=10.0 * rng.integers(70, 91, count),
        flow=rng.uniform(10, 100, count).round(1),
        c2_yield=rng.uniform(0, 30, count).round(2),
        selectivity=rng.uniform(0, 100, count).round(2),
    )
    write_table(table, path)


def timed(format: str, count: int) -> dict[str, Usage]:
    with tempfile.TemporaryDirectory() as name:
        folder, file, usages = Path(name), Path(name, f"results.{format}"), {}
        (folder / "campaign.toml").write_text(tomli_w.dumps(SPEC))
        in_fresh_process(write_results, file, count)
        run_python(CLI, "start", folder)
        steps = {"ingest": ["ingest", folder, file], "status": ["status", folder]}
        for step, arguments in (steps | {"status without kept totals": steps["status"]}).items():
            if step not in steps:
                shutil.rmtree(folder / ".loopdesign")
            output, usages[step] = run_python(CLI, *arguments)
            assert f"{count:,} experiments" in output, output
        return usages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--tenfold", action="store_true", help="also a million rows, which needs 6 GB")
    options, rows = parser.parse_args(), []

    def show(format: str, count: int, step: str, usage: Usage, *judged: str) -> None:
        rows.append([format, f"{count:,}", step, *(f"{figure:.2f}" for figure in usage), *judged])

    for format in options.formats:
        first = timed(format, ROWS)
        for step, usage in first.items():
            limit = TARGET_SECONDS.get(step)
            show(format, ROWS, step, usage, *([f"{limit} s", verdict(usage.wall < limit)] if limit else ["", ""]))
        for step, usage in timed(format, 10 * ROWS).items() if options.tenfold else ():
            time, memory = usage.wall / first[step].wall, usage.gigabytes / first[step].gigabytes
            outcome = f"{time:.1f}× time, {memory:.1f}× memory, {verdict(max(time, memory) <= 10)}"
            show(format, 10 * ROWS, step, usage, "10×", outcome)
    print_table(["format", "rows", "command", "wall, s", "CPU, s", "peak, GB", "target", "outcome"], rows)


if __name__ == "__main__":
    main()
