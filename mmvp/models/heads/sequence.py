"""The papers' baselines: a sequence model over the frame embeddings, then mean pooling."""

from typing import Any

from mmaction.registry import MODELS
from torch import Tensor, nn

from mmvp.models.features import Features
from mmvp.models.heads.base import Head
from mmvp.models.heads.layers import Attention, PositionalEmbedding, count_heads


@MODELS.register_module()
class AttentionPoolingHead(Head):
    """The attention layer of `TrademarkSummarizer`, without its learned token."""

    def __init__(self, dim: int, depth: int = 1) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(Attention(dim) for _ in range(depth)))

    def summarize(self, features: Features) -> Tensor:
        return self.layers(features.tokens).mean(dim=1)


@MODELS.register_module()
class LSTMHead(Head):
    """A residual LSTM over the frame embeddings."""

    def __init__(self, dim: int, depth: int = 1) -> None:
        super().__init__()
        self.lstm = nn.LSTM(dim, dim, num_layers=depth, batch_first=True)

    def summarize(self, features: Features) -> Tensor:
        tokens = features.tokens
        return (tokens + self.lstm(tokens)[0]).mean(dim=1)


@MODELS.register_module()
class TransformerHead(Head):
    """Pre-norm Transformer layers over the frame embeddings, with positional embeddings."""

    def __init__(self, dim: int, depth: int = 1, num_frames: int = 8) -> None:
        super().__init__()
        self.positions = PositionalEmbedding(num_frames, dim)
        options: dict[str, Any] = dict(
            dropout=0.0, activation='gelu', batch_first=True, norm_first=True
        )
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(dim, count_heads(dim), 4 * dim, **options)
                for _ in range(depth)
            )
        )

    def summarize(self, features: Features) -> Tensor:
        return self.layers(self.positions(features).tokens).mean(dim=1)
