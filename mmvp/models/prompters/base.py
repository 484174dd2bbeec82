from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmaction.registry import MODELS
from mmengine.model import BaseDataPreprocessor
from torch import Tensor

from mmvp.models.backbones.video_transformers import IMAGENET_MEAN, IMAGENET_STD


class Prompted(NamedTuple):
    """Normalized (B, 3, T, H, W) `pixels` for CLIP, and an optional (B, C) `context`."""

    pixels: Tensor
    context: Tensor | None = None


@MODELS.register_module()
class Prompter(BaseDataPreprocessor):
    """The base prompter, which only normalizes. Subclasses override `prompt`."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.set_normalization(IMAGENET_MEAN, IMAGENET_STD)

    @property
    def is_framewise(self) -> bool:
        """Whether each frame's embedding is independent of the other frames, with no context.

        Overlapping windows can then share embeddings. False unless a subclass overrides this.
        """
        return type(self) is Prompter

    @property
    def modifies_pixels(self) -> bool:
        """Whether `prompt` does more than normalize. True unless a subclass overrides this."""
        return type(self) is not Prompter

    def prompt(self, frames: Tensor) -> Prompted:
        """Map uint8 (B, 3, T, H, W) `frames` to CLIP's input."""
        return Prompted(self.normalize(frames / 255))

    def compute_frozen_latent(self, frames: Tensor) -> Tensor | None:
        """Return the frozen encoder's output, if `prompt` accepts it as `latent`, or None."""
        return None

    def embed_context(self, context: Tensor) -> Tensor:
        """Map the `context` from `prompt` to (B, D).

        Trainable layers belong here, so that the output of `prompt` can be cached.
        """
        return context

    def set_normalization(self, mean: Sequence[float], std: Sequence[float]) -> None:
        for name, values in (('mean', mean), ('std', std)):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1, 1), persistent=False)

    def normalize(self, video: Tensor) -> Tensor:
        return (video - self.mean) / self.std

    def denormalize(self, pixels: Tensor) -> Tensor:
        return pixels * self.std + self.mean

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        """Batch the uint8 clips on the device. The recognizer calls `prompt` itself."""
        data = self.cast_data(data)
        return {
            'inputs': torch.stack(list(data['inputs'])),
            'data_samples': data.get('data_samples'),
        }
