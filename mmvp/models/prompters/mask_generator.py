"""EV-CLIP's mask network: a shallow Swin-Unet decoder."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvp.errors import InputError

GRID_SIZE = 7
WINDOW_SIZE = 7
HEAD_COUNT = 8
# The threshold is in standard deviations. The gain makes GELU's negative lobe negligible.
INITIAL_THRESHOLD, INITIAL_GAIN = 2.5, 10


def normalize_mask(logits: Tensor) -> Tensor:
    """Map (B, H, W) `logits` to [0, 1] by a softmax over all pixels, then min-max scaling."""
    # Compute in fp32, because probabilities over 50,176 pixels underflow in half precision.
    weights = logits.float().flatten(1).softmax(dim=1)
    # Scale by 1e6, because ONNX's optimizer removes the authors' epsilon of 1e-8 as zero.
    weights = 1e6 * weights
    minimum, maximum = weights.amin(dim=1, keepdim=True), weights.amax(dim=1, keepdim=True)
    return ((weights - minimum) / (maximum - minimum + 1e-2)).view(logits.shape)


def _build_patch_expansion(channels: int, factor: int) -> nn.Sequential:
    """Build a layer that maps (B, H, W, C) to (B, H * factor, W * factor, C / factor)."""
    from einops.layers.torch import Rearrange

    return nn.Sequential(
        nn.Linear(channels, factor * channels, bias=False),
        Rearrange('b h w (y x c) -> b (h y) (w x) c', y=factor, x=factor),
        nn.LayerNorm(channels // factor),
    )


def _build_swin_blocks(channels: int, side: int) -> list[nn.Module]:
    from timm.models.swin_transformer import SwinTransformerBlock  # timm is slow to import.

    options: dict[str, Any] = dict(num_heads=HEAD_COUNT, window_size=WINDOW_SIZE)
    return [
        SwinTransformerBlock(channels, (side, side), shift_size=shift, **options)
        for shift in (0, WINDOW_SIZE // 2)
    ]


class MaskGenerator(nn.Module):
    """Maps a (B, C, T / 2, 7, 7) latent to (B, 224, 224) masks. `length` is T / 2."""

    def __init__(self, channels: int, length: int) -> None:
        super().__init__()
        if channels % (8 * HEAD_COUNT):
            raise InputError(f'the mask needs encoder channels divisible by 64, not {channels}')
        hidden_dim = max(channels // 96, 1)
        self.merge_time = nn.Sequential(
            nn.Linear(length, length, bias=False),
            nn.GELU(),
            nn.Linear(length, 1, bias=False),
            nn.GELU(),
        )
        self.decoder: Any = nn.Sequential(
            nn.LayerNorm([GRID_SIZE, GRID_SIZE, channels]),
            _build_patch_expansion(channels, 2),
            *_build_swin_blocks(channels // 2, 2 * GRID_SIZE),
            _build_patch_expansion(channels // 2, 4),
            *_build_swin_blocks(channels // 8, 8 * GRID_SIZE),
            _build_patch_expansion(channels // 8, 4),
            nn.Linear(channels // 32, hidden_dim, bias=False),
            nn.GELU(),
            nn.Linear(hidden_dim, 1, bias=False),
        )
        self.sharpness = nn.Parameter(torch.tensor(1.0))

    @torch.no_grad()
    def initialize_transparent(self) -> None:
        """Initialize the mask near 1 with a few low pixels, to which long training converges.

        Min-max scaling rules out a uniform mask, and a random mask suppresses most of the frame.
        So the hidden units are set to activate only for outlier pixels, and to lower those pixels.
        """
        norm, hidden_layer, output_layer = self.decoder[-4][-1], self.decoder[-3], self.decoder[-1]
        directions = F.normalize(
            hidden_layer.weight - hidden_layer.weight.mean(dim=1, keepdim=True), dim=1
        )
        # These layers have no bias, so the norm's bias supplies the threshold.
        norm.bias.fill_(1)
        hidden_layer.weight.copy_(
            INITIAL_GAIN * (directions - INITIAL_THRESHOLD / hidden_layer.in_features)
        )
        output_layer.weight.fill_(-1 / INITIAL_GAIN)

    def forward(self, latent: Tensor) -> Tensor:
        grid = self.merge_time(latent.permute(0, 3, 4, 1, 2)).squeeze(-1)
        return normalize_mask(self.sharpness * self.decoder(grid).squeeze(-1).float())
