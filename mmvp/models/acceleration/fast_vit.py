"""An approximation of CLIP's vision transformer, by quantization and token merging."""

from functools import partial
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from mmvp.models.acceleration import vit
from mmvp.models.acceleration.quantization import quantize_linear
from mmvp.models.acceleration.token_merging import merge_tokens

# The fraction of tokens that each block but the last keeps, interpolated to the tower's depth.
# The class token's attention indicates token importance only in the second half of the blocks.
KEEP_RATIOS = (1, 1, 1, 1, 1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4)


class FastViT:
    """Maps (B, 3, H, W) images to (B, D) embeddings, each independent of the rest of the batch.

    The patch embedding and the last block stay exact: both are cheap, and an int8 patch embedding
    would cause most of the error.
    """

    def __init__(self, tower: Any) -> None:
        self._tower = tower
        blocks, token_count = tower.transformer.resblocks[:-1], len(tower.positional_embedding)
        depths = np.linspace(0, len(KEEP_RATIOS) - 1, len(blocks))
        ratios = np.interp(depths, range(len(KEEP_RATIOS)), KEEP_RATIOS)
        self._blocks = [
            FastBlock(block, keep_count=max(round(token_count * float(ratio)), 2))
            for block, ratio in zip(blocks, ratios, strict=True)
        ]

    def __call__(self, images: Tensor) -> Tensor:
        tokens, sizes = vit.embed_patches(self._tower, images), None
        for block in self._blocks:
            tokens, sizes = block(tokens, sizes)
        return vit.pool_class_token(self._tower, tokens, None if sizes is None else sizes.log())


class FastBlock:
    """Maps (B, N, C) tokens to (B, `keep_count`, C). `sizes`, (B, 1, N), is patches per token."""

    def __init__(self, block: Any, keep_count: int) -> None:
        attention, mlp = block.attn, block.mlp
        gain = vit.QUICK_GELU_GAIN if vit.has_quick_gelu(block) else 1
        self._block, self._keep_count = block, keep_count
        self._qkv = quantize_linear(attention.in_proj_weight, attention.in_proj_bias)
        self._out_proj = quantize_linear(attention.out_proj.weight, attention.out_proj.bias)
        self._up_proj = quantize_linear(mlp.c_fc.weight, mlp.c_fc.bias, gain)
        self._activation = partial(F.silu, inplace=True) if vit.has_quick_gelu(block) else mlp.gelu
        self._down_proj = quantize_linear(mlp.c_proj.weight, gain * mlp.c_proj.bias, 1 / gain)

    def __call__(self, tokens: Tensor, sizes: Tensor | None) -> tuple[Tensor, Tensor | None]:
        block, keep_count = self._block, self._keep_count
        queries, keys, values = vit.split_heads(self._qkv(block.ln_1(tokens)), block.attn.num_heads)
        # Proportional attention: a merged token is weighted by its patch count.
        bias = None if sizes is None else sizes.log()[:, None]
        attention_output = F.scaled_dot_product_attention(queries, keys, values, bias)
        tokens = tokens + self._out_proj(attention_output.transpose(1, 2).flatten(2))
        if keep_count < tokens.shape[1]:
            logits = (queries[:, :, :1] * keys).sum(dim=3)[:, :, None] * block.attn.scale
            attention = (logits if bias is None else logits + bias).softmax(dim=3).mean(dim=1)
            tokens, sizes = merge_tokens(tokens, sizes, keys.mean(dim=1), attention, keep_count)
        return tokens + self._down_proj(self._activation(self._up_proj(block.ln_2(tokens)))), sizes
