"""Saves networks with random weights, whose compute cost equals that of pretrained weights."""

import json
from pathlib import Path
from typing import Any

import open_clip
import torch
from mmaction.registry import MODELS
from safetensors.torch import save_file

import mmvp.plugin  # noqa: F401

TINY_CLIP = dict(
    embed_dim=64,
    vision_cfg=dict(image_size=224, patch_size=56, width=64, layers=1),
    text_cfg=dict(width=16, heads=2, layers=1),
)


def save_random_clip(directory: Path, architecture: str = 'tiny') -> str:
    """Save a CLIP of an open_clip architecture, and return the backbone name that loads it."""
    config = TINY_CLIP if architecture == 'tiny' else open_clip.get_model_config(architecture)
    directory = directory / architecture
    directory.mkdir()
    torch.manual_seed(0)
    save_file(open_clip.CLIP(**config).state_dict(), directory / 'open_clip_model.safetensors')
    (directory / 'open_clip_config.json').write_text(json.dumps(dict(model_cfg=config)))
    return f'local-dir:{directory}'


def save_random_omnivore(directory: Path, size: str = 'small') -> dict[str, Any]:
    """Save an Omnivore in the published format, and return the encoder config that loads it."""
    network = MODELS.build(dict(type='SwinTransformer3D', arch=size))
    trunk = {name.replace('norm3.', 'norm.'): value for name, value in network.state_dict().items()}
    torch.save(dict(trunk=trunk), directory / 'omnivore.torch')
    return dict(type='OmnivoreEncoder', size=size, weights=str(directory / 'omnivore.torch'))
