from mmvp.models.heads.base import Head, MeanPoolingHead
from mmvp.models.heads.cue_fusion import CueFusionHead
from mmvp.models.heads.ridge_fusion import RidgeFusionHead
from mmvp.models.heads.sequence import AttentionPoolingHead, LSTMHead, TransformerHead
from mmvp.models.heads.trademark import TrademarkSummarizer

__all__ = [
    'AttentionPoolingHead',
    'CueFusionHead',
    'Head',
    'LSTMHead',
    'MeanPoolingHead',
    'RidgeFusionHead',
    'TrademarkSummarizer',
    'TransformerHead',
]
