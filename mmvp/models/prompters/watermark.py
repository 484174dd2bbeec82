"""Prompts that are added to the pixels."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmvp.errors import InputError
from mmvp.models.build import build_component
from mmvp.models.prompters.base import Prompted, Prompter
from mmvp.models.prompters.watermark_layers import (
    ConvEncoder,
    MaskDecoder,
    SpatialDecoder,
    initialize_lsuv,
)

# The initial watermark amplitude for pixel values in [0, 1]: a quarter of an 8-bit level.
INITIAL_AMPLITUDE = 1e-3


class AdditivePrompter(Prompter):
    def compute_watermark(self, video: Tensor) -> Tensor:
        """Map (B, 3, T, H, W) `video` in [0, 1] to an additive perturbation of the same shape."""
        raise NotImplementedError

    def prompt(self, frames: Tensor) -> Prompted:
        video = frames / 255
        return Prompted(self.normalize((video + self.compute_watermark(video)).clamp(0, 1)))


@MODELS.register_module()
class WatermarkPrompter(AdditivePrompter):
    """Adds a low-amplitude pattern computed from each clip, weighted by a spatiotemporal mask.

    `width` is the latent's channel count. A frozen `encoder` replaces `ConvEncoder`.
    """

    def __init__(
        self,
        width: int = 128,
        mask: bool = True,
        encoder: Mapping[str, Any] | None = None,
        num_frames: int = 8,
    ) -> None:
        super().__init__()
        widths = [width // 2**stage for stage in range(5)]
        if encoder is None:
            self.encoder = ConvEncoder(widths[::-1])
            latent = initialize_lsuv(self.encoder, _generate_calibration_video())
        else:
            self.encoder = build_component(encoder, num_frames=num_frames)
            widths[0] = self.encoder.channels
            latent = torch.randn(4, widths[0], 4, 2, 2)
        self.spatial_decoder = SpatialDecoder(widths)
        self.mask_decoder = MaskDecoder(widths) if mask else None
        for decoder in filter(None, [self.spatial_decoder, self.mask_decoder]):
            initialize_lsuv(decoder, latent)
        self.spatial_decoder.scale_output(INITIAL_AMPLITUDE)

    def compute_watermark(self, video: Tensor) -> Tensor:
        if video.shape[-2] % 32 or video.shape[-1] % 32:
            raise InputError(f'a watermark needs H and W divisible by 32: {list(video.shape[-2:])}')
        latent = self.encoder(video)
        pattern = self.spatial_decoder(latent)
        if self.mask_decoder is None:
            return pattern.expand_as(video)
        return pattern * self.mask_decoder(latent)[:, :, : video.shape[2]]


@MODELS.register_module()
class StaticPrompter(AdditivePrompter):
    """Adds one learned value per pixel and frame, shared by all clips."""

    def __init__(self, num_frames: int = 8, size: int = 224) -> None:
        super().__init__()
        self.pattern = nn.Parameter(INITIAL_AMPLITUDE * torch.randn(3, num_frames, size, size))

    def compute_watermark(self, video: Tensor) -> Tensor:
        return self.pattern.expand_as(video)


def _generate_calibration_video() -> Tensor:
    """Generate smooth, weakly saturated noise, whose statistics approximate natural video."""
    shape = (3, 8, 8)
    low_resolution_noise = 0.8 * torch.rand(4, 1, *shape) + 0.2 * torch.rand(4, 3, *shape)
    return F.interpolate(low_resolution_noise, (8, 64, 64), mode='trilinear')
