"""The skeleton: embed atoms, pass messages, read out every layer, and predict a mean and a variance."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.utils import cumsum, scatter

from loopdesign.surrogates.gnn.blocks import BLOCKS, DEFAULTS, objection
from loopdesign.surrogates.gnn.layers import Embedding, Linear, tiled
from loopdesign.surrogates.gnn.library import Batch, Library
from loopdesign.surrogates.gnn.settings import Architecture, Readout, Unsuitable

_TAGS = {"graph": (), "site": (1,), "pair": (1, 2)}
_TYPICAL_ATOMS = 20
_SUMMARY_WIDTH = 12


class Rows(NamedTuple):
    """n experiments: (n, libraries) `graphs`, where -1 means none, and (n, any) `numbers`.

    For a result that each tagged atom has, such as its charge, (n,) `atoms` says which is the row's site.
    """

    graphs: Tensor
    numbers: Tensor
    atoms: Tensor | None = None

    @classmethod
    def of(cls, features: Tensor, libraries: int) -> "Rows":
        """From a column of indices per library, followed by the numbers."""
        return cls(features[:, :libraries].nan_to_num(-1).round().long(), features[:, libraries:])

    def at(self, index: Tensor | slice) -> "Rows":
        return Rows(self.graphs[index], self.numbers[index], None if self.atoms is None else self.atoms[index])

    def to(self, device: torch.device) -> "Rows":
        numbers = self.numbers.to(device, torch.get_default_dtype())
        return Rows(self.graphs.to(device), numbers, None if self.atoms is None else self.atoms.to(device))


class Outputs(NamedTuple):
    """Each member's (members, n, objectives) means and log variances, and its (members, n, 12) summary of a row."""

    mean: Tensor
    log_variance: Tensor
    summary: Tensor


class Reader(nn.Module):
    """Turns one library's graphs into vectors."""

    def __init__(self, library: Library, block: str, readout: Readout, shape: Architecture) -> None:
        super().__init__()
        members, width = shape.members, shape.width
        self.library, self.members, self.tags = library, members, _TAGS[readout]
        self.width = width * (2 + len(self.tags))
        sample = Batch(library, library.atom_counts.argmax()[None])
        self.embed = Embedding(members, sample.atom_types[0].shape[1], width)
        # The block's name is part of its weights' names, so that no other block starts from them.
        steps = [BLOCKS[block](members, width, sample, layer == 0) for layer in range(shape.depth)]
        self.steps = nn.ModuleDict({f"{block}-{layer}": step for layer, step in enumerate(steps)})
        self.join = Linear(members, width * (shape.depth + 1), width)

    def forward(self, graphs: Tensor, atoms: Tensor | None, room: int) -> Tensor:
        """(members, n, width). Each distinct graph is read once, and `room` atoms and edges at a time."""
        distinct, rows = graphs.clamp(min=0).unique(return_inverse=True)
        read = [
            self._read(Batch(self.library, part), atoms is not None) for part in self.library.chunks(distinct, room)
        ]
        vectors = torch.cat([pooled for pooled, _ in read], 1).index_select(1, rows)
        if atoms is not None:
            sites = cumsum(self.library.atom_counts[distinct])[rows] + atoms
            states = torch.cat([each for _, each in read if each is not None], 1)
            vectors = torch.cat([vectors, states.index_select(1, sites)], 2)
        return vectors * (graphs >= 0)[:, None]

    def _read(self, batch: Batch, per_atom: bool) -> tuple[Tensor, Tensor | None]:
        types, rows = batch.atom_types
        # A type's gradient is a sum over thousands of atoms, too many to add up one by one in bfloat16.
        layers = [self.embed(types).to(types.dtype).index_select(0, tiled(rows, len(types), self.members))]
        edges: tuple[Tensor, ...] = ()
        for step in self.steps.values():
            atoms, edges = step(layers[-1], edges, batch)
            layers.append(atoms)
        states = nn.functional.silu(self.join(torch.cat(layers, 1))).to(types.dtype)
        pooled = torch.cat(self._pooled(states, batch, () if per_atom else self.tags), 2)
        return pooled, states.unflatten(0, (self.members, len(batch))) if per_atom else None

    def _pooled(self, states: Tensor, batch: Batch, tags: Sequence[int]) -> list[Tensor]:
        """The mean over atoms, their sum, and the mean over those with each tag."""
        graphs = len(batch.index)
        index = tiled(batch.graph, graphs, self.members)

        def mean(weights: Tensor) -> tuple[Tensor, Tensor]:
            total = scatter(weights, batch.graph, dim_size=graphs)[:, None]
            summed = scatter(states * weights.repeat(self.members)[:, None], index, dim_size=self.members * graphs)
            return summed.unflatten(0, (self.members, graphs)) / total.clamp(min=1e-9), total

        if self.library.kind == "composition":
            average, size = mean(batch.per_atom("amounts").to(states.dtype).sqrt())
        else:
            average, size = mean(states.new_ones(len(batch)))
            size = size / _TYPICAL_ATOMS
        if self.library.kind == "structure":
            # A sum would depend on which cell was chosen for the crystal.
            size = size.masked_fill(self.library["periodic"][batch.index, None], 1.0)
        tagged = [mean((batch.per_atom("tags") == tag).to(states.dtype))[0] for tag in tags]
        return [average, average * size, *tagged]


