from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self

from torch import Tensor, nn


class Extractor(nn.Module):
    """A frozen module that adds named features. List it in the config's `model.extractors`.

    `forward` gets the inputs in `input_names`: `frames` is the view that CLIP gets, as uint8 of
    shape (B, 3, T, H, W); any other name is an array that the pipeline packs, with the batch as
    its first axis. It returns tensors whose first axis is the batch. `output_dims` gives the size
    of each (B, size) output that `RidgeFusionHead` may use.

    Its config and its state dict are part of the cache key, and the state dict is saved with the
    model. Hold large pretrained weights in a `Frozen`, which saves only their fingerprint.
    """

    input_names: tuple[str, ...] = ('frames',)
    output_dims: Mapping[str, int] = MappingProxyType({})

    def forward(self, *inputs: Any, **kwargs: Any) -> dict[str, Tensor]:
        raise NotImplementedError

    def train(self, mode: bool = True) -> Self:
        return super().train(False)
