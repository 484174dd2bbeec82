from collections.abc import Sequence
from typing import Protocol

import numpy as np

from mmvp.transforms.spec import NamedArrays


class Backend(Protocol):
    """A model in torch or ONNX Runtime. The first axis of every array is the batch."""

    @property
    def classes(self) -> Sequence[str]: ...

    @property
    def batch_size(self) -> int:
        """The number of clips that `extract_features` should get in one call."""

    @property
    def is_framewise(self) -> bool:
        """Whether the head needs only per-frame embeddings and `motion`, which windows share."""

    def extract_features(self, inputs: NamedArrays) -> NamedArrays:
        """Map uint8 `frames` of shape (B, T, H, W, 3) and other inputs to named features.

        The result has `frames` of shape (B, T, D), and every input that no extractor consumed.
        """

    def classify(self, features: NamedArrays) -> np.ndarray:
        """Return class probabilities of shape (B, C)."""
