"""Slow work on each molecule or structure of an axis, cached."""

from collections.abc import Callable, Sequence
from pathlib import Path

from loopdesign.domain.axes import ChoiceAxis
from loopdesign.domain.shards import Arrays, Shards


def level_shards(
    work: Callable[[Sequence[str]], Arrays], version: str, axis: ChoiceAxis, size: int, cache: Path | None
) -> list[tuple[Shards, int]]:
    """Each shard in order, with its number in its list.

    The levels on offer are a list of their own, so that new results do not make their cache stale.
    """
    parts = {"offered": axis.levels[: axis.size], "other": axis.levels[axis.size :]}
    kind = f"{axis.spec.type}-{axis.columns.start}"
    lists = [Shards(work, version, levels, size, cache and cache / f"{kind}-{name}") for name, levels in parts.items()]
    return [(shards, shard) for shards in lists for shard in range(len(shards))]
