from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor


class Features(Mapping[str, Tensor]):
    """Named tensors of B clips. Each has the batch as its first axis, and any name is allowed.

    The built-in names are also attributes, which are None where absent:

    - `frames` (B, T, D): CLIP's frame embeddings.
    - `context` (B, D): the prompter's context prompt.
    - `motion` (B, 138): the optical flow descriptor.
    - `background` (B, 144): a thumbnail, which groups clips for cross-validation.
    - `activity` (B, 1): the motion energy, for the detector.
    """

    def __init__(self, frames: Tensor, context: Tensor | None = None, **extra_tensors: Any) -> None:
        tensors = dict(frames=frames, context=context, **extra_tensors)
        self._tensors = {name: tensor for name, tensor in tensors.items() if tensor is not None}
        self.frames, self.context = frames, context
        self.motion: Tensor | None = extra_tensors.get('motion')
        self.background: Tensor | None = extra_tensors.get('background')
        self.activity: Tensor | None = extra_tensors.get('activity')

    def __getitem__(self, name: str) -> Tensor:
        return self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    @staticmethod
    def concatenate(parts: Sequence['Features']) -> 'Features':
        return Features(**{name: torch.cat([part[name] for part in parts]) for name in parts[0]})

    def replace(self, **tensors: Tensor) -> 'Features':
        """Return a copy with `tensors` added or replaced."""
        return Features(**self._tensors | tensors)

    def map(self, function: Callable[[Tensor], Tensor]) -> 'Features':
        return Features(**{name: function(tensor) for name, tensor in self.items()})

    def take(self, rows: Tensor | list[int]) -> 'Features':
        return self.map(lambda tensor: tensor[rows])

    @property
    def tokens(self) -> Tensor:
        """The context followed by the frames, (B, T + 1, D); (B, T, D) without a context."""
        if self.context is None:
            return self.frames
        return torch.cat([self.context[:, None], self.frames], dim=1)

    @property
    def requires_grad(self) -> bool:
        return any(tensor.requires_grad for tensor in self.values())
