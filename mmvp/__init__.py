"""Few-shot video action recognition with a frozen CLIP and small visual prompts."""

import os
import sys
from importlib import import_module
from operator import attrgetter
from typing import Any

__version__ = '0.1.0'
__all__ = ['fit', 'load', 'video', 'zero_shot']

PathLike = str | os.PathLike[str]
RECIPES = ('auto', 'wm_tm', 'ev_clip')
PRESETS = ('small', 'base')

# MPS has no 3D pooling, which both prompters use. Torch reads this variable on import.
if sys.platform == 'darwin':
    os.environ.setdefault('PYTORCH_ENABLE_MPS_FALLBACK', '1')

# Imported on first use, because torch and MMAction2 take seconds to import.
_LAZY_ATTRIBUTES = {
    'fit': 'fitting.fit',
    'load': 'loading.load',
    'zero_shot': 'classifier.Classifier.zero_shot',
}


def __getattr__(name: str) -> Any:
    if name == 'video':
        return import_module('mmvp.video')
    if name not in _LAZY_ATTRIBUTES:
        raise AttributeError(f"module 'mmvp' has no attribute {name!r}")
    module, _, attribute = _LAZY_ATTRIBUTES[name].partition('.')
    return attrgetter(attribute)(import_module(f'mmvp.apis.{module}'))
