"""Trees and the blend, against scikit-learn's own predictions and a known truth."""

import numpy as np
import pytest
import torch
from sklearn.ensemble import ExtraTreesRegressor

from loopdesign.surrogates.base import Data
from loopdesign.surrogates.choice import KINDS, Builder, widening
from loopdesign.surrogates.intervals import Z90
from loopdesign.surrogates.trees import _forest


def sample(count, seed):
    generator = torch.Generator().manual_seed(seed)
    x = torch.rand(count, 4, dtype=torch.float64, generator=generator)
    y = 10 * torch.sin(4 * x[:, 0]) * x[:, 1] + 3 * x[:, 3] + 0.5 * torch.randn(count, generator=generator)
    return Data(x, (1, 1, 1), (1,), y, torch.ones_like(y), torch.zeros_like(y))


@pytest.fixture(scope="module")
def build():
    return Builder(sample(150, 0))


def test_a_forests_variance_is_that_of_the_results_in_its_leaves():
    data, unseen = sample(60, 0), sample(20, 1).features.float().numpy()
    x, y = data.features.float().numpy(), data.targets.numpy()
    votes = _forest("forest", x, y, np.ones(60), 10)(unseen)
    stock = ExtraTreesRegressor(10, max_features=4, min_samples_split=3, random_state=0).fit(x, y)
    same_leaf = stock.apply(unseen)[:, None] == stock.apply(x)[None]
    weights = (same_leaf / same_leaf.sum(1, keepdims=True)).mean(2)
    assert votes.mean.numpy() == pytest.approx(stock.predict(unseen))
    assert votes.variance.numpy() == pytest.approx(weights @ y**2 - (weights @ y) ** 2)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_learns_and_its_intervals_hold_new_readings(build, kind):
    model, unseen = build(kind), sample(600, 1)
    found = model.predict(unseen.features)
    errors = unseen.targets - found.mean
    deviation = widening(model, build.data.targets) * (found.variance + model.noise).sqrt()
    assert errors.std() < (0.5 if kind == "boosted" else 0.4) * unseen.targets.std()
    assert 0.83 < (errors.abs() <= Z90 * deviation).double().mean() < 0.98


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_gives_botorch_a_valid_joint_posterior(build, kind):
    model, points = build(kind), sample(12, 2).features
    covariance = model.posterior(points).distribution.covariance_matrix
    torch.testing.assert_close(covariance.diagonal(), model.predict(points).variance)
    assert torch.linalg.eigvalsh(covariance).min() > -1e-9


def test_a_blend_leans_on_the_part_that_predicts_better(build):
    assert build("blend").weight > 0.7
