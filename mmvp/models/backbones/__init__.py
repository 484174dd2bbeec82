from mmvp.models.backbones.clip import CLIPBackbone
from mmvp.models.backbones.encoders import ImageEncoder, OmnivoreEncoder, VideoEncoder
from mmvp.models.backbones.frozen import Frozen, enable_fast_mode
from mmvp.models.backbones.pretrained_clip import get_backbone_preprocessing

__all__ = [
    'CLIPBackbone',
    'Frozen',
    'ImageEncoder',
    'OmnivoreEncoder',
    'VideoEncoder',
    'enable_fast_mode',
    'get_backbone_preprocessing',
]
