import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from mmvp.tensor_store import EVICTION_FRACTION, TensorStore

MAX_BYTES = 2_000_000


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path))
    monkeypatch.setattr(os, 'fsync', lambda _: None)
    return TensorStore('test', MAX_BYTES)


def build_arrays(value):
    return {'x': np.full(2500, value, np.float32)}


def test_store_stays_within_limit_and_evicts_rarely(store, monkeypatch):
    glob_calls, glob = [], Path.glob
    monkeypatch.setattr(Path, 'glob', lambda *args: glob_calls.append(args) or glob(*args))
    for index in range(300):
        # A new instance per write simulates separate processes.
        TensorStore('test', MAX_BYTES).write(str(index), build_arrays(index))
    total_bytes = sum(path.stat().st_size for path in store.directory.iterdir())
    assert 0.9 * MAX_BYTES < total_bytes <= (1 + EVICTION_FRACTION) * MAX_BYTES
    assert 0 < len(glob_calls) < 80
    assert store.read('0') is None and store.read('299')['x'][0] == 299


def test_only_stale_partial_files_are_removed(store):
    store.directory.mkdir(parents=True)
    stale_path, recent_path = (store.directory / f'.{name}.0123abcd.partial' for name in 'ab')
    stale_path.touch()
    recent_path.touch()
    os.utime(stale_path, (0, 0))
    for index in range(10):
        store.write(str(index), build_arrays(index))
    assert recent_path.exists() and not stale_path.exists()


def test_concurrent_writers_leave_complete_entries(store):
    def write_and_read(value):
        store.write('key', build_arrays(value))
        return len(np.unique(store.read('key')['x']))

    with ThreadPoolExecutor(4) as executor:
        assert set(executor.map(write_and_read, range(60))) == {1}


def test_unwritable_store_gives_cache_miss(store, tmp_path):
    (tmp_path / 'mmvp').write_text('not a directory')
    store.write('key', build_arrays(1))
    assert store.read('key') is None