class Network(nn.Module):
    """All members of an ensemble. Every parameter's first dimension is the member."""

    def __init__(self, libraries: Sequence[Library], numbers: int, objectives: int, shape: Architecture) -> None:
        super().__init__()
        self.members, members, width = shape.members, shape.members, 2 * shape.width
        chosen = zip(libraries, _blocks(libraries, shape.block), _readouts(libraries, shape.readout), strict=True)
        readers = [Reader(*choice, shape) for choice in chosen]
        self.readers = nn.ModuleList(readers)
        self.graphs = Linear(members, sum(reader.width for reader in readers), width, 2.0)
        self.numbers = Embedding(members, numbers, width, 0.7 / numbers**0.5) if numbers else None
        self.mix = Linear(members, width, width)
        self.means = Linear(members, width, objectives, 0.3, hidden=False)
        self.variances = Linear(members, width, objectives, 0.0, hidden=False)

    def initialise(self, seeds: Sequence[int]) -> None:
        """A member's first weights depend on its seed alone."""
        for member, seed in enumerate(seeds):
            generator = torch.Generator().manual_seed(seed)
            for layer in self.modules():
                if isinstance(layer, Linear):
                    layer.weight.data[member].normal_(0, layer.deviation, generator=generator)

    def forward(self, rows: Rows, room: int) -> Outputs:
        with torch.autocast("cuda", torch.bfloat16, enabled=rows.graphs.is_cuda):
            read = [
                reader(graphs, rows.atoms, room) for reader, graphs in zip(self.readers, rows.graphs.T, strict=True)
            ]
        joined = self.graphs(torch.cat(read, 2).flatten(0, 1))
        if self.numbers is not None:
            joined = joined + self.numbers(rows.numbers)
        hidden = joined + self.mix(nn.functional.silu(joined))
        last = nn.functional.silu(hidden)
        # The variance head only looks on, so that a hard row cannot be explained away as noise.
        log_variance = (self.variances(last.detach()) - 2).clamp(-9, 3)
        outputs = (self.means(last), log_variance, hidden[:, :_SUMMARY_WIDTH])
        return Outputs(*(part.unflatten(0, (self.members, -1)) for part in outputs))


def _blocks(libraries: Sequence[Library], asked: str) -> list[str]:
    objections = [asked == "auto" or objection(asked, library) for library in libraries]
    if asked != "auto" and all(objections):
        raise Unsuitable(f'The block "{asked}" {objections[0]}. Use "{DEFAULTS[libraries[0].kind]}".')
    return [DEFAULTS[library.kind] if no else asked for library, no in zip(libraries, objections, strict=True)]


def _readouts(libraries: Sequence[Library], asked: Readout) -> list[Readout]:
    """Libraries without the tags, such as the solvents beside tagged substrates, are read as whole graphs."""
    tagged = [all("tags" in each.arrays and (each["tags"] == tag).any() for tag in _TAGS[asked]) for each in libraries]
    if not any(tagged):
        tags = " and ".join(map(str, _TAGS[asked]))
        raise Unsuitable(f'The readout "{asked}" needs atoms tagged {tags}: by ASE\'s tags, or in SMILES as [C:1].')
    return [asked if has_tags else "graph" for has_tags in tagged]
