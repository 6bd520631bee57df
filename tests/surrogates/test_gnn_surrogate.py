import numpy as np
import pytest
import torch
from botorch.acquisition.logei import qLogExpectedImprovement
from botorch.sampling import SobolQMCNormalSampler

from loopdesign.encoding.graphs import molecule_graphs
from loopdesign.planning.belief import Belief
from loopdesign.surrogates.gnn.ensemble import Ensemble
from loopdesign.surrogates.gnn.network import Rows
from loopdesign.surrogates.gnn.settings import Architecture, Training
from loopdesign.surrogates.gnn.surrogate import GraphSurrogate

ENDS = {"O": 3.0, "N": 1.5, "Cl": -1.0, "C(=O)O": 5.0, "c1ccccc1": -3.0}
CHAINS = [(length, end) for end in ENDS for length in range(1, 9)]
NOISE = 0.5


def experiments(count, seed):
    """A molecule and a temperature, with noisy results."""
    rng = np.random.default_rng(seed)
    chosen, heat = rng.integers(len(CHAINS), size=count), rng.uniform(300, 400, count)
    truth = np.array([ENDS[end] - 0.5 * length for length, end in CHAINS])[chosen] + heat / 25
    return torch.tensor(np.stack([chosen, heat], 1)), torch.tensor(truth + rng.normal(0, NOISE, count))


@pytest.fixture(scope="module")
def surrogate():
    features, results = experiments(150, 0)
    library = molecule_graphs("C" * length + end for length, end in CHAINS)
    ensemble = Ensemble([library], 1, shape=Architecture(width=16, depth=2), device="cpu")
    with torch.no_grad():
        ensemble.fit(Rows.of(features, 1), results[:, None], Training(epochs=12, rate=0.02))
    return GraphSurrogate(ensemble, features)


def test_it_learns_from_graphs_and_numbers_and_its_intervals_hold(surrogate):
    features, results = experiments(500, 1)
    predicted = surrogate.predict(features)
    errors = predicted.mean - results
    assert errors.square().mean().sqrt() < 1.4 * NOISE
    assert 0.83 < (errors.abs() < 1.645 * (predicted.variance + surrogate.noise).sqrt()).double().mean() < 0.99
    torch.testing.assert_close(surrogate.means(features), predicted.mean)


def test_every_row_is_held_out_by_some_member(surrogate):
    results = experiments(150, 0)[1]
    mean, variance = surrogate.held_out
    assert (surrogate.fitted() - results).square().mean() < (mean - results).square().mean() < 1.0
    assert 0.6 < ((mean - results) ** 2 / variance).mean() < 1.4


def test_like_molecules_vary_together(surrogate):
    rows = [CHAINS.index(each) for each in [(6, "O"), (7, "O"), (1, "c1ccccc1")]]
    predicted = surrogate.predict(torch.tensor([[row, 350.0] for row in rows], dtype=torch.float64))
    covariance = surrogate.covariance(predicted, predicted)
    torch.testing.assert_close(covariance.diagonal(), predicted.variance)
    correlation = covariance / torch.outer(predicted.variance, predicted.variance).sqrt()
    assert correlation[0, 1] > 0.6 > correlation[0, 2]


def test_a_batch_far_larger_than_the_ensemble_can_be_imagined_with_repeats(surrogate):
    predicted = surrogate.predict(experiments(200, 2)[0])
    belief = Belief(surrogate, 8, np.random.default_rng(0))
    first = belief.assume(predicted)
    again = belief.assume(predicted.rows(slice(5)))
    torch.testing.assert_close(again, first[:5], atol=0.1, rtol=0)


def test_botorch_can_score_batches_with_it(surrogate):
    good, poor = ([[CHAINS.index(each), 400.0]] * 2 for each in [(1, "C(=O)O"), (8, "c1ccccc1")])
    score = qLogExpectedImprovement(surrogate, 18.0, SobolQMCNormalSampler(torch.Size([64]), seed=0))
    batches = torch.tensor([good, poor], dtype=torch.float64)
    batches[:, 1, 1] = 380.0
    values = score(batches)
    assert values[0] > 0 > values[1]
