"""A size-limited LRU cache of named arrays on disk, shared by any number of processes."""

import os
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from mmvp.file_utils import (
    STALE_AFTER_SECONDS,
    atomic_path,
    get_cache_directory,
    remove_partial_files,
)

# Eviction runs each time that this fraction of `max_bytes` has been written.
EVICTION_FRACTION = 0.05
BLOCK_BYTES = 4096


class TensorStore:
    """One file for each key. A corrupt, full or read-only store only causes cache misses."""

    def __init__(self, name: str, max_bytes: int) -> None:
        self.directory = get_cache_directory() / name
        self._max_bytes = max_bytes
        # The counter file grows by one byte per block written. Appending needs no lock.
        self._counter_path = self.directory.with_suffix('.tally')

    def read(self, key: str) -> dict[str, np.ndarray] | None:
        path = self.directory / f'{key}.safetensors'
        try:
            arrays = load(path.read_bytes())
        except (OSError, SafetensorError):
            return None
        with suppress(OSError):
            os.utime(path)  # Marks the entry as recently used.
        return arrays

    def write(self, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        content = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        with suppress(OSError):
            with atomic_path(self.directory / f'{key}.safetensors') as partial_path:
                with self._counter_path.open('ab') as counter:
                    counter.write(bytes(1 + len(content) // BLOCK_BYTES))
                partial_path.write_bytes(content)
            written_bytes = self._counter_path.stat().st_size * BLOCK_BYTES
            if written_bytes > EVICTION_FRACTION * self._max_bytes:
                self._counter_path.unlink()
                self._evict_entries()

    def _evict_entries(self) -> None:
        remove_partial_files(self.directory, STALE_AFTER_SECONDS)
        entries = []
        for path in self.directory.glob('*.safetensors'):
            with suppress(FileNotFoundError):  # Another process evicted the entry.
                entries.append((path.stat(), path))
        total_bytes = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            total_bytes += status.st_size
            if total_bytes > self._max_bytes:
                path.unlink(missing_ok=True)
