"""Closed forms and rank-one updates against BoTorch and against sampling."""

import math

import numpy as np
import pytest
import torch
from botorch.acquisition import qNoisyExpectedImprovement
from botorch.acquisition.multi_objective import ExpectedHypervolumeImprovement
from botorch.sampling import SobolQMCNormalSampler
from botorch.utils.multi_objective.box_decompositions.non_dominated import FastNondominatedPartitioning
from botorch.utils.testing import MockModel, MockPosterior
from scipy import stats
from torch.testing import assert_close

from loopdesign.domain.spec import Objective
from loopdesign.planning import improvement
from loopdesign.planning.belief import Belief, View
from loopdesign.surrogates.base import Data
from loopdesign.surrogates.gp import BlockGP


def uniform(seed, *shape):
    return torch.rand(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


@pytest.fixture(scope="module")
def model():
    x = uniform(0, 15, 2)
    y = torch.sin(4 * x[:, 0]) + x[:, 1] + 0.6 * uniform(1, 15)
    return BlockGP(Data(x, (1, 1), (), y, torch.ones_like(y), torch.zeros_like(y)))


def test_rank_one_updates_equal_conditioning_all_at_once(model):
    anchors, x = uniform(2, 5, 2), uniform(3, 30, 2)
    belief = Belief(model, 16, np.random.default_rng(0))
    view, drawn = View(belief, model.predict(x)), []
    for group in anchors.split([2, 1, 1, 1]):
        drawn.append(belief.assume(model.predict(group)))
        mean, deviation = view.moments()
    joint = model.posterior(torch.cat([anchors, x])).distribution
    covariance = joint.covariance_matrix
    gain = torch.linalg.solve(covariance[:5, :5] + 1e-3 * model.noise * torch.eye(5), covariance[:5, 5:]).T
    assert_close(mean, joint.mean[5:, None] + gain @ (torch.cat(drawn) - joint.mean[:5, None]), atol=1e-4, rtol=0)
    assert_close(deviation[:, 0] ** 2, (covariance[5:, 5:] - gain @ covariance[:5, 5:]).diagonal(), atol=1e-6, rtol=0)


@pytest.mark.filterwarnings("ignore")
def test_fantasies_give_botorchs_noisy_improvement_with_pending_points(model):
    measured, pending, x = model.data.features, uniform(4, 2, 2), uniform(5, 40, 2)
    belief = Belief(model, 8192, np.random.default_rng(0))
    best = belief.assume(model.predict(torch.cat([measured, pending]))).amax(0)
    mean, deviation = View(belief, model.predict(x)).moments()
    ours = improvement.log_improvement(mean - best, deviation).exp().mean(1)
    sampler = SobolQMCNormalSampler(torch.Size([16384]), seed=0)
    theirs = qNoisyExpectedImprovement(
        model, torch.cat([measured, pending]), sampler, prune_baseline=False, cache_root=False
    )
    assert ours.max() > 0.005
    assert_close(ours, theirs(x[:, None]), atol=0.08 * float(ours.max()), rtol=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("count", [2, 3, 4])
def test_hypervolume_improvement_equals_botorchs(count):
    seen, reference = uniform(0, 25, count), torch.full((count,), 0.1).double()
    mean, deviation = uniform(1, 20, count), 0.05 + 0.3 * uniform(2, 20, count)
    posterior = MockModel(MockPosterior(mean=mean[:, None], variance=deviation[:, None] ** 2))
    theirs = ExpectedHypervolumeImprovement(
        posterior, reference.tolist(), FastNondominatedPartitioning(reference, seen)
    )
    boxes = improvement.stack_boxes([improvement.improving_boxes(seen, reference)])
    moments = [(mean[:, [j]], deviation[:, [j]]) for j in range(count)]
    ours = improvement.log_hypervolume_improvement([Objective()] * count, moments, boxes)
    assert_close(ours[:, 0].exp(), theirs(torch.zeros(20, 1, 1).double()), atol=1e-7, rtol=1e-5)


def test_scalarisations_rank_like_the_exact_boxes(monkeypatch):
    seen = torch.nn.functional.normalize(uniform(0, 30, 4), dim=1)
    moments = [(0.8 * uniform(j + 1, 100, 1), 0.02 + 0.1 * uniform(j + 9, 100, 1)) for j in range(4)]

    def scores():
        boxes = improvement.stack_boxes([improvement.improving_boxes(seen, torch.zeros(4).double())])
        return boxes.shape[2], improvement.log_hypervolume_improvement([Objective()] * 4, moments, boxes)[:, 0]

    exact = scores()
    monkeypatch.setattr(improvement, "_MOST_BOXES", 1)
    rough = scores()
    assert rough[0] != exact[0]
    assert stats.spearmanr(exact[1], rough[1]).statistic > 0.9


@pytest.mark.parametrize("objective", [Objective(goal="min"), Objective(goal="target", value=1.3)])
def test_excess_and_moments_equal_numerical_integration(objective):
    moments, level = (torch.tensor([1.0]).double(), torch.tensor([0.7]).double()), torch.tensor(-0.5).double()
    draws = objective.utility(stats.norm(1.0, 0.7).ppf((np.arange(200_000) + 0.5) / 200_000))
    assert improvement.excess(objective, moments, level).item() == pytest.approx(
        np.maximum(draws + 0.5, 0).mean(), 1e-3
    )
    mean, deviation = improvement.utility_moments(objective, moments)
    assert (mean.item(), deviation.item()) == pytest.approx((draws.mean(), draws.std()), 1e-3)


@pytest.mark.parametrize(("low", "high"), [(1, math.inf), (-math.inf, -30), (-1, 2), (20, 21)])
def test_chance_within_limits_equals_scipys(low, high):
    ours = improvement.log_chance_within((torch.zeros(1).double(), torch.ones(1).double()), low, high)
    expected = stats.norm.sf(low) - stats.norm.sf(high) if low > 0 else stats.norm.cdf(high) - stats.norm.cdf(low)
    assert ours.item() == pytest.approx(math.log(expected))
