import torch
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmvp.models.features import Features
from mmvp.models.heads.base import Head
from mmvp.models.heads.layers import Attention, PositionalEmbedding


@MODELS.register_module()
class TrademarkSummarizer(Head):
    """One learned token attends to the frames, and its output is the video embedding.

    As published, it is invariant to frame order. `positions` adds positional embeddings, and
    `residual` adds the output, initially zero, to the mean frame embedding.
    """

    def __init__(
        self, dim: int, num_frames: int = 8, positions: bool = False, residual: bool = False
    ) -> None:
        super().__init__()
        self.trademark = nn.Parameter(0.02 * torch.randn(dim))
        self.attention = Attention(dim)
        self.positions = PositionalEmbedding(num_frames, dim) if positions else nn.Identity()
        self.residual = residual
        if residual:
            nn.init.zeros_(self.attention.attention.out_proj.weight)

    def summarize(self, features: Features) -> Tensor:
        tokens = self.positions(features).tokens
        trademark = self.trademark.expand(tokens.shape[0], 1, -1)
        summary = self.attention(torch.cat([trademark, tokens], dim=1), query_count=1)[:, 0]
        return summary + features.tokens.mean(dim=1) if self.residual else summary
