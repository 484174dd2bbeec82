"""Learning rate schedulers."""

import math
from typing import Any, Self

from mmaction.registry import PARAM_SCHEDULERS
from mmengine.optim import _ParamScheduler


@PARAM_SCHEDULERS.register_module()
class WarmupCosineLR(_ParamScheduler):
    """`warmup` epochs at `factor` times the learning rate, then cosine decay to zero.

    The value is a function of the step. MMEngine's recursive `ConstantLR` never ends a one-step
    warmup, and its `CosineAnnealingLR` stays at zero if a finished run is resumed with more epochs.
    """

    def __init__(
        self, optimizer: Any, end: int, warmup: int = 1, factor: float = 0.05, by_epoch: bool = True
    ) -> None:
        self.warmup = min(warmup, end - 1)
        self.factor = factor
        super().__init__(optimizer, param_name='lr', end=end, by_epoch=by_epoch)

    @classmethod
    def build_iter_from_epoch(
        cls, optimizer: Any, end: int, epoch_length: int, warmup: float = 1, factor: float = 0.05
    ) -> Self:
        warmup_steps = round(min(warmup, end - 1) * epoch_length)
        return cls(optimizer, end * epoch_length, warmup_steps, factor, by_epoch=False)

    def _get_value(self) -> list[float]:
        progress = (self.last_step - self.warmup) / (self.end - self.warmup)
        scale = self.factor if progress < 0 else (1 + math.cos(math.pi * progress)) / 2
        return [scale * lr for lr in self.base_values]

    def state_dict(self) -> dict[str, int]:
        return {'step': self._global_step}

    def load_state_dict(self, state_dict: dict[str, int]) -> None:
        self._global_step = self.last_step = state_dict['step']
        for group, lr in zip(self.optimizer.param_groups, self._get_value(), strict=True):
            group['lr'] = lr
