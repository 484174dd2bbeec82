"""The recognizer's training arithmetic: mixed precision, sampled gradients and auxiliary loss."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor


def get_amp_dtype(device: torch.device) -> torch.dtype | None:
    """Return bf16 for the A100 and later, fp16 for older GPUs, and None (fp32) otherwise."""
    if device.type != 'cuda':
        return None
    return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16


def compute_consistency_loss(frames: Tensor) -> Tensor:
    """Return EV-CLIP's penalty on dissimilarity among the (B, T, D) embeddings `frames`."""
    unit_embeddings = F.normalize(frames.float(), dim=-1)
    similarity = (unit_embeddings @ unit_embeddings.mT).mean(dim=0)
    return -((similarity + 1) / 2).clamp_min(1e-8).log().mean()


def encode_with_sampled_gradients(
    backbone: Callable[[Tensor], Tensor], pixels: Tensor, gradient_mask: Tensor
) -> Tensor:
    """Map (B, 3, T, H, W) `pixels` to (B, T, D) embeddings, with gradients for K frames per clip.

    `gradient_mask`, (B, T), is true for those frames. Their gradients are scaled by T / K, so the
    estimate is unbiased over random masks.
    """
    frames = pixels.transpose(1, 2)

    def encode_frames(mask: Tensor) -> Tensor:
        selected_frames = frames[mask].unflatten(0, (len(frames), -1))
        return backbone(selected_frames.transpose(1, 2)).flatten(0, 1).float()

    with torch.no_grad():  # This pass frees its memory before the next stores activations.
        no_grad_outputs = encode_frames(~gradient_mask)
    grad_outputs = encode_frames(gradient_mask)
    scale = gradient_mask.numel() / len(grad_outputs)
    embeddings = grad_outputs.new_empty(*gradient_mask.shape, grad_outputs.shape[-1])
    embeddings[~gradient_mask] = no_grad_outputs
    embeddings[gradient_mask] = grad_outputs.detach() + scale * (
        grad_outputs - grad_outputs.detach()
    )
    return embeddings
