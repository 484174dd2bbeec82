import numpy as np
import torch.nn.functional as F
from torch import Tensor

from mmvp.errors import InputError
from mmvp.models.features import Features
from mmvp.models.heads.base import MeanPoolingHead


def to_float64_array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().double().numpy()


class FusionHead(MeanPoolingHead):
    """Base of the heads that fit in closed form and group their clips into scenes."""

    def _embed_clips(self, features: Features) -> Tensor:
        return F.normalize(self.summarize(features), dim=-1)

    def _get_backgrounds(self, features: Features) -> np.ndarray:
        if features.background is None:
            raise InputError(f'{type(self).__name__}.fit requires a pipeline with MeasureMotion')
        return to_float64_array(features.background)
