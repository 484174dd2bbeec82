"""Components defined outside the package, as a user would write them."""

import os
from pathlib import Path

import torch
from mmaction.registry import HOOKS, MODELS
from mmengine.hooks import Hook

from mmvp.plugin import Prompted, Prompter


@MODELS.register_module()
class GainPrompter(Prompter):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(3, 1, 1, 1))

    def prompt(self, frames):
        return Prompted(self.normalize(self.gain * frames / 255))


@HOOKS.register_module()
class InterruptHook(Hook):
    def __init__(self, at_iter):
        self.at_iter = at_iter
        self.iters = []

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.iters.append(runner.iter)
        if runner.iter == self.at_iter:
            raise KeyboardInterrupt


@HOOKS.register_module()
class RecordRankHook(Hook):
    """Saves each rank's initial weights, final weights and evaluated clip names."""

    def __init__(self):
        self.evaluated_clip_names = []

    def before_train(self, runner):
        self.initial_weights = {
            name: parameter.detach().clone()
            for name, parameter in runner.model.module.named_parameters()
        }

    def after_val_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.evaluated_clip_names += [sample.clip_name for sample in outputs]

    def after_train(self, runner):
        weights = dict(runner.model.module.named_parameters())
        path = Path(runner.work_dir, f'rank_{os.environ["RANK"]}.pt')
        torch.save(
            dict(
                initial_weights=self.initial_weights,
                weights=weights,
                evaluated_clip_names=self.evaluated_clip_names,
            ),
            path,
        )
