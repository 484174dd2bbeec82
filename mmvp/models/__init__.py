from mmvp.compat import patch_imports
from mmvp.models import backbones, heads, prompters, text_prompts
from mmvp.models.extractors import Extractor
from mmvp.models.features import Features
from mmvp.models.heads import Head
from mmvp.models.prompters import Prompted, Prompter
from mmvp.models.recognizer import CLIPRecognizer

# The registry imports MMAction2's own models when it first builds anything.
patch_imports()

__all__ = [
    'CLIPRecognizer',
    'Extractor',
    'Features',
    'Head',
    'Prompted',
    'Prompter',
    'backbones',
    'heads',
    'prompters',
    'text_prompts',
]
