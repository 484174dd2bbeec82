"""The model wrapper for distributed training."""

from typing import Any

from mmaction.registry import MODEL_WRAPPERS
from mmengine.runner import Runner
from torch import nn

from mmvp.models import CLIPRecognizer


@MODEL_WRAPPERS.register_module()
class Replica(nn.Module):
    """One rank's model, without gradient synchronization; the train loop does the all-reduce.

    MMEngine's `DistributedDataParallel` requires a GPU, trainable parameters and the same number
    of backward passes on every rank, none of which is guaranteed here.
    """

    def __init__(self, module: CLIPRecognizer) -> None:
        super().__init__()
        self.module = module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def test_step(self, data: dict) -> list:
        return self.module.test_step(data)

    val_step = test_step


def unwrap_model(runner: Runner) -> CLIPRecognizer:
    return getattr(runner.model, 'module', runner.model)
