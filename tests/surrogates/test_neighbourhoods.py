"""The rows on which a large GP's hyperparameters are fitted."""

import pytest
import torch

from loopdesign.surrogates.base import Data
from loopdesign.surrogates.fitting import neighbourhoods


def line(count):
    x = torch.arange(count, dtype=torch.float64)
    return Data(x[:, None], (1,), (), x, torch.ones_like(x), torch.zeros_like(x))


@pytest.mark.parametrize(("count", "used"), [(1000, 1000), (1001, 1001), (4000, 2000)])
def test_no_row_counts_twice(count, used):
    rows = torch.cat([part.targets for part in neighbourhoods(line(count))])
    assert len(rows) == len(rows.unique()) == used


def test_near_rows_stay_together():
    first = neighbourhoods(line(4000))[0].targets
    assert first.max() - first.min() == len(first) - 1
