"""Time to write a batch's report and the summary: at 50 and 200 results, and on the OCM literature."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.campaigns import started
from benchmarks.measuring import CLI, ROOT, Usage, in_fresh_process, measure
from benchmarks.scale import plate_results, plate_spec
from benchmarks.tables import print_table, verdict
from loopdesign import Campaign


@contextmanager
def catalysts(results: int) -> Iterator[Campaign]:
    with started(plate_spec() | {"batch_size": 8}) as campaign:
        campaign.tell(plate_results(results))
        yield campaign


@contextmanager
def literature() -> Iterator[Campaign]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "campaigns" / "ocm" / "campaign.toml", folder)
        yield Campaign.start(folder)


CASES: dict[str, tuple[Callable[[], AbstractContextManager[Campaign]], int]] = {
    "50": (partial(catalysts, 50), 5),
    "200": (partial(catalysts, 200), 5),
    "ocm": (literature, 30),
}


def times(case: str) -> dict[str, Usage]:
    with CASES[case][0]() as campaign:
        campaign.propose()
        command = partial(
            subprocess.run,
            [sys.executable, CLI, "report", campaign.folder],
            check=True,
            capture_output=True,
        )
        found = {"after proposing": measure(campaign.report)[1], "the command": measure(command)[1]}
        shutil.rmtree(campaign.folder / ".loopdesign" / "cache")
        found["the command, without the cache"] = measure(command)[1]
        page = Path(campaign.folder, "reports", "batch-001.html").read_text(encoding="utf-8")
        assert "What matters most" in page and "fitted again" not in page
        return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    rows = [
        [case, way, f"{usage.wall:.1f}", f"{usage.cpu:.1f}", CASES[case][1], verdict(usage.wall < CASES[case][1])]
        for case in parser.parse_args().cases
        for way, usage in in_fresh_process(times, case).items()
    ]
    print_table(["results", "written", "wall, s", "CPU, s", "target, s", "outcome"], rows)


if __name__ == "__main__":
    main()
