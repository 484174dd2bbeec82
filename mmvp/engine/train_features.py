"""Feature extraction for gradient training: gradient frame sampling and in-memory caches."""

from collections.abc import Callable
from itertools import batched, product
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.dataset import pseudo_collate
from mmengine.dist import all_gather_object, get_dist_info
from torch import Tensor
from torch.utils.data import DataLoader

from mmvp.datasets.samplers import SeededViewDataset, ViewKey
from mmvp.errors import InputError
from mmvp.models import CLIPRecognizer, Features
from mmvp.models.recognizer import VIEWS_PER_PASS, get_view_labels
from mmvp.models.seeding import derive_seed
from mmvp.progress import ProgressCallback, track_progress

MAX_LATENT_CACHE_BYTES = 1e9  # Holds the Omnivore-small latents of 1,600 clips.


class FeatureBatch(NamedTuple):
    """The features of N views, and their labels of shape (N,)."""

    features: Features
    labels: Tensor

    def split_by_clip(self, clip_count: int) -> list['FeatureBatch']:
        """Return each clip's rows, detached and on the CPU."""
        features, labels = self.features.map(lambda value: value.detach().cpu()), self.labels.cpu()
        row_indices = torch.arange(len(labels)).view(clip_count, -1)
        return [FeatureBatch(features.take(rows), labels[rows]) for rows in row_indices]


class GradientFrameSampler:
    """Selects `frame_count` frames per view for backpropagation through CLIP.

    The selection depends on the seed and the view key only, not on the rank or the micro-batch.
    """

    def __init__(self, frame_count: int, seed: int) -> None:
        if not isinstance(frame_count, int) or frame_count < 1:
            raise InputError(f'gradient_frames must be None or an int >= 1, not {frame_count!r}')
        self.frame_count, self.seed = frame_count, seed

    def sample_mask(self, view_keys: list[ViewKey], inputs: Tensor) -> Tensor | None:
        """Return a (B * crops, T) mask for (B, crops, 3, T, H, W) inputs; None selects all."""
        _, crop_count, _, length, _, _ = inputs.shape
        if self.frame_count >= length or not torch.is_grad_enabled():
            return None
        # The trailing 1 makes this stream independent of the view's augmentation stream.
        generators = (np.random.RandomState(derive_seed(self.seed, *key, 1)) for key in view_keys)
        mask = np.stack([rng.permutation(length) < self.frame_count for rng in generators])
        return torch.from_numpy(mask).to(inputs.device).repeat_interleave(crop_count, dim=0)


class LatentCache:
    """The prompter's frozen latents of `clip_count` clips with a deterministic pipeline."""

    def __init__(self, model: CLIPRecognizer, clip_count: int) -> None:
        self.model, self.clip_count = model, clip_count
        self._is_enabled = True
        self._latents: dict[int, Tensor] = {}

    def get_latents(self, view_keys: list[ViewKey], inputs: Tensor) -> Tensor | None:
        """Return the latents of (B, crops, 3, T, H, W) inputs, or None if they are not cached."""
        if not self._is_enabled:
            return None
        for (clip_index, _), clip in zip(view_keys, inputs, strict=True):
            if clip_index not in self._latents:
                # Encode one clip per call, so that rounding does not depend on the batch.
                latent = self.model.compute_frozen_latent(clip)
                if latent is None or latent.nbytes * self.clip_count > MAX_LATENT_CACHE_BYTES:
                    self._is_enabled = False
                    return None
                self._latents[clip_index] = latent
        return torch.cat([self._latents[clip_index] for clip_index, _ in view_keys])


def encode_samples(
    model: CLIPRecognizer,
    samples: list[dict[str, Any]],
    latent_cache: LatentCache | None = None,
    frame_sampler: GradientFrameSampler | None = None,
) -> FeatureBatch:
    """Run `samples` through the prompter and CLIP. The cache and the sampler read `view_key`."""
    batch = model.data_preprocessor(pseudo_collate(samples), training=True)
    inputs, data_samples = batch['inputs'], batch['data_samples']
    view_keys: list[Any] = [sample.get('view_key') for sample in samples]
    latent = latent_cache.get_latents(view_keys, inputs) if latent_cache else None
    mask = frame_sampler.sample_mask(view_keys, inputs) if frame_sampler else None
    features = model.extract_features(inputs, data_samples, latent=latent, tracked=mask)
    return FeatureBatch(features, get_view_labels(data_samples, inputs.shape[1]))


class ViewFeatureCache:
    """The features of training views, gathered from the `local_entries` of all ranks."""

    def __init__(self, local_entries: dict[ViewKey, FeatureBatch], device: torch.device) -> None:
        shards = all_gather_object(local_entries)
        self._entries = {key: entry for shard in shards for key, entry in shard.items()}
        self._device = device

    def __getitem__(self, view_keys: list[ViewKey]) -> FeatureBatch:
        parts, labels = zip(*(self._entries[key] for key in view_keys), strict=True)
        features = Features.concatenate(parts).map(lambda value: value.to(self._device))
        return FeatureBatch(features, torch.cat(labels).to(self._device))


@torch.no_grad()
def encode_views(
    encode: Callable[[list[dict[str, Any]]], FeatureBatch],
    dataset: SeededViewDataset,
    view_count: int,
    worker_count: int,
    progress: ProgressCallback | None,
) -> dict[ViewKey, FeatureBatch]:
    """Encode this rank's shard of the first `view_count` views of every clip."""
    rank, world_size = get_dist_info()
    shard = list(product(range(len(dataset)), range(view_count)))[rank::world_size]
    batches = list(batched(shard, VIEWS_PER_PASS))
    loader = DataLoader(dataset, None, sampler=batches, num_workers=worker_count, collate_fn=list)
    entries: dict[ViewKey, FeatureBatch] = {}
    for samples in track_progress(loader, 'Encoding', len(batches), progress):
        for sample, entry in zip(samples, encode(samples).split_by_clip(len(samples)), strict=True):
            entries[sample['view_key']] = entry
    return entries
