"""Graphs stored compactly, and the batches that are cut from them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils import cumsum, scatter

from loopdesign.surrogates.gnn.geometry import frame_scalars, radial_basis, smooth_cutoff

_MOST_HOPS = 4


class Edges(NamedTuple):
    """Directed edges: `ends` is (2, e), sources above targets, and `features` is (e, any).

    The second half holds the reverses of the first.
    """

    ends: Tensor
    features: Tensor


def spans(starts: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """The ranges with these starts and lengths, end to end, and which range each entry is from."""
    owner = torch.repeat_interleave(counts)
    return torch.arange(len(owner), device=counts.device) + (starts - cumsum(counts)[:-1])[owner], owner


class Library:
    """Graphs of one kind: "molecule", "structure" or "composition". docs/gnn.md lists the arrays."""

    def __init__(self, arrays: Mapping[str, Any], device: torch.device | str = "cpu") -> None:
        self.hold(arrays, device)

    def hold(self, arrays: Mapping[str, Any], device: torch.device | str) -> None:
        """Other graphs of the same kind may take the place of the first."""
        self.arrays = {name: torch.as_tensor(array, device=device) for name, array in arrays.items()}
        self.kind = "structure" if "distances" in arrays else "composition" if "amounts" in arrays else "molecule"
        self.atom_counts, self.edge_counts = self["atom_counts"].long(), self["edge_counts"].long()
        self.atom_starts, self.edge_starts = cumsum(self.atom_counts), cumsum(self.edge_counts)

    def __getitem__(self, name: str) -> Tensor:
        return self.arrays[name]

    def __len__(self) -> int:
        return len(self.atom_counts)

    def chunks(self, index: Tensor, room: int) -> tuple[Tensor, ...]:
        """Split these graphs into runs of about `room` atoms and directed edges."""
        load = (self.atom_counts[index] + 2 * self.edge_counts[index]).cumsum(0)
        return tuple(index.split((load // room).unique_consecutive(return_counts=True)[1].tolist()))


class Batch:
    """Some of a library's graphs as one graph. A view of its edges is computed when a block asks for it."""

    def __init__(self, library: Library, index: Tensor) -> None:
        self.library, self.index, self.counts = library, index, library.atom_counts[index]
        self._atoms, self.graph = spans(library.atom_starts[index], self.counts)
        self._edges, owner = spans(library.edge_starts[index], library.edge_counts[index])
        self._ends = library["edges"][self._edges].long().T + cumsum(self.counts)[owner]
        self._dtype = torch.get_default_dtype()

    def __len__(self) -> int:
        return len(self.graph)

    def per_atom(self, name: str) -> Tensor:
        return self.library[name][self._atoms]

    @cached_property
    def atom_types(self) -> tuple[Tensor, Tensor]:
        """The features of the types that are present, and each atom's row among them."""
        if self.library.kind == "composition":
            types = self.library["atom_types"][self.per_atom("atoms").long()]
            features = torch.cat([types, self._amount_features], 1)
            return features.to(self._dtype), torch.arange(len(self), device=types.device)
        present, rows = self.per_atom("atoms").long().unique(return_inverse=True)
        return self.library["atom_types"][present].to(self._dtype), rows

    @cached_property
    def _amount_features(self) -> Tensor:
        amounts = self.per_atom("amounts").to(self._dtype)
        return 2 * torch.stack([amounts, amounts.sqrt(), amounts**0.25], 1)

    @cached_property
    def _both_ways(self) -> Tensor:
        return torch.cat([self._ends, self._ends.flip(0)], 1)

    @cached_property
    def distances(self) -> Tensor:
        """(e,) along `neighbours`."""
        return self.library["distances"][self._edges].to(self._dtype).repeat(2)

    @cached_property
    def bonds(self) -> Edges:
        """A molecule's bonds, a structure's atoms within bonding distance, or all pairs of a composition's."""
        if self.library.kind == "composition":
            return Edges(self._both_ways, self._amount_features[self._both_ways.T].flatten(1))
        codes = self.library["bonds"][self._edges].repeat(2)
        if self.library.kind == "structure":
            return Edges(self._both_ways[:, codes > 0], self.neighbours.features[codes > 0])
        bits = torch.arange(8, dtype=codes.dtype, device=codes.device)
        return Edges(self._both_ways, (codes[:, None] >> bits & 1).to(self._dtype))

    @cached_property
    def neighbours(self) -> Edges:
        """A structure's atoms within the cutoff, each periodic image apart."""
        return Edges(self._both_ways, radial_basis(self.distances, float(self.library["cutoff"])))

    @cached_property
    def framed(self) -> Edges:
        """`neighbours`, with each edge's surroundings as seen in its own frame."""
        index, radial = self.neighbours
        positions = self.per_atom("positions").to(self._dtype)
        scalars = frame_scalars(positions, index, self.distances, float(self.library["cutoff"]))
        return Edges(index, torch.cat([radial, scalars], 1))

    @cached_property
    def attended(self) -> tuple[Tensor, Tensor, Tensor]:
        """The (2, p) pairs that attend to each other, their features, and their (p,) weights.

        Each atom attends to itself too, so that a neighbour fades out smoothly at the cutoff.
        """
        own = torch.arange(len(self), device=self.graph.device).expand(2, -1)
        if self.library.kind == "structure":
            index, features = self.neighbours
            weights = smooth_cutoff(self.distances, float(self.library["cutoff"]))
        else:
            index, features = self._within_hops()
            weights = features.new_ones(len(features))
        features = torch.block_diag(features, features.new_ones(len(self), 1))
        return torch.cat([index, own], 1), features, torch.cat([weights, weights.new_ones(len(self))])

    def _within_hops(self) -> tuple[Tensor, Tensor]:
        """Bonded pairs with their features, then pairs further apart with their number of bonds one-hot."""
        (source, target), features = self.bonds
        size = len(self)
        degree = scatter(torch.ones_like(source), source, dim_size=size)
        starts, onward = cumsum(degree), target[source.argsort()]
        # A pair is the number source · size + target.
        shells = [torch.arange(size, device=source.device) * (size + 1), source * size + target]
        for _ in range(_MOST_HOPS - 1):
            last = shells[-1] % size
            steps, owner = spans(starts[last], degree[last])
            reached = ((shells[-1] - last)[owner] + onward[steps]).unique()
            shells.append(reached[~torch.isin(reached, torch.cat(shells[-2:]))])
        pairs = torch.cat(shells[1:])
        hops = [features.new_ones(len(shell), 1) for shell in shells[2:]]
        return torch.stack([pairs // size, pairs % size]), torch.block_diag(features, *hops)
