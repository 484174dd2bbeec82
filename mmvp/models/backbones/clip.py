import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor

from mmvp.errors import InputError
from mmvp.models.acceleration import vit
from mmvp.models.acceleration.fast_vit import FastViT
from mmvp.models.acceleration.modules import accelerate_network, copy_module
from mmvp.models.backbones.frozen import Frozen
from mmvp.models.backbones.pretrained_clip import PretrainedCLIP

TEXT_BATCH_SIZE = 256
# Larger batches exceed the CPU cache, and the block size that malloc reuses without page faults.
MAX_CPU_BATCH_TOKENS = 1600


@MODELS.register_module()
class CLIPBackbone(Frozen):
    """A frozen CLIP that maps normalized (B, 3, T, H, W) pixels to (B, T, D) frame embeddings.

    `name` is an open_clip architecture, optionally followed by `:TAG`, `:FILE` or `:TAG:FILE`, or
    an `hf-hub:` or `local-dir:` name. The default tag is `openai`.
    """

    def __init__(self, name: str) -> None:
        from open_clip import CLIP, CustomTextCLIP

        source = PretrainedCLIP(name)
        network = source.load_network()
        super().__init__(network, source.architecture if source.tag else 'CLIP')
        self._source, self.config, self.preprocessing = source, source.config, source.preprocessing
        self.mean, self.std = self.preprocessing['mean'], self.preprocessing['std']
        self.image_size = self.preprocessing['size']
        self.logit_scale = network.logit_scale.exp().item()
        # In these classes, `encode_image` runs only the image tower.
        is_two_tower = type(network) in (CLIP, CustomTextCLIP)
        self._is_standard_vit = is_two_tower and vit.is_standard_vit(network.visual)
        is_clip = type(network) is CLIP
        self._can_trim_padding = (
            is_clip and network.attn_mask is not None and network.text_pool_type == 'argmax'
        )
        # Any other tokenizer may need a download, which `mmvp download` must trigger.
        has_default_tokenizer = is_clip and not any('token' in key for key in source.text_config)
        self.dim = (
            self.config['embed_dim'] if has_default_tokenizer else self.encode_texts(['a']).shape[1]
        )

    @cached_property
    def tokenizer(self) -> Any:
        return self._source.load_tokenizer()

    @property
    def token_dim(self) -> int | None:
        """The width of a token embedding, or None if the text tower is from another library."""
        tower = getattr(self.network, 'text', self.network)
        return tower.token_embedding.embedding_dim if hasattr(tower, 'token_embedding') else None

    def forward(self, pixels: Tensor) -> Tensor:
        images = pixels.transpose(1, 2).flatten(0, 1)
        if images.shape[-2:] != self.image_size:
            mode = self.preprocessing['interpolation']
            images = F.interpolate(images, self.image_size, mode=mode, antialias=True)
        if images.is_cpu and self._is_standard_vit and not torch.compiler.is_compiling():
            token_count = len(images) * len(self.network.visual.positional_embedding)
            batch_count = min(math.ceil(token_count / MAX_CPU_BATCH_TOKENS), len(images))
            embeddings = torch.cat([self.run(batch) for batch in images.tensor_split(batch_count)])
        else:
            embeddings = self.run(images)
        return embeddings.unflatten(0, (-1, pixels.shape[2]))

    def _run_exact(self, inputs: Tensor) -> Tensor:
        if self._is_standard_vit:
            return vit.encode_images(self._accelerated.visual, inputs)
        return self._accelerated.encode_image(inputs, normalize=False)

    def _build_fast_forward(self) -> Callable[[Tensor], Tensor]:
        if self._is_standard_vit:
            return FastViT(self._accelerated.visual)
        visual = accelerate_network(self.network.visual, quantize=True)
        return partial(copy_module(self.network, visual=visual).encode_image, normalize=False)

    def encode_texts(self, texts: Sequence[str], prefix: Tensor | None = None) -> Tensor:
        """Map C `texts` to (C, D) unit-norm embeddings.

        `prefix`, (P, `token_dim`), holds token embeddings to insert before each text.
        """
        network, placeholders = self._accelerated, ''
        if prefix is not None:
            network, placeholders = _copy_with_prefix(network, prefix), 'x ' * len(prefix)
        tokens = self._tokenize([placeholders + text for text in texts])
        batches = tokens.to(network.logit_scale.device).split(TEXT_BATCH_SIZE)
        return torch.cat([self._encode_tokens(network, batch) for batch in batches])

    def _tokenize(self, texts: list[str]) -> Tensor:
        tokens = self.tokenizer(texts)
        # Tokenizers truncate silently. A text was truncated if one more word changes no token.
        extended_tokens = self.tokenizer([f'{text} x' for text in texts])
        for text, row, extended_row in zip(texts, tokens, extended_tokens, strict=True):
            if torch.equal(row, extended_row):
                raise InputError(f"the label is too long for CLIP's {len(row)} tokens: {text!r}")
        return tokens

    def _encode_tokens(self, network: Any, tokens: Tensor) -> Tensor:
        if self._can_trim_padding:
            # Padding dominates the cost, and under a causal mask cannot affect the end token.
            length = int(tokens.argmax(dim=1).max()) + 1
            tokens = tokens[:, :length]
            network = copy_module(
                network,
                positional_embedding=network.positional_embedding[:length],
                attn_mask=network.attn_mask[:length, :length],
            )
        return network.encode_text(tokens, normalize=True)


def _copy_with_prefix(network: Any, prefix: Tensor) -> Any:
    """Return a copy of `network` that embeds the tokens after the start token as `prefix`."""
    if hasattr(network, 'text'):
        return copy_module(network, text=_copy_with_prefix(network.text, prefix))

    def embed_tokens(tokens: Tensor) -> Tensor:
        embeddings = network.token_embedding(tokens)
        start, suffix = embeddings[:, :1], embeddings[:, 1 + len(prefix) :]
        return torch.cat([start, prefix.expand(len(tokens), -1, -1), suffix], dim=1)

    return copy_module(network, token_embedding=embed_tokens)
