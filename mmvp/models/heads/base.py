from typing import Any

import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmvp.errors import InputError
from mmvp.models.features import Features


class Head(nn.Module):
    """Maps the features of B clips and text embeddings (C, D) to logits (B, C).

    Override `summarize` to compare one video embedding with the text embeddings, or else
    `forward`. `required_features` names the features that the head reads.
    """

    required_features: tuple[str, ...] = ('frames',)

    def summarize(self, features: Features) -> Tensor:
        """Return video embeddings of shape (B, D)."""
        raise NotImplementedError

    def forward(self, features: Features, label_vectors: Tensor) -> Tensor:
        return F.normalize(self.summarize(features), dim=-1) @ label_vectors.T

    def set_num_classes(self, count: int) -> None:
        """Resize the per-class weights, and discard their fitted values."""

    def fit(self, features: Features, labels: Tensor, label_vectors: Tensor) -> Any:
        """Fit in closed form on N clips with `labels` of shape (N,). May return a `FitReport`."""
        raise InputError(f'{type(self).__name__} has no closed-form `fit`')

    @property
    def is_closed_form(self) -> bool:
        return type(self).fit is not Head.fit


@MODELS.register_module()
class MeanPoolingHead(Head):
    """The mean of the unnormalised frame embeddings and the context prompt."""

    def summarize(self, features: Features) -> Tensor:
        return features.tokens.mean(dim=1)
