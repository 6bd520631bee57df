import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from ase.build import molecule

from loopdesign.encoding.graphs import composition_graphs, molecule_graphs, structure_graphs
from loopdesign.surrogates.gnn.blocks import BLOCKS
from loopdesign.surrogates.gnn.ensemble import Ensemble
from loopdesign.surrogates.gnn.network import Rows
from loopdesign.surrogates.gnn.optimiser import orthogonalised
from loopdesign.surrogates.gnn.settings import Architecture, Training, Unsuitable, resolve_device

SMALL = Architecture(members=2, width=8, depth=2)
SMILES = ["C" * length + end for length in range(1, 9) for end in ("O", "N", "F", "S")]
SIZES = torch.tensor([[float(len(text))] for text in SMILES], dtype=torch.float64)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")


def each_graph(count):
    return Rows(torch.arange(count)[:, None], torch.zeros(count, 0))


@pytest.fixture(scope="module")
def molecules():
    return molecule_graphs(SMILES)


@pytest.fixture(scope="module")
def structures():
    names = ["H2O", "NH3", "CH4", "CO2", "HCN", "C2H2", "C2H4", "H2CO", "CH3OH", "N2H4", "H2O2", "HCOOH"]
    return structure_graphs(map(molecule, names))


@pytest.fixture
def double_precision():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("block", BLOCKS)
def test_members_trained_together_equal_members_trained_one_by_one(block, structures, double_precision):
    """The targets are noise, so that the members stop early and at different epochs."""
    targets = torch.randn(12, 2, generator=torch.Generator().manual_seed(0))
    targets[::3, 1] = torch.nan
    rows, shape = each_graph(12)._replace(numbers=torch.arange(12.0)[:, None]), replace(SMALL, block=block, members=3)

    def trained(shape, first=0):
        ensemble = Ensemble([structures], 1, 2, shape, device="cpu", first=first)
        return ensemble.fit(rows, targets, Training(epochs=6, patience=2, rate=0.03)).weights()

    together, untrained = trained(shape), Ensemble([structures], 1, 2, shape, device="cpu").weights()
    alone = [trained(replace(shape, members=1), member) for member in range(3)]
    for name, weight in together.items():
        torch.testing.assert_close(weight, torch.cat([each[name] for each in alone]), atol=1e-7, rtol=0)
        assert not torch.equal(weight, untrained[name]), name


def test_a_member_learns_nothing_from_the_rows_that_it_holds_out(molecules):
    """One epoch leaves early stopping no choice. Swapping two targets keeps their mean and deviation."""
    keys = torch.arange(32) + 1000

    def fitted(order, targets):
        ensemble = Ensemble([molecules], shape=replace(SMALL, members=1), device="cpu")
        return ensemble.fit(each_graph(32).at(order), targets[order], Training(epochs=1), keys=keys[order])

    order = torch.arange(32)
    first = fitted(order, SIZES)
    held = ~first.held_out[0][:, 0].isnan()
    for rows, unchanged in ((held, True), (~held, False)):
        swapped = SIZES.clone()
        swapped[rows] = SIZES[rows].flip(0)
        assert torch.allclose(fitted(order, swapped).held_out[0][held], first.held_out[0][held]) == unchanged
    assert torch.equal(~fitted(order.flip(0), SIZES).held_out[0][:, 0].isnan(), held.flip(0))


def test_early_stopping_keeps_the_weights_from_before_it_went_wrong(molecules):
    """The validation rows contradict the others, so every epoch is worse than the last."""
    rows, validation = each_graph(32).at(torch.arange(64) % 32), torch.arange(64) >= 32
    targets = torch.cat([SIZES - SIZES.mean(), SIZES.mean() - SIZES])
    ensemble = Ensemble([molecules], shape=SMALL, device="cpu")
    ensemble.fit(rows, targets, Training(epochs=30, patience=3, rate=0.02), validation=validation)
    assert ensemble.predict(rows).mean.std() < 0.3 * SIZES.std()


def test_each_head_learns_from_its_own_rows_and_from_every_graph_of_an_experiment(molecules):
    rng = np.random.default_rng(0)
    amounts = rng.uniform(0, 10, (100, 2))
    graphs = torch.tensor(np.stack([rng.integers(-1, 32, 100), np.arange(100)], 1))
    truth = torch.stack([SIZES[graphs[:, 0], 0] * (graphs[:, 0] >= 0), 1e4 * torch.tensor(amounts[:, 0])], 1)
    targets = truth.clone()
    targets[::3, 0] = targets[1::3, 1] = torch.nan
    libraries = [molecules, composition_graphs(["Mn", "W"], amounts, 20)]
    ensemble, rows = (
        Ensemble(libraries, 0, 2, replace(SMALL, width=16), device="cpu"),
        Rows(graphs, torch.zeros(100, 0)),
    )
    errors = ensemble.fit(rows, targets, Training(epochs=12, rate=0.02)).predict(rows).mean - truth
    assert ((errors / truth.std(0))[targets.isnan()]).square().mean().sqrt() < 0.35


