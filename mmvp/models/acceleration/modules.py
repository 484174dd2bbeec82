"""Copies of a frozen network that share its weights and swap in faster modules."""

import copy
from functools import partial
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from mmvp.models.acceleration.onednn import apply_linear
from mmvp.models.acceleration.quantization import Int8Linear, should_use_int8
from mmvp.models.acceleration.vit import split_heads


def copy_module(module: nn.Module, **overrides: Any) -> Any:
    """Return a shallow copy with `overrides` as attributes, sharing `module`'s parameters."""
    clone = copy.copy(module)
    vars(clone).update(overrides)
    return clone


def accelerate_network(network: nn.Module, quantize: bool = False) -> Any:
    """Return a copy with oneDNN linear layers, or int8 if `quantize`, and fused Swin attention."""
    children = {
        name: None if child is None else accelerate_network(child, quantize)
        for name, child in network._modules.items()
    }
    clone = copy_module(network, _modules=children)
    # Match by class name: MMCV and timm have their own `Linear`, and MMAction2 is slow to import.
    class_name = f'{type(network).__module__}.{type(network).__name__}'
    if isinstance(network, nn.Linear) and class_name.endswith('.Linear'):
        if quantize and should_use_int8(network.weight):
            clone.forward = Int8Linear(network.weight, network.bias)
        else:
            clone.forward = partial(_run_linear, network)
    elif class_name == 'mmaction.models.backbones.swin.WindowAttention3D':
        clone.forward = partial(_run_window_attention, clone)
    return clone


def _run_linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    return apply_linear(inputs, layer.weight, layer.bias)


def _run_window_attention(layer: Any, windows: Tensor, mask: Tensor | None = None) -> Tensor:
    """Attend within (B * W, N, C) `windows`, which have a (W, N, N) `mask` if they are shifted.

    The upstream layer writes every attention map to memory four times.
    """
    token_count, head_count = windows.shape[1], layer.num_heads
    index = layer.relative_position_index[:token_count, :token_count].flatten()
    bias = layer.relative_position_bias_table.T.contiguous().index_select(1, index)
    bias = bias.view(1, head_count, token_count, token_count)
    operands = split_heads(layer.qkv(windows), head_count)
    if mask is not None:  # Windows are folded into the head axis, so all clips share one bias.
        bias = (bias + mask[:, None]).view(1, -1, token_count, token_count)
    queries, keys, values = (x.reshape(-1, bias.shape[1], *x.shape[2:]) for x in operands)
    attention_output = F.scaled_dot_product_attention(
        queries, keys, values, bias, scale=layer.scale
    )
    return layer.proj(attention_output.reshape(operands[0].shape).transpose(1, 2).flatten(2))
