"""The settings and class names that trained weights depend on, stored in the state dict.

A shape check alone would let ViT-B/32's prompts run on ViT-B/16. The description is JSON in a uint8
tensor, because MMEngine and safetensors accept only tensors in a state dict.
"""

import json
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from mmvp.errors import CheckpointError, check_format_version

FORMAT_VERSION = 1
STATE_KEY = 'description'


def encode_description(settings: Mapping[str, Any], classes: tuple[str, ...]) -> Tensor:
    description = {'format_version': FORMAT_VERSION, 'settings': settings, 'classes': classes}
    return torch.tensor(list(json.dumps(description).encode()), dtype=torch.uint8)


def decode_description(state: Mapping[str, Tensor]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Return the settings and the class names that `state` was saved with."""
    try:
        description = json.loads(bytes(state[STATE_KEY].tolist()))
        version = description['format_version']
    except (KeyError, TypeError, ValueError) as error:
        raise CheckpointError('the checkpoint was not saved by mmvp') from error
    check_format_version(version, FORMAT_VERSION)
    return description['settings'], tuple(description['classes'])


def check_description(
    saved_state: Mapping[str, Tensor], current_state: Mapping[str, Tensor]
) -> tuple[str, ...]:
    """Raise unless `saved_state` and `current_state` match. Return the class names."""
    saved_settings, saved_classes = decode_description(saved_state)
    current_settings, current_classes = decode_description(current_state)
    # A setting that the checkpoint lacks was added later, with a compatible default.
    for name, value in saved_settings.items():
        if (current_value := current_settings.get(name)) != value:
            _raise_mismatch(f'its {name} is {value!r} and the config has {current_value!r}')
    if current_classes and saved_classes and current_classes != saved_classes:
        unmatched_classes = sorted(set(current_classes) ^ set(saved_classes))
        detail = (
            f'{", ".join(unmatched_classes[:5])} in one list only'
            if unmatched_classes
            else 'another order'
        )
        _raise_mismatch(f'it was trained on other classes ({detail})')
    return saved_classes or current_classes


def check_shapes(saved_state: Mapping[str, Tensor], current_state: Mapping[str, Tensor]) -> None:
    for name in sorted((saved_state.keys() | current_state.keys()) - {STATE_KEY}):
        if name not in saved_state or name not in current_state:
            _raise_mismatch(
                f'{name} is in the {"model" if name in current_state else "checkpoint"} only'
            )
        if (shape := saved_state[name].shape) != current_state[name].shape:
            _raise_mismatch(f'its {name} is {list(shape)}, not {list(current_state[name].shape)}')


def _raise_mismatch(reason: str) -> None:
    raise CheckpointError(f'the checkpoint does not fit this model: {reason}')
