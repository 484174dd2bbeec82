"""The three networks of the watermark generator, as in Table 1 of its paper.

Torch's 3D layers hold the weights. Their kernels are slow with few channels, so most operations
are written as matmuls and elementwise maxima.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import reduce
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@torch.no_grad()
def initialize_lsuv(network: nn.Module, batch: Tensor) -> Tensor:
    """Sample Gaussian weights, scale each layer to unit RMS on `batch`, and return the output.

    With PyTorch's default initialization, the output barely depends on the input. He
    initialization assumes ReLU, and over twenty GELUs attenuates 500-fold for most seeds.
    """

    def initialize_block(block: nn.Module, inputs: tuple[Tensor]) -> None:
        (x,) = inputs
        for layer in block.children():
            weight = nn.init.normal_(layer.get_parameter('weight'))
            nn.init.zeros_(layer.get_parameter('bias'))
            x = layer(x)
            rms = x.square().mean().sqrt()
            weight.div_(rms)
            x = F.gelu(x / rms)

    with ExitStack() as hooks:
        for block in network.modules():
            if isinstance(block, SeparableBlock):
                hooks.enter_context(block.register_forward_pre_hook(initialize_block))
        return network(batch)


class SeparableBlock(nn.Module):
    """A depthwise layer, GELU, a pointwise layer and GELU."""

    def __init__(
        self, depthwise: nn.Conv3d | nn.ConvTranspose3d, channels: int, out_channels: int
    ) -> None:
        super().__init__()
        self.depthwise = depthwise
        self.pointwise = nn.Conv3d(channels, out_channels, 1)

    def apply_pointwise(self, x: Tensor) -> Tensor:
        """Apply GELU, the pointwise layer and GELU to `x` of shape (B, C, ...)."""
        weight = self.pointwise.weight.flatten(1).expand(x.shape[0], -1, -1)
        bias = self.pointwise.get_parameter('bias')[:, None]
        outputs = torch.baddbmm(bias, weight, F.gelu(x).flatten(2))
        return F.gelu(outputs).unflatten(2, x.shape[2:])

    def forward(self, x: Tensor) -> Tensor:
        x = x.contiguous(memory_format=torch.channels_last_3d)
        return self.apply_pointwise(self.depthwise(x))


class UpBlock(SeparableBlock):
    """Upsamples by a transposed convolution with stride equal to kernel size."""

    def __init__(self, channels: int, out_channels: int, temporal_stride: int = 1) -> None:
        kernel = (temporal_stride, 2, 2)
        layer = nn.ConvTranspose3d(channels, channels, kernel, stride=kernel, groups=channels)
        super().__init__(layer, channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        weight = self.depthwise.weight.flatten(1)[..., None].to(x.dtype)
        bias = self.depthwise.get_parameter('bias')[:, None, None].to(x.dtype)
        # (B, C, kernel, voxels). Interleaving is slow, so it follows the channel reduction.
        outputs = self.apply_pointwise(torch.addcmul(bias, weight, x.flatten(2)[:, :, None]))
        outputs = outputs.unflatten(3, x.shape[2:]).unflatten(2, self.depthwise.kernel_size)
        return outputs.permute(0, 1, 5, 2, 6, 3, 7, 4).flatten(6).flatten(4, 5).flatten(2, 3)


def apply_max_pool(x: Tensor, kernel: tuple[int, int, int]) -> Tensor:
    """Max-pool (B, C, T, H, W) `x`, with stride 2 on each axis where `kernel` exceeds 1."""
    stride = [min(size, 2) for size in kernel]
    if x.requires_grad:  # `F.max_pool3d` is ten times slower, but has a cheap backward pass.
        return F.max_pool3d(x, kernel, stride)
    for axis, size in enumerate(kernel, start=2):
        if size > 1:
            leading_axes, max_offset = [slice(None)] * axis, x.shape[axis] - size
            taps = (x[*leading_axes, tap : tap + max_offset + 1 : 2] for tap in range(size))
            x = reduce(torch.maximum, taps)
    return x


class Downsample(nn.Module):
    """Max pooling by 2 over space and, if `temporal`, over time with an odd length padded."""

    def __init__(self, temporal: bool) -> None:
        super().__init__()
        self.temporal = temporal

    def forward(self, x: Tensor) -> Tensor:
        if self.temporal and x.shape[2] % 2:
            x = torch.cat([x, x[:, :, -1:]], dim=2)
        return apply_max_pool(x, (2 if self.temporal else 1, 2, 2))


class ConvEncoder(nn.Sequential):
    """Maps (B, 3, T, H, W) video to a (B, C, T / 2, H / 32, W / 32) latent."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        for stage, (channels, out_channels) in enumerate(pairwise([3, *widths])):
            layer = nn.Conv3d(channels, channels, 3, padding=1, groups=channels)
            self.append(SeparableBlock(layer, channels, out_channels))
            self.append(Downsample(temporal=stage == 0))


class SpatialDecoder(nn.Module):
    """Maps a (B, C, T / 2, H / 32, W / 32) latent to a (B, 3, 1, H, W) pattern."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(UpBlock(*pair) for pair in pairwise([*widths, 3]))

    @torch.no_grad()
    def scale_output(self, factor: float) -> None:
        self.blocks[-1].get_parameter('pointwise.weight').mul_(factor)

    def forward(self, x: Tensor) -> Tensor:
        for stage, block in enumerate(self.blocks):
            x = block(x)
            length = x.shape[2]
            if length > 1:
                # A kernel of 3 covers an odd length. The fourth stage pools all remaining frames.
                x = apply_max_pool(x, (2 + length % 2 if stage < 3 else length, 1, 1))
        return x


class MaskDecoder(nn.Sequential):
    """Maps a (B, C, T / 2, H / 32, W / 32) latent to a (B, 1, T, H, W) mask in [0, 1]."""

    def __init__(self, widths: Sequence[int]) -> None:
        blocks = [UpBlock(*pair) for pair in pairwise(widths)]
        super().__init__(*blocks, UpBlock(widths[-1], 1, temporal_stride=2), nn.Sigmoid())
