"""Micro-batch sizing, loss scaling, divergence checks and head-only optimization."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mmvp.datasets.samplers import GlobalBatchSampler, ViewKey
from mmvp.engine.train_features import ViewFeatureCache
from mmvp.errors import InputError
from mmvp.models import CLIPRecognizer, Features
from mmvp.models.recognizer import VIEWS_PER_PASS
from mmvp.progress import ProgressCallback, track_progress

# Limits on the activations that one micro-batch saves for its backward pass.
MAX_GPU_ACTIVATION_BYTES, MAX_CPU_ACTIVATION_BYTES = 8e9, 2.5e9


class TrainingProfile(NamedTuple):
    trains_before_clip: bool
    trains_after_clip: bool
    micro_batch_size: int


def profile_training(model: CLIPRecognizer, encode_clip: Callable[[], Features]) -> TrainingProfile:
    """Encode one clip to locate the trainable parameters and measure its activation memory."""
    bytes_by_storage: dict[int, int] = {}

    def record_activation(tensor: Tensor) -> Tensor:
        if tensor.grad_fn is not None:
            storage = tensor.untyped_storage()
            bytes_by_storage[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(record_activation, lambda tensor: tensor):
        features = encode_clip()
    trains_after_clip = model.classify(features.map(Tensor.detach)).requires_grad
    if not features.requires_grad:
        return TrainingProfile(False, trains_after_clip, VIEWS_PER_PASS)
    max_bytes = MAX_CPU_ACTIVATION_BYTES
    if model.device.type == 'cuda':
        total_bytes = torch.cuda.get_device_properties(model.device).total_memory
        max_bytes = min(MAX_GPU_ACTIVATION_BYTES, total_bytes / 2)
    max_clips = max(max_bytes / max(sum(bytes_by_storage.values()), 1), 1)
    # A power of two aligns the micro-batch boundaries of several ranks with a single process's.
    return TrainingProfile(True, trains_after_clip, 2 ** int(math.log2(max_clips)))


def configure_loss_scaling(wrapper_config: Any, amp_dtype: torch.dtype | None) -> None:
    """Select `AmpOptimWrapper` for fp16 only. The model applies autocast itself."""
    if not isinstance(wrapper_config, dict):
        return
    if wrapper_config.get('accumulative_counts', 1) != 1:
        raise InputError('accumulative_counts is unsupported: increase train_dataloader.batch_size')
    if wrapper_config.get('type', 'OptimWrapper') in ('OptimWrapper', 'AmpOptimWrapper'):
        wrapper_config['type'] = 'AmpOptimWrapper' if amp_dtype == torch.float16 else 'OptimWrapper'
        if amp_dtype != torch.float16:
            wrapper_config.pop('loss_scale', None)
            wrapper_config.pop('dtype', None)


def check_finite(loss: float, parameters: Iterable[Tensor], stage: str) -> None:
    """Raise if `loss` or a gradient of `parameters` is NaN or infinite."""
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    gradient_norm = torch.nn.utils.get_total_norm(gradients).item()
    for name, value in (('loss', loss), ('gradient', gradient_norm)):
        if not math.isfinite(value):
            raise InputError(
                f'the {name} became {value} {stage}, so training stopped; saved checkpoints '
                'are intact. Try a lower learning rate'
            )


def fit_head(
    model: CLIPRecognizer,
    cache: ViewFeatureCache,
    batches: GlobalBatchSampler,
    progress: ProgressCallback | None,
    steps: int,
    lr: float = 2e-4,
    weight_decay: float = 0.05,
    warmup: int = 0,
    smoothing: float = 0.0,
) -> float:
    """Train the layers after CLIP on cached features with AdamW, and return the last loss.

    The learning rate has `warmup` linear steps and cosine decay. Few-shot data is separable, so
    without label `smoothing` the loss has no minimum and the first steps determine the result.
    """

    def get_lr_factor(step: int) -> float:
        return min((step + 1) / (warmup + 1), 1) * (1 + math.cos(math.pi * step / steps)) / 2

    # AdamW skips the layers before CLIP, which get no gradient from cached features.
    optimizer = torch.optim.AdamW(model.parameters(), lr, weight_decay=weight_decay)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, get_lr_factor)
    step_batches = islice(_cycle_batches(batches), steps)
    for view_keys in track_progress(step_batches, 'Fitting the head', steps, progress):
        loss, _ = model.parse_losses(model.loss(*cache[view_keys], smoothing))
        loss.backward()
        check_finite(loss.item(), model.parameters(), 'on cached features')
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
    return loss.item()


def _cycle_batches(batches: GlobalBatchSampler) -> Iterator[list[ViewKey]]:
    for epoch in count():
        batches.set_epoch(epoch)
        yield from batches
