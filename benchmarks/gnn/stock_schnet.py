"""PyTorch Geometric's SchNet with its default size, trained with Adam for a given CPU time."""

import time

import torch
from torch import Tensor
from torch_geometric.nn.models import SchNet

from benchmarks.gnn.saved import TEST, TRAIN, VALIDATION, Saved
from loopdesign.surrogates.gnn.library import Batch, Library

BATCH = 16
_RATE, _WARM_UP = 1e-3, 0.05


def _all_within_cutoff(positions: Tensor, graph: Tensor) -> tuple[Tensor, Tensor]:
    """Stands in for `radius_graph`, which needs a compiled add-on. No graph here reaches its limit of 32 neighbours."""
    distances = torch.cdist(positions, positions).fill_diagonal_(torch.inf)
    index = ((distances < 10.0) & (graph[:, None] == graph)).nonzero().T
    return index, distances[index[0], index[1]]


class _PerAtom(torch.nn.Module):
    def forward(self, values: Tensor, graph: Tensor, dim: int) -> Tensor:
        return values


def stock_schnet(data: Saved, seconds: float, seed: int) -> Tensor:
    """Its predictions for the test split. Like the ensemble it has standardised targets, a warm-up and a linear decay,
    and keeps the weights that were best on the validation split."""
    torch.manual_seed(seed)
    library = Library(data.library | {"number": data.arrays["atom/number"], "target": data.targets[:, 0].float()})
    per_atom, splits = data.rows.atoms is not None, data.arrays["table/split"]
    taught = data.targets[data.split == TRAIN]
    centre, deviation = float(taught.mean()), float(taught.std())
    model = SchNet(interaction_graph=_all_within_cutoff, readout="mean")
    if per_atom:
        model.readout = _PerAtom()

    def run(graphs: Tensor) -> tuple[Tensor, Tensor]:
        batch = Batch(library, graphs)
        predicted = model(batch.per_atom("number"), batch.per_atom("positions"), batch.graph)[:, 0]
        return centre + deviation * predicted, batch.per_atom("target") if per_atom else library["target"][graphs]

    @torch.no_grad()
    def predict(part: int) -> Tensor:
        return torch.cat([run(graphs)[0] for graphs in (splits == part).nonzero()[:, 0].split(BATCH)])

    optimiser, training = torch.optim.Adam(model.parameters(), fused=True), (splits == TRAIN).nonzero()[:, 0]
    began, progress, lowest, best = time.process_time(), 0.0, torch.inf, {}
    while progress < 1:
        for graphs in training[torch.randperm(len(training))].split(BATCH):
            if (progress := (time.process_time() - began) / seconds) >= 1:
                break
            optimiser.param_groups[0]["lr"] = _RATE * min(progress / _WARM_UP, 1.02 - progress)
            optimiser.zero_grad()
            (torch.nn.functional.mse_loss(*run(graphs)) / deviation**2).backward()
            optimiser.step()
        if (error := data.score(predict(VALIDATION), split=VALIDATION).rmse) < lowest:
            lowest, best = error, {name: weight.clone() for name, weight in model.state_dict().items()}
    model.load_state_dict(best)
    return predict(TEST)
