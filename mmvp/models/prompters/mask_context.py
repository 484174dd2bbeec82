"""EV-CLIP's mask prompt and context prompt."""

from collections.abc import Mapping
from typing import Any

import torch
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmvp.errors import InputError
from mmvp.models.backbones.encoders import INPUT_SIZE, compute_latent_length
from mmvp.models.build import build_component
from mmvp.models.prompters.base import Prompted, Prompter
from mmvp.models.prompters.mask_generator import MaskGenerator


class ContextGenerator(nn.Module):
    """Maps (B, C) pooled latents to (B, D) context embeddings."""

    def __init__(self, channels: int, dim: int) -> None:
        super().__init__()
        self.projection = nn.Sequential(
            nn.Linear(channels, dim, bias=False), nn.GELU(), nn.LayerNorm(dim)
        )
        self.alpha = nn.Parameter(torch.tensor(1e-3))

    def forward(self, pooled_latents: Tensor) -> Tensor:
        return self.alpha * self.projection(pooled_latents)


@MODELS.register_module()
class MaskContextPrompter(Prompter):
    """Computes one mask for all frames, and a context embedding, from a frozen encoder's latent.

    `start_clear` initializes the mask near 1, which a random mask takes many epochs to reach.
    """

    def __init__(
        self,
        encoder: Mapping[str, Any],
        dim: int,
        mask: bool = True,
        context: bool = True,
        start_clear: bool = False,
        num_frames: int = 8,
    ) -> None:
        super().__init__()
        if not (mask or context):
            raise InputError("`mask` and `context` are both false: use dict(type='Prompter')")
        self.num_frames = num_frames
        self.encoder = build_component(encoder, num_frames=num_frames)
        channels = self.encoder.channels
        self.mask_generator = (
            MaskGenerator(channels, compute_latent_length(num_frames)) if mask else None
        )
        if start_clear and self.mask_generator is not None:
            self.mask_generator.initialize_transparent()
        self.context_generator = ContextGenerator(channels, dim) if context else None

    @property
    def modifies_pixels(self) -> bool:
        return self.mask_generator is not None or type(self) is not MaskContextPrompter

    def compute_frozen_latent(self, frames: Tensor) -> Tensor:
        return self.encoder(frames / 255)

    def prompt(self, frames: Tensor, latent: Tensor | None = None) -> Prompted:
        if latent is None:
            latent = self.compute_frozen_latent(frames)
        pixels = self.normalize(frames / 255)
        if self.mask_generator is not None:
            expected_shape = [self.num_frames, INPUT_SIZE, INPUT_SIZE]
            if list(frames.shape[2:]) != expected_shape:
                raise InputError(
                    f'the mask is built for shape {expected_shape}, not {list(frames.shape[2:])}: '
                    'crop to that size and set `model.num_frames`'
                )
            pixels = pixels * self.mask_generator(latent)[:, None, None]
        context = None if self.context_generator is None else latent.mean(dim=(2, 3, 4))
        return Prompted(pixels, context)

    def embed_context(self, context: Tensor) -> Tensor:
        return context if self.context_generator is None else self.context_generator(context)
