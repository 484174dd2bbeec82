"""open_clip's vision transformer with fewer operations, for the same outputs and gradients."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvp.models.acceleration.onednn import apply_linear

# QuickGELU(x) is SiLU(kx) / k, and k is cheaper to apply outside the MLP's wide hidden layer.
QUICK_GELU_GAIN = 1.702


def is_standard_vit(tower: Any) -> bool:
    """Return whether `tower` has standard blocks and class-token pooling, as OpenAI's ViTs do."""
    from open_clip.transformer import ResidualAttentionBlock, VisionTransformer

    return (
        type(tower) is VisionTransformer
        and tower.pool_type == 'tok'
        and tower.attn_pool is None
        and all(
            type(block) is ResidualAttentionBlock and isinstance(block.ls_1, nn.Identity)
            for block in tower.transformer.resblocks
        )
    )


def has_quick_gelu(block: Any) -> bool:
    return type(block.mlp.gelu).__name__ == 'QuickGELU'


def encode_images(tower: Any, images: Tensor) -> Tensor:
    """Map (B, 3, H, W) `images` to (B, D) embeddings."""
    tokens = embed_patches(tower, images)
    for block in tower.transformer.resblocks[:-1]:
        attention = block.attn
        qkv = apply_linear(block.ln_1(tokens), attention.in_proj_weight, attention.in_proj_bias)
        attention_output = F.scaled_dot_product_attention(*split_heads(qkv, attention.num_heads))
        tokens = tokens + attention.out_proj(attention_output.transpose(1, 2).flatten(2))
        tokens = _apply_residual_mlp(block, tokens.flatten(0, 1)).view_as(tokens)
    return pool_class_token(tower, tokens)


def embed_patches(tower: Any, images: Tensor) -> Tensor:
    """Map (B, 3, H, W) `images` to the first block's (B, N, C) tokens, class token first."""
    (rows, columns), (height, width) = tower.grid_size, tower.patch_size
    grid = images[..., : rows * height, : columns * width]
    grid = grid.unflatten(3, (columns, width)).unflatten(2, (rows, height))
    # Patches do not overlap, so the convolution is one matmul.
    patches = grid.permute(0, 2, 4, 1, 3, 5).reshape(-1, rows * columns, 3 * height * width)
    patches = apply_linear(patches, tower.conv1.weight.flatten(1))
    class_token = tower.class_embedding.to(patches.dtype).expand(patches.shape[0], 1, -1)
    positions = tower.positional_embedding.to(patches.dtype)
    return tower.ln_pre(torch.cat([class_token, patches], dim=1) + positions)


def split_heads(qkv: Tensor, head_count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Split (B, N, 3 * C) `qkv` into queries, keys and values, each (B, heads, N, C / heads)."""
    queries, keys, values = qkv.unflatten(2, (3, head_count, -1)).permute(2, 0, 3, 1, 4).unbind()
    return queries, keys, values


def pool_class_token(tower: Any, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
    """Map the last block's (B, N, C) input to (B, D). `bias`, (B, 1, N), is an attention bias.

    Only the class token's output is used. With one query, the key projection can be applied to
    the query and the value projection to the attended mean, so no other token is projected.
    """
    block = tower.transformer.resblocks[-1]
    attention, normalized_tokens = block.attn, block.ln_1(tokens)
    query_weight, key_weight, value_weight = attention.in_proj_weight.chunk(3)
    # The key bias shifts all logits of a query equally, so the softmax cancels it.
    query_bias, _, value_bias = attention.in_proj_bias.chunk(3)
    head_shape = (attention.num_heads, attention.head_dim)
    query = apply_linear(normalized_tokens[:, 0], query_weight, query_bias).unflatten(1, head_shape)
    query = (query * attention.scale).transpose(0, 1) @ key_weight.unflatten(0, head_shape)
    logits = query.transpose(0, 1) @ normalized_tokens.mT
    means = (logits if bias is None else logits + bias).softmax(dim=2) @ normalized_tokens
    attention_output = (means.transpose(0, 1) @ value_weight.unflatten(0, head_shape).mT).transpose(
        0, 1
    )
    class_token = tokens[:, 0] + attention.out_proj(attention_output.flatten(1) + value_bias)
    return tower.ln_post(_apply_residual_mlp(block, class_token)) @ tower.proj


def _apply_residual_mlp(block: Any, tokens: Tensor) -> Tensor:
    mlp, normalized_tokens = block.mlp, block.ln_2(tokens)
    if not has_quick_gelu(block):
        return tokens + mlp(normalized_tokens)
    gain, up_proj, down_proj = QUICK_GELU_GAIN, mlp.c_fc, mlp.c_proj
    hidden = apply_linear(gain * normalized_tokens, up_proj.weight, gain * up_proj.bias)
    hidden = F.silu(hidden, inplace=not hidden.requires_grad)
    return tokens.add(apply_linear(hidden, down_proj.weight, gain * down_proj.bias), alpha=1 / gain)
