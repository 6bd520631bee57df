"""Slow work on a long list of texts: done in parallel, a shard at a time, and kept on disk."""

import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from loopdesign.domain.cluster import spread

log = logging.getLogger(__name__)
Arrays = dict[str, NDArray[Any]]
_SHARDS_WORTH_WORKERS = 8


class Shards:
    """What `work` makes of each run of `size` texts. Without a `folder` it all stays in memory.

    `version` must change whenever `work` would answer otherwise. The folder holds one list: the shards of its
    earlier versions are removed.
    """

    def __init__(
        self,
        work: Callable[[Sequence[str]], Arrays],
        version: str,
        texts: Sequence[str],
        size: int,
        folder: Path | None,
    ) -> None:
        self._work, self._folder = work, folder
        self._texts = [texts[start : start + size] for start in range(0, len(texts), size)]
        self.digests = [hashlib.sha256("\0".join([version, *part]).encode()).hexdigest()[:32] for part in self._texts]
        self._held: dict[int, Arrays] = {}
        if missing := [shard for shard in range(len(self)) if not (folder and self._path(shard).is_file())]:
            self._make(missing)

    def __len__(self) -> int:
        return len(self._texts)

    def _path(self, shard: int) -> Path:
        return Path(self._folder or "", f"{self.digests[shard]}.safetensors")

    def _make(self, missing: list[int]) -> None:
        # Workers return their arrays, since those of a cluster need not see this disk.
        many = len(missing) >= _SHARDS_WORTH_WORKERS
        made = spread(self._work, [self._texts[shard] for shard in missing], -1 if many else 1, worth_a_cluster=many)
        for done, (shard, arrays) in enumerate(zip(missing, made, strict=True), start=1):
            log.info("Describing molecules or structures: part %d of %d", done, len(missing))
            if self._folder:
                self._folder.mkdir(parents=True, exist_ok=True)
                partial = self._path(shard).with_suffix(f".{os.getpid()}.part")
                # Safetensors writes an array's memory as it lies.
                save_file({name: np.asarray(array, order="C") for name, array in arrays.items()}, partial)
                partial.replace(self._path(shard))
            else:
                self._held[shard] = arrays
        for path in self._folder.glob("*.safetensors") if self._folder else ():
            if path.stem not in self.digests:
                path.unlink(missing_ok=True)

    def read(self, shard: int, name: str, spans: Sequence[slice] = (slice(None),)) -> NDArray[Any]:
        """These spans of one array, joined. Only they are read from the disk."""
        if shard not in self._held:
            with suppress(FileNotFoundError, SafetensorError), safe_open(self._path(shard), "numpy") as stored:
                return np.concatenate([stored.get_slice(name)[span] for span in spans])
        return np.concatenate([self._in_memory(shard)[name][span] for span in spans])

    def whole(self, shard: int) -> Arrays:
        if shard not in self._held:
            with suppress(FileNotFoundError, SafetensorError):
                return load_file(self._path(shard))
        return self._in_memory(shard)

    def _in_memory(self, shard: int) -> Arrays:
        if shard not in self._held:
            # A cache may be deleted or damaged at any time.
            self._path(shard).unlink(missing_ok=True)
            self._held[shard] = self._work(self._texts[shard])
        return self._held[shard]
