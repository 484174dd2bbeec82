"""Batch order and augmentations as functions of the seed alone.

Neither depends on the world size, the worker count, or the epoch at which a run was resumed.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from mmengine.dataset import BaseDataset

from mmvp.models.seeding import derive_seed, use_seed

# (clip_index, view_index), where the view index selects a random augmentation of the clip.
ViewKey = tuple[int, int]


class SeededViewDataset(torch.utils.data.Dataset):
    """Maps a list of view keys to a list of samples, each with its `view_key`."""

    def __init__(self, dataset: BaseDataset, seed: int) -> None:
        self.dataset = dataset
        self.seed = seed
        self.metainfo = dataset.metainfo

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, view_keys: list[ViewKey]) -> list[dict[str, Any]]:
        samples = []
        for view_key in view_keys:
            with use_seed(derive_seed(self.seed, *view_key)):
                samples.append({**self.dataset[view_key[0]], 'view_key': view_key})
        return samples


class GlobalBatchSampler(torch.utils.data.Sampler[list[ViewKey]]):
    """Yields one rank's shard of each global batch. A shard may be empty and is never padded.

    The view index is the epoch, modulo `view_count` if that is set.
    """

    def __init__(
        self,
        clip_count: int,
        batch_size: int,
        seed: int,
        view_count: int | None = None,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        self.clip_count, self.batch_size, self.view_count = clip_count, batch_size, view_count
        self.seed, self.rank, self.world_size = seed, rank, world_size
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def get_global_batch_size(self, batch_index: int) -> int:
        """Return the number of clips in a batch, summed over all ranks."""
        return min(self.batch_size, self.clip_count - batch_index * self.batch_size)

    def __len__(self) -> int:
        return math.ceil(self.clip_count / self.batch_size)

    def __iter__(self) -> Iterator[list[ViewKey]]:
        # NumPy guarantees the stream of `RandomState` across versions, unlike `Generator`'s.
        generator = np.random.RandomState(derive_seed(self.seed, self.epoch))
        order = generator.permutation(self.clip_count)
        view_index = self.epoch % self.view_count if self.view_count else self.epoch
        shard_size = math.ceil(min(self.batch_size, self.clip_count) / self.world_size)
        for start in range(0, self.clip_count, self.batch_size):
            shard = order[start : start + self.batch_size][self.rank * shard_size :][:shard_size]
            yield [(int(clip_index), view_index) for clip_index in shard]
