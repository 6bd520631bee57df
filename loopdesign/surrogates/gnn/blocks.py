"""The interchangeable steps of message passing.

Each takes the atoms' states and whatever the step before left on the edges, and returns both anew.
`sample` is any batch from the library, and gives the widths of its features.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch_geometric.nn import GINEConv
from torch_geometric.nn.models.schnet import CFConv
from torch_geometric.utils import scatter, softmax

from loopdesign.surrogates.gnn.layers import Embedding, Linear, perceptron, tiled
from loopdesign.surrogates.gnn.library import Batch, Edges, Library

States = tuple[Tensor, tuple[Tensor, ...]]
_HEADS = 4


def _bond_scale(sample: Batch) -> float:
    """An atom of a metal has a dozen bonds, and sums over them would grow from layer to layer."""
    return 0.3 if sample.library.kind == "structure" else 0.7


class DirectedBonds(nn.Module):
    """D-MPNN: a bond hears the bonds that lead into it, except its own reverse."""

    def __init__(self, members: int, width: int, sample: Batch, first: bool) -> None:
        super().__init__()
        self.members, self.scale = members, _bond_scale(sample)
        self.bond = Embedding(members, sample.bonds.features.shape[1], width) if first else None
        self.update = Linear(members, width, width, self.scale)

    def forward(self, atoms: Tensor, edges: tuple[Tensor, ...], batch: Batch) -> States:
        source, target = tiled(batch.bonds.ends, len(batch), self.members)
        if self.bond is not None:
            start = atoms.index_select(0, source) + self.bond(batch.bonds.features)
            bonds = start.relu()
            gathered = scatter(bonds, target, dim_size=len(atoms))
        else:
            start, bonds, gathered = edges
        reverse = bonds.view(self.members, 2, len(source) // (2 * self.members), atoms.shape[1]).flip(1).flatten(0, 2)
        bonds = (start + self.update(gathered.index_select(0, source) - reverse)).relu()
        gathered = scatter(bonds, target, dim_size=len(atoms))
        return self.scale * gathered, (start, bonds, gathered)


class Gin(nn.Module):
    """A perceptron on the sum of an atom and its bonded neighbours."""

    def __init__(self, members: int, width: int, sample: Batch, first: bool) -> None:
        super().__init__()
        self.members = members
        self.bond = Embedding(members, sample.bonds.features.shape[1], width)
        self.convolution = GINEConv(perceptron(members, width))
        self.convolution.nn[0].deviation *= _bond_scale(sample)

    def forward(self, atoms: Tensor, edges: tuple[Tensor, ...], batch: Batch) -> States:
        index, features = batch.bonds
        return atoms + self.convolution(atoms, tiled(index, len(batch), self.members), self.bond(features)), edges


class Transformer(nn.Module):
    """Attention over nearby atoms, in which distance biases the scores and filters the values."""

    def __init__(self, members: int, width: int, sample: Batch, first: bool) -> None:
        super().__init__()
        self.members, features = members, sample.attended[1].shape[1]
        self.query, self.key = Linear(members, width, 4 * _HEADS), Linear(members, width, 4 * _HEADS)
        self.value = Linear(members, width, width)
        self.bias, self.filter = Embedding(members, features, _HEADS), Embedding(members, features, width, 1.0)
        self.update = perceptron(members, width)

    def forward(self, atoms: Tensor, edges: tuple[Tensor, ...], batch: Batch) -> States:
        index, features, weights = batch.attended
        source, target = tiled(index, len(batch), self.members)
        products = self.query(atoms).index_select(0, target) * self.key(atoms).index_select(0, source)
        scores = products.unflatten(1, (_HEADS, -1)).mean(2) + self.bias(features)
        scores = scores + weights.clamp(min=1e-12).log().repeat(self.members)[:, None]
        attention = softmax(scores, target, num_nodes=len(atoms))
        values = self.value(atoms).index_select(0, source) * self.filter(features)
        messages = (values.unflatten(1, (_HEADS, -1)) * attention[:, :, None]).flatten(1)
        atoms = atoms + scatter(messages, target, dim_size=len(atoms))
        return atoms + self.update(atoms), edges


class SchNet(nn.Module):
    """Each neighbour's state passes through a filter that depends on its distance."""

    def __init__(self, members: int, width: int, sample: Batch, first: bool) -> None:
        super().__init__()
        self.members = members
        filters = self._filters(width, self._edges(sample).features.shape[1])
        with torch.device("meta"):  # Its own linear layers are replaced, and must not draw random numbers.
            self.convolution = CFConv(width, width, width, filters, float(sample.library["cutoff"]))
        self.convolution.lin1, self.convolution.lin2 = Linear(members, width, width), Linear(members, width, width, 0.5)
        self.update = nn.Sequential(nn.SiLU(), Linear(members, width, width, 0.5))

    def _edges(self, batch: Batch) -> Edges:
        return batch.neighbours

    def _filters(self, width: int, features: int) -> nn.Module:
        return Embedding(self.members, features, width)

    def forward(self, atoms: Tensor, edges: tuple[Tensor, ...], batch: Batch) -> States:
        index, features = self._edges(batch)
        index, distances = tiled(index, len(batch), self.members), batch.distances.repeat(self.members)
        return atoms + self.update(self.convolution(atoms, index, distances, features)), edges


class ClofNet(SchNet):
    """The filter is a perceptron that also sees vectors projected on the edge's frame, and so sees angles."""

    def _edges(self, batch: Batch) -> Edges:
        return batch.framed

    def _filters(self, width: int, features: int) -> nn.Module:
        half = width // 2
        return nn.Sequential(Embedding(self.members, features, half, 0.5), nn.ReLU(), Linear(self.members, half, width))


class SchNetWithGin(nn.Module):
    """Both side by side, with their changes added."""

    def __init__(self, members: int, width: int, sample: Batch, first: bool) -> None:
        super().__init__()
        self.schnet, self.gin = SchNet(members, width, sample, first), Gin(members, width, sample, first)

    def forward(self, atoms: Tensor, edges: tuple[Tensor, ...], batch: Batch) -> States:
        return self.schnet(atoms, edges, batch)[0] + self.gin(atoms, edges, batch)[0] - atoms, edges


BLOCKS: dict[str, Callable[[int, int, Batch, bool], nn.Module]] = {
    "dmpnn": DirectedBonds,
    "gin": Gin,
    "transformer": Transformer,
    "schnet": SchNet,
    "schnet-gin": SchNetWithGin,
    "clofnet": ClofNet,
}
DEFAULTS = {"molecule": "dmpnn", "structure": "schnet-gin", "composition": "gin"}


def objection(block: str, library: Library) -> str | None:
    """Why this block cannot read these graphs, if it cannot."""
    if block in ("schnet", "schnet-gin", "clofnet") and library.kind != "structure":
        return f"needs the atoms' positions, which a {library.kind} does not have"
    if block == "clofnet" and library["periodic"].any():
        return "builds its frames around a structure's centre, which a periodic structure does not have"
    return None
