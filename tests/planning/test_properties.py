"""Over random specs: every proposal meets every constraint as printed, and none repeats."""

import csv
import itertools
import os
import random

import pandas as pd
import pytest

from tests.planning.random_specs import FEATURES, build

SEED = int(os.environ.get("LOOPDESIGN_TEST_SEED", "0"))


def covering_sets(size=5):
    """Sets of features in which every pair occurs at least once."""
    rng, uncovered, sets = random.Random(SEED), set(itertools.combinations(FEATURES, 2)), [()]
    while uncovered:
        drawn = [tuple(sorted(rng.sample(list(FEATURES), size), key=list(FEATURES).index)) for _ in range(200)]
        sets.append(max(drawn, key=lambda names: len(uncovered & set(itertools.combinations(names, 2)))))
        uncovered -= set(itertools.combinations(sets[-1], 2))
    return sets


@pytest.mark.parametrize(
    ("number", "names"), [pytest.param(n, s, id="+".join(s)) for n, s in enumerate(covering_sets())]
)
def test_run_sheets_keep_every_rule(start, number, names):
    case = build(1000 * SEED + number, names)
    campaign, tried = start(case.text(), case.files), set()
    for batch in (1, 2, 3):
        assert campaign.step().batch == batch
        with (campaign.folder / f"outbox/batch-{batch:03d}.csv").open(encoding="utf-8-sig") as sheet:
            rows = [case.parsed(row) for row in csv.DictReader(sheet)]
        samples = [row for row in rows if row.get("sample", row["id"]) == row["id"]]
        assert len(samples) == 8
        for row in rows:
            if row["role"] != "control":
                assert [label for label, check in case.row_checks.items() if not check(row)] == [], row
            if row["role"] in ("design", "exploit", "explore"):
                assert case.recipe(row, with_sweep=True) not in tried
                tried.add(case.recipe(row, with_sweep=True))
                if case.swept:
                    assert [r["flow"] for r in rows if r["sample"] == row["sample"]] == case.swept
        assert [label for label, check in case.batch_checks.items() if not check(samples)] == []
        statuses = [case.random.choice(case.statuses) for _ in rows]
        answers = [
            {"id": r["id"], "status": s, **({} if s else case.results(r))} for r, s in zip(rows, statuses, strict=True)
        ]
        campaign.tell(pd.DataFrame(answers))
