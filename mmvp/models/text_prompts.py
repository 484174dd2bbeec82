"""Text prompts, which map class names to text embeddings."""

from collections.abc import Sequence
from hashlib import sha256
from importlib.metadata import version

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmvp import __version__
from mmvp.errors import InputError
from mmvp.models.backbones import CLIPBackbone
from mmvp.tensor_store import TensorStore

MAX_CACHE_BYTES = 50_000_000


@MODELS.register_module()
class TemplateText(nn.Module):
    """Maps C labels to (C, D) unit-norm embeddings, each averaged over `templates`."""

    def __init__(self, templates: Sequence[str] = ('A video of {label}',)) -> None:
        super().__init__()
        self.templates = [templates] if isinstance(templates, str) else list(templates)
        if not self.templates or not all('{label}' in text for text in self.templates):
            raise InputError(f'every template must contain {{label}}: {self.templates}')

    def forward(self, backbone: CLIPBackbone, labels: Sequence[str]) -> Tensor:
        """Encode `labels` with a disk cache, because text encoding is slower than clip encoding."""
        weight = backbone.network.logit_scale
        versions = (__version__, version('open_clip_torch'))
        model = (type(backbone), backbone.identity, backbone.config)
        key = (versions, model, weight.device.type, weight.dtype, self.templates, list(labels))
        store = TensorStore('labels', MAX_CACHE_BYTES)
        digest = sha256(repr(key).encode()).hexdigest()
        if cache_entry := store.read(digest):
            return torch.tensor(cache_entry['embeddings'], device=weight.device)
        with torch.autocast(weight.device.type, enabled=False):
            embeddings = self._encode_labels(backbone, labels)
        store.write(digest, {'embeddings': embeddings.cpu().numpy()})
        return embeddings

    def _encode_labels(self, backbone: CLIPBackbone, labels: Sequence[str]) -> Tensor:
        embeddings = [
            backbone.encode_texts([template.replace('{label}', label) for label in labels])
            for template in self.templates
        ]
        return F.normalize(torch.stack(embeddings).mean(dim=0), dim=-1)


@MODELS.register_module()
class CoOpText(nn.Module):
    """Maps C labels to (C, D) unit-norm embeddings, with learned tokens as the template."""

    def __init__(self, token_dim: int, num_tokens: int = 16) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.02 * torch.randn(num_tokens, token_dim))

    def forward(self, backbone: CLIPBackbone, labels: Sequence[str]) -> Tensor:
        return backbone.encode_texts([f'{label}.' for label in labels], prefix=self.tokens)
