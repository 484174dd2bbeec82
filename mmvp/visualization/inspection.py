"""Capture of a recognizer's intermediate results on one clip."""

import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mmvp.engine.metrics import compute_psnr
from mmvp.models import CLIPRecognizer
from mmvp.models.heads.trademark import TrademarkSummarizer
from mmvp.models.prompters import MaskContextPrompter, Prompter
from mmvp.models.prompters.watermark import AdditivePrompter
from mmvp.visualization.tracing import SampledFrames


class PromptInspection(NamedTuple):
    frames: np.ndarray  # (T, H, W, 3) prompted pixels in [0, 1]
    psnr: float | None = None  # None if the prompter changes the shape
    is_watermark: bool = False
    mask: np.ndarray | None = None  # (H, W)


class ClipInspection(NamedTuple):
    """Intermediate results for one view. A field is None if the model lacks that component."""

    name: str
    scores: Mapping[str, float]  # Class probabilities, averaged over all views
    inputs: np.ndarray  # (T, H, W, 3) uint8
    view_count: int = 1
    sampled: SampledFrames | None = None
    prompt: PromptInspection | None = None
    attention: np.ndarray | None = None  # (T,); the remainder goes to non-frame tokens
    target: str | None = None
    # Each feature's share of the logit margin between the top two classes
    margins: Mapping[str, float] | None = None
    is_rejected: bool = False


@torch.no_grad()
def inspect_clip(
    model: CLIPRecognizer,
    sample: Mapping[str, Any],
    sampled_frames: SampledFrames | None,
    name: str,
    scores: Mapping[str, float],
    target: str | None = None,
) -> ClipInspection:
    """Inspect the middle view of `sample`, an output of the test pipeline, for `figures`."""
    views = sample['inputs']
    frames = views[len(views) // 2][None].to(model.device)
    prompt = _inspect_prompt(model.data_preprocessor, frames)
    attention = _inspect_attention(model, frames, sample['data_samples'])
    inputs = _to_images(frames)
    return ClipInspection(
        name, scores, inputs, len(views), sampled_frames, prompt, attention, target
    )


def _inspect_prompt(prompter: Prompter, frames: Tensor) -> PromptInspection | None:
    generator = prompter.mask_generator if isinstance(prompter, MaskContextPrompter) else None
    with _record_calls(generator or nn.Identity()) as calls:
        prompted_pixels = prompter.denormalize(prompter.prompt(frames).pixels)
    masks = [output[0].cpu().numpy() for _, output in calls]
    if prompted_pixels.shape != frames.shape:
        return PromptInspection(_to_images(prompted_pixels))
    psnr_db = compute_psnr((prompted_pixels - frames / 255).square().mean().item())
    if math.isinf(psnr_db):
        return None
    is_watermark = isinstance(prompter, AdditivePrompter)
    return PromptInspection(_to_images(prompted_pixels), psnr_db, is_watermark, *masks)


def _inspect_attention(model: CLIPRecognizer, frames: Tensor, sample: Any) -> np.ndarray | None:
    """Return the summarizer's (T,) attention weights, averaged over its heads."""
    if not isinstance(model.cls_head, TrademarkSummarizer):
        return None
    layer = model.cls_head.attention
    with _record_calls(layer) as calls:
        model(frames, [sample])
    tokens = layer.norm(calls[0][0])
    weights = layer.attention(tokens[:, :1], tokens, tokens)[1]
    return weights[0, 0, -frames.shape[2] :].cpu().numpy()


@contextmanager
def _record_calls(module: nn.Module) -> Iterator[list[tuple[Tensor, Tensor]]]:
    """Collect the first input and the output of this thread's calls to `module`."""
    calls, thread_id = [], threading.get_ident()

    def record_call(_: nn.Module, inputs: tuple, output: Tensor) -> None:
        if threading.get_ident() == thread_id:
            calls.append((inputs[0], output))

    with module.register_forward_hook(record_call):
        yield calls


def _to_images(video: Tensor) -> np.ndarray:
    """Convert (1, 3, T, H, W) to (T, H, W, 3)."""
    return video[0].permute(1, 2, 3, 0).contiguous().cpu().numpy()
