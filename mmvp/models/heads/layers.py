"""Layers that several heads share."""

import torch
from torch import Tensor, nn

from mmvp.errors import InputError
from mmvp.models.features import Features

HEAD_WIDTH = 64


def count_heads(dim: int) -> int:
    return dim // HEAD_WIDTH if dim % HEAD_WIDTH == 0 else 1


class Attention(nn.Module):
    """Layer norm and one attention layer, initialized as mean pooling of (B, N, D) tokens.

    Random initialization would misalign the video embedding with CLIP's text embeddings, and
    few-shot training cannot fully restore the alignment.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(dim)
        self.attention = nn.MultiheadAttention(dim, count_heads(dim), batch_first=True)
        query, _, value = self.attention.in_proj_weight.detach().chunk(3)
        nn.init.zeros_(query)
        nn.init.eye_(value)
        nn.init.eye_(self.attention.out_proj.weight)

    def forward(self, tokens: Tensor, query_count: int | None = None) -> Tensor:
        """Return the outputs of the first `query_count` tokens, or of all tokens if it is None."""
        tokens = self.norm(tokens)
        return self.attention(tokens[:, :query_count], tokens, tokens, need_weights=False)[0]


class PositionalEmbedding(nn.Module):
    """Adds a learned embedding of the frame index to each frame embedding."""

    def __init__(self, num_frames: int, dim: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(0.02 * torch.randn(num_frames, dim))

    def forward(self, features: Features) -> Features:
        if features.frames.shape[1] != len(self.embedding):
            raise InputError(
                f'the head is built for {len(self.embedding)} frames, not '
                f'{features.frames.shape[1]}: set `model.num_frames`'
            )
        return features.replace(frames=features.frames + self.embedding)