def test_saved_weights_give_a_head_start_even_on_other_results(molecules, tmp_path):
    rows, path, brief = each_graph(32), tmp_path / "weights.safetensors", Training(epochs=2, rate=0.002)
    first = Ensemble([molecules], shape=SMALL, device="cpu").fit(rows, SIZES, Training(epochs=15, rate=0.03))
    first.save(path)
    warm, cold = (Ensemble([molecules], shape=SMALL, seed=1, device="cpu") for _ in range(2))
    assert warm.load(path) == 1
    torch.testing.assert_close(warm.weights(), first.weights(), atol=0, rtol=0)
    targets = 100 + 3 * SIZES
    errors = [(each.fit(rows, targets, brief).predict(rows).mean - targets).abs().mean() for each in (warm, cold)]
    assert errors[0] < errors[1] / 2
    assert 0.9 < Ensemble([molecules], 3, 2, SMALL, device="cpu").load(path) < 1
    assert [each.name for each in tmp_path.iterdir()] == [path.name]


@pytest.mark.parametrize("count", [1, 2, 7])
def test_a_few_equal_results_give_finite_and_repeatable_answers_without_global_randomness(molecules, count):
    state, rows = torch.get_rng_state(), each_graph(count)._replace(numbers=torch.ones(count, 1))
    ensembles = [Ensemble([molecules], 1, shape=SMALL, device="cpu") for _ in range(2)]
    first, second = (each.fit(rows, SIZES[:count] * 0 + 5, Training(epochs=2)).predict(rows) for each in ensembles)
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert (first.variance > 0).all()
    assert torch.equal(state, torch.get_rng_state())
    assert ensembles[0].predict(rows.at(slice(0))).mean.shape == (0, 1)


def test_the_optimiser_keeps_singular_vectors_and_evens_out_singular_values():
    matrices = torch.randn(3, 24, 8, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, 1, 8)
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    values = left.mT @ orthogonalised(matrices) @ right.mT
    diagonal = values.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(values, diagonal.diag_embed(), atol=1e-4, rtol=0)
    assert ((diagonal - 1).abs() < 0.35).all()


@pytest.mark.parametrize("block", BLOCKS)
def test_every_block_runs_in_mixed_precision(block, structures):
    """The CPU's bfloat16 stands in for a GPU's."""
    reader = Ensemble([structures], shape=replace(SMALL, block=block), device="cpu").network.readers[0]
    embedded = []
    next(iter(reader.steps.values())).register_forward_pre_hook(lambda _, given: embedded.append(given[0].dtype))
    with torch.autocast("cpu", torch.bfloat16):
        mixed = reader(torch.arange(12), None, 10_000)
    mixed.sum().backward()
    full = reader(torch.arange(12), None, 10_000)
    assert mixed.dtype == embedded[0] == torch.float32
    assert 0 < (mixed - full).norm() < 0.03 * full.norm()
    assert all(weight.grad.isfinite().all() for weight in reader.parameters())


def test_the_networks_and_their_benchmarks_load_no_chemistry_or_botorch():
    modules = "benchmarks.gnn.molecules, benchmarks.gnn.structures, benchmarks.gnn.training"
    barred = ["ase", "botorch", "gpytorch", "mendeleev", "pandas", "pydantic", "rdkit", "sklearn"]
    script = f"import sys; sys.modules.update(dict.fromkeys({barred})); import {modules}"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_asking_for_cuda_without_it_says_so():
    assert resolve_device("auto").type == "cpu"
    with pytest.raises(Unsuitable, match=r'device = "cuda", but PyTorch .* Use "auto" or "cpu"'):
        resolve_device("cuda")


@needs_cuda
@pytest.mark.parametrize("block", BLOCKS)
def test_cpu_and_cuda_predictions_agree(block, structures):
    rows, targets, shape = each_graph(12), torch.arange(12.0)[:, None], Architecture(block)
    on_gpu = Ensemble([structures], shape=shape, device="cuda").fit(rows, targets, Training(epochs=5))
    on_cpu = Ensemble([structures], shape=shape, device="cpu").fit(rows, targets, Training(epochs=1))
    on_cpu.start_from(on_gpu.weights())
    torch.testing.assert_close(on_gpu.predict(rows).mean, on_cpu.predict(rows).mean, atol=0.1, rtol=0)


@needs_cuda
def test_on_cuda_members_train_three_times_faster_together(molecules):
    def seconds(members):
        ensemble = Ensemble([molecules], shape=Architecture(members=members), device="cuda")
        began = time.perf_counter()
        ensemble.fit(each_graph(32), SIZES, Training(epochs=50, patience=50))
        return time.perf_counter() - began

    seconds(5)
    assert sum(seconds(1) for _ in range(5)) > 3 * seconds(5)
