import os
import subprocess
import sys
from pathlib import Path

import imageio_ffmpeg
import torch
from mmaction.registry import MODELS
from mmengine.registry import init_default_scope

import mmvp.plugin  # noqa: F401

ROOT = Path(__file__).resolve().parents[1]
SHORT_RUN_OPTIONS = {
    'train_cfg.max_epochs': 2,
    'train_cfg.warm_start': dict(steps=3, lr=1e-3),
    'train_cfg.final_fit': None,
    'train_dataloader.batch_size': 4,
    'train_dataloader.num_workers': 0,
    'test_dataloader.num_workers': 0,
    'val_dataloader.num_workers': 0,
}

init_default_scope('mmaction')


def build_model(backbone, **config):
    torch.manual_seed(0)
    backbone = dict(type='CLIPBackbone', name=backbone)
    return MODELS.build(dict(type='CLIPRecognizer', backbone=backbone, **config))


def count_parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def generate_random_frames(clips=2, frames=8, size=224):
    generator = torch.Generator().manual_seed(1)
    shape = (clips, 3, frames, size, size)
    return torch.randint(0, 256, shape, dtype=torch.uint8, generator=generator)


def copy_parameters(model):
    return {name: parameter.detach().clone() for name, parameter in model.named_parameters()}


def run_ffmpeg(*arguments):
    command = [imageio_ffmpeg.get_ffmpeg_exe(), '-v', 'error', '-y', *map(str, arguments)]
    subprocess.run(command, check=True)


def run_program(*command, check=True, cwd=ROOT, **environment):
    """Run a program with this interpreter, with the repository on its PYTHONPATH."""
    command = [str(argument) for argument in command]
    if not command[0].endswith('.sh'):
        command.insert(0, sys.executable)
    environment = os.environ | dict(PYTHON=sys.executable, PYTHONPATH=str(ROOT)) | environment
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert not check or result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
    return result
