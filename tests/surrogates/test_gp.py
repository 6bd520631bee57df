"""The fast path against GPyTorch and BoTorch, given the same model built from their own parts."""

import math
from dataclasses import replace

import gpytorch
import pytest
import torch
from botorch.acquisition import LogExpectedImprovement, qLogNoisyExpectedImprovement
from gpytorch.kernels import ConstantKernel, LinearKernel, MaternKernel, ScaleKernel
from torch.testing import assert_close

from loopdesign.planning.improvement import log_improvement
from loopdesign.surrogates import gp as gp_module
from loopdesign.surrogates.base import Data
from loopdesign.surrogates.fitting import negative_log_likelihood, noise_of, typical_hyperparameters
from loopdesign.surrogates.gp import BlockGP
from loopdesign.surrogates.kernel import LEVEL
from loopdesign.surrogates.threads import threads_for

RADIAL, ADDITIVE = (1, 1, 3), (2, 3)


def points(count, seed):
    return torch.rand(count, 10, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def truth(x):
    return 40 + 10 * torch.sin(5 * x[:, 0]) * x[:, 2] + 4 * x[:, 5]


def sample(count=40, noise=0.3):
    x, (jitter, readings, known) = points(count, 0), points(count, 1).T[:3]
    return Data(
        x, RADIAL, ADDITIVE, truth(x) + noise * (jitter - 0.5) * 12**0.5, 1 + (readings > 0.7).double(), 0.01 * known
    )


class Stock(gpytorch.models.ExactGP):
    def __init__(self, ours):
        data, logs = ours.data, ours.kernel.logs
        likelihood = gpytorch.likelihoods.FixedNoiseGaussianLikelihood(noise_of(data, ours.noise / ours.scale**2))
        super().__init__(data.features, data.targets, likelihood)
        self.matern = ScaleKernel(MaternKernel(2.5, ard_num_dims=5, active_dims=range(5))).double()
        self.linear = LinearKernel(ard_num_dims=5, active_dims=range(5, 10)).double()
        self.level = ConstantKernel().double()
        self.matern.base_kernel.lengthscale = logs[:3].exp().repeat_interleave(torch.tensor(RADIAL))
        self.linear.variance = logs[3:5].exp().repeat_interleave(torch.tensor(ADDITIVE))
        self.matern.outputscale, self.level.constant = logs[5].exp(), torch.tensor(LEVEL).double()

    def forward(self, x):
        covariance = (self.matern + self.linear + self.level)(x).to_dense()
        return gpytorch.distributions.MultivariateNormal(x.new_zeros(len(x)), covariance)


@pytest.fixture(scope="module")
def model():
    return BlockGP(sample())


def test_posterior_equals_gpytorchs(model):
    x = points(25, 2)
    theirs, ours = Stock(model).eval()(x), model.predict(x)
    assert_close(ours.mean, model.shift + model.scale * theirs.mean)
    assert_close(model.means(x), ours.mean)
    assert_close(ours.variance, model.scale**2 * theirs.variance)
    assert_close(model.covariance(ours, ours), model.scale**2 * theirs.covariance_matrix)
    assert_close(model.fitted(), model.means(model.data.features))


def test_kernel_works_through_gpytorchs_own_call(model):
    x, y, stock = points(6, 2), points(6, 3), Stock(model)
    kernel = stock.matern + stock.linear + stock.level
    assert_close(model.kernel(x, y).to_dense(), kernel(x, y).to_dense())
    assert_close(model.kernel(x, y, diag=True), kernel(x, y).to_dense().diagonal())


def test_likelihood_and_gradient_equal_gpytorchs():
    data = sample()
    model = BlockGP(data, typical_hyperparameters(data))
    stock, noise = Stock(model), model.noise / model.scale**2
    log_noise = torch.tensor(math.log(noise), dtype=torch.float64, requires_grad=True)
    prior = stock.forward(data.features).covariance_matrix + torch.diag(noise_of(model.data, log_noise.exp()))
    loss = -gpytorch.distributions.MultivariateNormal(torch.zeros(len(data)).double(), prior).log_prob(
        model.data.targets
    )
    loss.backward()

    def by_log(raw, widths):
        slopes = (raw.grad / torch.sigmoid(raw) * torch.nn.functional.softplus(raw)).reshape(-1)
        return [part.sum() for part in slopes.split(widths)]

    expected = [
        *by_log(stock.matern.base_kernel.raw_lengthscale, RADIAL),
        *by_log(stock.linear.raw_variance, ADDITIVE),
        *by_log(stock.matern.raw_outputscale, 1),
        log_noise.grad,
    ]
    value, gradient = negative_log_likelihood(model.kernel, noise, model.data)
    assert value + len(data) / 2 * math.log(2 * math.pi) == pytest.approx(loss.item())
    assert_close(gradient, torch.stack(expected).detach())


def test_botorch_acquisitions_run_on_it_and_agree(model):
    x = points(200, 4)
    ours = model.predict(x)
    for best in (45.0, 60.0, 300.0):
        theirs = LogExpectedImprovement(model, best_f=best)(x[:, None])
        assert_close(log_improvement(ours.mean - best, ours.variance.sqrt()), theirs, rtol=1e-5, atol=1e-2)
    joint = qLogNoisyExpectedImprovement(model, model.data.features, cache_root=False)(x[:6].reshape(3, 2, 10))
    assert joint.shape == (3,) and joint.isfinite().all()


def test_leave_one_out_equals_refitting_without_each_row(model):
    means, variances = model.held_out
    for row in (0, 17):
        stock, kept = Stock(model), torch.arange(40) != row
        noise = stock.likelihood.noise
        stock.set_train_data(model.data.features[kept], model.data.targets[kept], strict=False)
        stock.likelihood.noise = noise[kept]
        theirs = stock.eval()(model.data.features[row, None])
        assert_close(means[row], model.shift + model.scale * theirs.mean[0])
        assert_close(variances[row], model.scale**2 * (theirs.variance[0] + noise[row]))


def test_fit_finds_what_matters_and_the_noise():
    model, x = BlockGP(sample(200)), points(200, 5)
    lengths = model.kernel.logs[:3]
    assert lengths[1] > lengths[0] + 1
    assert 0.15 < model.noise**0.5 < 0.6
    assert (model.means(x) - truth(x)).std() < 0.15 * truth(x).std()


def test_inducing_points_on_every_row_give_the_exact_posterior(model, monkeypatch):
    monkeypatch.setattr(gp_module, "EXACT_ROWS", 10)
    sparse, x = BlockGP(sample(), (model.kernel, model.noise / model.scale**2)), points(10, 6)
    assert sparse.name == "sparse gp"
    assert_close(sparse.predict(x)[:2], model.predict(x)[:2], rtol=1e-3, atol=1e-3)


def test_threads_are_restored():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    with threads_for(50):
        assert torch.get_num_threads() == 1
    assert torch.get_num_threads() == 2
    torch.set_num_threads(before)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_large_gp_on_cuda_agrees_with_the_cpu():
    data, new = sample(gp_module.ROWS_WORTH_A_DEVICE + 1), points(700, 2)
    cpu, cuda = (BlockGP(replace(data, device=device), typical_hyperparameters(data)) for device in ("cpu", "cuda"))
    found, expected = ((m.predict(new), m.means(new), m.fitted(), m.held_out) for m in (cuda, cpu))
    assert cuda._factor.is_cuda
    assert_close(found, expected, rtol=1e-6, atol=1e-6)
