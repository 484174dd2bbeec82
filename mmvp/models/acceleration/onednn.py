"""Exact fp32 matmuls with frozen weights through oneDNN, which torch uses for convolutions only.

Torch's default, MKL, does not use AVX-512 on AMD processors, and takes twice as long there.
Without AVX-512, MKL is 20% faster than oneDNN.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.backends.cpu import get_cpu_capability

# In a matmul with fewer multiply-adds, oneDNN's call overhead exceeds the time saved.
MIN_MULTIPLY_ADDS = 4_000_000


def has_onednn_kernels(tensor: Tensor) -> bool:
    is_x86 = get_cpu_capability().startswith('AVX')
    return tensor.is_cpu and is_x86 and torch.backends.mkldnn.is_available()


def apply_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `F.linear`, through oneDNN where that is available and faster."""
    if _should_use_onednn(inputs, weight, bias):
        return _OneDNNLinear.apply(inputs, weight, bias)
    return F.linear(inputs, weight, bias)


def _should_use_onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.is_autocast_enabled('cpu'):
        return False
    return (
        get_cpu_capability() == 'AVX512'
        and has_onednn_kernels(inputs)
        and hasattr(torch.ops.mkldnn, '_linear_pointwise')  # This operator is a private API.
        and not (weight.requires_grad or (bias is not None and bias.requires_grad))
        and inputs.dtype == weight.dtype == torch.float32
        and inputs.numel() * len(weight) >= MIN_MULTIPLY_ADDS
    )


class _OneDNNLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(weight)
        return _run_kernel(inputs, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _run_kernel(gradient, ctx.saved_tensors[0].T, None), None, None


def _run_kernel(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, 'none', [], '')
