"""The module for `custom_imports`. Importing it patches MMAction2 and registers all components.

Custom components import their base classes from here.
"""

from mmvp import models
from mmvp.compat import patch_runner
from mmvp.datasets import transforms
from mmvp.engine import closed_form_loop, eval_loops, metrics, schedulers, train_loops
from mmvp.models import Extractor, Features, Head, Prompted, Prompter
from mmvp.models.backbones import Frozen
from mmvp.transforms.base import FixedTransform
from mmvp.visualization import hook

patch_runner()

__all__ = [
    'Extractor',
    'Features',
    'FixedTransform',
    'Frozen',
    'Head',
    'Prompted',
    'Prompter',
    'closed_form_loop',
    'eval_loops',
    'hook',
    'metrics',
    'models',
    'schedulers',
    'train_loops',
    'transforms',
]
