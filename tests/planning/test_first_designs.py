"""The batches that come before any model."""

import itertools
import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from tests.planning.kit import PLANE, UNIT, bowl, spec


def designed(start, kind, parameters, count, rest=""):
    campaign = start(spec(parameters, rest=f'[objectives.y]\n[design]\nfirst = "{kind}"\n{rest}'))
    return campaign, campaign.propose(count)


@pytest.mark.parametrize("kind", ["sobol", "latin-hypercube"])
def test_sobol_and_latin_hypercube_have_one_point_in_each_stratum(start, kind):
    _, batch = designed(start, kind, PLANE, 16)
    assert sorted((batch.a * 16).astype(int)) == sorted((batch.b * 16).astype(int)) == list(range(16))


def test_a_full_factorial_runs_every_feasible_point_before_the_model_starts(start):
    parameters = {**PLANE, "s": 'type = "category"; values = ["x", "z"]'}
    campaign, first = designed(start, "factorial", parameters, 8, 'levels = 3\n[[constraints]]\nrule = "a + b < 2"')
    campaign.tell(first.assign(y=bowl))
    table = pd.concat([first, campaign.propose(8)])
    expected = [point for point in itertools.product([0, 0.5, 1], [0, 0.5, 1], "xz") if point[:2] != (1, 1)]
    assert sorted(table[["a", "b", "s"]].itertuples(index=False, name=None)) == expected
    assert "design" not in set(campaign.propose(2).role)


def test_d_optimal_finds_the_orthogonal_design(start):
    _, batch = designed(start, "d-optimal", dict.fromkeys("abcd", UNIT), 8)
    effects = np.column_stack([np.ones(8), 2 * batch[list("abcd")] - 1])
    assert np.linalg.det(effects.T @ effects) == pytest.approx(8**5)


def test_the_default_first_batch_covers_each_category(start):
    batch = start(spec({"a": UNIT, "s": f'type = "category"; values = {json.dumps(list("pqrstu"))}'})).propose(12)
    assert min(Counter(batch.s)[value] for value in "pqrstu") >= 1
